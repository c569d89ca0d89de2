//! Learns a program's tokens and some valid inputs from nothing, by following the comparisons that it makes.

mod lexer;
mod liveness;
mod parser;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use retake_contract::{Model, Mutant, Value};
use retake_process::call::{Comparison, Ending, Execution, Executor, Isolation, Limits};
use retake_process::intercept::{Event, Run, Selection};
use retake_process::launch::Launch;
use retake_process::remote::Modules;

use crate::call::quick_limits;
use crate::{Error, Progress};

#[derive(Default)]
pub struct Learnt {
    pub tokens: Vec<Vec<u8>>,
    pub valid: Vec<Vec<u8>>,
    pub executions: u64,
    /// Seconds, executions, edges, tokens and valid inputs, whenever one of the last three has grown.
    pub history: Vec<(f64, u64, u64, usize, usize)>,
    /// Whether the program was built so that its comparisons can be seen.
    pub sees_comparisons: bool,
}

/// What one input did.
#[derive(Default)]
struct Trace {
    is_valid: bool,
    path: u32,
    found_coverage: bool,
    /// Only one of these two is filled in.
    comparisons: Vec<Comparison>,
    sums: Vec<u32>,
}

struct Learner<'a> {
    executor: Executor,
    model: Model,
    limits: Limits,
    go_on: &'a mut dyn FnMut(&Progress) -> bool,
    is_over: bool,
    started: Instant,
    learnt: Learnt,
    known_tokens: HashSet<Vec<u8>>,
}

impl Learner<'_> {
    fn run(&mut self, input: &[u8]) -> Result<Trace, Error> {
        let mut trace = Trace::default();
        let comparisons = self.executor.job().arena.log_comparisons(true, || self.execute(input, &mut trace))?;
        Ok(Trace { comparisons, ..trace })
    }

    /// Far quicker than `run`.
    fn sum_up(&mut self, input: &[u8]) -> Result<Trace, Error> {
        let mut trace = Trace::default();
        let sums = self.executor.job().arena.sum_comparisons(|| self.execute(input, &mut trace))?;
        Ok(Trace { sums, ..trace })
    }

    /// Once time is up it runs nothing, so that every search above it comes to an end.
    fn execute(&mut self, input: &[u8], trace: &mut Trace) -> retake_process::Result<()> {
        let Self { executor, model, limits, learnt, .. } = self;
        let progress = Progress {
            executions: learnt.executions,
            edges: executor.arena().edges(),
            corpus: learnt.valid.len(),
            calls: 1,
            ..Progress::default()
        };
        self.is_over |= !(self.go_on)(&progress);
        let mutant = Mutant { values: vec![Value { slot: 0, number: 0, bytes: input.into() }], faults: Vec::new() };
        if self.is_over || !executor.arena().store(0, model, &mutant) {
            return Ok(());
        }
        executor.run(0..1, limits, &mut || true)?;
        let execution = executor.arena().execution(0);
        learnt.executions += 1;
        self.note_growth();
        trace.is_valid = execution.ending() == Ending::Survived && execution.status() == 0;
        trace.path = execution.path();
        trace.found_coverage = execution.found_new_coverage();
        Ok(())
    }

    fn note_growth(&mut self) {
        let learnt = &mut self.learnt;
        let row = (
            self.started.elapsed().as_secs_f64(),
            learnt.executions,
            self.executor.arena().edges(),
            learnt.tokens.len(),
            learnt.valid.len(),
        );
        learnt.history.extend(
            learnt.history.last().is_none_or(|last| (last.2, last.3, last.4) != (row.2, row.3, row.4)).then_some(row),
        );
    }

    fn add_token(&mut self, token: &[u8]) {
        if self.known_tokens.insert(token.into()) {
            self.learnt.tokens.push(token.into());
        }
    }
}

pub fn learn(
    launch: &Launch,
    timeout: Duration,
    isolation: Isolation,
    go_on: &mut dyn FnMut(&Progress) -> bool,
) -> Result<Learnt, Error> {
    let started = Instant::now();
    let mut run = Run::start(launch, &Selection::new(&["main".into()]), &Modules::default())?;
    let snapshot = loop {
        match run.next_event(Duration::from_millis(20))? {
            Event::Call(paused) => break paused.snapshot().inspect(|_| paused.abandon())?,
            Event::Quiet if go_on(&Progress::default()) => {}
            Event::Quiet => return Err(run.explain_no_call("main", None).into()),
            Event::Ended(status) => return Err(run.explain_no_call("main", Some(status)).into()),
        }
    };
    let counts_blocks = snapshot.counts_blocks;
    let limits = quick_limits(
        &Limits::for_timeout(timeout, counts_blocks),
        &Execution::default(),
        Duration::ZERO,
        counts_blocks,
    );
    let learnt = Learnt { sees_comparisons: counts_blocks, ..Learnt::default() };
    let executor = Executor::new(snapshot, isolation);
    let mut learner = Learner {
        executor,
        model: Model::of_input(1 << 16),
        limits,
        go_on,
        is_over: false,
        started,
        learnt,
        known_tokens: HashSet::new(),
    };
    let alphabet = learner.find_alphabet()?;
    parser::search(&mut learner, alphabet)?;
    learner.note_growth();
    Ok(learner.learnt)
}
