//! What all strategies that mutate corpus entries share: what has been learnt of the data, and the making of batches.

use std::collections::HashMap;

use retake_contract::Mutant;

use super::checksums::Checksums;
use super::growth::Growth;
use super::mutator::Notes;
use super::{Dictionary, Hints, Mutator};
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Admission, BATCH_COST, Lane, Origin, Parent, Search};

/// How many mutants an entry of ordinary cost gets each time that it is picked.
const CASES_PER_PICK: u64 = 64;

/// A mutant that has grown too much is drawn again, but not for ever.
const MOST_ATTEMPTS: u32 = 4;

/// What has been learnt of the data.
#[derive(Default)]
pub struct Workbench {
    dictionary: Dictionary,
    /// By the subject, the lane and the entry.
    notes: HashMap<[usize; 3], Notes>,
    checksums: Checksums,
    /// How many of the search's calls have given the dictionary their tokens.
    known_calls: usize,
    growth: Growth,
}

/// What one batch is made from.
#[derive(Clone, Copy)]
pub struct Turn {
    pub subject: usize,
    pub parents: Lane,
    /// If given, all mutants are of this entry.
    pub only_parent: Option<usize>,
    pub most: u64,
}

/// Changes a copy of the mutator's entry. Returns the slot if only that was changed.
type Propose<'a> = &'a mut dyn FnMut(&mut Mutator, &mut Mutant) -> Option<usize>;

impl Workbench {
    pub fn admitted(&mut self, search: &mut Search, admission: &Admission) {
        for call in &search.calls[self.known_calls..] {
            self.dictionary.add_given(&call.plan.steering.tokens);
            self.dictionary.add_constants(&call.executor.snapshot.constants);
        }
        self.known_calls = search.calls.len();
        self.dictionary.add_comparisons(&admission.comparisons);
        // Whoever has found an entry tries its hints.
        if let Some(Parent { lane, entry }) = admission.entry.filter(|_| admission.origin != Origin::Peer) {
            let plan = &search.calls[admission.call].plan;
            let hints = Hints::find(&plan.model, &admission.mutant, &admission.comparisons, &mut search.random);
            self.notes.entry([plan.subject, lane as usize, entry]).or_default().hints = hints;
        }
    }

    /// Stores mutants of a few entries of one call. Returns that call and their number.
    fn make_batch(&mut self, search: &mut Search, turn: Turn, propose: Propose) -> Option<(usize, usize)> {
        let corpus = search.subjects[turn.subject].corpus_mut(turn.parents);
        let mut call = None;
        let (mut count, mut cost, mut most) = (0, 0, turn.most as usize);
        while count < most && cost < BATCH_COST {
            let Some(parent) = turn.only_parent.or_else(|| corpus.pick(&mut search.random, call)) else { break };
            let entry = &corpus.entries[parent];
            let index = *call.get_or_insert(entry.call);
            let own = &search.calls[index];
            // A repaired checksum takes further runs.
            most = if self.checksums.sites(index).is_empty() { most } else { (turn.most as usize).div_ceil(3) };
            let mut mutator = Mutator {
                random: &mut search.random,
                calls: &search.calls,
                corpus,
                entry,
                dictionary: &self.dictionary,
                notes: self.notes.entry([turn.subject, turn.parents as usize, parent]).or_default(),
                has_arrived: turn.only_parent.is_some() || own.plan.aim.arrivals(&entry.depths).next().is_some(),
            };
            let size = entry.mutant.size();
            for _ in 0..(BATCH_COST / 4 / entry.cost).clamp(2, CASES_PER_PICK).min(most.saturating_sub(count) as u64) {
                let case = &mut search.cases[count];
                for attempt in 1..=MOST_ATTEMPTS {
                    case.mutant.copy_from(&entry.mutant);
                    case.only_slot = propose(&mut mutator, &mut case.mutant);
                    let grown = case.mutant.growth_from(&entry.mutant, &own.plan.model);
                    if mutator.has_arrived || self.growth.allows(size, grown, attempt == MOST_ATTEMPTS) {
                        break;
                    }
                }
                case.parent = Some(Parent { lane: turn.parents, entry: parent });
                own.repair.apply(&own.plan.model, &mut case.mutant);
                if !own.executor.store(count, &own.plan.model, &case.mutant) {
                    return Some((index, count));
                }
                count += 1;
                cost += entry.cost.max(case.mutant.size() as u64);
            }
        }
        Some((call?, count))
    }

    /// Makes a batch and runs it. Returns how many mutants have run, and what that has cost.
    pub fn run(&mut self, search: &mut Search, turn: Turn, go_on: GoOn, propose: Propose) -> Result<(u64, u64), Error> {
        // A small number of runs must go round all functions.
        let share = search.board.options.runs.map_or(turn.most, |runs| runs / (4 * search.subjects.len() as u64 - 3));
        let turn = Turn { most: share.clamp(1, turn.most), ..turn };
        let spent = search.spent;
        let mut ran = 0;
        if let Some((call, count)) = self.make_batch(search, turn, propose) {
            search
                .with_call(call, |search| self.checksums.run_batch(search, call, count, turn.most, &mut ran, go_on))?;
        }
        // Even a batch of nothing takes a while to make.
        Ok((ran, (search.spent - spent).max(BATCH_COST / 16)))
    }
}
