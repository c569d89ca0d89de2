//! Tells whether the parser takes a prefix and goes on to look at the token after it.
//!
//! The prefix is run with each of two tokens behind it. It is alive if some comparison then has other operands, and
//! that is not one of the lexer's. A lexer that reads ahead of the parser shows which are its own where the parser has
//! long given up.

use std::collections::BTreeMap;

use super::Learner;
use crate::error::Error;

pub struct Liveness {
    /// Each with the gap before it.
    markers: [Vec<u8>; 2],
    lexers_sites: Vec<usize>,
}

impl Liveness {
    /// `tokens` are known to the lexer, if any are.
    pub fn calibrate(learner: &mut Learner, tokens: &[&[u8]], gap: &[u8]) -> Result<Self, Error> {
        const CONTEXTS: usize = 9;
        // Of equal length, or every check for the input's end would tell them apart.
        let words = [0, 1].map(|index| tokens.get(index).copied().unwrap_or(&b"a1"[index..=index]));
        let length = gap.len() + words[0].len().max(words[1].len());
        let marker = |index: usize| [gap, words[index], &b" ".repeat(length)].concat()[..length].to_vec();
        let mut liveness = Self { markers: [marker(0), marker(1)], lexers_sites: Vec::new() };
        let mut votes = BTreeMap::<Vec<usize>, usize>::new();
        for first in 0..CONTEXTS.min(tokens.len()) {
            let nonsense = [0, 0, 1, 1, 0, 2].map(|step| tokens[(first + step) % tokens.len()]).join(gap);
            *votes.entry(liveness.differing_sites(learner, &nonsense)?).or_default() += 1;
        }
        liveness.lexers_sites = votes.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default().0;
        Ok(liveness)
    }

    fn differing_sites(&self, learner: &mut Learner, text: &[u8]) -> Result<Vec<usize>, Error> {
        let first = learner.sum_up(&[text, &self.markers[0]].concat())?.sums;
        let second = learner.sum_up(&[text, &self.markers[1]].concat())?.sums;
        Ok((0..first.len().min(second.len())).filter(|&site| first[site] != second[site]).collect())
    }

    pub fn is_alive(&self, learner: &mut Learner, text: &[u8]) -> Result<bool, Error> {
        Ok(self.differing_sites(learner, text)?.iter().any(|site| self.lexers_sites.binary_search(site).is_err()))
    }
}
