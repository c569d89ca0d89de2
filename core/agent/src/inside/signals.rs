//! The one signal handler of a snapshot: page faults, breakpoints, trapped system calls, crashes and timeouts.

use core::arch::global_asm;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{STACK_BYTES, private, rewinding, shared};
use crate::sys::{self, address_of};
use crate::{breakpoints, call, faults, handlers, pages, probes, stop, syscalls};

const ILL: u64 = 4;
const TRAP: u64 = 5;
const ABRT: u64 = 6;
const BUS: u64 = 7;
const FPE: u64 = 8;
const SEGV: u64 = 11;
const XFSZ: u64 = 25;
const SYS: u64 = 31;
const OVERDUE: u64 = OVERDUE_SIGNAL as u64;
const OWN: [u64; 8] = [ILL, TRAP, ABRT, BUS, FPE, SEGV, SYS, OVERDUE];

/// The kernel's `ucontext_t`, as far as the signal mask.
#[repr(C)]
pub struct Context {
    header: [u64; 5],
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    r11_to_r15: [u64; 5],
    pub rdi: u64,
    pub rsi: u64,
    rbp_rbx: [u64; 2],
    pub rdx: u64,
    pub rax: u64,
    rcx: u64,
    pub rsp: u64,
    pub rip: u64,
    pub flags: u64,
    segments: u64,
    pub error_code: u64,
    pub trap_number: u64,
    rest: [u64; 11],
    pub mask: u64,
}

impl Context {
    pub fn registers(&self) -> [u64; 17] {
        let [rbp, rbx] = self.rbp_rbx;
        let [r11, r12, r13, r14, r15] = self.r11_to_r15;
        [
            self.rax, self.rdx, self.rcx, rbx, self.rsi, self.rdi, rbp, self.rsp, self.r8, self.r9, self.r10, r11, r12,
            r13, r14, r15, self.rip,
        ]
    }
}

#[repr(C)]
pub struct Info {
    header: [i32; 4],
    pub address: u64,
    rest: [u64; 13],
}

// libgcc and gdb know a signal frame by exactly these instructions, outside any function's unwind entry.
global_asm!(".globl __restore_rt", ".hidden __restore_rt", "nop", "__restore_rt:", "mov rax, 15", "syscall");

unsafe extern "C" {
    safe fn __restore_rt();
}

pub fn is_own(signal: u64) -> bool {
    OWN.contains(&signal)
}

pub fn is_memory_fault(signal: u64) -> bool {
    matches!(signal, SEGV | BUS)
}

pub fn own_mask() -> u64 {
    OWN.iter().map(|signal| 1 << (signal - 1)).sum()
}

pub fn install() {
    // SA_SIGINFO, SA_RESTORER, SA_ONSTACK, and SA_NODEFER because the handler often leaves without returning.
    const FLAGS: u64 = 0x4 | 0x0400_0000 | 0x0800_0000 | 0x4000_0000;
    const IGNORE: u64 = 1;
    const UNBLOCK: u64 = 1;
    let stack = [address_of(&private().signal_stack), 0, STACK_BYTES as u64];
    sys::call(sys::SIGALTSTACK, [address_of(&stack)]);
    let set = |signal, handler| {
        let action = [handler, FLAGS, __restore_rt as *const () as u64, 0];
        sys::call(sys::SIGACTION, [signal, address_of(&action), 0, 8]);
    };
    OWN.into_iter().for_each(|signal| set(signal, handle as *const () as u64));
    // A write past the limit on file size then fails, as on a full disk.
    set(XFSZ, IGNORE);
    let mask = own_mask();
    sys::call(sys::SIGPROCMASK, [UNBLOCK, address_of(&mask), 0, 8]);
    sys::call(sys::SIGPROCMASK, [UNBLOCK, 0, address_of(&private().first_mask), 8]);
}

/// Notes what a signal does now, for `undo`.
pub fn save_action(signal: u64) {
    let mut action = [0; 4];
    let is_valid = sys::call(sys::SIGACTION, [signal, 0, sys::address_of_mut(&mut action), 8]) == 0;
    if is_valid && !private().replaced_actions.push((signal, action)) {
        syscalls::require_fork();
    }
}

pub fn undo() {
    const SET: u64 = 2;
    handlers::undo();
    while let Some((signal, action)) = private().replaced_actions.pop() {
        sys::call(sys::SIGACTION, [signal, address_of(&action), 0, 8]);
    }
    if private().mask_changed.replace(false) {
        sys::call(sys::SIGPROCMASK, [SET, address_of(&private().first_mask), 0, 8]);
    }
}

extern "C" fn handle(signal: i32, info: &Info, context: &mut Context) {
    let batch = &shared().batch;
    let in_call = private().in_call.load(Relaxed);
    match signal as u64 {
        SEGV if rewinding() && context.error_code & WRITE_FAULT != 0 && pages::save(info.address) => {}
        TRAP if probes::hit(context.rip - 1) => context.rip -= 1,
        TRAP if faults::branch(context.rip - 1, context) => {}
        TRAP if breakpoints::hit(context.rip - 1) => context.rip -= 1,
        SYS => context.rax = syscalls::handle(context) as u64,
        OVERDUE if in_call && batch.overdue.load(Relaxed) == batch.serial.load(Relaxed) => {
            stop::current().registers.set(context.registers());
            stop::here(ending::OUT_OF_TIME)
        }
        OVERDUE => {}
        _ if !in_call => sys::exit(1),
        signal if signal != ABRT && handlers::repair(signal, info, context) => {}
        signal => crash(signal, info.address, context),
    }
}

pub fn crash(signal: u64, address: u64, context: &mut Context) -> ! {
    let interrupted = private().unwinding.replace(0);
    if interrupted != 0 {
        call::end(interrupted);
    }
    handlers::end_if_running();
    call::end_if_excused(ending::SIGNAL, if is_memory_fault(signal) { address } else { u64::MAX });
    stop::record_signal(signal, address, context);
    call::end(ending::SIGNAL)
}

/// A signal of the agent's that the call has sent to itself.
pub fn raise(signal: u64, context: &mut Context) {
    // `abort` ends the program even if a handler returns.
    if signal == ABRT
        || !handlers::repair(signal, &Info { header: [signal as i32, 0, 0, 0], address: 0, rest: [0; 13] }, context)
    {
        crash(signal, 0, context);
    }
}
