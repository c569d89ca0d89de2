//! Spells a mutant out as single changes, which go either to the agent or into a log.

use retake_log::{
    Bytes, CallEdit, Change, Check, Edit, Elements, Fault, Number, Pointee, ScalarKind, ScalarType, Stream, StreamEdit,
    ValueEdit,
};

use crate::{Bounds, Breach, Buffer, Form, Length, Model, Mutant, Place, Position, Rule, Scalar, Slot, SlotKind};

/// One change to one place, in a form that borrows everything. Counts are in elements.
#[derive(Clone, Copy)]
pub enum Store<'a> {
    /// Stores a number.
    Set {
        /// How it is stored.
        ty: &'a ScalarType,
        /// The new value.
        number: Number,
    },
    /// Overwrites elements where they lie.
    Fill {
        /// Their type.
        element: &'a ScalarType,
        /// The new contents.
        data: &'a [u8],
    },
    /// Points to a new block.
    Replace {
        /// The type of its elements.
        element: &'a ScalarType,
        /// What it starts with.
        data: &'a [u8],
        /// How many zero elements follow.
        zeros: usize,
    },
    /// Points to a new block that repeats the old.
    Resize {
        /// The size of an element.
        element_bytes: usize,
        /// How many of the old are repeated.
        from: usize,
        /// How many that gives.
        to: usize,
        /// How many zero elements follow.
        zeros: usize,
    },
    /// Points so many bytes past where another pointer does, or to NULL.
    Point(Option<(&'a Place, usize)>),
}

/// What one edit comes to in one call. Fuzzing, replay and debugging all hand these to the same encoder.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Changes memory.
    Store(&'a Place, Store<'a>),
    /// Gives a stream these contents.
    Stream(&'a Stream, &'a [u8]),
    /// Makes a call fail.
    Fault(&'a Fault),
    /// Inserts a call, or changes or leaves out a later one.
    Call(&'a CallEdit),
    /// Lets the test make so many more public calls.
    Follow(u32),
    /// Has the run examined. It comes before all others.
    Check(Check),
}

/// Why a change is made.
#[derive(Clone, Copy)]
pub enum Motive<'a> {
    /// It is the new value of this slot.
    Slot(usize),
    /// It keeps a contract with the change before it. A length brings its old value.
    Contract(Option<&'a Length>),
    /// The mutant holds it whole.
    Own,
}

impl Model {
    /// Hands each of the mutant's actions to `emit`, in the order in which they are to be made.
    pub fn expand<'a>(&'a self, mutant: &Mutant, emit: &mut impl FnMut(Action, Motive<'a>)) {
        mutant.check.into_iter().for_each(|check| emit(Action::Check(check), Motive::Own));
        self.expand_values(mutant, &mut |place, store, motive| match (place.form, store) {
            (Form::Stream(index), Store::Replace { data, .. }) => {
                emit(Action::Stream(&self.streams[usize::from(index)], data), motive)
            }
            _ => emit(Action::Store(place, store), motive),
        });
        mutant.faults.iter().for_each(|fault| emit(Action::Fault(fault), Motive::Own));
        mutant.calls.iter().for_each(|call| emit(Action::Call(call), Motive::Own));
        if mutant.follow > 0 {
            emit(Action::Follow(mutant.follow), Motive::Own);
        }
    }

    fn expand_values<'a>(&'a self, mutant: &Mutant, emit: &mut impl FnMut(&'a Place, Store, Motive<'a>)) {
        for value in &mutant.values {
            let Slot { place, kind, .. } = &self.slots[value.slot];
            let motive = Motive::Slot(value.slot);
            match kind {
                SlotKind::Scalar(Scalar { ty, .. }) | SlotKind::Breach(Breach::Free { ty, .. }) => {
                    emit(place, Store::Set { ty, number: value.number }, motive);
                }
                SlotKind::Buffer(buffer) => {
                    let element = &buffer.element;
                    let data = &value.bytes[..];
                    let count = data.len() / element.bytes;
                    let mut block = buffer.block_count(count);
                    if buffer.in_place && buffer.is_string {
                        emit(place, Store::Fill { element, data: &[data, &[0; 16][..element.bytes]].concat() }, motive);
                    } else if buffer.in_place {
                        emit(place, Store::Fill { element, data }, motive);
                    } else {
                        if buffer.is_string && !buffer.follows.is_empty() {
                            block = block.max(self.followed_count(mutant, buffer));
                        }
                        emit(place, Store::Replace { element, data, zeros: block - count }, motive);
                    }
                    expand_bounds(place, &buffer.bounds, [count, block, element.bytes], emit);
                }
                SlotKind::Array(array) => {
                    let to = value.number as usize;
                    let element_bytes = array.element_bytes;
                    let zeros = usize::from(array.null_ended);
                    // A lone struct may be no array at all, so an empty block never takes its place.
                    let kept = if array.original == 1 && !array.null_ended { to.max(1) } else { to };
                    emit(place, Store::Resize { element_bytes, from: array.original, to: kept, zeros }, motive);
                    expand_bounds(place, &array.bounds, [to, to, element_bytes], emit);
                }
                SlotKind::Breach(Breach::Null { is_allowed }) => {
                    emit(place, Store::Point(None), motive);
                    // Where NULL is allowed, it stands for an empty buffer.
                    let block =
                        self.slots.iter().filter(|slot| *is_allowed && slot.place == *place).find_map(Slot::bounds);
                    for length in block.iter().flat_map(|bounds| bounds.lengths.iter().chain(&bounds.capacities)) {
                        emit(&length.place, Store::Set { ty: &length.ty, number: 0 }, Motive::Contract(Some(length)));
                    }
                }
                SlotKind::Breach(Breach::Unterminated(string)) => {
                    if let SlotKind::Buffer(Buffer { element, .. }) = &self.slots[*string].kind {
                        emit(place, Store::Replace { element, data: mutant.bytes(self, *string), zeros: 0 }, motive);
                    }
                }
            }
        }
    }

    /// The slots for which a run of the mutant makes new blocks, in that order.
    pub fn made_blocks(&self, mutant: &Mutant) -> Vec<usize> {
        let mut slots = Vec::new();
        self.expand(mutant, &mut |action, motive| {
            if let (Action::Store(_, Store::Replace { .. } | Store::Resize { .. }), Motive::Slot(slot)) =
                (action, motive)
            {
                slots.push(slot);
            }
        });
        slots
    }

    /// The mutant as a log holds it, but for how far it follows the test.
    pub fn edits(&self, mutant: &Mutant) -> Vec<Edit> {
        let mut edits: Vec<Edit> = Vec::new();
        self.expand(mutant, &mut |action, motive| match (action, motive, edits.last_mut()) {
            (Action::Store(place, store), Motive::Slot(slot), _) => {
                let (was, breaks) = (self.original_text(slot), self.broken_by(mutant, slot));
                edits.push(Edit::Value(ValueEdit { was, breaks, ..ValueEdit::new(place.path.clone(), store.into()) }));
            }
            (Action::Store(place, store), Motive::Contract(length), Some(Edit::Value(before))) => {
                let was = length.map(|length| length.original.to_string());
                before.with.push(ValueEdit { was, ..ValueEdit::new(place.path.clone(), store.into()) });
            }
            (Action::Store(place, store), ..) => {
                edits.push(Edit::Value(ValueEdit::new(place.path.clone(), store.into())))
            }
            (Action::Stream(stream, data), ..) => {
                edits.push(Edit::Stream(StreamEdit { stream: stream.clone(), data: Bytes(data.into()) }))
            }
            (Action::Call(call), ..) => edits.push(Edit::Call(call.clone())),
            (Action::Follow(_) | Action::Check(_), ..) => {}
            (Action::Fault(fault), ..) => edits.push(Edit::Fault { fail: fault.clone() }),
        });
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
            SlotKind::Buffer(buffer) if buffer.is_blanked || buffer.is_masked => return None,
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
    emit: &mut impl FnMut(&'a Place, Store, Motive<'a>),
) {
    for (lengths, elements) in [(&bounds.lengths, count), (&bounds.capacities, capacity)] {
        for length in lengths {
            let number = (elements.saturating_sub(length.spare) * length.per_element + length.extra) as Number;
            emit(&length.place, Store::Set { ty: &length.ty, number }, Motive::Contract(Some(length)));
        }
    }
    for cursor in &bounds.cursors {
        let index = match cursor.position {
            Position::At(index) => index.min(count),
            Position::End => count,
            Position::Last => count.saturating_sub(1),
            Position::Capacity => capacity,
        };
        emit(&cursor.place, Store::Point(Some((block, index * element_bytes))), Motive::Contract(None));
    }
}

impl From<Store<'_>> for Change {
    fn from(action: Store) -> Self {
        match action {
            Store::Set { ty, number } => Self::Set(ty.to_json(number)),
            Store::Fill { element, data } => Self::Fill(Elements::new(element, data)),
            Store::Replace { element, data, zeros } => {
                Self::Replace { data: Elements::new(element, data), zeros: zeros as u32 }
            }
            Store::Resize { from, to, zeros, .. } => {
                Self::Resize { from: from as u32, to: to as u32, zeros: zeros as u32 }
            }
            Store::Point(target) => {
                Self::Point(target.map(|(place, bytes)| Pointee { into: place.path.clone(), bytes: bytes as u32 }))
            }
        }
    }
}
