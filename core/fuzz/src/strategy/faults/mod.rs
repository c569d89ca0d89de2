//! The search over faults: each point alone first, then what follows from the runs that survive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use retake_contract::Mutant;
use retake_process::call::Execution;
use retake_process::call::faults::Visit;
use retake_replay::Signatures;

use super::Strategy;
use super::values::Workbench;
use crate::call::{GoOn, Stopped};
use crate::error::Error;
use crate::search::{Admission, News, Origin, Search};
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

/// The strategy that makes calls fail.
#[derive(Default)]
pub struct Faults {
    waiting: BTreeMap<(Tier, u64), (usize, Mutant)>,
    added: u64,
    /// Each with its call.
    known_sites: HashSet<(usize, u64)>,
    /// What leaks with no fault is no error path's doing.
    usual_leaks: HashSet<Vec<String>>,
}

impl Faults {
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

impl Faults {
    fn add_further(&mut self, search: &Search, index: usize, base: &Mutant, visits: &[Visit], found_coverage: bool) {
        if base.faults.len() >= MOST_FAULTS {
            return;
        }
        let later = &visits[visits.iter().rposition(|visit| visit.has_failed).map_or(visits.len(), |last| last + 1)..];
        for (visit, number, _) in numbered(later).filter(|&(_, number, _)| number <= 2) {
            let is_exposed = self.known_sites.insert((index, visit.site));
            let (tier, ways) = match () {
                _ if is_exposed => (Tier::Exposed, usize::MAX),
                _ if found_coverage => (Tier::AfterNewCoverage, 1),
                _ if base.faults.len() == 1 && number == 1 => (Tier::AnyPair, 1),
                _ => continue,
            };
            for fault in search.calls[index].executor.snapshot.faults_at(visit).into_iter().take(ways) {
                self.add(tier, index, base, fault);
            }
        }
    }

    /// Of the blocks that one run leaks, the first is mostly the one that held the others.
    fn offer_leak(&self, search: &mut Search, index: usize, mutant: &Mutant, visits: &[Visit], execution: Execution) {
        let call = &search.calls[index];
        let snapshot = &call.executor.snapshot;
        let mut stacks = visits.iter().filter(|visit| visit.has_leaked).map(|visit| (visit, snapshot.stack_of(visit)));
        let Some((visit, leak)) = stacks.find(|(_, stack)| !self.usual_leaks.contains(stack)) else { return };
        let signature = Signatures::default().of(&visit.as_leak(leak.len()), &snapshot.space);
        let key = Key::of(call, mutant, &Stopped { execution, signature });
        if search.board.triage().take(&key, call.plan.subject) {
            let mut draft = search.draft(index, mutant);
            draft.log.leak = leak;
            search.news.push(News::Suspect {
                key,
                draft,
                refused: execution.refused(),
                is_local: false,
                when: search.board.now(),
            });
        }
    }

    /// Returns whether it has run.
    fn try_one(&mut self, search: &mut Search, index: usize, mutant: Mutant, go_on: GoOn) -> Result<bool, Error> {
        let Some((execution, visits)) = search.run_visiting(index, &mutant, go_on)? else { return Ok(false) };
        search.count(index, 1);
        if let Some(stopped) = search.calls[index].stopped(0) {
            search.offer(index, &mutant, &stopped, search.board.now(), go_on);
        } else if execution.faults() == mutant.faults.len() {
            self.offer_leak(search, index, &mutant, &visits, execution);
            self.add_further(search, index, &mutant, &visits, execution.found_new_coverage());
            if execution.found_new_coverage() {
                search.admit(index, mutant, Origin::Own, go_on)?;
            }
        }
        Ok(true)
    }
}

impl Strategy for Faults {
    /// Queues single faults. Every job and shard sees a public seed, and takes its share.
    fn admitted(&mut self, search: &mut Search, Admission { call, mutant, origin, visits, .. }: &Admission) {
        if !mutant.faults.is_empty() {
            return;
        }
        let snapshot = &search.calls[*call].executor.snapshot;
        let options = search.board.options;
        let (share, shares) = if *origin == Origin::Seed && snapshot.is_public {
            (options.shard.0 * options.jobs + search.number, options.shard.1 * options.jobs)
        } else {
            (0, 1)
        };
        self.usual_leaks.extend(visits.iter().filter(|visit| visit.has_leaked).map(|visit| snapshot.stack_of(visit)));
        let sites = visits.iter().map(|visit| visit.site);
        let new_sites: HashSet<_> = sites.filter(|&site| self.known_sites.insert((*call, site))).collect();
        if *origin == Origin::Peer {
            return;
        }
        let chosen = numbered(visits).filter(|&(visit, number, is_last)| {
            new_sites.contains(&visit.site) && (number <= FIRST_ARRIVALS || number.is_power_of_two() || is_last)
        });
        for (visit, number, _) in chosen.skip(share).step_by(shares) {
            for (rank, fault) in snapshot.faults_at(visit).into_iter().enumerate() {
                let tier = if number == 1 && rank == 0 { Tier::FirstAlone } else { Tier::OtherAlone };
                self.add(tier, *call, mutant, fault);
            }
        }
    }

    fn turn(&mut self, search: &mut Search, _: &mut Workbench, most: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        if self.waiting.is_empty() {
            return Ok(None);
        }
        let mut ran = 0;
        while ran < most.min(TRIES_PER_TURN)
            && go_on()
            && let Some((_, (index, mutant))) = self.waiting.pop_first()
        {
            ran += u64::from(search.with_call(index, |search| self.try_one(search, index, mutant, go_on))?);
        }
        Ok(Some(ran))
    }
}
