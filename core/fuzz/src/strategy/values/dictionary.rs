//! Values that the target has been seen to compare with.

use retake_process::call::{Comparison, OperandKind};
use retake_program::code::Constants;
use rustc_hash::FxHashSet as HashSet;

/// Operands such as checksums never stop coming, so the dictionary stops growing here.
const MOST_ENTRIES: usize = 2048;

#[derive(Default)]
pub struct Dictionary {
    pub tokens: Vec<Vec<u8>>,
    pub numbers: Vec<i64>,
    /// The small constants of code whose comparisons cannot be watched.
    pub bytes: Vec<u8>,
    pub floats: Vec<f64>,
    known: HashSet<Vec<u8>>,
    given: HashSet<Vec<u8>>,
    /// Operands that have been seen once. A constant comes again; most data does not.
    candidates: HashSet<Vec<u8>>,
}

impl Dictionary {
    /// The user's tokens, of which there may be any number.
    pub fn add_given(&mut self, tokens: &[Vec<u8>]) {
        let new = tokens.iter().filter(|token| !token.is_empty() && self.given.insert(token.to_vec()));
        self.tokens.extend(new.cloned());
    }

    pub fn add_constants(&mut self, constants: &Constants) {
        self.bytes.extend(constants.numbers.range(-128..256).map(|&number| number as u8));
        self.bytes.sort_unstable();
        self.bytes.dedup();
        constants.strings.iter().for_each(|string| self.add(OperandKind::Bytes, string));
        constants.numbers.iter().for_each(|number| self.add(OperandKind::Integer, &number.to_le_bytes()));
    }

    pub fn add_comparisons(&mut self, comparisons: &[Comparison]) {
        if self.candidates.len() > 32 * MOST_ENTRIES {
            self.candidates.clear();
        }
        for Comparison { kind, operands, .. } in comparisons {
            for operand in operands {
                if *kind != OperandKind::Integer || self.candidates.contains(operand) {
                    self.add(*kind, operand);
                } else {
                    self.candidates.insert(operand.clone());
                }
            }
        }
    }

    fn add(&mut self, kind: OperandKind, operand: &[u8]) {
        if operand.is_empty() || self.known.len() >= MOST_ENTRIES || self.known.contains(operand) {
            return;
        }
        self.known.insert(operand.to_vec());
        match kind {
            OperandKind::Bytes => self.tokens.push(operand.to_vec()),
            OperandKind::Float => self.floats.push(float(operand)),
            OperandKind::Integer => {
                self.numbers.push(signed(operand));
                let token = operand[..narrowest(operand)].to_vec();
                // Small numbers are counters and offsets, which the other mutations reach anyway.
                if token.len() > 2 {
                    self.tokens.push(token.iter().rev().copied().collect());
                    self.tokens.push(token);
                }
            }
        }
    }
}

/// A little-endian integer of up to eight bytes.
pub fn signed(bytes: &[u8]) -> i64 {
    let sign = -i64::from(bytes.last().is_some_and(|&last| last >= 0x80));
    bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte))
}

pub fn float(bytes: &[u8]) -> f64 {
    if bytes.len() == 4 { f32::from_bits(signed(bytes) as u32).into() } else { f64::from_bits(signed(bytes) as u64) }
}

/// The fewest of 1, 2, 4 or 8 bytes from which this integer could have been extended.
pub fn narrowest(bytes: &[u8]) -> usize {
    let is_extension =
        |width: usize| bytes[width..].iter().all(|&byte| byte == 0) || signed(&bytes[..width]) == signed(bytes);
    [1, 2, 4].into_iter().find(|&width| width < bytes.len() && is_extension(width)).unwrap_or(bytes.len())
}
