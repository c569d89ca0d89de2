//! Logs every instruction that runs, with the addresses that it uses, and on request the values.

use iced_x86::{Code, Instruction, InstructionInfoFactory, MemoryOperand, OpAccess, OpKind, Register};
use retake_process::remote::Registers;

use super::cache::{LEFT, LOG_END, SECOND_SPILL, SPILL};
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

/// What an instruction has found.
#[derive(Clone, Copy)]
pub struct Operands {
    /// The general registers, by DWARF's numbers.
    pub registers: [u64; 16],
    /// The six arithmetic flags, as `iced_x86::RflagsBits` numbers them.
    pub flags: u32,
    /// Its operand in memory, if `loaded_bytes` says that it has one.
    pub loaded: u64,
}

/// How much is logged of each instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// A [`Footprint`].
    Addresses,
    /// That, and its [`Operands`].
    Values,
}

const FIRST_REGISTER_WORD: u8 = 5;
const FLAGS_WORD: u8 = FIRST_REGISTER_WORD + 16;
const LOADED_WORD: u8 = FLAGS_WORD + 1;

impl Detail {
    pub(super) fn entry_bytes(self) -> u64 {
        8 * u64::from(if self == Self::Values { LOADED_WORD + 1 } else { FIRST_REGISTER_WORD })
    }
}

impl Operands {
    /// `word` reads the words of an entry of the log.
    pub(super) fn read(word: impl Fn(u8) -> u64) -> Self {
        /// Where `seto al` and `lahf` leave OF, SF, ZF, AF, CF and PF.
        const FLAG_BITS: [u32; 6] = [0, 15, 14, 12, 8, 10];
        let raw = word(FLAGS_WORD) as u32;
        Self {
            registers: std::array::from_fn(|number| word(FIRST_REGISTER_WORD + number as u8)),
            flags: FLAG_BITS.iter().enumerate().map(|(flag, bit)| (raw >> bit & 1) << flag).sum(),
            loaded: word(LOADED_WORD),
        }
    }

    /// How many bytes of `loaded` this instruction gets: 0 unless it always reads an operand of up to eight.
    pub fn loaded_bytes(instruction: &Instruction) -> usize {
        let size = instruction.memory_size().size();
        let Some(operand) = instruction.op_kinds().position(|kind| kind == OpKind::Memory) else { return 0 };
        let access = InstructionInfoFactory::new().info(instruction).op_access(operand as u32);
        let is_read = matches!(access, OpAccess::Read | OpAccess::ReadWrite | OpAccess::ReadCondWrite);
        let is_plain = !instruction.is_vsib() && instruction.op_mask() == Register::None;
        if is_read && is_plain && matches!(size, 1 | 2 | 4 | 8) { size } else { 0 }
    }
}

/// `mov [rdx + 8 * word], register`
fn put(code: &mut Emitter, word: u8, register: Register) {
    let number = register.number() as u8;
    code.raw(&[0x48 | (number >> 3) << 2, 0x89, 0x82 | (number & 7) << 3, 8 * word, 0, 0, 0]);
}

/// It starts with the operand's address in rcx, and leaves rcx changed.
fn emit_operands(code: &mut Emitter, instruction: &Instruction) {
    let load: &[u8] = match Operands::loaded_bytes(instruction) {
        1 => &[0x0f, 0xb6, 0x09],
        2 => &[0x0f, 0xb7, 0x09],
        4 => &[0x8b, 0x09],
        8 => &[0x48, 0x8b, 0x09],
        _ => &[],
    };
    if !load.is_empty() {
        match instruction.segment_prefix() {
            Register::FS => code.raw(&[0x64]),
            Register::GS => code.raw(&[0x65]),
            _ => {}
        }
        code.raw(load);
        put(code, LOADED_WORD, Register::RCX);
    }
    for register in (0..16).map(|number| Register::RAX + number) {
        let word = FIRST_REGISTER_WORD + Registers::number(register).unwrap_or(0) as u8;
        if matches!(register, Register::RCX | Register::RDX) {
            code.load(Register::RCX, if register == Register::RCX { SPILL } else { SECOND_SPILL });
            put(code, word, Register::RCX);
        } else {
            put(code, word, register);
        }
    }
    // mov rcx, rax; lahf; seto al
    code.raw(&[0x48, 0x89, 0xc1, 0x9f, 0x0f, 0x90, 0xc0]);
    put(code, FLAGS_WORD, Register::RAX);
    // mov rax, rcx
    code.raw(&[0x48, 0x89, 0xc8]);
}

/// Writes the words of a footprint in their order, but for the position has `LEFT` less the place in the trace.
pub(super) fn emit(code: &mut Emitter, instruction: &Instruction, index: u8, detail: Detail) {
    let is_string = instruction.is_string_instruction();
    let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    code.store(SPILL, Register::RCX);
    code.store(SECOND_SPILL, Register::RDX);
    if instruction.is_ip_rel_memory_operand() {
        code.constant(Register::RCX, instruction.ip_rel_memory_address());
    } else if has_operand && (instruction.memory_base(), instruction.memory_index()) == (Register::None, Register::None)
    {
        code.constant(Register::RCX, instruction.memory_displacement64());
    } else if has_operand && !instruction.is_vsib() {
        let (base, index, scale) =
            (instruction.memory_base(), instruction.memory_index(), instruction.memory_index_scale());
        let operand = MemoryOperand::with_base_index_scale_displ_size(
            base,
            index,
            scale,
            instruction.memory_displacement64() as i64,
            8,
        );
        // Whatever the instruction can address, `lea` can.
        _ = Instruction::with2(Code::Lea_r64_m, Register::RCX, operand).ok().and_then(|load| code.encode(&load));
    }
    code.load(Register::RDX, LOG_END);
    put(code, 2, if is_string { Register::RSI } else { Register::RCX });
    put(code, 3, if is_string { Register::RDI } else { Register::RSP });
    if detail == Detail::Values {
        emit_operands(code, instruction);
    }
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
    // lea rdx, [rdx + the size of an entry]
    code.raw(&[0x48, 0x8d, 0x92, detail.entry_bytes() as u8, 0, 0, 0]);
    code.store(LOG_END, Register::RDX);
    code.load(Register::RDX, SECOND_SPILL);
    code.load(Register::RCX, SPILL);
}
