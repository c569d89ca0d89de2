//! The agent in the running program: it announces the process, and counts and reports the calls that reach a hook.

use core::arch::global_asm;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::protocol::*;
use crate::sys::address_of;
use crate::{call, faults, link, memory, variables};

/// `protocol::CallSite`, as threads share it.
#[repr(C)]
struct Site {
    return_address: AtomicU64,
    hook: AtomicU64,
    count: AtomicU64,
    next_report: AtomicU64,
}

/// `protocol::Lineage`, as threads share it.
#[repr(C)]
struct Descent {
    root: AtomicU32,
    forks: AtomicU32,
    depth: AtomicU32,
    steps: [AtomicU32; 13],
}

#[unsafe(export_name = "retake_sites")]
// SAFETY: atomics are valid when zeroed.
static SITES: [Site; MAX_CALL_SITES] = unsafe { core::mem::zeroed() };

#[unsafe(export_name = "retake_lineage")]
// SAFETY: atomics are valid when zeroed.
static LINEAGE: Descent = unsafe { core::mem::zeroed() };

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn(i32, u64, u64) = start;

unsafe extern "C" {
    safe fn __register_atfork(prepare: extern "C" fn(), parent: usize, child: extern "C" fn(), owner: usize) -> i32;
}

extern "C" fn start(_argc: i32, _argv: u64, environment: u64) {
    let name = (0..)
        .map(|index| memory::read::<u64>(environment + 8 * index))
        .take_while(|&entry| entry != 0)
        .find_map(|entry| memory::string(entry, 128).strip_prefix(SOCKET_VARIABLE.as_bytes())?.strip_prefix(b"="));
    if let Some(name) = name {
        link::set_socket_name(name);
        __register_atfork(before_fork, 0, in_child, 0);
        link::report(event::STARTED, []);
    }
}

// A static program has no loader to call `start`. The controller sends it here, with its real entry in r12.
global_asm!(
".globl retake_start_static, retake_nothing", ".hidden retake_start_static, retake_nothing",
".pushsection .text.retake_start_static, \"axR\", @progbits",
"retake_start_static:", "mov rdi, [rsp]", "lea rdx, [rsp + 8 * rdi + 16]", "call {start}", "xor edx, edx", "jmp r12",
// What the agent imports is bound to this there.
"retake_nothing:", "xor eax, eax", "ret", ".popsection",
start = sym start,
);

extern "C" fn before_fork() {
    LINEAGE.forks.fetch_add(1, Relaxed);
}

extern "C" fn in_child() {
    let nth_child = LINEAGE.forks.swap(0, Relaxed);
    if let Some(step) = LINEAGE.steps.get(LINEAGE.depth.load(Relaxed) as usize) {
        step.store(nth_child, Relaxed);
        LINEAGE.depth.fetch_add(1, Relaxed);
    }
}

// A stub pushes the hook's id and calls this. At a function's entry the stack pointer is 8 past a multiple of 16,
// so 648 bytes more leave the `Registers` aligned.
global_asm!(
    ".globl retake_hook",
    ".hidden retake_hook",
    // Only the controller refers to this code, so it is marked to survive the linker's garbage collection.
    ".pushsection .text.retake_hook, \"axR\", @progbits",
    "retake_hook:",
    ".cfi_startproc",
    "sub rsp, 648",
    ".cfi_def_cfa_offset 672",
    ".set word, 0",
    ".irp register, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15",
    "mov [rsp + 8 * word], \\register",
    ".set word, word + 1",
    ".endr",
    "fxsave64 [rsp + 128]",
    "lea rax, [rsp + 664]",
    "mov [rsp + 56], rax",
    "mov rdi, [rsp + 656]",
    "mov rsi, rsp",
    "call {reached}",
    "fxrstor64 [rsp + 128]",
    ".set word, 0",
    ".irp register, rax, rdx, rcx, rbx, rsi, rdi, rbp, r8, r8, r9, r10, r11",
    "mov \\register, [rsp + 8 * word]",
    ".set word, word + 1",
    ".endr",
    "add rsp, 648",
    ".cfi_def_cfa_offset 24",
    "ret 8",
    ".cfi_endproc",
    ".popsection",
    reached = sym reached,
);

extern "C" fn reached(hook: u64, registers: &mut Registers) {
    if (FAULT_HOOK..FAULT_HOOK + MAX_FAILING as u64).contains(&hook) {
        return faults::enter((hook - FAULT_HOOK) as usize, registers);
    }
    if hook == LONGJMP_HOOK {
        return call::before_longjmp(registers.general[Registers::RDI]);
    }
    if hook == GETENV_HOOK {
        return variables::note(registers.general[Registers::RDI]);
    }
    if hook == LOADER_HOOK {
        link::report(event::HOOK, [hook]);
        return;
    }
    let return_address = memory::read(registers.general[Registers::RSP]);
    let Some(site) = find_site(hook, return_address) else { return };
    let count = site.count.fetch_add(1, Relaxed) + 1;
    if count >= site.next_report.load(Relaxed) {
        let answer = link::report(event::HOOK, [hook, address_of(registers), return_address, count]);
        site.next_report.store(answer.unwrap_or(u64::MAX), Relaxed);
    }
}

fn find_site(hook: u64, return_address: u64) -> Option<&'static Site> {
    let first = (return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
    /// Keeps a full table from slowing the program down.
    const MOST_STEPS: usize = 256;
    (0..MOST_STEPS).map(|step| &SITES[(first + step) % MAX_CALL_SITES]).find(|site| {
        let owner = site.return_address.compare_exchange(0, return_address, Relaxed, Relaxed);
        if owner.is_err_and(|owner| owner != return_address) {
            return false;
        }
        // One indirect call can reach several hooks. Ids start at 1.
        !site.hook.compare_exchange(0, hook, Relaxed, Relaxed).is_err_and(|owner| owner != hook)
    })
}
