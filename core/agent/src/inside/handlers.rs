//! The program's own handlers of faults. A fault that one of them repairs is no crash.

use core::cell::Cell;

use crate::protocol::*;
use crate::signals::{Context, Info};
use crate::state::{STACK_BYTES, private, setup, shared, update_result};
use crate::sys::address_of;
use crate::{call, memory, stop};

/// A handler that returns this often with no progress in between has not repaired anything.
const MOST_RETRIES: u8 = 4;

#[repr(C)]
pub struct State {
    /// By the signals' numbers, as the kernel's `sigaction` has them.
    actions: [Cell<SignalAction>; FAULT_SIGNALS],
    have_changed: Cell<bool>,
    /// While a handler runs, the crash is on record, and this is what had been refused by then.
    running: Cell<Option<u16>>,
    /// The instruction of the last fault, the blocks left when its handler returned, and how often that has repeated.
    last: Cell<(u64, i64, u8)>,
}

pub fn prepare() {
    let state = &private().handlers;
    state.actions.iter().zip(setup().handlers).for_each(|(action, first)| action.set(first));
    state.running.set(None);
}

pub fn undo() {
    private().handlers.last.take();
    if private().handlers.have_changed.take() {
        prepare();
    }
}

/// `sigaction` for a signal whose real handler must stay the agent's.
pub fn change([signal, new, old, ..]: [u64; 6]) -> i64 {
    let state = &private().handlers;
    let action = &state.actions[signal as usize % FAULT_SIGNALS];
    let before = action.get();
    if new != 0 {
        action.set(memory::read(new));
        state.have_changed.set(true);
    }
    if old != 0 {
        memory::write(old, before);
    }
    0
}

/// Runs the program's handler. Returns false if there is none, or if it has had its chance.
pub fn repair(signal: u64, info: &Info, context: &mut Context) -> bool {
    const IGNORE: u64 = 1;
    const ONCE: u64 = 0x8000_0000;
    let state = &private().handlers;
    let action = &state.actions[signal as usize % FAULT_SIGNALS];
    let [handler, flags, ..] = action.get();
    let (instruction, blocks_left, retries) = state.last.get();
    let is_retry = (instruction, blocks_left) == (context.rip, shared().trace.blocks_left.get());
    let retries = if is_retry { retries + 1 } else { 0 };
    let is_agents = private().unwinding.get() != 0 || private().call.editing.get();
    if handler <= IGNORE || is_agents || is_running() || retries == MOST_RETRIES {
        return false;
    }
    if flags & ONCE != 0 {
        action.take();
        state.have_changed.set(true);
    }
    stop::record_signal(signal, info.address, context);
    state.running.set(Some(private().result.get().refused));
    let instruction = context.rip;
    // SAFETY: the program has named this as a handler. One that takes only the signal ignores the rest.
    let handler: extern "C" fn(i32, &Info, &mut Context) = unsafe { core::mem::transmute(handler) };
    handler(signal as i32, info, context);
    state.running.set(None);
    state.last.set((instruction, shared().trace.blocks_left.get(), retries));
    true
}

fn is_running() -> bool {
    private().handlers.running.get().is_some()
}

/// If the call ends in a handler, the fault was a crash, whatever the handler has done about it.
pub fn end_if_running() {
    if let Some(refused) = private().handlers.running.take() {
        update_result(|result| result.refused = refused);
        call::end(ending::SIGNAL);
    }
}

/// A jump from a handler back into the call has dealt with the fault. One out of it is a test framework giving up.
pub fn before_longjmp(stack_pointer: u64, leaves_call: bool) {
    if leaves_call {
        end_if_running();
    } else if stack_pointer.wrapping_sub(address_of(&private().signal_stack)) >= STACK_BYTES as u64 {
        forget();
    }
}

pub fn forget() {
    private().handlers.running.set(None);
}
