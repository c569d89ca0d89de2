//! For each byte of the registers and of memory that depends on the input, its formula.

use retake_agent::protocol::PAGE;
use retake_trace::flow::action::FLAGS;
use retake_trace::step::Operands;
use rustc_hash::FxHashMap;

use crate::formula::{Op, Term, Terms};

/// Each arithmetic flag is one byte of the register `FLAGS`.
pub const FLAG_COUNT: usize = 6;

/// A term, and which of its bytes this is.
pub type Byte = Option<(Term, u8)>;

/// The bytes of a term, lowest first.
pub fn split(term: Term, bytes: &mut [Byte]) {
    bytes.iter_mut().zip(0..).for_each(|(byte, index)| *byte = Some((term, index)));
}

/// `None` if any of them is missing.
pub fn join(terms: &mut Terms, bytes: &[Byte]) -> Option<Term> {
    let mut joined = None;
    for run in bytes.chunk_by(|low, high| low.map(|(term, index)| (term, index + 1)) == *high) {
        let (term, index) = run[0].filter(|_| bytes.len() <= 16)?;
        let part = terms.extract(term, 8 * u32::from(index), 8 * run.len() as u32);
        joined = Some(joined.map_or(part, |low| terms.binary(Op::Concat, part, low)));
    }
    joined
}

/// What has no formula here has whatever value the real run shows.
pub struct State {
    pub terms: Terms,
    registers: Box<[[Byte; 64]; FLAGS + 1]>,
    /// For each register, a bit for each byte that has a formula.
    pub masks: [u64; FLAGS + 1],
    pages: FxHashMap<u64, Box<[Byte]>>,
}

impl Default for State {
    fn default() -> Self {
        let (terms, pages) = Default::default();
        Self { terms, registers: Box::new([[None; 64]; FLAGS + 1]), masks: [0; FLAGS + 1], pages }
    }
}

impl State {
    pub fn read_register(&self, number: usize, offset: usize, bytes: &mut [Byte]) {
        for (byte, at) in bytes.iter_mut().zip(offset..) {
            *byte = self.registers[number][at].filter(|_| self.masks[number] >> at & 1 == 1);
        }
    }

    pub fn write_register(&mut self, number: usize, offset: usize, bytes: &[Byte]) {
        for (&byte, at) in bytes.iter().zip(offset..) {
            self.registers[number][at] = byte;
            self.masks[number] = self.masks[number] & !(1 << at) | u64::from(byte.is_some()) << at;
        }
    }

    /// Each part of a stretch of memory that lies in one page: the page, and the ranges in it and in the stretch.
    fn parts(address: u64, length: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (at, start) = (address.wrapping_add(done as u64), done);
            done = length.min(done + (PAGE - at % PAGE) as usize);
            (start < done).then_some((at / PAGE, (at % PAGE) as usize, start..done))
        })
    }

    pub fn read_memory(&self, address: u64, bytes: &mut [Byte]) {
        for (page, offset, part) in Self::parts(address, bytes.len()) {
            match self.pages.get(&page) {
                Some(page) => bytes[part.clone()].copy_from_slice(&page[offset..offset + part.len()]),
                None => bytes[part].fill(None),
            }
        }
    }

    pub fn write_memory(&mut self, address: u64, bytes: &[Byte]) {
        for (page, offset, part) in Self::parts(address, bytes.len()) {
            if bytes[part.clone()].iter().any(Option::is_some) {
                self.pages.entry(page).or_insert_with(|| vec![None; PAGE as usize].into());
            }
            if let Some(page) = self.pages.get_mut(&page) {
                page[offset..offset + part.len()].copy_from_slice(&bytes[part]);
            }
        }
    }

    pub fn clear_memory(&mut self, address: u64, length: usize) {
        for (page, offset, part) in Self::parts(address, length) {
            self.pages.get_mut(&page).into_iter().for_each(|page| page[offset..offset + part.len()].fill(None));
        }
    }

    pub fn has_formula_in(&self, address: u64, length: usize) -> bool {
        Self::parts(address, length).any(|(page, offset, part)| {
            self.pages.get(&page).is_some_and(|page| page[offset..offset + part.len()].iter().any(Option::is_some))
        })
    }

    /// Fills the gaps among up to eight bytes from their real value. Where a formula disagrees with that, something
    /// has happened that is not modelled, and the bytes from there up become constants.
    pub fn complete(&mut self, bytes: &mut [Byte], real: u64) {
        let agrees = |(byte, real): (&Byte, u8)| {
            byte.is_none_or(|(term, index)| (self.terms[term].value >> (8 * index)) as u8 == real)
        };
        let kept = bytes.iter().zip(real.to_le_bytes()).take_while(|&pair| agrees(pair)).count();
        bytes[kept..].fill(None);
        if bytes.contains(&None) {
            let constant = self.terms.constant(real, 64);
            bytes.iter_mut().zip(0..).for_each(|(byte, index)| _ = byte.get_or_insert((constant, index)));
        }
    }

    /// A register as an instruction finds it. The real values of vector registers are not known.
    pub fn found_in(&mut self, number: usize, operands: &Operands, bytes: &mut [Byte]) {
        self.read_register(number, 0, bytes);
        if number == FLAGS {
            for (flag, byte) in bytes.iter_mut().enumerate() {
                self.complete(std::slice::from_mut(byte), (operands.flags >> flag & 1).into());
            }
        } else if let Some(&real) = operands.registers.get(number) {
            self.complete(bytes, real);
        }
    }

    /// All 64 bits of a general register.
    pub fn general(&mut self, number: usize, operands: &Operands) -> Term {
        let mut bytes = [None; 8];
        self.found_in(number, operands, &mut bytes);
        join(&mut self.terms, &bytes).expect("all bytes have been filled in")
    }

    /// Takes the constants out again.
    pub fn keep_formulas(&self, bytes: &mut [Byte]) {
        bytes.iter_mut().for_each(|byte| *byte = byte.filter(|&(term, _)| self.terms[term].op != Op::Constant));
    }

    pub fn set_general(&mut self, number: usize, term: Term) {
        let mut bytes = [None; 8];
        split(term, &mut bytes);
        self.keep_formulas(&mut bytes);
        self.write_register(number, 0, &bytes);
    }
}
