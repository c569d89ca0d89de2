//! Finds a run that depends on memory which nothing has written, by filling new heap and stack in two ways.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::{Run, Trial, has_survived, trial};
use crate::protocol::*;
use crate::state::{private, setup, shared};
use crate::{call, coverage, memory, stop};

/// Each is compared with zeros. With these a number is large, of either sign, and a pointer leads nowhere.
const OTHERS: [u8; 2] = [0x5a, 0xa5];

/// So often in turn, zeros must keep the recorded path and the other filling must leave it. A branch on a clock or a
/// random number passes one such round at most one time in four.
const ROUNDS: usize = 8;

#[repr(u8)]
#[derive(Clone, Copy, Default, PartialEq)]
enum Path {
    #[default]
    Ignored,
    Recorded,
    /// The run stops where it leaves the recorded one.
    Compared,
}

/// Which memory gets another filling than zeros.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Fill {
    path: Path,
    /// What the recorded run has returned.
    status: u8,
    other: u8,
    stack: bool,
    /// So many of the first blocks.
    blocks: u64,
}

pub fn find(plain: Trial, run: Run) {
    let zeros = Fill::default();
    let with = |fill| run(Trial { fill, ..plain });
    let first = with(zeros);
    for other in OTHERS.into_iter().filter(|_| has_survived(first)) {
        let second = with(Fill { other, stack: true, blocks: u64::MAX, ..zeros });
        let is_same_result = first.status == second.status || setup().call.returns_number == 0;
        if !has_survived(second) {
            return;
        } else if first.path != second.path || !is_same_result {
            return locate(plain, other, run);
        }
    }
}

/// Finds where the two runs part, and whether the stack or which block makes them.
fn locate(plain: Trial, other: u8, run: Run) {
    let zeros = Fill::default();
    let with = |fill| run(Trial { fill, ..plain });
    let status = with(Fill { path: Path::Recorded, ..zeros }).status;
    let (mut agreeing, mut differing) = (0, shared().evidence.allocations.get());
    let compared = |stack, blocks| Fill { path: Path::Compared, status, other, stack, blocks };
    let differs = |stack, blocks| with(compared(stack, blocks)).ending == ending::UNINITIALISED;
    if !(0..ROUNDS).all(|_| !differs(false, 0) && differs(true, u64::MAX)) {
        with(zeros);
        return;
    }
    if differs(true, 0) {
        return;
    }
    if !differs(false, differing) {
        differs(true, u64::MAX);
        return;
    }
    while agreeing + 1 < differing {
        let middle = agreeing.midpoint(differing);
        *if differs(false, middle) { &mut differing } else { &mut agreeing } = middle;
    }
    run(Trial { fill: compared(false, differing), notes_stacks: true, ..plain });
}

/// What the block that has just been allocated is filled with. `None` in any other run.
pub fn filler() -> Option<u8> {
    let is_other = shared().evidence.allocations.get() <= trial().fill.blocks;
    (trial().check == check::UNINITIALISED).then_some(if is_other { trial().fill.other } else { 0 })
}

pub fn begin() {
    let Trial { check, fill, .. } = trial();
    if check != check::UNINITIALISED {
        return;
    }
    let CallSetup { registers, free_stack_bytes, .. } = &setup().call;
    let filler = if fill.stack { fill.other } else { 0 };
    memory::fill(registers.general[Registers::RSP] - free_stack_bytes, filler, *free_stack_bytes);
    shared().evidence.filling.set([filler; 16]);
    match fill.path {
        Path::Ignored => coverage::watch_blocks(refill),
        Path::Recorded => coverage::watch_blocks(record),
        Path::Compared => coverage::watch_blocks(compare),
    }
}

// At each block, the stack that earlier calls have used is filled again, for the next function's variables. So these
// use none themselves. The count of blocks goes down from 0.
macro_rules! for_each_block {
    ($name:ident, $($code:literal),*; $($operands:tt)*) => {
        #[unsafe(naked)]
        extern "C" fn $name(_stack_pointer: u64) {
            naked_asm!(
                "movabs rsi, {shared}", "mov rcx, [rsi + {left}]", "not rcx", "cmp rcx, {most}", "jae {enough}",
                "movabs rdx, {evidence}", "movups xmm0, [rdx + {filling}]",
                ".set below, 16", ".rept 32", "movups [rdi - below], xmm0", ".set below, below + 16", ".endr",
                "mov eax, [rdi]", $($code,)* "ret",
                enough = sym coverage::stop_watching,
                filling = const offset_of!(Evidence, filling),
                shared = const SHARED_ADDRESS,
                left = const offset_of!(Shared, trace.blocks_left),
                most = const MAX_RECORDED_BLOCKS,
                evidence = const SHARED_ADDRESS + offset_of!(Shared, evidence) as u64,
                $($operands)*
            )
        }
    };
}

const BLOCKS: usize = offset_of!(Evidence, blocks);
const COUNT: usize = offset_of!(Evidence, block_count);

for_each_block!(refill,;);
for_each_block!(
    record, "mov [rdx + 4 * rcx + {blocks}], eax", "inc rcx", "mov [rdx + {count}], rcx";
    blocks = const BLOCKS, count = const COUNT,
);
for_each_block!(
    compare, "cmp rcx, [rdx + {count}]", "jae {parted}", "cmp [rdx + 4 * rcx + {blocks}], eax", "jne {parted}";
    blocks = const BLOCKS, count = const COUNT, parted = sym parted,
);

/// Describes the error. Its place is the last block that both runs have passed, so many from the start.
fn describe(shared_blocks: usize, near: u64) -> &'static StopRecord {
    let (record, Trial { fill, notes_stacks, .. }) = (stop::clear(), trial());
    let last = shared().evidence.blocks.get(shared_blocks.wrapping_sub(1)).map_or(near as u32, |block| block.get());
    record.fault_address.set(near.wrapping_add_signed((last.wrapping_sub(near as u32) as i32).into()));
    let block = private().checks.allocations.items().get((fill.blocks as usize).wrapping_sub(1));
    record.allocated.set(block.filter(|_| notes_stacks).map(|block| block.get().frames).unwrap_or_default());
    record
}

extern "C" fn parted(stack_pointer: u64) -> ! {
    describe(!shared().trace.blocks_left.get() as usize, memory::read(stack_pointer));
    stop::unwind(ending::UNINITIALISED);
    call::end(ending::UNINITIALISED)
}

pub fn compare_result(status: u8) {
    let fill = trial().fill;
    if fill.path == Path::Compared
        && shared().trace.blocks_left.get() < 0
        && status != fill.status
        && setup().call.returns_number != 0
    {
        let record = describe(-shared().trace.blocks_left.get() as usize, setup().call.function);
        stop::push_frame(record.fault_address.get());
        call::end(ending::UNINITIALISED);
    }
}
