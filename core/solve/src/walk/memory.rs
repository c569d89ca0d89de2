//! An instruction's operand in memory, whose address may depend on the input too.

use iced_x86::Register;
use retake_agent::protocol::shadow_of;
use retake_process::remote::{Memory, Registers};
use retake_trace::step::{Footprint, Operands};

use super::Walk;
use super::site::{Owner, Site};
use crate::formula::{Op, Sign, Table, Term};
use crate::machine::{Byte, split};

/// One for each value of a byte.
const MOST_ENTRIES: u64 = 256;
const WIDEST_STRIDE: u64 = 64;

impl Walk<'_> {
    /// `None` unless it depends on the input, and matters.
    fn address_of(&mut self, site: &Site, footprint: &Footprint, operands: &Operands) -> Option<Term> {
        let is_asans = self.has_asan && (shadow_of(0)..shadow_of(1 << 47)).contains(&footprint.operand);
        let instruction = &site.instruction;
        if site.addressing.iter().all(|&number| self.state.masks[number] == 0)
            || is_asans
            || !self.computes(site)
            || instruction.segment_prefix() != Register::None
        {
            return None;
        }
        let mut address = self.state.terms.constant(instruction.memory_displacement64(), 64);
        for (register, scale) in
            [(instruction.memory_base(), 1), (instruction.memory_index(), instruction.memory_index_scale())]
        {
            if let Some(number) = Registers::number(register) {
                let value = self.state.general(number, operands);
                let scaled = self.state.terms.with(Op::Multiply, value, scale);
                address = self.state.terms.binary(Op::Add, address, scaled);
            }
        }
        let node = self.state.terms[address];
        (node.op != Op::Constant && node.value == footprint.operand.into()).then_some(address)
    }

    /// Fills in the formulas of the operand's bytes, and returns whether there are any.
    pub(super) fn access(
        &mut self,
        site: &Site,
        footprint: &Footprint,
        operands: &Operands,
        memory: Memory,
        bytes: &mut [Byte],
    ) -> bool {
        let address = self.address_of(site, footprint, operands);
        if site.owner == Owner::Program
            && self.call.is_none()
            && (address.is_some() || self.block_around(footprint.operand).is_some())
        {
            let address = address.unwrap_or_else(|| self.state.terms.constant(footprint.operand, 64));
            let length = self.state.terms.constant(bytes.len() as u64, 64);
            self.doubt_access(address, length, 0);
        }
        if let Some(address) = address {
            if let Some(entry) = self.lookup(address, site.loaded_bytes, operands.loaded, memory) {
                split(entry, bytes);
                return true;
            }
            self.constrain(address, true);
        }
        self.state.read_memory(footprint.operand, bytes);
        bytes.iter().any(Option::is_some)
    }

    /// The formula for a load of `size` bytes from a small table of constants, if it is that.
    fn lookup(&mut self, address: Term, size: usize, loaded: u64, memory: Memory) -> Option<Term> {
        let (span, real) = (self.state.terms.span(address), self.state.terms[address].value as u64);
        let stride =
            Some(span.stride as u64).filter(|&stride| size > 0 && (size as u64..=WIDEST_STRIDE).contains(&stride))?;
        let mapping = self.space.mapping_at(real)?;
        let is_bounded = span.steps < MOST_ENTRIES.into();
        // Where only a branch bounds the index, as with a `switch`, the entries around the loaded one will do.
        let (before, count) = match () {
            _ if is_bounded => (real.wrapping_sub(span.first as u64) / stride, span.steps as u64 + 1),
            _ if mapping.allows(libc::PROT_WRITE) => return None,
            _ => (MOST_ENTRIES / 2, MOST_ENTRIES),
        };
        let kept = before.min((real - mapping.addresses.start) / stride);
        let (start, length) = (real - kept * stride, (count.checked_sub(before)? + kept) * stride);
        if self.state.has_formula_in(start, length as usize) {
            return None;
        }
        let entry =
            |bytes: &[u8]| Some(bytes.get(..size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
        let entries: Vec<_> = memory.read(start, length as usize).chunks(stride as usize).map_while(entry).collect();
        if entries.get(kept as usize) != Some(&loaded) {
            return None;
        }
        let terms = &mut self.state.terms;
        let is_inside = terms.within(address, start.into(), (entries.len() as u64 * stride).into());
        let offset = terms.with(Op::Subtract, address, start);
        let offset = terms.resize(offset, Sign::Unsigned, 32);
        let is_whole = is_bounded && entries.len() as u64 == count;
        let entry = terms.lookup(Table { stride, bits: 8 * size as u32, entries }, offset);
        if !is_whole {
            self.constrain(is_inside, true);
        }
        Some(entry)
    }
}
