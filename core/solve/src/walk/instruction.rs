//! Takes one instruction. One that touches no formula only clears what it writes, a plain copy moves formulas, and any
//! other is lifted and interpreted.

use iced_x86::OpKind;
use retake_process::remote::{self, Memory};
use retake_trace::flow::action::{Action, Place};
use retake_trace::step::{Footprint, Operands};

use super::Walk;
use super::doubts::Subject;
use super::site::{Owner, Purpose, Site};
use crate::machine::{Byte, interpret, join};

impl Walk<'_> {
    pub(super) fn instruction(&mut self, site: &Site, footprint: &Footprint, operands: &Operands, memory: Memory) {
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
        self.interpreted += 1;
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
