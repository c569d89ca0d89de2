//! What all threads of retake share about one real run.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::launch::{Group, Purpose, Setting};
use crate::remote::{AddressSpace, Listener, Loaded};

/// What all threads share about one real run. Its processes and its folder last until the last of them lets go.
pub struct Host {
    /// Where new copies of its processes report.
    pub(crate) copies: Mutex<Listener>,
    pub(crate) purpose: Purpose,
    /// What its snapshots are set up for.
    pub setting: Setting,
    /// The file that `@@` stands for, where the input is what is edited.
    pub(crate) input: Option<PathBuf>,
    /// Whether the command has `@@`.
    pub reads_file: bool,
    pub(super) group: Group,
}

impl Host {
    /// The run's own temporary folder.
    pub(crate) fn folder(&self) -> &Path {
        self.group.folder()
    }

    /// Where the files that edited calls change are kept.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.group.scratch()
    }

    /// Faults are told apart by their functions, and input is followed, also in modules with no debug info.
    pub(crate) fn assume_functions(&self, space: &AddressSpace, is_whole_program: bool) {
        let is_wanted = |index: usize, loaded: &Loaded| {
            self.setting.has_faults()
                || (is_whole_program && index == 0)
                || (self.input.is_some() && space.is_part_of_program(loaded))
        };
        let modules =
            space.modules.iter().enumerate().filter(|(index, loaded)| !loaded.is_agent && is_wanted(*index, loaded));
        modules.for_each(|(_, loaded)| loaded.module.assume_functions());
    }
}
