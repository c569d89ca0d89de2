//! The C library's functions that are modelled whole. Their own code compares many bytes at once, with instructions
//! that have no formulas.

use retake_agent::protocol::Registers;
use retake_process::remote::Memory;
use retake_trace::step::Operands;

use super::Walk;
use super::doubts::Subject;
use crate::formula::{Op, Sign, Term};
use crate::machine::join;

/// No more bytes than this are compared, and no more than that are searched.
const LONGEST_COMPARED: usize = 128;
const LONGEST_SEARCHED: usize = 4096;

/// What such a function does.
#[derive(Clone, Copy)]
pub enum Function {
    /// It allocates the product of these arguments.
    Allocate(&'static [usize]),
    Free,
    /// It accesses as many bytes as its third argument says, at these arguments.
    Access(&'static [usize]),
    Compare {
        has_count: bool,
        is_text: bool,
        ignores_case: bool,
    },
    Length,
    Search {
        is_text: bool,
    },
}

impl Function {
    pub fn named(symbol: &str) -> Option<Self> {
        let name = symbol.trim_start_matches('_');
        let name = ["asan_", "interceptor_trampoline_", "interceptor_"]
            .iter()
            .find_map(|start| name.strip_prefix(start))
            .unwrap_or(name);
        let compare = |has_count, is_text, ignores_case| Self::Compare { has_count, is_text, ignores_case };
        Some(match name.trim_end_matches("_chk") {
            "malloc" | "Znwm" | "Znam" => Self::Allocate(&[0]),
            "calloc" => Self::Allocate(&[0, 1]),
            "realloc" | "aligned_alloc" => Self::Allocate(&[1]),
            "reallocarray" => Self::Allocate(&[1, 2]),
            "free" | "cfree" => Self::Free,
            "memcpy" | "memmove" | "mempcpy" => Self::Access(&[0, 1]),
            "memset" | "strncpy" => Self::Access(&[0]),
            "memcmp" | "bcmp" => compare(true, false, false),
            "strcmp" => compare(false, true, false),
            "strncmp" => compare(true, true, false),
            "strcasecmp" => compare(false, true, true),
            "strncasecmp" => compare(true, true, true),
            "strlen" => Self::Length,
            "strchr" | "index" => Self::Search { is_text: true },
            "memchr" => Self::Search { is_text: false },
            _ => return None,
        })
    }
}

/// A call of one, which has not returned.
pub struct Call {
    function: Function,
    arguments: [Term; 3],
    /// The stack pointer at its entry.
    pub stack: u64,
}

impl Walk<'_> {
    fn size_of(&mut self, factors: &[usize], arguments: [Term; 3]) -> Term {
        let terms = &mut self.state.terms;
        factors
            .iter()
            .fold(terms.constant(1u8, 64), |size, &factor| terms.binary(Op::Multiply, size, arguments[factor]))
    }

    /// The function's own instructions then run with constants for arguments, and only copy formulas.
    pub(super) fn enter(&mut self, function: Function, operands: &Operands) {
        let arguments = [0, 1, 2].map(|index| self.state.general(Registers::ARGUMENTS[index], operands));
        Registers::ARGUMENTS.iter().for_each(|&number| self.state.masks[number] = 0);
        match function {
            Function::Allocate(factors) => {
                factors.iter().for_each(|&factor| self.doubt(Subject::Size(arguments[factor])))
            }
            Function::Free => _ = self.blocks.remove(&(self.state.terms[arguments[0]].value as u64)),
            Function::Access(pointers) => {
                self.doubt(Subject::Size(arguments[2]));
                pointers.iter().for_each(|&pointer| self.doubt_access(arguments[pointer], arguments[2], pointer));
            }
            _ => {}
        }
        self.call = Some(Call { function, arguments, stack: operands.registers[Registers::RSP] });
    }

    pub(super) fn leave(&mut self, Call { function, arguments, .. }: Call, operands: &Operands, memory: Memory) {
        let [first, second, third] = arguments.map(|argument| self.state.terms[argument].value as u64);
        let result = operands.registers[0];
        let formula = match function {
            Function::Allocate(factors) => {
                let size = self.size_of(factors, arguments);
                self.blocks.remove(&result);
                self.blocks.extend(self.state.terms.as_constant(size).is_none().then_some((result, size)));
                None
            }
            Function::Free | Function::Access(_) => None,
            Function::Compare { has_count, is_text, ignores_case } => {
                let count = if has_count { third as usize } else { usize::MAX }.min(LONGEST_COMPARED);
                let sides = [first, second].map(|address| self.characters(address, count, is_text, memory));
                Some(self.comparison(sides, ignores_case, result as i32))
            }
            Function::Length => {
                let characters = self.characters(first, (result as usize + 1).min(LONGEST_SEARCHED), false, memory);
                let zero = self.state.terms.constant(0u8, 8);
                self.keep_matches(&characters, zero);
                None
            }
            Function::Search { is_text } => {
                let count = if is_text { usize::MAX } else { third as usize }.min(LONGEST_SEARCHED);
                let characters = self.characters(first, count, is_text, memory);
                self.search(first, characters, arguments[1], result)
            }
        };
        self.state.masks[0] = 0;
        formula.into_iter().for_each(|formula| self.state.set_general(0, formula));
    }

    /// A text ends with the first terminator that no edit can change.
    fn characters(&mut self, address: u64, most: usize, is_text: bool, memory: Memory) -> Vec<Term> {
        let mut characters = Vec::new();
        for (real, at) in memory.read(address, most).into_iter().zip(address..) {
            let mut byte = [None];
            self.state.read_memory(at, &mut byte);
            self.state.complete(&mut byte, real.into());
            characters.extend(join(&mut self.state.terms, &byte));
            if is_text && characters.last().is_some_and(|&last| self.state.terms.as_constant(last) == Some(0)) {
                break;
            }
        }
        characters
    }

    /// 0 if both are equal, and otherwise what the traced call has returned, or 1.
    fn comparison(&mut self, [left, right]: [Vec<Term>; 2], ignores_case: bool, result: i32) -> Term {
        let terms = &mut self.state.terms;
        let mut are_equal = terms.constant(1u8, 1);
        for pair in left.into_iter().zip(right) {
            let [left, right] = <[Term; 2]>::from(pair).map(|character| {
                let (is_capital, small) =
                    (terms.within(character, b'A'.into(), 26), terms.with(Op::Or, character, b' '));
                if ignores_case { terms.choose(is_capital, small, character) } else { character }
            });
            let is_equal = terms.binary(Op::Equal, left, right);
            are_equal = terms.binary(Op::And, are_equal, is_equal);
        }
        let (zero, other) = (terms.constant(0u8, 32), terms.constant(if result == 0 { 1 } else { result as u32 }, 32));
        let formula = terms.choose(are_equal, zero, other);
        terms.resize(formula, Sign::Unsigned, 64)
    }

    /// Each character must go on being the wanted one, or not.
    fn keep_matches(&mut self, characters: &[Term], wanted: Term) {
        for &character in characters {
            let is_it = self.state.terms.binary(Op::Equal, character, wanted);
            self.constrain(is_it, false);
        }
    }

    /// A character of the input in a short constant set has a formula for its place. In the input, a place stays.
    fn search(&mut self, start: u64, mut characters: Vec<Term>, wanted: Term, result: u64) -> Option<Term> {
        let terms = &mut self.state.terms;
        let wanted = terms.extract(wanted, 0, 8);
        if terms.as_constant(wanted).is_some() || characters.len() > LONGEST_COMPARED {
            characters.truncate(result.checked_sub(start).map_or(usize::MAX, |place| place as usize + 1));
            self.keep_matches(&characters, wanted);
            return None;
        }
        Some(characters.iter().enumerate().rev().fold(terms.constant(0u8, 64), |later, (offset, &character)| {
            let (is_it, place) =
                (terms.binary(Op::Equal, character, wanted), terms.constant(start + offset as u64, 64));
            terms.choose(is_it, place, later)
        }))
    }
}
