//! Records where a call crashed or hung, before a sanitizer spends any time on a report.

use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, current_case, private, setup, shared};
use crate::{blocks, call, memory};

unsafe extern "C" {
    safe fn _Unwind_Backtrace(visit: extern "C" fn(u64, &mut Walk) -> i32, walk: &mut Walk) -> i32;
    safe fn _Unwind_GetIPInfo(context: u64, exact: &mut i32) -> u64;
    safe static __ehdr_start: u8;
    safe static _end: u8;
}

#[repr(C)]
struct Walk {
    /// The agent's own frames come first and are left out.
    in_agent: bool,
    limit: u64,
}

pub fn current() -> &'static Stop {
    &shared().batch.stops[current_case()]
}

pub fn clear() -> &'static Stop {
    let stop = current();
    stop.frame_count.set(0);
    stop.signal.set(0);
    stop.description.set(0);
    stop
}

pub fn push_frame(address: u64) {
    let stop = current();
    if let Some(slot) = stop.frames.get(stop.frame_count.get() as usize) {
        slot.set(address);
        stop.frame_count.set(stop.frame_count.get() + 1);
    }
}

extern "C" fn visit(context: u64, walk: &mut Walk) -> i32 {
    const GO_ON: i32 = 0;
    const ENOUGH: i32 = 5;
    let mut exact = 0;
    let address = _Unwind_GetIPInfo(context, &mut exact);
    if address == 0 || current().frame_count.get() >= walk.limit {
        return ENOUGH;
    }
    walk.in_agent &= (&raw const __ehdr_start as u64..&raw const _end as u64).contains(&address);
    if !walk.in_agent {
        push_frame(address - u64::from(exact == 0));
    }
    GO_ON
}

/// Walks the stack with libgcc. On a smashed one that faults, and the signal handler ends the call with the frames
/// found until then.
pub fn unwind(how: u8) {
    if private().call.editing.get() || !private().in_call.load(Relaxed) {
        return;
    }
    private().unwinding.set(how);
    _Unwind_Backtrace(visit, &mut Walk { in_agent: true, limit: shared().batch.frame_limit.get() });
    private().unwinding.set(0);
}

/// The first walk fills tables, which every rewind would empty again.
pub fn warm_unwinder() {
    _Unwind_Backtrace(visit, &mut Walk { in_agent: true, limit: 0 });
}

pub fn here(how: u8) -> ! {
    clear();
    unwind(how);
    call::end(how)
}

#[unsafe(no_mangle)]
extern "C" fn retake_asan_error() {
    // SAFETY: the controller found this address as `__asan_get_report_description`.
    let description: extern "C" fn() -> u64 = unsafe { core::mem::transmute(setup().call.asan_description) };
    if blocks::pool_is_in_use() && memory::string(description(), 4) == b"bad-" {
        // A bad `free`, `realloc` or `malloc_usable_size` may be a good one, of a block from the pool.
        call::end(ending::NEEDS_MALLOC);
    }
    clear().description.set(description());
    unwind(ending::ASAN);
    if private().mode.get() == Mode::Once {
        // Returning lets ASan print its report.
        return call::conclude(ending::ASAN);
    }
    call::end(ending::ASAN)
}

#[unsafe(no_mangle)]
extern "C" fn retake_ubsan_error() {
    here(ending::UBSAN)
}
