//! What a campaign has done and found, and whoever is told of that as it happens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use retake_contract::config::{SourceLine, Template};
use retake_contract::{Assumption, Model};
use retake_log::Log;
use retake_process::call::Snapshot;
use retake_replay::{Finding, Signature};

use crate::search::{Moment, Solved};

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
    /// The findings that retake.toml accepts, each with its title.
    pub accepted: BTreeMap<PathBuf, String>,
    /// The rules that the library takes for granted, by function and value, each with the log that breaks it.
    pub assumptions: BTreeMap<String, (Assumption, PathBuf)>,
    /// The crashes of internal functions that no public call has reached.
    pub leads: Vec<Lead>,
    /// The crashes that could not be confirmed, each with the reason.
    pub set_aside: Vec<(PathBuf, String)>,
    /// The lines that it aims at.
    pub targets: Vec<TargetProgress>,
    /// How many questions the solver has been asked.
    pub questions: u64,
    /// At how many of them z3 has run out of its budget.
    pub too_hard: u64,
    /// Those that have gained something.
    pub solved: Vec<Solved>,
    /// Each public function that got no runs, with the reason.
    pub skipped: BTreeMap<String, String>,
    /// Why it would be wrong to call the library clean, even with no finding.
    pub gaps: Vec<String>,
    /// Whether it has ended because nothing was left to try.
    pub is_exhausted: bool,
    /// The contracts that it has inferred.
    pub template: Template,
}

/// A crash that was made by editing the call of an internal function.
pub struct Lead {
    /// That function.
    pub function: String,
    /// What has happened, and where.
    pub title: String,
    /// Its log.
    pub path: PathBuf,
    pub(super) signature: Signature,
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
