//! Mutates the contents and the length of a buffer.

use std::ops::Range;

use rand::RngExt;

use super::Dictionary;
use retake_formats::random::{Draw, Random, boundary};

pub struct Shape {
    /// The size of an element, of which every change in length is a multiple.
    pub unit: usize,
    pub most: usize,
    pub is_resizable: bool,
    /// Whether it grows often, and by much.
    pub is_bold: bool,
}

impl Shape {
    /// A position between two elements.
    fn gap(&self, random: &mut Random, data: &[u8]) -> usize {
        self.unit * random.below(data.len() / self.unit + 1)
    }

    /// How much to add: usually little, since small inputs are fast and easy to read.
    fn growth(&self, random: &mut Random, data: &[u8]) -> usize {
        let room = self.most.saturating_sub(data.len()) / self.unit;
        if self.is_bold {
            return self.unit * room.min(32 << random.below(8)).max(1);
        }
        let reach = match random.below(512) {
            0 => self.most,
            1..32 => 1024,
            _ => 32,
        };
        self.unit * random.length(reach.min(room))
    }
}

/// Some whole elements of `data`.
fn stretch(random: &mut Random, unit: usize, data: &[u8]) -> Range<usize> {
    let count = data.len() / unit;
    let length = random.length(count).min(count);
    let start = random.below(count - length + 1);
    unit * start..unit * (start + length)
}

/// Makes room for `length` bytes at `at`, and returns them.
fn open(data: &mut Vec<u8>, at: usize, length: usize) -> &mut [u8] {
    let old = data.len();
    data.resize(old + length, 0);
    data.copy_within(at..old, at + length);
    &mut data[at..at + length]
}

pub fn replace(data: &mut Vec<u8>, old: Range<usize>, new: &[u8]) {
    if new.len() > old.len() {
        open(data, old.end, new.len() - old.len());
    } else {
        data.drain(old.start + new.len()..old.end);
    }
    data[old.start..old.start + new.len()].copy_from_slice(new);
}

/// Writes as much of `new` at `at` as fits.
fn put(data: &mut [u8], at: usize, new: &[u8]) {
    let length = new.len().min(data.len() - at);
    data[at..at + length].copy_from_slice(&new[..length]);
}

fn some_byte(random: &mut Random, data: &[u8], dictionary: &Dictionary) -> u8 {
    const NOTABLE: &[u8] = b"\0\x01\x7f\x80\xff \n\t\r\"'\\/%,.:;-+=_()[]{}<>&#*09aAzZ";
    match random.below(4) {
        0 => NOTABLE[random.below(NOTABLE.len())],
        1 if !data.is_empty() => data[random.below(data.len())],
        2 if let Some(&byte) = random.among(&dictionary.bytes) => byte,
        _ => random.random(),
    }
}

/// Changes the length.
pub fn reshape(random: &mut Random, shape: &Shape, data: &mut Vec<u8>, dictionary: &Dictionary) {
    let at = shape.gap(random, data);
    match if shape.is_bold && random.one_in(3) { 8 + random.below(2) } else { random.below(14) } {
        0..4 => _ = data.drain(stretch(random, shape.unit, data)),
        4 | 5 => data.truncate(at),
        6 | 7 if !data.is_empty() => {
            let part = stretch(random, shape.unit, data);
            let copy = data[part.start..part.end.min(part.start + 64 * shape.unit)].to_vec();
            open(data, at, copy.len()).copy_from_slice(&copy);
        }
        // Repeating a short piece in place is what makes long fields and deep nesting.
        8 if at < data.len() => {
            let piece = data[at..(at + shape.unit * random.length(8)).min(data.len())].to_vec();
            let length = shape.growth(random, data).next_multiple_of(piece.len());
            open(data, at, length).chunks_mut(piece.len()).for_each(|chunk| chunk.copy_from_slice(&piece));
        }
        9 => {
            let byte = some_byte(random, data, dictionary);
            let length = shape.growth(random, data);
            open(data, at, length).chunks_mut(shape.unit).for_each(|element| element[0] = byte);
        }
        10 | 11 if shape.unit == 1 && !dictionary.tokens.is_empty() => {
            let token = &dictionary.tokens[random.below(dictionary.tokens.len())];
            let replaced = if random.one_in(2) { 0 } else { random.length(data.len() - at).min(data.len() - at) };
            replace(data, at..at + replaced, token);
        }
        12 if shape.unit == 1 && change_decimal(random, data) => {}
        _ => {
            let at = if random.one_in(4) { data.len() } else { at };
            for _ in 0..random.length(4) {
                let byte = some_byte(random, data, dictionary);
                open(data, at, shape.unit)[0] = byte;
            }
        }
    }
}

/// Changes a number that is written in digits. Returns false if there is none.
fn change_decimal(random: &mut Random, data: &mut Vec<u8>) -> bool {
    let from = random.below(data.len());
    let Some(start) = data[from..].iter().position(u8::is_ascii_digit).map(|offset| from + offset) else {
        return false;
    };
    let end = start + data[start..].iter().take(30).take_while(|byte| byte.is_ascii_digit()).count();
    let old = data[start..end].iter().fold(0, |number: i128, digit| 10 * number + i128::from(digit - b'0'));
    let new = match random.below(5) {
        0 => old + 1,
        1 => old - 1,
        2 => old * 2,
        3 => random.length(1000) as i128,
        _ => boundary(random, 64),
    };
    replace(data, start..end, new.to_string().as_bytes());
    true
}

/// Changes bytes of a buffer that is not empty, and keeps its length.
pub fn overwrite(random: &mut Random, data: &mut [u8], dictionary: &Dictionary) {
    let at = random.below(data.len());
    match random.below(12) {
        0 | 1 => data[at] ^= 1 << random.below(8),
        2..6 => data[at] = some_byte(random, data, dictionary),
        6 | 7 => change_binary(random, data, at),
        8 => copy_within(random, 1, data),
        9 => {
            let byte = some_byte(random, data, dictionary);
            let end = data.len().min(at + random.length(16));
            data[at..end].fill(byte);
        }
        10 if !dictionary.tokens.is_empty() => put(data, at, &dictionary.tokens[random.below(dictionary.tokens.len())]),
        _ => data[at] = data[at].wrapping_add(random.below(9) as u8).wrapping_sub(4),
    }
}

/// Treats some bytes as an integer in either order.
fn change_binary(random: &mut Random, data: &mut [u8], at: usize) {
    let remaining = data.len() - at;
    let width = [1, 2, 2, 4, 4, 8][random.below(6)].min(remaining);
    let field = &mut data[at..at + width];
    let big_endian = random.one_in(2);
    if big_endian {
        field.reverse();
    }
    let old = field.iter().rev().fold(0, |number: i128, &byte| number << 8 | i128::from(byte));
    let new = match random.below(4) {
        0 => old + random.below(33) as i128 - 16,
        // A length field that counts what follows it, give or take a little.
        1 => (remaining - width) as i128 + random.below(9) as i128 - 4,
        2 => random.length(1024) as i128 - 1,
        _ => boundary(random, 8 * width as u32),
    };
    field.copy_from_slice(&new.to_le_bytes()[..width]);
    if big_endian {
        field.reverse();
    }
}

pub fn copy_within(random: &mut Random, unit: usize, data: &mut [u8]) {
    let part = stretch(random, unit, data);
    let to = unit * random.below((data.len() - part.len()) / unit + 1);
    data.copy_within(part, to);
}

/// Brings in a part of another entry's buffer.
pub fn splice(random: &mut Random, shape: &Shape, data: &mut Vec<u8>, donor: &[u8]) {
    let at = shape.gap(random, data);
    let part = stretch(random, shape.unit, donor);
    match random.below(if shape.is_resizable { 5 } else { 2 }) {
        0 => put(data, at, &donor[part]),
        1 if part.start < data.len() => put(data, part.start, &donor[part]),
        2 => replace(data, at..at, &donor[part]),
        3 => replace(data, at..data.len(), &donor[part.start..]),
        // The whole of another call's data, in this call's state.
        4 if random.one_in(4) => replace(data, 0..data.len(), donor),
        _ => put(data, at, &donor[part.start..]),
    }
}
