//! Mutates the values, buffers and streams of corpus entries: at random, by their format, and by what the call
//! compares them with.

mod bytes;
mod checksums;
mod dictionary;
mod growth;
mod hints;
mod mutator;
mod numbers;
mod workbench;

use dictionary::Dictionary;
use hints::Hints;
pub use mutator::Mutator;
pub use workbench::{Turn, Workbench};

use super::Strategy;
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Lane, Schedule, Search};

/// The strategy that edits one call, and ends the run when that returns.
#[derive(Default)]
pub struct Values(Schedule);

impl Strategy for Values {
    fn share(&self, search: &Search) -> f64 {
        // No function goes without runs while others have their calls edited.
        if self.0.has_newcomer(&search.subjects, Lane::Alone) { 100.0 } else { 1.0 }
    }

    fn turn(
        &mut self,
        search: &mut Search,
        bench: &mut Workbench,
        most: u64,
        go_on: GoOn,
    ) -> Result<Option<u64>, Error> {
        let Some(subject) = search.next_subject(&mut self.0, Lane::Alone, |_| true) else { return Ok(None) };
        let turn = Turn { subject, parents: Lane::Alone, only_parent: None, most };
        let (ran, cost) = bench.run(search, turn, go_on, &mut |mutator, mutant| mutator.mutate(mutant))?;
        self.0.charge(&search.subjects, subject, Lane::Alone, cost);
        Ok(Some(ran))
    }
}
