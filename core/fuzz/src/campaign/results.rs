//! Takes what the jobs find to the output folder, and says when the campaign is over.

use std::collections::HashSet;
use std::collections::btree_map::Entry;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::outcome::Lead;
use retake_contract::Assumption;
use retake_dedup::{Ignored, Report};
use retake_log::Log;
use retake_replay::Aside;
use retake_replay::{Confirmation, Finding, OutputFolder, Rechecked, ReplayOptions, Signature, Suspect};

use super::outcome::{Notice, Observer, Outcome, TargetProgress};
use crate::search::{Board, Moment};

/// Once the time is up, the crashes that are still in hand get this long to be confirmed.
const GRACE: Duration = Duration::from_millis(1500);

/// Whether two crashes are of the same kind and in the same line, whatever has led there.
fn is_in_same_line(one: &Report, other: &Report) -> bool {
    let line = |report: &Report| {
        Ignored::default().own(&report.stack).next().and_then(|frame| Some((frame.plain_function()?, frame.line?)))
    };
    one.title() == other.title() && line(one).is_some() && line(one) == line(other)
}

/// The outcome so far, and the user's view of it.
pub struct Watch<'a> {
    pub board: &'a Board<'a>,
    observer: &'a mut dyn Observer,
    pub outcome: Outcome,
    /// When the time ran out, or the user said stop.
    stopped: Option<Instant>,
    warnings: HashSet<String>,
}

impl Watch<'_> {
    /// Whether to go on searching.
    pub fn go_on(&mut self) -> bool {
        let (options, outcome) = (self.board.options, &mut self.outcome);
        let elapsed = self.board.started.elapsed();
        (outcome.seconds, outcome.executions) = (elapsed.as_secs_f64(), self.board.executions.load(Relaxed));
        if outcome.executions > 0 {
            outcome.first_execution.get_or_insert(outcome.seconds);
        }
        let is_done = options.time.is_some_and(|time| elapsed >= time)
            || (options.stop_on_finding && outcome.calls > 0 && !outcome.findings.is_empty());
        if !self.observer.watch(outcome) || is_done {
            self.stopped.get_or_insert_with(Instant::now);
            self.board.is_over.store(true, Relaxed);
        }
        self.stopped.is_none()
    }

    fn may_confirm(&mut self) -> bool {
        self.go_on() || self.stopped.is_some_and(|stopped| stopped.elapsed() < GRACE)
    }

    pub fn notice(&mut self, notice: Notice) {
        self.observer.notice(notice);
    }

    pub fn warn(&mut self, text: &str) {
        if self.warnings.insert(text.into()) {
            self.notice(Notice::Warning(text));
        }
    }

    fn add_finding(&mut self, finding: Finding, when: Moment) {
        self.outcome.leads.retain(|lead| !is_in_same_line(lead.signature.report(), &finding.crash.report));
        let place = finding.crash.place().and_then(|frame| frame.plain_function());
        let is_it = |name: &String| {
            *name == finding.crash.bucket || finding.path.ends_with(name) || Some(name) == place.as_ref()
        };
        if self.board.options.config.project.accept.iter().any(is_it) {
            self.outcome.accepted.insert(finding.path, finding.crash.title());
            return;
        }
        let findings = &mut self.outcome.findings;
        match findings.iter_mut().find(|(known, _)| known.path == finding.path) {
            Some((known, _)) => *known = finding,
            None => {
                self.observer.notice(Notice::Found(&finding));
                findings.push((finding, when));
            }
        }
        // Crashes come before hangs, which may only be slow. Otherwise the bugs that are easiest to meet stay first.
        findings.sort_by_key(|(Finding { log, crash, .. }, _)| {
            (!log.broken_contracts().is_empty(), crash.report.kind == Report::HANG)
        });
    }
}

/// The output folder, and all that is known of what it holds.
pub struct Results<'a> {
    pub watch: Watch<'a>,
    pub folder: OutputFolder,
    pub replaying: ReplayOptions,
    /// Of the crashes that were set aside, so that each is listed once.
    set_aside: HashSet<Signature>,
}

impl<'a> Results<'a> {
    pub fn new(board: &'a Board<'a>, folder: OutputFolder, observer: &'a mut dyn Observer) -> Self {
        let targets = board.options.targets.iter().map(|line| TargetProgress { line: line.clone(), reached: None });
        let outcome = Outcome { targets: targets.collect(), ..Outcome::default() };
        let watch = Watch { board, observer, outcome, stopped: None, warnings: HashSet::new() };
        Self { watch, folder, replaying: ReplayOptions::default(), set_aside: HashSet::new() }
    }

    /// A finding of an earlier run counts in this one if it still crashes. One that cannot be told is a gap.
    pub fn take_up_earlier(&mut self, is_wanted: impl Fn(&Log) -> bool) -> io::Result<()> {
        for result in self.folder.recheck(&is_wanted, &self.replaying, &mut || self.watch.may_confirm())? {
            match result {
                Rechecked::Stands(finding) => self.watch.add_finding(*finding, Moment::default()),
                Rechecked::Fixed(path) => self.watch.notice(Notice::Fixed(&path)),
                Rechecked::Unknown(path, retake_replay::Error::Interrupted) => {
                    self.watch.outcome.gaps.push(format!("the time was up before {} could be replayed", path.display()))
                }
                Rechecked::Unknown(path, error) => self.watch.outcome.gaps.push(format!("{}: {error}", path.display())),
            }
        }
        for (path, suspect) in self.folder.pending().into_iter().filter(|(_, suspect)| is_wanted(&suspect.log)) {
            if self.confirm(suspect, Moment::default())? {
                std::fs::remove_dir_all(path)?;
            }
        }
        Ok(())
    }

    /// Returns whether the suspect has become a finding.
    pub fn confirm(&mut self, suspect: Suspect, when: Moment) -> io::Result<bool> {
        let confirmation = self.folder.confirm(&suspect, &self.replaying, &mut || self.watch.may_confirm());
        let confirmation = confirmation.inspect_err(|_| self.rescue(&suspect.log))?;
        Ok(self.note(confirmation, suspect, when))
    }

    /// The same for several, in one run of the program as far as that works.
    pub fn confirm_together(&mut self, suspects: Vec<(Suspect, Moment)>) -> io::Result<Vec<bool>> {
        let all: Vec<_> = suspects.iter().map(|(suspect, _)| suspect).collect();
        // One by one, each is rescued if the disk is full.
        let confirmations = self.folder.confirm_together(&all, &self.replaying, &mut || self.watch.may_confirm());
        let mut confirmations = confirmations.unwrap_or_default().into_iter();
        let conclude = |(suspect, when)| match confirmations.next().flatten() {
            Some(confirmation) => Ok(self.note(confirmation, suspect, when)),
            None => self.confirm(suspect, when),
        };
        suspects.into_iter().map(conclude).collect::<Vec<_>>().into_iter().collect()
    }

    fn note(&mut self, confirmation: Confirmation, suspect: Suspect, when: Moment) -> bool {
        let outcome = &mut self.watch.outcome;
        let is_same = matches!(confirmation, Confirmation::Confirmed(..));
        match confirmation {
            Confirmation::Confirmed(finding, replaced) | Confirmation::Instead(finding, replaced) => {
                outcome.findings.retain(|(known, _)| !replaced.contains(&known.path));
                self.watch.add_finding(*finding, when);
                is_same
            }
            Confirmation::SetAside { path, reason, is_pending } => {
                if is_pending {
                    outcome.gaps.push(format!(
                        "the time was up before the crash in {} could be confirmed; run again",
                        path.display()
                    ));
                }
                let is_new = suspect.signature.is_none_or(|signature| self.set_aside.insert(signature));
                if is_new && outcome.set_aside.iter().all(|(known, _)| *known != path) {
                    outcome.set_aside.push((path, reason));
                }
                false
            }
        }
    }

    /// Whether some finding is a crash of the same kind in the same line.
    pub fn has_finding_in_line_of(&self, report: &Report) -> bool {
        self.watch.outcome.findings.iter().any(|(finding, _)| is_in_same_line(&finding.crash.report, report))
    }

    /// Keeps one log for each value.
    pub fn add_assumption(&mut self, assumption: Assumption, log: &Log) -> io::Result<()> {
        let name = format!("{} {}", assumption.function, assumption.value);
        if let Entry::Vacant(entry) = self.watch.outcome.assumptions.entry(name) {
            let path = self.folder.add_aside(Aside::Assumption, entry.key(), log)?;
            entry.insert((assumption, path));
        }
        Ok(())
    }

    /// Keeps the crash of an internal function, unless a public call has reached it already.
    pub fn add_lead(&mut self, signature: Signature, log: &Log) -> io::Result<()> {
        let report = signature.report();
        if !self.has_finding_in_line_of(report) {
            let outcome = &mut self.watch.outcome;
            let place =
                Ignored::default().own(&report.stack).next().map(|frame| format!(" in {frame}")).unwrap_or_default();
            let title = format!("{}{place}", report.title());
            let path = self.folder.add_aside(Aside::Lead, &title, log)?;
            outcome.leads.retain(|lead| lead.path != path);
            outcome.leads.push(Lead { function: log.call.function().into(), title, path, signature });
        }
        Ok(())
    }

    /// A full disk must not cost a crash.
    fn rescue(&mut self, log: &Log) {
        let save = || -> io::Result<PathBuf> {
            let mut file = tempfile::Builder::new().prefix("retake-crash-").suffix(".json").tempfile()?;
            file.write_all(&log.to_json())?;
            Ok(file.keep()?.1)
        };
        self.watch.notice(Notice::Rescued(log, save().ok().as_deref()));
    }

    /// Keeps a log that gets to the target of this index.
    pub fn add_arrival(&mut self, target: usize, outcome: &str, log: &Log, when: Moment) -> io::Result<()> {
        let TargetProgress { line, reached } = &mut self.watch.outcome.targets[target];
        let folder = self.folder.add_to_target(&line.to_string(), outcome, log)?;
        if reached.is_none() {
            *reached = Some((when, folder));
            self.watch.observer.notice(Notice::Reached(line));
        }
        Ok(())
    }
}
