//! Records where a call crashed or hung, before a sanitizer spends any time on a report.

use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::signals::Context;
use crate::state::{current_case, private, setup, shared};
use crate::{call, handlers, memory};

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
    stop.description.set([0; _]);
    stop.allocated.take();
    stop.freed.take();
    stop.frame_owner.set(0);
    stop.object.take();
    stop.made_block.set(0);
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
    handlers::end_if_running();
    call::end_if_excused(how, 0);
    clear();
    unwind(how);
    call::end(how)
}

/// Leaves the context as it was, for a handler that may repair the fault.
pub fn record_signal(signal: u64, address: u64, context: &mut Context) {
    const PAGE_FAULT: u64 = 14;
    let stop = clear();
    let is_page_fault = crate::signals::is_memory_fault(signal) && context.trap_number == PAGE_FAULT;
    stop.signal.set(signal);
    stop.fault_address.set(address);
    stop.fault_code.set(if is_page_fault { context.error_code } else { u64::MAX });
    stop.registers.set(context.registers());
    let before = (context.rip, context.rsp);
    if is_page_fault && address == context.rip {
        // There is no code to unwind from. After a call through a bad pointer, its return address is on top.
        push_frame(context.rip);
        private().unwinding.set(ending::SIGNAL);
        context.rip = memory::read::<u64>(context.rsp).wrapping_sub(1);
        context.rsp += 8;
    }
    unwind(ending::SIGNAL);
    private().unwinding.set(0);
    (context.rip, context.rsp) = before;
}
