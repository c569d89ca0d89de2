//! The memory for buffers that edits make.
//!
//! Each size class of ASan's allocator has pages of its own that a rewind must look at, and edits use every size.
//! So while fuzzing, blocks come from a small pool with red zones of its own, until a call tries to free one.

use core::cell::Cell;

use crate::memory;
use crate::protocol::shadow_of;
use crate::state::{private, setup, shared};
use crate::sys::address_of;

const POOL_BYTES: u64 = 256 << 10;
const RED_ZONE: u64 = 128;
/// ASan's mark for the bytes around a heap block.
const HEAP_RED_ZONE: u8 = 0xfa;

#[repr(C, align(64))]
pub struct State {
    pool: [Cell<u8>; POOL_BYTES as usize],
    used: Cell<u64>,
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
}

pub fn pool_is_in_use() -> bool {
    private().blocks.used.get() > 0
}

/// Returns 0 if there is no memory.
pub fn allocate(size: u64) -> u64 {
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
