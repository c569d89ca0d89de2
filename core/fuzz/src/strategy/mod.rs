//! The strategies. Each only proposes edits, so each gets replay, minimising and export with no work of its own.

pub mod aim;
mod faults;
pub mod formats;
pub mod learn;
mod values;

use retake_process::call::MAX_CASES;

use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Admission, Search};

/// One way to come up with edits.
pub trait Strategy {
    /// Hears of each mutant that is worth building on, whoever has found it.
    fn admitted(&mut self, _search: &mut Search, _admission: &Admission) {}

    /// Runs some mutants, but no more than `most`. Returns how many, or `None` if it has nothing to try.
    fn turn(&mut self, search: &mut Search, most: u64, go_on: GoOn) -> Result<Option<u64>, Error>;
}

/// Makes the strategies of one job.
pub type Strategies<'a> = &'a (dyn Fn() -> Vec<Box<dyn Strategy>> + Sync);

/// Those of `retake fuzz`. A new strategy needs only its folder and a line here.
pub fn for_fuzzing() -> Vec<Box<dyn Strategy>> {
    vec![Box::<values::Values>::default(), Box::<faults::Faults>::default()]
}

/// A search, and the strategies that take turns at it.
pub struct Fuzzer<'a> {
    pub search: Search<'a>,
    strategies: Vec<Box<dyn Strategy>>,
}

impl<'a> Fuzzer<'a> {
    pub fn new(search: Search<'a>, strategies: Strategies) -> Self {
        Self { search, strategies: strategies() }
    }

    /// Gives each strategy a turn. Returns false if none has anything to try.
    pub fn step(&mut self, go_on: GoOn) -> Result<bool, Error> {
        let board = self.search.board;
        let mut has_worked = false;
        for index in 0..self.strategies.len() {
            for admission in std::mem::take(&mut self.search.admissions) {
                self.strategies.iter_mut().for_each(|strategy| strategy.admitted(&mut self.search, &admission));
            }
            let allowed = board.claim(MAX_CASES as u64);
            if allowed == 0 {
                break;
            }
            let ran = self.strategies[index].turn(&mut self.search, allowed, go_on)?;
            board.release(allowed.saturating_sub(ran.unwrap_or(0)));
            has_worked |= ran.is_some();
        }
        Ok(has_worked)
    }
}
