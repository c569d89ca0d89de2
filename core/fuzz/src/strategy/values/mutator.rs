//! Makes a new mutant from a corpus entry. Everything here is a function of values and the seeded generator.

use rand::{Rng, RngExt};
use retake_contract::{Bounds, Breach, Buffer, Form, Mutant, Scalar, SlotKind};
use retake_log::{Number, ScalarType};

use super::{Dictionary, Hints, bytes, numbers};
use crate::call::Call;
use crate::search::{Corpus, Entry};
use retake_formats::Outline;
use retake_formats::random::{Draw, Random};

/// What is known of one corpus entry.
#[derive(Default)]
pub struct Notes {
    pub hints: Hints,
    /// For each buffer that has been looked at, its outline if it is in a known format.
    outlines: Vec<(usize, Option<Outline>)>,
    /// The entry's size when those were made. It changes when a smaller mutant takes the entry's place.
    outlined_size: usize,
}

/// Changes copies of one corpus entry.
pub struct Mutator<'a> {
    pub corpus: &'a Corpus,
    pub entry: &'a Entry,
    pub random: &'a mut Random,
    pub calls: &'a [Call],
    pub dictionary: &'a Dictionary,
    pub notes: &'a mut Notes,
    /// Whether the entry gets to a target. What is then missing for a crash is mostly size.
    pub has_arrived: bool,
}

impl<'a> Mutator<'a> {
    /// The entry's call.
    pub fn call(&self) -> &'a Call {
        &self.calls[self.entry.call]
    }

    /// Another number of this type.
    pub fn number(&mut self, ty: &ScalarType, number: Number) -> Number {
        numbers::mutate(self.random, ty, number, self.dictionary)
    }

    /// Changes bytes that belong to no slot.
    pub fn bytes(&mut self, data: &mut Vec<u8>, most: usize) {
        let buffer = Buffer { bounds: Bounds { max: most, ..Bounds::default() }, ..Buffer::of(ScalarType::BYTE) };
        self.mutate_buffer(&buffer, data, None, 0.6);
    }

    /// Changes some of the mutant's values. Returns the slot if only one was mutated.
    pub fn mutate(&mut self, mutant: &mut Mutant) -> Option<usize> {
        let (call, entry, corpus) = (self.call(), self.entry, self.corpus);
        if call.slots.is_empty()
            || (self.random.one_in(2) && self.notes.hints.apply_untried(&call.plan.model, mutant, self.random))
        {
            return None;
        }
        const MOST_STEPS: usize = 8;
        let is_formatted = self.mutate_in_format(entry, mutant);
        let more = std::iter::repeat_with(|| {
            self.random.random_bool(call.plan.steering.mutation_rate / if is_formatted { 2.0 } else { 1.0 })
        });
        let steps = usize::from(!is_formatted) + more.take(MOST_STEPS - 1).take_while(|&more| more).count();
        let mut slot = None;
        for _ in 0..steps {
            slot = if self.random.one_in(12) && self.notes.hints.apply_any(&call.plan.model, mutant, self.random) {
                None
            } else {
                Some(self.step(corpus, call, mutant))
            };
        }
        slot.filter(|_| steps == 1 && !is_formatted)
    }

    /// Now and then changes a buffer by its format, if it has one. Returns whether it has.
    fn mutate_in_format(&mut self, entry: &Entry, mutant: &mut Mutant) -> bool {
        let call = &self.calls[entry.call];
        let model = &call.plan.model;
        let slot = call.slots.pick(self.random);
        let SlotKind::Buffer(buffer) = &model.slots[slot].kind else { return false };
        // A whole program checks its input's form first; a function's bugs are as often in that very check.
        let odds = if matches!(model.slots[slot].place.form, Form::Stream(_)) { 3 } else { 16 };
        if !self.random.one_in(odds) || !buffer.element.is_byte() || buffer.bounds.min == buffer.bounds.max {
            return false;
        }
        let Notes { outlines, outlined_size, .. } = &mut *self.notes;
        if std::mem::replace(outlined_size, entry.mutant.size()) != entry.mutant.size() {
            outlines.clear();
        }
        let known = outlines.iter().position(|(own, _)| *own == slot).unwrap_or_else(|| {
            outlines.push((slot, Outline::of(entry.mutant.bytes(model, slot))));
            outlines.len() - 1
        });
        let Some(outline) = outlines[known].1.as_ref().filter(|_| mutant.has(model, &model.slots[slot])) else {
            return false;
        };
        let data = &mut mutant.edit(model, slot).bytes;
        let tokens = &self.dictionary.tokens;
        // Huge documents are slow, so twice the room is given half as often.
        let most = buffer.bounds.max.min(data.len() + (512 << self.random.next_u32().trailing_zeros().min(9)));
        outline.mutate(data, most, tokens, self.random);
        if let Some(again) = self.random.one_in(6).then(|| Outline::of(data)).flatten() {
            again.mutate(data, most, tokens, self.random);
        }
        true
    }

    fn step(&mut self, corpus: &'a Corpus, call: &Call, mutant: &mut Mutant) -> usize {
        /// Slots in elements that the array does not have now are drawn again.
        const DRAWS: usize = 8;
        let model = &call.plan.model;
        let mut draws = std::iter::repeat_with(|| call.slots.pick(self.random)).take(DRAWS);
        let slot = draws.find(|&slot| mutant.has(model, &model.slots[slot])).unwrap_or(0);
        let kind = &model.slots[slot].kind;
        // Going back keeps edits that did nothing from piling up.
        let odds_of_undoing = if matches!(kind, SlotKind::Buffer(_)) { 64 } else { 8 };
        if self.random.one_in(odds_of_undoing) && mutant.get(slot).is_some() {
            mutant.remove(slot);
            return slot;
        }
        let size_of_limit = match kind {
            SlotKind::Scalar(Scalar { at_most: Some(block), .. }) => Some(0..=mutant.count(model, *block) as Number),
            _ => None,
        };
        let value = mutant.edit(model, slot);
        match kind {
            SlotKind::Scalar(Scalar { choices, .. }) if let Some(choice) = self.random.among(choices) => {
                value.number = *choice
            }
            SlotKind::Scalar(Scalar { ty, limits, .. }) => {
                value.number = match size_of_limit.or(limits.clone()) {
                    Some(limits) if ty.kind == retake_log::ScalarKind::Float => {
                        numbers::float_within(self.random, limits)
                    }
                    // A limit on one side leaves the number nearly free.
                    Some(limits) if limits.end().abs_diff(*limits.start()) > 1 << 16 && !self.random.one_in(4) => {
                        numbers::mutate(self.random, ty, value.number, self.dictionary)
                    }
                    Some(limits) => numbers::within(self.random, value.number, limits),
                    None => numbers::mutate(self.random, ty, value.number, self.dictionary),
                };
            }
            SlotKind::Array(array) => {
                value.number =
                    numbers::within(self.random, value.number, array.bounds.min as Number..=array.bounds.max as Number);
            }
            SlotKind::Breach(Breach::Free { ty, .. }) => {
                value.number = numbers::integer(self.random, ty, value.number, self.dictionary)
            }
            SlotKind::Breach(_) => {}
            SlotKind::Buffer(buffer) => {
                let donor = if self.random.one_in(10) { self.donor(corpus, call, slot) } else { None };
                self.mutate_buffer(buffer, &mut value.bytes, donor, call.plan.steering.resize_rate);
            }
        }
        slot
    }

    /// The contents of the same buffer in another entry, perhaps of another call.
    fn donor(&mut self, corpus: &'a Corpus, call: &Call, slot: usize) -> Option<&'a [u8]> {
        let entry = self.random.among(&corpus.entries)?;
        let other = &self.calls[entry.call].plan.model;
        let path = &call.plan.model.slots[slot].place.path;
        let same = other.slots.get(slot).filter(|other| other.place.path == *path).map(|_| slot);
        let other_slot = same.or_else(|| {
            entry.mutant.values.iter().map(|value| value.slot).find(|&slot| other.slots[slot].place.path == *path)
        })?;
        Some(entry.mutant.bytes(other, other_slot)).filter(|bytes| !bytes.is_empty())
    }

    fn mutate_buffer(&mut self, buffer: &Buffer, data: &mut Vec<u8>, donor: Option<&[u8]>, resize_rate: f64) {
        let unit = buffer.element.bytes;
        let shape = bytes::Shape {
            unit,
            most: buffer.bounds.max * unit,
            is_resizable: buffer.bounds.min < buffer.bounds.max,
            is_bold: self.has_arrived && self.random.one_in(3),
        };
        if let Some(donor) = donor {
            bytes::splice(self.random, &shape, data, donor);
        } else if (shape.is_resizable && self.random.random_bool(resize_rate)) || data.len() < unit {
            bytes::reshape(self.random, &shape, data, self.dictionary);
        } else if buffer.element.is_byte() {
            bytes::overwrite(self.random, data, self.dictionary);
        } else if self.random.one_in(8) {
            bytes::copy_within(self.random, unit, data);
        } else {
            let start = unit * self.random.below(data.len() / unit);
            let element = &mut data[start..start + unit];
            let number = match self.random.random::<u8>() {
                character if buffer.is_string && self.random.one_in(2) => Number::from(character & 0x7f),
                _ => numbers::mutate(self.random, &buffer.element, buffer.element.decode(element), self.dictionary),
            };
            element.copy_from_slice(&buffer.element.encode(number)[..unit]);
        }
    }
}
