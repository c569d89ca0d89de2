//! Finds the errors that no crash shows, by running one case several times under different conditions.
//!
//! The last trial decides how the case ends, so to the controller such an error is a crash like any other.

pub mod bounds;
pub mod uninitialised;
pub mod unreachable;

use core::cell::Cell;

use crate::protocol::*;
use crate::state::{Stack, private, setup, shared};
use crate::{memory, stop};

/// The conditions of one run. With all zero, it is an ordinary one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Trial {
    /// One of `check`, or 0.
    pub check: u8,
    /// Whether the stack of each allocation is taken, which is slow.
    notes_stacks: bool,
    /// Whether the call is made as the test made it.
    pub is_unedited: bool,
    fill: uninitialised::Fill,
}

/// Makes one isolated run.
type Run<'a> = &'a dyn Fn(Trial) -> CaseResult;

/// A block that the agent has allocated during a trial.
#[derive(Clone, Copy)]
struct Allocation {
    start: u64,
    size: u64,
    /// Whether anything is known to point to it.
    is_reached: bool,
    frames: [u64; HEAP_FRAMES],
}

const MOST_ALLOCATIONS: usize = 1 << 16;

#[repr(C)]
pub struct State {
    pub trial: Cell<Trial>,
    /// In the order of their addresses.
    allocations: Stack<Allocation, MOST_ALLOCATIONS>,
    unscanned: Stack<usize, MOST_ALLOCATIONS>,
}

fn trial() -> Trial {
    private().checks.trial.get()
}

/// What a case is to be examined for; 0 if for nothing.
pub fn wanted_by(case: usize) -> u8 {
    let batch = &shared().batch;
    let ops = &batch.ops[batch.starts[case].get() as usize..batch.starts[case + 1].get() as usize];
    match ops {
        [code, check, ..] if code.get() == op::CHECK => check.get(),
        _ => 0,
    }
}

/// Makes the runs that a check needs. The conditions of the last stay in force.
pub fn carry_out(check: u8, isolated: impl Fn() -> CaseResult) {
    let run = |trial| {
        private().checks.trial.set(trial);
        isolated()
    };
    let plain = Trial { check, ..Trial::default() };
    match check {
        check::UNINITIALISED => uninitialised::find(plain, &run),
        check::LEAKS => unreachable::find(plain, &run),
        _ => _ = run(plain),
    }
}

/// Before the edits of any run.
pub fn begin() {
    if trial().check == 0 {
        return;
    }
    private().checks.allocations.clear();
    shared().evidence.allocations.set(0);
    // ASan would keep local variables in frames of its own, which cannot be filled, and hold stale pointers.
    if setup().call.asan.uses_fake_stack != 0 && trial().check != check::BOUNDS {
        memory::write(setup().call.asan.uses_fake_stack, 0u32);
    }
    uninitialised::begin();
}

/// For each block that the agent allocates.
pub fn note_block(start: u64, size: u64) {
    if trial().check == 0 {
        return;
    }
    let (is_callers, mut frames) = (private().call.editing.get(), [0; HEAP_FRAMES]);
    if trial().notes_stacks && !is_callers {
        let mut slots = frames.iter_mut();
        stop::walk_call(&mut |address| slots.next().map(|slot| *slot = address).is_some());
    }
    private().checks.allocations.push(Allocation { start, size, is_reached: is_callers, frames });
    shared().evidence.allocations.update(|count| count + 1);
}

/// The edited call has returned, with this in rax and rdx.
pub fn after_return(result: [u64; 2]) {
    match trial().check {
        check::UNINITIALISED => uninitialised::compare_result(result[0] as u8),
        check::LEAKS => unreachable::look(result),
        _ => {}
    }
}

fn has_survived(result: CaseResult) -> bool {
    matches!(result.ending, ending::RETURNED | ending::EXITED)
}
