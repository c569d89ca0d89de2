//! Follows a campaign: shows its progress, and sends what it finds to the output folder.

use std::collections::HashSet;
use std::io::{
    Write, {self},
};
use std::path::{Path, PathBuf};
use std::time::Instant;

use retake_contract::Model;
use retake_contract::config::Template;
use retake_fuzz::{Arrival, Moment, Observer, Options, Progress, Suspect};
use retake_log::Log;
use retake_process::call::Snapshot;
use retake_process::launch::Launch;
use retake_replay::{Finding, OutputFolder, ReplayOptions, Verdict, replay};

use super::dashboard::Dashboard;
use super::summary::Target;
use super::{Arguments, Summary};
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::terminal::{
    quoted, {self},
};

/// A large graph of arguments has hundreds of contracts, of which the first are those that matter.
const CONTRACTS_SHOWN: usize = 24;
/// For each of the many functions that a pattern brings in.
const CONTRACTS_GLANCED: usize = 3;

pub struct Watcher<'a> {
    arguments: &'a Arguments,
    options: &'a Options,
    folder: OutputFolder,
    replaying: ReplayOptions,
    interrupt: Interrupt,
    started: Instant,
    summary: Summary,
    line: ProgressLine,
    dashboard: Dashboard,
    template: Template,
    /// Everything that is said only once, each with the function that it is about.
    said: HashSet<(String, String)>,
}

impl<'a> Watcher<'a> {
    pub fn new(
        arguments: &'a Arguments,
        options: &'a Options,
        folder: OutputFolder,
        replaying: ReplayOptions,
    ) -> io::Result<Self> {
        let targets = options
            .targets
            .iter()
            .map(|line| Target { line: line.clone(), first_reached: None, folder: None })
            .collect();
        Ok(Self {
            summary: Summary { seed: options.seed, jobs: options.jobs, targets, ..Summary::default() },
            interrupt: Interrupt::watch()?,
            started: Instant::now(),
            line: ProgressLine::new(),
            arguments,
            options,
            folder,
            replaying,
            dashboard: Dashboard::default(),
            template: Template::default(),
            said: HashSet::new(),
        })
    }

    /// A finding of an earlier run counts in this one if it still crashes the same program.
    pub fn check_earlier_findings(&mut self, launch: &Launch) -> io::Result<()> {
        for Finding { path, log, crash } in self.folder.finding_paths().iter().filter_map(|path| Finding::read(path)) {
            // A test that a runner has started is logged with its own command.
            let is_ours = (&log.start.command, &log.start.folder) == (&launch.start.command, &launch.start.folder)
                || log.start.command[0].0.starts_with(&launch.start.folder.0)
                    && !launch.start.command[0].0.contains(&b'/');
            let is_wanted = (self.arguments.break_contracts || log.broken_contracts().is_empty())
                && (launch.setting.has_faults() || log.faults().next().is_none());
            if !is_ours || !is_wanted || !self.options.selection.matches(&log.call.function) {
                continue;
            }
            let replayed = replay(&log, &self.replaying, &mut || !self.interrupt.has_come());
            match replayed.as_ref().map(|replayed| replayed.outcome.crash()) {
                Ok(Some(again)) if again.bucket == crash.bucket => {
                    self.note(Finding { path, log, crash }, Moment::default())
                }
                // Its lines have moved, so it gets a new bucket.
                Ok(Some(_)) => {
                    if self.suspect(Suspect {
                        log,
                        direct: None,
                        signature: 0,
                        refused: None,
                        when: Moment::default(),
                    })? {
                        _ = std::fs::remove_dir_all(&path);
                    }
                }
                Ok(None) => terminal::status("Fixed", &format!("{} runs clean now", quoted(&path))),
                Err(_) => {}
            }
        }
        Ok(())
    }

    pub fn finish(mut self, progress: Progress) -> anyhow::Result<Summary> {
        self.line.clear();
        if let Some(path) = &self.arguments.write_config {
            let written =
                std::fs::File::create_new(path).and_then(|mut file| file.write_all(self.template.text().as_bytes()));
            written.map_err(|cause| anyhow::anyhow!("cannot write {}: {cause}", quoted(path)))?;
            terminal::status("Wrote", &quoted(path));
        }
        Ok(Summary { progress, seconds: self.started.elapsed().as_secs_f64(), ..std::mem::take(&mut self.summary) })
    }

    fn is_first_time(&mut self, function: &str, text: &str) -> bool {
        self.said.insert((function.into(), text.into()))
    }

    fn note(&mut self, finding: Finding, when: Moment) {
        match self.summary.found.iter_mut().find(|(known, _)| known.path == finding.path) {
            Some((known, _)) => *known = finding,
            None => {
                if !finding.log.internal && self.is_first_time("", &finding.crash.title()) {
                    terminal::alarm("Found", &finding.crash.title());
                }
                self.summary.found.push((finding, when));
            }
        }
        self.summary.rank();
    }

    /// A full disk must not cost a crash.
    fn rescue(&self, log: &Log) {
        let elsewhere =
            tempfile::Builder::new().prefix("retake-crash-").suffix(".json").tempfile().and_then(|mut file| {
                file.write_all(&log.to_json())?;
                Ok(file.keep()?.1)
            });
        match elsewhere {
            Ok(path) => terminal::alarm(
                "Rescued",
                &format!("a crash that the output folder cannot take is in {}", quoted(&path)),
            ),
            Err(_) => terminal::alarm(
                "Rescued",
                &format!(
                    "a crash that no disk can take; save this as a log:\n{}",
                    String::from_utf8_lossy(&log.to_json())
                ),
            ),
        }
    }
}

impl Observer for Watcher<'_> {
    fn go_on(&mut self, progress: &Progress) -> bool {
        let elapsed = self.started.elapsed();
        if progress.executions > 0 {
            self.summary.first_execution.get_or_insert(elapsed.as_secs_f64());
        }
        if self.line.is_due(elapsed) {
            (self.summary.progress, self.summary.seconds) = (progress.clone(), elapsed.as_secs_f64());
            if progress.calls == 0 {
                self.line
                    .update(elapsed, "Waiting", &format!("for a call to fuzz, {}s", elapsed.as_secs()), |_| Vec::new());
            } else {
                let text = format!("{}, {}s", self.summary.counts(), elapsed.as_secs());
                self.line.update(elapsed, "Running", &text, |size| self.dashboard.lines(&self.summary, size));
            }
        }
        // Where public functions are fuzzed, an internal one's crash is not what the user waits for.
        let has_public = progress.functions.iter().any(|function| function.is_public && function.calls > 0);
        let has_found = self.summary.found.first().is_some_and(|(finding, _)| !finding.log.internal || !has_public);
        let is_done = self.arguments.common.time.is_some_and(|time| elapsed >= time)
            || (self.arguments.stop_on_finding && has_found && progress.calls > 0);
        !is_done && !self.interrupt.has_come()
    }

    fn call_kept(&mut self, snapshot: &Snapshot, model: &Model) {
        let function = &snapshot.id.function;
        self.template.add(function, snapshot.target.signature(), model);
        if !snapshot.space.has_asan() && self.options.inputs.is_empty() {
            self.warn(
                "the program has no AddressSanitizer, so most memory bugs will go unseen; build it with `retake cc`",
            );
        }
        if !snapshot.is_public {
            return;
        }
        self.line.clear();
        let is_new = self.is_first_time(function, "");
        // A later call's contracts may follow those of another function.
        let is_alone = self.options.selection.patterns.is_empty() && self.options.selection.names.len() == 1;
        let owner = if is_new || is_alone { String::new() } else { format!("{function}: ") };
        if is_new {
            let what = if self.options.inputs.is_empty() {
                snapshot.target.signature()
            } else {
                format!("the input, from {}", terminal::counted(self.options.inputs.len() as u64, "seed"))
            };
            terminal::status("Fuzzing", &format!("{what}, seed {}", self.options.seed));
        }
        let label = if self.arguments.break_contracts { "Lifted" } else { "Contract" };
        let most = if self.options.selection.is_named(function) { CONTRACTS_SHOWN } else { CONTRACTS_GLANCED };
        for contract in model.contracts() {
            let shown = self.said.iter().filter(|(other, _)| other == function).count();
            if shown <= most + 1 && self.is_first_time(function, &contract) {
                let text = if shown <= most { &contract } else { "and more; --write-config lists them" };
                terminal::status(label, &format!("{owner}{text}"));
            }
        }
    }

    fn warn(&mut self, text: &str) {
        if self.is_first_time("", text) {
            self.line.clear();
            terminal::warning(text);
        }
    }

    fn corpus_grew(&mut self, log: &Log) -> io::Result<PathBuf> {
        self.folder.add_to_corpus(log)
    }

    fn corpus_shrank(&mut self, path: &Path) {
        _ = std::fs::remove_file(path);
    }

    fn suspect(&mut self, Suspect { log, direct, signature, refused, when }: Suspect) -> io::Result<bool> {
        // A crash is verified even after the time is up or Ctrl-C has come, or it would be lost.
        let verdict = self.folder.verify(&log, direct.as_ref(), refused.as_deref(), &self.replaying);
        self.line.clear();
        match verdict.inspect_err(|_| self.rescue(&log))? {
            Verdict::Confirmed(finding, replaced) => {
                self.summary.found.retain(|(known, _)| !replaced.contains(&known.path));
                self.note(*finding, when);
                Ok(true)
            }
            Verdict::Unconfirmed { path, reason } => {
                if !self.summary.unconfirmed.iter().any(|(known, own, _)| *known == signature || *own == path) {
                    self.summary.unconfirmed.push((signature, path, reason));
                }
                Ok(false)
            }
        }
    }

    fn arrived(&mut self, Arrival { target, outcome, log, when }: Arrival) -> io::Result<()> {
        let target = &mut self.summary.targets[target];
        target.folder = Some(self.folder.add_to_target(&target.line.to_string(), outcome, &log)?);
        if target.first_reached.is_none() {
            target.first_reached = Some(when);
            self.line.clear();
            terminal::status("Reached", &target.line.to_string());
        }
        Ok(())
    }
}
