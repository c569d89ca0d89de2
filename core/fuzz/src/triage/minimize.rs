//! Makes a crashing mutant as plain as it can be: the fewest edits, the shortest buffers, the nearest values.

use retake_contract::{Breach, Model, Mutant, Repair, Scalar, SlotKind};
use retake_log::{Number, ScalarKind, float_number, number_float};
use retake_process::Result;
use retake_process::call::{Executor, Limits};

/// In blocks. A try costs at least `LEAST_COST`, so there are a few thousand at most.
const BUDGET: u64 = 200_000_000;
const LEAST_COST: u64 = 50_000;

struct Search<'a> {
    executor: &'a mut Executor,
    model: &'a Model,
    repair: Repair,
    limits: &'a Limits,
    signature: u64,
    best: Mutant,
    left: u64,
}

/// `signature` is that of the stop to keep.
pub fn minimize(
    executor: &mut Executor,
    model: &Model,
    mutant: Mutant,
    signature: u64,
    limits: &Limits,
) -> Result<Mutant> {
    const ROUNDS: usize = 3;
    let mut search =
        Search { executor, model, repair: Repair::new(model), limits, signature, best: mutant, left: BUDGET };
    for _ in 0..ROUNDS {
        let before = search.best.clone();
        for index in (0..before.faults.len()).rev() {
            search.attempt(|mutant| _ = mutant.faults.remove(index))?;
        }
        let slots: Vec<_> = before.values.iter().rev().map(|value| value.slot).collect();
        slots.iter().try_for_each(|&slot| search.attempt(|mutant| mutant.remove(slot)).map(drop))?;
        slots.iter().try_for_each(|&slot| search.simplify(slot))?;
        if search.best == before {
            break;
        }
    }
    Ok(search.best)
}

impl Search<'_> {
    /// Keeps the change if the call still stops in the same way.
    fn attempt(&mut self, change: impl FnOnce(&mut Mutant)) -> Result<bool> {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        self.repair.apply(self.model, &mut candidate);
        if self.left == 0 || candidate == self.best || !self.executor.arena().store(0, self.model, &candidate) {
            return Ok(false);
        }
        self.executor.run(0..1, self.limits, &mut || true)?;
        let execution = self.executor.arena().execution(0);
        let stop = self.executor.stop(0);
        // A hang that only the clock ends has used no blocks, but plenty of time.
        let cost = if stop.as_ref().is_some_and(|stop| stop.is_hang()) {
            BUDGET / 32
        } else {
            execution.blocks() + execution.mapped_bytes() / 32
        };
        self.left = self.left.saturating_sub(cost.max(LEAST_COST) + candidate.size() as u64);
        let is_same = !execution.was_refused()
            && stop.is_some_and(|stop| stop.signature(&self.executor.snapshot.space) == self.signature);
        if is_same {
            self.best = candidate;
        }
        Ok(is_same)
    }

    fn simplify(&mut self, slot: usize) -> Result<()> {
        let (model, Some(now)) = (self.model, self.best.get(slot).map(|value| value.number)) else { return Ok(()) };
        match &model.slots[slot].kind {
            SlotKind::Buffer(buffer) => {
                if buffer.bounds.min < buffer.bounds.max {
                    self.in_ever_smaller_pieces(slot, buffer.element.bytes, |bytes, piece| _ = bytes.drain(piece))?;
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
            SlotKind::Breach(_) => Ok(()),
        }
    }

    /// Halves the distance between a value that crashes and one that is wished for.
    fn approach(
        &mut self,
        slot: usize,
        mut crashing: Number,
        mut wished: Number,
        between: impl Fn(Number, Number) -> Number,
    ) -> Result<()> {
        for _ in 0..Number::BITS {
            let middle = between(crashing, wished);
            let model = self.model;
            if middle == crashing || middle == wished {
                break;
            }
            *(if self.attempt(|mutant| mutant.edit(model, slot).number = middle)? {
                &mut crashing
            } else {
                &mut wished
            }) = middle;
        }
        Ok(())
    }

    /// From the end, so that cutting a piece moves none that is still to be tried.
    fn in_ever_smaller_pieces(
        &mut self,
        slot: usize,
        unit: usize,
        change: impl Fn(&mut Vec<u8>, std::ops::Range<usize>),
    ) -> Result<()> {
        /// Small pieces of every size, at every place, get past tokens that only go whole.
        const SMALL: usize = 8;
        let model = self.model;
        let mut size = self.best.count(model, slot).next_power_of_two();
        while size > 0 && self.left > 0 {
            let mut end = self.best.count(model, slot);
            while end > 0 && self.left > 0 {
                let piece = unit * end.saturating_sub(size)..unit * end;
                let has_changed = self.attempt(|mutant| change(&mut mutant.edit(model, slot).bytes, piece))?;
                end = end
                    .saturating_sub(if has_changed || size > SMALL || end > 32 * SMALL { size } else { 1 })
                    .min(self.best.count(model, slot));
            }
            size = if size > SMALL { size / 2 } else { size - 1 };
        }
        Ok(())
    }
}
