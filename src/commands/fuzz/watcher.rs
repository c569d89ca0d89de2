//! Follows a campaign: shows its progress, sends its crashes to the output folder, and sums it up.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use retake_fuzz::{Observer, Progress, Suspect};
use retake_log::{Log, Model, Start};
use retake_process::Snapshot;
use retake_replay::{Finding, OutputFolder, ReplayOptions, Verdict, replay};
use serde_json::{Value, json};

use super::Arguments;
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::terminal::{self, counted, grouped, quoted};

/// A large graph of arguments has hundreds of contracts, of which the first are those that matter.
const CONTRACTS_SHOWN: usize = 24;

struct Found {
    finding: Finding,
    seconds: f64,
    executions: u64,
}

pub struct Watcher<'a> {
    arguments: &'a Arguments,
    seed: u64,
    folder: OutputFolder,
    replaying: ReplayOptions,
    interrupt: Interrupt,
    started: Instant,
    seconds: f64,
    /// When the first mutated call was made.
    first_execution: Option<f64>,
    progress: Progress,
    line: ProgressLine,
    functions_shown: HashSet<String>,
    contracts_shown: HashSet<(String, String)>,
    found: Vec<Found>,
    unconfirmed: Vec<(u64, PathBuf, String)>,
}

impl<'a> Watcher<'a> {
    pub fn new(
        arguments: &'a Arguments,
        seed: u64,
        folder: OutputFolder,
        replaying: ReplayOptions,
    ) -> io::Result<Self> {
        Ok(Self {
            arguments,
            seed,
            folder,
            replaying,
            interrupt: Interrupt::watch()?,
            started: Instant::now(),
            seconds: 0.0,
            first_execution: None,
            progress: Progress::default(),
            line: ProgressLine::new(),
            functions_shown: HashSet::new(),
            contracts_shown: HashSet::new(),
            found: Vec::new(),
            unconfirmed: Vec::new(),
        })
    }

    /// A finding of an earlier run counts in this one if it still crashes the same program.
    pub fn check_earlier_findings(&mut self, start: &Start, functions: &[String]) -> io::Result<()> {
        for path in self.folder.finding_paths() {
            let is_ours = |log: &Log| {
                functions.contains(&log.call.function)
                    && (&log.start.command, &log.start.folder) == (&start.command, &start.folder)
            };
            let is_wanted = |log: &Log| self.arguments.break_contracts || log.broken_contracts().is_empty();
            let Some(log) = Log::read(&path).ok().filter(is_ours).filter(is_wanted) else { continue };
            let replayed = replay(&log, &self.replaying, &mut || !self.interrupt.has_come());
            match replayed.as_ref().map(|replayed| replayed.outcome.crash()) {
                Ok(Some(_)) => {
                    _ = self.suspect(Suspect { log, signature: 0, refused: None, executions: 0, seconds: 0.0 })?
                }
                Ok(None) => terminal::status("Fixed", &format!("{} runs clean now", quoted(&path))),
                Err(_) => {}
            }
        }
        Ok(())
    }

    pub fn first_finding(&self) -> Option<&Path> {
        self.found.first().map(|found| &*found.finding.path)
    }

    fn counts(&self) -> String {
        let Progress { executions, edges, .. } = self.progress;
        let speed = executions as f64 / self.started.elapsed().as_secs_f64();
        let findings = counted(self.found.len() as u64, "finding");
        format!(
            "{} ({}/s), {}, {findings}",
            counted(executions, "execution"),
            grouped(speed as u64),
            counted(edges, "edge")
        )
    }

    pub fn finish(&mut self, progress: Progress) {
        (self.progress, self.seconds) = (progress, self.started.elapsed().as_secs_f64());
        self.line.clear();
        self.found.sort_by_key(|found| std::cmp::Reverse(found.finding.crash.report.rating().severity));
        terminal::status(
            "Finished",
            &format!("{} in {:.1}s, from {}", self.counts(), self.seconds, counted(progress.calls as u64, "call")),
        );
        for Found { finding, .. } in &self.found {
            let broke = finding
                .log
                .broken_contracts()
                .iter()
                .map(|contract| format!("\n{:13}breaks the contract: {contract}", ""))
                .collect::<String>();
            let severity = finding.crash.report.rating().severity;
            terminal::alarm(
                "Finding",
                &format!("{}, {severity}\n{:13}{}{broke}", finding.crash.title(), "", quoted(&finding.path)),
            );
        }
        for (_, path, reason) in &self.unconfirmed {
            terminal::status("Set aside", &format!("{}: {reason}", quoted(path)));
        }
    }

    pub fn print_next_step(&self) {
        match self.first_finding() {
            Some(path) => {
                terminal::status("Next", &format!("retake show {0}\n{1:13}retake debug {0}", quoted(path), ""))
            }
            None => terminal::status(
                "Next",
                "run it again to go on from this corpus, or `retake list PROGRAM` for other functions",
            ),
        }
    }

    pub fn to_json(&self) -> Value {
        let finding = |Found { finding: Finding { path, crash, log }, seconds, executions }: &Found| {
            json!({
                "path": path.to_string_lossy(),
                "bucket": crash.bucket,
                "kind": crash.report.kind,
                "fuzzed": log.call.function,
                "function": crash.place().and_then(|frame| frame.plain_function()),
                "severity": crash.report.rating().severity,
                "seconds": seconds,
                "executions": executions,
                "broke": log.broken_contracts(),
            })
        };
        let unconfirmed =
            self.unconfirmed.iter().map(|(_, path, reason)| json!({"path": path.to_string_lossy(), "reason": reason}));
        json!({
            "executions": self.progress.executions,
            "seconds": self.seconds,
            "startup_seconds": self.first_execution,
            "edges": self.progress.edges,
            "corpus": self.progress.corpus,
            "calls": self.progress.calls,
            "seed": self.seed,
            "findings": self.found.iter().map(finding).collect::<Vec<_>>(),
            "unconfirmed": unconfirmed.collect::<Vec<_>>(),
            "targets": [],
        })
    }
}

impl Observer for Watcher<'_> {
    fn go_on(&mut self, progress: Progress) -> bool {
        let elapsed = self.started.elapsed();
        self.progress = progress;
        if progress.executions > 0 {
            self.first_execution.get_or_insert(elapsed.as_secs_f64());
        }
        if self.line.is_due(elapsed) {
            let waiting = || format!("for a call of {}", self.arguments.function.join(" or "));
            let (label, text) = if progress.calls == 0 { ("Waiting", waiting()) } else { ("Running", self.counts()) };
            self.line.update(elapsed, label, &format!("{text}, {}s", elapsed.as_secs()));
        }
        let is_done = self.arguments.time.is_some_and(|time| elapsed >= time)
            || (self.arguments.stop_on_finding && !self.found.is_empty() && progress.calls > 0);
        !is_done && !self.interrupt.has_come()
    }

    fn call_kept(&mut self, snapshot: &Snapshot, model: &Model) {
        self.line.clear();
        let function = &snapshot.id.function;
        if self.functions_shown.insert(function.clone()) {
            terminal::status("Fuzzing", &format!("{}, seed {}", snapshot.target.signature(), self.seed));
            if !snapshot.space.has_asan() {
                terminal::warning(
                    "the program has no AddressSanitizer, so most memory bugs will go unseen; build it with `retake cc`",
                );
            }
        }
        let label = if self.arguments.break_contracts { "Lifted" } else { "Contract" };
        for contract in model.contracts() {
            let shown = self.contracts_shown.iter().filter(|(other, _)| other == function).count();
            if shown <= CONTRACTS_SHOWN && self.contracts_shown.insert((function.clone(), contract.clone())) {
                terminal::status(label, if shown < CONTRACTS_SHOWN { &contract } else { "and more" });
            }
        }
    }

    fn warn(&mut self, text: &str) {
        self.line.clear();
        terminal::warning(text);
    }

    fn corpus_grew(&mut self, log: &Log) -> io::Result<()> {
        self.folder.add_to_corpus(log)
    }

    fn suspect(&mut self, Suspect { log, signature, refused, executions, seconds }: Suspect) -> io::Result<bool> {
        // A crash is verified even after the time is up or Ctrl-C has come, or it would be lost.
        let verdict = self.folder.verify(&log, refused.as_deref(), &self.replaying, &mut || true)?;
        self.line.clear();
        match verdict {
            Verdict::Confirmed(finding) => {
                match self.found.iter_mut().find(|found| found.finding.crash.bucket == finding.crash.bucket) {
                    Some(found) => found.finding = *finding,
                    None => {
                        terminal::alarm("Found", &finding.crash.title());
                        self.found.push(Found { finding: *finding, seconds, executions });
                    }
                }
                Ok(true)
            }
            Verdict::Unconfirmed { path, reason } => {
                if !self.unconfirmed.iter().any(|(known, ..)| *known == signature) {
                    self.unconfirmed.push((signature, path, reason));
                }
                Ok(false)
            }
        }
    }
}
