//! What a campaign has found, in words and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use retake_contract::config::SourceLine;
use retake_dedup::Report;
use retake_fuzz::{FunctionProgress, Moment, Progress};
use retake_replay::Finding;
use serde_json::{Value, json};

use crate::terminal::{
    counted, grouped, quoted, {self},
};

/// The closing table has no more rows, and no more internal findings are listed. The JSON has all.
const MOST_ROWS: usize = 30;
/// Starts a line that stands under the text of a status line.
const INDENT: &str = "\n             ";

pub struct Target {
    pub line: SourceLine,
    pub first_reached: Option<Moment>,
    pub folder: Option<PathBuf>,
}

#[derive(Default)]
pub struct Summary {
    pub seed: u64,
    pub jobs: usize,
    pub seconds: f64,
    /// When the first mutated call was made.
    pub first_execution: Option<f64>,
    pub progress: Progress,
    pub found: Vec<(Finding, Moment)>,
    pub unconfirmed: Vec<(u64, PathBuf, String)>,
    pub targets: Vec<Target>,
}

impl Summary {
    pub fn first_finding(&self) -> Option<&Path> {
        self.found.first().map(|(finding, _)| &*finding.path)
    }

    /// Public functions first, and crashes before hangs, which may only be slow. The order is otherwise that of
    /// discovery, which puts the bugs easiest to meet first.
    pub fn rank(&mut self) {
        self.found.sort_by_key(|(Finding { log, crash, .. }, _)| {
            (log.internal, !log.broken_contracts().is_empty(), crash.report.kind == Report::HANG)
        });
    }

    pub fn counts(&self) -> String {
        let Progress { executions, edges, .. } = self.progress;
        let speed = grouped((executions as f64 / self.seconds) as u64);
        let findings = counted(self.found.len() as u64, "finding");
        format!("{} ({speed}/s), {}, {findings}", counted(executions, "execution"), counted(edges, "edge"))
    }

    /// Each with its number of findings; the busiest public ones first.
    pub fn functions(&self) -> Vec<(FunctionProgress, usize)> {
        let mut by_name = BTreeMap::<&str, FunctionProgress>::new();
        for part in self.progress.functions.iter().filter(|function| function.calls > 0) {
            let whole = by_name
                .entry(&part.name)
                .or_insert_with(|| FunctionProgress { name: part.name.clone(), ..FunctionProgress::default() });
            whole.is_public = whole.is_public || part.is_public;
            whole.calls += part.calls;
            (whole.executions, whole.edges) = (whole.executions + part.executions, whole.edges.max(part.edges));
        }
        let findings = |name: &str| self.found.iter().filter(|(finding, _)| finding.log.call.function == name).count();
        let mut rows: Vec<_> = by_name.into_iter().map(|(name, function)| (function, findings(name))).collect();
        rows.sort_by_key(|(function, _)| Reverse((function.is_public, function.executions)));
        rows
    }

    /// The first finding at each place, and how many more there are. One helper can crash under dozens of callers.
    fn places(&self) -> Vec<(&Finding, u64)> {
        let mut places: Vec<(&Finding, u64)> = Vec::new();
        for (finding, _) in &self.found {
            let is_alike =
                |first: &Finding| first.crash.title() == finding.crash.title() && finding.log.faults().next().is_none();
            match places.iter_mut().find(|(first, _)| is_alike(first)) {
                Some((_, others)) => *others += 1,
                None => places.push((finding, 0)),
            }
        }
        places
    }

    pub fn print(&self) {
        self.print_functions();
        terminal::status(
            "Finished",
            &format!("{} in {:.1}s, from {}", self.counts(), self.seconds, counted(self.progress.calls as u64, "call")),
        );
        self.print_targets();
        self.print_findings();
    }

    fn print_functions(&self) {
        let functions = self.functions();
        if functions.len() > 1 {
            let width = functions.iter().take(MOST_ROWS).map(|(function, _)| function.name.len()).max().unwrap_or(0);
            let row = |(function, findings): &(FunctionProgress, usize)| {
                let kind = if function.is_public { "" } else { "  internal" };
                format!(
                    "{INDENT}{:width$}  {:>13}  {:>7}  {findings:>8}{kind}",
                    function.name,
                    grouped(function.executions),
                    grouped(function.edges)
                )
            };
            let more = functions
                .len()
                .checked_sub(MOST_ROWS + 1)
                .map(|more| format!("{INDENT}and {} more", more + 1))
                .unwrap_or_default();
            terminal::status(
                "Functions",
                &format!(
                    "{:width$}  {:>13}  {:>7}  findings{}{more}",
                    "",
                    "executions",
                    "edges",
                    functions.iter().take(MOST_ROWS).map(row).collect::<String>()
                ),
            );
        }
    }

    fn print_targets(&self) {
        for Target { line, first_reached, folder } in &self.targets {
            let reached = first_reached.zip(folder.as_ref()).map(|(when, folder)| {
                format!(
                    "reached after {:.1}s and {}: {}",
                    when.seconds,
                    counted(when.executions, "execution"),
                    quoted(folder)
                )
            });
            terminal::status("Target", &format!("{line} was {}", reached.unwrap_or("not reached".into())));
        }
    }

    fn print_findings(&self) {
        let mut internal = 0;
        for (Finding { path, crash, log }, others) in self.places() {
            internal += usize::from(log.internal);
            if internal > MOST_ROWS {
                continue;
            }
            let mut notes: Vec<_> = log
                .broken_contracts()
                .iter()
                .map(|contract| format!("breaks the contract: {contract}"))
                .chain(log.faults().map(|fault| format!("after {fault}")))
                .collect();
            notes.extend(crash.culprit().map(|culprit| format!("to blame: {culprit}")));
            notes.extend(log.internal.then(|| {
                format!(
                    "only by mutating the internal function {}, whose callers may never pass this",
                    log.call.function
                )
            }));
            notes.extend(
                (others > 0)
                    .then(|| format!("and {} at this place, by other callers", counted(others, "more finding"))),
            );
            let notes: String = notes.iter().map(|note| format!("{INDENT}{note}")).collect();
            terminal::alarm(
                "Finding",
                &format!("{}, {}{INDENT}{}{notes}", crash.title(), crash.report.rating().severity, quoted(path)),
            );
        }
        if internal > MOST_ROWS {
            terminal::alarm("Finding", &format!("and {} more in internal functions", internal - MOST_ROWS));
        }
        self.unconfirmed
            .iter()
            .take(MOST_ROWS)
            .for_each(|(_, path, reason)| terminal::status("Set aside", &format!("{}: {reason}", quoted(path))));
    }

    pub fn print_next_step(&self) {
        let has_public = self.progress.functions.iter().any(|function| function.is_public && function.calls > 0);
        if has_public && self.found.first().is_some_and(|(finding, _)| finding.log.internal) {
            terminal::status("Note", "no public function has crashed; --public leaves the internal ones out");
        }
        match self.first_finding() {
            Some(path) => terminal::status("Next", &format!("retake show {0}{INDENT}retake debug {0}", quoted(path))),
            None if self.progress.is_exhausted => {
                terminal::status("Next", "nothing is left to try; `retake cov` shows what it has reached")
            }
            None => terminal::status(
                "Next",
                "run it again to go on from this corpus, or `retake cov` to see what it has reached",
            ),
        }
    }

    pub fn to_json(&self) -> Value {
        let finding = |(Finding { path, crash, log }, when): &(Finding, Moment)| {
            json!({
                "path": path.to_string_lossy(),
                "bucket": crash.bucket,
                "kind": crash.report.kind,
                "fuzzed": log.call.function,
                "internal": log.internal,
                "function": crash.place().and_then(|frame| frame.plain_function()),
                "severity": crash.report.rating().severity,
                "seconds": when.seconds,
                "executions": when.executions,
                "broke": log.broken_contracts(),
                "faults": log.faults().map(ToString::to_string).collect::<Vec<_>>(),
                "blame": crash.culprit(),
            })
        };
        let function = |(function, findings): (FunctionProgress, usize)| {
            json!({
                "name": function.name,
                "internal": !function.is_public,
                "executions": function.executions,
                "edges": function.edges,
                "findings": findings,
            })
        };
        let target = |Target { line, first_reached, folder }: &Target| {
            json!({
                "at": line.to_string(),
                "seconds": first_reached.map(|when| when.seconds),
                "executions": first_reached.map(|when| when.executions),
                "path": folder.as_ref().map(|folder| folder.to_string_lossy()),
            })
        };
        json!({
            "executions": self.progress.executions,
            "seconds": self.seconds,
            "startup_seconds": self.first_execution,
            "edges": self.progress.edges,
            "corpus": self.progress.corpus,
            "calls": self.progress.calls,
            "seed": self.seed,
            "jobs": self.jobs,
            "findings": self.found.iter().map(finding).collect::<Vec<_>>(),
            "unconfirmed": self.unconfirmed.iter().map(|(_, path, reason)| json!({
                "path": path.to_string_lossy(),
                "reason": reason,
            })).collect::<Vec<_>>(),
            "functions": self.functions().into_iter().map(function).collect::<Vec<_>>(),
            "targets": self.targets.iter().map(target).collect::<Vec<_>>(),
        })
    }
}
