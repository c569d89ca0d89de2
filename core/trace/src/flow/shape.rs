//! What one instruction does with data.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use retake_process::remote::{AddressSpace, Registers};
use retake_program::code::checks_index;

/// The general registers come first, by DWARF's numbers, then the vector registers, then the flags.
pub const FLAGS: usize = 48;

/// Where an instruction finds or leaves a value. Each has its size in bytes.
#[derive(Clone, Copy)]
pub enum Place {
    Register {
        number: usize,
        offset: usize,
        bytes: usize,
    },
    Operand(usize),
    /// From the stack pointer.
    Stack(i64),
    /// The address of a stack frame or of a global.
    Address,
}

pub enum Action {
    Nothing,
    /// Byte by byte. What `to` has beyond `from` becomes a constant.
    Copy {
        from: Place,
        to: Place,
    },
    Compute {
        reads: Vec<Place>,
        writes: Vec<Place>,
    },
    Branch {
        is_equality: bool,
    },
    /// `movs`, or with no source `stos`.
    String {
        has_source: bool,
        bytes: u64,
        repeats: bool,
    },
}

/// A function that hands out memory.
#[derive(Clone, Copy)]
pub enum Allocator {
    /// A block, whose size these registers give.
    Block(&'static [usize]),
    /// One of ASan's stack frames, which stands for a real one.
    Frame,
}

pub struct Shape {
    pub address: u64,
    pub action: Action,
    pub is_users: bool,
    /// Whether the next instruction may be another function's first.
    pub calls: bool,
    /// Set for the first instruction of an allocator.
    pub allocator: Option<Allocator>,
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

fn action(instruction: &Instruction) -> Action {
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

/// The first instruction of each allocator, the C library's and a sanitizer's alike.
pub fn allocators(space: &AddressSpace) -> Vec<(u64, Allocator)> {
    const FRAME_SIZES: usize = 11;
    const RSI: usize = 4;
    const RDI: usize = 5;
    let known: [(&str, &[usize]); 6] = [
        ("malloc", &[RDI]),
        ("calloc", &[RDI, RSI]),
        ("realloc", &[RSI]),
        ("aligned_alloc", &[RSI]),
        ("strdup", &[]),
        ("strndup", &[RSI]),
    ];
    let blocks = known.into_iter().map(|(name, sizes)| (name.to_owned(), Allocator::Block(sizes)));
    let frames = (0..FRAME_SIZES).map(|size| (format!("__asan_stack_malloc_{size}"), Allocator::Frame));
    let entries = |(name, kind): (String, _)| space.symbols(&name).map(|address| (address, kind)).collect::<Vec<_>>();
    blocks.chain(frames).flat_map(entries).collect()
}

impl Shape {
    pub fn of(
        instruction: Option<Instruction>,
        address: u64,
        space: &AddressSpace,
        allocators: &[(u64, Allocator)],
    ) -> Self {
        let users = space.module_at(address).filter(|loaded| !loaded.is_agent && loaded.function_at(address).is_some());
        let is_check = users.is_some_and(|loaded| checks_index(&loaded.module, loaded.file_address(address)));
        Self {
            address,
            action: instruction.as_ref().filter(|_| !is_check).map_or(Action::Nothing, action),
            is_users: users.is_some(),
            calls: instruction.is_some_and(|found| matches!(found.mnemonic(), Mnemonic::Call | Mnemonic::Jmp)),
            allocator: allocators.iter().find(|(entry, _)| *entry == address).map(|(_, kind)| *kind),
        }
    }
}
