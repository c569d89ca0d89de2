//! Takes back one instruction in place, which is far quicker than running up to it again.

use std::ops::Range;

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess};
use retake_process::Result;
use retake_process::remote::Registers;

use super::{Stepper, Tracee, Watch, WatchKind};

/// What it takes to undo one instruction.
pub struct Undo {
    /// As they were before it.
    pub registers: Registers,
    extended_state: Option<Vec<u8>>,
    overwritten: Vec<(u64, Vec<u8>)>,
    read: Vec<Range<u64>>,
}

impl Stepper {
    /// What it takes to undo the tracee's next instruction. `None` where that is not known for sure.
    pub fn prepare_undo(&mut self, tracee: &Tracee) -> Result<Option<Undo>> {
        self.cache.prepare_for(tracee)?;
        let registers = tracee.registers;
        let decoded = self.cache.decode(tracee, registers.rip).filter(|_| !self.cache.vdso.contains(&registers.rip));
        let Some((instruction, _)) = decoded else { return Ok(None) };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        // Bit tests address memory beyond their operand.
        if matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc)
            || instruction.flow_control() == FlowControl::Interrupt
        {
            return Ok(None);
        }
        let mut undo = Undo { registers, extended_state: None, overwritten: Vec::new(), read: Vec::new() };
        for used in info.used_memory() {
            let address = used.virtual_address(0, |register, _, _| registers.in_address(register));
            let size = used.memory_size().size();
            let Some(address) = address.filter(|_| size > 0) else { return Ok(None) };
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                undo.overwritten.push((address, tracee.memory().read(address, size)));
            }
            if !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite) {
                undo.read.push(address..address.saturating_add(size as u64));
            }
        }
        use iced_x86::CpuidFeature::*;
        let is_plain = |feature| {
            matches!(feature, INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | MULTIBYTENOP | CET_IBT)
        };
        if !instruction.cpuid_features().iter().copied().all(is_plain) {
            undo.extended_state = Some(tracee.extended_state()?);
        }
        Ok(Some(undo))
    }
}

impl Undo {
    /// The first of the watches that the instruction touches.
    pub fn hits(&self, watches: &[Watch]) -> Option<Watch> {
        let is_read = |watch: &Watch| self.read.iter().any(|range| watch.overlaps(range));
        let is_written =
            |watch: &Watch| self.overwritten.iter().any(|(at, bytes)| watch.overlaps(&(*at..at + bytes.len() as u64)));
        watches.iter().copied().find(|watch| {
            (watch.kind != WatchKind::Write && is_read(watch)) || (watch.kind != WatchKind::Read && is_written(watch))
        })
    }

    /// Takes a tracee that stands after the instruction to before it.
    pub fn apply(self, tracee: &mut Tracee) -> Result<()> {
        self.overwritten.iter().try_for_each(|(address, bytes)| tracee.write(*address, bytes))?;
        self.extended_state.iter().try_for_each(|state| tracee.set_extended_state(state))?;
        tracee.registers = self.registers;
        tracee.position -= 1;
        Ok(())
    }
}
