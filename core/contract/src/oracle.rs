//! Whoever can run a call again with other values, and what it tells of the run.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::model::{Action, Model, Mutant};
use crate::observed::SeenCall;

/// Runs experiments on one call. None of them counts as fuzzing, or uses up the novelty of its coverage.
pub trait Oracle {
    /// Runs the mutant, with `more` actions after its own. `None` once no more experiments can be afforded.
    fn run(&mut self, model: &Model, mutant: &Mutant, more: &[Action]) -> Option<Run>;

    /// The public calls of the mutant's run, each with whether `watched` had been freed before it.
    fn journal(&mut self, model: &Model, mutant: &Mutant, watched: u64) -> Vec<SeenCall>;

    /// Whether the mutant is known to run to its end.
    fn survives(&mut self, model: &Model, mutant: &Mutant) -> bool {
        self.run(model, mutant, &[]).is_some_and(|run| run.crash.is_none())
    }
}

/// What one experiment has shown.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The edges that it has taken, as far as it got.
    pub edges: BTreeSet<u16>,
    /// Equal for runs that took the same edges about as often.
    pub path: u32,
    /// Whether it was denied memory or a system call, so that it says little about the library.
    pub was_refused: bool,
    /// `None` if it has run to its end.
    pub crash: Option<Crash>,
}

/// How a run has gone wrong.
#[derive(Clone, Debug)]
pub struct Crash {
    /// What has happened.
    pub kind: CrashKind,
    /// The innermost instruction in the user's code.
    pub place: u64,
    /// The address that it has failed to use, or 0.
    pub address: u64,
    /// The object that this belongs to or lies beside. Empty if none is known.
    pub object: Range<u64>,
    /// Whose that is.
    pub owner: Owner,
    /// Whether `place` is in the caller's code.
    pub is_in_caller: bool,
    /// Whether the C library was following a format.
    pub is_in_format: bool,
    /// Whether it has happened in another public call than the edited one.
    pub is_elsewhere: bool,
}

/// What has happened in a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrashKind {
    /// A read beside an object.
    OverRead,
    /// A write there.
    OverWrite,
    /// A block was used, or freed, after it had been freed.
    Freed,
    /// Something was freed that is no block.
    BadFree,
    /// An access near address 0.
    Null,
    /// An access to any other address that has no memory, or a range that makes no sense.
    Wild,
    /// The program has ended itself.
    Abort,
    /// It has not finished.
    Hang,
    /// The stack is full.
    Recursion,
    /// Anything else, such as a division by zero.
    Other,
}

/// Whose an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The library has allocated or defined it.
    Library,
    /// Its caller has.
    Caller,
    /// An edit has made it: the run's block of this index.
    Edit(usize),
}

impl Run {
    /// Whether it has taken every edge that `other` took. If not, some branch has sent it another way.
    pub fn goes_as_far_as(&self, other: &Self) -> bool {
        !other.edges.is_empty() && other.edges.is_subset(&self.edges)
    }

    /// Whether it has crashed at the same place as `crash`.
    pub fn crashes_like(&self, crash: &Crash) -> bool {
        self.crash.as_ref().is_some_and(|own| own.place == crash.place)
    }
}

impl CrashKind {
    /// Whether it is an access beside an object.
    pub fn is_overrun(self) -> bool {
        matches!(self, Self::OverRead | Self::OverWrite)
    }
}
