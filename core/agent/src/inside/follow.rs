//! Lets the caller go on after the edited call, for as long as it behaves as a correct caller would.
//!
//! The caller expects other results, so it may fail a check, or pass on a block that has been freed or a NULL that it
//! has never seen there. That is no bug of the library's, and only ends the run.

use core::arch::global_asm;
use core::cell::Cell;

use crate::protocol::*;
use crate::state::{private, setup};
use crate::{blocks, call, call_edits, coverage, journal, memory, telling};

/// A stack pointer that is further than this from the edited call's is another thread's.
pub const LARGEST_STACK: u64 = 64 << 20;

#[repr(C)]
pub struct State {
    /// The stack pointer at the entry of the public call that is running; 0 while the caller's own code runs.
    pub library_entry: Cell<u64>,
    /// How many more public calls the caller may make.
    calls_left: Cell<u32>,
    /// Whether the case has asked for this, as against `--until exit`, under which anything counts.
    is_guarded: Cell<bool>,
    has_null_argument: Cell<bool>,
}

// Runs a hooked function in a frame of its own, to see it return. r11 is where the function goes on, and r10 has the
// size of its arguments on the stack in its lower half, and a word for `left` in its upper half.
global_asm!(
    ".globl retake_wrap",
    ".hidden retake_wrap",
    ".type retake_wrap, @function",
    "retake_wrap:",
    ".cfi_startproc",
    ".cfi_personality 0x1b, {exception}",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    ".irp register, r10, rcx, rsi, rdi",
    "push \\register",
    ".endr",
    "mov ecx, r10d",
    "sub rsp, rcx",
    "and rsp, -64",
    "lea rsi, [rbp + 16]",
    "mov rdi, rsp",
    "jrcxz 2f",
    "rep movsb",
    "2: mov rcx, [rbp - 16]",
    "mov rsi, [rbp - 24]",
    "mov rdi, [rbp - 32]",
    "call r11",
    "sub rsp, 48",
    "mov [rsp], rax",
    "mov [rsp + 8], rdx",
    "movups [rsp + 16], xmm0",
    "movups [rsp + 32], xmm1",
    "mov edi, [rbp - 4]",
    "mov rsi, rax",
    "lea rdx, [rbp + 8]",
    "call {left}",
    "mov rax, [rsp]",
    "mov rdx, [rsp + 8]",
    "movups xmm0, [rsp + 16]",
    "movups xmm1, [rsp + 32]",
    "leave",
    ".cfi_def_cfa rsp, 8",
    ".cfi_restore rbp",
    "ret",
    ".cfi_endproc",
    ".size retake_wrap, . - retake_wrap",
    exception = sym call::on_exception,
    left = sym left,
);

unsafe extern "C" {
    safe fn retake_wrap();
}

pub fn begin() {
    let state = &private().follow;
    state.calls_left.set(if setup().call.until_exit == 0 { 0 } else { u32::MAX });
    state.is_guarded.set(false);
    state.has_null_argument.set(false);
}

pub fn allow(calls: u32) {
    private().follow.calls_left.set(calls);
    private().follow.is_guarded.set(true);
}

pub fn is_wanted() -> bool {
    private().follow.calls_left.get() != 0
}

pub fn is_guarded() -> bool {
    private().follow.is_guarded.get()
}

pub fn is_in_library() -> bool {
    private().follow.library_entry.get() != 0
}

/// Makes the hook that has these registers go on by way of `retake_wrap`.
pub fn wrap(registers: &mut Registers, stack_bytes: u32, journal_entry: u32) {
    let way_on = registers.general[Registers::RSP] - 16;
    registers.general[10] = u64::from(stack_bytes) | u64::from(journal_entry) << 32;
    registers.general[11] = memory::read(way_on);
    memory::write(way_on, retake_wrap as *const () as u64);
}

/// Ends the run if the call would be passed a block that has been freed.
pub fn check_arguments(callee: &Callee, registers: &Registers) {
    let pointers = || {
        (0..6)
            .filter(|index| callee.pointers >> index & 1 != 0)
            .map(|index| registers.general[Registers::ARGUMENTS[index]])
    };
    if setup().call.until_exit == 0 && pointers().any(blocks::is_freed) {
        call::end(ending::RETURNED);
    }
    private().follow.has_null_argument.set(pointers().any(|pointer| pointer == 0));
}

/// The caller makes a public call.
pub fn enter(hook: u64, registers: &mut Registers) {
    let stack = registers.general[Registers::RSP];
    if stack.abs_diff(setup().call.registers.general[Registers::RSP]) > LARGEST_STACK {
        return;
    }
    if !call_edits::edit_later_call(hook, registers) {
        return;
    }
    let callee = journal::callee(hook);
    check_arguments(&callee, registers);
    private().follow.library_entry.set(stack);
    coverage::cut();
    wrap(registers, callee.stack_bytes, journal::enter(hook, made_by::CALLER, registers, stack + 8));
}

/// `stack` is the stack pointer at the call's entry.
extern "C" fn left(journal_entry: u32, result: u64, stack: u64) {
    if journal_entry == telling::REAL_CALL {
        return telling::real_return(result);
    }
    journal::leave(journal_entry, result);
    if private().follow.library_entry.get() == stack {
        leave_library();
    }
}

/// A public call of the caller's is over.
pub fn leave_library() {
    let state = &private().follow;
    state.library_entry.set(0);
    coverage::cut();
    state.calls_left.set(state.calls_left.get().saturating_sub(1));
    if !is_wanted() {
        call::end(ending::RETURNED);
    }
}

/// Whether a stop, after the edited call has returned, says nothing about the library.
pub fn excuses(how: u8, fault_address: u64) -> bool {
    is_guarded()
        && match how {
            ending::OUT_OF_BLOCKS | ending::OUT_OF_TIME => true,
            ending::SIGNAL if fault_address < PAGE && private().follow.has_null_argument.get() => true,
            ending::SIGNAL | ending::ASAN | ending::UBSAN => !is_in_library(),
            _ => false,
        }
}
