//! A run that is being debugged.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use retake_log::Log;
use retake_replay::{Error, Outcome, Recorded, ReplayOptions};
use retake_trace::step::End;
use retake_trace::timeline::Timeline;

use crate::earlier::Earlier;
use crate::explain::Step;
use crate::expression::Scope;
use crate::points::Points;
use crate::view::{Level, levels};

/// Asked now and then during a long move.
pub type GoOn = Rc<dyn Fn() -> bool>;

/// A run that is being debugged: a log's call, or a whole program.
pub struct Session {
    /// The part of its history in which it stands.
    pub timeline: Timeline,
    /// How the log ends in an ordinary replay.
    pub outcome: Outcome,
    /// With all its edits, also those that are switched off.
    pub log: Log,
    /// What the user should know of how it differs from the run that they meant.
    pub notices: Vec<String>,
    pub(crate) earlier: Earlier,
    pub(crate) switched_off: HashSet<usize>,
    pub(crate) points: Points,
    /// The steps that `why` walks along, and the index of the one to which it has last led.
    pub(crate) last_why: Option<(Vec<Step>, usize)>,
    pub(crate) options: ReplayOptions,
    /// Asked now and then during a long move.
    pub(crate) go_on: Rc<RefCell<GoOn>>,
    status: Option<i32>,
}

impl Session {
    /// Reads a log and records its run.
    pub fn open(path: &Path, options: &ReplayOptions, go_on: GoOn) -> Result<Self, Error> {
        let log = Log::read(path)?;
        let asked = go_on.clone();
        let recorded = retake_replay::record(&log, options, Box::new(move || asked()))?;
        Ok(Self::of(log, recorded, options, go_on))
    }

    /// For a run that has been recorded.
    pub fn of(log: Log, recorded: Recorded, options: &ReplayOptions, go_on: GoOn) -> Self {
        let Recorded { timeline, outcome, status, notices, .. } = recorded;
        let (earlier, switched_off, points, last_why) = Default::default();
        let (options, go_on) = (options.clone(), Rc::new(RefCell::new(go_on)));
        let mut session =
            Self { timeline, outcome, log, notices, earlier, switched_off, points, last_why, options, go_on, status };
        session.timeline.go_on = session.asker();
        session
    }

    /// What a timeline asks, whichever `go_on` the session has by then.
    pub(crate) fn asker(&self) -> Box<dyn FnMut() -> bool> {
        let go_on = self.go_on.clone();
        Box::new(move || go_on.borrow()())
    }

    /// Another log's run, on the same program.
    pub(crate) fn run_of(&self, log: &Log) -> Result<Recorded, Error> {
        retake_replay::record(log, &self.options, self.asker())
    }

    /// Whether it is of a whole program with real system calls, and not of a log's call.
    pub fn is_whole(&self) -> bool {
        self.log.schedule.is_some()
    }

    /// Whether it has been followed to its end, and that is no crash or hang.
    pub fn runs_clean(&self) -> bool {
        self.outcome.crash().is_none() && !matches!(self.last_part().end(), End::Cut(_))
    }

    /// `call` or `program`
    pub fn subject(&self) -> &'static str {
        if self.is_whole() { "program" } else { "call" }
    }

    /// How the history ends, to follow "the call" or "the program".
    pub fn ending(&self) -> String {
        let timeline = self.last_part();
        let crash = self.outcome.crash().filter(|_| !timeline.is_changed());
        match (timeline.end(), crash) {
            (End::Returned, _) => "has returned".into(),
            (End::Jumped, _) => "leaves by longjmp".into(),
            (End::Exited, _) => match self.status.filter(|_| !timeline.is_changed()) {
                Some(status) => format!("exits with status {status}"),
                None if self.is_whole() => "exits".into(),
                None => "exits the program".into(),
            },
            (End::Hung, _) => "hangs: it is still running after its timeout".into(),
            (End::Blocked, _) => "hangs in a system call".into(),
            (End::Cut(reason), _) => format!("goes on, but {reason}"),
            (_, Some(crash)) => format!("crashes: {}", crash.title()),
            (End::Sanitizer, None) => "crashes with a sanitizer's error".into(),
            (End::Signal { signal, .. }, None) if self.is_whole() => format!("is ended by {signal}"),
            (End::Signal { signal, .. }, None) => format!("crashes with {signal}"),
        }
    }

    /// `the call crashes: ...`
    pub(crate) fn whole_ending(&self) -> String {
        format!("the {} {}", self.subject(), self.ending())
    }

    /// The file of the program that runs.
    pub fn program(&self) -> PathBuf {
        self.timeline.space().modules[0].module.path.clone()
    }

    /// Runs `look` with the names of one level of the stack.
    pub(crate) fn in_scope<T>(&self, level: usize, look: impl FnOnce(&Scope) -> T) -> T {
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        look(&Scope::new(tracee, &space, levels(tracee, &space).nth(level)))
    }

    /// The innermost level of the stack that is in the user's code, or else 0.
    pub(crate) fn users_level(&self) -> usize {
        levels(self.timeline.tracee(), &self.timeline.space()).position(|level| level.frame.is_users()).unwrap_or(0)
    }

    /// `parse at parse.c:12`, for that level.
    pub(crate) fn place(&self) -> String {
        self.in_scope(self.users_level(), |scope| scope.level.as_ref().map(Level::to_string).unwrap_or_default())
    }

    pub(crate) fn errno(&mut self) -> Option<i32> {
        let address = self.timeline.ask("__errno_location", &[])?;
        self.timeline.tracee().memory().word(address).map(|word| word as i32)
    }

    /// A text about a log's run, with nothing private in it.
    pub fn redact(&self, text: &str) -> Vec<u8> {
        let privacy = self.last_part().snapshot().map(|snapshot| &snapshot.program.privacy);
        privacy.map_or_else(|| text.into(), |privacy| privacy.redact(text.as_bytes()))
    }

    /// The text of the crash report.
    pub fn report(&self) -> &str {
        self.outcome.crash().map_or("It runs clean, so there is no report.", |crash| crash.without_shadow_map())
    }
}
