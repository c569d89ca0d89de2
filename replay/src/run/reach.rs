//! Starts a log's program, and stops it at the log's call, wherever in the test that has moved.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use retake_log::{CallId, Entry, Log};
use retake_process::call::SingleCall;
use retake_process::call::transcript::Transcript;
use retake_process::intercept::{Event, PausedCall, RealRun, Selection};
use retake_process::launch::{Input, Launch, Purpose, Setting};
use retake_process::remote::Modules;

use super::likeness::Likeness;
use super::locate::located;
use crate::Error;

/// A program that has not come to the call by then is taken to be waiting for something that this run lacks.
const PATIENCE: Duration = Duration::from_secs(300);
/// Once a call has passed that will do, a better one is awaited only this long. The program may never end.
const PATIENCE_FOR_BETTER: Duration = Duration::from_secs(5);
/// So many calls are compared at each call site of another caller, and beyond the logged one at its own.
const COMPARED_CALLS: u64 = 256;

/// How a log is run again.
#[derive(Clone, Default)]
pub struct ReplayOptions {
    /// Takes the place of the log's program.
    pub program: Option<PathBuf>,
    /// A tool and its arguments, to which the program's command line is appended.
    pub under: Option<Vec<OsString>>,
    /// For a log that has just been made. Its call is where it says, and it gets twice the time on the clock: a call
    /// that only just misses that would hang in one replay and not in the next.
    pub is_confirming: bool,
    /// If given, it hears of every public call.
    pub transcript: Option<Rc<RefCell<Transcript>>>,
    /// The files that have been read already.
    pub modules: Modules,
}

/// A program that waits at a log's call.
pub struct Paused {
    /// The call.
    pub call: PausedCall,
    /// How well it fits the log.
    pub likeness: Likeness,
    /// The log as it runs here.
    pub log: Log,
    /// It must outlive whatever is made of the call.
    pub run: RealRun,
}

/// A program stopped at a log's call, with the edits ready.
pub struct Reached {
    /// The confined process.
    pub call: SingleCall,
    /// See [`Paused::run`].
    pub run: RealRun,
}

impl Reached {
    /// Runs the program up to there.
    pub fn reach(
        log: &Log,
        options: &ReplayOptions,
        purpose: Purpose,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Self, Error> {
        let Paused { call, log, run, .. } = pause_at(log, options, purpose, go_on)?;
        Ok(Self { call: SingleCall::prepare(call, &log)?, run })
    }
}

/// How to start the program of a log that has been located.
pub(crate) fn launch_of(log: &Log, root: PathBuf, purpose: Purpose) -> Result<Launch, Error> {
    Ok(Launch {
        start: log.start.clone(),
        root,
        input: Input::Recorded(log.stdin()?),
        setting: if purpose == Purpose::Debug { Setting::of(log).for_watching() } else { Setting::of(log) },
        purpose,
    })
}

/// Runs the program for real up to the log's call. If the test has changed, it may have to run twice.
pub fn pause_at(
    log: &Log,
    options: &ReplayOptions,
    purpose: Purpose,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Paused, Error> {
    let (log, root) = located(log, options.program.as_deref())?;
    let mut launch = launch_of(&log, root, purpose)?;
    if options.transcript.is_some() {
        (launch.setting.tells, launch.setting.keeps_hooks) = (true, true);
    }
    let mut wanted = log.call.clone();
    if !options.is_confirming && !log.witness.arguments.is_empty() {
        wanted = match seek(&launch, &log, None, options, go_on)? {
            Sought::Here(paused) if options.under.is_none() => return Ok(*paused),
            Sought::Here(paused) => paused.call.entry.clone(),
            Sought::Passed(entry) => entry,
        };
    }
    launch.purpose = options.under.clone().map_or(launch.purpose, Purpose::Under);
    if options.under.is_some() {
        launch.setting = launch.setting.for_watching();
    }
    match seek(&launch, &log, Some(&wanted), options, go_on)? {
        Sought::Here(paused) => Ok(*paused),
        Sought::Passed(_) => Err(Error::Lost),
    }
}

enum Sought {
    Here(Box<Paused>),
    /// Only after it had gone by did this call turn out to fit best.
    Passed(Entry),
}

/// With no `exact` entry, it stops only at a call that is in every way the log's.
fn seek(
    launch: &Launch,
    log: &Log,
    exact: Option<&Entry>,
    options: &ReplayOptions,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Sought, Error> {
    let wanted = exact.unwrap_or(&log.call);
    let mut selection = Selection::of_logs([log].into_iter());
    selection.watches_others |= options.transcript.is_some();
    let mut run = RealRun::start(launch, &selection, &options.modules)?;
    let mut deadline = Instant::now() + PATIENCE;
    let mut counts = BTreeMap::new();
    let mut best: Option<(Likeness, Entry)> = None;
    let ending = loop {
        let call = match run.next_event(Duration::from_millis(20))? {
            _ if !go_on() => return Err(Error::Interrupted),
            Event::Ended(status) => break Some(status),
            _ if Instant::now() > deadline && !matches!(launch.purpose, Purpose::Under(_)) => break None,
            Event::Quiet => continue,
            Event::Told(told) => {
                options.transcript.iter().try_for_each(|transcript| transcript.borrow_mut().hear(&told))?;
                continue;
            }
            Event::Call(call) => *call,
        };
        let is_there = call.entry == *wanted;
        if is_there || exact.is_none() {
            let likeness = Likeness::of(&call, log)?;
            if is_there && (exact.is_some() || likeness.is_whole()) {
                return Ok(Sought::Here(Box::new(Paused { call, likeness, log: log.clone(), run })));
            }
            if likeness.will_do() && best.as_ref().is_none_or(|(known, _)| likeness.rank() > known.rank()) {
                deadline = if is_there { deadline.min(Instant::now() + PATIENCE_FOR_BETTER) } else { deadline };
                best = Some((likeness, call.entry.clone()));
            }
        }
        let is_awaited = match (call.entry.call(), wanted.call()) {
            (Some(own), Some(wanted)) => {
                counts.insert(own.caller.clone(), own.ordinal);
                let spare = if exact.is_none() { COMPARED_CALLS } else { 0 };
                call.site_count < spare + if own.caller == wanted.caller { wanted.ordinal } else { 0 }
            }
            _ => false,
        };
        call.resume(if is_awaited { 0 } else { u64::MAX });
    };
    match (best, wanted.call().filter(|_| !counts.is_empty())) {
        (Some((_, entry)), _) => Ok(Sought::Passed(entry)),
        (None, Some(wanted)) => Err(not_reached(wanted, &counts)),
        (None, None) => Err(run.explain_no_call(wanted.function(), ending).into()),
    }
}

fn not_reached(wanted: &CallId, seen: &BTreeMap<String, u64>) -> Error {
    let seen = match seen.get(&wanted.caller) {
        Some(&count) if count >= wanted.ordinal => "only another process makes that call".to_owned(),
        Some(1) => format!("`{}` calls it only once", wanted.caller),
        Some(count) => format!("`{}` calls it only {count} times", wanted.caller),
        None => {
            format!("this build calls it only from `{}`", seen.keys().take(5).cloned().collect::<Vec<_>>().join("`, `"))
        }
    };
    Error::CallNotReached { wanted: wanted.to_string(), seen }
}
