//! The strategies. Each only proposes edits, so each gets replay, minimising and export with no work of its own.

pub mod aim;
mod calls;
mod custom;
mod faults;
mod follow;
pub mod learn;
mod solve;
mod transplant;
mod values;

use retake_process::call::MAX_CASES;
use values::Workbench;

use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Admission, BATCH_COST, Search};

/// One way to come up with edits.
pub trait Strategy {
    /// How much of the time it deserves, beside the 1 of plain mutation.
    fn share(&self, _search: &Search) -> f64 {
        1.0
    }

    /// Hears of each mutant that is worth building on, whoever has found it.
    fn admitted(&mut self, _search: &mut Search, _admission: &Admission) {}

    /// Runs some mutants, but no more than `most`. Returns how many, or `None` if it has nothing to try.
    fn turn(
        &mut self,
        search: &mut Search,
        bench: &mut Workbench,
        most: u64,
        go_on: GoOn,
    ) -> Result<Option<u64>, Error>;
}

/// Makes the strategies of one job.
pub type Strategies<'a> = &'a (dyn Fn() -> Vec<Box<dyn Strategy>> + Sync);

/// Those of `retake fuzz`. A new strategy needs only its folder and a line here.
pub fn for_fuzzing() -> Vec<Box<dyn Strategy>> {
    vec![
        Box::<values::Values>::default(),
        Box::<faults::Faults>::default(),
        Box::<follow::Follow>::default(),
        Box::<calls::Calls>::default(),
        Box::<transplant::Transplant>::default(),
        Box::<custom::Custom>::default(),
        Box::<aim::leads::Leads>::default(),
        Box::<solve::Solve>::default(),
    ]
}

struct Member {
    strategy: Box<dyn Strategy>,
    /// The cost of its turns, each divided by its share at the time.
    debt: f64,
    /// Near 1 if its latest turns have all found something, and near 0 if none has.
    success: f64,
}

/// A search, and the strategies that take turns at it.
pub struct Fuzzer<'a> {
    pub search: Search<'a>,
    bench: Workbench,
    members: Vec<Member>,
}

impl<'a> Fuzzer<'a> {
    pub fn new(search: Search<'a>, strategies: Strategies) -> Self {
        let members = strategies().into_iter().map(|strategy| Member { strategy, debt: 0.0, success: 0.0 }).collect();
        Self { search, bench: Workbench::default(), members }
    }

    /// Gives a turn to the strategy that is owed most. Returns false if none has anything to try.
    pub fn step(&mut self, go_on: GoOn) -> Result<bool, Error> {
        /// A strategy whose every turn finds something gets this many times its share.
        const MOST_REWARD: f64 = 4.0;
        for admission in std::mem::take(&mut self.search.admissions) {
            self.bench.admitted(&mut self.search, &admission);
            self.members.iter_mut().for_each(|member| member.strategy.admitted(&mut self.search, &admission));
        }
        let board = self.search.board;
        let allowed = board.claim(MAX_CASES as u64);
        self.members.sort_by(|one, other| one.debt.total_cmp(&other.debt));
        for index in (0..self.members.len()).filter(|_| allowed > 0) {
            let (member, spent) = (&mut self.members[index], self.search.spent);
            let Some(ran) = member.strategy.turn(&mut self.search, &mut self.bench, allowed, go_on)? else { continue };
            board.release(allowed.saturating_sub(ran));
            member.success += (f64::from(u8::from(!self.search.admissions.is_empty())) - member.success) / 32.0;
            let share = member.strategy.share(&self.search) * (1.0 + (MOST_REWARD - 1.0) * member.success);
            let level = member.debt;
            member.debt += (self.search.spent - spent).max(BATCH_COST / 16) as f64 / share;
            // One that had nothing to do must not save up for later.
            self.members[..index].iter_mut().for_each(|idle| idle.debt = level);
            return Ok(true);
        }
        board.release(allowed);
        Ok(false)
    }
}

/// The share of a strategy that goes beyond the edited call. Whoever names functions wants mostly those.
fn share_beyond(search: &Search) -> f64 {
    if search.board.options.selection.patterns.is_empty() { 0.08 } else { 0.6 }
}
