//! Which functions are intercepted.

use retake_agent::protocol::name_hash;
use retake_contract::{SideRules, is_named_by};
use retake_log::{Entry, Log, Stream, StreamEdit, Until};
use retake_program::{Function, is_called};
use std::collections::BTreeSet;
use wildmatch::WildMatch;

/// Which functions are intercepted.
#[derive(Clone, Default)]
pub struct Selection {
    /// These are, whoever's they are.
    pub names: Vec<String>,
    /// The library's functions that match one of these are.
    pub patterns: Vec<String>,
    /// Functions, files and folders that patterns leave out.
    pub skipped: Vec<String>,
    /// Whether `main` stands for the whole program, and not for a function with arguments to edit.
    pub whole_program: bool,
    /// What tells the library from its callers.
    pub sides: SideRules,
    /// Whether the library's other public functions, and the caller's read callbacks, are hooked too, with no report.
    pub watches_others: bool,
    /// These are hooked in that way, whoever's they are.
    pub watched: Vec<String>,
    /// Whether to report the first call of another function that takes a struct which a chosen one takes.
    pub scouts: bool,
    /// Of the functions that patterns match, only share `k` of `n`, from 0.
    share: Option<(u64, u64)>,
}

impl Selection {
    /// Of names and patterns, in any order.
    pub fn new(given: &[String]) -> Self {
        let (mut patterns, mut names): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|name| name.contains(['*', '?']));
        for list in [&mut patterns, &mut names] {
            list.sort();
            list.dedup();
        }
        Self { sides: SideRules { named: names.clone(), ..SideRules::default() }, names, patterns, ..Self::default() }
    }

    /// The start of each program that the command runs.
    pub fn of_program() -> Self {
        Self { whole_program: true, ..Self::new(&[Entry::MAIN.into()]) }
    }

    /// What a replay needs to come to the calls of these logs, and to make their edits.
    pub fn of_logs<'a>(logs: impl Iterator<Item = &'a Log> + Clone) -> Self {
        let entries = logs.clone().map(|log| &log.call);
        let callback = |edit: &'a StreamEdit| {
            if let Stream::Callback { function, .. } = &edit.stream { Some(function) } else { None }
        };
        let others =
            |log: &'a Log| log.call_edits().map(|edit| &edit.call).chain(log.stream_edits().filter_map(callback));
        let watched: BTreeSet<_> = logs.clone().flat_map(others).cloned().collect();
        let watches_others = logs.clone().any(|log| matches!(log.until, Until::Calls(_)));
        let mut names: Vec<_> = entries.clone().map(|entry| entry.function().to_owned()).collect();
        names.sort();
        names.dedup();
        let whole_program = entries.into_iter().any(|entry| entry.call().is_none());
        Self {
            sides: SideRules { named: names.clone(), ..SideRules::default() },
            names,
            whole_program,
            watches_others,
            watched: watched.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Share `share` of `shares`, from 0. Too few names to go round stay in every share.
    pub fn shared_out(mut self, share: usize, shares: usize) -> Self {
        self.share = (shares > 1).then_some((share as u64, shares as u64));
        if self.names.len() >= shares {
            self.names = self.names.into_iter().skip(share).step_by(shares).collect();
        }
        self
    }

    /// Whether other runs have the rest of the functions.
    pub fn is_a_share(&self) -> bool {
        self.share.is_some()
    }

    /// Whether the user has named it, and not only given a pattern.
    pub fn is_named(&self, function: &str) -> bool {
        self.names.iter().any(|name| is_called(function, name))
    }

    /// A pattern leaves out `main`: its arguments are a command line, and it would run the whole program.
    pub fn matches(&self, function: &str) -> bool {
        let fits = |patterns: &[String]| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(function));
        let is_ours = || self.share.is_none_or(|(share, shares)| name_hash(function.as_bytes()) % shares == share);
        self.is_named(function)
            || (function != Entry::MAIN && fits(&self.patterns) && !fits(&self.skipped) && is_ours())
    }

    pub(super) fn wants(&self, function: &Function) -> bool {
        self.matches(&function.name) && !function.source.as_ref().is_some_and(|path| is_named_by(&self.skipped, path))
    }
}
