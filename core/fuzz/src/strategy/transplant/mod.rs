//! Gives the data that has reached new code in one test's call to the same function's calls in other tests.
//!
//! Those have other options and other state. Data that is old to the function's map of coverage would never be kept
//! for them, though it may be just what they get wrong.

use std::collections::{BTreeMap, HashSet};

use retake_contract::{Form, Model, Mutant, Slot};

use super::Strategy;
use super::values::Workbench;
use crate::call::{Call, GoOn};
use crate::error::Error;
use crate::search::{Admission, Origin, Search};

const PER_TURN: usize = 128;
const MOST_WAITING_PER_CALL: usize = 2048;

/// The strategy that moves data between calls.
#[derive(Default)]
pub struct Transplant {
    /// By the index of the call that is to run them.
    waiting: BTreeMap<usize, Vec<Mutant>>,
}

/// What tells the calls of one test from those of another.
fn test_of(call: &Call) -> impl Eq + std::hash::Hash + use<'_> {
    (&call.plan.witness.program, call.executor.snapshot.entry.call().map(|call| &call.caller))
}

fn is_like(one: &Slot, other: &Slot) -> bool {
    let is_stream = |slot: &Slot| matches!(slot.place.form, Form::Stream(_));
    let is_free = |slot: &Slot| !slot.is_frozen && slot.buffer().is_some_and(|own| own.bounds.min < own.bounds.max);
    is_free(one) && is_free(other) && (one.place.path == other.place.path || (is_stream(one) && is_stream(other)))
}

/// The mutant's buffers and streams, in another call's slots.
fn moved(mutant: &Mutant, from: &Model, to: &Model) -> Mutant {
    let mut moved = Mutant::default();
    for value in &mutant.values {
        if let Some(slot) = to.slots.iter().position(|slot| is_like(slot, &from.slots[value.slot])) {
            moved.edit(to, slot).bytes.clone_from(&value.bytes);
        }
    }
    moved
}

impl Strategy for Transplant {
    fn share(&self, _: &Search) -> f64 {
        0.2
    }

    fn admitted(&mut self, search: &mut Search, Admission { call, mutant, origin, .. }: &Admission) {
        let source = &search.calls[*call];
        let mut tests = HashSet::from([test_of(source)]);
        let is_sibling =
            |(_, other): &(usize, &Call)| *origin == Origin::Own && other.plan.subject == source.plan.subject;
        for (index, other) in search.calls.iter().enumerate().filter(is_sibling) {
            if !tests.insert(test_of(other)) {
                continue;
            }
            let mut moved = moved(mutant, &source.plan.model, &other.plan.model);
            if !moved.values.is_empty() && self.waiting.get(&index).map_or(0, Vec::len) < MOST_WAITING_PER_CALL {
                other.repair.apply(&other.plan.model, &mut moved);
                self.waiting.entry(index).or_default().push(moved);
            }
        }
    }

    fn turn(&mut self, search: &mut Search, _: &mut Workbench, _: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        let Some((&call, waiting)) = self.waiting.iter_mut().max_by_key(|(_, waiting)| waiting.len()) else {
            return Ok(None);
        };
        let mutants = waiting.split_off(waiting.len().saturating_sub(PER_TURN));
        self.waiting.retain(|_, waiting| !waiting.is_empty());
        search.import(call, mutants, Origin::Own, go_on).map(|_| Some(0))
    }
}
