//! What a campaign has found, in words and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use retake_contract::Assumption;
use retake_fuzz::{FunctionProgress, Moment, Options, Outcome, Solved, TargetProgress};
use retake_replay::Finding;
use serde_json::{Value, json};

use super::causes::Causes;
use crate::terminal::{self, counted, grouped, quoted};

/// No list at the end has more rows. The JSON has all.
const MOST_ROWS: usize = 30;
/// Starts a line that stands under the text of a status line.
const INDENT: &str = "\n             ";

/// One fuzzed function.
pub struct Row<'a> {
    pub name: &'a str,
    pub progress: &'a FunctionProgress,
    pub findings: usize,
}

pub fn counts(outcome: &Outcome) -> String {
    let speed = grouped((outcome.executions as f64 / outcome.seconds) as u64);
    let findings = counted(outcome.findings.len() as u64, "finding");
    format!("{} ({speed}/s), {}, {findings}", counted(outcome.executions, "execution"), counted(outcome.edges, "edge"))
}

/// The public ones that reach most come first.
pub fn functions(outcome: &Outcome) -> Vec<Row<'_>> {
    let findings =
        |name: &str| outcome.findings.iter().filter(|(finding, _)| finding.log.call.function() == name).count();
    let mut rows: Vec<_> =
        outcome.functions.iter().map(|(name, progress)| Row { name, progress, findings: findings(name) }).collect();
    rows.sort_by_key(|row| Reverse((row.progress.is_public, row.progress.edges)));
    rows
}

/// The first finding at each place, and how many more there are. One helper can crash under dozens of callers.
fn places(outcome: &Outcome) -> Vec<(&Finding, u64)> {
    let mut places: Vec<(&Finding, u64)> = Vec::new();
    for (finding, _) in &outcome.findings {
        let is_alike =
            |first: &Finding| first.crash.title() == finding.crash.title() && finding.log.faults().next().is_none();
        match places.iter_mut().find(|(first, _)| is_alike(first)) {
            Some((_, others)) => *others += 1,
            None => places.push((finding, 0)),
        }
    }
    places
}

pub fn print(outcome: &Outcome, causes: &Causes) {
    print_functions(&functions(outcome));
    print_skipped(outcome);
    let calls = counted(outcome.calls as u64, "call");
    terminal::status("Finished", &format!("{} in {:.1}s, from {calls}", counts(outcome), outcome.seconds));
    outcome.targets.iter().for_each(print_target);
    print_solver(outcome);
    print_asides(outcome);
    print_findings(outcome, causes);
}

fn print_functions(rows: &[Row]) {
    if rows.len() < 2 {
        return;
    }
    let shown = &rows[..rows.len().min(MOST_ROWS)];
    let width = shown.iter().map(|row| row.name.len()).max().unwrap_or(0);
    let mut text = format!("{:width$}  {:>13}  {:>7}  findings", "", "executions", "edges");
    for Row { name, progress, findings } in shown {
        let kind = if progress.is_public { "" } else { "  internal" };
        let [executions, edges] = [progress.executions, progress.edges].map(grouped);
        text += &format!("{INDENT}{name:width$}  {executions:>13}  {edges:>7}  {findings:>8}{kind}");
    }
    if rows.len() > shown.len() {
        text += &format!("{INDENT}and {} more", rows.len() - shown.len());
    }
    terminal::status("Functions", &text);
}

/// One line for each kind of reason, which is its text up to the details.
fn print_skipped(outcome: &Outcome) {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for (function, reason) in &outcome.skipped {
        by_reason.entry(reason.split([';', '(']).next().unwrap_or(reason).trim_end()).or_default().push(function);
    }
    for (reason, functions) in by_reason {
        let shown = &functions[..functions.len().min(MOST_ROWS)];
        let more = match functions.len() - shown.len() {
            0 => String::new(),
            more => format!(", and {more} more that --json names"),
        };
        terminal::status("Skipped", &format!("{reason}: {}{more}", shown.join(", ")));
    }
}

fn print_target(TargetProgress { line, reached }: &TargetProgress) {
    let reached = reached.as_ref().map(|(when, folder)| {
        format!("reached after {:.1}s and {}: {}", when.seconds, counted(when.executions, "execution"), quoted(folder))
    });
    terminal::status("Target", &format!("{line} was {}", reached.unwrap_or("not reached".into())));
}

fn print_solver(Outcome { questions, too_hard, solved, .. }: &Outcome) {
    if *questions == 0 {
        return;
    }
    let mut text = format!("{}, of which {} led to new code or a crash", counted(*questions, "question"), solved.len());
    if *too_hard > 0 {
        text += &format!(", and {too_hard} ran out of budget");
    }
    for Solved { kind, at, has_crashed } in solved.iter().take(MOST_ROWS) {
        text += &format!("{INDENT}{} at {at}{}", kind.name(), if *has_crashed { ", which crashed" } else { "" });
    }
    terminal::status("Solver", &text);
}

/// Findings that are shown together.
struct Group<'a> {
    first: &'a Finding,
    /// How many more crash at its place.
    others: u64,
    /// Those that crash elsewhere and seem to have the same cause, each with that line.
    related: Vec<(&'a Finding, String)>,
}

fn by_cause<'a>(outcome: &'a Outcome, causes: &Causes) -> Vec<Group<'a>> {
    let mut groups = Vec::<Group>::new();
    for (finding, others) in places(outcome) {
        let shared = |first: &Finding| causes.get(&first.path)?.cause_shared_with(causes.get(&finding.path)?);
        match groups.iter_mut().find_map(|group| Some((shared(group.first)?, group))) {
            Some((line, group)) => group.related.push((finding, line)),
            None => groups.push(Group { first: finding, others, related: Vec::new() }),
        }
    }
    groups
}

fn print_findings(outcome: &Outcome, causes: &Causes) {
    for Group { first: Finding { path, crash, log }, others, related } in by_cause(outcome, causes) {
        let mut notes: Vec<_> =
            log.broken_contracts().iter().map(|contract| format!("breaks the contract: {contract}")).collect();
        notes.extend(
            log.because
                .iter()
                .filter(|_| notes.is_empty())
                .map(|reason| format!("a correct caller can cause it: {reason}"))
                .collect::<Vec<_>>(),
        );
        notes.extend(log.faults().map(|fault| format!("after {fault}")));
        notes.extend(crash.culprit().map(|culprit| format!("to blame: {culprit}")));
        let suspect = causes.get(path).and_then(|cause| cause.suspects.first());
        notes
            .extend(suspect.map(|first| format!("look at {}: {}", first.at.place().unwrap_or_default(), first.reason)));
        notes.extend(related.iter().map(|(other, line)| {
            format!("{line} probably also causes {}{INDENT}{}", other.crash.title(), quoted(&other.path))
        }));
        if others > 0 {
            notes.push(format!("and {} at this place, by other callers", counted(others, "more finding")));
        }
        let notes: String = notes.iter().map(|note| format!("{INDENT}{note}")).collect();
        terminal::alarm(
            "Finding",
            &format!("{}, {}{INDENT}{}{notes}", crash.title(), crash.report.rating().severity, quoted(path)),
        );
    }
}

/// The crashes that do not fail the run.
fn print_asides(outcome: &Outcome) {
    for (assumption, _) in outcome.assumptions.values().take(MOST_ROWS) {
        terminal::status("Assumption", &format!("{}{INDENT}  if so: {}", assumption.says, assumption.to_keep));
    }
    if !outcome.assumptions.is_empty() {
        terminal::status(
            "Note",
            "put those lines in retake.toml; where callers are promised more, write `any = true` or `any_order = true`",
        );
    }
    for lead in outcome.leads.iter().take(MOST_ROWS) {
        terminal::status("Lead", &format!("{}, which no public call has reached: {}", lead.title, quoted(&lead.path)));
    }
    outcome
        .accepted
        .iter()
        .for_each(|(path, title)| terminal::status("Accepted", &format!("{title}: {}", quoted(path))));
    for (path, reason) in outcome.set_aside.iter().take(MOST_ROWS) {
        terminal::status("Set aside", &format!("{}: {reason}", quoted(path)));
    }
}

pub fn print_gaps(outcome: &Outcome, say: fn(&str)) {
    outcome.gaps.iter().take(MOST_ROWS).for_each(|gap| say(gap));
    if outcome.gaps.len() > MOST_ROWS {
        say(&format!("and {} more, which --json lists", outcome.gaps.len() - MOST_ROWS));
    }
}

pub fn print_next_step(outcome: &Outcome) {
    let first = outcome.findings.first().map(|(finding, _)| finding);

    let next = match first {
        Some(finding) => {
            format!("retake show {0}{INDENT}retake explain {0}{INDENT}retake debug {0}", quoted(&finding.path))
        }
        None if outcome.is_exhausted => "nothing is left to try; `retake cov` shows what it has reached".into(),
        None => "run it again to go on from this corpus, or `retake cov` to see what it has reached".into(),
    };
    terminal::status("Next", &next);
}

pub fn to_json(outcome: &Outcome, causes: &Causes, options: &Options) -> Value {
    let finding = |(Finding { path, crash, log }, when): &(Finding, Moment)| {
        json!({
            "path": path.to_string_lossy(),
            "bucket": crash.bucket,
            "kind": crash.report.kind,
            "fuzzed": log.call.function(),
            "internal": log.internal,
            "function": crash.place().and_then(|frame| frame.plain_function()),
            "severity": crash.report.rating().severity,
            "seconds": when.seconds,
            "executions": when.executions,
            "because": log.because,
            "broke": log.broken_contracts(),
            "faults": log.faults().map(ToString::to_string).collect::<Vec<_>>(),
            "blame": crash.culprit(),
            "explanation": causes.get(path).map(|cause| cause.json()),
        })
    };
    let function = |Row { name, progress, findings }| {
        json!({
            "name": name,
            "internal": !progress.is_public,
            "executions": progress.executions,
            "edges": progress.edges,
            "findings": findings,
        })
    };
    let target = |TargetProgress { line, reached }: &TargetProgress| {
        json!({
            "at": line.to_string(),
            "seconds": reached.as_ref().map(|(when, _)| when.seconds),
            "executions": reached.as_ref().map(|(when, _)| when.executions),
            "path": reached.as_ref().map(|(_, folder)| folder.to_string_lossy()),
        })
    };
    let set_aside =
        outcome.set_aside.iter().map(|(path, reason)| json!({"path": path.to_string_lossy(), "reason": reason}));
    let assumption = |(assumption, path): &(Assumption, PathBuf)| {
        json!({
            "function": assumption.function,
            "value": assumption.value,
            "says": assumption.says,
            "path": path.to_string_lossy(),
            "to_keep": assumption.to_keep,
            "to_report": assumption.to_report,
        })
    };
    let leads = outcome
        .leads
        .iter()
        .map(|lead| json!({"fuzzed": lead.function, "says": lead.title, "path": lead.path.to_string_lossy()}));
    let skipped = outcome.skipped.iter().map(|(function, reason)| json!({"function": function, "reason": reason}));
    let solved = outcome.solved.iter();
    let solved = solved.map(|one| json!({"question": one.kind.name(), "at": one.at, "crashed": one.has_crashed}));
    json!({
        "executions": outcome.executions,
        "seconds": outcome.seconds,
        "startup_seconds": outcome.first_execution,
        "edges": outcome.edges,
        "corpus": outcome.corpus,
        "calls": outcome.calls,
        "seed": options.seed,
        "jobs": options.jobs,
        "findings": outcome.findings.iter().map(finding).collect::<Vec<_>>(),
        "assumptions": outcome.assumptions.values().map(assumption).collect::<Vec<_>>(),
        "leads": leads.collect::<Vec<_>>(),
        "accepted": outcome.accepted.keys().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "unconfirmed": set_aside.collect::<Vec<_>>(),
        "functions": functions(outcome).into_iter().map(function).collect::<Vec<_>>(),
        "skipped": skipped.collect::<Vec<_>>(),
        "gaps": outcome.gaps,
        "questions": outcome.questions,
        "solved": solved.collect::<Vec<_>>(),
        "targets": outcome.targets.iter().map(target).collect::<Vec<_>>(),
    })
}
