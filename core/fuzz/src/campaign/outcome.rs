//! What a campaign has done and found, and whoever is told of that as it happens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use retake_contract::Model;
use retake_contract::config::{SourceLine, Template};
use retake_log::Log;
use retake_process::call::Snapshot;
use retake_replay::Finding;

use crate::search::Moment;

/// What a campaign has done and found so far.
#[derive(Default)]
pub struct Outcome {
    /// Since its start.
    pub seconds: f64,
    /// When the first edited call was made.
    pub first_execution: Option<f64>,
    /// How many edited calls it has made.
    pub executions: u64,
    /// How many edges they have reached.
    pub edges: u64,
    /// How many logs have joined the corpus.
    pub corpus: usize,
    /// How many of the program's calls have been kept as seeds.
    pub calls: usize,
    /// The functions of those calls, by name.
    pub functions: BTreeMap<String, FunctionProgress>,
    /// The most convincing first.
    pub findings: Vec<(Finding, Moment)>,
    /// The crashes that are no findings, each with the reason.
    pub set_aside: Vec<(PathBuf, String)>,
    /// The lines that it aims at.
    pub targets: Vec<TargetProgress>,
    /// Each public function that got no runs, with the reason.
    pub skipped: BTreeMap<String, String>,
    /// Why it would be wrong to call the library clean, even with no finding.
    pub gaps: Vec<String>,
    /// Whether it has ended because nothing was left to try.
    pub is_exhausted: bool,
    /// The contracts that it has inferred.
    pub template: Template,
}

/// The work on one function.
#[derive(Clone, Default)]
pub struct FunctionProgress {
    /// Whether a caller from outside the library calls it.
    pub is_public: bool,
    /// See [`Outcome::executions`].
    pub executions: u64,
    /// See [`Outcome::edges`].
    pub edges: u64,
}

/// The work on one target line.
pub struct TargetProgress {
    /// Which line.
    pub line: SourceLine,
    /// When a log first got there, and the folder of those that have.
    pub reached: Option<(Moment, PathBuf)>,
}

/// Something that has just happened.
pub enum Notice<'a> {
    /// A call is fuzzed from now on, under this model.
    Fuzzing(&'a Snapshot, &'a Model),
    /// A bug that is new to this run.
    Found(&'a Finding),
    /// The earlier finding in this folder runs clean.
    Fixed(&'a Path),
    /// A log has got to a target for the first time.
    Reached(&'a SourceLine),
    /// The output folder cannot take a crash. Its log is at this path, unless no disk can take it.
    Rescued(&'a Log, Option<&'a Path>),
    /// Each is given once.
    Warning(&'a str),
}

/// Whoever shows a campaign to the user.
pub trait Observer {
    /// Called many times a second. Returns false once the user wants the campaign to end.
    fn watch(&mut self, outcome: &Outcome) -> bool;
    /// See [`Notice`].
    fn notice(&mut self, notice: Notice);
}

impl Outcome {
    /// Whether any public function is being fuzzed.
    pub fn has_public_function(&self) -> bool {
        self.functions.values().any(|function| function.is_public)
    }
}
