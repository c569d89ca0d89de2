//! The search: mutators, corpus, scheduling and strategies. No decision of it reads a clock.

mod batch;
mod call;
mod campaign;
mod corpus;
mod crew;
mod faults;
mod resume;
mod search;
mod seeds;
mod shrink;
mod strategy;
mod subject;
mod triage;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use campaign::Campaign;
use retake_contract::Model;
use retake_contract::config::{Config, SourceLine};
use retake_log::Log;
use retake_process::call::{Isolation, Snapshot};
use retake_process::intercept::Selection;
pub use shrink::shrink;
pub use strategy::aim::diff::changed_lines;
pub use strategy::{formats, learn};

type Random = rand::rngs::Xoshiro256PlusPlus;

pub struct Options {
    pub selection: Selection,
    pub seed: u64,
    pub runs: Option<u64>,
    pub timeout: Duration,
    pub isolation: Isolation,
    pub break_contracts: bool,
    pub only_public: bool,
    pub jobs: usize,
    /// Which of how many runs on other machines this is, from 0.
    pub shard: (usize, usize),
    pub config: Config,
    /// The first inputs, where the program's input is what is mutated.
    pub inputs: Vec<Vec<u8>>,
    pub targets: Vec<SourceLine>,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub executions: u64,
    pub edges: u64,
    pub corpus: usize,
    /// Calls that have been kept as seeds.
    pub calls: usize,
    pub functions: Vec<FunctionProgress>,
    /// Whether the search has ended because nothing was left to try.
    pub is_exhausted: bool,
}

#[derive(Clone, Default)]
pub struct FunctionProgress {
    pub name: String,
    pub is_public: bool,
    pub calls: usize,
    pub executions: u64,
    pub edges: u64,
}

/// When something happened in a campaign.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub executions: u64,
    pub seconds: f64,
}

/// A crash or hang that the search has not seen before. Nobody has verified it yet.
pub struct Suspect {
    pub log: Log,
    /// The same without the runner that started the program, which is better if it works.
    pub direct: Option<Log>,
    /// Equal for suspects that stopped in the same place.
    pub signature: u64,
    /// What confinement kept the call from doing before it crashed.
    pub refused: Option<String>,
    pub when: Moment,
}

/// A log that gets to one of the target lines.
pub struct Arrival {
    /// An index into `Options::targets`.
    pub target: usize,
    /// `reached`, `crashed` or `hung`
    pub outcome: &'static str,
    pub log: Log,
    pub when: Moment,
}

/// Whoever runs a campaign: it stores what is found, and says when to stop.
pub trait Observer {
    /// Asked many times a second.
    fn go_on(&mut self, progress: &Progress) -> bool;
    fn call_kept(&mut self, snapshot: &Snapshot, model: &Model);
    fn warn(&mut self, text: &str);
    /// Returns where the log is stored.
    fn corpus_grew(&mut self, log: &Log) -> std::io::Result<PathBuf>;
    /// A log of an earlier run adds no coverage any more.
    fn corpus_shrank(&mut self, path: &Path);
    /// Returns whether it reproduced. If not, a few more like it are offered.
    fn suspect(&mut self, suspect: Suspect) -> std::io::Result<bool>;
    fn arrived(&mut self, arrival: Arrival) -> std::io::Result<()>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] retake_process::Error),
    #[error("no call of `{function}` can be fuzzed: {reason}")]
    NoUsableCall { function: String, reason: String },
    #[error("cannot aim at {0}")]
    Aim(String),
    #[error(transparent)]
    Config(#[from] retake_contract::config::ConfigError),
    #[error("cannot write to the output folder: {0}")]
    Output(#[from] std::io::Error),
}
