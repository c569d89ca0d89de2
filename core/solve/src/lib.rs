//! Finds edits by solving. A call's editable bytes become unknowns, its trace turns them into formulas, and z3 is asked
//! for other bytes that take a branch the other way or make an access go wrong.
//!
//! An answer is only a proposal. Whatever has no formula takes the value that it had, so an answer may be wrong.
//!
//! Each folder uses only those before it: `formula`, `machine`, `walk`, `ask`.

mod ask;
mod formula;
mod machine;
mod walk;

pub use ask::{Answer, Effort, Error, Solver};
pub use walk::{Kind, Question, Run, Scope};
