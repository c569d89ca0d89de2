//! Tells the controller of each public call as it begins and as it returns, so that it can be written down as C.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::protocol::*;
use crate::state::private;
use crate::sys::address_of;
use crate::{follow, link};

/// Stands for the entry in the journal of a call of the real run.
pub const REAL_CALL: u32 = u32::MAX - 1;

/// The controller sets it in the real run, and a snapshot inherits it.
#[unsafe(export_name = "retake_tells")]
static TELLS: AtomicU64 = AtomicU64::new(0);
/// The stack pointer at the entry of the real run's public call, while there is one.
static ENTRY: AtomicU64 = AtomicU64::new(0);

pub fn is_wanted() -> bool {
    TELLS.load(Relaxed) != 0
}

pub fn real_entry(hook: u64, registers: &mut Registers) {
    let stack = registers.general[Registers::RSP];
    if !is_wanted() || ENTRY.load(Relaxed).wrapping_sub(stack + 1) < follow::LARGEST_STACK {
        return;
    }
    let answer = link::report(event::ENTERED, [hook, address_of(registers), stack + 8, made_by::CALLER.into()]);
    if let Some(stack_bytes) = answer.and_then(|answer| u32::try_from(answer).ok()) {
        ENTRY.store(stack, Relaxed);
        follow::wrap(registers, stack_bytes, REAL_CALL);
    }
}

pub fn real_return(result: u64) {
    ENTRY.store(0, Relaxed);
    link::report(event::LEFT, [result]);
}

/// The same events in an edited run.
pub fn tell<const N: usize>(kind: u64, words: [u64; N]) {
    if is_wanted() {
        link::send(private().socket.get(), kind, words);
        link::obey(private().socket.get());
    }
}
