//! What `retake cc` has noted of a program's link line: which objects stood on it, and so came from no archive.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::{DebugInfo, Module};

/// It holds a line for each loose input: the base name of its source, a tab, and a function that it defines, if known.
pub const LINK_LINE_SECTION: &str = ".retake_link";

/// It holds the working directory and then the words of the command, each with the base name of the source file that
/// it stands for, if any. A zero ends each of those texts.
pub const LINK_COMMAND_SECTION: &str = ".retake_command";

/// The command that has linked a program.
pub struct LinkCommand {
    /// Where it ran.
    pub folder: PathBuf,
    /// Each with the base name of its source file, if it is a source or an object.
    pub words: Vec<(String, String)>,
}

impl Module {
    /// `None` unless `retake cc` has linked it.
    pub fn link_command(&self) -> Option<LinkCommand> {
        let text = String::from_utf8_lossy(self.section(LINK_COMMAND_SECTION)?.1);
        let texts: Vec<_> = text.split('\0').map(String::from).collect();
        let mut words = texts.as_chunks().0.iter().cloned().map(|[word, source]| (word, source));
        Some(LinkCommand { folder: words.next()?.0.into(), words: words.collect() })
    }

    /// The units that the linker took from archives. Empty if nothing is known of the link line.
    pub fn packed_units(&self, debug: &DebugInfo) -> HashSet<usize> {
        let Some((_, text)) = self.section(LINK_LINE_SECTION) else { return HashSet::new() };
        let text = String::from_utf8_lossy(text);
        let loose: Vec<_> = text.lines().filter_map(|line| line.split_once('\t')).collect();
        // An archive may have a file of the same name.
        let unit_of = |symbol: &str| Some(debug.function_at(self.symbol(symbol)?.address)?.unit);
        let is_loose = |index: &usize| {
            let name = debug.units[*index].path.file_name().unwrap_or_default();
            loose.iter().any(|&(file, symbol)| name == file && unit_of(symbol).is_none_or(|unit| unit == *index))
        };
        (0..debug.units.len()).filter(|index| !is_loose(index)).collect()
    }
}
