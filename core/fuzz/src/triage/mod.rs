//! Tells new crashes and hangs from known ones, and makes suspects of the new ones.

mod minimize;

use std::collections::{HashMap, HashSet};

use minimize::minimize;
use retake_contract::Mutant;
use retake_log::Log;
use retake_process::call::Execution;
use retake_process::remote::Stop;

use crate::call::Call;
use crate::search::{News, Search};
use crate::{Error, Moment, Suspect};

/// How often a crash that does not reproduce is offered again, with other edits.
const OFFERS: u32 = 3;
/// An internal function that crashes in more ways than this has a contract that retake does not know.
const INTERNAL_SUSPECTS: u32 = 2;

#[derive(Default)]
struct Known {
    offers: u32,
    /// Confirmed, or being verified.
    is_taken: bool,
    is_confirmed: bool,
    /// Cases that ran out of their quick limits here.
    slow_cases: u64,
}

/// A crash is news, even if its like has been seen, when it needs no broken contract, follows no refusal, or comes
/// through a public function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub signature: u64,
    breaks: bool,
    refused: bool,
    is_public: bool,
}

impl Key {
    pub fn new(call: &Call, mutant: &Mutant, signature: u64, execution: &Execution) -> Self {
        let breaks = mutant.values.iter().any(|value| call.plan.model.broken_by(mutant, value.slot).is_some());
        Self { signature, breaks, refused: execution.was_refused(), is_public: call.executor.snapshot.is_public }
    }

    pub fn of(call: &Call, mutant: &Mutant, stop: &Stop, execution: &Execution) -> Self {
        Self::new(call, mutant, stop.signature(&call.executor.snapshot.space), execution)
    }
}

impl Known {
    fn is_wanted(&self) -> bool {
        !self.is_taken && self.offers < OFFERS
    }
}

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

    pub fn has_confirmed(&self) -> bool {
        self.known.values().any(|known| known.is_confirmed)
    }

    /// Whether this slow case gets the full limits. That takes up to a whole timeout, so ever fewer do.
    pub fn deserves_full_run(&mut self, key: Key) -> bool {
        let known = self.known.entry(key).or_default();
        known.slow_cases += 1;
        key.is_public
            && known.is_wanted()
            && known.slow_cases.is_power_of_two()
            && known.slow_cases.trailing_zeros().is_multiple_of(3)
    }

    /// Returns false if it is known, or another thread has it in hand.
    pub fn take(&mut self, key: Key, subject: usize) -> bool {
        if !self.is_new(&key) || self.retired.contains(&subject) {
            return false;
        }
        let known = self.known.entry(key).or_default();
        known.offers += 1;
        known.is_taken = true;
        let suspects = self.internal_suspects.entry(subject).or_default();
        *suspects += u32::from(!key.is_public);
        self.retired.extend((*suspects >= INTERNAL_SUSPECTS).then_some(subject));
        true
    }

    pub fn settle(&mut self, key: Key, is_confirmed: bool) {
        let known = self.known.entry(key).or_default();
        known.is_confirmed |= is_confirmed;
        known.is_taken = known.is_confirmed;
    }
}

impl Search<'_> {
    /// Minimises a crash or hang for the observer, unless it is known.
    pub fn offer(
        &mut self,
        index: usize,
        mutant: Mutant,
        stop: &Stop,
        execution: &Execution,
        when: Moment,
    ) -> Result<(), Error> {
        let call = &mut self.calls[index];
        let first_key = Key::of(call, &mutant, stop, execution);
        let subject = call.plan.subject;
        if !self.team.triage().take(first_key, subject) {
            return Ok(());
        }
        let mutant = call.minimized(mutant, stop, execution)?;
        let key = Key::new(call, &mutant, first_key.signature, execution);
        if key != first_key {
            let mut triage = self.team.triage();
            triage.settle(first_key, false);
            if !triage.take(key, subject) {
                return Ok(());
            }
        }
        self.probe(index, &mutant, Some(if stop.is_hang() { "hung" } else { "crashed" }), when)?;
        self.tell_of(index, key, self.calls[index].log(self.team, &mutant), execution, when);
        Ok(())
    }

    pub fn tell_of(&mut self, index: usize, key: Key, log: Log, execution: &Execution, when: Moment) {
        let direct = self.calls[index].executor.snapshot.direct.clone().map(|start| {
            let mut direct = Log { start, ..log.clone() };
            direct.call.process[0] = 1;
            direct
        });
        self.news.push(News::Suspect(
            key,
            Box::new(Suspect { log, direct, signature: key.signature, refused: execution.refused(), when }),
        ));
    }
}

impl Call {
    pub fn minimized(&mut self, mutant: Mutant, stop: &Stop, execution: &Execution) -> Result<Mutant, Error> {
        let plan = self.plan.clone();
        let signature = stop.signature(&self.executor.snapshot.space);
        let needs_room = execution.blocks() > plan.quick.blocks || execution.mapped_bytes() > plan.quick.memory_bytes;
        let limits = if needs_room && !stop.is_hang() { &plan.full } else { &plan.quick };
        let smaller = minimize(&mut self.executor, &plan.model, mutant.clone(), signature, limits)?;
        // Under the quick limits, a hang and a slow call look the same.
        let is_still_hung = !stop.is_hang()
            || smaller == mutant
            || (self.run_alone(&smaller, &mut || true)?.is_some()
                && self.executor.stop(0).is_some_and(|stop| stop.is_hang()));
        Ok(if is_still_hung { smaller } else { mutant })
    }
}
