//! The agent in the running program: it announces the process, and counts and reports the calls that reach a hook.

use core::arch::global_asm;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::protocol::*;
use crate::state::private;
use crate::sys::address_of;
use crate::{call, faults, follow, link, memory, streams, telling, variables};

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

#[unsafe(export_name = "retake_passed")]
static PASSED: [AtomicU8; PASSED_BITS / 8] = [const { AtomicU8::new(0) }; PASSED_BITS / 8];

/// For the results of the functions that the controller calls.
#[unsafe(export_name = "retake_scratch")]
static SCRATCH: [AtomicU64; HEAP_FRAMES + 1] = [const { AtomicU64::new(0) }; HEAP_FRAMES + 1];

static NO_ENTRY: u64 = 0;
/// In a snapshot, it points to `follow::State::library_entry`.
static LIBRARY_ENTRY: AtomicPtr<u64> = AtomicPtr::new((&raw const NO_ENTRY).cast_mut());

/// From now on, hooks report nothing, and serve the edited runs.
pub fn hand_over_to_snapshot() {
    LIBRARY_ENTRY.store(private().follow.library_entry.as_ptr(), Relaxed);
}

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

// A stub pushes the hook's id and calls this. It aligns the stack itself: gcc leaves that out when it calls a function
// which it knows to have no need.
global_asm!(
    ".globl retake_hook",
    ".hidden retake_hook",
    // Only the controller refers to this code, so it is marked to survive the linker's garbage collection.
    ".pushsection .text.retake_hook, \"axR\", @progbits",
    "retake_hook:",
    ".cfi_startproc",
    ".cfi_def_cfa_offset 24",
    // The library's own calls of its public functions are many, and of no interest in a snapshot.
    "push rax",
    ".cfi_def_cfa_offset 32",
    "mov rax, [rip + {library_entry}]",
    "cmp rsp, [rax]",
    "pop rax",
    ".cfi_def_cfa_offset 24",
    "jae 2f",
    "cmp dword ptr [rsp + 8], {first_special}",
    "jae 2f",
    "ret 8",
    "2: push rbp",
    ".cfi_def_cfa_offset 32",
    ".cfi_offset rbp, -32",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "sub rsp, 640",
    "and rsp, -16",
    ".set word, 0",
    ".irp register, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15",
    "mov [rsp + 8 * word], \\register",
    ".set word, word + 1",
    ".endr",
    // Where `fxsave` would put them, in a tenth of its time.
    ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps [rsp + 288 + 16 * \\number], xmm\\number",
    ".endr",
    "mov rax, [rbp]",
    "mov [rsp + 48], rax",
    "lea rax, [rbp + 24]",
    "mov [rsp + 56], rax",
    "mov rdi, [rbp + 16]",
    "mov rsi, rsp",
    "call {reached}",
    ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps xmm\\number, [rsp + 288 + 16 * \\number]",
    ".endr",
    "mov rax, [rsp + 48]",
    "mov [rbp], rax",
    ".set word, 0",
    ".irp register, rax, rdx, rcx, rbx, rsi, rdi, r8, r8, r8, r9, r10, r11",
    "mov \\register, [rsp + 8 * word]",
    ".set word, word + 1",
    ".endr",
    "leave",
    ".cfi_def_cfa rsp, 24",
    ".cfi_restore rbp",
    "ret 8",
    ".cfi_endproc",
    ".popsection",
    reached = sym reached,
    library_entry = sym LIBRARY_ENTRY,
    first_special = const READER_HOOK,
);

/// Only there are the agent's three areas mapped.
pub fn is_in_snapshot() -> bool {
    LIBRARY_ENTRY.load(Relaxed).cast_const() != &raw const NO_ENTRY
}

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
    if is_in_snapshot() {
        return match hook {
            _ if !private().in_call.load(Relaxed) || hook == LOADER_HOOK => {}
            READER_HOOK.. => streams::enter_reader(hook, registers),
            _ => follow::enter(hook, registers),
        };
    }
    if hook == LOADER_HOOK {
        link::report(event::HOOK, [hook]);
    } else if hook < READER_HOOK {
        count_call(hook, registers);
        note_passed(registers);
        telling::real_entry(hook, registers);
    }
}

fn note_passed(registers: &Registers) {
    const LOWEST_ADDRESS: u64 = 1 << 16;
    let arguments = Registers::ARGUMENTS.map(|register| registers.general[register]);
    for bit in arguments.into_iter().filter(|&word| word >= LOWEST_ADDRESS).map(passed_bit) {
        PASSED[bit / 8].store(PASSED[bit / 8].load(Relaxed) | 1 << (bit % 8), Relaxed);
    }
}

/// Adds the control words and the x87 registers, which the agent's own code leaves alone.
fn complete(registers: &mut Registers) {
    let mut now = *registers;
    // SAFETY: `Registers` has the size and the alignment that `fxsave` needs.
    unsafe { core::arch::asm!("fxsave64 [{}]", in(reg) &raw mut now.floating, options(nostack)) };
    let vectors = Registers::xmm_word(0) - registers.general.len();
    registers.floating[..vectors].copy_from_slice(&now.floating[..vectors]);
}

fn count_call(hook: u64, registers: &mut Registers) {
    let return_address = memory::read(registers.general[Registers::RSP]);
    let Some(site) = find_site(hook, return_address) else { return };
    if site.next_report.load(Relaxed) == u64::MAX {
        return site.count.store(site.count.load(Relaxed) + 1, Relaxed);
    }
    let count = site.count.fetch_add(1, Relaxed) + 1;
    if count >= site.next_report.load(Relaxed) {
        complete(registers);
        let answer = link::report(event::HOOK, [hook, address_of(registers), return_address, count]);
        site.next_report.store(answer.unwrap_or(u64::MAX), Relaxed);
    }
}

fn find_site(hook: u64, return_address: u64) -> Option<&'static Site> {
    let first = (return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
    /// Keeps a full table from slowing the program down.
    const MOST_STEPS: usize = 256;
    (0..MOST_STEPS).map(|step| &SITES[(first + step) % MAX_CALL_SITES]).find(|site| {
        // One indirect call can reach several hooks. Ids start at 1.
        claims(&site.return_address, return_address) && claims(&site.hook, hook)
    })
}

/// Whether a word has this value, or was free to be given it. A locked instruction costs more than the rest of a hook.
fn claims(word: &AtomicU64, value: u64) -> bool {
    match word.load(Relaxed) {
        0 => !word.compare_exchange(0, value, Relaxed, Relaxed).is_err_and(|owner| owner != value),
        owner => owner == value,
    }
}
