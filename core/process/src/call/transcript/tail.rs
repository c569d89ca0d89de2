//! Finds the unnamed arguments of a variadic call, from the instructions by which its caller has set them up.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use retake_agent::protocol::Registers;
use retake_program::FileAddr;
use retake_program::abi::{self, Eightbyte, Location};
use retake_program::code;

use crate::intercept::Target;
use crate::remote::{AddressSpace, Memory};

const INTEGER_REGISTERS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

/// An argument that has no type.
#[derive(Clone, Copy)]
pub enum Unnamed {
    /// An integer or a pointer.
    Word(u64),
    /// A `double`.
    Float(f64),
}

/// Those since the caller's last call, and before the one that returns to `site`.
fn setting_up(space: &AddressSpace, site: u64) -> Option<Vec<Instruction>> {
    let loaded = space.module_at(site)?;
    let end = loaded.file_address(site);
    let mut before: Vec<_> = code::instructions(&loaded.module, loaded.function_at(site - 1)?)
        .take_while(|own| FileAddr(own.next_ip()) < end)
        .collect();
    let is_call = |own: &Instruction| matches!(own.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
    Some(before.split_off(before.iter().rposition(is_call).map_or(0, |last| last + 1)))
}

/// Integers come first. As long as each kind keeps its order, the callee finds them in the same places.
pub fn unnamed_arguments(
    target: &Target,
    space: &AddressSpace,
    site: u64,
    registers: &Registers,
    memory: Memory,
) -> Vec<Unnamed> {
    let function = target.function();
    let Some(locations) = abi::locate(&target.debug_info().types, function).ok().filter(|_| function.variadic) else {
        return Vec::new();
    };
    let parts = || {
        locations
            .parameters
            .iter()
            .flat_map(|location| if let Location::Registers(parts) = location { &parts[..] } else { &[] })
    };
    let named_integers = parts().filter(|part| matches!(part, Eightbyte::Integer(_))).count();
    let named_floats = parts().filter(|part| matches!(part, Eightbyte::VectorLow(_))).count();

    let instructions = setting_up(space, site).unwrap_or_default();
    let mut factory = InstructionInfoFactory::new();
    let mut is_written = |register: Register| {
        let is_write = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
        instructions.iter().any(|own| {
            factory
                .info(own)
                .used_registers()
                .iter()
                .any(|used| used.register().full_register() == register && is_write(used.access()))
        })
    };
    let integers = (named_integers..INTEGER_REGISTERS.len()).take_while(|&index| is_written(INTEGER_REGISTERS[index]));
    let mut tail: Vec<_> =
        integers.map(|index| Unnamed::Word(registers.general[Registers::ARGUMENTS[index]])).collect();
    if named_integers + tail.len() == INTEGER_REGISTERS.len() {
        let is_stored = |own: &&Instruction| {
            own.mnemonic() == Mnemonic::Push
                || (own.op0_kind() == iced_x86::OpKind::Memory && own.memory_base() == Register::RSP)
        };
        let offsets = (locations.stack_bytes..8 * instructions.iter().filter(is_stored).count() as u64).step_by(8);
        tail.extend(
            offsets.filter_map(|offset| memory.word(registers.general[Registers::RSP] + 8 + offset)).map(Unnamed::Word),
        );
    }
    // The caller says in al how many vector registers it uses.
    let floats = named_floats..usize::from(registers.general[0] as u8).min(8);
    let word = |index: usize| registers.floating[Registers::xmm_word(index) - registers.general.len()];
    tail.extend(floats.map(|index| Unnamed::Float(f64::from_bits(word(index)))));
    tail
}
