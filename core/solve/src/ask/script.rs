//! Writes one question in SMT-LIB. Only some bytes of the input are free; all that does not depend on them is written as
//! the constant that it was in the traced run, which keeps a question small however long that run is.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Write;

use rustc_hash::FxHashSet;

use crate::formula::{Node, Op, Sign, Table, Term, Terms, mask};

/// Up to `most` inputs that the terms depend on, those first that are fewest operations away. A stored checksum is
/// nearer to its comparison than the data are.
pub fn nearest_inputs(terms: &Terms, roots: impl IntoIterator<Item = Term>, most: usize) -> BTreeSet<Term> {
    const MOST_TERMS: usize = 20_000;
    let (mut queue, mut seen, mut inputs) = (VecDeque::from_iter(roots), FxHashSet::default(), BTreeSet::new());
    while let Some(term) = queue.pop_front().filter(|_| inputs.len() < most && seen.len() < MOST_TERMS) {
        inputs.extend(matches!(terms[term].op, Op::Input(_)).then_some(term));
        queue.extend(terms[term].operands().iter().filter(|&&operand| seen.insert(operand)));
    }
    inputs
}

/// The terms of a run, seen with only some inputs free.
pub struct Slice<'a> {
    terms: &'a Terms,
    pub free: BTreeSet<Term>,
    /// For each term, whether it depends on those.
    varies: Vec<bool>,
}

fn literal(value: u128, bits: u32) -> String {
    format!("(_ bv{value} {bits})")
}

impl<'a> Slice<'a> {
    pub fn new(terms: &'a Terms, free: BTreeSet<Term>) -> Self {
        let mut varies = vec![false; terms.count()];
        free.iter().for_each(|input| varies[input.0 as usize] = true);
        for index in free.first().map_or(varies.len(), |first| first.0 as usize)..varies.len() {
            varies[index] |= terms[Term(index as u32)].operands().iter().any(|operand| varies[operand.0 as usize]);
        }
        Self { terms, free, varies }
    }

    pub fn varies(&self, term: Term) -> bool {
        self.varies[term.0 as usize]
    }

    fn name(&self, term: Term) -> String {
        if self.varies(term) { format!("t{}", term.0) } else { literal(self.terms[term].value, self.terms[term].bits) }
    }

    fn expression(&self, node: &Node) -> String {
        let names: Vec<_> = node.operands().iter().map(|&operand| self.name(operand)).collect();
        let by_sign = |sign, signed, unsigned| if sign == Sign::Signed { signed } else { unsigned };
        let all = names.join(" ");
        let operator = match node.op {
            Op::Constant | Op::Input(_) => return literal(node.value, node.bits),
            Op::Add => "bvadd",
            Op::Subtract => "bvsub",
            Op::Multiply => "bvmul",
            Op::Divide(sign) => by_sign(sign, "bvsdiv", "bvudiv"),
            Op::Remainder(sign) => by_sign(sign, "bvsrem", "bvurem"),
            Op::And => "bvand",
            Op::Or => "bvor",
            Op::Xor => "bvxor",
            Op::ShiftLeft => "bvshl",
            Op::ShiftRight(sign) => by_sign(sign, "bvashr", "bvlshr"),
            Op::Concat => "concat",
            Op::Equal => return format!("(ite (= {all}) #b1 #b0)"),
            Op::Less(sign) => return format!("(ite ({} {all}) #b1 #b0)", by_sign(sign, "bvslt", "bvult")),
            Op::Choose => return format!("(ite (= {} #b1) {} {})", names[0], names[1], names[2]),
            Op::CountOnes => {
                let bit = |index| format!("((_ zero_extend 7) ((_ extract {index} {index}) {all}))");
                return format!(
                    "(bvadd {})",
                    Vec::from_iter((0..self.terms[node.operands()[0]].bits).map(bit)).join(" ")
                );
            }
            Op::Extract(low) => &format!("(_ extract {} {low})", low + node.bits - 1),
            Op::Lookup(table) => &format!("table{table}"),
            Op::Extend(sign) => {
                let added = node.bits - self.terms[node.operands()[0]].bits;
                &format!("(_ {} {added})", by_sign(sign, "sign_extend", "zero_extend"))
            }
        };
        format!("({operator} {all})")
    }

    /// Splits truths into the values that they demand of smaller terms. z3 puts those in before it starts to search.
    fn demands(&self, truths: &[Term]) -> BTreeSet<(Term, u128)> {
        let (mut waiting, mut seen) = (Vec::from_iter(truths.iter().map(|&truth| (truth, 1))), FxHashSet::default());
        let mut demands = BTreeSet::new();
        while let Some((term, value)) = waiting.pop() {
            let node = &self.terms[term];
            match (node.op, node.operands()) {
                _ if !seen.insert((term, value)) => {}
                (Op::And, &[a, b]) if value == mask(node.bits) => waiting.extend([(a, value), (b, value)]),
                (Op::Or, &[a, b]) if value == 0 => waiting.extend([(a, 0), (b, 0)]),
                (Op::Xor, &[a, b]) if !self.varies(b) => waiting.push((a, value ^ self.terms[b].value)),
                (Op::Equal, &[a, b]) if value == 1 && !self.varies(b) => waiting.push((a, self.terms[b].value)),
                _ => _ = demands.insert((term, value)),
            }
        }
        demands
    }

    /// How much work it is for z3 to take a term apart into bits, which its count of steps leaves out.
    fn weight(&self, term: Term) -> u64 {
        let node = &self.terms[term];
        match node.op {
            Op::Lookup(table) => {
                self.terms.tables[table as usize].entries.chunk_by(|one, next| one == next).count() as u64
            }
            Op::Multiply | Op::Divide(_) | Op::Remainder(_) => node.bits.into(),
            _ => 1,
        }
    }

    /// The commands that demand all these truths, and their weight. `None` if that is more than `most`.
    pub fn script(&self, truths: &[Term], most: u64) -> Option<(String, u64)> {
        let (demands, mut weight) = (self.demands(truths), 0);
        let (mut needed, mut waiting) = (BTreeSet::new(), Vec::from_iter(demands.iter().map(|&(term, _)| term)));
        while let Some(term) = waiting.pop() {
            if self.varies(term) && !self.free.contains(&term) && needed.insert(term) {
                waiting.extend(self.terms[term].operands());
                weight += self.weight(term);
            }
            if weight > most {
                return None;
            }
        }
        let mut text = String::new();
        self.free.iter().try_for_each(|input| writeln!(text, "(declare-const t{} (_ BitVec 8))", input.0)).ok()?;
        let tables = needed
            .iter()
            .filter_map(|&term| if let Op::Lookup(table) = self.terms[term].op { Some(table) } else { None });
        for number in tables.collect::<BTreeSet<_>>() {
            let table = &self.terms.tables[number as usize];
            let body = choice(table, 0..table.entries.len());
            writeln!(text, "(define-fun table{number} ((at (_ BitVec 32))) (_ BitVec {}) {body})", table.bits).ok()?;
        }
        text += "(assert\n";
        needed
            .iter()
            .try_for_each(|&term| writeln!(text, "(let ((t{} {}))", term.0, self.expression(&self.terms[term])))
            .ok()?;
        let all: Vec<_> = demands
            .iter()
            .map(|&(term, value)| format!("(= {} {})", self.name(term), literal(value, self.terms[term].bits)))
            .collect();
        Some((format!("{text}(and true {}){})\n", all.join(" "), ")".repeat(needed.len())), weight))
    }
}

/// A search by halves for the entry at the offset `at`.
fn choice(table: &Table, indices: std::ops::Range<usize>) -> String {
    let entries = &table.entries[indices.clone()];
    if entries.iter().all(|entry| *entry == entries[0]) {
        return literal(entries[0].into(), table.bits);
    }
    let middle = indices.start.midpoint(indices.end);
    let (low, high) = (choice(table, indices.start..middle), choice(table, middle..indices.end));
    format!("(ite (bvult at {}) {low} {high})", literal((middle as u64 * table.stride).into(), 32))
}
