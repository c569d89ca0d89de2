//! Logs every instruction that runs, with the addresses that it uses.

use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};

use super::cache::{FOOTPRINT_BYTES, LEFT, LOG_END, SECOND_SPILL, SPILL};
use super::emit::Emitter;

/// One instruction that has run.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// When.
    pub position: u64,
    /// Its own address.
    pub address: u64,
    /// That of its operand in memory, without any segment's base. For a string instruction, rsi.
    pub operand: u64,
    /// The stack pointer before it. For a string instruction, rdi.
    pub stack: u64,
    /// For a string instruction, rcx.
    pub count: u64,
}

/// Writes the words of a footprint in their order, but for the position has `LEFT` less the place in the trace.
pub(super) fn emit(code: &mut Emitter, instruction: &Instruction, index: u8) {
    // mov [rdx + 8 * word], register
    let put = |code: &mut Emitter, word: u8, register: Register| {
        code.raw(&[0x48, 0x89, 0x42 | (register.number() as u8) << 3, 8 * word])
    };
    let is_string = instruction.is_string_instruction();
    code.store(SPILL, Register::RCX);
    code.store(SECOND_SPILL, Register::RDX);
    if instruction.is_ip_rel_memory_operand() {
        code.constant(Register::RCX, instruction.ip_rel_memory_address());
    } else if instruction.op_kinds().any(|kind| kind == OpKind::Memory) && !instruction.is_vsib() {
        let (base, index, scale) =
            (instruction.memory_base(), instruction.memory_index(), instruction.memory_index_scale());
        let operand = MemoryOperand::with_base_index_scale_displ_size(
            base,
            index,
            scale,
            instruction.memory_displacement64() as i64,
            8,
        );
        // What cannot be encoded leaves a wrong address, which only makes a value's origin unknown.
        _ = Instruction::with2(Code::Lea_r64_m, Register::RCX, operand).ok().and_then(|load| code.encode(&load));
    }
    code.load(Register::RDX, LOG_END);
    put(code, 2, if is_string { Register::RSI } else { Register::RCX });
    put(code, 3, if is_string { Register::RDI } else { Register::RSP });
    if is_string {
        code.load(Register::RCX, SPILL);
        put(code, 4, Register::RCX);
    }
    code.load(Register::RCX, LEFT);
    // lea rcx, [rcx - index]
    code.raw(&[0x48, 0x8d, 0x49, index.wrapping_neg()]);
    put(code, 0, Register::RCX);
    code.constant(Register::RCX, instruction.ip());
    put(code, 1, Register::RCX);
    // lea rdx, [rdx + FOOTPRINT_BYTES]
    code.raw(&[0x48, 0x8d, 0x52, FOOTPRINT_BYTES as u8]);
    code.store(LOG_END, Register::RDX);
    code.load(Register::RDX, SECOND_SPILL);
    code.load(Register::RCX, SPILL);
}
