//! The memory for buffers that edits make.

use core::cell::Cell;

use crate::protocol::shadow_of;
use crate::state::{Stack, private, setup};
use crate::{heap, memory};

#[repr(C)]
pub struct State {
    /// The start and the size of each block of this case.
    made: Stack<[u64; 2], 1024>,
}

fn has_asan() -> bool {
    setup().call.asan.description != 0
}

pub fn begin() {
    private().blocks.made.clear();
}

/// Whether ASan lets a program touch all of these bytes.
pub fn is_allowed(address: u64, length: u64) -> bool {
    let end = address.saturating_add(length);
    let is_open = |granule: u64| {
        let shadow: i8 = memory::read(shadow_of(granule));
        shadow == 0 || (end - granule).min(8) as i8 <= shadow
    };
    !has_asan() || length == 0 || (address & !7..end).step_by(8).all(is_open)
}

/// Any address may be asked about.
pub fn is_freed(address: u64) -> bool {
    has_asan()
        && (shadow_of(1 << 47)..1 << 47).contains(&address)
        && memory::read::<u8>(shadow_of(address)) == heap::FREED
}

/// The block of this case that an address in a red zone belongs to, with its number from 1. `object` is ASan's answer.
pub fn made_near(address: u64, object: u64) -> Option<(u64, [u64; 2])> {
    let made = private().blocks.made.items();
    let mut made = (1..made.len() as u64 + 1).rev().zip(made.iter().rev().map(Cell::get));
    made.find(|&(_, [start, size])| match heap::holds(address) {
        true => (start - heap::RED_ZONE / 4..start + size + heap::RED_ZONE / 4 * 3).contains(&address),
        false => start == object,
    })
}

/// Returns 0 if there is no memory.
pub fn allocate(size: u64) -> u64 {
    let block =
        heap::is_on().then(|| heap::take(size)).flatten().unwrap_or_else(|| from_program(setup().call.malloc, size));
    private().blocks.made.push([block, size]);
    block
}

/// For a container, which gives its block to `operator delete`.
pub fn allocate_as_cxx(size: u64) -> u64 {
    let block = from_program(setup().call.operator_new, size);
    private().blocks.made.push([block, size]);
    block
}

fn from_program(allocator: u64, size: u64) -> u64 {
    // SAFETY: the controller found this address as the target's `malloc` or `operator new`.
    let allocate: extern "C" fn(u64) -> u64 = unsafe { core::mem::transmute(allocator) };
    let block = allocate(size);
    // ASan's `malloc(0)` has one byte, which would hide a read of an empty buffer.
    if size == 0 && block != 0 && has_asan() {
        memory::write(shadow_of(block), heap::IN_RED_ZONE);
    }
    block
}
