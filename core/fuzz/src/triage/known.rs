//! The crashes that a campaign has seen, shared by its jobs.

use std::collections::{HashMap, HashSet};

use retake_contract::Mutant;
use retake_replay::Signature;

use crate::call::{Call, Stopped};

/// How often a crash that does not reproduce is offered again, with other edits.
const OFFERS: u32 = 3;
/// An internal function that crashes in more ways than this has a contract that only its callers know.
const INTERNAL_SUSPECTS: u32 = 2;

#[derive(Default)]
struct Known {
    offers: u32,
    /// Confirmed, or being confirmed.
    is_taken: bool,
    is_confirmed: bool,
    /// Cases that ran out of their quick limits here.
    slow_cases: u64,
    /// For each subject under which it was no finding, how often it has happened since the first time.
    dismissed: HashMap<usize, u64>,
}

/// `base` is itself a power of two.
fn is_power_of(base: u64, number: u64) -> bool {
    number.is_power_of_two() && number.trailing_zeros().is_multiple_of(base.trailing_zeros())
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
    /// Counts a crash, and says whether it needs a look. One that was no finding may be one by another edit, so it gets
    /// further looks, but ever fewer.
    pub fn note(&mut self, key: &Key, subject: usize) -> bool {
        let Some(known) = self.known.get_mut(key) else { return true };
        let is_due = known.dismissed.get_mut(&subject).is_none_or(|count| {
            *count += 1;
            is_power_of(4, *count)
        });
        is_due && known.is_wanted()
    }

    /// Gives back a crash that was taken, and has turned out to be no finding.
    pub fn dismiss(&mut self, key: Key, subject: usize) {
        let known = self.known.entry(key).or_default();
        (known.is_taken, known.offers) = (false, known.offers.saturating_sub(1));
        known.dismissed.entry(subject).or_default();
    }

    /// Whether this slow case gets the full limits. That takes up to a whole timeout, so ever fewer do.
    pub fn deserves_full_run(&mut self, key: Key) -> bool {
        let is_public = key.is_public;
        let known = self.known.entry(key).or_default();
        known.slow_cases += 1;
        is_public && known.is_wanted() && is_power_of(8, known.slow_cases)
    }

    /// Returns false if it is known, or another job has it in hand.
    pub fn take(&mut self, key: &Key, subject: usize) -> bool {
        if !self.known.get(key).is_none_or(Known::is_wanted) || self.retired.contains(&subject) {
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
        self.known.values_mut().for_each(|known| known.dismissed.clear());
    }
}
