//! One run of `retake fuzz` or `retake learn`. It collects calls from the command, has the jobs search from them, and
//! keeps what they find.

mod backlog;
mod gaps;
mod inputs;
mod jobs;
mod news;
mod outcome;
mod results;
mod resume;
mod seeds;
mod stdin;
mod wave;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

pub use inputs::{LEARNT_TOKENS, read_inputs, store_learnt, valid_inputs};
use jobs::Jobs;
pub use outcome::{FunctionProgress, Lead, Notice, Observer, Outcome, TargetProgress};
use results::Results;
use resume::Earlier;
use retake_log::Log;
use retake_process::call::Job;
use retake_process::intercept::RealRun;
use retake_process::launch::{Launch, find_program};
use retake_replay::OutputFolder;
use seeds::Seeds;
use wave::Wave;

use crate::error::Error;
use crate::options::Options;
use crate::search::{BATCH_COST, Board, Search};
use crate::strategy::learn::{Learn, Learnt};
use crate::strategy::{self, Fuzzer, Strategies};

/// Fuzzes until the options or the observer say stop, or nothing is left to try.
pub fn fuzz(launch: &Launch, options: &Options, observer: &mut dyn Observer) -> Result<Outcome, Error> {
    let board = Board::new(options);
    let mut results = Results::new(&board, OutputFolder::open(&options.out, &launch.root)?, observer);
    results.take_up_earlier(|log| concerns(log, launch, options))?;
    run_waves(launch, &board, &mut results, &strategy::for_fuzzing)?;
    let mut outcome = results.watch.outcome;
    let had_nothing_to_do = options.runs == Some(0) || (options.stop_on_finding && !outcome.findings.is_empty());
    if outcome.executions == 0 && !had_nothing_to_do && !(options.selection.is_a_share() && outcome.calls == 0) {
        let why = if outcome.is_exhausted {
            "there is nothing to change in any call"
        } else {
            "the run ended too soon; allow more --time"
        };
        outcome.gaps.push(format!("no edited call was made: {why}"));
    }
    Ok(outcome)
}

/// Learns the tokens and some valid inputs of a program, which `options` must select as a whole, with one job.
pub fn learn(launch: &Launch, options: &Options, observer: &mut dyn Observer) -> Result<Learnt, Error> {
    let board = Board::new(options);
    let mut results = Results::new(&board, OutputFolder::open(&options.out, &launch.root)?, observer);
    let (sender, learnt) = std::sync::mpsc::channel();
    run_waves(launch, &board, &mut results, &|| vec![Box::new(Learn(Some(sender.clone())))])?;
    Ok(learnt.try_recv().unwrap_or_default())
}

/// Whether an earlier finding is one that this run could have made.
fn concerns(log: &Log, launch: &Launch, options: &Options) -> bool {
    let own = find_program(launch.start.command[0].path().as_os_str(), launch.start.folder.path()).ok();
    let logged = log.witness.program.as_ref().and_then(|program| launch.root.join(program.path()).canonicalize().ok());
    // A script or a runner may start any program, but one test of the project does not start another.
    let is_other_test = own.and_then(|own| own.canonicalize().ok()).zip(logged).is_some_and(|(own, logged)| {
        own != logged && retake_program::Module::open(&own).is_ok_and(|module| module.counts_blocks())
    });
    !is_other_test
        && options.selection.matches(log.call.function())
        && (options.break_contracts || log.broken_contracts().is_empty())
        && (launch.setting.has_faults() || log.faults().next().is_none())
        && log.check.is_none_or(|check| launch.setting.checks.contains(&check))
        && (!log.internal || options.selection.is_named(log.call.function()))
}

/// Only so many functions can be held at once. If there are more, the command runs again for the next of them, round
/// after round.
fn run_waves<'a>(
    launch: &Launch,
    board: &'a Board<'a>,
    results: &mut Results<'a>,
    strategies: Strategies<'a>,
) -> Result<(), Error> {
    /// What each function gets in the first round. Each later round is four times as long.
    const FIRST_SHARE: u64 = BATCH_COST;
    let mut served = BTreeSet::new();
    let mut share = FIRST_SHARE;
    while results.watch.go_on()
        && !results.watch.outcome.is_exhausted
        && !(board.has_run_enough() && results.watch.outcome.calls > 0)
    {
        let seeds = run_wave(launch, board, results, strategies, &served, share)?;
        if seeds.left_out.is_empty() && served.is_empty() {
            break;
        } else if seeds.left_out.is_empty() {
            served.clear();
            share = share.saturating_mul(4);
        } else {
            served.extend(seeds.subjects.into_iter().map(|subject| subject.function));
        }
    }
    results.watch.go_on();
    Ok(())
}

fn run_wave<'a>(
    launch: &Launch,
    board: &'a Board<'a>,
    results: &mut Results<'a>,
    strategies: Strategies<'a>,
    served: &BTreeSet<String>,
    share: u64,
) -> Result<Seeds, Error> {
    let options = board.options;
    let mut run = RealRun::start(launch, &options.selection, &results.replaying.modules)?;
    let job = Job::new(run.host.clone(), results.replaying.modules.clone())?;
    board.is_over.store(false, Relaxed);
    board.triage().forget_subjects();
    std::thread::scope(|scope| {
        let mut wave = Wave {
            jobs: Jobs::start(scope, board, &run.host, strategies)?,
            fuzzer: Fuzzer::new(Search::new(board, job, 0), strategies),
            earlier: Earlier::of(results),
            run: &mut run,
            options,
            results,
            served,
            seeds: Seeds::default(),
            ending: None,
            shared_stdin: None,
            copies: 0,
            backlog: backlog::Backlog::default(),
            was_abandoned: false,
        };
        let outcome = wave.fuzz(share, !served.is_empty());
        board.is_over.store(true, Relaxed);
        // What the others have found in their last batches must not be lost, whatever has ended the run.
        outcome.and(wave.hear(true))?;
        wave.go_on();
        wave.earlier.prune();
        match wave.require_calls() {
            Err(error) if wave.results.watch.outcome.findings.is_empty() => return Err(error),
            Err(error) => wave.results.watch.warn(&error.to_string()),
            Ok(()) => {}
        }
        wave.note_skipped();
        wave.judge_real_run();
        wave.seeds.kept.clear();
        Ok(wave.seeds)
    })
}
