//! From a paused call to one that can be fuzzed: a snapshot, a first run that sets the limits, and a model.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use retake_contract::observed::{Knowledge, MadeBy, SeenCall};
use retake_contract::{Inference, Model, Mutant, Steering, infer};
use retake_log::{Stream, Until};
use retake_process::call::{
    Ending, Execution, Executor, Experiments, Isolation, LARGEST_MAPPING_SHARE, Limits, ROOMY_MEMORY, ReadStream,
    Snapshot,
};
use retake_process::intercept::PausedCall;
use retake_process::{Error, Result};

use super::{Aim, Call, Following, GoOn, Object, Plan, Sample};

/// A log tells its call by so many buffers at most.
const MOST_OBSERVED: usize = 16;
const MOST_STREAM_BYTES: usize = 128 << 10;
/// How far a test is followed at most. A stream is read over many calls, so its test is followed further.
const MOST_FOLLOWED_CALLS: u32 = 4000;
const FOLLOWED_BLOCKS: u64 = 200_000;
const FOLLOWED_BLOCKS_OF_STREAM: u64 = 4_000_000;
const FOLLOWED_TIME: Duration = Duration::from_millis(200);
const MOST_EDITED_CALLS: usize = 64;

/// Limits that leave the unmutated call plenty of room, and make a runaway mutant cheap.
fn quick_limits(full: &Limits, unmutated: &Execution, took: Duration, counts_blocks: bool) -> Limits {
    const FEWEST_BLOCKS: u64 = 500_000;
    const LEAST_MEMORY: u64 = 16 << 20;
    let least_wall = Duration::from_millis(if counts_blocks { 500 } else { 40 });
    Limits {
        blocks: (32 * unmutated.blocks()).max(FEWEST_BLOCKS).min(full.blocks),
        memory_bytes: (LARGEST_MAPPING_SHARE * unmutated.mapped_bytes()).max(LEAST_MEMORY).min(full.memory_bytes),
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
        let plan = Plan {
            number: 0,
            subject: 0,
            model,
            steering,
            timeout,
            reach: paused.time_run(),
            quick,
            full,
            aim: Aim::default(),
            witness,
            following: None,
            usual_calls: Arc::default(),
            objects: Vec::new(),
            barred: Vec::new(),
            is_restrained: false,
        };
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

    /// Runs the call with the rest of its test, to see how far that goes and what it does with its objects.
    pub fn follow_first(&mut self, knowledge: &mut Knowledge, go_on: GoOn) -> Result<()> {
        let (job, quick) = (self.executor.job(), self.plan.quick);
        let setting = &job.host.setting;
        let may_follow = setting.keeps_hooks && setting.until == Until::Return && self.executor.snapshot.is_public;
        let following = Mutant { follow: if may_follow { MOST_FOLLOWED_CALLS } else { 0 }, ..Mutant::default() };
        let has_streams = !self.plan.model.streams.is_empty();
        let limits = Limits {
            blocks: quick.blocks + if has_streams { FOLLOWED_BLOCKS_OF_STREAM } else { FOLLOWED_BLOCKS },
            wall: FOLLOWED_TIME.max(quick.wall / 4),
            memory_bytes: quick.memory_bytes.max(ROOMY_MEMORY),
        };
        let mut execution = None;
        let paths = job.arena.note_paths(|| {
            job.noting_calls(0, || self.run_alone(&following, &limits, go_on).map(|ran| execution = ran))
        })?;
        let mut calls = self.executor.snapshot.journal().calls;
        // After a call from a callback it is the library that goes on, and no caller.
        let is_from_callback = calls.iter().any(|call| call.made_by == MadeBy::Library);
        if is_from_callback {
            calls.truncate(1);
        }
        knowledge.learn_from(&calls);
        if self.plan.usual_calls.is_empty() {
            self.executor.snapshot.pin_files(paths.iter().map(|path| &**path))?;
        }
        let count = related_calls(&calls);
        let plan = self.plan_mut();
        plan.following = execution
            .filter(|_| may_follow && !is_from_callback)
            .filter(|execution| execution.ending() == Ending::Survived && !execution.was_refused())
            .map(|execution| Following {
                calls: count.max(1) as u32,
                limits: Limits {
                    blocks: quick.blocks + 4 * execution.blocks(),
                    memory_bytes: quick.memory_bytes.max(LARGEST_MAPPING_SHARE * execution.mapped_bytes()),
                    wall: 2 * quick.wall,
                },
            });
        // Of the later calls only the first are edited, and of the rest only the outcomes matter.
        let mut seen = HashSet::new();
        let mut index = 0..;
        calls.retain(|call| {
            seen.insert((call.site, call.outcome())) | index.next().is_some_and(|index| index < MOST_EDITED_CALLS)
        });
        calls
            .iter_mut()
            .skip(1)
            .flat_map(|call| &mut call.arguments)
            .for_each(|argument| (argument.before, argument.after) = Default::default());
        plan.usual_calls = calls.into();
        Ok(())
    }

    /// Works out what may be changed in a call that survives unmutated. Returns also what it shows of its function.
    pub fn infer(mut self, knowledge: &mut Knowledge, break_contracts: bool, go_on: GoOn) -> Result<(Self, Sample)> {
        if self.plan.usual_calls.is_empty() {
            self.follow_first(knowledge, go_on)?;
        }
        let following = self
            .plan
            .following
            .map(|following| (Mutant { follow: following.calls, ..Mutant::default() }, following.limits));
        let streams = if self.executor.snapshot.is_public && self.plan.steering.streams {
            self.executor.find_streams(&self.plan.quick, following.as_ref().map(|(mutant, limits)| (mutant, limits)))?
        } else {
            Vec::new()
        };
        let mut plan = Arc::unwrap_or_clone(self.plan);
        let graph = self.executor.snapshot.read_arguments(!plan.steering.open.is_empty());
        let descriptors: Vec<_> = streams
            .iter()
            .filter_map(|read| {
                if let Stream::Descriptor(number) | Stream::Mapping(number) = read.stream { Some(number) } else { None }
            })
            .collect();
        let inference = Inference {
            graph: &graph,
            own_call: plan.usual_calls.first(),
            read_descriptors: &descriptors,
            steering: &plan.steering,
            break_contracts,
        };
        plan.model = model_of(&mut self.executor, &plan.quick, &inference, knowledge, go_on)?;
        let is_telling = |&slot: &usize| {
            let slot = &plan.model.slots[slot];
            slot.buffer().is_some() && slot.depth <= 1 && slot.within.is_empty()
        };
        let telling = (0..plan.model.slots.len()).filter(is_telling).take(MOST_OBSERVED);
        plan.witness.arguments.extend(telling.flat_map(|slot| plan.model.observe(slot)));
        for ReadStream { stream, contents } in streams {
            let most = plan.steering.max_buffer.unwrap_or(MOST_STREAM_BYTES.max(2 * contents.len()));
            plan.model.add_stream(stream, contents, most);
        }
        let sample = Sample::of(&graph, &plan.model);
        plan.objects = Object::all_of(&graph, &plan.usual_calls, knowledge);
        let mut call = Self::new(self.executor, Arc::new(plan));
        if !call.plan.model.streams.is_empty() {
            call.follow_first(knowledge, go_on)?;
        }
        Ok((call, sample))
    }
}

/// The model of a call that survives unmutated, but for its streams.
pub fn model_of(
    executor: &mut Executor,
    limits: &Limits,
    inference: &Inference,
    knowledge: &mut Knowledge,
    go_on: GoOn,
) -> Result<Model> {
    /// In blocks: some hundred experiments on an ordinary call.
    const BUDGET: u64 = 8_000_000;
    executor.snapshot.check_rules(inference.steering)?;
    infer(inference, knowledge, &mut Experiments::new(executor, *limits, BUDGET, go_on)).map_err(Error::Steering)
}

/// How many calls after the first are worth following: up to the last that has anything in common with it, and a few
/// in any case, since a library may keep its state in globals.
fn related_calls(calls: &[SeenCall]) -> usize {
    const ALWAYS: usize = 8;
    let mut addresses: HashSet<_> = calls.first().into_iter().flat_map(SeenCall::addresses).collect();
    let mut last = ALWAYS.min(calls.len().saturating_sub(1));
    for (index, call) in calls.iter().enumerate().skip(1) {
        if call.addresses().any(|address| addresses.contains(&address)) {
            addresses.extend(call.addresses());
            last = last.max(index);
        }
    }
    last
}
