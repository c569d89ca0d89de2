//! Records where a call crashed or hung, before a sanitizer spends any time on a report.

use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, current_case, private, setup, shared};
use crate::{blocks, call, memory};

unsafe extern "C" {
    #[allow(improper_ctypes, reason = "libgcc only hands the pointer back")]
    safe fn _Unwind_Backtrace(visit: extern "C" fn(u64, &mut Walk) -> i32, walk: &mut Walk) -> i32;
    safe fn _Unwind_GetIPInfo(context: u64, exact: &mut i32) -> u64;
    safe static __ehdr_start: u8;
    safe static _end: u8;
}

/// Is given each address and whether it is the agent's, and returns whether to go on.
type Walk<'a> = &'a mut dyn FnMut(u64, bool) -> bool;

pub fn current() -> &'static StopRecord {
    &shared().batch.stops[current_case()]
}

pub fn clear() -> &'static StopRecord {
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
    let is_agents = (&raw const __ehdr_start as u64..&raw const _end as u64).contains(&address);
    if address != 0 && walk(address - u64::from(exact == 0), is_agents) { GO_ON } else { ENOUGH }
}

fn walk(mut each: Walk) {
    _Unwind_Backtrace(visit, &mut each);
}

/// Visits the frames between the agent and the start of the call.
pub fn walk_call(each: &mut dyn FnMut(u64) -> bool) {
    let mut has_left_agent = false;
    walk(&mut |address, is_agents| {
        has_left_agent |= !is_agents;
        if is_agents { !has_left_agent } else { each(address) }
    });
}

/// Without an unwinder, words on the stack that point behind a call of the user's tell crashes apart well enough.
fn guess_frames([start, end]: [u64; 2]) {
    const WORDS: u64 = 256;
    let registers = current().registers.get();
    let words = (0..WORDS).map(|index| memory::read::<u64>(registers[Registers::RSP] + 8 * index));
    // The opcodes of a direct call and of the three common indirect ones, by their distance from the end.
    let follows_call = |word: &u64| {
        [(5, 0xe8), (2, 0xff), (3, 0xff), (6, 0xff)]
            .iter()
            .any(|&(back, opcode)| memory::read::<u8>(word - back) == opcode)
    };
    core::iter::once(registers[16])
        .filter(|address| (start..end).contains(address))
        .chain(words.filter(|word| (start + 6..end).contains(word)).filter(follows_call))
        .take(2)
        .for_each(push_frame);
}

/// Walks the stack with libgcc. On a smashed one that faults, and the signal handler ends the call with the frames
/// found until then.
pub fn unwind(how: u8) {
    if private().call.editing.get() || !private().in_call.load(Relaxed) {
        return;
    }
    private().unwinding.set(how);
    if setup().call.static_code != [0; 2] {
        guess_frames(setup().call.static_code);
    }
    // The agent's own frames come first and are left out.
    let mut in_agent = true;
    walk(&mut |address, is_agents| {
        in_agent &= is_agents;
        if !in_agent {
            push_frame(address);
        }
        current().frame_count.get() < shared().batch.frame_limit.get()
    });
    private().unwinding.set(0);
}

/// The first walk fills tables, which every rewind would empty again.
pub fn warm_unwinder() {
    walk_call(&mut |_| false);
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
