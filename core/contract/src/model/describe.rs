//! A model's contracts in words.

use retake_log::{ScalarKind, ScalarType};

use super::{Breach, Evidence, Form, Model, Position, Scalar, Slot, SlotKind};

impl Evidence {
    /// `None` if there is nothing to give evidence of.
    pub fn describe(self) -> Option<&'static str> {
        Some(match self {
            Self::None => return None,
            Self::Guessed => "it fits, but the call reads too little to test it",
            Self::Matched => "the size beside it is exactly its own",
            Self::Proven => "cut short, the call overran it, but not once it was told",
            Self::ProvenElsewhere => "another call of the function has shown it",
            Self::Stated => "retake.toml says so",
        })
    }
}

impl Model {
    /// The contracts in words, one for each value that has any.
    pub fn contracts(&self) -> Vec<String> {
        let real = |slot: &&Slot| slot.within.iter().all(|&(array, index)| index < self.slots[array].original_count());
        let kept = self
            .slots
            .iter()
            .filter(real)
            .filter_map(|slot| Some(format!("{} {}", slot.place.path, self.contract(slot)?)));
        kept.chain(self.untouched.iter().map(|(path, reason)| format!("{path} is left alone: {reason}"))).collect()
    }

    pub(crate) fn contract(&self, slot: &Slot) -> Option<String> {
        let path = |index: usize| self.slots[index].place.path.to_string();
        let mut parts = Vec::new();
        match &slot.kind {
            SlotKind::Scalar(Scalar { at_most: Some(block), .. }) => {
                parts.push(format!("stays within {}", path(*block)))
            }
            SlotKind::Scalar(Scalar { limits: Some(limits), ty, .. }) => {
                parts.push(format!("stays from {} to {}", ty.to_json(*limits.start()), ty.to_json(*limits.end())));
            }
            SlotKind::Scalar(Scalar { choices, ty, .. }) if !choices.is_empty() => {
                parts.push(format!(
                    "is one of {}",
                    serde_json::Value::from_iter(choices.iter().map(|&choice| ty.to_json(choice)))
                ));
            }
            SlotKind::Breach(Breach::Null { is_allowed: true }) => parts.push("may be NULL".into()),
            SlotKind::Scalar(Scalar { ty: ScalarType { kind: ScalarKind::Enum { .. }, .. }, .. }) => {
                parts.push("is one of its enumerators".into());
            }
            SlotKind::Buffer(_) if matches!(slot.place.form, Form::Stream(_)) => return None,
            SlotKind::Buffer(buffer) => {
                let tied = !buffer.bounds.lengths.is_empty() || !buffer.bounds.cursors.is_empty();
                if buffer.is_string {
                    parts.push("is a NUL-terminated string".into());
                } else if !buffer.dimensions.is_empty() {
                    let factors: Vec<_> = buffer.dimensions.iter().map(|&slot| path(slot)).collect();
                    parts.push(format!("shrinks with {}", factors.join(" times ")));
                } else if buffer.zeros > 0 {
                    parts.push("is followed by a zero".into());
                } else if !tied && buffer.follows.is_empty() && slot.place.form == Form::Stored {
                    parts.push("keeps its size".into());
                }
                if buffer.bounds.min == 1 && buffer.bounds.max > 1 {
                    parts.push("is never empty".into());
                }
                if !buffer.prefix.is_empty() {
                    parts.push(format!("starts with \"{}\"", buffer.prefix.escape_ascii()));
                }
                if !buffer.follows.is_empty() {
                    let inputs: Vec<_> = buffer.follows.iter().map(|&input| path(input)).collect();
                    parts.push(format!("grows with {}", inputs.join(" and ")));
                }
            }
            SlotKind::Array(array) if array.null_ended => parts.push("ends with NULL".into()),
            _ => {}
        }
        if let Some(bounds) = slot.bounds() {
            parts.extend(bounds.lengths.iter().map(|length| format!("has the length {}", length.place.path)));
            parts.extend(bounds.capacities.iter().map(|length| format!("has the capacity {}", length.place.path)));
            parts.extend(bounds.cursors.iter().map(|cursor| match cursor.position {
                Position::At(_) => format!("holds {}", cursor.place.path),
                _ => format!("ends at {}", cursor.place.path),
            }));
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
