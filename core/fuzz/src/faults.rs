//! The search over faults: each point alone first, then what follows from the runs that survive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use retake_contract::Mutant;
use retake_log::Log;
use retake_process::call::Execution;
use retake_process::call::faults::Visit;

use crate::Error;
use crate::search::{GoOn, Origin, Search};
use crate::triage::Key;

const MOST_FAULTS: usize = 4;
const MOST_WAITING: usize = 200_000;
/// Of the arrivals at one site, so many are tried, and after them those at powers of two and the last.
const FIRST_ARRIVALS: u32 = 32;
const TRIES_PER_TURN: u64 = 16;

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    FirstAlone,
    OtherAlone,
    /// A point that only earlier faults lead to.
    Exposed,
    AfterNewCoverage,
    AnyPair,
}

#[derive(Default)]
pub struct FaultSearch {
    waiting: BTreeMap<(Tier, u64), (usize, Mutant)>,
    added: u64,
    /// Each with its call.
    known_sites: HashSet<(usize, u64)>,
    /// What leaks with no fault is no error path's doing.
    usual_leaks: HashSet<Vec<String>>,
}

impl FaultSearch {
    pub fn has_candidates(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn add(&mut self, tier: Tier, call: usize, base: &Mutant, fault: retake_log::Fault) {
        self.added += 1;
        let mut mutant = base.clone();
        mutant.faults.push(Arc::new(fault));
        self.waiting.insert((tier, self.added), (call, mutant));
        if self.waiting.len() > MOST_WAITING {
            self.waiting.pop_last();
        }
    }
}

/// Each visit with its number among those at its site, and whether it is the last of them.
fn numbered(visits: &[Visit]) -> impl Iterator<Item = (&Visit, u32, bool)> {
    let mut totals = HashMap::<u64, u32>::new();
    let mut so_far = HashMap::<u64, u32>::new();
    visits.iter().for_each(|visit| *totals.entry(visit.site).or_default() += 1);
    visits.iter().map(move |visit| {
        let number = *so_far.entry(visit.site).and_modify(|count| *count += 1).or_insert(1);
        (visit, number, number == totals[&visit.site])
    })
}

impl Search<'_> {
    /// Queues single faults for a corpus entry. Every job and shard sees a public seed, and takes its share.
    pub fn add_first_faults(&mut self, index: usize, base: &Mutant, visits: &[Visit], origin: Origin) {
        let snapshot = &self.calls[index].executor.snapshot;
        let options = self.team.options;
        let (share, shares) = if origin == Origin::Seed && snapshot.is_public {
            (options.shard.0 * options.jobs + self.number, options.shard.1 * options.jobs)
        } else {
            (0, 1)
        };
        self.faults
            .usual_leaks
            .extend(visits.iter().filter(|visit| visit.has_leaked).map(|visit| snapshot.stack_of(visit)));
        let new_sites: HashSet<_> = visits
            .iter()
            .map(|visit| visit.site)
            .filter(|&site| self.faults.known_sites.insert((index, site)))
            .collect();
        let chosen = numbered(visits).filter(|&(visit, number, is_last)| {
            new_sites.contains(&visit.site) && (number <= FIRST_ARRIVALS || number.is_power_of_two() || is_last)
        });
        for (visit, number, _) in chosen.filter(|_| origin != Origin::Peer).skip(share).step_by(shares) {
            for (rank, fault) in snapshot.faults_at(visit).into_iter().enumerate() {
                self.faults.add(
                    if number == 1 && rank == 0 { Tier::FirstAlone } else { Tier::OtherAlone },
                    index,
                    base,
                    fault,
                );
            }
        }
    }

    fn add_further_faults(&mut self, index: usize, base: &Mutant, visits: &[Visit], found_coverage: bool) {
        let later = &visits[visits.iter().rposition(|visit| visit.has_failed).map_or(visits.len(), |last| last + 1)..];
        for (visit, number, _) in
            numbered(later).filter(|&(_, number, _)| number <= 2 && base.faults.len() < MOST_FAULTS)
        {
            let is_exposed = self.faults.known_sites.insert((index, visit.site));
            let tier = match () {
                _ if is_exposed => Tier::Exposed,
                _ if found_coverage => Tier::AfterNewCoverage,
                _ if base.faults.len() == 1 && number == 1 => Tier::AnyPair,
                _ => continue,
            };
            for fault in self.calls[index].executor.snapshot.faults_at(visit).into_iter().take(if is_exposed {
                usize::MAX
            } else {
                1
            }) {
                self.faults.add(tier, index, base, fault);
            }
        }
    }

    /// Returns how many it has run.
    pub fn try_faults(&mut self, most: u64, go_on: GoOn) -> Result<u64, Error> {
        let mut ran = 0;
        while ran < most.min(TRIES_PER_TURN)
            && let Some((_, (index, mutant))) = self.faults.waiting.pop_first()
        {
            let call = &mut self.calls[index];
            let mut execution = None;
            let visits =
                self.job.arena.note_visits(true, || call.run_alone(&mutant, go_on).map(|done| execution = done))?;
            let (Some(execution), stop) = (execution, call.executor.stop(0)) else { break };
            ran += 1;
            self.count(index, 1);
            if let Some(stop) = stop {
                self.offer(index, mutant, &stop, &execution, self.team.now())?;
            } else if execution.faults() == mutant.faults.len() {
                self.offer_leaks(index, &mutant, &visits, &execution);
                self.add_further_faults(index, &mutant, &visits, execution.found_new_coverage());
                if execution.found_new_coverage() {
                    self.admit(index, mutant, Origin::Own, go_on)?;
                }
            }
        }
        Ok(ran)
    }

    /// Of the blocks that one run leaks, the first is mostly the one that held the others.
    fn offer_leaks(&mut self, index: usize, mutant: &Mutant, visits: &[Visit], execution: &Execution) {
        let call = &self.calls[index];
        let mut stacks = visits
            .iter()
            .filter(|visit| visit.has_leaked)
            .map(|visit| (visit.site, call.executor.snapshot.stack_of(visit)));
        let Some((site, leak)) = stacks.find(|(_, stack)| !self.faults.usual_leaks.contains(stack)) else { return };
        let key = Key::new(call, mutant, site, execution);
        if self.team.triage().take(key, call.plan.subject) {
            self.tell_of(index, key, Log { leak, ..call.log(self.team, mutant) }, execution, self.team.now());
        }
    }
}
