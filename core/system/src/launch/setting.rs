//! What a run needs in its snapshots beyond the plain call. A log implies it, so a replay sets up the same.

use std::collections::{BTreeMap, BTreeSet};

use retake_log::{Check, Failure, How, Log, Stream, Until};

/// In a command, a folder that the program may write to.
pub const SCRATCH_PLACEHOLDER: &str = "@tmp@";
/// Stands for the input's path in a command.
pub const INPUT_PLACEHOLDER: &str = "@@";

/// What holds for all edited calls of one run.
#[derive(Clone, Default, PartialEq)]
pub struct Setting {
    /// How far a case runs that does not say.
    pub until: Until,
    /// Whether the hooks of all public functions stay in snapshots, so that a case can follow the test.
    pub keeps_hooks: bool,
    /// Whether each public call is told of, for a transcript.
    pub tells: bool,
    /// Without `keeps_hooks`, only the hooks of these functions stay.
    pub hooked: Vec<String>,
    /// The streams that are editable from the start.
    pub streams: Vec<Stream>,
    /// Whether calls of the C library can be made to fail.
    pub fails_calls: bool,
    /// The libraries whose error exits can be forced.
    pub exits_in: Vec<String>,
    /// If given, only these exits, each as its function and its number there.
    pub only_exits: Option<BTreeSet<(String, u32)>>,
    /// Whether to look for unreachable blocks at the end.
    pub finds_leaks: bool,
    /// What runs are examined for, beyond a crash.
    pub checks: Vec<Check>,
    /// For each function that has one, the source of its hook.
    pub hooks: BTreeMap<String, String>,
}

impl Setting {
    /// The one under which a log was made.
    pub fn of(log: &Log) -> Self {
        let mut streams: Vec<Stream> = Vec::new();
        for edit in log.stream_edits().filter(|edit| edit.stream != Stream::Input) {
            if !streams.contains(&edit.stream) {
                streams.push(edit.stream.clone());
            }
        }
        let callbacks = log.stream_edits().filter_map(|edit| {
            if let Stream::Callback { function, .. } = &edit.stream { Some(function) } else { None }
        });
        let changed = log
            .call_edits()
            .filter(|edit| matches!(edit.how, How::Change(1..) | How::Skip { ordinal: 1.., .. }))
            .map(|edit| &edit.call);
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
            keeps_hooks: matches!(log.until, Until::Calls(_)),
            tells: false,
            hooked: changed.chain(callbacks).cloned().collect(),
            streams,
            fails_calls: log.faults().count() > exits().count() || !log.leak.is_empty(),
            exits_in: exits().map(|(library, ..)| library.clone()).collect(),
            only_exits: Some(exits().map(|(_, function, number)| (function.clone(), number)).collect()),
            finds_leaks: !log.leak.is_empty(),
            checks: log.check.into_iter().collect(),
            hooks: log.hook.iter().map(|source| (log.call.function().to_owned(), source.clone())).collect(),
        }
    }

    /// For a run beneath a debugger, which should see no hook that it can do without. The caller then goes on to its end.
    pub fn for_watching(self) -> Self {
        Self {
            until: if self.until == Until::Return { Until::Return } else { Until::Exit },
            keeps_hooks: false,
            ..self
        }
    }

    /// Whether any call can be made to fail.
    pub fn has_faults(&self) -> bool {
        self.fails_calls || !self.exits_in.is_empty()
    }
}
