//! Tells the campaign of new crashes, and of runs that get to a target line.

use std::time::{Duration, Instant};

use retake_contract::{Mutant, Verdict};
use retake_log::Until;

use super::{Draft, Lead, Moment, News, Search};
use crate::call::{GoOn, Stopped};
use crate::error::Error;
use crate::triage::{Key, calls_of, is_local, minimize, verdict_on, witness_of_crash};

impl Search<'_> {
    /// Minimises and judges a crash or hang, unless it is known, and tells the campaign. This cannot fail.
    pub fn offer(&mut self, index: usize, mutant: &Mutant, stopped: &Stopped, when: Moment, go_on: GoOn) {
        /// A crash that is in hand when the time is up still gets this long for its verdict.
        const GRACE: Duration = Duration::from_millis(400);
        let call = &mut self.calls[index];
        let (first_key, subject) = (Key::of(call, mutant, stopped), call.plan.subject);
        // An earlier crash of the same batch may have shown a rule that this one breaks too.
        let mut allowed = mutant.clone();
        call.repair.apply(&call.plan.model, &mut allowed);
        let breaks_known_rule = call.plan.is_restrained
            && (allowed != *mutant || mutant.calls.iter().any(|edit| call.plan.barred.contains(&edit.call)));
        if breaks_known_rule || !self.board.triage().take(&first_key, subject) {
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
        let mut stop = None;
        let go_on = &mut || go_on() || stop.get_or_insert_with(Instant::now).elapsed() < GRACE;
        let called = mutant.calls.iter().map(|edit| edit.call.as_str());
        let untested: Vec<_> =
            called.filter(|name| self.board.samples().get(*name).is_none_or(Vec::is_empty)).collect();
        let verdict = match () {
            _ if stopped.execution.was_refused() => Some(Verdict::Finding(String::new())),
            _ => verdict_on(
                call,
                &mutant,
                stopped,
                &self.board.knowledge(),
                &self.board.options.config,
                &untested,
                go_on,
            ),
        };
        let (is_public, refused) = (call.executor.snapshot.is_public, stopped.execution.refused());
        match verdict {
            Some(Verdict::Finding(_) | Verdict::Assumption(_)) if !is_public => {
                self.tell_of_lead(index, &mutant, key, go_on)
            }
            Some(Verdict::Finding(because)) => {
                let mut draft = self.draft_of_crash(index, &mutant, stopped, go_on);
                draft.log.because = Some(because).filter(|text| !text.is_empty());
                let is_local = is_local(&mut self.calls[index], &mutant, stopped, go_on);
                self.news.push(News::Suspect { key, draft, refused, is_local, when });
            }
            Some(Verdict::Assumption(assumption)) if is_public && self.board.options.break_contracts => {
                let mut draft = self.draft_of_crash(index, &mutant, stopped, go_on);
                draft.log.breaks = Some(assumption.says);
                self.news.push(News::Suspect { key, draft, refused, is_local: false, when });
            }
            verdict => {
                self.dismiss(index, &mutant, verdict);
                return self.board.triage().dismiss(key, subject);
            }
        }
        // A call whose process has died shows that at its next run.
        _ = self.probe(index, &mutant, Some(if stopped.is_hang() { "hung" } else { "crashed" }), when);
    }

    fn draft_of_crash(&mut self, index: usize, mutant: &Mutant, stopped: &Stopped, go_on: GoOn) -> Box<Draft> {
        /// After a fix the test may make a few more calls before the one that crashed.
        const SPARE_CALLS: u32 = 4;
        let witness = witness_of_crash(&mut self.calls[index], mutant, stopped, go_on);

        let mut draft = self.draft(index, mutant);
        draft.log.witness = witness;
        draft.log.calls = calls_of(&mut self.calls[index], mutant, stopped, go_on);
        if let Until::Calls(calls) = &mut draft.log.until {
            *calls += SPARE_CALLS;
        }
        draft
    }

    fn tell_of_lead(&mut self, index: usize, mutant: &Mutant, key: Key, go_on: GoOn) {
        let call = &mut self.calls[index];
        let quick = call.plan.quick;
        if call.run_alone(mutant, &quick, go_on).is_ok() {
            let data = mutant.values.iter().map(|value| value.bytes.clone()).filter(|bytes| !bytes.is_empty());
            self.board.add_lead(Lead { edges: self.job.arena.last_edges(), data: data.collect() });
        }
        self.news.push(News::Lead { signature: key.signature, draft: self.draft(index, mutant) });
    }

    /// Stops the search from making a crash again that is no finding.
    fn dismiss(&mut self, index: usize, mutant: &Mutant, verdict: Option<Verdict>) {
        let Some(Verdict::Assumption(rule) | Verdict::WrongContract(rule)) = &verdict else { return };
        let draft = self.draft(index, mutant);
        self.calls[index].restrain(&rule.restraint);
        match verdict.filter(|_| self.calls[index].executor.snapshot.is_public) {
            Some(Verdict::Assumption(assumption)) => {
                self.news.push(News::Assumed { assumption: Box::new(assumption), draft })
            }
            Some(Verdict::WrongContract(contract)) => self.news.push(News::Mended(Box::new(contract))),
            _ => {}
        }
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
        if plan.aim.probes.is_empty() || !self.calls[index].executor.store(0, &plan.model, mutant) {
            return Ok(Vec::new());
        }
        let depths =
            plan.aim.depths(&self.calls[index].executor.probe(plan.aim.probes.len(), &plan.limits_for(mutant))?);
        if let Some(outcome) = outcome {
            for target in plan.aim.arrivals(&depths) {
                self.news.push(News::Arrived { target, outcome, draft: self.draft(index, mutant), when });
            }
        }
        Ok(depths)
    }
}
