//! Takes back one instruction in place, which is far quicker than running up to it again.

use iced_x86::{FlowControl, Mnemonic};
use retake_process::Result;
use retake_process::remote::Registers;

use super::access::{MemoryAccess, accesses, is_plain};
use super::{Stepper, Tracee, Watch};

/// What it takes to undo one instruction.
pub struct Undo {
    /// As they were before it.
    pub registers: Registers,
    extended_state: Option<Vec<u8>>,
    overwritten: Vec<(u64, Vec<u8>)>,
    accesses: Vec<MemoryAccess>,
}

impl Stepper {
    /// What it takes to undo the tracee's next instruction. `None` where that is not known for sure.
    pub fn prepare_undo(&mut self, tracee: &Tracee) -> Result<Option<Undo>> {
        self.cache.prepare_for(tracee)?;
        let registers = tracee.registers;
        let decoded = self.cache.decode(tracee, registers.rip).filter(|_| !self.cache.vdso.contains(&registers.rip));
        let Some((instruction, _)) = decoded else { return Ok(None) };
        let is_known = instruction.mnemonic() != Mnemonic::Syscall
            && instruction.flow_control() != FlowControl::Interrupt
            && !instruction.is_string_instruction();
        let Some(accesses) = accesses(&instruction, registers).filter(|_| is_known) else { return Ok(None) };
        let written = accesses.iter().filter(|access| access.writes).map(|access| &access.addresses);
        let overwritten = written
            .map(|range| (range.start, tracee.memory().read(range.start, (range.end - range.start) as usize)))
            .collect();
        let extended_state = (!is_plain(&instruction)).then(|| tracee.extended_state()).transpose()?;
        Ok(Some(Undo { registers, extended_state, overwritten, accesses }))
    }
}

impl Undo {
    /// The first of the watches that the instruction touches.
    pub fn hits(&self, watches: &[Watch]) -> Option<Watch> {
        watches.iter().copied().find(|watch| self.accesses.iter().any(|access| access.hits(watch)))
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
