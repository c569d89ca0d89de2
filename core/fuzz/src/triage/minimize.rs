//! Makes a crashing mutant as plain as it can be: the fewest edits, the shortest buffers, the nearest values.

use retake_contract::{Breach, Mutant, Scalar, SlotKind};
use retake_log::{Number, ScalarKind, float_number, number_float};
use retake_process::call::LARGEST_MAPPING_SHARE;
use retake_process::call::Limits;

use crate::call::{Call, GoOn, Stopped};

/// In blocks. A try costs at least `LEAST_COST`, so there are a few thousand at most.
const BUDGET: u64 = 100_000_000;
const LEAST_COST: u64 = 50_000;

/// Tries changes to a crashing mutant, within a budget. Nothing that goes wrong here can lose the crash.
pub(super) struct Trials<'a> {
    pub call: &'a mut Call,
    stopped: &'a Stopped,
    pub limits: Limits,
    pub best: Mutant,
    left: u64,
    go_on: GoOn<'a>,
}

/// The plainest mutant that it finds which stops in the same way.
pub fn minimize(call: &mut Call, mutant: &Mutant, stopped: &Stopped, go_on: GoOn) -> Mutant {
    const ROUNDS: usize = 3;
    let mut trials = Trials::new(call, mutant, stopped, go_on);
    for _ in 0..ROUNDS {
        let before = trials.best.clone();
        for index in (0..before.faults.len()).rev() {
            trials.attempt(|mutant| _ = mutant.faults.remove(index));
        }
        trials.attempt(|mutant| mutant.follow = 0);
        for index in (0..before.calls.len()).rev() {
            trials.attempt(|mutant| {
                if index < mutant.calls.len() {
                    mutant.remove_call(index)
                }
            });
        }
        let slots: Vec<_> = before.values.iter().rev().map(|value| value.slot).collect();
        slots.iter().for_each(|&slot| _ = trials.attempt(|mutant| mutant.remove(slot)));
        trials.shorten_following();
        slots.iter().for_each(|&slot| trials.simplify(slot));
        if trials.best == before {
            break;
        }
    }
    let smaller = trials.best;
    if !stopped.is_hang() || smaller == *mutant {
        return smaller;
    }
    // Under the quick limits, a hang and a slow call look the same.
    let full = call.plan.full;
    let has_run = call.run_alone(&smaller, &full, go_on).is_ok_and(|execution| execution.is_some());
    if has_run && call.stopped(0).is_some_and(|again| again.is_hang()) { smaller } else { mutant.clone() }
}

impl<'a> Trials<'a> {
    pub fn new(call: &'a mut Call, mutant: &Mutant, stopped: &'a Stopped, go_on: GoOn<'a>) -> Self {
        let (plan, execution) = (&call.plan, &stopped.execution);
        let quick = plan.limits_for(mutant);
        let needs_room = execution.blocks() > quick.blocks;
        let limits = if needs_room && !stopped.is_hang() { plan.full } else { quick };
        let memory_bytes =
            if execution.ran_out_of_memory() { 0 } else { LARGEST_MAPPING_SHARE * execution.mapped_bytes() };
        let limits = Limits {
            memory_bytes: memory_bytes.clamp(limits.memory_bytes, plan.full.memory_bytes.max(limits.memory_bytes)),
            ..limits
        };
        Self { call, stopped, limits, best: mutant.clone(), left: BUDGET, go_on }
    }

    /// The best mutant with one more change, and whether that still stops in the same way. `None` if it was not run.
    pub fn try_out(&mut self, change: impl FnOnce(&mut Mutant)) -> Option<(Mutant, bool)> {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        self.call.repair.apply(&self.call.plan.model, &mut candidate);
        if self.left == 0 || candidate == self.best {
            return None;
        }
        let spent = self.call.executor.spent;
        let outcome = self.call.run_alone(&candidate, &self.limits, self.go_on);
        if outcome.is_err() || !(self.go_on)() {
            self.left = 0;
        }
        let execution = outcome.ok()??;
        let least = if self.stopped.is_hang() { BUDGET / 32 } else { LEAST_COST };
        self.left = self.left.saturating_sub((self.call.executor.spent - spent).max(least) + candidate.size() as u64);
        let is_same = self.call.stopped(0).is_some_and(|again| again.signature == self.stopped.signature);
        Some((candidate, is_same && !execution.was_refused()))
    }

    /// Keeps the change if the call still stops in the same way.
    fn attempt(&mut self, change: impl FnOnce(&mut Mutant)) -> bool {
        let Some((candidate, true)) = self.try_out(change) else { return false };
        self.best = candidate;
        true
    }

    /// Follows the test only as far as the call that crashes.
    fn shorten_following(&mut self) {
        let mut clean = 0;
        while self.best.follow > clean + 1 {
            let middle = clean.midpoint(self.best.follow);
            if !self.attempt(|mutant| mutant.follow = middle) {
                clean = middle;
            }
        }
    }

    fn simplify(&mut self, slot: usize) {
        let plan = self.call.plan.clone();
        let (model, Some(now)) = (&plan.model, self.best.get(slot).map(|value| value.number)) else { return };
        match &model.slots[slot].kind {
            SlotKind::Buffer(buffer) => {
                if buffer.bounds.min < buffer.bounds.max {
                    self.in_ever_smaller_pieces(slot, buffer.element.bytes, |bytes, piece| _ = bytes.drain(piece));
                }
                self.in_ever_smaller_pieces(slot, buffer.element.bytes, |bytes, piece| {
                    piece.for_each(|index| {
                        bytes[index] = buffer.original.get(index).copied().unwrap_or(if buffer.element.is_byte() {
                            b'a'
                        } else {
                            0
                        })
                    });
                })
            }
            SlotKind::Scalar(Scalar { ty, original, .. }) if ty.kind == ScalarKind::Float => {
                let between =
                    |far: Number, near: Number| float_number(((number_float(far) + number_float(near)) / 2.0).round());
                self.approach(slot, now, *original, between)
            }
            SlotKind::Scalar(Scalar { original, .. }) | SlotKind::Breach(Breach::Free { original, .. }) => {
                self.approach(slot, now, *original, Number::midpoint)
            }
            SlotKind::Array(array) => self.approach(slot, now, array.bounds.min as Number - 1, Number::midpoint),
            SlotKind::Breach(_) => {}
        }
    }

    /// Halves the distance between a value that crashes and one that is wished for.
    fn approach(
        &mut self,
        slot: usize,
        mut crashing: Number,
        mut wished: Number,
        between: impl Fn(Number, Number) -> Number,
    ) {
        for _ in 0..Number::BITS {
            let middle = between(crashing, wished);
            let plan = self.call.plan.clone();
            let model = &plan.model;
            if middle == crashing || middle == wished {
                break;
            }
            *(if self.attempt(|mutant| mutant.edit(model, slot).number = middle) {
                &mut crashing
            } else {
                &mut wished
            }) = middle;
        }
    }

    /// From the end, so that cutting a piece moves none that is still to be tried.
    fn in_ever_smaller_pieces(
        &mut self,
        slot: usize,
        unit: usize,
        change: impl Fn(&mut Vec<u8>, std::ops::Range<usize>),
    ) {
        /// Small pieces of every size, at every place, get past tokens that only go whole.
        const SMALL: usize = 8;
        let plan = self.call.plan.clone();
        let model = &plan.model;
        let mut size = self.best.count(model, slot).next_power_of_two();
        while size > 0 && self.left > 0 {
            let mut end = self.best.count(model, slot);
            while end > 0 && self.left > 0 {
                let piece = unit * end.saturating_sub(size)..unit * end;
                let has_changed = self.attempt(|mutant| change(&mut mutant.edit(model, slot).bytes, piece));
                end = end
                    .saturating_sub(if has_changed || size > SMALL || end > 32 * SMALL { size } else { 1 })
                    .min(self.best.count(model, slot));
            }
            size = if size > SMALL { size / 2 } else { size - 1 };
        }
    }
}
