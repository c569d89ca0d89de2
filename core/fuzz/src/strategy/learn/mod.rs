//! Learns a program's tokens and some valid inputs from nothing, by following the comparisons that it makes.

mod lexer;
mod liveness;
mod parser;

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;

use retake_contract::{Mutant, Value};
use retake_process::call::{Comparison, Ending};

use super::Strategy;
use super::values::Workbench;
use crate::call::{Call, GoOn};
use crate::error::Error;
use crate::search::{Board, Search};

/// What `retake learn` has found out.
#[derive(Default)]
pub struct Learnt {
    /// The words and signs that the program knows.
    pub tokens: Vec<Vec<u8>>,
    /// Inputs on which it exits with status 0.
    pub valid: Vec<Vec<u8>>,
    /// How often it has run.
    pub executions: u64,
    /// Seconds, executions, edges, tokens and valid inputs, whenever one of the last three has grown.
    pub history: Vec<(f64, u64, u64, usize, usize)>,
    /// Whether the program was built so that its comparisons can be seen.
    pub sees_comparisons: bool,
}

/// The strategy that learns. Each of its steps depends on the one before, so it does all of its work in one turn.
pub struct Learn(pub Option<Sender<Learnt>>);

impl Strategy for Learn {
    fn turn(&mut self, search: &mut Search, _: &mut Workbench, _most: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        let Some(call) = search.calls.first_mut() else { return Ok(None) };
        let Some(results) = self.0.take() else { return Ok(None) };
        let learnt = Learnt { sees_comparisons: call.executor.snapshot.counts_blocks, ..Learnt::default() };
        let mut learner =
            Learner { call, board: search.board, go_on, is_over: false, learnt, known_tokens: HashSet::new() };
        let alphabet = learner.find_alphabet()?;
        parser::search(&mut learner, alphabet)?;
        learner.note_growth();
        let executions = learner.learnt.executions;
        _ = results.send(learner.learnt);
        Ok(Some(executions))
    }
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
    call: &'a mut Call,
    board: &'a Board<'a>,
    go_on: GoOn<'a>,
    is_over: bool,
    learnt: Learnt,
    known_tokens: HashSet<Vec<u8>>,
}

impl Learner<'_> {
    fn run(&mut self, input: &[u8]) -> Result<Trace, Error> {
        let mut trace = Trace::default();
        let comparisons = self.call.executor.job().arena.log_comparisons(true, || self.execute(input, &mut trace))?;
        Ok(Trace { comparisons, ..trace })
    }

    /// Far quicker than `run`.
    fn sum_up(&mut self, input: &[u8]) -> Result<Trace, Error> {
        let mut trace = Trace::default();
        let sums = self.call.executor.job().arena.sum_comparisons(|| self.execute(input, &mut trace))?;
        Ok(Trace { sums, ..trace })
    }

    /// Once time is up it runs nothing, so that every search above it comes to an end.
    fn execute(&mut self, input: &[u8], trace: &mut Trace) -> retake_process::Result<()> {
        self.is_over |= !(self.go_on)() || self.board.has_run_enough();
        if self.is_over {
            return Ok(());
        }
        let mutant = Mutant { values: vec![Value { slot: 0, number: 0, bytes: input.into() }], ..Mutant::default() };
        let (job, quick) = (self.call.executor.job(), self.call.plan.quick);
        let Some(execution) = job.arena.remembering(|| self.call.run_alone(&mutant, &quick, self.go_on))? else {
            return Ok(());
        };
        self.learnt.executions += 1;
        self.board.executions.fetch_add(1, Relaxed);
        self.note_growth();
        trace.is_valid = execution.ending() == Ending::Survived && execution.status() == 0;
        trace.path = execution.path();
        trace.found_coverage = execution.found_new_coverage();
        Ok(())
    }

    fn note_growth(&mut self) {
        let learnt = &mut self.learnt;
        let row = (
            self.board.started.elapsed().as_secs_f64(),
            learnt.executions,
            self.call.executor.arena().edges(),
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
