//! Minimises a log outside a campaign.

use std::time::Duration;

use retake_contract::observed::Knowledge;
use retake_contract::{Model, Mutant, Steering};
use retake_dedup::is_same_bug;
use retake_log::{Log, Until};
use retake_process::call::{Ending, Isolation, Snapshot};
use retake_process::launch::Purpose;
use retake_replay::{Crash, Paused, ReplayOptions, Replayed, pause_at, replay};

use super::{calls_of, minimize, witness_of_crash};
use crate::call::Call;
use crate::error::Error;

/// `None` if the log does not fit the contracts that retake infers.
fn within_contracts(log: &Log, options: &ReplayOptions, steering: Steering) -> Result<Option<Log>, Error> {
    let go_on = &mut || true;
    let Paused { call: paused, log: located, run: _run, .. } = pause_at(log, options, Purpose::Fuzz, go_on)?;
    let model = located.input().map_or_else(Model::default, |input| Model::of_input(input.len()));
    let timeout = Duration::from_millis(log.timeout_ms);
    let mut call = Call::of(&paused, Snapshot::take_alone(&paused)?, model, steering, timeout);
    let first = call.run_first(&Mutant::default(), go_on)?;
    paused.abandon();
    call.executor.set_isolation(Isolation::Rewind);
    if log.call.call().is_some() && first.is_some_and(|first| first.ending() == Ending::Survived) {
        (call, _) =
            call.infer(&mut Knowledge::default(), log.value_edits().any(|edit| edit.breaks.is_some()), go_on)?;
    }
    let plan = call.plan.clone();
    let mut mutant = plan.model.adopt(&located);
    call.repair.apply(&plan.model, &mut mutant);
    let Some(stopped) = call.run_alone(&mutant, &plan.full, go_on)?.and_then(|_| call.stopped(0)) else {
        return Ok(None);
    };
    let smaller = minimize(&mut call, &mutant, &stopped, go_on);
    let until = match log.until {
        Until::Calls(_) if smaller.follow == 0 => Until::Return,
        until => until,
    };
    let mut shrunk = Log {
        edits: plan.model.edits(&smaller),
        until,
        calls: calls_of(&mut call, &smaller, &stopped, go_on),
        ..log.clone()
    };
    call.executor.snapshot.program.privacy.conceal_edits(&mut shrunk);
    // A value that is no longer edited may be one that the crash needs.
    let seen = witness_of_crash(&mut call, &smaller, &stopped, go_on);
    if let Some((needs, now)) = shrunk.witness.crash.as_mut().zip(seen.crash) {
        needs.arguments = now.arguments;
        needs.arguments.retain(|path| log.witness.arguments.get(path) == seen.arguments.get(path));
    }
    Ok(Some(shrunk))
}

/// The plainest log that has the same crash in a fresh process, with its replay. `None` if there is no plainer one.
pub fn shrink(
    log: &Log,
    crash: &Crash,
    options: &ReplayOptions,
    steering: Steering,
) -> Result<Option<(Log, Replayed)>, Error> {
    let confirmed = |log: Log| {
        let again = replay(&log, options, &mut || true).ok()?;
        again.outcome.crash().is_some_and(|now| is_same_bug(&now.report, &crash.report)).then_some((log, again))
    };
    let mut best = within_contracts(log, options, steering)?.and_then(confirmed);
    // Edits that were written by hand may fit no contract, but can still be dropped.
    for index in (0..best.as_ref().map_or(log, |(best, _)| best).edits.len()).rev() {
        let mut fewer = best.as_ref().map_or(log, |(best, _)| best).clone();
        fewer.edits.remove(index);
        best = confirmed(fewer).or(best);
    }
    Ok(best)
}
