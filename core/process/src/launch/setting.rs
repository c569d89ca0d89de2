//! What a run needs in its snapshots beyond the plain call. A log implies it, so a replay sets up the same.

use std::collections::{BTreeMap, BTreeSet};

use retake_log::{Failure, Log, Until};

/// In a command, a folder that the program may write to.
pub const SCRATCH_PLACEHOLDER: &str = "@tmp@";
pub const INPUT_PLACEHOLDER: &str = "@@";

#[derive(Clone, Default)]
pub struct Setting {
    pub until: Until,
    /// Whether calls of the C library can be made to fail.
    pub fails_calls: bool,
    /// The libraries whose error exits can be forced.
    pub exits_in: Vec<String>,
    /// If given, only these exits, each as its function and its number there.
    pub only_exits: Option<BTreeSet<(String, u32)>>,
    pub finds_leaks: bool,
    /// For each function that has one, the source of its hook.
    pub hooks: BTreeMap<String, String>,
}

impl Setting {
    pub fn of(log: &Log) -> Self {
        let exits = || {
            log.faults().filter_map(|fault| {
                if let Failure::Exit { library, number } = &fault.how {
                    Some((library, &fault.call, *number))
                } else {
                    None
                }
            })
        };
        Self {
            until: log.until,
            fails_calls: log.faults().count() > exits().count() || !log.leak.is_empty(),
            exits_in: exits().map(|(library, ..)| library.clone()).collect(),
            only_exits: Some(exits().map(|(_, function, number)| (function.clone(), number)).collect()),
            finds_leaks: !log.leak.is_empty(),
            hooks: log.hook.iter().map(|source| (log.call.function().to_owned(), source.clone())).collect(),
        }
    }

    pub fn has_faults(&self) -> bool {
        self.fails_calls || !self.exits_in.is_empty()
    }
}
