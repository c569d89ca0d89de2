//! Judges edits of buffers and arrays, and crashes in the caller's own memory.

use retake_log::Number;

use super::numbers::{Knob, Treatment};
use super::{Objection, Trial, neither};
use crate::infer::experiments::{Fit, controls_reach, cut_to};
use crate::model::{Action, Buffer, Evidence, Form, Mutant, Restraint, SlotKind, Store};
use crate::oracle::CrashKind;

/// A call that needs more elements than this to miss its timeout is only slow.
const LARGEST_HANGING: usize = 4096;

impl Trial<'_> {
    fn count(&self, slot: usize) -> usize {
        self.mutant.count(self.model, slot)
    }

    /// The rule that keeps a block from the size that it has in the mutant.
    fn size_rule(&self, slot: usize) -> (String, Restraint) {
        let (count, original) = (self.count(slot) as Number, self.model.slots[slot].original_count() as Number);
        match count.cmp(&original) {
            std::cmp::Ordering::Less => {
                (format!("has more than {count} elements"), Restraint::Within(slot, count + 1..=Number::MAX))
            }
            std::cmp::Ordering::Greater => {
                (format!("has fewer than {count} elements"), Restraint::Within(slot, 0..=count - 1))
            }
            std::cmp::Ordering::Equal => ("holds only what a caller would put there".into(), Restraint::Frozen(slot)),
        }
    }

    /// Whether the block's new size crashes the call with the test's own contents too.
    fn size_alone_crashes(&mut self, slot: usize) -> bool {
        let (model, count) = (self.model, self.count(slot));
        let Some(buffer) = model.slots[slot].buffer().filter(|_| count != model.slots[slot].original_count()) else {
            return count != model.slots[slot].original_count();
        };
        let usual: Vec<_> = buffer
            .original
            .iter()
            .copied()
            .cycle()
            .chain(std::iter::repeat(b'a'))
            .take(count * buffer.element.bytes)
            .collect();
        self.run_with(|mutant| mutant.edit(model, slot).bytes = usual).is_some_and(|run| run.crashes_like(&self.crash))
    }

    /// An overrun of the caller's memory is a bug only if the caller has said where that ends.
    pub(super) fn check_callers_memory(&mut self) -> Objection {
        let is_about_object =
            self.crash.kind.is_overrun() || matches!(self.crash.kind, CrashKind::Freed | CrashKind::BadFree);
        if !is_about_object || self.is_librarys_memory() || !self.mutant.calls.is_empty() {
            return Ok(());
        }
        let model = self.model;
        let slot = self.overrun_slot();
        if !self.crash.kind.is_overrun() {
            // A number that says who frees an argument is the caller's to get right.
            let number =
                self.mutant.values.iter().find(|value| matches!(model.slots[value.slot].kind, SlotKind::Scalar(_)));
            return match (number, slot) {
                (Some(number), _) => {
                    self.assume(number.slot, "says rightly who owns the memory", Restraint::Frozen(number.slot))
                }
                (None, Some(slot)) if self.crash.kind == CrashKind::BadFree => {
                    self.mend(slot, "stays where it is", Restraint::Frozen(slot))
                }
                _ => Ok(()),
            };
        }
        self.check_numbers_beside(slot)?;
        let evidence =
            slot.and_then(|slot| model.slots[slot].bounds()).map_or(Evidence::None, |bounds| bounds.evidence);
        match slot {
            Some(slot)
                if self.crash.address < self.crash.object.start
                    && model.slots[slot].buffer().is_some_and(|buffer| buffer.is_interior) =>
            {
                self.mend(slot, "has more of its object before it", Restraint::Frozen(slot))
            }
            Some(slot)
                if evidence > Evidence::None
                    && !model.slots[slot]
                        .buffer()
                        .is_some_and(|buffer| buffer.room > 0 && buffer.bounds.capacities.is_empty()) =>
            {
                self.check_stated_end(slot, evidence)
            }
            _ => {
                let Some(edited) =
                    self.mutant.values.iter().find(|value| Some(value.slot) != slot).or(self.mutant.values.first())
                else {
                    return neither();
                };
                if self.is_declared_free(&model.slots[edited.slot]) {
                    return Ok(());
                }
                let room =
                    self.overrun_region().map(|region| &region.path).or(slot.map(|slot| &model.slots[slot].place.path));
                let room = room.map_or("the caller's memory".into(), |path| path.pattern());
                let restraint = match self.size_rule(edited.slot).1 {
                    Restraint::Frozen(_) if matches!(model.slots[edited.slot].place.form, Form::Stream(_)) => {
                        return neither();
                    }
                    restraint => restraint,
                };
                self.assume(edited.slot, &format!("needs no more room than {room} has"), restraint)
            }
        }
    }

    /// A number that only moves the access, or that says how much room there is, belongs to the block's contract.
    fn check_numbers_beside(&mut self, overrun: Option<usize>) -> Objection {
        let model = self.model;
        let dimensions =
            overrun.and_then(|slot| model.slots[slot].buffer()).map_or(&[][..], |buffer| &buffer.dimensions);
        let has_end =
            overrun.and_then(|slot| model.slots[slot].bounds()).is_some_and(|bounds| bounds.evidence > Evidence::None);
        for edited in self.mutant.values.iter().filter(|value| !dimensions.contains(&value.slot)) {
            let (slot, own) = (edited.slot, &model.slots[edited.slot]);
            let SlotKind::Scalar(scalar) = &own.kind else { continue };
            if edited.number == scalar.original || self.is_declared_free(own) {
                continue;
            }
            let knob = Knob {
                ty: &scalar.ty,
                original: scalar.original,
                value: edited.number,
                set: &|mutant, number| mutant.edit(model, slot).number = number,
            };
            let is_mode = !scalar.ty.is_integer()
                || (!self.neighbour_goes_the_same_way(&knob) && self.treatment(&knob) == Treatment::Checked);
            if !(has_end && is_mode) {
                let (rule, restraint) = self.bound_of(slot, &knob);
                return if has_end { self.mend(slot, &rule, restraint) } else { self.assume(slot, &rule, restraint) };
            }
        }
        Ok(())
    }

    /// The call has overrun a block whose end it was told. That is a bug, if it was told in the way that it expects.
    fn check_stated_end(&mut self, slot: usize, evidence: Evidence) -> Objection {
        let (model, own, count) = (self.model, &self.model.slots[slot], self.count(slot));
        let (rule, restraint) = self.size_rule(slot);
        let Some(bounds) = own.bounds().filter(|_| !self.is_declared_free(own)) else { return Ok(()) };
        if evidence == Evidence::Guessed
            && (count < own.original_count() || (own.buffer().is_some() && !bounds.lengths.is_empty()))
        {
            const PADDING: usize = 16;
            let mut whole = self.mutant.clone();
            match own.buffer() {
                Some(buffer) if count >= own.original_count() => {
                    whole.edit(model, slot).bytes.resize((count + PADDING) * buffer.element.bytes, 0)
                }
                Some(buffer) => {
                    whole.edit(model, slot).bytes.extend_from_slice(&buffer.original[count * buffer.element.bytes..])
                }
                None => whole.edit(model, slot).number = own.original_count() as Number,
            }
            let is_upheld = match self.oracle.survives(model, &whole) {
                true => controls_reach(self.oracle, model, &whole, slot) == Fit::Proven,
                false => self.stops_soon_after_its_end(slot),
            };
            if !is_upheld {
                return self.mend(slot, &rule, restraint);
            }
        }
        // A length of zero may stand for another, such as the string's own.
        if let (0, [length], Some(buffer)) = (count, &bounds.lengths[..], own.buffer())
            && buffer.original_count() > 1
        {
            let zero = [Action::Store(&length.place, Store::Set { ty: &length.ty, number: 0 })];
            let mut unedited = self.mutant.clone();
            unedited.remove(slot);
            let one = cut_to(model, &unedited, slot, 1);
            let mut is_clean = |mutant: &Mutant, more: &[Action]| {
                self.oracle.run(model, mutant, more).filter(|run| run.crash.is_none())
            };
            if is_clean(&unedited, &zero).is_some()
                && is_clean(&one, &zero).is_none()
                && is_clean(&one, &[]).is_some_and(|run| !run.goes_as_far_as(&self.run))
            {
                return self.mend(slot, "is never empty, since a length of 0 stands for another", restraint);
            }
        }
        self.check_positions(slot)
    }

    /// Whether some more bytes behind the stated end are enough. A call that takes it for a string goes on through them.
    fn stops_soon_after_its_end(&mut self, slot: usize) -> bool {
        const PADDING: usize = 64;
        let (model, own, count) = (self.model, &self.model.slots[slot], self.count(slot));
        let Some(buffer) = own.buffer().filter(|buffer| !buffer.bounds.lengths.is_empty()) else { return true };
        let mut padded = self.mutant.clone();
        padded.edit(model, slot).bytes.resize((count + PADDING) * buffer.element.bytes, b'a');
        let told = buffer.bounds.lengths.iter().map(|length| {
            Action::Store(
                &length.place,
                Store::Set { ty: &length.ty, number: (count * length.per_element + length.extra) as Number },
            )
        });
        self.oracle.run(model, &padded, &told.collect::<Vec<_>>()).is_some_and(|run| !run.crashes_like(&self.crash))
    }

    /// A number that the test passes, and that lies past the block's new end, may be a position in it or a factor.
    fn check_positions(&mut self, slot: usize) -> Objection {
        let (model, count) = (self.model, self.count(slot) as Number);
        let original_count = model.slots[slot].original_count() as Number;
        for (index, other) in model
            .slots
            .iter()
            .enumerate()
            .filter(|(index, other)| self.mutant.get(*index).is_none() && other.depth == model.slots[slot].depth)
        {
            let SlotKind::Scalar(scalar) = &other.kind else { continue };
            let is_dimension = model.slots[slot].buffer().is_some_and(|buffer| buffer.dimensions.contains(&index));
            if is_dimension
                || !scalar.ty.is_integer()
                || count >= original_count
                || !(1..=original_count).contains(&scalar.original)
            {
                continue;
            }
            let smaller = [scalar.original - 1, 1, 0]
                .map(|number| self.run_with(|mutant| mutant.edit(model, index).number = number));
            let moves_access = smaller.iter().flatten().any(|run| match &run.crash {
                Some(crash) => {
                    crash.place == self.crash.place
                        && crash.address != self.crash.address
                        && crash.object == self.crash.object
                }
                None => run.goes_as_far_as(&self.run),
            });
            if moves_access {
                return self.mend(
                    slot,
                    &format!("reaches as far as {}", other.place.path),
                    Restraint::Within(slot, original_count..=Number::MAX),
                );
            }
        }
        Ok(())
    }

    /// Whether nearly any change to a buffer crashes the call, so that it is a key or a checked form, and no free data.
    fn demands_its_contents(&mut self, slot: usize, buffer: &Buffer) -> bool {
        const TRIES: usize = 8;
        let (model, length) = (self.model, buffer.original.len());
        let mut usual = self.mutant.clone();
        usual.edit(model, slot).bytes.clone_from(&buffer.original);
        let mut crashes = |attempt: usize| {
            let changed = self.run_with(|mutant| {
                let bytes = &mut mutant.edit(model, slot).bytes;
                bytes.clone_from(&buffer.original);
                bytes[attempt * length / TRIES] ^= 1 + attempt as u8;
            });
            changed.is_some_and(|run| run.crashes_like(&self.crash))
        };

        length > 0
            && (0..TRIES).filter(|&attempt| crashes(attempt)).count() >= TRIES - 2
            && self.oracle.survives(model, &usual)
    }

    /// The one element in which a buffer of numbers differs from the test's.
    fn lone_change(&self, slot: usize, buffer: &Buffer) -> Option<usize> {
        let size = buffer.element.bytes;
        let pairs = self.mutant.bytes(self.model, slot).chunks(size).zip(buffer.original.chunks(size));
        let mut changed = pairs.enumerate().filter(|(_, (now, then))| now != then).map(|(index, _)| index);
        changed.next().filter(|_| changed.next().is_none() && !buffer.element.is_byte() && !buffer.is_string)
    }

    pub(super) fn check_block(&mut self, slot: usize) -> Objection {
        let (model, own) = (self.model, &self.model.slots[slot]);
        let (rule, restraint) = self.size_rule(slot);
        let path = own.place.path.pattern();
        let is_changed = self.count(slot) != own.original_count()
            || own.buffer().is_some_and(|buffer| self.mutant.bytes(model, slot) != buffer.original);
        if self.crash.kind == CrashKind::Hang && self.count(slot) > own.original_count().max(LARGEST_HANGING) {
            return self.mend(
                slot,
                "is slow to get through when it is long",
                Restraint::Within(slot, 0..=self.count(slot) as Number / 2),
            );
        } else if matches!(own.place.form, Form::Stream(_)) {
            self.reasons.push(format!("{path} can hold any bytes"));
            return Ok(());
        } else if !is_changed || own.buffer().is_some_and(|buffer| !buffer.follows.is_empty() && buffer.is_blanked) {
            return Ok(());
        }
        let is_own_overread = self.crash.kind == CrashKind::OverRead && self.overrun_slot() == Some(slot);
        let is_plain_data =
            own.buffer().is_some_and(|buffer| buffer.element.is_byte() || buffer.is_string) && own.depth <= 1;
        let is_shrunk = self.count(slot) < own.original_count();
        // Other members may rely on the size of a container's storage.
        if own.is_member && is_shrunk && !is_own_overread && self.size_alone_crashes(slot) {
            return self.mend(slot, &rule, restraint);
        }
        let is_callers_to_know = match self.crash.kind {
            CrashKind::Abort => !is_plain_data || own.is_member || self.size_alone_crashes(slot),
            CrashKind::Null => model.has_null && self.size_alone_crashes(slot),
            CrashKind::Hang => !is_shrunk && self.size_alone_crashes(slot),
            _ => false,
        };
        if is_callers_to_know {
            return self.assume(slot, &rule, restraint);
        }
        if let Some(buffer) = own.buffer() {
            if self.crash.is_in_format && buffer.original.contains(&b'%') {
                return self.mend(slot, "is a format that fits its arguments", Restraint::Frozen(slot));
            } else if !self.is_memory_error() && self.demands_its_contents(slot, buffer) {
                return self.assume(slot, "is one that it knows, or has been checked before", Restraint::Frozen(slot));
            } else if let Some(index) = self.lone_change(slot, buffer) {
                let (ty, at) = (&buffer.element, index * buffer.element.bytes..(index + 1) * buffer.element.bytes);
                let set = |mutant: &mut Mutant, number| {
                    mutant.edit(model, slot).bytes[at.clone()].copy_from_slice(&ty.encode(number)[..ty.bytes])
                };
                let [original, value] =
                    [&buffer.original[..], self.mutant.bytes(model, slot)].map(|bytes| ty.decode(&bytes[at.clone()]));
                if ty.is_integer() && self.treatment(&Knob { ty, original, value, set: &set }) == Treatment::Trusted {
                    return self.assume(slot, "holds only numbers that are in range", Restraint::Frozen(slot));
                }
            }
        }
        let is_string = own.buffer().is_some_and(|buffer| buffer.is_string);
        self.reasons.push(match own.bounds().and_then(|bounds| bounds.lengths.first()) {
            Some(length) => format!("{path} is only data, and {} is its true length", length.place.path.pattern()),
            None if is_string => format!("{path} is a properly terminated string"),
            None => format!("{path} is only data"),
        });
        Ok(())
    }
}
