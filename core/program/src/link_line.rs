//! What `retake cc` has noted of a program's link line: which objects stood on it, and so came from no archive.

use std::collections::HashSet;

use crate::{DebugInfo, Module};

/// It holds a line for each loose input: the base name of its source, a tab, and a function that it defines, if known.
pub const LINK_LINE_SECTION: &str = ".retake_link";

impl Module {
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
