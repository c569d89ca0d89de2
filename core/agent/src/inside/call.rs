//! Entering the function with edited arguments, and getting back to the agent from wherever the call ends.

use core::arch::global_asm;
use core::cell::Cell;
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, Private, current_case, private, setup, shared, update_result};
use crate::sys::{self, address_of};
use crate::{edits, files, handlers, leaks, link, memory};

#[repr(C)]
pub struct State {
    registers: Cell<Registers>,
    agent_stack: Cell<u64>,
    until_exit: Cell<u64>,
    has_returned: Cell<u8>,
    /// Set while the edits are applied, when a fault is theirs and not the function's.
    pub editing: Cell<bool>,
}

// `retake_call` is an ordinary frame between the real caller and the function, so that unwinders see both.
global_asm!(
    ".globl retake_guarded, retake_leave, retake_enter, retake_call, retake_returned",
    ".hidden retake_guarded, retake_leave, retake_enter, retake_call, retake_returned",
    "retake_guarded:",
    ".irp register, rbx, rbp, r12, r13, r14, r15",
    "push \\register",
    ".endr",
    "movabs rax, {state}",
    "mov [rax + {agent_stack}], rsp",
    "push 0",
    "call rdi",
    "retake_leave:",
    "cld",
    "movabs rax, {state}",
    "mov rsp, [rax + {agent_stack}]",
    ".irp register, r15, r14, r13, r12, rbp, rbx",
    "pop \\register",
    ".endr",
    "ret",
    "retake_enter:",
    "movabs r11, {state}",
    "fxrstor64 [r11 + 128]",
    "mov rbx, [r11 + 24]",
    "mov rbp, [r11 + 48]",
    "mov rsp, [r11 + 56]",
    "mov r12, [r11 + 96]",
    "mov r13, [r11 + 104]",
    "mov r14, [r11 + 112]",
    "mov r15, [r11 + 120]",
    ".type retake_call, @function",
    "retake_call:",
    ".cfi_startproc",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "sub rsp, rdx",
    "and rsp, -64",
    "mov rcx, rdx",
    "mov r10, rdi",
    "mov rdi, rsp",
    "jrcxz 2f",
    "rep movsb",
    "2: mov rax, [r11]",
    "mov rdx, [r11 + 8]",
    "mov rcx, [r11 + 16]",
    "mov rsi, [r11 + 32]",
    "mov rdi, [r11 + 40]",
    "mov r8, [r11 + 64]",
    "mov r9, [r11 + 72]",
    "call r10",
    "retake_returned:",
    "movabs r11, {state}",
"cmp qword ptr [r11 + {until_exit}], 0",
"jne 3f",
"mov edi, eax",
"call {returned}",
"3: mov byte ptr [r11 + {has_returned}], 1",
"leave",
".cfi_def_cfa rsp, 8",
".cfi_restore rbp",
"ret",
    ".cfi_endproc",
    ".size retake_call, . - retake_call",
    state = const PRIVATE_ADDRESS + offset_of!(Private, call) as u64,
    agent_stack = const offset_of!(State, agent_stack),
    until_exit = const offset_of!(State, until_exit),
has_returned = const offset_of!(State, has_returned),
returned = sym returned,
);

unsafe extern "C" {
    fn retake_guarded(body: extern "C" fn() -> !);
    fn retake_leave() -> !;
    fn retake_enter(function: u64, arguments: u64, stack_bytes: u64) -> !;
}

pub fn prepare() {
    private().call.registers.set(setup().call.registers);
    private().call.until_exit.set(setup().call.until_exit);
}

/// Runs the current case. Afterwards `Private::result` says how it ended.
pub fn run() {
    private().result.set(CaseResult::default());
    files::descriptors::begin();
    private().in_call.store(true, Relaxed);
    // SAFETY: `end` comes back here with the callee-saved registers restored, past frames that own nothing.
    unsafe { retake_guarded(edit_and_enter) }
}

extern "C" fn edit_and_enter() -> ! {
    let state = &private().call;
    let call = &setup().call;
    let arguments = address_of(&private().arguments);
    memory::copy(arguments, address_of(&setup().arguments.items), setup().arguments.count);
    state.editing.set(true);
    let is_edited = edits::apply(current_case(), arguments);
    state.editing.set(false);
    for step in &call.moves[..call.move_count as usize] {
        let value: u64 = memory::read(arguments + u64::from(step.offset));
        memory::write(address_of(&state.registers) + 8 * u64::from(step.word), value);
    }
    // SAFETY: the registers and the stack are those that the function's real caller prepared.
    unsafe {
        retake_enter(if is_edited && call.hook != 0 { call.hook } else { call.function }, arguments, call.stack_bytes)
    }
}

extern "C" fn returned(status: u8) -> ! {
    update_result(|result| result.status = status);
    leaks::find();
    end(ending::RETURNED)
}

/// Ends the current call, from any stack and any thread.
pub extern "C" fn end(how: u8) -> ! {
    if how != ending::NEEDS_FORK {
        handlers::end_if_running();
    }
    handlers::forget();
    conclude(how);
    if private().mode.get() == Mode::Once {
        sys::exit(u64::from(!matches!(how, ending::RETURNED | ending::EXITED)));
    }
    // SAFETY: `run` is waiting on the agent's stack, and only one thread gets past `conclude`.
    unsafe { retake_leave() }
}

/// Records the ending. A single call then waits for the controller, and returns if that resumes it.
pub fn conclude(how: u8) {
    let once = private().mode.get() == Mode::Once;
    if !private().in_call.swap(false, Relaxed) {
        if once {
            return;
        }
        loop {
            sys::call(sys::PAUSE, []);
        }
    }
    let editing = private().call.editing.replace(false);
    let blocks = shared().batch.block_budget.get().wrapping_sub(shared().trace.blocks_left.get() as u64);
    update_result(|result| {
        result.ending = if editing && how == ending::SIGNAL { ending::MISFIT } else { how };
        result.blocks = blocks;
        result.has_returned = private().call.has_returned.replace(0);
    });
    if once {
        shared().batch.results[current_case()].set(private().result.get());
        link::send(private().socket.get(), event::STOPPED, []);
        link::obey(private().socket.get());
    }
}

/// A `longjmp` to a frame above the call is its way of returning. What the caller does next is not the call's doing.
pub fn before_longjmp(buffer: u64) {
    let guard: u64;
    // SAFETY: reads glibc's pointer guard from the thread's control block.
    unsafe { core::arch::asm!("mov {}, fs:[0x30]", out(reg) guard, options(nostack, readonly)) };
    // glibc keeps the stack pointer in the seventh word, mangled.
    let target = memory::read::<u64>(buffer + 48).rotate_right(17) ^ guard;
    const LARGEST_STACK: u64 = 64 << 20;
    let leaves_call = target.wrapping_sub(setup().call.registers.general[Registers::RSP]) < LARGEST_STACK;
    handlers::before_longjmp(target, leaves_call);
    if leaves_call && setup().call.until_exit == 0 {
        end(ending::RETURNED);
    }
}

/// Takes the place of `exit`, whose handlers belong to the program and not to the call.
#[unsafe(no_mangle)]
pub extern "C" fn retake_exit(status: u8) -> ! {
    update_result(|result| result.status = status);
    end(ending::EXITED)
}
