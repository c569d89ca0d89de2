//! Turns doubts into goals that a solver can be given.

use std::collections::{BTreeSet, VecDeque};

use retake_agent::protocol::shadow_of;
use retake_process::remote::{AddressSpace, Memory};
use retake_program::FileAddr;
use retake_program::code::{counts_block, straight_from};

use super::doubts::{Doubt, Subject};
use crate::formula::{Op, Sign, Term, Terms, signed};

/// What a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// Can this branch go the other way?
    Branch,
    /// Can this jump through a table go to another case?
    Switch,
    /// Can this arithmetic wrap before it sizes an allocation or a copy?
    Wrap,
    /// Can this divisor be zero?
    Divisor,
    /// Can this index or size leave its block?
    Bounds,
}

impl Kind {
    /// As the summary names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Switch => "switch",
            Self::Wrap => "wrap",
            Self::Divisor => "divisor",
            Self::Bounds => "bounds",
        }
    }
}

/// Something that another input might do at one instruction of a run.
#[derive(Clone)]
pub struct Question {
    /// What it asks.
    pub kind: Kind,
    /// The instruction's.
    pub address: u64,
    /// When that runs.
    pub position: u64,
    /// Where a branch or a switch is to go; else 0.
    pub to: u64,
    /// The edges that it might then take, as `Snapshot::has_taken_edge` wants them. None in code that counts no blocks.
    pub edges: Vec<[u64; 2]>,
    /// Truths of which any would do, the most promising first.
    pub(crate) goals: Vec<Term>,
    /// So many constraints come before it.
    pub(crate) constraints: usize,
}

/// The blocks that can be counted first from this address on, by the return addresses of their calls of the hook. There
/// are several where a compiler has made a `switch` into comparisons.
fn blocks_from(space: &AddressSpace, address: u64) -> Vec<u64> {
    const MOST_WAYS: usize = 16;
    let Some(loaded) = space.module_at(address) else { return Vec::new() };
    let (mut ways, mut blocks) = (VecDeque::from([loaded.file_address(address)]), Vec::new());
    for _ in 0..MOST_WAYS {
        let Some(way) = ways.pop_front() else { break };
        let mut code = straight_from(&loaded.module, way);
        match code.find(|found| found.is_call_near() || found.is_jcc_short_or_near()) {
            Some(call) if counts_block(&loaded.module, &call) => blocks.push(loaded.placed(FileAddr(call.next_ip()))),
            Some(branch) if branch.is_jcc_short_or_near() => {
                ways.extend([branch.next_ip(), branch.near_branch_target()].map(FileAddr))
            }
            _ => {}
        }
    }
    blocks
}

/// Those about an access get their goals from `goals_of_access`, which needs the memory of that moment.
pub fn questions(doubt: &Doubt, terms: &mut Terms, space: &AddressSpace) -> Vec<Question> {
    let Doubt { address, position, constraints, block, .. } = *doubt;
    let question = |kind, to, goals| {
        let edges = blocks_from(space, to).into_iter().map(|next| [block, next]).collect();
        Question { kind, address, position, to, edges, goals, constraints }
    };
    let mut inverted = |truth: Term| vec![terms.differs(truth, terms[truth].value)];
    match doubt.subject {
        Subject::Branch(truth, to) => vec![question(Kind::Branch, to, inverted(truth))],
        Subject::IndexCheck(truth) => vec![question(Kind::Bounds, 0, inverted(truth))],
        Subject::Divisor(divisor) => vec![question(Kind::Divisor, 0, vec![terms.with(Op::Equal, divisor, 0u8)])],
        Subject::Access { .. } => vec![question(Kind::Bounds, 0, Vec::new())],
        Subject::Size(size) => {
            goals_of_wrap(terms, size).map(|goals| question(Kind::Wrap, 0, goals)).into_iter().collect()
        }
        Subject::Target(target) => {
            // The entries around a table's own may be anything.
            let counts_blocks = !blocks_from(space, terms[target].value as u64).is_empty();
            let is_case = |question: &Question| {
                let is_code = space.mapping_at(question.to).is_some_and(|mapping| mapping.allows(libc::PROT_EXEC));
                is_code && (!question.edges.is_empty() || !counts_blocks)
            };
            let all = other_cases(terms, target).into_iter().map(|(to, goal)| question(Kind::Switch, to, vec![goal]));
            all.filter(is_case).collect()
        }
    }
}

/// Each other target in the table that this one has come from, with the truth that it is taken.
fn other_cases(terms: &mut Terms, target: Term) -> Vec<(u64, Term)> {
    let mut entry = target;
    while matches!(terms[entry].op, Op::Add | Op::Extend(_)) {
        entry = terms[entry].operands()[0];
    }
    let (Op::Lookup(table), bits, real) = (terms[entry].op, terms[entry].bits, terms[entry].value) else {
        return Vec::new();
    };
    let base = (terms[target].value as u64).wrapping_sub(signed(real, bits) as u64);
    let others: BTreeSet<u128> = terms.tables[table as usize].entries.iter().map(|&other| other.into()).collect();
    let case = |other| (base.wrapping_add(signed(other, bits) as u64), terms.with(Op::Equal, entry, other));
    others.into_iter().filter(|&other| other != real).map(case).collect()
}

/// The sums and products at the top of a term, worked out in 128 bits.
fn exact(terms: &mut Terms, term: Term, depth: u32) -> Term {
    let node = terms[term];
    let is_arithmetic =
        |terms: &Terms, inner: Term| matches!(terms[inner].op, Op::Add | Op::Multiply | Op::ShiftLeft | Op::Extract(0));
    match (node.op, node.operands()) {
        (Op::Constant, _) => terms.resize(term, Sign::Signed, 128),
        (Op::Add | Op::Multiply | Op::ShiftLeft, &[a, b]) if depth > 0 => {
            let (a, b) = (exact(terms, a, depth - 1), exact(terms, b, depth - 1));
            terms.binary(node.op, a, b)
        }
        (Op::Extend(_) | Op::Extract(0), &[inner]) if is_arithmetic(terms, inner) => exact(terms, inner, depth),
        _ => terms.resize(term, Sign::Unsigned, 128),
    }
}

/// A size that has wrapped does harm if it is smaller than the rest of the code believes. `None` if it cannot wrap.
fn goals_of_wrap(terms: &mut Terms, size: Term) -> Option<Vec<Term>> {
    const DEPTH: u32 = 4;
    /// Nearly any use overruns a block of up to this size. Many programs refuse one of no bytes.
    const TINY: u128 = 8;
    let (meant, real) = (exact(terms, size, DEPTH), terms.resize(size, Sign::Unsigned, 128));
    if meant == real || terms.span(meant).last(15).is_some() {
        return None;
    }
    let wraps = terms.binary(Op::Less(Sign::Signed), real, meant);
    let small = [terms.within(size, 1, TINY), terms.within(size, 0, terms[size].value.max(1))];
    Some(small.map(|is_small| terms.binary(Op::And, wraps, is_small)).into())
}

/// The start and the end of the memory around an address that ASan allows, as far as that is within reach.
fn allowed_around(address: u64, memory: Memory) -> (u64, u64) {
    const REACH: u64 = 1 << 20;
    let first = address.saturating_sub(REACH) / 8 * 8;
    let shadow = memory.read(shadow_of(first), (REACH / 4) as usize);
    let (before, after) = shadow.split_at(((address - first) as usize / 8).min(shadow.len()));
    let start = first + before.iter().rposition(|&mark| mark != 0).map_or(0, |granule| 8 * granule as u64 + 8);
    let whole = after.iter().take_while(|&&mark| mark == 0).count();
    let part = after.get(whole).filter(|&&mark| mark < 8).map_or(0, |&mark| mark.into());
    (start, first + 8 * (before.len() + whole) as u64 + part)
}

/// `shadow` is the process at that moment, if it has ASan. Empty if the access cannot leave its block.
pub fn goals_of_access(terms: &mut Terms, subject: Subject, shadow: Option<Memory>) -> Vec<Term> {
    /// ASan forbids at least so many bytes on both sides of a block.
    const RED_ZONE: u128 = 16;
    /// With no sanitizer, only an access this far away is likely to crash.
    const FAR: u64 = 1 << 28;
    let Subject::Access { address, length, block } = subject else { return Vec::new() };
    let real = terms[address].value as u64;
    let (start, size) = block.filter(|_| shadow.is_some()).unwrap_or_else(|| {
        let (start, end) =
            shadow.map_or((real.saturating_sub(FAR), real.saturating_add(FAR)), |memory| allowed_around(real, memory));
        (start, terms.constant(end - start, 64))
    });
    let offset = terms.with(Op::Subtract, address, start);
    let most = |term: Term| terms.span(term).last(64);
    if let (Some(offset), Some(length), Some(size)) = (most(offset), most(length), terms.as_constant(size))
        && offset + length <= size
    {
        return Vec::new();
    }
    let [wide_offset, wide_length, wide_size] =
        [offset, length, size].map(|term| terms.resize(term, Sign::Unsigned, 72));
    let end = terms.binary(Op::Add, wide_offset, wide_length);
    let excess = terms.binary(Op::Subtract, end, wide_size);
    let (is_just_after, is_just_before) =
        (terms.within(excess, 1, RED_ZONE), terms.within(offset, RED_ZONE.wrapping_neg(), RED_ZONE));
    let places =
        [terms.binary(Op::Or, is_just_after, is_just_before), terms.binary(Op::Less(Sign::Unsigned), wide_size, end)];
    let has_length = terms.differs(length, 0u8);
    places.map(|is_there| terms.binary(Op::And, is_there, has_length)).into()
}
