//! Adds the slots through which `--break-contracts` lifts each contract.

use crate::model::{Breach, Model, Rule, Scalar, Slot, SlotKind};
use retake_log::ScalarKind;

/// Breaches come after all other slots, so that they overrule them, and NULLs last and deepest first, so that no
/// later edit leads through one.
pub fn add_breaches(model: &mut Model) {
    let mut others = Vec::new();
    for (index, slot) in model.slots.iter().enumerate() {
        let breach = |breach| Slot { kind: SlotKind::Breach(breach), ..slot.clone() };
        match &slot.kind {
            SlotKind::Scalar(Scalar { ty, original, limits, at_most, .. }) => {
                let rule = match (at_most, limits, &ty.kind) {
                    (Some(slot), ..) => Rule::Fits { slot: *slot, per_element: 1, extra: 0 },
                    (_, Some(limits), kind) if *kind != ScalarKind::Float => Rule::Within(limits.clone()),
                    (.., ScalarKind::Bool | ScalarKind::Enum { .. }) => Rule::OfItsType,
                    _ => continue,
                };
                others.push(breach(Breach::Free { ty: ty.clone(), original: *original, rule }));
            }
            SlotKind::Buffer(buffer) if buffer.is_string && !buffer.in_place => {
                others.push(breach(Breach::Unterminated(index)))
            }
            _ => {}
        }
        for length in slot.bounds().iter().flat_map(|bounds| bounds.lengths.iter().chain(&bounds.capacities)) {
            let rule = Rule::Fits { slot: index, per_element: length.per_element, extra: length.extra };
            others.push(Slot {
                place: length.place.clone(),
                ..breach(Breach::Free { ty: length.ty.clone(), original: length.original, rule })
            });
        }
    }
    let nulls = std::mem::take(&mut model.pointers).into_iter().rev();
    model.slots.extend(others.into_iter().chain(nulls));
}
