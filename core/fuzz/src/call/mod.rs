//! One kept call of a function: the process that runs its mutants, and what is known of its values.

mod aim;
mod prepare;
mod slots;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use aim::{Aim, Way};
use retake_contract::{Model, Mutant, Repair, Steering};
use retake_log::{Log, Witness};
use retake_process::Result;
use retake_process::call::{Ending, Execution, Executor, Limits};
use retake_replay::{Signature, Signatures};
use slots::SlotChooser;

/// Asked now and then during long work, which is given up once it says no.
pub type GoOn<'a> = &'a mut dyn FnMut() -> bool;

/// What every job knows of one call.
#[derive(Clone)]
pub struct Plan {
    /// In the order in which the campaign has kept its calls.
    pub number: usize,
    /// The index of its function.
    pub subject: usize,
    pub model: Model,
    pub steering: Steering,
    pub timeout: Duration,
    /// What nearly every case runs under.
    pub quick: Limits,
    /// What a case must exceed to count as hung.
    pub full: Limits,
    pub aim: Aim,
    pub witness: Witness,
}

/// One job's copy of a call.
pub struct Call {
    pub executor: Executor,
    pub plan: Arc<Plan>,
    pub repair: Repair,
    pub slots: SlotChooser,
    signatures: Signatures,
    /// The cost of all that it has run.
    pub spent: u64,
}

/// A run that has crashed or has not finished.
#[derive(Clone)]
pub struct Stopped {
    pub execution: Execution,
    pub signature: Signature,
}

impl Stopped {
    pub fn is_hang(&self) -> bool {
        self.execution.ending() == Ending::Unfinished
    }
}

/// An estimate of a run's time that every machine agrees on, in blocks.
pub fn cost(execution: &Execution) -> u64 {
    const OVERHEAD: u64 = 1000;
    OVERHEAD + execution.blocks() + execution.mapped_bytes() / 32
}

impl Call {
    pub fn new(executor: Executor, plan: Arc<Plan>) -> Self {
        let (repair, slots) = (Repair::new(&plan.model), SlotChooser::new(&plan.model));
        Self { repair, slots, executor, plan, signatures: Signatures::default(), spent: 0 }
    }

    /// The log's standard input is left for whoever writes it out, by when the program has read more.
    pub fn log(&self, mutant: &Mutant) -> Log {
        let timeout_ms = self.plan.timeout.as_millis().clamp(1, u64::MAX.into()) as u64;
        self.executor.snapshot.log(timeout_ms, self.plan.model.edits(mutant), self.plan.witness.clone())
    }

    pub fn function(&self) -> &str {
        self.executor.snapshot.entry.function()
    }

    /// Like [`Executor::run`], and it adds up what the cases cost.
    pub fn run(&mut self, cases: Range<usize>, limits: &Limits, go_on: GoOn) -> Result<usize> {
        let reached = self.executor.run(cases.clone(), limits, go_on)?;
        for execution in (cases.start..reached).map(|case| self.executor.arena().execution(case)) {
            // A call that only the clock ends has used few blocks, but all of its time.
            let waited = if execution.ran_out_of_time() { Limits::for_timeout(limits.wall, false).blocks } else { 0 };
            self.spent = self.spent.saturating_add(cost(&execution).max(waited));
        }
        Ok(reached)
    }

    /// Runs one mutant on its own, which overwrites any stored batch. `None` if it was cancelled or is too large.
    pub fn run_alone(&mut self, mutant: &Mutant, limits: &Limits, go_on: GoOn) -> Result<Option<Execution>> {
        let has_run = self.executor.arena().store(0, &self.plan.model, mutant) && self.run(0..1, limits, go_on)? == 1;
        Ok(has_run.then(|| self.executor.arena().execution(0)))
    }

    /// `None` for a case of the last batch that has survived.
    pub fn stopped(&mut self, case: usize) -> Option<Stopped> {
        let signature = self.signatures.of(&self.executor.stop(case)?, &self.executor.snapshot.space);
        Some(Stopped { execution: self.executor.arena().execution(case), signature })
    }
}
