//! Instructions in a tracee: what they call, and which values they use.

use iced_x86::{Formatter, GasFormatter, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use retake_log::{Number, ScalarType};
use retake_process::remote::{AddressSpace, Registers};
use retake_program::FileAddr;
use retake_program::STACK_POINTER;
use retake_program::code::decode;
use retake_trace::step::{Tracee, accesses};

/// Somewhere that a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// By DWARF's number.
    Register(usize),
    Memory {
        address: u64,
        length: u64,
    },
}

impl Holder {
    pub fn bytes(self, tracee: &Tracee) -> Vec<u8> {
        match self {
            Self::Register(number) => tracee.registers.general()[number].to_le_bytes().into(),
            Self::Memory { address, length } => tracee.memory().read(address, length.min(64) as usize),
        }
    }

    /// `None` if it is too small for the type.
    pub fn decode(self, tracee: &Tracee, ty: &ScalarType) -> Option<Number> {
        self.bytes(tracee).get(..ty.bytes).map(|bytes| ty.decode(bytes))
    }
}

/// Where an instruction is about to leave its result.
pub fn result_holder(instruction: &Instruction, registers: Registers) -> Holder {
    let written = accesses(instruction, registers).into_iter().flatten().find(|access| access.writes);
    let register =
        Some(instruction.op0_register().full_register()).filter(|_| instruction.op0_kind() == OpKind::Register);
    match (written, register.and_then(Registers::number)) {
        (Some(access), _) => {
            Holder::Memory { address: access.addresses.start, length: access.addresses.count() as u64 }
        }
        (None, number) => Holder::Register(number.unwrap_or(0)),
    }
}

pub fn instruction_at(tracee: &Tracee, address: u64) -> Option<Instruction> {
    decode(&tracee.memory().read(address, 15), address).next()
}

/// The instructions of the function around `address`, the entry first.
pub fn function_around(tracee: &Tracee, space: &AddressSpace, address: u64) -> Option<Vec<Instruction>> {
    let loaded = space.module_at(address)?;
    let by_symbol = || {
        loaded.module.symbol_at(loaded.file_address(address)).map(|symbol| symbol.address..symbol.address + symbol.size)
    };
    let ranges =
        loaded.function_at(address).map(|function| function.ranges.clone()).or_else(|| Some(vec![by_symbol()?]))?;
    let read = |range: std::ops::Range<FileAddr>| {
        let start = loaded.placed(range.start);
        decode(&tracee.memory().read(start, (range.end - range.start).min(16 << 20) as usize), start)
            .collect::<Vec<_>>()
    };
    Some(ranges.into_iter().flat_map(read).collect())
}

/// `parse+12`
pub fn symbolic(space: &AddressSpace, address: u64) -> Option<String> {
    let loaded = space.module_at(address)?;
    let at = loaded.file_address(address);
    let exact = || loaded.module.symbols().iter().find(|symbol| symbol.address == at);
    let symbol = loaded.module.symbol_at(at).or_else(exact)?;
    Some(if at == symbol.address { symbol.name.clone() } else { format!("{}+{}", symbol.name, at - symbol.address) })
}

/// The function that a call reaches, also through the PLT or the GOT.
pub fn callee(tracee: &Tracee, space: &AddressSpace, call: &Instruction) -> Option<String> {
    // The loader may not have filled in the address yet.
    let imported = space.module_at(call.ip()).and_then(|loaded| {
        let at = loaded.file_address(call.ip());
        loaded.module.callee(&decode(loaded.module.bytes_at(at)?, at.0).next()?)
    });
    let plain = |name: &str| name.trim_start_matches("___interceptor_").trim_start_matches("__interceptor_").to_owned();
    if let Some(name) = imported {
        return Some(plain(name));
    }
    let through = |jump: &Instruction| {
        tracee.memory().word(jump.ip_rel_memory_address()).filter(|_| jump.is_ip_rel_memory_operand())
    };
    let target = if call.is_call_near() {
        call.near_branch_target()
    } else {
        through(call).filter(|_| call.is_call_near_indirect())?
    };
    let first = decode(&tracee.memory().read(target, 16), target).find(|found| found.mnemonic() != Mnemonic::Endbr64);
    let name = symbolic(
        space,
        first.filter(Instruction::is_jmp_near_indirect).and_then(|jump| through(&jump)).unwrap_or(target),
    )?;
    Some(plain(&name))
}

pub fn text(tracee: &Tracee, space: &AddressSpace, instruction: &Instruction) -> String {
    let mut formatter = GasFormatter::new();
    let mut text = String::new();
    formatter.options_mut().set_first_operand_char_index(7);
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_branch_leading_zeros(false);
    formatter.format(instruction, &mut text);
    let operand = if instruction.is_ip_rel_memory_operand() {
        instruction.ip_rel_memory_address()
    } else {
        instruction.near_branch_target()
    };
    let name = callee(tracee, space, instruction).or_else(|| symbolic(space, operand));
    text + &name.map(|name| format!(" <{name}>")).unwrap_or_default()
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// The registers from which an instruction forms the address that it accesses.
pub fn address_inputs(instruction: &Instruction) -> Vec<Holder> {
    let mut factory = InstructionInfoFactory::new();
    let registers = factory.info(instruction).used_memory().iter().flat_map(|used| [used.base(), used.index()]);
    registers.filter_map(Registers::number).filter(|&number| number != STACK_POINTER).map(Holder::Register).collect()
}

/// What an instruction computes its result from.
pub fn value_inputs(instruction: &Instruction, registers: Registers) -> Vec<Holder> {
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let mut addressing = address_inputs(instruction);
    let mut inputs = Vec::new();
    for number in info
        .used_registers()
        .iter()
        .filter(|used| reads(used.access()))
        .filter_map(|used| Registers::number(used.register()))
    {
        match addressing.iter().position(|&holder| holder == Holder::Register(number)) {
            Some(index) => _ = addressing.swap_remove(index),
            None if number == STACK_POINTER => {}
            None => inputs.push(Holder::Register(number)),
        }
    }
    inputs.extend(info.used_memory().iter().filter(|used| reads(used.access())).filter_map(|used| {
        let address = used.virtual_address(0, |register, _, _| registers.in_address(register))?;
        Some(Holder::Memory { address, length: used.memory_size().size().clamp(1, 8) as u64 })
    }));
    inputs
}
