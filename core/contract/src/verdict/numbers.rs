//! Tells a number that the library checks, but not well enough, from one that it takes on trust.

use std::ops::RangeInclusive;

use retake_log::{Number, ScalarKind, ScalarType, float_number, number_float};

use super::{Objection, Trial};
use crate::model::{Mutant, Restraint, Scalar};
use crate::oracle::{Crash, CrashKind, Run};

/// Larger values fail for want of memory, or wrap around, and so look refused when they are not.
const FURTHEST: Number = 1 << 24;

/// One edited number, wherever in the mutant it is.
pub struct Knob<'a> {
    pub ty: &'a ScalarType,
    pub original: Number,
    pub value: Number,
    pub set: &'a dyn Fn(&mut Mutant, Number),
}

/// How a call treats a number.
#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// Some value further out is sent another way, and runs clean.
    Checked,
    /// It only chooses between ways: all values on this side crash in the very same access.
    Switches,
    /// Nothing stops it, from this value on.
    Trusted,
}

impl Knob<'_> {
    fn shown(&self) -> String {
        self.ty.to_json(self.value).to_string().replace('"', "")
    }

    fn is_float(&self) -> bool {
        self.ty.kind == ScalarKind::Float
    }

    /// Values further from the original than the one that crashes, ever further.
    fn beyond(&self) -> Vec<Number> {
        if self.is_float() {
            let (value, step) = (number_float(self.value), number_float(self.value) - number_float(self.original));
            return [1.0, 4.0, 1e2, 1e4, 1e6].map(|times| float_number(value + times * step)).into();
        }
        let direction = (self.value - self.original).signum();
        // A mask would take a power of two for no distance at all.
        let distances = [1, 2, 3, 8, 32, 128, 1031, 8219, 65_599, 1_048_681, FURTHEST - 77];
        distances
            .into_iter()
            .filter_map(|distance| self.value.checked_add(direction * distance))
            .filter(|value| self.ty.range().contains(value))
            .collect()
    }

    /// The nearest value on the side of the original.
    fn neighbour(&self) -> Number {
        if self.is_float() { self.original } else { self.value - (self.value - self.original).signum() }
    }
}

/// Whether an enumerator's name says that it is no choice, but the number of those.
fn counts_the_others(enumerator: &str) -> bool {
    let name = enumerator.to_lowercase();
    name.split(['_', ':']).any(|word| matches!(word, "count" | "num" | "max" | "last" | "sentinel"))
        || name.ends_with("count")
}

impl Trial<'_> {
    /// Whether the value next to a number's takes the crashing way too, so that the number only moves an access.
    pub(super) fn neighbour_goes_the_same_way(&mut self, knob: &Knob) -> bool {
        self.run_with(|mutant| (knob.set)(mutant, knob.neighbour())).is_none_or(|run| run.goes_as_far_as(&self.run))
    }

    pub(super) fn treatment(&mut self, knob: &Knob) -> Treatment {
        /// A wild index may read something that sends the call another way, but not most of the time.
        const FURTHEST_VALUES: usize = 4;
        let beyond = knob.beyond();
        let runs = beyond.iter().map(|&value| self.run_with(|mutant| (knob.set)(mutant, value)));
        let Some(runs) = runs.collect::<Option<Vec<_>>>() else { return Treatment::Trusted };
        let is_turned_away = |run: &Run| run.crash.is_none() && !run.was_refused && !run.goes_as_far_as(&self.run);
        let far_crashes = runs.iter().rev().take(FURTHEST_VALUES).filter(|run| run.crash.is_some()).count();
        if runs.iter().any(is_turned_away) && 2 * far_crashes < FURTHEST_VALUES {
            return Treatment::Checked;
        }
        let is_the_same = |crash: &Crash| (crash.place, crash.address) == (self.crash.place, self.crash.address);
        let is_same_access = runs.iter().all(|run| run.crash.as_ref().is_some_and(is_the_same));
        let switches =
            is_same_access && (!beyond.is_empty() || self.is_memory_error()) && !self.neighbour_goes_the_same_way(knob);
        if switches { Treatment::Switches } else { Treatment::Trusted }
    }

    /// Whether a number's edit can be blamed on the library at all, given how the call has crashed.
    fn may_be_librarys_fault(&self, is_member: bool) -> bool {
        match self.crash.kind {
            CrashKind::Abort | CrashKind::BadFree => false,
            // The number may say that another argument is not NULL, or what type it has.
            CrashKind::Null | CrashKind::Wild => !is_member && !self.model.has_null && !self.model.has_untyped,
            CrashKind::Other | CrashKind::Hang | CrashKind::Recursion => !is_member,
            CrashKind::OverRead | CrashKind::OverWrite | CrashKind::Freed => true,
        }
    }

    /// Why a correct caller can pass a number. `None` if that is not certain.
    pub(super) fn excuse(&mut self, knob: &Knob, name: &str, is_passed: bool, is_member: bool) -> Option<String> {
        let shown = knob.shown();
        match knob.ty.kind {
            _ if !self.may_be_librarys_fault(is_member) => None,
            // A table that such an enumerator sizes looks to every experiment like one that lacks its last row.
            ScalarKind::Enum { .. } if !is_passed && counts_the_others(&shown) => None,
            ScalarKind::Enum { .. } | ScalarKind::Bool => Some(format!("{shown} is a value of the type of {name}")),
            _ if is_passed && self.treatment(knob) == Treatment::Trusted && self.crash.kind != CrashKind::Freed => None,
            _ if is_passed => Some(format!("a test passes {shown} for {name}")),
            _ => match self.treatment(knob) {
                Treatment::Checked => {
                    Some(format!("the library tells values of {name} apart, and lets {shown} through"))
                }
                Treatment::Switches => Some(format!("{name} only chooses a way through the library")),
                Treatment::Trusted => None,
            },
        }
    }

    /// The rule that keeps a slot's number on the clean side, and how to keep to it.
    pub(super) fn bound_of(&mut self, slot: usize, knob: &Knob) -> (String, Restraint) {
        if !knob.ty.is_integer() {
            return (format!("is not {}", knob.shown()), Restraint::Frozen(slot));
        }
        let (rule, range) = self.clean_range(knob);
        (rule, Restraint::Within(slot, range))
    }

    /// The integers around the original that run clean, in words too.
    pub(super) fn clean_range(&mut self, knob: &Knob) -> (String, RangeInclusive<Number>) {
        // Globals have no red zone before them, so an index may go some way below 0 unseen.
        let least = self.last_clean(knob, -1).map(|least| if least < -1 && knob.original >= 0 { 0 } else { least });
        let most = self.last_clean(knob, 1);
        let rule = match (least, most) {
            (Some(least), Some(most)) if least == most => format!("is {least}"),
            (Some(least), Some(most)) => format!("is from {least} to {most}"),
            (Some(least), None) => format!("is at least {least}"),
            (None, most) => format!("is at most {}", most.unwrap_or(knob.original)),
        };
        let range = knob.ty.range();
        (rule, least.unwrap_or(*range.start())..=most.unwrap_or(*range.end()))
    }

    /// The value before the first that crashes, on the way from the original in one direction.
    fn last_clean(&mut self, knob: &Knob, direction: Number) -> Option<Number> {
        let known = Some((knob.value - knob.original) * direction).filter(|&distance| distance > 0);
        let mut crashes = |distance: Number| {
            let value = knob.original + direction * distance;
            knob.ty.range().contains(&value)
                && self.run_with(|mutant| (knob.set)(mutant, value)).is_some_and(|run| run.crash.is_some())
        };
        // Further out, an access may skip the red zone and land in another object.
        let distances = (0..FURTHEST.ilog2())
            .map(|power| 1 << power)
            .take_while(|&distance| known.is_none_or(|known| distance < known));
        let (mut clean, mut crashing) = (0, known);
        for distance in distances {
            if crashes(distance) {
                crashing = Some(distance);
                break;
            }
            clean = distance;
        }
        let mut crashing = crashing?;
        while crashing - clean > 1 {
            let middle = clean.midpoint(crashing);
            *(if crashes(middle) { &mut crashing } else { &mut clean }) = middle;
        }
        Some(knob.original + direction * clean)
    }

    pub(super) fn check_scalar(&mut self, slot: usize, scalar: &Scalar) -> Objection {
        let (model, own) = (self.model, &self.model.slots[slot]);
        let value = self.mutant.number(scalar, slot);
        // It has only followed its block, or the block follows it.
        let is_dimension =
            model.slots.iter().filter_map(|other| other.buffer()).any(|buffer| buffer.dimensions.contains(&slot));
        if value == scalar.original || (is_dimension && self.is_memory_error()) {
            return Ok(());
        }
        let knob = Knob {
            ty: &scalar.ty,
            original: scalar.original,
            value,
            set: &|mutant, number| mutant.edit(model, slot).number = number,
        };
        let name = own.place.path.pattern();
        if value < 0 && self.subject.knowledge.is_proven_length(self.subject.function, &name) {
            return self.mend(
                slot,
                "is a length, and never negative",
                Restraint::Within(slot, 0..=*scalar.ty.range().end()),
            );
        }
        let is_passed = self.subject.knowledge.numbers(self.subject.function, &name).any(|passed| passed == value);
        match self.excuse(&knob, &name, is_passed, own.is_member) {
            Some(reason) => self.reasons.push(reason),
            None => {
                let (rule, restraint) = self.bound_of(slot, &knob);
                // A value that stands alone sets no bound, but the search must stop finding it.
                let is_bound = knob.ty.is_integer() && self.treatment(&knob) != Treatment::Checked;
                let rule = if is_bound { rule } else { format!("is not {}", knob.shown()) };
                return self.assume(slot, &rule, restraint);
            }
        }
        Ok(())
    }
}
