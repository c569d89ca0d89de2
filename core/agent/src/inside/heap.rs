//! The allocator of edited calls, in the place of ASan's.
//!
//! ASan's own writes to pages of each size class, to a quarantine and to a store of stacks, all of which a rewind must
//! look at. This one only moves forwards, marks ASan's shadow itself, and is rewound by marking that again. It keeps no
//! stacks, so a call that has an error in one of its blocks runs again with ASan's.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::protocol::*;
use crate::state::{private, setup, shared, update_result};
use crate::{blocks, call, checks, memory};

/// Filling a larger block would take longer than mapping it.
const LARGEST_BLOCK: u64 = 2 << 20;
/// As wide as ASan's for a block of some kilobytes, and wider for smaller ones. No memory is touched for it.
pub const RED_ZONE: u64 = 128;
/// So much beyond the last block is always forbidden.
const MARGIN: u64 = 64 << 10;
/// ASan's marks in its shadow.
pub const IN_RED_ZONE: u8 = 0xfa;
pub const FREED: u8 = 0xfd;
/// What ASan puts in a new block, and in how much of it.
const FILLER: u8 = 0xbe;
const FILLED_BYTES: u64 = 4096;

#[repr(C)]
pub struct State {
    /// The stubs in front of ASan's functions read it.
    is_on: Cell<u8>,
    used: AtomicU64,
    /// How much of the shadow has ever been marked.
    marked: Cell<u64>,
}

pub fn holds(address: u64) -> bool {
    (HEAP_ADDRESS..AREA_END).contains(&address)
}

pub fn is_on() -> bool {
    private().heap.is_on.get() != 0
}

/// Where the stubs look.
#[unsafe(no_mangle)]
extern "C" fn retake_heap_switch() -> u64 {
    private().heap.is_on.as_ptr() as u64
}

/// Takes back all blocks.
pub fn begin(is_wanted: bool) {
    let state = &private().heap;
    state.is_on.set((is_wanted && setup().allocator.free != 0 && shared().batch.may_use_own_heap.get() != 0).into());
    let used = state.used.load(Relaxed).min(state.marked.get());
    state.used.store(0, Relaxed);
    memory::fill(shadow_of(HEAP_ADDRESS), IN_RED_ZONE, used / 8);
}

pub fn note_use() {
    update_result(|result| result.heap_bytes = private().heap.used.load(Relaxed).min(AREA_END - HEAP_ADDRESS) as u32);
}

/// Most blocks take one store here.
fn fill(start: u64, byte: u8, length: u64) {
    match length {
        0 => {}
        1..=16 => memory::write(start, [byte; 16]),
        _ => memory::fill(start, byte, length),
    }
}

/// A block with nothing defined in it. `None` if ASan has to make it.
pub fn take(size: u64) -> Option<u64> {
    let state = &private().heap;
    if size > LARGEST_BLOCK {
        return None;
    }
    let red_zone = RED_ZONE.max(size / 8).min(2048).next_multiple_of(16);
    let room = red_zone + size.next_multiple_of(16);
    // A forked call may have threads.
    let end = state.used.fetch_add(room, Relaxed) + room;
    if end + MARGIN > state.marked.get() {
        let marked = (end + 2 * MARGIN).next_multiple_of(MARGIN);
        if marked > AREA_END - HEAP_ADDRESS {
            return None;
        }
        let before = state.marked.replace(marked).min(marked);
        memory::fill(shadow_of(HEAP_ADDRESS + before), IN_RED_ZONE, (marked - before) / 8);
    }
    let block = HEAP_ADDRESS + end - room + red_zone;
    memory::write(block - 16, [!block, size]);
    let shadow = shadow_of(block);
    fill(shadow, 0, size / 8);
    // That may have gone too far, but not past the next red zone.
    memory::write(shadow + size / 8, [IN_RED_ZONE; 16]);
    if !size.is_multiple_of(8) {
        memory::write(shadow + size / 8, (size % 8) as u8);
    }
    checks::note_block(block, size);
    Some(block)
}

/// A block's mark tells this, since only the matching function may take it back.
#[derive(Clone, Copy)]
enum MadeBy {
    Malloc,
    New,
    NewArray,
}

/// It ends the call unless this is the start of a live block of that kind.
fn size_of(block: u64, made_by: MadeBy) -> u64 {
    let [mark, size]: [u64; 2] = memory::read(block - 16);
    let [before, first]: [u8; 2] = memory::read(shadow_of(block) - 1);
    if mark != !block ^ made_by as u64 || before != IN_RED_ZONE || first == FREED || size > LARGEST_BLOCK {
        call::end(ending::NEEDS_MALLOC);
    }
    size
}

fn original(function: u64, first: u64, second: u64) -> u64 {
    // SAFETY: the controller has made this a way into one of ASan's functions that take up to two integers.
    let function: extern "C" fn(u64, u64) -> u64 = unsafe { core::mem::transmute(function) };
    function(first, second)
}

#[inline(always)]
fn allocate(size: u64, made_by: MadeBy, asans: u64) -> u64 {
    // ASan's `malloc(0)` has one byte too.
    let Some(block) = take(size.max(1)) else { return original(asans, size, 0) };
    memory::write(block - 16, !block ^ made_by as u64);
    let filler = checks::uninitialised::filler();
    fill(block, filler.unwrap_or(FILLER), size.clamp(1, FILLED_BYTES));
    fill(block + FILLED_BYTES, filler.unwrap_or(0), size.saturating_sub(FILLED_BYTES));
    block
}

#[unsafe(no_mangle)]
extern "C" fn retake_malloc(size: u64) -> u64 {
    allocate(size, MadeBy::Malloc, setup().allocator.malloc)
}

#[unsafe(no_mangle)]
extern "C" fn retake_new(size: u64) -> u64 {
    allocate(size, MadeBy::New, setup().allocator.new)
}

#[unsafe(no_mangle)]
extern "C" fn retake_new_array(size: u64) -> u64 {
    allocate(size, MadeBy::NewArray, setup().allocator.new_array)
}

#[unsafe(no_mangle)]
extern "C" fn retake_strdup(text: u64) -> u64 {
    // ASan reports a bad string with the right stack.
    let is_readable = |length: &u64| (PAGE..1 << 47).contains(&text) && blocks::is_allowed(text + length, 1);
    let length = (0..LARGEST_BLOCK).take_while(is_readable).find(|length| memory::read::<u8>(text + length) == 0);
    let Some((block, size)) = length.and_then(|length| Some((take(length + 1)?, length + 1))) else {
        return original(setup().allocator.strdup, text, 0);
    };
    memory::copy(block, text, size);
    block
}

#[unsafe(no_mangle)]
extern "C" fn retake_calloc(count: u64, each: u64) -> u64 {
    let size = count.saturating_mul(each).max(1);
    let Some(block) = take(size) else { return original(setup().allocator.calloc, count, each) };
    fill(block, 0, size);
    block
}

#[unsafe(no_mangle)]
extern "C" fn retake_realloc(old: u64, size: u64) -> u64 {
    if old != 0 && !holds(old) {
        return original(setup().allocator.realloc, old, size);
    }
    if old == 0 {
        return retake_malloc(size);
    }
    let kept = size_of(old, MadeBy::Malloc).min(size);
    let block = if size == 0 { 0 } else { retake_malloc(size) };
    if block != 0 || size == 0 {
        memory::copy(block, old, kept);
        retake_free(old);
    }
    block
}

/// `stated` is the size that C++ passes to some of its functions.
#[inline(always)]
fn release(block: u64, stated: Option<u64>, made_by: MadeBy, asans: u64) {
    if !holds(block) {
        if block != 0 {
            original(asans, block, stated.unwrap_or(0));
        }
        return;
    }
    let (shadow, size) = (shadow_of(block), size_of(block, made_by));
    if stated.is_some_and(|stated| stated.max(1) != size) {
        call::end(ending::NEEDS_MALLOC);
    }
    fill(shadow, FREED, size.div_ceil(8));
    memory::write(shadow + size.div_ceil(8), [IN_RED_ZONE; 16]);
}

#[unsafe(no_mangle)]
extern "C" fn retake_free(block: u64) {
    release(block, None, MadeBy::Malloc, setup().allocator.free)
}

#[unsafe(no_mangle)]
extern "C" fn retake_delete(block: u64) {
    release(block, None, MadeBy::New, setup().allocator.delete)
}

#[unsafe(no_mangle)]
extern "C" fn retake_delete_array(block: u64) {
    release(block, None, MadeBy::NewArray, setup().allocator.delete_array)
}

#[unsafe(no_mangle)]
extern "C" fn retake_delete_sized(block: u64, size: u64) {
    release(block, Some(size), MadeBy::New, setup().allocator.delete_sized)
}

#[unsafe(no_mangle)]
extern "C" fn retake_delete_array_sized(block: u64, size: u64) {
    release(block, Some(size), MadeBy::NewArray, setup().allocator.delete_array_sized)
}

#[unsafe(no_mangle)]
extern "C" fn retake_malloc_usable_size(block: u64) -> u64 {
    if holds(block) { size_of(block, MadeBy::Malloc) } else { original(setup().allocator.usable_size, block, 0) }
}
