//! Mutates the values and buffers of corpus entries: at random, by their format, and by what the call compares them with.

mod bytes;
mod dictionary;
mod hints;
mod mutator;
mod numbers;

use dictionary::Dictionary;
use hints::Hints;
use mutator::{Mutator, Notes};

use super::Strategy;
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Admission, BATCH_COST, Origin, Search};

/// How many mutants an entry of ordinary cost gets each time that it is picked.
const CASES_PER_PICK: u64 = 64;

/// The strategy that changes values.
#[derive(Default)]
pub struct Values {
    dictionary: Dictionary,
    /// For each subject, for each entry of its corpus.
    notes: Vec<Vec<Notes>>,
    /// How many of the search's calls have given the dictionary their tokens.
    known_calls: usize,
}

impl Values {
    /// Stores up to `most` mutants of a few entries of one call. Returns that call and their number.
    fn make_batch(&mut self, search: &mut Search, subject: usize, most: usize) -> Option<(usize, usize)> {
        let corpus = &mut search.subjects[subject].corpus;
        let mut call = None;
        let (mut count, mut cost) = (0, 0);
        while count < most && cost < BATCH_COST {
            let Some(parent) = corpus.pick(&mut search.random, call) else { break };
            let entry = &corpus.entries[parent];
            let index = *call.get_or_insert(entry.call);
            let plan = &search.calls[index].plan;
            let mut mutator = Mutator {
                random: &mut search.random,
                calls: &search.calls,
                dictionary: &self.dictionary,
                notes: &mut self.notes[subject][parent],
                has_arrived: plan.aim.arrivals(&entry.depths).next().is_some(),
            };
            for _ in 0..(BATCH_COST / 4 / entry.cost).clamp(2, CASES_PER_PICK).min((most - count) as u64) {
                let case = &mut search.cases[count];
                case.only_slot = mutator.mutate(corpus, parent, &mut case.mutant);
                case.parent = Some(parent);
                if !search.job.arena.store(count, &plan.model, &case.mutant) {
                    return Some((index, count));
                }
                count += 1;
                cost += entry.cost.max(case.mutant.size() as u64);
            }
        }
        Some((call?, count))
    }
}

impl Strategy for Values {
    fn admitted(&mut self, search: &mut Search, admission: &Admission) {
        for call in &search.calls[self.known_calls..] {
            self.dictionary.add_given(&call.plan.steering.tokens);
            self.dictionary.add_constants(&call.executor.snapshot.constants);
        }
        self.known_calls = search.calls.len();
        self.dictionary.add_comparisons(&admission.comparisons);
        let Some(entry) = admission.entry else { return };
        let plan = &search.calls[admission.call].plan;
        self.notes.resize_with(search.subjects.len(), Vec::new);
        self.notes[plan.subject].resize_with(entry + 1, Notes::default);
        // Whoever has found an entry tries its hints.
        if admission.origin != Origin::Peer {
            self.notes[plan.subject][entry].hints =
                Hints::find(&plan.model, &admission.mutant, &admission.comparisons, &mut search.random);
        }
    }

    fn turn(&mut self, search: &mut Search, most: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        let Some(subject) = search.next_subject() else { return Ok(None) };
        // A small number of runs must go round all functions.
        let share =
            search.board.options.runs.map_or(most, |runs| runs / (2 * search.subjects.len() as u64).saturating_sub(1));
        let Some((call, count)) = self.make_batch(search, subject, share.clamp(1, most) as usize) else {
            return Ok(None);
        };
        let spent = search.calls[call].spent;
        search.subjects[subject].idle_batches += 1;
        let executions = search.with_call(call, |search| search.run_batch(call, count, Origin::Own, go_on))?;
        // Even a batch of nothing takes a while to make.
        let cost = (search.calls[call].spent - spent).max(BATCH_COST / 16);
        search.schedule.charge(&mut search.subjects[subject], cost);
        Ok(Some(executions.len() as u64))
    }
}
