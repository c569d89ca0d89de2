//! Fuzzing. A `campaign` collects calls and keeps the results, each `strategy` proposes edits, the `search` runs them,
//! and `triage` makes sense of those that crash. No decision of the search reads a clock.

mod call;
mod campaign;
mod error;
mod options;
mod search;
mod strategy;
mod triage;

pub use campaign::*;
pub use error::Error;
pub use options::Options;
pub use search::{Moment, Solved};
pub use strategy::aim::targets::gather_targets;
pub use strategy::learn::Learnt;
pub use triage::shrink;
