//! Which functions are intercepted.

use retake_agent::protocol::name_hash;
use retake_contract::{SideRules, is_named_by};
use retake_log::Entry;
use retake_program::Function;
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

    /// What a replay needs to come to these entries.
    pub fn of_entries<'a>(entries: impl Iterator<Item = &'a Entry> + Clone) -> Self {
        let mut names: Vec<_> = entries.clone().map(|entry| entry.function().to_owned()).collect();
        names.sort();
        names.dedup();
        let whole_program = entries.into_iter().any(|entry| entry.call().is_none());
        Self {
            sides: SideRules { named: names.clone(), ..SideRules::default() },
            names,
            whole_program,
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

    /// Whether the user has given this very name.
    pub fn is_named(&self, function: &str) -> bool {
        self.names.iter().any(|name| name == function)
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
