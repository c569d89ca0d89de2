//! Minimises a log outside a campaign.

use std::sync::Arc;
use std::time::{Duration, Instant};

use retake_contract::{Model, Mutant, Steering};
use retake_log::Log;
use retake_process::call::{Ending, Executor, Isolation, Limits, infer_model};
use retake_process::intercept::PausedCall;

use crate::Error;
use crate::call::{Call, Plan, quick_limits};

/// Returns the log as it is if it does not fit the contracts that retake infers. Nobody has verified the result.
pub fn shrink(paused: PausedCall, log: &Log, steering: Steering) -> Result<Log, Error> {
    let mut executor = Executor::new(paused.snapshot()?, Isolation::Rewind);
    paused.abandon();
    let counts_blocks = executor.snapshot.counts_blocks;
    let started = Instant::now();
    let full = Limits::for_timeout(Duration::from_millis(log.timeout_ms), counts_blocks);
    executor.arena().store(0, &Model::default(), &Mutant::default());
    executor.run(0..1, &full, &mut || true)?;
    let unmutated = executor.arena().execution(0);
    let quick = quick_limits(&full, &unmutated, started.elapsed(), counts_blocks);
    let model = match log.input() {
        Some(input) => Model::of_input(input.len()),
        None if unmutated.ending() == Ending::Survived => {
            infer_model(&mut executor, &quick, &steering, !log.broken_contracts().is_empty())?
        }
        None => Model::default(),
    };
    let mut call = Call::new(
        executor,
        Arc::new(Plan { number: 0, subject: 0, model, steering, quick, full, aim: Default::default() }),
    );
    let mut mutant = call.plan.model.adopt(&log.edits);
    call.repair.apply(&call.plan.model, &mut mutant);
    let Some((execution, stop)) = call.run_alone(&mutant, &mut || true)?.zip(call.executor.stop(0)) else {
        return Ok(log.clone());
    };
    let smaller = call.minimized(mutant, &stop, &execution)?;
    Ok(Log { edits: call.plan.model.edits(&smaller), ..log.clone() })
}
