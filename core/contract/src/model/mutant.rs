//! A set of changed values for one call, and the repairs that keep it within the contracts.

use std::sync::Arc;

use retake_log::{Argument, CallEdit, Change, Check, Edit, Fault, Log, Number, StreamEdit, Until};

use crate::{Breach, Form, Model, Scalar, Slot, SlotKind};

/// A slot's new value. A buffer uses the bytes; everything else the number, which for an array is its count.
#[derive(Debug, Default, PartialEq)]
pub struct Value {
    /// An index into the model's slots.
    pub slot: usize,
    /// A scalar's value, or an array's count.
    pub number: Number,
    /// A buffer's contents.
    pub bytes: Vec<u8>,
}

// Written out so that `clone_from` reuses its buffers: every execution starts with one.
impl Clone for Value {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), ..*self }
    }

    fn clone_from(&mut self, source: &Self) {
        (self.slot, self.number) = (source.slot, source.number);
        self.bytes.clone_from(&source.bytes);
    }
}

/// The edits of one run, in the form that the search works on. It becomes a log only when it is saved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mutant {
    /// Sorted by slot.
    pub values: Vec<Value>,
    /// In the order in which they happen.
    pub faults: Vec<Arc<Fault>>,
    /// The calls that are inserted, changed or left out.
    pub calls: Vec<CallEdit>,
    /// How many more public calls the test makes after the edited one.
    pub follow: u32,
    /// What its run is examined for, beyond a crash.
    pub check: Option<Check>,
}

impl Mutant {
    fn position(&self, slot: usize) -> Result<usize, usize> {
        self.values.binary_search_by_key(&slot, |value| value.slot)
    }

    /// A slot's new value, if it has one.
    pub fn get(&self, slot: usize) -> Option<&Value> {
        self.position(slot).ok().map(|index| &self.values[index])
    }

    /// Takes back the edit of a slot.
    pub fn remove(&mut self, slot: usize) {
        self.values.retain(|value| value.slot != slot);
    }

    /// The slot's value, which starts as the original.
    pub fn edit(&mut self, model: &Model, slot: usize) -> &mut Value {
        let index = self.position(slot).unwrap_or_else(|index| {
            let (number, bytes) = match &model.slots[slot].kind {
                SlotKind::Scalar(scalar) => (scalar.original, Vec::new()),
                SlotKind::Buffer(buffer) => (0, buffer.original.clone()),
                SlotKind::Array(array) => (array.original as Number, Vec::new()),
                SlotKind::Breach(Breach::Free { original, .. }) => (*original, Vec::new()),
                SlotKind::Breach(_) => (0, Vec::new()),
            };
            self.values.insert(index, Value { slot, number, bytes });
            index
        });
        &mut self.values[index]
    }

    /// A buffer's contents, changed or not.
    pub fn bytes<'a>(&'a self, model: &'a Model, slot: usize) -> &'a [u8] {
        match (self.get(slot), &model.slots[slot].kind) {
            (Some(value), _) => &value.bytes,
            (None, SlotKind::Buffer(buffer)) => &buffer.original,
            _ => &[],
        }
    }

    /// The value of the number in a slot, edited or not.
    pub fn number(&self, scalar: &Scalar, slot: usize) -> Number {
        self.get(slot).map_or(scalar.original, |value| value.number)
    }

    /// How many elements a buffer or array has.
    pub fn count(&self, model: &Model, slot: usize) -> usize {
        match (self.get(slot), &model.slots[slot].kind) {
            (Some(value), SlotKind::Buffer(buffer)) => value.bytes.len() / buffer.element.bytes,
            (Some(value), _) => value.number as usize,
            (None, _) => model.slots[slot].original_count(),
        }
    }

    /// Whether every array on the way to the slot is long enough to have it.
    pub fn has(&self, model: &Model, slot: &Slot) -> bool {
        slot.within.iter().all(|&(array, index)| index < self.count(model, array))
    }

    /// How many edits a log of it has.
    pub fn edit_count(&self) -> usize {
        self.values.len() + self.faults.len() + self.calls.len()
    }

    /// Its edits and their bytes, counted together. Minimising makes this smaller.
    pub fn size(&self) -> usize {
        let bytes = |argument: &Argument| if let Argument::Block { data, .. } = argument { data.0.len() } else { 0 };
        let in_calls: usize = self.calls.iter().flat_map(|call| &call.arguments).map(bytes).sum();
        self.edit_count() + self.values.iter().map(|value| value.bytes.len()).sum::<usize>() + in_calls
    }

    /// By how many bytes its buffers are longer than another mutant's.
    pub fn growth_from(&self, other: &Self, model: &Model) -> usize {
        self.values.iter().map(|value| value.bytes.len().saturating_sub(other.bytes(model, value.slot).len())).sum()
    }

    /// Whether its run is more than the edited call.
    pub fn has_other_calls(&self) -> bool {
        self.follow > 0 || !self.calls.is_empty()
    }

    /// Becomes a copy of another, in the buffers that it has.
    pub fn copy_from(&mut self, other: &Self) {
        self.values.clone_from(&other.values);
        self.faults.clone_from(&other.faults);
        self.calls.clone_from(&other.calls);
        (self.follow, self.check) = (other.follow, other.check);
    }

    /// Takes out a call edit, and those that need its result.
    pub fn remove_call(&mut self, index: usize) {
        let needs = |call: &CallEdit| call.arguments.contains(&Argument::Result(index as u32 + 1));
        while let Some(later) = self.calls.iter().rposition(needs).filter(|&later| later > index) {
            self.remove_call(later);
        }
        self.calls.remove(index);
        for argument in self.calls.iter_mut().flat_map(|call| &mut call.arguments) {
            if let Argument::Result(number) = argument
                && *number as usize > index
            {
                *number -= 1;
            }
        }
    }
}

/// Brings mutants back within the contracts of one model, after any change.
pub struct Repair {
    /// The slots whose value depends on another's size.
    dependent: Vec<usize>,
}

impl Repair {
    /// For the mutants of this model.
    pub fn new(model: &Model) -> Self {
        let depends = |slot: &Slot| match &slot.kind {
            SlotKind::Scalar(scalar) => scalar.at_most.is_some() || scalar.fitted(scalar.original) != scalar.original,
            SlotKind::Buffer(buffer) => {
                !buffer.follows.is_empty()
                    || !buffer.dimensions.is_empty()
                    || buffer.is_always_edited
                    || is_added_string(model, slot)
            }
            _ => false,
        };
        Self { dependent: (0..model.slots.len()).filter(|&index| depends(&model.slots[index])).collect() }
    }

    /// Changes a mutant as little as it takes to keep every contract.
    pub fn apply(&self, model: &Model, mutant: &mut Mutant) {
        mutant.values.iter_mut().for_each(|value| fit(&model.slots[value.slot], value));
        for &index in &self.dependent {
            follow(model, mutant, index);
        }
        let mut index = mutant.values.len();
        // Backwards, so that the blocks which an edit needs, and which come before it, are looked at in turn.
        while index > 0 {
            index -= 1;
            let slot = &model.slots[mutant.values[index].slot];
            if slot.is_frozen
                || !mutant.has(model, slot)
                || slot.needs_copy.is_some_and(|block| model.slots[block].is_frozen)
            {
                mutant.values.remove(index);
            } else if let Some(block) = slot.needs_copy.filter(|&block| mutant.get(block).is_none()) {
                mutant.edit(model, block);
                index += 1;
            }
        }
    }
}

/// An element that growing adds to an array of strings must not share its block with the one that it copies.
fn is_added_string(model: &Model, slot: &Slot) -> bool {
    slot.place.form == crate::Form::Stored
        && slot.within.last().is_some_and(|&(array, index)| index >= model.slots[array].original_count())
}

fn fit(slot: &Slot, value: &mut Value) {
    match &slot.kind {
        SlotKind::Scalar(scalar) => value.number = scalar.fitted(value.number),
        SlotKind::Buffer(buffer) => {
            let size = buffer.element.bytes;
            // Comparing with an empty vector, whose address is not mapped, takes some processors hundreds of cycles.
            if !buffer.prefix.is_empty() && !value.bytes.starts_with(&buffer.prefix) {
                value.bytes.splice(..buffer.prefix.len().min(value.bytes.len()), buffer.prefix.iter().copied());
            }
            let mut count = value.bytes.len() / size;
            if buffer.is_string && size == 1 {
                count = memchr::memchr(0, &value.bytes).unwrap_or(count);
            } else if buffer.is_string {
                count = value.bytes.chunks_exact(size).take_while(|unit| unit.iter().any(|&byte| byte != 0)).count();
            }
            count = if buffer.follows.is_empty() || buffer.is_string { count.min(buffer.bounds.max) } else { count };
            value.bytes.truncate(count * size);
            value.bytes.resize(count.max(buffer.bounds.min) * size, if buffer.is_string { b'a' } else { 0 });
            if !buffer.element.is_integer() {
                for unit in value.bytes.chunks_exact_mut(size) {
                    let number = buffer.element.allowed_near(buffer.element.decode(unit));
                    unit.copy_from_slice(&buffer.element.encode(number)[..size]);
                }
            }
        }
        SlotKind::Array(array) => {
            value.number = value.number.clamp(array.bounds.min as Number, array.bounds.max as Number)
        }
        SlotKind::Breach(Breach::Free { ty, .. }) => value.number = ty.wrap(value.number),
        SlotKind::Breach(_) => {}
    }
}

fn follow(model: &Model, mutant: &mut Mutant, index: usize) {
    let slot = &model.slots[index];
    match &slot.kind {
        _ if !mutant.has(model, slot) => {}
        SlotKind::Scalar(scalar) => {
            let most = scalar.at_most.map_or(Number::MAX, |block| mutant.count(model, block) as Number);
            let number = mutant.number(scalar, index);
            if scalar.fitted(number).min(most) != number {
                mutant.edit(model, index).number = scalar.fitted(number).min(most);
            }
        }
        SlotKind::Buffer(buffer) if !buffer.dimensions.is_empty() => {
            let scale = |count: usize, &dimension: &usize| match (&model.slots[dimension].kind, mutant.get(dimension)) {
                (SlotKind::Scalar(scalar), Some(value)) => count / scalar.original as usize * value.number as usize,
                _ => count,
            };
            let wanted = buffer.dimensions.iter().fold(buffer.original_count(), scale).max(1);
            if mutant.count(model, index) != wanted {
                mutant.edit(model, index).bytes.resize(wanted * buffer.element.bytes, 0);
            }
        }
        SlotKind::Buffer(buffer) if buffer.follows.is_empty() && mutant.get(index).is_some() => {}
        SlotKind::Buffer(buffer) if buffer.follows.is_empty() => fit(slot, mutant.edit(model, index)),
        SlotKind::Buffer(buffer) => {
            let wanted = model.followed_count(mutant, buffer);
            if buffer.is_string {
                if wanted > buffer.room {
                    mutant.edit(model, index);
                }
            } else if mutant.count(model, index) != wanted {
                mutant.edit(model, index).bytes.resize(wanted * buffer.element.bytes, 0);
            }
        }
        _ => {}
    }
}

impl Model {
    /// How large a buffer must be for the inputs that it follows: as much larger as they are, and never smaller.
    pub(crate) fn followed_count(&self, mutant: &Mutant, buffer: &crate::Buffer) -> usize {
        /// A call may map no more than this anyway.
        const MOST_BYTES: usize = 4 << 20;
        let own = if buffer.is_string { buffer.room } else { buffer.original_count() };
        let scaled = |&input: &usize| {
            let now = mutant.count(self, input);
            let before = self.slots[input].original_count();
            if before == own && !buffer.is_string { now } else { own * now.div_ceil(before.max(1)) }
        };
        buffer.follows.iter().map(scaled).max().unwrap_or(0).min(MOST_BYTES / buffer.element.bytes).max(own)
    }

    /// The number or the bytes that an edit gives a slot. `None` if it is not about that slot.
    fn value_for(&self, slot: &Slot, edit: &Edit) -> Option<(Number, Vec<u8>)> {
        if let (Form::Stream(index), Edit::Stream(StreamEdit { stream, data })) = (slot.place.form, edit) {
            return (self.streams[usize::from(index)] == *stream).then(|| (0, data.0.clone()));
        }
        let edit = edit.value().filter(|edit| edit.path == slot.place.path)?;
        match (&slot.kind, &edit.change, &edit.breaks) {
            (SlotKind::Scalar(Scalar { ty, .. }), Change::Set(json), None)
            | (SlotKind::Breach(Breach::Free { ty, .. }), Change::Set(json), _) => {
                Some((ty.from_json(json)?, Vec::new()))
            }
            (SlotKind::Breach(Breach::Null { .. }), Change::Point(None), _) => Some((0, Vec::new())),
            (SlotKind::Array(_), Change::Resize { to, .. }, _) => Some(((*to).into(), Vec::new())),
            (SlotKind::Buffer(buffer), Change::Fill(data) | Change::Replace { data, .. }, _) => {
                Some((0, data.encode(&buffer.element)?))
            }
            _ => None,
        }
    }

    /// The mutant that makes a log's edits, as far as this model has their paths.
    pub fn adopt(&self, log: &Log) -> Mutant {
        let edits = &log.edits;
        let mut mutant = Mutant {
            faults: edits.iter().filter_map(Edit::fault).cloned().map(Arc::new).collect(),
            calls: log.call_edits().cloned().collect(),
            follow: if let Until::Calls(calls) = log.until { calls } else { 0 },
            ..Mutant::default()
        };
        for edit in edits {
            let read = |slot: &Slot| self.value_for(slot, edit);
            if let Some((slot, (number, bytes))) =
                self.slots.iter().enumerate().find_map(|(i, slot)| Some((i, read(slot)?)))
            {
                *mutant.edit(self, slot) = Value { slot, number, bytes };
            }
        }
        mutant
    }
}
