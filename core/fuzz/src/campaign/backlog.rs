//! Crashes whose test takes long to get to their call. They wait for each other, and share one run of it.

use std::time::{Duration, Instant};

use retake_replay::Suspect;

use super::wave::Wave;
use crate::error::Error;
use crate::search::Moment;
use crate::triage::Key;

/// A crash that can be confirmed sooner than this does not wait.
const QUICK: Duration = Duration::from_secs(2);
/// The search goes on for this many times as long as confirming will take.
const PATIENCE: u32 = 4;

/// The crashes that wait.
#[derive(Default)]
pub struct Backlog {
    waiting: Vec<(Key, Suspect, Moment)>,
    /// When the first came.
    since: Option<Instant>,
    /// How long the program takes to get to the latest of their calls.
    reach: Duration,
}

impl Wave<'_, '_> {
    /// `reach` is how long its program has run before its call.
    pub fn confirm_or_keep(&mut self, key: Key, suspect: Suspect, when: Moment, reach: Duration) -> Result<(), Error> {
        // With a number of runs, the results must not depend on the clock.
        if reach < QUICK || self.options.runs.is_some() || self.options.stop_on_finding {
            let is_confirmed = self.results.confirm(suspect, when)?;
            self.fuzzer.search.board.triage().settle(key, is_confirmed);
        } else {
            self.backlog.waiting.push((key, suspect, when));
            self.backlog.since.get_or_insert_with(Instant::now);
            self.backlog.reach = self.backlog.reach.max(reach);
        }
        Ok(())
    }

    /// Confirms them once they have waited long enough, or while there is still time.
    pub fn clear_backlog(&mut self, is_ending: bool) -> Result<(), Error> {
        let (board, Backlog { since, reach, .. }) = (self.fuzzer.search.board, &self.backlog);
        let is_last_chance = self.options.time.is_some_and(|time| board.started.elapsed() + *reach * 5 / 4 >= time);
        if since.is_some_and(|since| is_ending || is_last_chance || since.elapsed() > *reach * PATIENCE) {
            let waiting = std::mem::take(&mut self.backlog).waiting.into_iter();
            let (keys, suspects): (Vec<_>, _) = waiting.map(|(key, suspect, when)| (key, (suspect, when))).unzip();
            let results = self.results.confirm_together(suspects)?;
            keys.into_iter().zip(results).for_each(|(key, is_confirmed)| board.triage().settle(key, is_confirmed));
        }
        Ok(())
    }
}
