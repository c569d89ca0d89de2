//! Parks a copy of a process at a call, and runs edited calls from there.

mod arena;
mod capture;
mod execute;
pub mod faults;
mod instrument;
mod job;
mod once;
mod park;
mod probe;
mod snapshot;
mod stop;

pub use arena::{Arena, Comparison, Execution, OperandKind};
pub use capture::{Dump, Object};
pub use execute::{Executor, Isolation, Limits, QUICK_FRAMES};
pub use job::Job;
pub use once::{Finished, SingleCall};
pub use probe::infer_model;
pub use retake_agent::protocol::{MAX_CASES, MAX_MAPS, MAX_PROBES};
pub use snapshot::{Facts, Handoff, Snapshot};
pub use stop::Ending;
