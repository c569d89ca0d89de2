//! Tells the campaign of new crashes, and of runs that get to a target line.

use retake_contract::Mutant;

use super::{Moment, News, Search};
use crate::call::{GoOn, Stopped};
use crate::error::Error;
use crate::triage::{Key, minimize, witness_of_crash};

impl Search<'_> {
    /// Minimises a crash or hang for the campaign to confirm, unless it is known. This cannot fail.
    pub fn offer(&mut self, index: usize, mutant: &Mutant, stopped: &Stopped, when: Moment, go_on: GoOn) {
        let call = &mut self.calls[index];
        let (first_key, subject) = (Key::of(call, mutant, stopped), call.plan.subject);
        if !self.board.triage().take(&first_key, subject) {
            return;
        }
        let mutant = minimize(call, mutant, stopped, go_on);
        let key = Key::of(call, &mutant, stopped);
        if key != first_key {
            let mut triage = self.board.triage();
            triage.settle(first_key, false);
            if !triage.take(&key, subject) {
                return;
            }
        }
        let witness = witness_of_crash(call, &mutant, stopped, go_on);
        let mut draft = self.draft(index, &mutant);
        draft.log.witness = witness;
        self.news.push(News::Suspect { key, draft, refused: stopped.execution.refused(), when });
        // A call whose process has died shows that at its next run.
        _ = self.probe(index, &mutant, Some(if stopped.is_hang() { "hung" } else { "crashed" }), when);
    }

    /// How far the mutant gets towards each target. With an `outcome`, each arrival is told of.
    pub(super) fn probe(
        &mut self,
        index: usize,
        mutant: &Mutant,
        outcome: Option<&'static str>,
        when: Moment,
    ) -> Result<Vec<u32>, Error> {
        let plan = self.calls[index].plan.clone();
        if plan.aim.probes.is_empty() || !self.job.arena.store(0, &plan.model, mutant) {
            return Ok(Vec::new());
        }
        let depths = plan.aim.depths(&self.calls[index].executor.probe(plan.aim.probes.len(), &plan.quick)?);
        if let Some(outcome) = outcome {
            for target in plan.aim.arrivals(&depths) {
                self.news.push(News::Arrived { target, outcome, draft: self.draft(index, mutant), when });
            }
        }
        Ok(depths)
    }
}
