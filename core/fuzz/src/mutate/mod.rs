//! Makes a new mutant from a corpus entry. Everything here is a function of values and the seeded generator.

mod bytes;
mod dictionary;
mod hints;
mod numbers;

pub use dictionary::Dictionary;
pub use hints::Hints;
use rand::{Rng, RngExt};
use retake_log::{Breach, Buffer, Mutant, Number, Scalar, SlotKind};

use crate::Random;
use crate::call::Call;
use crate::corpus::Corpus;

/// Short names for the draws that mutators make all the time.
pub trait Draw {
    /// From 0 up to but not including `bound`; 0 if that is 0.
    fn below(&mut self, bound: usize) -> usize;

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    fn among<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    fn length(&mut self, most: usize) -> usize {
        let magnitude = self.below(most.max(1).ilog2() as usize + 2);
        1 + self.below(most.min(1 << magnitude))
    }
}

impl Draw for Random {
    fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }
}

pub struct Mutator<'a> {
    pub random: &'a mut Random,
    pub calls: &'a [Call],
    pub dictionary: &'a Dictionary,
}

impl Mutator<'_> {
    /// Returns the slot if only one was mutated.
    pub fn mutate(&mut self, corpus: &mut Corpus, parent: usize, mutant: &mut Mutant) -> Option<usize> {
        let entry = &mut corpus.entries[parent];
        let call = &self.calls[entry.call];
        mutant.values.clone_from(&entry.mutant.values);
        if self.random.one_in(2) && entry.hints.apply_untried(&call.model, mutant, self.random) {
            call.repair.apply(&call.model, mutant);
            return None;
        }
        let steps = 1 + (self.random.next_u32() | 1 << 7).trailing_zeros();
        let mut slot = None;
        for _ in 0..steps {
            slot = if self.random.one_in(12) && corpus.entries[parent].hints.apply_any(&call.model, mutant, self.random)
            {
                None
            } else {
                Some(self.step(corpus, call, mutant))
            };
        }
        call.repair.apply(&call.model, mutant);
        slot.filter(|_| steps == 1)
    }

    fn step(&mut self, corpus: &Corpus, call: &Call, mutant: &mut Mutant) -> usize {
        /// Slots in elements that the array does not have now are drawn again.
        const DRAWS: usize = 8;
        let model = &call.model;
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
            SlotKind::Scalar(Scalar { ty, limits, .. }) => {
                value.number = match size_of_limit.or(limits.clone()) {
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
                self.mutate_buffer(buffer, &mut value.bytes, donor);
            }
        }
        slot
    }

    /// The contents of the same buffer in another entry, perhaps of another call.
    fn donor<'a>(&mut self, corpus: &'a Corpus, call: &Call, slot: usize) -> Option<&'a [u8]>
    where
        Self: 'a,
    {
        let entry = self.random.among(&corpus.entries)?;
        let (other, path) = (&self.calls[entry.call].model, &call.model.slots[slot].place.path);
        let same = other.slots.get(slot).filter(|other| other.place.path == *path).map(|_| slot);
        let other_slot = same.or_else(|| {
            entry.mutant.values.iter().map(|value| value.slot).find(|&slot| other.slots[slot].place.path == *path)
        })?;
        Some(entry.mutant.bytes(other, other_slot)).filter(|bytes| !bytes.is_empty())
    }

    fn mutate_buffer(&mut self, buffer: &Buffer, data: &mut Vec<u8>, donor: Option<&[u8]>) {
        let unit = buffer.element.bytes;
        let shape =
            bytes::Shape { unit, most: buffer.bounds.max * unit, is_resizable: buffer.bounds.min < buffer.bounds.max };
        if let Some(donor) = donor {
            bytes::splice(self.random, &shape, data, donor);
        } else if (shape.is_resizable && self.random.below(5) < 2) || data.len() < unit {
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
