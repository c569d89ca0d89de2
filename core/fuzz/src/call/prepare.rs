//! From a paused call to one that can be fuzzed: a snapshot, a first run that sets the limits, and a model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use retake_contract::{Model, Mutant, SlotKind, Steering};
use retake_process::Result;
use retake_process::call::{Ending, Execution, Executor, Isolation, Limits, Snapshot, infer_model};
use retake_process::intercept::PausedCall;

use super::{Aim, Call, GoOn, Plan};

/// A log tells its call by so many buffers at most.
const MOST_OBSERVED: usize = 16;

/// Limits that leave the unmutated call plenty of room, and make a runaway mutant cheap.
fn quick_limits(full: &Limits, unmutated: &Execution, took: Duration, counts_blocks: bool) -> Limits {
    const FEWEST_BLOCKS: u64 = 500_000;
    const LEAST_MEMORY: u64 = 16 << 20;
    let least_wall = Duration::from_millis(if counts_blocks { 500 } else { 40 });
    Limits {
        blocks: (32 * unmutated.blocks()).max(FEWEST_BLOCKS).min(full.blocks),
        memory_bytes: (4 * unmutated.mapped_bytes()).max(LEAST_MEMORY).min(full.memory_bytes),
        wall: (8 * took).max(least_wall).min(full.wall),
    }
}

impl Call {
    /// It forks, since most calls are dropped after one run, which does not pay for a worker.
    pub fn of(paused: &PausedCall, snapshot: Snapshot, model: Model, steering: Steering, timeout: Duration) -> Self {
        let full = Limits::for_timeout(timeout, snapshot.counts_blocks);
        let quick = quick_limits(&full, &Execution::default(), Duration::ZERO, snapshot.counts_blocks);
        let mut witness = paused.witness();
        if paused.entry.call().is_some() {
            witness.arguments = snapshot.passed().observe_parameters();
        }
        let plan = Plan { number: 0, subject: 0, model, steering, timeout, quick, full, aim: Aim::default(), witness };
        Self::new(Executor::new(snapshot, Isolation::Fork), Arc::new(plan))
    }

    /// The plan, before any other job has it.
    pub fn plan_mut(&mut self) -> &mut Plan {
        Arc::make_mut(&mut self.plan)
    }

    /// Runs the call as the test made it, while the real run still waits. Later runs see the files that this one saw.
    pub fn run_first(&mut self, first: &Mutant, go_on: GoOn) -> Result<Option<Execution>> {
        let (job, full) = (self.executor.job(), self.plan.full);
        let started = Instant::now();
        let mut execution = None;
        let paths = job.arena.note_paths(|| self.run_alone(first, &full, go_on).map(|ran| execution = ran))?;
        if let Some(execution) = execution.filter(|execution| execution.ending() == Ending::Survived) {
            let counts_blocks = self.executor.snapshot.counts_blocks;
            self.plan_mut().quick = quick_limits(&full, &execution, started.elapsed(), counts_blocks);
        }
        self.executor.snapshot.pin_files(paths.iter().map(|path| &**path))?;
        Ok(execution)
    }

    /// Works out what may be changed in a call that survives unmutated.
    pub fn infer(mut self, break_contracts: bool) -> Result<Self> {
        let mut plan = Arc::unwrap_or_clone(self.plan);
        plan.model = infer_model(&mut self.executor, &plan.quick, &plan.steering, break_contracts)?;
        let is_telling = |&slot: &usize| {
            let slot = &plan.model.slots[slot];
            matches!(slot.kind, SlotKind::Buffer(_)) && slot.depth <= 1 && slot.within.is_empty()
        };
        let telling = (0..plan.model.slots.len()).filter(is_telling).take(MOST_OBSERVED);
        plan.witness.arguments.extend(telling.flat_map(|slot| plan.model.observe(slot)));
        Ok(Self::new(self.executor, Arc::new(plan)))
    }
}
