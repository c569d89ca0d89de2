//! Which memory an instruction uses.

use std::ops::Range;

use iced_x86::{CpuidFeature, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use retake_process::remote::Registers;

use super::{Stepper, Tracee, Watch, WatchKind};

/// Memory that one instruction uses.
#[derive(Clone, Debug)]
pub struct MemoryAccess {
    /// Where.
    pub addresses: Range<u64>,
    /// Whether it may read there.
    pub reads: bool,
    /// Whether it may write there.
    pub writes: bool,
}

impl MemoryAccess {
    /// Whether a watch stops at it.
    pub fn hits(&self, watch: &Watch) -> bool {
        watch.overlaps(&self.addresses)
            && ((self.reads && watch.kind != WatchKind::Write) || (self.writes && watch.kind != WatchKind::Read))
    }
}

/// `None` where that is not known for sure.
pub fn accesses(instruction: &Instruction, registers: Registers) -> Option<Vec<MemoryAccess>> {
    const DIRECTION_FLAG: u64 = 0x400;
    // A bit test with a register addresses memory beyond its operand.
    let is_bit_test = matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc);
    if is_bit_test && instruction.op0_kind() == OpKind::Memory && instruction.op1_kind() == OpKind::Register {
        return None;
    }
    let is_repeated =
        instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let mut factory = InstructionInfoFactory::new();
    let each = factory.info(instruction).used_memory().iter().map(|used| {
        let address = used.virtual_address(0, |register, _, _| registers.in_address(register))?;
        let one = Some(if is_repeated { instruction.memory_size() } else { used.memory_size() }.size() as u64);
        let one = one.filter(|&size| size > 0)?;
        let size = if is_repeated { one.saturating_mul(registers.rcx) } else { one };
        let goes_down = is_repeated && registers.eflags & DIRECTION_FLAG != 0;
        let start = if goes_down { address.saturating_add(one).saturating_sub(size) } else { address };
        Some(MemoryAccess {
            addresses: start..start.saturating_add(size),
            reads: !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite),
            writes: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
        })
    });
    each.collect()
}

/// Whether it leaves alone all but the general registers and the flags.
pub(crate) fn is_plain(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    let is_basic = |feature: &CpuidFeature| {
        matches!(feature, INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | MULTIBYTENOP | CET_IBT)
    };
    instruction.cpuid_features().iter().all(is_basic)
}

impl Stepper {
    /// Those of the instruction at an address, with the tracee's present registers.
    pub(crate) fn accesses_at(&mut self, tracee: &Tracee, address: u64) -> Option<Vec<MemoryAccess>> {
        accesses(&self.cache.decode(tracee, address)?.0, tracee.registers)
    }
}
