//! Walks along a trace. An instruction that touches no formula only clears what it writes; a plain copy moves formulas;
//! any other is lifted and interpreted.

mod doubts;
mod inputs;
mod library;
mod memory;
mod questions;
mod run;
mod site;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use doubts::{Doubts, Subject};
use iced_x86::OpKind;
use inputs::Inputs;
use library::{Call, Function};
pub use questions::{Kind, Question};
use retake_agent::protocol::Registers;
use retake_process::remote::{self, AddressSpace, Memory};
use retake_trace::flow::action::{Action, Place};
use retake_trace::step::{Event, Footprint, Operands};
use retake_trace::timeline::Timeline;
pub use run::{Run, Scope};
use rustc_hash::{FxHashMap, FxHashSet};
use site::{Owner, Purpose, Site};

use crate::formula::Term;
use crate::machine::{Byte, Lifter, State, interpret, join};

/// The walk ends here, which is at some tens of megabytes.
const MOST_TERMS: usize = 400_000;

/// A truth that keeps another input on the traced path.
#[derive(Clone, Copy)]
pub struct Constraint {
    pub truth: Term,
    /// Whether it only keeps an address where it was. A path often survives without that.
    pub is_pin: bool,
}

struct Walk<'a> {
    lifter: &'a mut Lifter,
    space: &'a AddressSpace,
    has_asan: bool,
    sites: FxHashMap<u64, Rc<Site>>,
    state: State,
    inputs: Inputs,
    constraints: Vec<Constraint>,
    constrained: FxHashSet<Term>,
    doubts: Doubts,
    first_doubted: u64,
    taken: BTreeSet<(u64, u64)>,
    /// The blocks whose sizes depend on the input, by their starts.
    blocks: BTreeMap<u64, Term>,
    /// The modelled function that the next instruction is the first of, and the call of one that is running.
    entering: Option<Function>,
    call: Option<Call>,
    /// The position of the instruction that is being taken.
    position: u64,
    next_position: u64,
    /// The program's latest instruction, but for the jumps of its PLT.
    address: u64,
    /// See `Doubt::block`.
    block: u64,
    /// How many of the program's instructions have run, and how many have been interpreted.
    counts: [u64; 2],
}

impl<'a> Walk<'a> {
    fn new(lifter: &'a mut Lifter, space: &'a AddressSpace, position: u64, first_doubted: u64) -> Self {
        let (sites, state, inputs, constraints, constrained, doubts, taken, blocks) = Default::default();
        let (entering, call, address, block, counts) = Default::default();
        let (has_asan, next_position) = (space.has_asan(), position);
        Self {
            lifter,
            space,
            has_asan,
            sites,
            state,
            inputs,
            constraints,
            constrained,
            doubts,
            first_doubted,
            taken,
            blocks,
            entering,
            call,
            position,
            next_position,
            address,
            block,
            counts,
        }
    }

    /// Only the program's own instructions count. How many a sanitizer needs depends on such things as process ids.
    fn cost(&self) -> u64 {
        const PER_RUN: u64 = 10_000_000;
        const PER_SITE: u64 = 8000;
        const PER_INSTRUCTION: u64 = 50;
        const PER_INTERPRETED: u64 = 800;
        let sites = self.sites.values().filter(|site| site.owner == Owner::Program).count() as u64;
        PER_RUN + PER_SITE * sites + PER_INSTRUCTION * self.counts[0] + PER_INTERPRETED * self.counts[1]
    }

    /// Takes in a stretch of the timeline. Returns whether there is room for more.
    fn take(&mut self, timeline: &Timeline, footprints: &[Footprint], operands: &[Operands]) -> bool {
        let memory = timeline.tracee().memory();
        for (footprint, operands) in footprints.iter().zip(operands) {
            if footprint.position > self.next_position {
                self.effects(timeline, footprint.position);
            }
            (self.position, self.next_position) = (footprint.position, footprint.position + 1);
            let site = self
                .sites
                .entry(footprint.address)
                .or_insert_with(|| Rc::new(Site::at(footprint.address, self.space, memory)));
            let site = site.clone();
            self.follow_calls(&site, operands, memory);
            self.instruction(&site, footprint, operands, memory);
        }
        self.state.terms.count() < MOST_TERMS
    }

    fn effects(&mut self, timeline: &Timeline, end: u64) {
        for (_, effect) in timeline.effects(self.next_position..end) {
            effect.writes.iter().for_each(|(address, bytes)| self.state.clear_memory(*address, bytes.len()));
            if matches!(effect.event, Event::Syscall(_) | Event::Instruction) {
                self.state.masks[0] = 0;
            }
            self.inputs.deliver(effect, timeline.tracee(), &mut self.state);
        }
    }

    fn follow_calls(&mut self, site: &Site, operands: &Operands, memory: Memory) {
        if let Some(call) = self.call.take_if(|call| operands.registers[Registers::RSP] > call.stack) {
            self.leave(call, operands, memory);
        }
        if let Some(function) = std::mem::replace(&mut self.entering, site.enters).filter(|_| self.call.is_none()) {
            self.enter(function, operands);
        }
        let is_in_plt = site.instruction.is_jmp_near_indirect() && site.enters.is_some();
        if site.owner == Owner::Program && !is_in_plt && site.instruction.mnemonic() != iced_x86::Mnemonic::Endbr64 {
            self.address = site.instruction.ip();
            self.counts[0] += 1;
        }
        if site.counts_block {
            self.block = site.instruction.next_ip();
        }
    }

    /// Whether what this instruction works out can matter to the program.
    fn computes(&self, site: &Site) -> bool {
        site.owner != Owner::Tool && self.call.is_none()
    }

    /// From here on, the term must have its traced value.
    fn constrain(&mut self, term: Term, is_pin: bool) {
        let truth = self.state.terms.as_traced(term);
        if self.state.terms.as_constant(truth).is_none() && self.constrained.insert(truth) {
            self.constraints.push(Constraint { truth, is_pin });
        }
    }

    fn instruction(&mut self, site: &Site, footprint: &Footprint, operands: &Operands, memory: Memory) {
        let mut buffer = [None; 64];
        let operand = &mut buffer[..site.operand_bytes];
        let has_formula = !operand.is_empty() && self.access(site, footprint, operands, memory, operand);
        match site.action {
            Action::Copy { from, to } => self.copy(from, to, footprint, &mut buffer),
            Action::String { has_source, bytes, repeats } => {
                /// A longer one is hardly a copy of the input.
                const LONGEST: u64 = 1 << 20;
                let length = bytes.saturating_mul(if repeats { footprint.count } else { 1 }).min(LONGEST) as usize;
                if has_source && self.state.has_formula_in(footprint.operand, length) {
                    let mut bytes = vec![None; length];
                    self.state.read_memory(footprint.operand, &mut bytes);
                    self.state.write_memory(footprint.stack, &bytes);
                } else {
                    self.state.clear_memory(footprint.stack, length);
                }
            }
            Action::Nothing if site.instruction.is_jmp_near_indirect() || site.instruction.is_call_near_indirect() => {
                self.jump_indirectly(site, operands, operand)
            }
            Action::Nothing => {}
            Action::Compute { .. } | Action::Branch { .. } => {
                let reads_formula =
                    has_formula || site.reads.iter().any(|&(number, mask)| self.state.masks[number] & mask != 0);
                if !(reads_formula && self.computes(site) && self.compute(site, footprint, operands, operand)) {
                    site.writes.iter().for_each(|&(number, mask)| self.state.masks[number] &= !mask);
                    if matches!(&site.action, Action::Compute { writes, .. } if writes.iter().any(|place| matches!(place, Place::Operand(_))))
                    {
                        self.state.clear_memory(footprint.operand, site.operand_bytes);
                    }
                }
            }
        }
    }

    /// `bytes` hold the operand in memory.
    fn copy(&mut self, from: Place, to: Place, footprint: &Footprint, bytes: &mut [Byte; 64]) {
        let on_stack = |offset: i64| footprint.stack.wrapping_add_signed(offset);
        if matches!(to, Place::Operand(_)) {
            bytes.fill(None);
        }
        match from {
            Place::Register { number, .. } if self.state.masks[number] == 0 => {}
            Place::Register { number, offset, bytes: count } => {
                self.state.read_register(number, offset, &mut bytes[..count])
            }
            Place::Stack(offset) => self.state.read_memory(on_stack(offset), &mut bytes[..8]),
            Place::Operand(_) | Place::Address => {}
        }
        match to {
            Place::Register { number, offset, bytes: count } => {
                self.state.write_register(number, offset, &bytes[..count])
            }
            Place::Operand(count) => self.state.write_memory(footprint.operand, &bytes[..count]),
            Place::Stack(offset) => self.state.write_memory(on_stack(offset), &bytes[..8]),
            Place::Address => {}
        }
    }

    /// Returns false if the instruction is not modelled.
    fn compute(&mut self, site: &Site, footprint: &Footprint, operands: &Operands, operand: &mut [Byte]) -> bool {
        let is_vector = |&(number, _): &(usize, u64)| (16..48).contains(&number);
        if site.purpose == Purpose::AccessCheck
            || (site.owner == Owner::Libc && site.reads.iter().chain(&site.writes).any(is_vector))
        {
            return false;
        }
        let Some(lifted) = site.lifted.get_or_init(|| self.lifter.lift(&site.bytes)) else { return false };
        self.state.complete(&mut operand[..site.loaded_bytes], operands.loaded);
        let shown = interpret(&mut self.state, lifted, operands, operand, footprint.operand);
        self.counts[1] += 1;
        let is_programs = site.owner == Owner::Program;
        if let Some(divisor) = shown.divisor.filter(|_| is_programs) {
            self.doubt(Subject::Divisor(divisor));
        }
        if let (Action::Branch { .. }, Some(jumps)) = (&site.action, shown.jumps) {
            let mut ways = [site.instruction.next_ip(), site.instruction.near_branch_target()];
            ways.rotate_left(self.state.terms[jumps].value as usize);
            if site.purpose == Purpose::IndexCheck {
                self.doubt(Subject::IndexCheck(jumps));
                return true;
            }
            if is_programs {
                self.doubt(Subject::Branch(jumps, ways[1]));
                self.taken.insert((self.address, ways[0]));
            }
            self.constrain(jumps, false);
        }
        true
    }

    fn jump_indirectly(&mut self, site: &Site, operands: &Operands, operand: &mut [Byte]) {
        let register = remote::Registers::number(site.instruction.op0_register());
        let target = match (site.instruction.op0_kind(), register) {
            (OpKind::Register, Some(number)) if self.state.masks[number] != 0 => {
                Some(self.state.general(number, operands))
            }
            _ => join(&mut self.state.terms, operand)
                .filter(|&target| self.state.terms[target].value == operands.loaded.into()),
        };
        let Some(target) = target.filter(|_| self.computes(site)) else { return };
        if site.owner == Owner::Program {
            self.doubt(Subject::Target(target));
            self.taken.insert((self.address, self.state.terms[target].value as u64));
        }
        self.constrain(target, false);
    }
}
