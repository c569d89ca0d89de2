//! The search: mutators, corpus and scheduling. No decision of it reads a clock.

mod batch;
mod call;
mod campaign;
mod corpus;
mod mutate;
mod seeds;
mod triage;

use std::time::Duration;

pub use campaign::Campaign;
use retake_log::{Log, Model};
use retake_process::{Isolation, Snapshot};

type Random = rand::rngs::Xoshiro256PlusPlus;

pub struct Options {
    pub functions: Vec<String>,
    pub seed: u64,
    pub runs: Option<u64>,
    pub timeout: Duration,
    pub isolation: Isolation,
    pub break_contracts: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub executions: u64,
    pub edges: u64,
    pub corpus: usize,
    /// Calls that have been kept as seeds.
    pub calls: usize,
}

/// A crash or hang that the search has not seen before. Nobody has verified it yet.
pub struct Suspect {
    pub log: Log,
    /// Equal for suspects that stopped in the same place.
    pub signature: u64,
    /// What confinement kept the call from doing before it crashed.
    pub refused: Option<String>,
    pub executions: u64,
    pub seconds: f64,
}

/// Whoever runs a campaign: it stores what is found, and says when to stop.
pub trait Observer {
    /// Asked many times a second.
    fn go_on(&mut self, progress: Progress) -> bool;
    fn call_kept(&mut self, snapshot: &Snapshot, model: &Model);
    fn warn(&mut self, text: &str);
    fn corpus_grew(&mut self, log: &Log) -> std::io::Result<()>;
    /// Returns whether it reproduced. If not, a few more like it are offered.
    fn suspect(&mut self, suspect: Suspect) -> std::io::Result<bool>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] retake_process::Error),
    #[error("no call of `{function}` can be fuzzed: {reason}")]
    NoUsableCall { function: String, reason: String },
    #[error("cannot write to the output folder: {0}")]
    Output(#[from] std::io::Error),
}
