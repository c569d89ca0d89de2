//! Replays a log to its end.

mod blame;
mod doubt;
mod earlier;
mod inputs;
mod likeness;
mod locate;
mod reach;
mod report;
mod show;
mod signature;
mod together;
mod whole;

use doubt::Circumstances;
pub use doubt::Doubt;
pub use earlier::record_up_to_call;
pub use inputs::{Tried, last_words_of, read_core, try_inputs};
pub use likeness::Likeness;
pub(crate) use locate::PROJECT_FILE;
pub use locate::{located, project_root};
pub(crate) use reach::launch_of;
pub use reach::{Paused, Reached, ReplayOptions, pause_at};
pub use report::Crash;
pub(crate) use report::REPORT_FILE;
use retake_log::{Log, ValuePath};
use retake_process::call::{Ending, SingleCall};
use retake_process::intercept::RealRun;
use retake_process::launch::Purpose;
use retake_trace::timeline::Timeline;
pub use show::{describe_call, describe_crash, diff_edits};
pub use signature::{Signature, Signatures};
pub(crate) use together::replay_together;
pub use whole::{Recorded, WholeRun};

use crate::Error;

/// How a log's call ends.
#[derive(Default)]
pub enum Outcome {
    /// It finishes.
    #[default]
    Clean,
    /// A sanitizer or a signal stops it.
    Crashed(Box<Crash>),
    /// It outruns its timeout.
    Hung(Box<Crash>),
}

/// All that a replay has shown.
#[derive(Default)]
pub struct Replayed {
    /// How the call ended.
    pub outcome: Outcome,
    /// That of its crash, as the search would have named it.
    pub signature: Option<Signature>,
    /// Why a clean outcome does not show that the bug is gone.
    pub doubt: Option<Doubt>,
    /// What confinement kept the call from doing first.
    pub refused: Option<String>,
    /// Whether the program had other threads, which did not run.
    pub had_threads: bool,
    /// Why a crash is no bug of the program's.
    pub excuse: Option<String>,
    /// The process that made the call.
    pub process_id: u32,
    /// Standard output and error, from the program's start to the end of the call, with nothing private in them.
    pub output: [Vec<u8>; 2],
    /// The variables that the run read, and that were set.
    pub variables: Vec<String>,
    /// The witness's arguments that this run did not have.
    pub changed_arguments: Vec<ValuePath>,
}

impl Outcome {
    /// `clean`, `crashed` or `hung`
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Crashed(_) => "crashed",
            Self::Hung(_) => "hung",
        }
    }

    /// `None` if it is clean.
    pub fn crash(&self) -> Option<&Crash> {
        match self {
            Self::Clean => None,
            Self::Crashed(crash) | Self::Hung(crash) => Some(crash),
        }
    }
}

/// Like `replay`, but a clean run that shows nothing is an error.
pub fn check(log: &Log, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Replayed, Error> {
    let mut replayed = replay(log, options, go_on)?;
    replayed.doubt.take().map_or(Ok(replayed), |doubt| Err(Error::Stale(doubt)))
}

/// Runs the program up to the log's call, and makes that with the edits.
pub fn replay(log: &Log, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Replayed, Error> {
    if log.schedule.is_some() && options.under.is_none() {
        return whole::replay(log, options, go_on);
    }
    let Paused { call, likeness, log, mut run } = pause_at(log, options, Purpose::Replay, go_on)?;
    let circumstances = Circumstances::of(&call, likeness, &log);
    let call = SingleCall::prepare(call, &log)?;
    make_call(call, circumstances, &log, &mut run, options, go_on)
}

fn make_call(
    mut call: SingleCall,
    mut circumstances: Circumstances,
    log: &Log,
    run: &mut RealRun,
    options: &ReplayOptions,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Replayed, Error> {
    let mut output = run.output();
    let changed_arguments = std::mem::take(&mut circumstances.changed_arguments);
    if options.is_confirming {
        call.limits.wall = call.limits.wall.saturating_mul(2);
    }
    let mut was_cancelled = false;
    let finished = call.run(log, &mut || {
        was_cancelled |= !go_on();
        !was_cancelled
    })?;
    if options.under.is_some() {
        run.finish()?;
    }
    let snapshot = &call.snapshot;
    let crash = Crash::describe(&finished, snapshot, log).map(Box::new);
    let outcome = match (finished.ending, crash) {
        (Ending::Unfinished, _) if was_cancelled => return Err(Error::Interrupted),
        (Ending::Survived, _) => Outcome::Clean,
        (Ending::Crashed, Some(crash)) => Outcome::Crashed(crash),
        (Ending::Unfinished, Some(crash)) => Outcome::Hung(crash),
        _ => return Err(Error::Lost),
    };
    output.iter_mut().zip(&finished.output).for_each(|(before, during)| before.extend(during));
    Ok(Replayed {
        doubt: outcome.crash().is_none().then(|| circumstances.doubt(&finished)).flatten(),
        outcome,
        signature: finished.stop.as_ref().map(|stop| Signatures::default().of(stop, &snapshot.space)),
        excuse: finished.stop.as_ref().and_then(|stop| blame::excuse(log, stop, &snapshot.space)),
        refused: finished.refused,
        had_threads: snapshot.had_threads,
        process_id: snapshot.link.pid.as_raw() as u32,
        output: output.map(|text| snapshot.program.privacy.redact(&text)),
        variables: finished.variables.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect(),
        changed_arguments,
    })
}

/// Records a log's call, or its whole run, for a debugger.
pub fn record(log: &Log, options: &ReplayOptions, mut go_on: Box<dyn FnMut() -> bool>) -> Result<Recorded, Error> {
    if log.schedule.is_some() {
        return WholeRun::of_log(log, options)?.record(options, go_on);
    }
    let Replayed { outcome, refused, .. } = replay(log, options, &mut go_on)?;
    let Reached { call, run } = Reached::reach(log, options, Purpose::Debug, &mut go_on)?;
    let timeline = Timeline::open(call, run, log.timeout_ms, matches!(outcome, Outcome::Hung(_)), go_on)?;
    let refusal = refused.map(|deed| {
        format!("retake did not let the call {deed}; `retake debug -- PROGRAM` records a run that may do anything")
    });
    let notices = timeline.thread_notice().map(str::to_owned).into_iter().chain(refusal).collect();
    Ok(Recorded { timeline, outcome, status: None, stdin: Vec::new(), notices })
}
