//! What the walk knows of the instruction at one address.

use std::cell::OnceCell;
use std::rc::Rc;

use iced_x86::{Instruction, Mnemonic, OpKind};
use retake_agent::protocol::PAGE;
use retake_process::remote::{AddressSpace, Loaded, Memory, Registers};
use retake_program::FileAddr;
use retake_program::code::{checks_access, checks_index, counts_block, decode};
use retake_trace::flow::action::{Action, FLAGS, Place, action};
use retake_trace::step::Operands;

use super::library::Function;
use crate::machine::{FLAG_COUNT, Lifted};

/// Whose code an instruction is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Its branches are worth inverting.
    Program,
    /// The C library's. Its branches only constrain the input.
    Libc,
    /// A sanitizer's or retake's. It only copies.
    Tool,
}

/// What a conditional jump of the program is there for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Decision,
    /// The compiler's check of an index.
    IndexCheck,
    /// ASan's check of an access.
    AccessCheck,
}

pub struct Site {
    pub instruction: Instruction,
    pub bytes: Vec<u8>,
    pub owner: Owner,
    pub action: Action,
    /// Registers, each with a mask of its bytes: those that it computes with or decides by, and those that it writes.
    pub reads: Vec<(usize, u64)>,
    pub writes: Vec<(usize, u64)>,
    /// The general registers that form the address of its operand in memory.
    pub addressing: Vec<usize>,
    /// The size of that operand, or 0.
    pub operand_bytes: usize,
    /// See [`Operands::loaded_bytes`].
    pub loaded_bytes: usize,
    pub purpose: Purpose,
    pub counts_block: bool,
    /// The function that it calls or jumps to, if that is modelled whole.
    pub enters: Option<Function>,
    pub lifted: OnceCell<Option<Rc<Lifted>>>,
}

fn owner_of(loaded: Option<&Loaded>, address: u64) -> Owner {
    let Some(loaded) = loaded.filter(|loaded| !loaded.is_agent) else { return Owner::Tool };
    let is_hook = |hooks: FileAddr| hooks.span(PAGE / 4).contains(&loaded.file_address(address));
    match () {
        _ if loaded.symbol("gnu_get_libc_version").is_some() && loaded.module.is_runtime() => Owner::Libc,
        _ if loaded.is_runtime_code(address) || loaded.module.hooks.is_some_and(is_hook) => Owner::Tool,
        _ => Owner::Program,
    }
}

/// The name of the runtime's function that it goes to: through the GOT, or directly where clang has linked that in.
fn entered<'a>(loaded: &'a Loaded, in_file: &Instruction) -> Option<&'a str> {
    let target = FileAddr(in_file.near_branch_target());
    if in_file.is_call_near_indirect() || in_file.is_jmp_near_indirect() {
        let slot = FileAddr(in_file.ip_rel_memory_address());
        loaded.module.imports().get(&slot).filter(|_| in_file.is_ip_rel_memory_operand()).map(String::as_str)
    } else if (in_file.is_call_near() || in_file.is_jmp_near()) && loaded.module.is_linked_sanitizer(target) {
        loaded.module.symbol_at(target).map(|symbol| symbol.name.as_str())
    } else {
        None
    }
}

fn masks<'a>(places: impl IntoIterator<Item = &'a Place>, flags: u32) -> Vec<(usize, u64)> {
    let mask = |place: &Place| match *place {
        Place::Register { number, offset, bytes } if number != FLAGS => {
            Some((number, u64::MAX >> (64 - bytes) << offset))
        }
        _ => None,
    };
    let flags = (FLAGS, u64::from(flags) % (1 << FLAG_COUNT));
    places.into_iter().filter_map(mask).chain([flags]).filter(|(_, mask)| *mask != 0).collect()
}

impl Site {
    pub fn at(address: u64, space: &AddressSpace, memory: Memory) -> Self {
        const LONGEST_INSTRUCTION: usize = 15;
        // The file has other bytes where retake has put a hook.
        let mut bytes = memory.read(address, LONGEST_INSTRUCTION);
        let instruction = decode(&bytes, address).next().unwrap_or_default();
        bytes.truncate(instruction.len());
        let loaded = space.module_at(address);
        let owner = owner_of(loaded, address);
        let program = loaded.filter(|_| owner == Owner::Program);
        let in_file = program.and_then(|loaded| Some((loaded, decode(&bytes, loaded.file_address(address).0).next()?)));
        let action = match action(&instruction) {
            Action::Copy { from, to }
                if matches!(instruction.mnemonic(), Mnemonic::Movsx | Mnemonic::Movsxd | Mnemonic::Cdqe) =>
            {
                Action::Compute { reads: vec![from], writes: vec![to] }
            }
            other => other,
        };
        let (reads, writes) = match &action {
            Action::Compute { reads, writes } => (&reads[..], &writes[..]),
            _ => Default::default(),
        };
        let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && !matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
        let addressing = [instruction.memory_base(), instruction.memory_index()].into_iter().filter(|_| has_operand);
        let purpose = match program.filter(|_| matches!(action, Action::Branch { .. })) {
            Some(loaded) if checks_access(&loaded.module, loaded.file_address(address)) => Purpose::AccessCheck,
            Some(loaded) if checks_index(&loaded.module, loaded.file_address(address)) => Purpose::IndexCheck,
            _ => Purpose::Decision,
        };
        Self {
            reads: masks(reads, instruction.rflags_read()),
            writes: masks(writes, instruction.rflags_modified()),
            addressing: addressing.filter_map(Registers::number).collect(),
            operand_bytes: if has_operand { instruction.memory_size().size().min(64) } else { 0 },
            loaded_bytes: Operands::loaded_bytes(&instruction),
            counts_block: in_file.is_some_and(|(loaded, found)| counts_block(&loaded.module, &found)),
            enters: in_file.and_then(|(loaded, found)| Function::named(entered(loaded, &found)?)),
            lifted: OnceCell::new(),
            instruction,
            bytes,
            owner,
            action,
            purpose,
        }
    }
}
