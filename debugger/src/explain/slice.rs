//! The part of the data flow that leads to some values, by source lines, with the checks on the way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use iced_x86::Mnemonic;
use retake_process::remote::AddressSpace;
use retake_program::code::decode;
use retake_trace::flow::{Decision, Deed, Flow, Id, Node, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::view::{Line, line_at};

const MOST_VALUES: usize = 2_000_000;
const MOST_DECISIONS: usize = 200_000;
/// A pointer that an index is added to is seldom what is out of range.
const DISTANCE_OF_BASE: u32 = 2;

/// What a line has to do with the crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It makes the bad value, or one that this is made from.
    Value,
    /// It allocates the block, or works out its size.
    Size,
    /// It tests one of those values.
    Check,
    /// It makes what a check compares the value with.
    Bound,
    /// It decides which way a size is worked out.
    Choice,
}

/// All that one line does for the crash.
#[derive(Clone, Copy)]
pub struct Link {
    pub part: Part,
    /// Its nearest deed.
    pub node: Node,
    pub position: u64,
    pub address: u64,
    /// How many lines lie between it and the crash.
    pub distance: u32,
    /// How often that instruction takes part.
    pub turns: u64,
    /// Whether it does arithmetic, and does not only pass a value on.
    pub computes: bool,
}

pub struct Slice<'a> {
    flow: &'a Flow,
    space: &'a AddressSpace,
    /// `None` for a prologue, which only passes arguments on.
    lines: FxHashMap<u64, Option<Line>>,
    distances: FxHashMap<Id, u32>,
    /// The values that only the size of the block is made from.
    of_size: FxHashSet<Id>,
    by_line: FxHashMap<(Line, bool), usize>,
    pub links: Vec<Link>,
    /// The bytes from outside that the bad value itself is made from, the nearest first.
    pub sources: Vec<Source>,
    /// Those that only the size of its block, or the bound of a check, is made from.
    pub further_sources: Vec<Source>,
}

impl<'a> Slice<'a> {
    /// `roots` are used by the instruction at `address`.
    pub fn of(flow: &'a Flow, space: &'a AddressSpace, roots: &[Id], address: u64) -> Self {
        let (lines, distances, of_size, by_line, links, sources, further_sources) = Default::default();
        let mut slice = Self { flow, space, lines, distances, of_size, by_line, links, sources, further_sources };
        let line = slice.line(address);
        let has_index = roots.iter().any(|&id| !flow.is_pointer(id));
        let distance = |id| if has_index && flow.is_pointer(id) { DISTANCE_OF_BASE } else { 0 };
        slice.spread(roots.iter().map(|&id| (id, distance(id))).collect(), line, Part::Value);
        slice.add_checks();
        slice.add_choices();
        slice
    }

    /// The position and the address of every instruction of the user's that takes part.
    pub fn deeds(&self) -> impl Iterator<Item = (u64, u64)> {
        let nodes = self.distances.keys().filter_map(|&id| self.flow.node(id));
        nodes.filter(|node| node.deed != Deed::Inner).map(|node| self.flow.place(node))
    }

    fn line(&mut self, address: u64) -> Option<Line> {
        let space = self.space;
        *self.lines.entry(address).or_insert_with(|| {
            let loaded = space.module_at(address)?;
            let function = loaded.function_at(address)?;
            let body = loaded.module.debug_info()?.line_table().prologue_end(function);
            let is_prologue = function
                .entry()
                .zip(body)
                .is_some_and(|(entry, body)| (entry..body).contains(&loaded.file_address(address)));
            line_at(space, address).filter(|line| line.number != 0 && !is_prologue)
        })
    }

    fn link(&mut self, line: Line, link: Link) {
        let index =
            *self.by_line.entry((line, matches!(link.part, Part::Check | Part::Choice))).or_insert(self.links.len());
        let Some(known) = self.links.get_mut(index) else { return self.links.push(link) };
        known.turns += u64::from(known.address == link.address);
        known.computes |= link.computes;
        // A variable says more than the register that it has been computed in.
        if known.node.deed == Deed::Computed
            && link.node.deed != Deed::Computed
            && !matches!(link.part, Part::Check | Part::Choice)
        {
            *known = Link { distance: known.distance, computes: known.computes, ..link };
        }
    }

    /// Visits all that some values are made from, the nearest first, and among those the latest.
    fn spread(&mut self, roots: Vec<(Id, u32)>, line: Option<Line>, part: Part) {
        let mut pending: BinaryHeap<_> =
            roots.iter().enumerate().map(|(index, &(id, distance))| (Reverse(distance), id, index)).collect();
        let mut contexts = vec![(line, part); roots.len()];
        while let Some((Reverse(mut distance), id, context)) = pending.pop() {
            if self.distances.len() > MOST_VALUES || self.distances.contains_key(&id) {
                continue;
            }
            self.distances.insert(id, distance);
            let (mut line, mut part) = contexts[context];
            self.of_size.extend((part == Part::Size).then_some(id));
            let sources = if part == Part::Value { &mut self.sources } else { &mut self.further_sources };
            sources.extend(self.flow.source(id));
            let Some(&node) = self.flow.node(id) else { continue };
            let (position, address) = self.flow.place(&node);
            if let Some(own) = self.line(address).filter(|_| node.deed != Deed::Inner) {
                if node.deed == Deed::Allocated && part == Part::Value {
                    // However far the pointer has travelled, its block's size is half of any overflow.
                    (part, distance) = (Part::Size, 0);
                }
                let computes = node.is_arithmetic && node.inputs().next().is_some();
                self.link(own, Link { part, node, position, address, distance, turns: 1, computes });
                // A line that only passes a value on brings it no further.
                distance += u32::from(computes && line.replace(own) != Some(own));
            }
            contexts.push((line, part));
            let has_index = node.inputs().any(|input| !self.flow.is_pointer(input));
            for input in node.inputs() {
                let is_base = has_index && self.flow.is_pointer(input) && node.deed != Deed::Allocated;
                pending.push((
                    Reverse(distance + if is_base { DISTANCE_OF_BASE } else { 0 }),
                    input,
                    contexts.len() - 1,
                ));
            }
        }
    }

    /// The values that a comparison's line has started from.
    fn operands(&mut self, id: Id, line: Line, depth: u32, found: &mut Vec<Id>) {
        const DEEPEST: u32 = 6;
        let node = self.flow.node(id).copied().filter(|_| depth < DEEPEST && !self.distances.contains_key(&id));
        // A test may be in a small function, whose result the branch goes by.
        let is_within = |node: &Node| match node.deed {
            Deed::Computed | Deed::Stored => self.line(self.flow.place(node).1) == Some(line) || node.is_truth,
            deed => deed == Deed::Inner,
        };
        match node.filter(is_within) {
            Some(node) => {
                let line = self.line(self.flow.place(&node).1).unwrap_or(line);
                node.inputs().for_each(|input| self.operands(input, line, depth + 1, found));
            }
            None => found.push(id),
        }
    }

    /// The last decisions before the allocation, in each function that works out the size of the block.
    fn add_choices(&mut self) {
        const DECISIONS: usize = 3;
        const NEAR: usize = 50;
        let (flow, space) = (self.flow, self.space);
        let function = |address| space.module_at(address)?.function_at(address)?.entry();
        let is_size = |link: &&Link| link.part == Part::Size && (link.computes || link.node.inputs().next().is_none());
        let mut sizes: Vec<_> = self.links.iter().filter(is_size).copied().collect();
        sizes.dedup_by_key(|link| function(link.address));
        let place = |decision: &Decision| flow.node(decision.on).map(|node| (*node, flow.place(node)));
        let allocation = self.links.iter().find(|link| link.part == Part::Size && link.node.deed == Deed::Allocated);
        let Some(allocated) = allocation.map(|link| link.position) else { return };
        for size in sizes.into_iter().take(DECISIONS) {
            let before =
                flow.decisions.iter().rev().filter_map(place).skip_while(|(_, (position, _))| *position > allocated);
            let own = before.take(NEAR).filter(|(_, (_, address))| function(*address) == function(size.address));
            for (distance, (node, (position, address))) in (0..).zip(own.take(DECISIONS)) {
                let Some(line) = self.line(address) else { continue };
                self.link(
                    line,
                    Link { part: Part::Choice, node, position, address, distance, turns: 1, computes: true },
                );
            }
        }
    }

    fn compares_with_zero(&self, address: u64) -> bool {
        let code =
            self.space.module_at(address).and_then(|loaded| loaded.module.bytes_at(loaded.file_address(address)));
        code.and_then(|code| decode(code, address).next()).is_some_and(|found| match found.mnemonic() {
            Mnemonic::Test => found.op0_register() == found.op1_register(),
            _ => found.try_immediate(1).is_ok_and(|constant| constant == 0),
        })
    }

    /// For each line that tests a value of the slice, its last such test.
    fn add_checks(&mut self) {
        let (mut operands, mut bounds) = (Vec::new(), Vec::new());
        for decision in self.flow.decisions.iter().rev().take(MOST_DECISIONS) {
            let Some(&node) = self.flow.node(decision.on) else { continue };
            let (position, address) = self.flow.place(&node);
            let Some(line) = self.line(address).filter(|&line| !self.by_line.contains_key(&(line, true))) else {
                continue;
            };
            operands.clear();
            self.operands(decision.on, line, 0, &mut operands);
            // Every loop over the block tests its size, so a test of the bad value itself says more.
            let distance = |id: &Id| Some(self.distances.get(id)? + u32::from(self.of_size.contains(id)));
            let nearest = operands.iter().filter_map(|id| Some((distance(id)?, *id))).min();
            let Some((distance, tested)) = nearest else { continue };
            // Whether a pointer is NULL, or a number zero, has no bearing on how far it reaches.
            let is_zero_test = decision.is_equality && self.compares_with_zero(address);
            let computes = operands.len() > 1 || !(is_zero_test || self.flow.is_pointer(tested));
            self.link(line, Link { part: Part::Check, node, position, address, distance, turns: 1, computes });
            bounds.extend(
                operands.iter().filter(|id| !self.distances.contains_key(id)).map(|&id| (id, distance + 1, line)),
            );
        }
        bounds.sort_by_key(|&(_, distance, _)| distance);
        for (id, distance, line) in bounds {
            self.spread(vec![(id, distance)], Some(line), Part::Bound);
        }
    }
}
