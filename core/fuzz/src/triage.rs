//! Tells new crashes and hangs from known ones, and hands the new ones over.

use std::collections::HashMap;

use retake_log::Mutant;
use retake_process::{Execution, Run, Stop};

use crate::call::{Call, Recipe};
use crate::{Error, Observer, Suspect};

/// How often a crash that does not reproduce is offered again, with other edits.
const OFFERS: u32 = 3;

#[derive(Default)]
struct Known {
    offers: u32,
    confirmed: bool,
    /// Cases that ran out of their quick limits here.
    slow_cases: u64,
}

/// A crash that needs no broken contract, or follows no refusal, is news even if its like has been seen.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    signature: u64,
    breaks: bool,
    refused: bool,
}

pub fn key(call: &Call, mutant: &Mutant, stop: &Stop, execution: &Execution) -> Key {
    let breaks = mutant.values.iter().any(|value| call.model.broken_by(mutant, value.slot).is_some());
    Key { signature: stop.signature(&call.executor.snapshot.space), breaks, refused: execution.was_refused() }
}

impl Known {
    fn is_wanted(&self) -> bool {
        !self.confirmed && self.offers < OFFERS
    }
}

#[derive(Default)]
pub struct Triage {
    known: HashMap<Key, Known>,
    queue: Vec<(Key, Suspect)>,
}

impl Triage {
    pub fn is_new(&self, key: &Key) -> bool {
        self.known.get(key).is_none_or(Known::is_wanted)
    }

    pub fn has_confirmed(&self) -> bool {
        self.known.values().any(|known| known.confirmed)
    }

    /// Whether this slow case gets the full limits. That takes up to a whole timeout, so ever fewer do.
    pub fn deserves_full_run(&mut self, key: Key) -> bool {
        let known = self.known.entry(key).or_default();
        known.slow_cases += 1;
        known.is_wanted() && known.slow_cases.is_power_of_two() && known.slow_cases.trailing_zeros().is_multiple_of(3)
    }

    /// Queues a crash or hang for the observer, unless it is known.
    pub fn offer(
        &mut self,
        call: &mut Call,
        mutant: Mutant,
        stop: &Stop,
        execution: &Execution,
        when: (u64, f64),
        recipe: &Recipe,
    ) -> Result<(), Error> {
        let first_key = key(call, &mutant, stop, execution);
        if !self.is_new(&first_key) || self.queue.iter().any(|(queued, _)| *queued == first_key) {
            return Ok(());
        }
        let mutant = if stop.is_hang() { mutant } else { drop_idle_edits(call, mutant, first_key.signature)? };
        let key = key(call, &mutant, stop, execution);
        if key != first_key {
            self.known.entry(first_key).or_default().offers += 1;
        }
        if self.is_new(&key) && !self.queue.iter().any(|(queued, _)| *queued == key) {
            self.known.entry(key).or_default().offers += 1;
            let (log, (executions, seconds)) = (recipe.log(call, &mutant), when);
            self.queue.push((
                key,
                Suspect { log, signature: key.signature, refused: execution.refused(), executions, seconds },
            ));
        }
        Ok(())
    }

    pub fn hand_over(&mut self, run: &Run, observer: &mut impl Observer) -> Result<(), Error> {
        for (key, mut suspect) in std::mem::take(&mut self.queue) {
            suspect.log.start.stdin.0 = run.input()?;
            self.known.entry(key).or_default().confirmed |= observer.suspect(suspect)?;
        }
        Ok(())
    }
}

/// Mutations are stacked, so most edits of a crash have nothing to do with it.
fn drop_idle_edits(call: &mut Call, mut mutant: Mutant, signature: u64) -> Result<Mutant, Error> {
    for slot in mutant.values.iter().rev().map(|value| value.slot).collect::<Vec<_>>() {
        let mut fewer = mutant.clone();
        fewer.remove(slot);
        call.repair.apply(&call.model, &mut fewer);
        if fewer != mutant && call.executor.arena().store(0, &call.model, &fewer) {
            call.executor.run(0..1, &call.quick, &mut || true)?;
            if call.executor.stop(0).is_some_and(|stop| stop.signature(&call.executor.snapshot.space) == signature) {
                mutant = fewer;
            }
        }
    }
    Ok(mutant)
}
