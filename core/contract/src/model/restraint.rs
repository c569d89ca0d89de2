//! Narrows a model, so that the search stops breaking a rule that a crash has shown.

use std::ops::RangeInclusive;

use retake_log::Number;

use super::{Model, SlotKind};

/// What the search must keep to from now on. Each names a slot by its index.
#[derive(Clone, Debug, PartialEq)]
pub enum Restraint {
    /// A number stays within these values, or a block within so many elements.
    Within(usize, RangeInclusive<Number>),
    /// It is never changed again.
    Frozen(usize),
    /// No call edit is about this function.
    NoCallOf(String),
}

impl Model {
    /// Slots keep their indices, so earlier mutants only need repair. What one element shows holds for all.
    pub fn restrain(&mut self, restraint: &Restraint) {
        let (Restraint::Within(index, _) | Restraint::Frozen(index)) = restraint else { return };
        let pattern = self.slots[*index].place.path.pattern();
        for slot in self.slots.iter_mut().filter(|slot| slot.place.path.pattern() == pattern) {
            let count = slot.original_count();
            match (restraint, &mut slot.kind) {
                (_, SlotKind::Breach(_)) => {}
                (Restraint::Within(_, allowed), SlotKind::Scalar(scalar)) => {
                    let old = scalar.limits.clone().unwrap_or(scalar.ty.range());
                    let (least, most) = (*old.start().max(allowed.start()), *old.end().min(allowed.end()));
                    scalar.limits = Some(least.min(scalar.original)..=most.max(scalar.original));
                }
                (Restraint::Within(_, allowed), _) => {
                    let [least, most] =
                        [allowed.start(), allowed.end()].map(|&end| usize::try_from(end.max(0)).unwrap_or(usize::MAX));
                    if let Some(bounds) = slot.bounds_mut() {
                        (bounds.min, bounds.max) = (bounds.min.max(least.min(count)), bounds.max.min(most.max(count)));
                    }
                }
                _ => slot.is_frozen = true,
            }
        }
    }
}
