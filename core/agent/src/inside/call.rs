//! Entering the function with edited arguments, and getting back to the agent from wherever the call ends.

use core::arch::global_asm;
use core::cell::Cell;
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, Private, current_case, private, setup, shared, update_result};
use crate::sys::{self, address_of};
use crate::{
    call_edits, checks, coverage, edits, files, follow, handlers, intercept, journal, leaks, link, memory, telling,
};

#[repr(C)]
pub struct State {
    /// Those of the edited call, and of an inserted one.
    registers: Cell<Registers>,
    inserted: Cell<Registers>,
    /// As the last of those calls has left them, and as the edited call has.
    last_result: Cell<Registers>,
    own_result: Cell<Registers>,
    agent_stack: Cell<u64>,
    /// Whether anything comes after the call that is running.
    goes_on: Cell<u64>,
    /// Which call that is: 0 for the edited one, else the number of a call edit.
    step: Cell<usize>,
    journal_entry: Cell<u32>,
    has_edits: Cell<bool>,
    lacked_memory_before: Cell<bool>,
    /// Whether the edited call has returned to its caller.
    has_returned: Cell<bool>,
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
    "retake_enter:", "mov r11, rcx",
    // Loading the x87 unit takes as long as a small call, and few calls change it.
    "fnstcw [rsp - 8]",
    "fnstsw [rsp - 6]",
    "mov eax, [rsp - 8]",
    "cmp eax, [r11 + 128]",
    "je 4f",
    "fxrstor64 [r11 + 128]",
    "4: ldmxcsr [r11 + 152]",
    ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps xmm\\number, [r11 + 288 + 16 * \\number]",
    ".endr",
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
    ".cfi_personality 0x1b, {exception}",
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
"cmp qword ptr [r11 + {goes_on}], 0",
"jne 3f",
"mov edi, eax",
"call {returned}",
"3: mov [r11 + {last_result}], rax",
"mov [r11 + {last_result} + 8], rdx",
"fxsave64 [r11 + {last_result} + 128]",
"call {step_done}",
"movabs r11, {state}",
"mov rax, [r11 + {own_result}]",
"mov rdx, [r11 + {own_result} + 8]",
"fxrstor64 [r11 + {own_result} + 128]",
"leave",
".cfi_def_cfa rsp, 8",
".cfi_restore rbp",
"ret",
    ".cfi_endproc",
    ".size retake_call, . - retake_call",
    state = const PRIVATE_ADDRESS + offset_of!(Private, call) as u64,
    agent_stack = const offset_of!(State, agent_stack),
    goes_on = const offset_of!(State, goes_on),
last_result = const offset_of!(State, last_result),
own_result = const offset_of!(State, own_result),
exception = sym on_exception,
returned = sym returned,
step_done = sym step_done,
);

unsafe extern "C" {
    fn retake_guarded(body: extern "C" fn() -> !);
    fn retake_leave() -> !;
    fn retake_enter(function: u64, arguments: u64, stack_bytes: u64, registers: u64) -> !;
    pub safe fn __errno_location() -> u64;
}

fn lacks_memory() -> bool {
    const ENOMEM: i32 = 12;
    // In a static program, the agent's imports return 0.
    Some(__errno_location()).is_some_and(|errno| errno != 0 && memory::read::<i32>(errno) == ENOMEM)
}

pub fn prepare() {
    private().call.lacked_memory_before.set(lacks_memory());
    private().call.registers.set(setup().call.registers);
    intercept::hand_over_to_snapshot();
}

/// Runs the current case. Afterwards `Private::result` says how it ended.
pub fn run() {
    private().result.set(CaseResult::default());
    files::descriptors::begin();
    private().call.has_returned.set(false);
    private().call.step.set(0);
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
    state.has_edits.set(edits::apply(current_case(), arguments));
    state.editing.set(false);
    for step in &call.moves[..call.move_count as usize] {
        let value: u64 = memory::read(arguments + u64::from(step.offset));
        memory::write(address_of(&state.registers) + 8 * u64::from(step.word), value);
    }
    let is_checked = private().checks.trial.get().check != 0;
    state.goes_on.set(u64::from(leaves_own_call() || journal::is_noting() || telling::is_wanted() || is_checked));
    insert_next(how::BEFORE, 0);
    enter_own()
}

/// Whether the run is more than the edited call.
pub fn leaves_own_call() -> bool {
    follow::is_wanted() || follow::is_guarded() || call_edits::count() > 0
}

fn enter_own() -> ! {
    extern "C" fn skipped() -> u64 {
        call_edits::own_result_if_skipped().unwrap_or(0)
    }
    let (state, call) = (&private().call, &setup().call);
    let mut function = if state.has_edits.get() && call.hook != 0 { call.hook } else { call.function };
    state.step.set(0);
    if state.goes_on.get() != 0 {
        let registers = state.registers.get();
        if call_edits::count() > 0 {
            follow::check_arguments(&journal::callee(call.own_hook), &registers);
        }
        state.journal_entry.set(journal::enter(
            call.own_hook,
            made_by::EDITED,
            &registers,
            address_of(&private().arguments),
        ));
        if call_edits::own_result_if_skipped().is_some() {
            function = skipped as *const () as u64;
        }
    }
    private().follow.library_entry.set(call.registers.general[Registers::RSP]);
    // SAFETY: the registers and the stack are those that the function's real caller prepared.
    unsafe { retake_enter(function, address_of(&private().arguments), call.stack_bytes, address_of(&state.registers)) }
}

/// Makes the first call of this kind that is inserted after edit number `done`. Returns if there is none.
fn insert_next(kind: u64, done: usize) {
    /// For a variadic function, rax says how many vector registers may hold arguments.
    const VECTOR_REGISTERS: u64 = 8;
    let state = &private().call;
    let stack = address_of(&private().call_edits.stack);
    for number in done + 1..=call_edits::count() {
        let edit = call_edits::get(number);
        if edit.how != kind {
            continue;
        }
        let mut registers = setup().call.registers;
        registers.general[0] = VECTOR_REGISTERS;
        if !call_edits::pass_arguments(&edit, &mut registers, stack) {
            end(ending::RETURNED);
        }
        let callee = journal::callee(edit.hook);
        follow::check_arguments(&callee, &registers);
        state.inserted.set(registers);
        state.step.set(number);
        state.journal_entry.set(journal::enter(edit.hook, made_by::EDITED + number as u8, &registers, stack));
        private().follow.library_entry.set(registers.general[Registers::RSP]);
        // SAFETY: it is called as the edited function is, and nothing on the stack below the caller is used again.
        unsafe { retake_enter(edit.word, stack, callee.stack_bytes.into(), address_of(&state.inserted)) }
    }
}

/// The edited call or an inserted one has returned. This returns when the real caller is to go on.
extern "C" fn step_done() {
    let state = &private().call;
    let (step, result) = (state.step.get(), state.last_result.get());
    journal::leave(state.journal_entry.get(), result.general[0]);
    call_edits::set_result(step, result.general[0]);
    coverage::cut();
    let inserted = Registers::ARGUMENTS.map(|register| state.inserted.get().general[register]);
    if step == 0 {
        state.own_result.set(result);
    } else if journal::has_freed_object(call_edits::get(step).hook, &inserted) {
        // The test still counts on that object, and on all that it has got from it.
        end(ending::RETURNED);
    } else if call_edits::get(step).how == how::BEFORE {
        insert_next(how::BEFORE, step);
        enter_own();
    }
    insert_next(how::AFTER, step);
    if !follow::is_wanted() {
        let [rax, rdx, ..] = state.own_result.get().general;
        checks::after_return([rax, rdx]);
        returned(rax as u8);
    }
    return_to_caller();
}

fn return_to_caller() {
    private().call.has_returned.set(true);
    private().follow.library_entry.set(0);
}

/// Ends the run well if what would stop it is the caller's doing.
pub fn end_if_excused(how: u8, fault_address: u64) {
    if private().call.has_returned.get() && private().in_call.load(Relaxed) && follow::excuses(how, fault_address) {
        end(ending::RETURNED);
    }
}

extern "C" fn returned(status: u8) -> ! {
    update_result(|result| result.status = status);
    leaks::find();
    end(ending::RETURNED)
}

/// Ends the current call, from any stack and any thread.
#[unsafe(export_name = "retake_end")]
#[inline(never)]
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
    let blocks = coverage::blocks_run();
    update_result(|result| {
        result.ending = if editing && how == ending::SIGNAL { ending::MISFIT } else { how };
        result.blocks = blocks;
        result.lacked_memory = u8::from(lacks_memory() && !private().call.lacked_memory_before.get());
        result.is_elsewhere = u8::from(private().call.has_returned.get() || private().call.step.get() != 0);
    });
    if once {
        shared().batch.results[current_case()].set(private().result.get());
        link::send(private().socket.get(), event::STOPPED, []);
        link::obey(private().socket.get());
    }
}

/// A `longjmp` to a frame above the call is its way of returning.
pub fn before_longjmp(buffer: u64) {
    let guard: u64;
    // SAFETY: reads glibc's pointer guard from the thread's control block.
    unsafe { core::arch::asm!("mov {}, fs:[0x30]", out(reg) guard, options(nostack, readonly)) };
    // glibc keeps the stack pointer in the seventh word, mangled.
    let target = memory::read::<u64>(buffer + 48).rotate_right(17) ^ guard;
    let entry = private().follow.library_entry.get();
    let leaves_call = entry == 0 || target.wrapping_sub(entry) < follow::LARGEST_STACK;
    handlers::before_longjmp(target, leaves_call);
    if !leaves_call || !private().in_call.load(Relaxed) {
        return;
    }
    // A jump in the caller's own code is a test framework giving up.
    if !follow::is_wanted()
        || private().call.step.get() != 0 && !private().call.has_returned.get()
        || (entry == 0 && follow::is_guarded())
    {
        end(ending::RETURNED);
    }
    if private().call.has_returned.get() { follow::leave_library() } else { return_to_caller() }
}

/// The unwinder asks this of the agent's frames. An exception that leaves a public call is its way of returning; only
/// for a whole program is there no caller who could catch it.
pub extern "C" fn on_exception() -> u32 {
    const GO_ON_UNWINDING: u32 = 8;
    if intercept::is_in_snapshot() && private().in_call.load(Relaxed) && setup().call.is_whole_program == 0 {
        end(ending::RETURNED);
    }
    GO_ON_UNWINDING
}

/// Takes the place of `exit`, whose handlers belong to the program and not to the call.
#[unsafe(no_mangle)]
pub extern "C" fn retake_exit(status: u8) -> ! {
    update_result(|result| result.status = status);
    end(ending::EXITED)
}
