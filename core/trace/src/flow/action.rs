//! What one instruction does with data, as far as its operands tell.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use retake_process::remote::Registers;

/// The general registers come first, by DWARF's numbers, then the vector registers, then the flags.
pub const FLAGS: usize = 48;

/// Where an instruction finds or leaves a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Some bytes of a register.
    Register {
        /// See [`FLAGS`].
        number: usize,
        /// The first of them.
        offset: usize,
        /// How many.
        bytes: usize,
    },
    /// So many bytes of its operand in memory.
    Operand(usize),
    /// The word so far from the stack pointer.
    Stack(i64),
    /// The address of a stack frame or of a global.
    Address,
}

/// What an instruction does with data.
pub enum Action {
    /// It leaves no value anywhere.
    Nothing,
    /// Byte by byte. What `to` has beyond `from` becomes a constant.
    Copy {
        /// The source.
        from: Place,
        /// The destination.
        to: Place,
    },
    /// It makes new values.
    Compute {
        /// What they are made from, without the registers that only form an address.
        reads: Vec<Place>,
        /// Where they go.
        writes: Vec<Place>,
    },
    /// A conditional jump.
    Branch {
        /// Whether it asks only if two values are equal.
        is_equality: bool,
    },
    /// `movs` or `stos`.
    String {
        /// Whether it is `movs`.
        has_source: bool,
        /// The size of an element.
        bytes: u64,
        /// Whether it has the `rep` prefix.
        repeats: bool,
    },
}

fn place(register: Register) -> Option<Place> {
    let is_high = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    let number = match register {
        _ if register.is_vector_register() => 16 + register.number(),
        _ if register.full_register() == Register::RSP => return Some(Place::Address),
        _ => Registers::number(register.full_register()).filter(|&number| number < 16)?,
    };
    Some(Place::Register { number, offset: is_high.into(), bytes: register.size() })
}

/// A write to the lower half of a general register clears the upper.
fn whole(place: Place) -> Place {
    if let Place::Register { number, bytes: 4, .. } = place {
        Place::Register { number, offset: 0, bytes: 8 }
    } else {
        place
    }
}

fn operand(instruction: &Instruction, index: u32) -> Option<Place> {
    match instruction.op_kind(index) {
        OpKind::Register => place(instruction.op_register(index)),
        OpKind::Memory => Some(Place::Operand(instruction.memory_size().size().min(64))),
        _ => None,
    }
}

fn copy(instruction: &Instruction) -> Option<Action> {
    use Mnemonic::*;
    let (from, to) = match instruction.mnemonic() {
        Push => (operand(instruction, 0)?, Place::Stack(-8)),
        Pop => (Place::Stack(0), operand(instruction, 0)?),
        Leave => (Place::Address, place(Register::RBP)?),
        Cdqe => (place(Register::EAX)?, place(Register::RAX)?),
        Mov | Movzx | Movsx | Movsxd | Movd | Movq | Vmovd | Vmovq | Movaps | Movups | Movapd | Movupd | Movdqa
        | Movdqu | Movntdq | Vmovaps | Vmovups | Vmovdqa | Vmovdqu | Vmovntdq | Vmovdqa64 | Vmovdqu64 | Vmovdqu8 => {
            (operand(instruction, 1)?, operand(instruction, 0)?)
        }
        _ => return None,
    };
    Some(Action::Copy { from, to: whole(to) })
}

fn compute(instruction: &Instruction) -> Action {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let mut note = |place: Place, access: OpAccess| {
        reads.extend((access != OpAccess::Write).then_some(place));
        writes.extend((!matches!(access, OpAccess::Read | OpAccess::CondRead)).then_some(whole(place)));
    };
    // The registers that only form an address say nothing of the value there.
    let mut addressing: Vec<_> = info.used_memory().iter().flat_map(|used| [used.base(), used.index()]).collect();
    for used in info.used_registers() {
        match addressing.iter().position(|&register| register == used.register() && used.access() == OpAccess::Read) {
            Some(index) => _ = addressing.swap_remove(index),
            None => place(used.register()).into_iter().for_each(|place| note(place, used.access())),
        }
    }
    let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    for used in info.used_memory().iter().take(has_operand.into()) {
        note(Place::Operand(used.memory_size().size().min(64)), used.access());
    }
    let flags = Place::Register { number: FLAGS, offset: 0, bytes: 1 };
    reads.extend((instruction.rflags_read() != 0).then_some(flags));
    reads.extend(
        (instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand()).then_some(Place::Address),
    );
    writes.extend((instruction.rflags_modified() != 0).then_some(flags));
    if writes.is_empty() { Action::Nothing } else { Action::Compute { reads, writes } }
}

/// What an instruction does.
pub fn action(instruction: &Instruction) -> Action {
    use Mnemonic::*;
    match (instruction.flow_control(), instruction.mnemonic()) {
        (FlowControl::ConditionalBranch, mnemonic) => Action::Branch { is_equality: matches!(mnemonic, Je | Jne) },
        (FlowControl::Next, mnemonic @ (Movsb | Movsw | Movsd | Movsq | Stosb | Stosw | Stosd | Stosq))
            if instruction.is_string_instruction() =>
        {
            let has_source = matches!(mnemonic, Movsb | Movsw | Movsd | Movsq);
            Action::String {
                has_source,
                bytes: instruction.memory_size().size() as u64,
                repeats: instruction.has_rep_prefix(),
            }
        }
        (FlowControl::Next, Vzeroupper) => Action::Nothing,
        (FlowControl::Next, _) => copy(instruction).unwrap_or_else(|| compute(instruction)),
        _ => Action::Nothing,
    }
}
