//! Where an operand of a comparison shows in an entry's values, putting the other operand there is worth a try.

use retake_contract::{Model, Mutant, SlotKind};
use retake_log::{Number, ScalarKind, float_number, number_float};
use retake_process::call::{Comparison, OperandKind};

use super::bytes;
use super::dictionary::{float, narrowest, signed};
use retake_formats::random::{Draw, Random};

/// An entry's hints are each tried once, most telling first, up to this many.
const MOST_UNTRIED: usize = 384;
/// So many stay afterwards, to be stacked with other mutations.
const MOST_KEPT: usize = 32;
/// Finding hints must stay cheap beside a call, however many values and comparisons there are.
const MOST_SLOTS: usize = 256;
const MOST_SEARCHED_BYTES: usize = 16 << 20;

#[derive(Clone)]
enum Change {
    Number(Number),
    Count(usize),
    /// The position, the length of what stands there, and its replacement.
    Bytes(u32, u8, Box<[u8]>),
}

#[derive(Clone)]
struct Hint {
    slot: usize,
    change: Change,
    /// How unlikely it is that the operand was found there by chance.
    weight: u8,
}

#[derive(Default)]
pub struct Hints {
    untried: Vec<Hint>,
    kept: Vec<Hint>,
}

struct Finder<'a> {
    random: &'a mut Random,
    found: Vec<Hint>,
    slot: usize,
    searched_bytes: usize,
    /// Kept for its buffer.
    places: Vec<usize>,
}

impl Finder<'_> {
    fn add(&mut self, change: Change, weight: usize) {
        self.found.push(Hint { slot: self.slot, change, weight: weight.min(255) as u8 });
    }

    /// A few of the places where `from` stands, if it is common.
    fn substitute(&mut self, data: &[u8], unit: usize, from: &[u8], to: &[u8], weight: usize) {
        const PLACES: usize = 3;
        self.searched_bytes += data.len();
        let mut places = std::mem::take(&mut self.places);
        places.clear();
        // Operands are short and each is sought once, so a searcher of substrings would not earn its set-up.
        match from.first() {
            None => places.push(data.len()),
            Some(&only) if from.len() == 1 && unit == 1 => places.extend(memchr::memchr_iter(only, data).take(256)),
            Some(&first) => places.extend(
                memchr::memchr_iter(first, data).filter(|&at| at % unit == 0 && data[at..].starts_with(from)).take(256),
            ),
        }
        let weight = if places.len() == 1 { weight + 1 } else { weight };
        for _ in 0..places.len().min(PLACES) {
            let at = places.swap_remove(self.random.below(places.len()));
            self.add(Change::Bytes(at as u32, from.len() as u8, to.into()), weight);
        }
        self.places = places;
    }

    fn in_buffer(&mut self, data: &[u8], unit: usize, kind: OperandKind, from: &[u8], to: &[u8]) {
        if kind != OperandKind::Integer {
            return self.substitute(data, unit, from, to, 8 + from.len());
        }
        let width = narrowest(from).max(narrowest(to)).max(unit).min(from.len());
        let (narrow_from, narrow_to) = (&from[..width], &to[..width]);
        self.substitute(data, unit, narrow_from, narrow_to, 2 * width);
        if unit == 1 && width > 1 && data.contains(&narrow_from[0]) {
            let reversed = |bytes: &[u8]| bytes.iter().rev().copied().collect::<Vec<_>>();
            self.substitute(data, unit, &reversed(narrow_from), &reversed(narrow_to), 2 * width);
        }
        let may_be_written = || data.contains(&(b'0' + (signed(from).unsigned_abs() % 10) as u8));
        if unit == 1 && from.len() >= 4 && (width > 1 || signed(from) > 9) && may_be_written() {
            self.substitute(
                data,
                unit,
                signed(from).to_string().as_bytes(),
                signed(to).to_string().as_bytes(),
                width + 1,
            );
        }
    }

    fn in_count(&mut self, count: usize, most: usize, from: &[u8], to: &[u8]) {
        if signed(from) == count as i64
            && let Ok(wanted) = usize::try_from(signed(to))
        {
            (wanted..=wanted + 1).filter(|&count| count <= most).for_each(|count| self.add(Change::Count(count), 3));
        }
    }

    fn in_integer(&mut self, number: Number, bytes: usize, from: &[u8], to: &[u8]) {
        let from_number = Number::from(signed(from));
        let to_number = Number::from(signed(to));
        let width = from.len().min(bytes);
        // A wide number may be compared a part at a time.
        let parts =
            (0..=bytes - width).step_by(width).filter(|&at| number.to_le_bytes()[at..at + width] == from[..width]);
        let mut is_direct = false;
        for at in parts.filter(|&at| at == 0 || from_number != 0) {
            is_direct = true;
            let mut replaced = number.to_le_bytes();
            replaced[at..at + width].copy_from_slice(&to[..width]);
            let replaced = Number::from_le_bytes(replaced);
            [0, 1, -1].into_iter().for_each(|step| {
                self.add(
                    Change::Number(replaced.wrapping_add(step << (8 * at))),
                    4 + 2 * narrowest(to) - step.unsigned_abs() as usize,
                )
            });
            if at == 0 && width < bytes {
                self.add(Change::Number(to_number), 4);
            }
        }
        // The operand may be the number plus something, or the number with some bits flipped.
        if !is_direct && narrowest(to) > 2 {
            self.add(Change::Number(number.wrapping_add(to_number - from_number)), 2);
            self.add(Change::Number(number ^ to_number ^ from_number), 2);
        }
    }

    fn in_slot(&mut self, model: &Model, mutant: &Mutant, kind: OperandKind, from: &[u8], to: &[u8]) {
        let slot = &model.slots[self.slot];
        let index = self.slot;
        if let Some(bounds) = slot.bounds().filter(|bounds| kind == OperandKind::Integer && bounds.min < bounds.max) {
            self.in_count(mutant.count(model, index), bounds.max, from, to);
        }
        match (&slot.kind, kind) {
            (SlotKind::Buffer(buffer), _)
                if !buffer.is_blanked
                    || mutant.get(index).is_some_and(|value| value.bytes.iter().any(|&byte| byte != 0)) =>
            {
                self.in_buffer(mutant.bytes(model, index), buffer.element.bytes, kind, from, to);
            }
            (SlotKind::Scalar(scalar), OperandKind::Integer | OperandKind::Float) => {
                let number = mutant.number(scalar, index);
                match (&scalar.ty.kind, kind) {
                    (ScalarKind::Float, OperandKind::Float) if number_float(number) == float(from) => {
                        let to = float(to);
                        [to, to.next_up(), to.next_down(), to * 1.001, to * 0.999]
                            .into_iter()
                            .for_each(|value| self.add(Change::Number(float_number(value)), 8));
                    }
                    (ScalarKind::Float, OperandKind::Integer) if number_float(number) as i64 == signed(from) => {
                        self.add(Change::Number(float_number(signed(to) as f64)), 4);
                    }
                    (ScalarKind::Signed | ScalarKind::Unsigned, OperandKind::Integer) => {
                        self.in_integer(number, scalar.ty.bytes, from, to)
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

impl Hints {
    pub fn find(model: &Model, mutant: &Mutant, comparisons: &[Comparison], random: &mut Random) -> Self {
        let mut slots: Vec<_> = (0..model.slots.len()).filter(|&slot| mutant.has(model, &model.slots[slot])).collect();
        while slots.len() > MOST_SLOTS {
            slots.swap_remove(random.below(slots.len()));
        }
        let mut finder = Finder { random, found: Vec::new(), slot: 0, searched_bytes: 0, places: Vec::new() };
        // The last comparisons are the deepest, and the most likely to have ended the call.
        for Comparison { kind, operands: [left, right], .. } in comparisons.iter().rev() {
            if finder.searched_bytes > MOST_SEARCHED_BYTES || finder.found.len() > 16 * MOST_UNTRIED {
                break;
            }
            for &slot in slots.iter().filter(|_| *kind == OperandKind::Bytes || !left.is_empty()) {
                finder.slot = slot;
                finder.in_slot(model, mutant, *kind, left, right);
                finder.in_slot(model, mutant, *kind, right, left);
            }
        }
        let Finder { random, found: mut untried, .. } = finder;
        untried.sort_by_key(|hint| std::cmp::Reverse(hint.weight));
        let kept =
            (0..untried.len().min(MOST_KEPT)).map(|_| untried[random.length(untried.len()) - 1].clone()).collect();
        untried.truncate(MOST_UNTRIED);
        untried.shrink_to_fit();
        untried.reverse();
        Self { untried, kept }
    }

    /// Returns false once all have been tried.
    pub fn apply_untried(&mut self, model: &Model, mutant: &mut Mutant, random: &mut Random) -> bool {
        let hint = self.untried.pop();
        if self.untried.is_empty() {
            self.untried = Vec::new();
        }
        hint.inspect(|hint| hint.apply(model, mutant, random)).is_some()
    }

    pub fn apply_any(&self, model: &Model, mutant: &mut Mutant, random: &mut Random) -> bool {
        random.among(&self.kept).inspect(|hint| hint.apply(model, mutant, random)).is_some()
    }
}

impl Hint {
    fn apply(&self, model: &Model, mutant: &mut Mutant, random: &mut Random) {
        let value = mutant.edit(model, self.slot);
        match (&self.change, &model.slots[self.slot].kind) {
            (Change::Number(number), _) => value.number = *number,
            (Change::Count(count), SlotKind::Buffer(buffer)) => {
                let filler = if buffer.is_string || random.one_in(2) { b'a' } else { 0 };
                value.bytes.resize(count * buffer.element.bytes, filler);
            }
            (Change::Count(count), _) => value.number = *count as Number,
            (Change::Bytes(at, length, new), _) => {
                // Other mutations may have shortened the buffer since.
                let start = (*at as usize).min(value.bytes.len());
                let end = (start + usize::from(*length)).min(value.bytes.len());
                bytes::replace(&mut value.bytes, start..end, new);
            }
        }
    }
}
