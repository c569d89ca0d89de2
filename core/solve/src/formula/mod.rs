//! Formulas over the bytes of the input. Each term also knows its value in the traced run.

mod simplify;
mod span;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A vector of up to 128 bits. A truth has one. A term is numbered after all its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signed,
    Unsigned,
}

/// Those with no comment mean what SMT-LIB's operator of that name does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant,
    /// The byte of the input that has this number.
    Input(u32),
    Add,
    Subtract,
    Multiply,
    Divide(Sign),
    Remainder(Sign),
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight(Sign),
    Equal,
    Less(Sign),
    Extend(Sign),
    /// How many bits are set.
    CountOnes,
    /// The bits from this one up.
    Extract(u32),
    /// The high part, then the low.
    Concat,
    /// A truth, the value if it holds, and the value if not.
    Choose,
    /// The entry of this table at an offset of 32 bits.
    Lookup(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub bits: u32,
    /// In the traced run.
    pub value: u128,
    operands: [Term; 3],
}

impl Node {
    pub fn operands(&self) -> &[Term] {
        &self.operands[..match self.op {
            Op::Constant | Op::Input(_) => 0,
            Op::Extend(_) | Op::CountOnes | Op::Extract(_) | Op::Lookup(_) => 1,
            Op::Choose => 3,
            _ => 2,
        }]
    }
}

/// Constants that lie `stride` bytes apart.
#[derive(PartialEq, Eq, Hash)]
pub struct Table {
    pub stride: u64,
    pub bits: u32,
    pub entries: Vec<u64>,
}

/// All terms of one run. Equal terms are stored once.
#[derive(Default)]
pub struct Terms {
    nodes: IndexSet<Node, FxBuildHasher>,
    pub tables: IndexSet<Table, FxBuildHasher>,
}

impl std::ops::Index<Term> for Terms {
    type Output = Node;

    fn index(&self, Term(index): Term) -> &Node {
        &self.nodes[index as usize]
    }
}

pub fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn signed(value: u128, bits: u32) -> i128 {
    (value << (128 - bits)) as i128 >> (128 - bits)
}

impl Terms {
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    fn store(&mut self, node: Node) -> Term {
        Term(self.nodes.insert_full(node).0 as u32)
    }

    pub fn constant(&mut self, value: impl Into<u128>, bits: u32) -> Term {
        self.store(Node { op: Op::Constant, bits, value: value.into() & mask(bits), operands: Default::default() })
    }

    pub fn input(&mut self, number: u32, value: u8) -> Term {
        self.store(Node { op: Op::Input(number), bits: 8, value: value.into(), operands: Default::default() })
    }

    /// `None` if it depends on the input.
    pub fn as_constant(&self, term: Term) -> Option<u128> {
        (self[term].op == Op::Constant).then(|| self[term].value)
    }

    fn evaluate(&self, op: Op, bits: u32, operands: &[Term]) -> u128 {
        let (first, last) = (self[operands[0]], self[operands[operands.len() - 1]]);
        let (a, b) = (first.value, last.value);
        let (signed_a, signed_b) = (signed(a, first.bits), signed(b, last.bits));
        let shift = b.min(128) as u32;
        let value = match op {
            Op::Constant | Op::Input(_) | Op::Extend(Sign::Unsigned) => a,
            Op::Add => a.wrapping_add(b),
            Op::Subtract => a.wrapping_sub(b),
            Op::Multiply => a.wrapping_mul(b),
            // The traced run has divided by no zero.
            Op::Divide(Sign::Unsigned) => a.checked_div(b).unwrap_or(0),
            Op::Divide(Sign::Signed) => signed_a.checked_div(signed_b).unwrap_or(0) as u128,
            Op::Remainder(Sign::Unsigned) => a.checked_rem(b).unwrap_or(0),
            Op::Remainder(Sign::Signed) => signed_a.checked_rem(signed_b).unwrap_or(0) as u128,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::ShiftLeft => a.unbounded_shl(shift),
            Op::ShiftRight(Sign::Unsigned) => a.unbounded_shr(shift),
            Op::ShiftRight(Sign::Signed) => signed_a.unbounded_shr(shift) as u128,
            Op::Equal => (a == b).into(),
            Op::Less(Sign::Unsigned) => (a < b).into(),
            Op::Less(Sign::Signed) => (signed_a < signed_b).into(),
            Op::Extend(Sign::Signed) => signed_a as u128,
            Op::CountOnes => a.count_ones().into(),
            Op::Extract(low) => a >> low,
            Op::Concat => a << last.bits | b,
            Op::Choose => self[operands[if a == 1 { 1 } else { 2 }]].value,
            Op::Lookup(table) => {
                let Table { stride, entries, .. } = &self.tables[table as usize];
                entries.get((a as u64 / stride) as usize).copied().unwrap_or(0).into()
            }
        };
        value & mask(bits)
    }

    fn make(&mut self, op: Op, bits: u32, given: &[Term]) -> Term {
        let value = self.evaluate(op, bits, given);
        if given.iter().all(|&operand| self[operand].op == Op::Constant) {
            return self.constant(value, bits);
        }
        let mut operands = [Term::default(); 3];
        operands[..given.len()].copy_from_slice(given);
        self.simplified(op, bits, operands).unwrap_or_else(|| self.store(Node { op, bits, value, operands }))
    }

    /// Both have the same width, unless they are concatenated.
    pub fn binary(&mut self, op: Op, first: Term, second: Term) -> Term {
        let bits = match op {
            Op::Equal | Op::Less(_) => 1,
            Op::Concat => self[first].bits + self[second].bits,
            _ => self[first].bits,
        };
        let commutes = matches!(op, Op::Add | Op::Multiply | Op::And | Op::Or | Op::Xor | Op::Equal);
        let is_swapped = commutes && self[first].op == Op::Constant;
        self.make(op, bits, &if is_swapped { [second, first] } else { [first, second] })
    }

    /// `binary`, with a constant of the first one's width.
    pub fn with(&mut self, op: Op, first: Term, second: impl Into<u128>) -> Term {
        let second = self.constant(second, self[first].bits);
        self.binary(op, first, second)
    }

    /// Inverts every bit.
    pub fn not(&mut self, term: Term) -> Term {
        self.with(Op::Xor, term, u128::MAX)
    }

    /// The truth of `term != value`.
    pub fn differs(&mut self, term: Term, value: impl Into<u128>) -> Term {
        let is_equal = self.with(Op::Equal, term, value);
        self.not(is_equal)
    }

    /// The truth that the term has the value of the traced run.
    pub fn as_traced(&mut self, term: Term) -> Term {
        self.with(Op::Equal, term, self[term].value)
    }

    /// The truth of `term - least < count`, with no sign.
    pub fn within(&mut self, term: Term, least: u128, count: u128) -> Term {
        let offset = self.with(Op::Subtract, term, least);
        self.with(Op::Less(Sign::Unsigned), offset, count)
    }

    pub fn extract(&mut self, term: Term, low: u32, bits: u32) -> Term {
        self.make(Op::Extract(low), bits, &[term])
    }

    /// Extends it, or keeps its low bits.
    pub fn resize(&mut self, term: Term, sign: Sign, bits: u32) -> Term {
        if bits > self[term].bits { self.make(Op::Extend(sign), bits, &[term]) } else { self.extract(term, 0, bits) }
    }

    pub fn count_ones(&mut self, term: Term) -> Term {
        self.make(Op::CountOnes, 8, &[term])
    }

    pub fn choose(&mut self, truth: Term, then: Term, otherwise: Term) -> Term {
        self.make(Op::Choose, self[then].bits, &[truth, then, otherwise])
    }

    pub fn lookup(&mut self, table: Table, offset: Term) -> Term {
        let (bits, number) = (table.bits, self.tables.insert_full(table).0 as u32);
        self.make(Op::Lookup(number), bits, &[offset])
    }
}
