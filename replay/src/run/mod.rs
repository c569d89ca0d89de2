//! Replays a log to its end.

mod blame;
mod inputs;
mod reach;
mod report;
mod show;

pub use inputs::{Tried, try_inputs};
pub(crate) use reach::start_here;
pub use reach::{Reached, ReplayOptions, pause_at};
pub use report::Crash;
use retake_log::Log;
use retake_process::call::Ending;
use retake_process::launch::Purpose;
use retake_trace::timeline::Timeline;
pub use show::{describe_call, describe_crash, diff_edits};

use crate::Error;

pub enum Outcome {
    Clean,
    Crashed(Box<Crash>),
    Hung(Box<Crash>),
}

pub struct Replayed {
    pub outcome: Outcome,
    /// What confinement kept the call from doing first.
    pub refused: Option<String>,
    /// Whether the program had other threads, which did not run.
    pub had_threads: bool,
    /// Why a crash is no bug of the program's.
    pub excuse: Option<String>,
    /// The process that made the call.
    pub process_id: u32,
    /// Standard output and error, from the program's start to the end of the call.
    pub output: [Vec<u8>; 2],
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Crashed(_) => "crashed",
            Self::Hung(_) => "hung",
        }
    }

    pub fn crash(&self) -> Option<&Crash> {
        match self {
            Self::Clean => None,
            Self::Crashed(crash) | Self::Hung(crash) => Some(crash),
        }
    }
}

pub fn replay(log: &Log, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Replayed, Error> {
    let Reached { mut call, mut run } = Reached::reach(log, options, Purpose::Replay, go_on)?;
    if options.is_patient {
        call.limits.wall = call.limits.wall.saturating_mul(2);
    }
    let mut output = run.output();
    let mut was_cancelled = false;
    let finished = call.run(log, &mut || {
        was_cancelled |= !go_on();
        !was_cancelled
    })?;
    if options.under.is_some() {
        run.finish()?;
    }
    let crash = Crash::describe(&finished, &call.snapshot, log).map(Box::new);
    let outcome = match (finished.ending, crash) {
        (Ending::Unfinished, _) if was_cancelled => return Err(Error::Interrupted),
        (Ending::Survived, _) => Outcome::Clean,
        (Ending::Crashed, Some(crash)) => Outcome::Crashed(crash),
        (Ending::Unfinished, Some(crash)) => Outcome::Hung(crash),
        _ => return Err(Error::Lost),
    };
    output.iter_mut().zip(&finished.output).for_each(|(before, during)| before.extend(during));
    Ok(Replayed {
        outcome,
        refused: finished.refused,
        excuse: finished.stop.as_ref().and_then(|stop| blame::excuse(log, stop, &call.snapshot.space)),
        had_threads: call.snapshot.had_threads,
        process_id: call.snapshot.process_id(),
        output,
    })
}

/// Records a log's call for a debugger. Returns also how it ends in an ordinary replay.
pub fn record(
    log: &Log,
    options: &ReplayOptions,
    mut go_on: Box<dyn FnMut() -> bool>,
) -> Result<(Timeline, Outcome), Error> {
    let outcome = replay(log, options, &mut go_on)?.outcome;
    let Reached { call, run } = Reached::reach(log, options, Purpose::Debug, &mut go_on)?;
    let hangs = matches!(outcome, Outcome::Hung(_));
    Ok((Timeline::open(call, run, log.timeout_ms, hangs, go_on)?, outcome))
}
