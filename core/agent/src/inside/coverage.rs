//! Edge coverage with hit counts, and the budget of blocks, for code built by `retake cc`.

use core::arch::global_asm;
use core::mem::offset_of;

use crate::protocol::*;
use crate::state::{private, setup, shared};
use crate::{call, stop};

// The controller copies this over `__sanitizer_cov_trace_pc` in each module. It counts the edge that `edge_between`
// names. The code has no branch that depends on the data.
global_asm!(
    ".globl retake_block_hook, retake_block_hook_end",
    ".hidden retake_block_hook, retake_block_hook_end",
    "retake_block_hook:",
    "3:",
    "movabs rsi, {trace}",
    "mov eax, [rsp]",
    "lea rcx, [rip + 3b]",
    "sub eax, ecx",
    "imul eax, eax, {mixer}",
    "shr eax, 16",
    "mov ecx, [rsi + {previous}]",
    "xor ecx, eax",
    "shr eax, 1",
    "mov [rsi + {previous}], eax",
    "movzx eax, byte ptr [rsi + rcx + {hits}]",
    "mov edx, [rsi + {count}]",
    "mov [rsi + 2 * rdx + {touched}], cx",
    "cmp al, 1",
    "adc dx, 0",
    "mov [rsi + {count}], edx",
    "cmp al, 255",
    "adc al, 0",
    "mov [rsi + rcx + {hits}], al",
    "dec qword ptr [rsi + {left}]",
    "js 2f",
    "ret",
    "2: mov rdi, rsp",
    "movabs rax, {handler}",
    "jmp [rax]",
    "retake_block_hook_end:",
    mixer = const BLOCK_MIXER as i32,
    trace = const SHARED_ADDRESS + offset_of!(Shared, trace) as u64,
    previous = const offset_of!(Trace, previous_block),
    hits = const offset_of!(Trace, hits),
    count = const offset_of!(Trace, touched_count),
    touched = const offset_of!(Trace, touched),
    left = const offset_of!(Trace, blocks_left),
    handler = const PRIVATE_ADDRESS + offset_of!(crate::state::Private, coverage.over_budget) as u64,
);

unsafe extern "C" {
    safe fn retake_block_hook();
    safe fn retake_block_hook_end();
}

#[repr(C)]
pub struct State {
    over_budget: core::cell::Cell<Option<extern "C" fn(u64)>>,
    is_watching: core::cell::Cell<bool>,
    highest_stack: core::cell::Cell<u64>,
}

/// Writes the block hook to `address`, which the controller has made writable.
#[unsafe(no_mangle)]
extern "C" fn retake_install_block_hook(address: u64) {
    let start = retake_block_hook as *const () as u64;
    let end = retake_block_hook_end as *const () as u64;
    crate::memory::copy(address, start, end - start);
    private().coverage.over_budget.set(Some(over_budget));
}

/// Lets the call run on a little, and stops it in the outermost frame that is still active: the one with the loop.
extern "C" fn over_budget(stack_pointer: u64) {
    const WATCHED_BLOCKS: i64 = 20_000;
    let highest = &private().coverage.highest_stack;
    let excess = -shared().trace.blocks_left.get();
    call::end_if_excused(ending::OUT_OF_BLOCKS, 0);
    if excess <= WATCHED_BLOCKS {
        highest.set(if excess == 1 { stack_pointer } else { highest.get().max(stack_pointer) });
    } else if stack_pointer >= highest.get() || excess > 2 * WATCHED_BLOCKS {
        stop::here(ending::OUT_OF_BLOCKS);
    }
}

pub fn begin() {
    cut();
    stop_watching();
}

/// Has the hook call this for every block of the run, in place of counting against the budget.
pub fn watch_blocks(watcher: extern "C" fn(u64)) {
    private().coverage.over_budget.set(Some(watcher));
    private().coverage.is_watching.set(true);
    shared().trace.blocks_left.set(0);
}

/// The budget counts from here on.
pub extern "C" fn stop_watching() {
    private().coverage.over_budget.set(Some(over_budget));
    private().coverage.is_watching.set(false);
    shared().trace.blocks_left.set(shared().batch.block_budget.get() as i64);
}

/// How many the current call has passed.
pub fn blocks_run() -> u64 {
    let first = if private().coverage.is_watching.get() { 0 } else { shared().batch.block_budget.get() };
    first.wrapping_sub(shared().trace.blocks_left.get() as u64)
}

/// Counts an event as an edge that is taken once.
pub fn add_edge(edge: u16) {
    let trace = &shared().trace;
    if trace.hits[usize::from(edge)].get() == 0 {
        trace.hits[usize::from(edge)].set(1);
        let count = trace.touched_count.get() as u16;
        trace.touched[usize::from(count)].set(edge);
        trace.touched_count.set(count.wrapping_add(1).into());
    }
}

/// Between two public calls, so that not every pair of functions makes a new edge.
pub fn cut() {
    shared().trace.previous_block.set(0);
}

/// Hit counts that differ only a little say nothing new.
static COUNT_CLASS: [u8; 256] = {
    let mut classes = [0; 256];
    let mut count = 1;
    while count < 256 {
        classes[count] = match count {
            1 => 1,
            2 => 2,
            3 => 4,
            4..8 => 8,
            8..16 => 16,
            16..32 => 32,
            32..128 => 64,
            _ => 128,
        };
        count += 1;
    }
    classes
};

/// Clears the trace. Returns whether it held anything new, and a hash of it.
pub fn collect(remember: bool) -> (bool, u32) {
    let Shared { trace, seen, .. } = shared();
    let count = trace.touched_count.replace(0);
    trace.last_touched_count.set(count);
    let mut new = false;
    let mut path = 0u32;
    let map = if call::leaves_own_call() && setup().call.until_exit == 0 {
        FOLLOWING_MAP
    } else {
        setup().map as usize % MAX_MAPS
    };
    for edge in &trace.touched[..count as usize % MAP_SIZE] {
        let edge = usize::from(edge.get());
        let class = COUNT_CLASS[usize::from(trace.hits[edge].replace(0))];
        let mixed = ((edge as u32) << 8 | u32::from(class)).wrapping_mul(0x9e37_79b1);
        path = path.wrapping_add(mixed ^ mixed >> 15);
        let known = seen.maps[map][edge].get();
        if class & !known != 0 && remember {
            seen.maps[map][edge].set(known | class);
            seen.edges_in_map[map].set(seen.edges_in_map[map].get() + u32::from(known == 0));
            seen.edges.set(seen.edges.get() + u32::from(seen.by_any[edge].replace(1) == 0));
            new = true;
        }
    }
    (new, path)
}
