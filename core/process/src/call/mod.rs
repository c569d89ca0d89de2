//! Parks a copy of a process at a call, and runs edited calls from there.

mod arena;
mod execute;
mod experiments;
pub mod faults;
mod instrument;
mod job;
mod journal;
mod once;
mod park;
mod read;
mod streams;
pub mod transcript;

mod snapshot;
mod stop;
mod watched;

pub use arena::{Arena, Comparison, Execution, OperandKind};
pub use execute::{Executor, Isolation, Limits, QUICK_FRAMES};
pub use experiments::Experiments;
pub use job::Job;
pub use journal::Journal;
pub use once::{Finished, SingleCall};

pub use streams::ReadStream;

pub use retake_agent::protocol::{
    LARGEST_MAPPING_SHARE, MAX_CALL_EDITS, MAX_CASES, MAX_MAPS, MAX_PROBES, MAX_WATCHED_SITES, ROOMY_MEMORY,
};
pub use snapshot::{Facts, Handoff, Snapshot};
pub use stop::Ending;
pub use watched::Whereabouts;
