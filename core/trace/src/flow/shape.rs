//! What data flow knows of the instruction at one address.

use iced_x86::{Instruction, Mnemonic};
use retake_agent::protocol::Registers;
use retake_process::remote::AddressSpace;
use retake_program::code::checks_index;

use super::action::{Action, action};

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

/// The first instruction of each allocator, the C library's and a sanitizer's alike.
pub fn allocators(space: &AddressSpace) -> Vec<(u64, Allocator)> {
    const FRAME_SIZES: usize = 11;
    const RDI: usize = Registers::ARGUMENTS[0];
    const RSI: usize = Registers::ARGUMENTS[1];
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
