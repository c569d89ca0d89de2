//! Which lines a corpus reaches, and which of them the program's own run does not.

mod output;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use output::Counts;
use retake_contract::{Model, Mutant};
use retake_log::Log;
use retake_process::call::{Executor, Isolation, Limits};
use retake_process::intercept::{Event, PausedCall, Run, Selection};
use retake_process::launch::{Input, Launch, Purpose, Setting};

use crate::{Error, ReplayOptions, start_here};

/// For the program's own run, from `main` on.
const WHOLE_RUN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Never,
    OnlyByFuzzing,
    ByProgram,
}

#[derive(Default)]
pub struct Coverage {
    /// Each line that has code.
    pub files: BTreeMap<PathBuf, BTreeMap<u32, Reach>>,
    /// Logs whose call is gone, or whose edits no longer fit.
    pub unused_logs: usize,
}

impl Coverage {
    pub fn measure(logs: Vec<Log>, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Self, Error> {
        // One run of a program serves all logs that need the same of it.
        let mut groups = BTreeMap::<String, Vec<Log>>::new();
        for log in logs {
            let key = format!(
                "{:?}",
                (
                    &log.start.command,
                    &log.start.folder,
                    &log.start.environment,
                    &log.start.input_name,
                    log.until,
                    log.hook.as_ref().map(|hook| (hook, &log.call.function))
                )
            );
            groups.entry(key).or_default().push(log);
        }
        let mut coverage = Self::default();
        for logs in groups.values() {
            coverage.run(logs, Reach::ByProgram, options, go_on)?;
            let used = coverage.run(logs, Reach::OnlyByFuzzing, options, go_on)?;
            coverage.unused_logs += logs.len().saturating_sub(used);
        }
        Ok(coverage)
    }

    /// Returns how many logs it has run.
    fn run(
        &mut self,
        logs: &[Log],
        reach: Reach,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<usize, Error> {
        let fullest = logs.iter().max_by_key(|log| log.start.stdin.0.len()).expect("a group has a log");
        let setting = Setting::of(&Log {
            edits: logs
                .iter()
                .flat_map(|log| log.edits.iter().filter(|edit| edit.fault().is_some()))
                .cloned()
                .collect(),
            ..fullest.clone()
        });
        let launch = Launch {
            start: start_here(fullest, options.program.as_deref())?,
            input: Input::Recorded(fullest.start.stdin.0.clone()),
            purpose: Purpose::Cover,
            setting,
        };
        let functions: Vec<_> = logs
            .iter()
            .map(|log| log.call.function.clone())
            .chain((reach == Reach::ByProgram).then(|| "main".into()))
            .collect();
        let mut run = Run::start(&launch, &Selection::new(&functions), &options.modules)?;
        let mut used = 0;
        loop {
            match run.next_event(Duration::from_millis(20))? {
                _ if !go_on() => return Err(Error::Interrupted),
                Event::Call(paused) => used += visit(*paused, logs, reach, go_on)?,
                Event::Ended(_) => break,
                Event::Quiet => {}
            }
        }
        for module in run.modules().iter().filter(|module| !module.is_installed()) {
            let (Some(debug), reached) = (module.debug_info(), run.arena().reached_lines(module)) else { continue };
            for row in debug.line_table().rows.iter().filter(|row| row.is_statement && row.line != 0) {
                let line = self
                    .files
                    .entry(debug.line_table().files[row.file].clone())
                    .or_default()
                    .entry(row.line)
                    .or_insert(Reach::Never);
                *line =
                    (*line).max(if reached.binary_search(&row.addresses.start).is_ok() { reach } else { Reach::Never });
            }
        }
        Ok(used)
    }
}

fn visit(paused: PausedCall, logs: &[Log], reach: Reach, go_on: &mut dyn FnMut() -> bool) -> Result<usize, Error> {
    let own: Vec<_> = logs.iter().filter(|log| log.call == paused.id).collect();
    let is_main = paused.id.function == "main";
    let mut used = 0;
    if is_main || !own.is_empty() {
        let mut executor = Executor::new(paused.snapshot()?, Isolation::Fork);
        let limits = |timeout| Limits::for_timeout(timeout, true);
        if reach == Reach::ByProgram && executor.arena().store(0, &Model::default(), &Mutant::default()) {
            executor.run(0..1, &limits(WHOLE_RUN), go_on)?;
        }
        for log in own.iter().filter(|_| reach != Reach::ByProgram) {
            if executor.store_log(log).is_ok() {
                used += executor.run(0..1, &limits(Duration::from_millis(log.timeout_ms)), go_on)?;
            }
        }
    }
    let is_awaited = logs.iter().any(|log| {
        (&log.call.function, &log.call.caller) == (&paused.id.function, &paused.id.caller)
            && log.call.ordinal > paused.id.ordinal
    });
    if logs.iter().all(|log| log.call.function == "main") && paused.is_in_launched() {
        paused.abandon();
    } else {
        paused.resume(if is_awaited { 0 } else { u64::MAX });
    }
    Ok(used)
}
