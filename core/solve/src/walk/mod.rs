//! Walks along a trace, and gathers its formulas, its constraints, and what could be asked of it.

mod doubts;
mod inputs;
mod instruction;
mod library;
mod memory;
mod questions;
mod run;
mod site;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use doubts::Doubts;
use inputs::Inputs;
use library::{Call, Function};
pub use questions::{Kind, Question};
use retake_agent::protocol::Registers;
use retake_process::remote::{AddressSpace, Memory};
use retake_trace::step::{Event, Footprint, Operands};
use retake_trace::timeline::Timeline;
pub use run::{Run, Scope};
use rustc_hash::{FxHashMap, FxHashSet};
use site::{Owner, Site};

use crate::formula::Term;
use crate::machine::{Lifter, State};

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
    /// How many of the program's instructions have run.
    executed: u64,
    /// How many instructions have been interpreted.
    interpreted: u64,
}

impl<'a> Walk<'a> {
    fn new(lifter: &'a mut Lifter, space: &'a AddressSpace, position: u64, first_doubted: u64) -> Self {
        let (sites, state, inputs, constraints, constrained, doubts, taken, blocks) = Default::default();
        let (entering, call, address, block, executed, interpreted) = Default::default();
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
            executed,
            interpreted,
        }
    }

    /// Only the program's own instructions count. How many a sanitizer needs depends on such things as process ids.
    fn cost(&self) -> u64 {
        const PER_RUN: u64 = 10_000_000;
        const PER_SITE: u64 = 8000;
        const PER_INSTRUCTION: u64 = 50;
        const PER_INTERPRETED: u64 = 800;
        let sites = self.sites.values().filter(|site| site.owner == Owner::Program).count() as u64;
        PER_RUN + PER_SITE * sites + PER_INSTRUCTION * self.executed + PER_INTERPRETED * self.interpreted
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
            self.executed += 1;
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
}
