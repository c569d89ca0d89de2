//! Starts a log's program, and stops it at the log's call.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use retake_log::{Bytes, CallId, Log, Start};
use retake_process::call::SingleCall;
use retake_process::intercept::{Event, PausedCall, Run, Selection};
use retake_process::launch::{Input, Launch, Purpose, Setting, find_program};
use retake_process::remote::Modules;

use crate::Error;

/// A program that has not come to the call by then is taken to be waiting for something that this run lacks.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct ReplayOptions {
    /// Takes the place of the log's program.
    pub program: Option<PathBuf>,
    /// A tool and its arguments, to which the program's command line is appended.
    pub under: Option<Vec<OsString>>,
    /// Doubles the time on the clock. A call that only just misses it would hang in one replay and not in the next.
    pub is_patient: bool,
    pub modules: Modules,
}

/// A program stopped at a log's call, with the edits ready.
pub struct Reached {
    pub call: SingleCall,
    pub run: Run,
}

/// A log may have come from another machine. If its folder is not here, the current one stands in.
pub(crate) fn start_here(log: &Log, program: Option<&Path>) -> Result<Start, retake_process::Error> {
    let mut start = log.start.clone();
    let here = std::env::current_dir()?;
    if !Path::new(OsStr::from_bytes(&start.folder.0)).is_dir() {
        move_to(&mut start, &here);
    }
    if let Some(program) = program {
        // Where a file of that name is at hand, it is meant, and not a namesake on the PATH.
        let program = if program.is_file() { here.join(program) } else { program.to_owned() };
        start.command[0] = Bytes(find_program(program.as_os_str(), &here)?.into_os_string().into_vec());
    }
    Ok(start)
}

/// For a project that now lies elsewhere. Its root was the part of the old folder that `here` stands for.
fn move_to(start: &mut Start, here: &Path) {
    let old = PathBuf::from(OsStr::from_bytes(&start.folder.0));
    let is_root = |root: &&Path| old.strip_prefix(root).is_ok_and(|below| here.join(below).is_dir());
    let root = old.ancestors().filter(|root| root.parent().is_some()).filter(is_root).last().unwrap_or(&old);
    for text in start.command.iter_mut().chain([&mut start.folder]) {
        if let Ok(below) = Path::new(OsStr::from_bytes(&text.0)).strip_prefix(root) {
            *text = Bytes(here.join(below).into_os_string().into_vec());
        }
    }
}

impl Reached {
    pub fn reach(
        log: &Log,
        options: &ReplayOptions,
        purpose: Purpose,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Self, Error> {
        let (paused, run) = pause_at(log, options, purpose, go_on)?;
        Ok(Self { call: SingleCall::prepare(paused, log)?, run })
    }
}

pub fn pause_at(
    log: &Log,
    options: &ReplayOptions,
    purpose: Purpose,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<(PausedCall, Run), Error> {
    let launch = Launch {
        start: start_here(log, options.program.as_deref())?,
        input: Input::Recorded(log.start.stdin.0.clone()),
        purpose: options.under.clone().map_or(purpose, Purpose::Under),
        setting: Setting::of(log),
    };
    let mut run = Run::start(
        &launch,
        &Selection { names: vec![log.call.function.clone()], ..Selection::default() },
        &options.modules,
    )?;
    let started = Instant::now();
    let mut seen = BTreeMap::new();
    loop {
        let ending = match run.next_event(Duration::from_millis(20))? {
            _ if !go_on() => return Err(Error::Interrupted),
            Event::Call(call) if call.id == log.call => {
                return Ok((*call, run));
            }
            Event::Call(call) => {
                let is_callers = call.id.caller == log.call.caller;
                *seen.entry(call.id.caller.clone()).or_default() = call.id.ordinal;
                call.resume(if is_callers { 0 } else { u64::MAX });
                continue;
            }
            Event::Quiet if options.under.is_some() || started.elapsed() < PATIENCE => continue,
            Event::Quiet => None,
            Event::Ended(status) => Some(status),
        };
        return Err(if seen.is_empty() {
            run.explain_no_call(&log.call.function, ending).into()
        } else {
            not_reached(&log.call, &seen)
        });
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
