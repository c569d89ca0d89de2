//! Makes a batch of mutants, runs it, and follows up on what it shows.

use retake_log::Mutant;
use retake_process::{Ending, Limits};

use crate::mutate::Mutator;
use crate::{Campaign, Error, Observer, triage};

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

impl<O: Observer> Campaign<'_, O> {
    /// Stores up to `most` mutants of a few entries of one call. Returns that call and their number.
    pub(crate) fn make_batch(&mut self, most: usize) -> (usize, usize) {
        let (mut call, mut count, mut cost) = (None, 0, 0);
        while count < most && cost < BATCH_COST {
            let Some(parent) = self.corpus.pick(&mut self.random, call) else { break };
            let index = *call.get_or_insert(self.corpus.entries[parent].call);
            let each = self.corpus.entries[parent].cost;
            for _ in 0..(BATCH_COST / 4 / each).clamp(2, CASES_PER_PICK).min((most - count) as u64) {
                let case = &mut self.cases[count];
                let mut mutator =
                    Mutator { random: &mut self.random, calls: &self.calls, dictionary: &self.dictionary };
                case.only_slot = mutator.mutate(&mut self.corpus, parent, &mut case.mutant);
                case.parent = Some(parent);
                if !self.run.arena().store(count, &self.calls[index].model, &case.mutant) {
                    return (index, count);
                }
                (count, cost) = (count + 1, cost + each);
            }
        }
        (call.unwrap_or(0), count)
    }

    pub(crate) fn run_batch(&mut self, index: usize, count: usize) -> Result<(), Error> {
        let (ran, unlimited) = self.execute(index, count)?;
        let (call, first_execution) = (&mut self.calls[index], self.progress.executions);
        if let Some(reason) = call.executor.fallback_reason.as_ref().filter(|_| !self.has_warned_of_fork) {
            self.has_warned_of_fork = true;
            self.observer.warn(&format!(
                "using fork isolation, which is slower, because rewinding does not work here: {reason}"
            ));
        }

        // Following up on a case overwrites the batch, so all results are read first.
        let mut notable = Vec::new();
        for (number, case) in self.cases[..ran].iter().enumerate() {
            let execution = self.run.arena().execution(number);
            if let (Some(parent), Some(slot)) = (case.parent, case.only_slot) {
                call.slots.note(slot, execution.path() != self.corpus.entries[parent].path);
            }
            match execution.ending() {
                Ending::Survived if execution.found_new_coverage() => notable.push((number, execution, None)),
                Ending::Survived => {
                    case.parent.into_iter().for_each(|parent| self.corpus.shrink(parent, &case.mutant, &execution))
                }
                _ if met_a_limit(&execution) && !unlimited.contains(&number) => {}
                _ => {
                    let is_new = |stop: &_| self.triage.is_new(&triage::key(call, &case.mutant, stop, &execution));
                    notable
                        .extend(call.executor.stop(number).filter(is_new).map(|stop| (number, execution, Some(stop))));
                }
            }
        }
        call.slots.refresh();
        for (number, execution, stop) in notable {
            self.progress.executions = first_execution + number as u64 + 1;
            let mutant = self.cases[number].mutant.clone();
            if let Some(stop) = stop {
                let when = self.now();
                self.triage.offer(&mut self.calls[index], mutant, &stop, &execution, when, &self.recipe)?;
            } else {
                self.cases[number].parent.into_iter().for_each(|parent| self.corpus.reward(parent));
                self.admit(index, mutant, false)?;
            }
        }
        self.progress.executions = first_execution + ran as u64;
        Ok(())
    }

    /// Runs the stored cases under the quick limits, and some that meet those again under the full ones. Returns how
    /// many ran before the observer said stop, and which had the full limits.
    fn execute(&mut self, index: usize, count: usize) -> Result<(usize, Vec<usize>), Error> {
        self.batches += 1;
        let (call, progress) = (&mut self.calls[index], self.progress);
        let roomy = if self.batches.is_multiple_of(ROOMY_BATCH_INTERVAL) { ROOMY_MEMORY } else { 0 };
        let quick = Limits { memory_bytes: call.quick.memory_bytes.max(roomy), ..call.quick };
        let (mut next, mut unlimited, mut is_cancelled) = (0, Vec::new(), false);
        while next < count && !is_cancelled {
            let mut go_on = || {
                is_cancelled |= !self.observer.go_on(progress);
                !is_cancelled
            };
            let reached = call.executor.run(next..count, &quick, &mut go_on)?;
            for number in next..reached {
                let execution = self.run.arena().execution(number);
                if met_a_limit(&execution)
                    && let Some(stop) = call.executor.stop(number)
                    && self.triage.deserves_full_run(triage::key(call, &self.cases[number].mutant, &stop, &execution))
                    && call.executor.run(number..number + 1, &call.full, &mut go_on)? > number
                {
                    unlimited.push(number);
                }
            }
            next = reached;
        }
        Ok((next, unlimited))
    }
}

/// Whether a case may have failed only for want of time or memory.
fn met_a_limit(execution: &retake_process::Execution) -> bool {
    execution.ending() == Ending::Unfinished || (execution.ending() == Ending::Crashed && execution.ran_out_of_memory())
}
