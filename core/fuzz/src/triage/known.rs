//! The crashes that a campaign has seen, shared by its jobs.

use std::collections::{HashMap, HashSet};

use retake_contract::Mutant;
use retake_replay::Signature;

use crate::call::{Call, Stopped};

/// How often a crash that does not reproduce is offered again, with other edits.
const OFFERS: u32 = 3;
/// An internal function that crashes in more ways than this has a contract that retake does not know.
const INTERNAL_SUSPECTS: u32 = 2;

#[derive(Default)]
struct Known {
    offers: u32,
    /// Confirmed, or being confirmed.
    is_taken: bool,
    is_confirmed: bool,
    /// Cases that ran out of their quick limits here.
    slow_cases: u64,
}

impl Known {
    fn is_wanted(&self) -> bool {
        !self.is_taken && self.offers < OFFERS
    }
}

/// A crash is news, even if its like has been seen, when it needs no broken contract, follows no refusal, or comes
/// through a public function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub signature: Signature,
    breaks: bool,
    refused: bool,
    is_public: bool,
}

impl Key {
    pub fn of(call: &Call, mutant: &Mutant, stopped: &Stopped) -> Self {
        Self {
            signature: stopped.signature.clone(),
            breaks: mutant.values.iter().any(|value| call.plan.model.broken_by(mutant, value.slot).is_some()),
            refused: stopped.execution.was_refused(),
            is_public: call.executor.snapshot.is_public,
        }
    }
}

/// The crashes that a campaign has seen.
#[derive(Default)]
pub struct Triage {
    known: HashMap<Key, Known>,
    internal_suspects: HashMap<usize, u32>,
    /// Subjects that get no more time.
    pub retired: HashSet<usize>,
}

impl Triage {
    pub fn is_new(&self, key: &Key) -> bool {
        self.known.get(key).is_none_or(Known::is_wanted)
    }

    /// Whether this slow case gets the full limits. That takes up to a whole timeout, so ever fewer do.
    pub fn deserves_full_run(&mut self, key: Key) -> bool {
        let is_public = key.is_public;
        let known = self.known.entry(key).or_default();
        known.slow_cases += 1;
        let is_power_of_eight =
            known.slow_cases.is_power_of_two() && known.slow_cases.trailing_zeros().is_multiple_of(3);
        is_public && known.is_wanted() && is_power_of_eight
    }

    /// Returns false if it is known, or another job has it in hand.
    pub fn take(&mut self, key: &Key, subject: usize) -> bool {
        if !self.is_new(key) || self.retired.contains(&subject) {
            return false;
        }
        let known = self.known.entry(key.clone()).or_default();
        known.offers += 1;
        known.is_taken = true;
        let suspects = self.internal_suspects.entry(subject).or_default();
        *suspects += u32::from(!key.is_public);
        if *suspects >= INTERNAL_SUSPECTS {
            self.retired.insert(subject);
        }
        true
    }

    /// Says what has become of a crash that was taken.
    pub fn settle(&mut self, key: Key, is_confirmed: bool) {
        let known = self.known.entry(key).or_default();
        known.is_confirmed |= is_confirmed;
        known.is_taken = known.is_confirmed;
    }

    /// For when the subjects' numbers come to stand for other functions.
    pub fn forget_subjects(&mut self) {
        self.internal_suspects.clear();
        self.retired.clear();
    }
}
