//! A log that is being debugged.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use retake_log::Log;
use retake_replay::{Error, Outcome, ReplayOptions};
use retake_trace::step::End;
use retake_trace::timeline::Timeline;

use crate::points::Points;

/// Asked now and then during a long move.
pub type GoOn = Rc<dyn Fn() -> bool>;

/// A log that is being debugged.
pub struct Session {
    /// Its recorded run.
    pub timeline: Timeline,
    /// How the log ends in an ordinary replay.
    pub outcome: Outcome,
    /// With all its edits, also those that are switched off.
    pub log: Log,
    pub(crate) switched_off: HashSet<usize>,
    pub(crate) points: Points,
    pub(crate) options: ReplayOptions,
    go_on: GoOn,
}

fn open_timeline(log: &Log, options: &ReplayOptions, go_on: GoOn) -> Result<(Timeline, Outcome), Error> {
    retake_replay::record(log, options, Box::new(move || go_on()))
}

impl Session {
    /// Reads a log and records its run.
    pub fn open(path: &Path, options: &ReplayOptions, go_on: GoOn) -> Result<Self, Error> {
        let log = Log::read(path)?;
        let (timeline, outcome) = open_timeline(&log, options, go_on.clone())?;
        Ok(Self {
            timeline,
            outcome,
            log,
            switched_off: HashSet::new(),
            points: Points::default(),
            options: options.clone(),
            go_on,
        })
    }

    /// Another log's timeline, on the same program.
    pub(crate) fn timeline_of(&self, log: &Log) -> Result<(Timeline, Outcome), Error> {
        open_timeline(log, &self.options, self.go_on.clone())
    }

    /// How the history ends, to follow "the call".
    pub fn ending(&self) -> String {
        let crash = self.outcome.crash().filter(|_| !self.timeline.is_changed());
        match (self.timeline.end(), crash) {
            (End::Returned, _) => "has returned".into(),
            (End::Jumped, _) => "leaves by longjmp".into(),
            (End::Exited, _) => "exits the program".into(),
            (End::Hung, _) => "hangs: it is still running after its timeout".into(),
            (End::Blocked, _) => "hangs in a system call".into(),
            (End::Cut(reason), _) => format!("goes on, but {reason}"),
            (_, Some(crash)) => format!("crashes: {}", crash.title()),
            (End::Sanitizer, None) => "crashes with a sanitizer's error".into(),
            (End::Signal { signal, .. }, None) => format!("crashes with {signal}"),
        }
    }

    /// The file of the program that runs.
    pub fn program(&self) -> PathBuf {
        self.timeline.space().modules[0].module.path.clone()
    }

    pub(crate) fn errno(&mut self) -> Option<i32> {
        let address = self.timeline.ask("__errno_location", &[])?;
        self.timeline.tracee().memory().word(address).map(|word| word as i32)
    }

    /// The text of the crash report.
    pub fn report(&self) -> &str {
        self.outcome.crash().map_or("The call runs clean, so there is no report.", |crash| crash.without_shadow_map())
    }
}
