//! Spells a mutant out as single changes, which go either to the agent or into a log.

use retake_log::{Change, Edit, Elements, Number, Pointee, ScalarKind, ScalarType, ValuePath};

use crate::{Bounds, Breach, Buffer, Form, Length, Model, Mutant, Place, Position, Rule, Scalar, Slot, SlotKind};

/// One change to one place, in a form that borrows everything. Counts are in elements.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Set { ty: &'a ScalarType, number: Number },
    Fill { element: &'a ScalarType, data: &'a [u8] },
    Replace { element: &'a ScalarType, data: &'a [u8], zeros: usize },
    Resize { element_bytes: usize, from: usize, to: usize, zeros: usize },
    Point(Option<(&'a Place, usize)>),
}

/// Why a change is made.
#[derive(Clone, Copy)]
pub enum Motive<'a> {
    /// It is the new value of this slot.
    Slot(usize),
    /// It keeps a contract with the change before it. A length brings its old value.
    Contract(Option<&'a Length>),
}

impl Model {
    pub fn expand<'a>(&'a self, mutant: &Mutant, emit: &mut impl FnMut(&'a Place, Action, Motive<'a>)) {
        for value in &mutant.values {
            let Slot { place, kind, .. } = &self.slots[value.slot];
            let cause = Motive::Slot(value.slot);
            match kind {
                SlotKind::Scalar(Scalar { ty, .. }) | SlotKind::Breach(Breach::Free { ty, .. }) => {
                    emit(place, Action::Set { ty, number: value.number }, cause);
                }
                SlotKind::Buffer(buffer) => {
                    let element = &buffer.element;
                    let data = &value.bytes[..];
                    let count = data.len() / element.bytes;
                    let mut block = buffer.block_count(count);
                    if buffer.in_place && buffer.is_string {
                        emit(place, Action::Fill { element, data: &[data, &[0; 16][..element.bytes]].concat() }, cause);
                    } else if buffer.in_place {
                        emit(place, Action::Fill { element, data }, cause);
                    } else {
                        if buffer.is_string && !buffer.follows.is_empty() {
                            block = block.max(self.followed_count(mutant, buffer));
                        }
                        emit(place, Action::Replace { element, data, zeros: block - count }, cause);
                    }
                    expand_bounds(place, &buffer.bounds, [count, block, element.bytes], emit);
                }
                SlotKind::Array(array) => {
                    let to = value.number as usize;
                    let element_bytes = array.element_bytes;
                    let zeros = usize::from(array.null_ended);
                    // A lone struct may be no array at all, so an empty block never takes its place.
                    let kept = if array.original == 1 && !array.null_ended { to.max(1) } else { to };
                    emit(place, Action::Resize { element_bytes, from: array.original, to: kept, zeros }, cause);
                    expand_bounds(place, &array.bounds, [to, to, element_bytes], emit);
                }
                SlotKind::Breach(Breach::Null { is_allowed }) => {
                    emit(place, Action::Point(None), cause);
                    // Where NULL is allowed, it stands for an empty buffer.
                    let block =
                        self.slots.iter().filter(|slot| *is_allowed && slot.place == *place).find_map(Slot::bounds);
                    for length in block.iter().flat_map(|bounds| bounds.lengths.iter().chain(&bounds.capacities)) {
                        emit(&length.place, Action::Set { ty: &length.ty, number: 0 }, Motive::Contract(Some(length)));
                    }
                }
                SlotKind::Breach(Breach::Unterminated(string)) => {
                    if let SlotKind::Buffer(Buffer { element, .. }) = &self.slots[*string].kind {
                        emit(place, Action::Replace { element, data: mutant.bytes(self, *string), zeros: 0 }, cause);
                    }
                }
            }
        }
    }

    /// The mutant as a log holds it.
    pub fn edits(&self, mutant: &Mutant) -> Vec<Edit> {
        let mut edits: Vec<Edit> = Vec::new();
        self.expand(mutant, &mut |place, action, cause| {
            let mut edit = Edit::new(place.path.clone(), action.into());
            match cause {
                Motive::Slot(slot) => {
                    (edit.was, edit.breaks) = (self.original_text(slot), self.broken_by(mutant, slot));
                    edits.push(edit);
                }
                Motive::Contract(length) => {
                    edit.was = length.map(|length| length.original.to_string());
                    edits.last_mut().expect("a contract follows a change").with.push(edit);
                }
            }
        });
        edits.extend(mutant.faults.iter().map(|fault| Edit::new(ValuePath::fault(), Change::Fail((**fault).clone()))));
        edits
    }

    fn original_text(&self, slot: usize) -> Option<String> {
        /// The old value only helps a reader, so it must not double the size of a log.
        const MOST_BYTES: usize = 4096;
        Some(match &self.slots[slot].kind {
            SlotKind::Scalar(Scalar { ty, original, .. }) | SlotKind::Breach(Breach::Free { ty, original, .. }) => {
                Change::Set(ty.to_json(*original)).to_string()
            }
            // What an output buffer held is left over from anything at all, and logs get shared.
            SlotKind::Buffer(buffer) if buffer.is_blanked || self.slots[slot].place.form == Form::Input => return None,
            SlotKind::Buffer(buffer) => {
                let shown = &buffer.original[..buffer.original.len().min(MOST_BYTES)];
                format!(
                    "{}{}",
                    Elements::new(&buffer.element, shown),
                    if shown == buffer.original { "" } else { "..." }
                )
            }
            SlotKind::Array(array) => Change::Resize { from: 0, to: array.original as u32, zeros: 0 }.to_string(),
            SlotKind::Breach(_) => return None,
        })
    }

    /// The contract that the mutant's value for this slot breaks.
    pub fn broken_by(&self, mutant: &Mutant, slot: usize) -> Option<String> {
        let Slot { place: Place { path, .. }, kind: SlotKind::Breach(breach), .. } = &self.slots[slot] else {
            return None;
        };
        let number = mutant.get(slot)?.number;
        match breach {
            Breach::Null { is_allowed } => (!is_allowed).then(|| format!("{path} is not NULL")),
            Breach::Unterminated(_) => Some(format!("{path} is a NUL-terminated string")),
            Breach::Free { rule: Rule::Fits { slot, per_element, extra }, .. } => {
                let most = (mutant.count(self, *slot) * per_element + extra) as Number;
                (!(0..=most).contains(&number)).then(|| format!("{path} fits {}", self.slots[*slot].place.path))
            }
            Breach::Free { rule: Rule::Within(limits), .. } => {
                (!limits.contains(&number)).then(|| format!("{path} stays from {} to {}", limits.start(), limits.end()))
            }
            Breach::Free { rule: Rule::OfItsType, ty, .. } => {
                let allowed = if ty.kind == ScalarKind::Bool { "0 or 1" } else { "one of its enumerators" };
                (!ty.allows(number)).then(|| format!("{path} is {allowed}"))
            }
        }
    }
}

fn expand_bounds<'a>(
    block: &'a Place,
    bounds: &'a Bounds,
    [count, capacity, element_bytes]: [usize; 3],
    emit: &mut impl FnMut(&'a Place, Action, Motive<'a>),
) {
    for (lengths, elements) in [(&bounds.lengths, count), (&bounds.capacities, capacity)] {
        for length in lengths {
            let number = (elements * length.per_element + length.extra) as Number;
            emit(&length.place, Action::Set { ty: &length.ty, number }, Motive::Contract(Some(length)));
        }
    }
    for cursor in &bounds.cursors {
        let index = match cursor.position {
            Position::At(index) => index.min(count),
            Position::End => count,
            Position::Last => count.saturating_sub(1),
            Position::Capacity => capacity,
        };
        emit(&cursor.place, Action::Point(Some((block, index * element_bytes))), Motive::Contract(None));
    }
}

impl From<Action<'_>> for Change {
    fn from(action: Action) -> Self {
        match action {
            Action::Set { ty, number } => Self::Set(ty.to_json(number)),
            Action::Fill { element, data } => Self::Fill(Elements::new(element, data)),
            Action::Replace { element, data, zeros } => {
                Self::Replace { data: Elements::new(element, data), zeros: zeros as u32 }
            }
            Action::Resize { from, to, zeros, .. } => {
                Self::Resize { from: from as u32, to: to as u32, zeros: zeros as u32 }
            }
            Action::Point(target) => {
                Self::Point(target.map(|(place, bytes)| Pointee { into: place.path.clone(), bytes: bytes as u32 }))
            }
        }
    }
}
