//! Asks ASan about an error, before it spends any time on a report.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, private, setup};
use crate::sys::address_of_mut;
use crate::{blocks, call, handlers, heap, memory, stop};

/// One of ASan's functions that take up to five integers; 0 if the runtime lacks it.
fn ask<const N: usize>(function: u64, given: [u64; N]) -> u64 {
    let mut arguments = [0; 5];
    arguments[..N].copy_from_slice(&given);
    if function == 0 {
        return 0;
    }
    // SAFETY: the controller has found this address by the function's name.
    let function: extern "C" fn(u64, u64, u64, u64, u64) -> u64 = unsafe { core::mem::transmute(function) };
    function(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4])
}

fn store_stack(function: u64, address: u64, stack: &Cell<[u64; HEAP_FRAMES]>) {
    let (mut frames, mut thread) = ([0; HEAP_FRAMES], 0u64);
    ask(function, [address, address_of_mut(&mut frames), HEAP_FRAMES as u64, address_of_mut(&mut thread)]);
    stack.set(frames);
}

/// The function whose frame holds an address. ASan starts each frame with a red zone that has its name.
fn frame_owner(address: u64) -> Option<u64> {
    const LEFT_RED_ZONE: u8 = 0xf1;
    const FRAME_MARK: u64 = 0x41b5_8ab3;
    const LARGEST_FRAME: usize = 4 << 20;
    let is_red = |granule: &u64| memory::read::<u8>(shadow_of(*granule)) == LEFT_RED_ZONE;
    let granules = (0..=address / 8).rev().map(|index| 8 * index).take(LARGEST_FRAME / 8);
    let start = granules.skip_while(|granule| !is_red(granule)).take_while(is_red).last()?;
    (memory::read::<u64>(start) == FRAME_MARK).then(|| memory::read(start + 16))
}

/// The start and the size of the object that is nearest to an address in a red zone.
fn object_beside(address: u64) -> Option<[u64; 2]> {
    /// In granules of 8 bytes.
    const LARGEST_RED_ZONE: u64 = 4096;
    const LARGEST_OBJECT: u64 = 1 << 18;
    let shadow = |granule: u64| memory::read::<u8>(shadow_of(8 * granule));
    let own = address / 8;
    let around = (0..LARGEST_RED_ZONE.min(own)).flat_map(|distance| [own - distance, own + distance]);
    let inside = around.into_iter().find(|&granule| shadow(granule) < 8)?;
    let before = (1..LARGEST_OBJECT.min(inside)).take_while(|distance| shadow(inside - distance) == 0).count();
    let last = (inside..inside + LARGEST_OBJECT).find(|&granule| shadow(granule) != 0)?;
    let start = 8 * (inside - before as u64);
    Some([start, 8 * last + if shadow(last) < 8 { shadow(last).into() } else { 0 } - start])
}

/// A sanitizer that gives up by itself ends the process, which must not pass for the call's own `exit`.
#[unsafe(no_mangle)]
extern "C" fn retake_sanitizer_dies() {
    if private().in_call.load(Relaxed) {
        call::end(ending::LOST);
    }
}

#[unsafe(no_mangle)]
extern "C" fn retake_asan_error() {
    handlers::end_if_running();
    call::end_if_excused(ending::ASAN, 0);
    let asan = &setup().call.asan;
    let kind = memory::string(ask(asan.description, []), DESCRIPTION_BYTES);
    // Where `operator new` would throw `bad_alloc`, ASan reports an error instead.
    if kind == b"out-of-memory" || kind == b"allocation-size-too-big" {
        call::end(ending::RETURNED);
    }
    let address = ask(asan.address, []);
    // Of the agent's own blocks only those of edits need no stacks. A bad `free` may be a good one, by another name.
    let is_of_edit = kind == b"heap-buffer-overflow" && blocks::made_near(address, 0).is_some();
    if heap::is_on() && (kind.starts_with(b"bad-") || (heap::holds(address) && !is_of_edit)) {
        call::end(ending::NEEDS_MALLOC);
    }
    let record = stop::clear();
    record.description.set(core::array::from_fn(|index| kind.get(index).copied().unwrap_or(0)));
    record.fault_address.set(address);
    let is_access = ask(asan.access_size, []) != 0;
    record.fault_code.set(if is_access {
        u64::from(ask(asan.is_write, []) as u32 != 0) * WRITE_FAULT
    } else {
        u64::MAX
    });
    if kind.starts_with(b"stack-buffer") {
        record.frame_owner.set(frame_owner(address).unwrap_or(0));
    } else if address != 0 && !heap::holds(address) {
        store_stack(asan.allocation_stack, address, &record.allocated);
        store_stack(asan.free_stack, address, &record.freed);
    }
    let (mut start, mut size) = (0u64, 0u64);
    // For any other address than a heap block's, ASan would wait for a lock that it holds itself.
    if record.allocated.get()[0] != 0 {
        ask(asan.locate, [address, 0, 0, address_of_mut(&mut start), address_of_mut(&mut size)]);
    } else if is_access && kind.ends_with(b"flow") {
        [start, size] = object_beside(address).unwrap_or_default();
    }
    let (made_block, object) = blocks::made_near(address, start).unwrap_or((0, [start, size]));
    record.made_block.set(made_block);
    record.object.set(object);
    stop::unwind(ending::ASAN);
    if private().mode.get() == Mode::Once {
        // Returning lets ASan print its report.
        return call::conclude(ending::ASAN);
    }
    call::end(ending::ASAN)
}

#[unsafe(no_mangle)]
extern "C" fn retake_ubsan_error() {
    stop::here(ending::UBSAN)
}
