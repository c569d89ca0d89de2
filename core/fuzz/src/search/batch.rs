//! Runs a batch of mutants, and follows up on what it shows.

use retake_contract::Mutant;
use retake_process::call::{Comparison, Ending, Execution, Limits, ROOMY_MEMORY};

use super::{Lane, Moment, News, Origin, Search};
use crate::call::{Call, GoOn, Stopped};
use crate::error::Error;
use crate::triage::Key;

/// The estimated cost at which a batch is full: some milliseconds, which hides the cost of starting it.
pub const BATCH_COST: u64 = 2_000_000;
/// A batch whose mutants hang is cut short at this cost.
const MOST_BATCH_COST: u64 = 32 * BATCH_COST;
/// Large allocations are slow and seldom lead anywhere new, so only one batch in this many may make them.
const ROOMY_BATCH_INTERVAL: u64 = 32;

/// An entry of one of a subject's corpora.
#[derive(Clone, Copy)]
pub struct Parent {
    pub lane: Lane,
    pub entry: usize,
}

/// One mutant of a batch.
#[derive(Default)]
pub struct Case {
    pub mutant: Mutant,
    /// The corpus entry that it was made from. A case that has none comes from elsewhere, and does not count.
    pub parent: Option<Parent>,
    /// The slot that was mutated, if only one was.
    pub only_slot: Option<usize>,
}

/// What the cases of a batch have shown.
#[derive(Default)]
struct Results {
    /// One for each case that has run.
    executions: Vec<Execution>,
    /// Each with the number of its case.
    new_crashes: Vec<(usize, Stopped)>,
}

/// Whether a case may have failed only for want of time or memory.
fn met_a_limit(execution: &Execution) -> bool {
    execution.ending() == Ending::Unfinished || (execution.ending() == Ending::Crashed && execution.ran_out_of_memory())
}

impl Search<'_> {
    /// Runs the first `count` cases, which are stored in the arena. Returns what each did, as far as they have run.
    fn run_batch(&mut self, index: usize, count: usize, origin: Origin, go_on: GoOn) -> Result<Vec<Execution>, Error> {
        Ok(self.run_batch_watching(index, count, origin, &[], go_on)?.0)
    }

    /// The same, and it returns for each case the first comparison that has failed at one of these sites.
    pub fn run_batch_watching(
        &mut self,
        index: usize,
        count: usize,
        origin: Origin,
        sites: &[u64],
        go_on: GoOn,
    ) -> Result<(Vec<Execution>, Vec<Option<Comparison>>), Error> {
        let before = self.board.now().executions;
        let mut results = Results::default();
        let job = self.job.clone();
        let (outcome, mismatches) = job
            .arena
            .watch_sites(sites, count, || job.arena.remembering(|| self.execute(index, count, &mut results, go_on)));
        let Results { executions, new_crashes } = results;
        let counted = self.cases[..executions.len()].iter().filter(|case| case.parent.is_some()).count() as u64;
        self.count(index, counted);
        // Crashes come before anything that can fail.
        for (number, stopped) in new_crashes {
            let when = Moment { executions: before + counted.min(number as u64 + 1), ..self.board.now() };
            self.offer(index, &self.cases[number].mutant.clone(), &stopped, when, go_on);
        }
        outcome?;
        self.learn_from(index, &executions);
        let subject = self.calls[index].plan.subject;
        for (number, execution) in executions.iter().enumerate() {
            if execution.ending() == Ending::Survived && execution.found_new_coverage() {
                if let Some(parent) = self.cases[number].parent {
                    self.subjects[subject].corpus_mut(parent.lane).reward(parent.entry);
                }
                self.admit(index, self.cases[number].mutant.clone(), origin, go_on)?;
            }
        }
        self.calls[index].batches += 1;
        if super::examine::is_due(self.calls[index].batches) {
            let cases = std::mem::take(&mut self.cases);
            let ran: Vec<_> = cases.iter().map(|case| &case.mutant).zip(executions.iter().copied()).collect();
            let outcome = self.examine(index, &ran, go_on);
            self.cases = cases;
            outcome?;
        }
        Ok((executions, mismatches))
    }

    /// Runs mutants from elsewhere, and keeps those that add coverage here. Returns what each did, if it has run.
    pub fn import(
        &mut self,
        index: usize,
        mutants: Vec<Mutant>,
        origin: Origin,
        go_on: GoOn,
    ) -> Result<Vec<Execution>, Error> {
        self.with_call(index, |search| {
            let mut executions = Vec::new();
            while executions.len() < mutants.len() && go_on() {
                let Call { plan, executor, .. } = &search.calls[index];
                let rest = mutants[executions.len()..].iter().enumerate();
                let fitting = rest.take_while(|&(number, mutant)| executor.store(number, &plan.model, mutant));
                let mut count = 0;
                for (number, mutant) in fitting {
                    search.cases[number] = Case { mutant: mutant.clone(), ..Case::default() };
                    count += 1;
                }
                match count {
                    0 => executions.push(Execution::default()),
                    _ => executions.extend(search.run_batch(index, count, origin, go_on)?),
                }
            }
            Ok(executions)
        })
    }

    /// Notes which slots change the path, and which entries can be smaller.
    fn learn_from(&mut self, index: usize, executions: &[Execution]) {
        let call = &mut self.calls[index];
        let subject = &mut self.subjects[call.plan.subject];
        for (case, execution) in self.cases.iter().zip(executions) {
            let Some(Parent { lane, entry: parent }) =
                case.parent.filter(|parent| parent.lane == Lane::of(&case.mutant))
            else {
                continue;
            };
            let corpus = subject.corpus_mut(lane);
            if let Some(slot) = case.only_slot {
                call.slots.note(slot, execution.path() != corpus.entries[parent].path);
            }
            if execution.ending() == Ending::Survived && !execution.found_new_coverage() {
                corpus.shrink(parent, &case.mutant, execution);
            }
        }
        call.slots.refresh();
        if executions.iter().any(|execution| execution.ending() == Ending::Lost) {
            let text = "have shown nothing: their process was killed, or the sanitizer gave up";
            self.news.push(News::Warning(format!("some edited calls of `{}` {text}", call.function())));
        }
        if let Some(reason) = call.executor.fallback_reason.take() {
            let text = format!("using fork isolation, which is slower, because rewinding does not work here: {reason}");
            self.news.push(News::Warning(text));
        }
    }

    /// Runs the stored cases under the quick limits, and some that meet those again under the full ones.
    fn execute(&mut self, index: usize, count: usize, results: &mut Results, go_on: GoOn) -> Result<(), Error> {
        self.batches += 1;
        let call = &mut self.calls[index];
        let roomy = if self.batches.is_multiple_of(ROOMY_BATCH_INTERVAL) { ROOMY_MEMORY } else { 0 };
        let beyond = self.cases[..count].iter().map(|case| &case.mutant).find(|mutant| mutant.has_other_calls());
        let quick = beyond.map_or(call.plan.quick, |mutant| call.plan.limits_for(mutant));
        let quick = Limits { memory_bytes: quick.memory_bytes.max(roomy), ..quick };
        let (full, most_spent) = (call.plan.full, call.executor.spent.saturating_add(MOST_BATCH_COST));
        loop {
            let next = results.executions.len();
            for number in next..call.executor.run(next..count, &quick, go_on)? {
                let mutant = &self.cases[number].mutant;
                let mut execution = self.job.arena.execution(number);
                let mut stopped = (execution.ending() != Ending::Survived).then(|| call.stopped(number)).flatten();
                if let Some(slow) = stopped.take_if(|_| met_a_limit(&execution)) {
                    // Each such run takes up to a whole timeout, so together they get only a small share.
                    let is_affordable = self.spent_on_slow_cases <= full.blocks.saturating_add(self.spent / 16)
                        && !mutant.has_other_calls();
                    if is_affordable && self.board.triage().deserves_full_run(Key::of(call, mutant, &slow)) {
                        let before = call.executor.spent;
                        if call.executor.run(number..number + 1, &full, go_on)? > number {
                            (execution, stopped) = (self.job.arena.execution(number), call.stopped(number));
                        }
                        self.spent_on_slow_cases += call.executor.spent - before;
                    }
                }
                if let Some(stopped) = stopped
                    .filter(|stopped| self.board.triage().note(&Key::of(call, mutant, stopped), call.plan.subject))
                {
                    results.new_crashes.push((number, stopped));
                }
                results.executions.push(execution);
            }
            if results.executions.len() == count || call.executor.spent > most_spent || !go_on() {
                return Ok(());
            }
        }
    }
}
