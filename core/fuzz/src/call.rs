//! One kept call of a function: the process that runs its mutants, and which of its values matter.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use retake_contract::{Model, Mutant, Repair, Slot, SlotKind, Steering};
use retake_log::Log;
use retake_process::call::{Execution, Executor, Limits};

use crate::Random;
use crate::search::Team;
use crate::strategy::aim::Aim;

/// What every job knows of one call.
#[derive(Clone)]
pub struct Plan {
    /// In the order in which the campaign has kept its calls.
    pub number: usize,
    pub subject: usize,
    pub model: Model,
    pub steering: Steering,
    /// What nearly every case runs under.
    pub quick: Limits,
    /// What a case must exceed to count as hung.
    pub full: Limits,
    pub aim: Aim,
}

pub struct Call {
    pub executor: Executor,
    pub plan: Arc<Plan>,
    pub repair: Repair,
    pub slots: SlotChooser,
}

impl Call {
    pub fn new(executor: Executor, plan: Arc<Plan>) -> Self {
        Self { repair: Repair::new(&plan.model), slots: SlotChooser::new(&plan.model), executor, plan }
    }

    /// The log's standard input is left for whoever writes it out, by when the program has read more.
    pub fn log(&self, team: &Team, mutant: &Mutant) -> Log {
        let timeout_ms = team.options.timeout.as_millis().clamp(1, u64::MAX.into()) as u64;
        self.executor.snapshot.log(&team.start, timeout_ms, self.plan.model.edits(mutant))
    }

    pub fn function(&self) -> &str {
        &self.executor.snapshot.id.function
    }

    /// Runs one mutant on its own, which overwrites any stored batch. `None` if it was cancelled or is too large.
    pub fn run_alone(
        &mut self,
        mutant: &Mutant,
        go_on: &mut dyn FnMut() -> bool,
    ) -> retake_process::Result<Option<Execution>> {
        let ran = self.executor.arena().store(0, &self.plan.model, mutant)
            && self.executor.run(0..1, &self.plan.full, go_on)? == 1;
        Ok(ran.then(|| self.executor.arena().execution(0)))
    }
}

/// Limits that leave the unmutated call plenty of room, and make a runaway mutant cheap.
pub fn quick_limits(full: &Limits, unmutated: &Execution, took: Duration, counts_blocks: bool) -> Limits {
    const FEWEST_BLOCKS: u64 = 500_000;
    const LEAST_MEMORY: u64 = 16 << 20;
    let least_wall = Duration::from_millis(if counts_blocks { 500 } else { 40 });
    Limits {
        blocks: (32 * unmutated.blocks()).max(FEWEST_BLOCKS).min(full.blocks),
        memory_bytes: (4 * unmutated.mapped_bytes()).max(LEAST_MEMORY).min(full.memory_bytes),
        wall: (8 * took).max(least_wall).min(full.wall),
    }
}

/// Picks slots to mutate, favouring those whose changes have been seen to change the path.
pub struct SlotChooser {
    base: Vec<f32>,
    /// For each slot, how often it alone was mutated, and how often that changed the path.
    record: Vec<(f32, f32)>,
    /// Running sums of the weights.
    sums: Vec<f32>,
}

impl SlotChooser {
    fn new(model: &Model) -> Self {
        let weight = |slot: &Slot| {
            let own = match &slot.kind {
                SlotKind::Buffer(buffer) if buffer.is_blanked => 2.0,
                SlotKind::Buffer(buffer) if buffer.bounds.min < buffer.bounds.max => 16.0,
                SlotKind::Buffer(buffer) => 2.0 + (buffer.original.len() as f32).sqrt().min(12.0),
                SlotKind::Array(array) if array.bounds.min < array.bounds.max => 6.0,
                SlotKind::Array(_) => 0.0,
                SlotKind::Scalar(_) => 3.0,
                SlotKind::Breach(_) => 0.5,
            };
            // An element's fields share what one field would get, so that a long array does not drown the rest.
            let position = slot.within.iter().map(|&(_, index)| 1.0 + index as f32 / 2.0).product::<f32>();
            own / position / (1.0 + slot.depth as f32 / 4.0)
        };
        let mut chooser = Self {
            base: model.slots.iter().map(weight).collect(),
            record: vec![(0.0, 0.0); model.slots.len()],
            sums: Vec::new(),
        };
        chooser.refresh();
        chooser
    }

    pub fn is_empty(&self) -> bool {
        self.sums.last().is_none_or(|&total| total == 0.0)
    }

    pub fn note(&mut self, slot: usize, changed_path: bool) {
        /// Old experience fades, since a value may come to matter deeper in the function.
        const MEMORY: f32 = 4096.0;
        let (tries, changes) = &mut self.record[slot];
        (*tries, *changes) = (*tries + 1.0, *changes + f32::from(u8::from(changed_path)));
        if *tries > MEMORY {
            (*tries, *changes) = (*tries / 2.0, *changes / 2.0);
        }
    }

    pub fn refresh(&mut self) {
        /// A value such as an index can crash a call without ever changing its path.
        const FLOOR: f32 = 0.1;
        let mut total = 0.0;
        let weights = self
            .base
            .iter()
            .zip(&self.record)
            .map(|(base, (tries, changes))| base * (FLOOR + (changes + 4.0) / (tries + 8.0)));
        self.sums.clear();
        self.sums.extend(weights.map(|weight| {
            total += weight;
            total
        }));
    }

    pub fn pick(&self, random: &mut Random) -> usize {
        let point = random.random::<f32>() * self.sums[self.sums.len() - 1];
        self.sums.partition_point(|&sum| sum <= point).min(self.sums.len() - 1)
    }
}
