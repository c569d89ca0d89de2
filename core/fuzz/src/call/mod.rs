//! One kept call of a function: the process that runs its mutants, and what is known of its values.

mod aim;
mod prepare;
mod sample;
mod slots;

use std::sync::Arc;
use std::time::Duration;

pub use aim::{Aim, Way};
use retake_contract::observed::SeenCall;
use retake_contract::{Model, Mutant, Repair, Restraint, Steering};
use retake_log::{Log, Witness};
use retake_process::Result;
use retake_process::call::{Ending, Execution, Executor, Limits};
use retake_replay::{Signature, Signatures};
pub use sample::{Filling, Object, Sample};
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
    /// How long its process has run before it.
    pub reach: Duration,
    /// What nearly every case runs under.
    pub quick: Limits,
    /// What a case must exceed to count as hung.
    pub full: Limits,
    pub aim: Aim,
    pub witness: Witness,
    /// How far the test goes on when nothing is edited. `None` if it is never followed.
    pub following: Option<Following>,
    /// The public calls that it then makes, from this one on.
    pub usual_calls: Arc<[SeenCall]>,
    /// The objects of the call, on which others may be inserted.
    pub objects: Vec<Object>,
    /// The functions that no call edit is about any more.
    pub barred: Vec<String>,
    /// Whether a crash has narrowed its model.
    pub is_restrained: bool,
}

/// How far a run may follow the test.
#[derive(Clone, Copy)]
pub struct Following {
    pub calls: u32,
    pub limits: Limits,
}

impl Plan {
    /// What this mutant runs under, unless it seems to hang.
    pub fn limits_for(&self, mutant: &Mutant) -> Limits {
        self.following.filter(|_| mutant.has_other_calls()).map_or(self.quick, |following| following.limits)
    }
}

/// One job's copy of a call.
pub struct Call {
    pub executor: Executor,
    pub plan: Arc<Plan>,
    pub repair: Repair,
    pub slots: SlotChooser,
    /// How many batches it has run.
    pub batches: u64,
    signatures: Signatures,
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

impl Call {
    pub fn new(executor: Executor, plan: Arc<Plan>) -> Self {
        let (repair, slots) = (Repair::new(&plan.model), SlotChooser::new(&plan.model));
        Self { repair, slots, executor, plan, batches: 0, signatures: Signatures::default() }
    }

    /// The log's standard input is left for whoever writes it out, by when the program has read more.
    pub fn log(&self, mutant: &Mutant) -> Log {
        let timeout_ms = self.plan.timeout.as_millis().clamp(1, u64::MAX.into()) as u64;
        self.executor.snapshot.log(timeout_ms, &self.plan.model, mutant, self.plan.witness.clone())
    }

    pub fn function(&self) -> &str {
        self.executor.snapshot.entry.function()
    }

    /// Runs one mutant on its own, which overwrites any stored batch. `None` if it was cancelled or is too large.
    pub fn run_alone(&mut self, mutant: &Mutant, limits: &Limits, go_on: GoOn) -> Result<Option<Execution>> {
        let has_run = self.executor.store(0, &self.plan.model, mutant) && self.executor.run(0..1, limits, go_on)? == 1;
        Ok(has_run.then(|| self.executor.arena().execution(0)))
    }

    /// Stops the search from breaking a rule in this copy of the call.
    pub fn restrain(&mut self, restraint: &Restraint) {
        let plan = self.plan_mut();
        plan.is_restrained = true;
        match restraint {
            Restraint::NoCallOf(function) => plan.barred.push(function.clone()),
            _ => plan.model.restrain(restraint),
        }
        (self.repair, self.slots) = (Repair::new(&self.plan.model), SlotChooser::new(&self.plan.model));
    }

    /// `None` for a case of the last batch that has survived.
    pub fn stopped(&mut self, case: usize) -> Option<Stopped> {
        let signature = self.signatures.of(&self.executor.stop(case)?, &self.executor.snapshot.space);
        Some(Stopped { execution: self.executor.arena().execution(case), signature })
    }
}
