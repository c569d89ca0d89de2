//! What a wave has not done, so that finding nothing is never taken for more than it is.

use std::sync::atomic::Ordering::Relaxed;

use wildmatch::WildMatch;

use super::wave::Wave;
use crate::error::Error;

const NOT_CALLED: &str = "no test calls it";
const NO_TURN: &str = "the run ended before its turn";

impl Wave<'_, '_> {
    /// An error if a function or a pattern that the user has given has no call to fuzz.
    pub fn require_calls(&self) -> Result<(), Error> {
        let selection = &self.options.selection;
        let outcome = &self.results.watch.outcome;
        self.seeds.aiming.require_a_way(self.options, outcome.calls > 0 || !self.seeds.kept.is_empty())?;

        // A share of a pattern's functions may well be empty.
        let patterns = selection.patterns.iter().filter(|_| !(selection.is_a_share() && self.run.has_debug_info()));
        for wanted in selection.names.iter().chain(patterns) {
            let fits = |function: &str| WildMatch::new(wanted).matches(function);
            let waiting = self.seeds.kept.values().map(|call| call.function());
            if outcome.functions.keys().map(String::as_str).chain(waiting).any(fits) {
                continue;
            }
            return Err(match self.seeds.reasons.iter().find(|(function, _)| fits(function)) {
                Some((function, reason)) => Error::NoUsableCall { function: function.clone(), reason: reason.clone() },
                None => self.run.explain_no_call(wanted, self.ending).into(),
            });
        }
        Ok(())
    }

    /// Lists the public functions that have had no runs.
    pub fn note_skipped(&mut self) {
        let seeds = &self.seeds;
        let outcome = &mut self.results.watch.outcome;
        let called = seeds.subjects.iter().filter(|subject| subject.is_public).map(|subject| &subject.function);
        let unseen = if self.ending.is_some() { NOT_CALLED } else { "no test had called it when the run ended" };
        for (function, obstacle) in self.run.offered().iter().filter(|(function, _)| !self.served.contains(*function)) {
            let reason = match obstacle {
                Some(obstacle) => obstacle.to_string(),
                None if seeds.left_out.contains(function) => NO_TURN.into(),
                None => unseen.into(),
            };
            outcome.skipped.insert(function.clone(), reason);
        }
        for function in called {
            outcome
                .skipped
                .insert(function.clone(), seeds.reasons.get(function).map_or(NO_TURN, String::as_str).into());
        }
        outcome.skipped.retain(|function, _| outcome.functions.get(function).is_none_or(|own| own.executions == 0));
    }

    /// Says what is wrong with the real run.
    pub fn judge_real_run(&mut self) {
        let board = self.fuzzer.search.board;
        let watch = &mut self.results.watch;
        let has_pattern = !self.options.selection.patterns.is_empty();
        let has_what_it_wanted = self.options.stop_on_finding && !watch.outcome.findings.is_empty();
        if self.ending.is_none() && has_pattern && !has_what_it_wanted {
            watch.warn("the program has not ended, so functions that it calls later were not fuzzed; a longer run gets further");
        }
        if let Some(failed) =
            self.ending.filter(|_| !self.was_abandoned).and_then(|status| self.run.explain_failure(status))
        {
            // A runner stops at a test that fails, and nobody can tell which tests would have come after it.
            let may_have_missed =
                self.run.has_runner() || watch.outcome.skipped.values().any(|reason| reason == NOT_CALLED);
            if failed.has_crashed || (has_pattern && may_have_missed) {
                watch.outcome.gaps.push(format!("with no edit at all, {}", failed.text));
            } else {
                watch.warn(&format!("with no edit at all, {}", failed.text));
            }
        }
        let is_on_stdin =
            self.options.selection.whole_program && !self.options.inputs.is_empty() && !self.run.host.reads_file;
        let furthest_read = board.furthest_read.load(Relaxed).max(self.fuzzer.search.job.arena.furthest_read());
        if is_on_stdin && watch.outcome.executions > 100 && furthest_read == 0 {
            watch.warn("the program never read its standard input; if it takes a file, put @@ in its arguments");
        }
    }
}
