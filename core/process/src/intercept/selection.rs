//! Which functions are intercepted.

use retake_agent::protocol::name_hash;
use wildmatch::WildMatch;

#[derive(Clone, Default)]
pub struct Selection {
    pub names: Vec<String>,
    pub patterns: Vec<String>,
    /// Of the functions that patterns match, only share `k` of `n`, from 0.
    pub share: Option<(u64, u64)>,
}

impl Selection {
    pub fn new(given: &[String]) -> Self {
        let (mut patterns, mut names): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|name| name.contains(['*', '?']));
        for list in [&mut patterns, &mut names] {
            list.sort();
            list.dedup();
        }
        Self { names, patterns, share: None }
    }

    pub fn is_named(&self, function: &str) -> bool {
        self.names.iter().any(|name| name == function)
    }

    /// A pattern leaves out `main`: its arguments are a command line, and it would run the whole program.
    pub fn matches(&self, function: &str) -> bool {
        let is_ours = || self.share.is_none_or(|(share, shares)| name_hash(function.as_bytes()) % shares == share);
        self.is_named(function)
            || (function != "main"
                && self.patterns.iter().any(|pattern| WildMatch::new(pattern).matches(function))
                && is_ours())
    }
}
