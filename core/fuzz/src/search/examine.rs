//! Looks for the errors that no crash shows. That takes several runs, so only some mutants get it.

use retake_contract::Mutant;
use retake_log::{Check, Until};
use retake_process::call::{Ending, Execution};

use super::Search;
use crate::call::GoOn;
use crate::error::Error;
use crate::triage::Key;

/// A mutant that reads an unset value need not take a new path, so some whole batches are examined too: two early ones,
/// and then few enough to take about 3% of its time.
pub(super) fn is_due(batch: u64) -> bool {
    matches!(batch, 2 | 16) || batch.is_multiple_of(256)
}

impl Search<'_> {
    /// Each mutant comes with its ordinary run. This overwrites the stored batch.
    pub(super) fn examine(&mut self, index: usize, mutants: &[(&Mutant, Execution)], go_on: GoOn) -> Result<(), Error> {
        let job = self.job.clone();
        for &check in &job.host.setting.checks {
            let call = &mut self.calls[index];
            let is_wanted = |(mutant, execution): &&(&Mutant, Execution)| {
                // A test may leave its own variables unset, and keep pointers anywhere.
                let is_alone = !mutant.has_other_calls() && job.host.setting.until == Until::Return;
                let suits = match check {
                    Check::Bounds => execution.has_bad_index(),
                    Check::Uninitialised => is_alone && call.executor.snapshot.counts_blocks,
                    Check::Leaks => is_alone,
                };
                suits && execution.ending() == Ending::Survived && call.executor.snapshot.is_public
            };
            let checked =
                mutants.iter().filter(is_wanted).map(|(mutant, _)| Mutant { check: Some(check), ..(*mutant).clone() });
            let stored =
                checked.enumerate().take_while(|(case, mutant)| call.executor.store(*case, &call.plan.model, mutant));
            let checked: Vec<_> = stored.map(|(_, mutant)| mutant).collect();
            let Some(limits) = checked.first().map(|first| call.plan.limits_for(first)) else { continue };
            let ran = call.executor.run(0..checked.len(), &limits, go_on)?;
            let mut news = Vec::new();
            for (case, mutant) in checked.iter().enumerate().take(ran) {
                if let Some(stopped) = call.stopped(case).filter(|stopped| !stopped.is_hang())
                    && self.board.triage().note(&Key::of(call, mutant, &stopped), call.plan.subject)
                {
                    news.push((mutant, stopped));
                }
            }
            news.into_iter().for_each(|(mutant, stopped)| self.offer(index, mutant, &stopped, self.board.now(), go_on));
        }
        Ok(())
    }
}
