//! The memory for buffers that edits make.
//!
//! Each size class of ASan's allocator has pages of its own that a rewind must look at, and edits use every size.
//! So while fuzzing, blocks come from a small pool with red zones of its own, until a call tries to free one.

use core::cell::Cell;

use crate::memory;
use crate::protocol::shadow_of;
use crate::state::{Stack, private, setup, shared};
use crate::sys::address_of;

const POOL_BYTES: u64 = 256 << 10;
const RED_ZONE: u64 = 128;
/// ASan's mark for the bytes around a heap block.
const HEAP_RED_ZONE: u8 = 0xfa;

#[repr(C, align(64))]
pub struct State {
    pool: [Cell<u8>; POOL_BYTES as usize],
    used: Cell<u64>,
    /// The start and the size of each block of this case.
    made: Stack<[u64; 2], 1024>,
}

fn has_asan() -> bool {
    setup().call.asan.description != 0
}

pub fn prepare() {
    if has_asan() {
        memory::fill(shadow_of(address_of(&private().blocks.pool)), HEAP_RED_ZONE, POOL_BYTES / 8);
    }
}

/// The pool's shadow is put back with the rest of the program's memory.
pub fn begin() {
    private().blocks.used.set(0);
    private().blocks.made.clear();
}

pub fn pool_is_in_use() -> bool {
    private().blocks.used.get() > 0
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
    const FREED: u8 = 0xfd;
    has_asan() && (shadow_of(1 << 47)..1 << 47).contains(&address) && memory::read::<u8>(shadow_of(address)) == FREED
}

/// The block of this case that an address in a red zone belongs to, with its number from 1. `object` is ASan's answer.
pub fn made_near(address: u64, object: u64) -> Option<(u64, [u64; 2])> {
    let state = &private().blocks;
    let is_in_pool = address.wrapping_sub(address_of(&state.pool)) < POOL_BYTES;
    let mut made = (1..state.made.items().len() as u64 + 1).rev().zip(state.made.items().iter().rev().map(Cell::get));
    made.find(|&(_, [start, _])| {
        if is_in_pool { (address_of(&state.pool)..=address + RED_ZONE / 4).contains(&start) } else { start == object }
    })
}

/// Returns 0 if there is no memory.
pub fn allocate(size: u64) -> u64 {
    let block = take(size);
    private().blocks.made.push([block, size]);
    block
}

fn take(size: u64) -> u64 {
    let state = &private().blocks;

    let start = state.used.get() + RED_ZONE;

    if shared().batch.may_use_pool.get() == 0 || !has_asan() || start + size + RED_ZONE > POOL_BYTES {
        // SAFETY: the controller found this address as the target's `malloc`.
        let malloc: extern "C" fn(u64) -> u64 = unsafe { core::mem::transmute(setup().call.malloc) };
        let block = malloc(size);
        // ASan's `malloc(0)` has one byte, which would hide a read of an empty buffer.
        if size == 0 && block != 0 && has_asan() {
            memory::write(shadow_of(block), HEAP_RED_ZONE);
        }
        return block;
    }
    state.used.set((start + size).next_multiple_of(64));
    let block = address_of(&state.pool) + start;
    // `free` reads a header here, and must find that it is none of its own.
    memory::write(block - 16, [0u64; 2]);
    memory::fill(shadow_of(block), 0, size / 8);
    if !size.is_multiple_of(8) {
        memory::write(shadow_of(block + size), (size % 8) as u8);
    }
    block
}
