//! `retake report`

mod sections;
mod summary;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::ensure;
use retake_debugger::Session;
use retake_dedup::input::EXPLANATION_FILE;
use retake_dedup::{Bucket, Collector, Listing, Page};
use retake_replay::{Finding, OutputFolder, Proof, ReplayOptions, describe_call, diff_edits, export};
pub use summary::Summary;

use super::cov;
use crate::Status;
use crate::interrupt::Interrupt;
use crate::terminal::{self, counted, quoted};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: cov::Folder,
    /// Write the page here [default: DIR/report.html]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// The one that the run has left, or a new one.
fn explanation(path: &Path, options: &ReplayOptions, interrupt: Interrupt) -> anyhow::Result<String> {
    if let Ok(text) = std::fs::read_to_string(path.join(EXPLANATION_FILE)) {
        return Ok(text);
    }
    let mut session = Session::open(path, options, Rc::new(move || !interrupt.has_come()))?;
    let text = session.explain()?.text();
    Ok(String::from_utf8_lossy(&session.redact(&text)).into_owned())
}

fn texts_of(finding: &Finding, options: &ReplayOptions, interrupt: &Interrupt) -> Vec<(&'static str, String)> {
    let Finding { path, log, .. } = finding;
    let call = describe_call(log).into_iter().map(|(label, text)| format!("{label:>8} {text}"));
    let edits = diff_edits(&log.edits).into_iter().map(|line| console::strip_ansi_codes(&line).into_owned());
    let mut texts =
        vec![("the call and its edits", Vec::from_iter(call.chain([String::new()]).chain(edits)).join("\n"))];
    if interrupt.has_come() {
        return texts;
    }
    terminal::status("Describing", &quoted(path));
    let explained = explanation(path, options, interrupt.clone());
    texts.push(("explanation", explained.unwrap_or_else(|error| format!("There is none: {error}"))));
    texts.push(match export(log, options) {
        Ok(export) if export.proof == Some(Proof::Same) => ("as a program, which ends as the log does", export.source),
        Ok(export) => ("as a program, which has not been seen to end as the log does", export.source),
        Err(error) => ("as a program", format!("There is none: {error}")),
    });
    texts
}

pub fn run(Arguments { folder: given, html }: &Arguments) -> anyhow::Result<Status> {
    let (folder, options) = (&given.path, given.options());
    let output = OutputFolder::at(folder);
    let (paths, logs, summary) = (output.finding_paths(), output.corpus_paths().len(), Summary::read(folder));
    let is_output = summary.is_some() || !paths.is_empty() || logs > 0;
    ensure!(is_output, "{} has no findings and no corpus; name the output folder of `retake fuzz`", quoted(folder));
    let (interrupt, mut collector, mut findings) = (Interrupt::watch()?, Collector::default(), Vec::new());
    for path in &paths {
        let name = Rc::<str>::from(path.strip_prefix(folder).unwrap_or(path).to_string_lossy());
        match Finding::read(path) {
            Some(finding) => {
                collector.add(&name, finding.crash.report.clone());
                findings.push((name, finding));
            }
            None => collector.skip(&name, "its log or its report cannot be read"),
        }
    }
    let listing = Listing { grouping: collector.finish(), comparison: None };
    let texts_of = &|bucket: &Bucket| {
        let finding = findings.iter().find(|(name, _)| *name == bucket.representative);
        finding.map(|(_, finding)| texts_of(finding, &options, &interrupt)).unwrap_or_default()
    };
    terminal::status("Measuring", &format!("the coverage of {}", counted(logs as u64, "log")));
    let coverage = cov::measure(given, &interrupt);
    if let Err(error) = &coverage {
        terminal::warning(&format!("the page has no coverage: {error}"));
    }
    let opening = sections::opening(summary.as_ref(), listing.grouping.buckets.len());
    let page =
        Page { title: "Fuzzing report", opening, texts_of, closing: sections::closing(summary.as_ref(), &coverage) };
    let page = listing.html(&page);
    ensure!(!interrupt.has_come(), "interrupted");
    terminal::save(&html.clone().unwrap_or_else(|| folder.join("report.html")), page.as_bytes())?;
    Ok(Status::NothingFound)
}
