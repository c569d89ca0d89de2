//! Makes a batch of mutants, runs it, and follows up on what it shows.

use retake_contract::Mutant;
use retake_process::call::{Ending, Limits};

use crate::search::{GoOn, News, Origin, Search};
use crate::strategy::values::Mutator;
use crate::triage::Key;
use crate::{Error, Moment};

/// How many mutants an entry of ordinary cost gets each time that it is picked.
const CASES_PER_PICK: u64 = 64;
/// The estimated cost at which a batch is full: some milliseconds, which hides the cost of starting it.
const BATCH_COST: u64 = 2_000_000;

#[derive(Default)]
pub struct Case {
    pub mutant: Mutant,
    /// The corpus entry that it was made from.
    pub parent: Option<usize>,
    /// The slot that was mutated, if only one was.
    pub only_slot: Option<usize>,
}

/// Large allocations are slow and seldom lead anywhere new, so only one batch in this many may make them.
const ROOMY_BATCH_INTERVAL: u64 = 32;
const ROOMY_MEMORY: u64 = 256 << 20;

impl Search<'_> {
    /// Stores up to `most` mutants of a few entries of one call. Returns that call and their number.
    pub fn make_batch(&mut self, subject: usize, most: usize) -> (usize, usize) {
        let corpus = &mut self.subjects[subject].corpus;
        let mut call = None;
        let mut count = 0;
        let mut cost = 0;
        while count < most && cost < BATCH_COST {
            let Some(parent) = corpus.pick(&mut self.random, call) else { break };
            let index = *call.get_or_insert(corpus.entries[parent].call);
            let each = corpus.entries[parent].cost;
            let has_arrived = self.calls[index].plan.aim.has_arrived(&corpus.entries[parent].depths);
            for _ in 0..(BATCH_COST / 4 / each).clamp(2, CASES_PER_PICK).min((most - count) as u64) {
                let case = &mut self.cases[count];
                let mut mutator =
                    Mutator { random: &mut self.random, calls: &self.calls, dictionary: &self.dictionary, has_arrived };
                case.only_slot = mutator.mutate(corpus, parent, &mut case.mutant);
                case.parent = Some(parent);
                if !self.job.arena.store(count, &self.calls[index].plan.model, &case.mutant) {
                    return (index, count);
                }
                (count, cost) = (count + 1, cost + each.max(case.mutant.size() as u64));
            }
        }
        (call.unwrap_or(0), count)
    }

    /// Returns how many cases it has run. Those that have no parent come from elsewhere, and do not count.
    pub fn run_batch(&mut self, index: usize, count: usize, origin: Origin, go_on: GoOn) -> Result<u64, Error> {
        let before = self.team.now().executions;
        let (ran, unlimited) = self.execute(index, count, go_on)?;
        let call = &mut self.calls[index];
        let corpus = &mut self.subjects[call.plan.subject].corpus;
        if let Some(reason) = call.executor.fallback_reason.take() {
            self.news.push(News::Warning(format!(
                "using fork isolation, which is slower, because rewinding does not work here: {reason}"
            )));
        }
        // Following up on a case overwrites the batch, so all results are read first.
        let mut notable = Vec::new();
        for (number, case) in self.cases[..ran].iter().enumerate() {
            let execution = self.job.arena.execution(number);
            if let (Some(parent), Some(slot)) = (case.parent, case.only_slot) {
                call.slots.note(slot, execution.path() != corpus.entries[parent].path);
            }
            match execution.ending() {
                Ending::Survived if execution.found_new_coverage() => notable.push((number, execution, None)),
                Ending::Survived => {
                    case.parent.into_iter().for_each(|parent| corpus.shrink(parent, &case.mutant, &execution))
                }
                _ if met_a_limit(&execution) && !unlimited.contains(&number) => {}
                _ => {
                    let is_new = |stop: &_| self.team.triage().is_new(&Key::of(call, &case.mutant, stop, &execution));
                    notable
                        .extend(call.executor.stop(number).filter(is_new).map(|stop| (number, execution, Some(stop))));
                }
            }
        }
        call.slots.refresh();
        let subject = call.plan.subject;
        let counted = self.cases[..ran].iter().filter(|case| case.parent.is_some()).count() as u64;
        self.count(index, counted);
        for (number, execution, stop) in notable {
            let mutant = self.cases[number].mutant.clone();
            if let Some(stop) = stop {
                self.offer(
                    index,
                    mutant,
                    &stop,
                    &execution,
                    Moment { executions: before + counted.min(number as u64 + 1), ..self.team.now() },
                )?;
            } else {
                self.cases[number].parent.into_iter().for_each(|parent| self.subjects[subject].corpus.reward(parent));
                self.admit(index, mutant, origin, go_on)?;
            }
        }
        Ok(counted)
    }

    /// Runs the stored cases under the quick limits, and some that meet those again under the full ones. Returns how
    /// many ran before `go_on` said stop, and which had the full limits.
    fn execute(&mut self, index: usize, count: usize, go_on: GoOn) -> Result<(usize, Vec<usize>), Error> {
        let call = &mut self.calls[index];
        let roomy = if self.batches.is_multiple_of(ROOMY_BATCH_INTERVAL) { ROOMY_MEMORY } else { 0 };
        let quick = Limits { memory_bytes: call.plan.quick.memory_bytes.max(roomy), ..call.plan.quick };
        let mut next = 0;
        let mut unlimited = Vec::new();
        let mut is_cancelled = false;
        while next < count && !is_cancelled {
            let mut go_on = || {
                is_cancelled |= !go_on();
                !is_cancelled
            };
            let reached = call.executor.run(next..count, &quick, &mut go_on)?;
            for number in next..reached {
                let execution = self.job.arena.execution(number);
                let stop = met_a_limit(&execution).then(|| call.executor.stop(number)).flatten();
                let is_deserving = stop.is_some_and(|stop| {
                    self.team.triage().deserves_full_run(Key::of(call, &self.cases[number].mutant, &stop, &execution))
                });
                if is_deserving && call.executor.run(number..number + 1, &call.plan.full, &mut go_on)? > number {
                    unlimited.push(number);
                }
            }
            next = reached;
        }
        Ok((next, unlimited))
    }
}

/// Whether a case may have failed only for want of time or memory.
fn met_a_limit(execution: &retake_process::call::Execution) -> bool {
    execution.ending() == Ending::Unfinished || (execution.ending() == Ending::Crashed && execution.ran_out_of_memory())
}
