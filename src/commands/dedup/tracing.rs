//! Traces crashing inputs, for their causes and explanations. A copy of retake does that inside the confinement of the
//! run itself, so an input does no more harm when it is traced than when it is only run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use retake_dedup::{Cause, Report};
use retake_replay::last_words_of;

use super::collect::progress_bar;
use crate::Status;
use crate::commands::fuzz::duration;
use crate::commands::target::{Streams, Target};

/// The kind of a report, and the line and the offset of each frame.
type Stack<'a> = (&'a str, Vec<(Option<u32>, Option<u64>)>);

/// Those of the copy, which only `dedup` starts.
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    explain: bool,
    /// It is known to hang.
    #[arg(long, value_parser = duration)]
    timeout: Option<Duration>,
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// The answer is the last line of standard error, which is all that a confined run keeps.
pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut target = Target::default();
    (target.command, target.timeout) = (arguments.command.clone(), arguments.timeout);
    let mut session = target.open(Streams::Silenced, Rc::new(|| true))?.session;
    let answer = match arguments.explain {
        true => serde_json::to_string(&session.explain()?.text())?,
        false => serde_json::to_string(&session.cause()?)?,
    };
    eprintln!("\n{answer}");
    Ok(Status::NothingFound)
}

fn ask(options: &[&str], command: &[OsString], input: &Path, timeout: Duration) -> Option<String> {
    let words = ["trace-input"].iter().chain(options).chain(&["--"]).map(OsString::from).chain(command.iter().cloned());
    let words: Vec<_> = std::iter::once(std::env::current_exe().ok()?.into()).chain(words).collect();
    last_words_of(&words, input, timeout)
}

/// The inputs that are traced, by the stacks of their reports. Each stack gets one before any gets a second.
fn sample(stacks: &BTreeMap<Stack, Vec<usize>>) -> Vec<usize> {
    const MOST_PER_STACK: usize = 6;
    const MOST: usize = 300;
    (0..MOST_PER_STACK)
        .flat_map(|turn| stacks.values().filter_map(move |all| all.get(turn).copied()))
        .take(MOST)
        .collect()
}

/// The cause of each crash, where that can be found within `timeout`. One that is not traced gets that of the first
/// with its stack.
pub fn causes(
    command: &[OsString],
    crashes: &[(&Path, &Report)],
    timeout: Duration,
    jobs: usize,
) -> Vec<Option<Cause>> {
    let mut stacks = BTreeMap::<Stack, Vec<usize>>::new();
    for (index, (_, report)) in crashes.iter().enumerate() {
        stacks
            .entry((&report.kind, report.stack.iter().map(|frame| (frame.line, frame.offset)).collect()))
            .or_default()
            .push(index);
    }
    // A lone crash has nothing to be told from.
    let sample = if crashes.len() > 1 { sample(&stacks) } else { Vec::new() };
    let (bar, next, causes) = (
        progress_bar("Tracing", sample.len()),
        AtomicUsize::new(0),
        Vec::from_iter(crashes.iter().map(|_| OnceLock::new())),
    );
    let work = || {
        while let Some(&index) = sample.get(next.fetch_add(1, Relaxed)) {
            let answer = ask(&[], command, crashes[index].0, timeout);
            _ = causes[index].set(answer.and_then(|text| serde_json::from_str::<Cause>(&text).ok()));
            bar.inc(1);
        }
    };
    std::thread::scope(|scope| (0..jobs).for_each(|_| _ = scope.spawn(work)));
    bar.finish_and_clear();
    for alike in stacks.values() {
        alike.iter().for_each(|&index| _ = causes[index].set(causes[alike[0]].get().cloned().flatten()));
    }
    causes.into_iter().map(|cause| cause.into_inner().flatten()).collect()
}

/// The text of an explanation. A hang is stopped after `hangs_after`.
pub fn explanation(
    command: &[OsString],
    input: &Path,
    hangs_after: Option<Duration>,
    timeout: Duration,
) -> Option<String> {
    let hang = hangs_after.map(|time| format!("--timeout={}", time.as_secs_f64()));
    let options = Vec::from_iter(hang.as_deref().into_iter().chain(["--explain"]));
    serde_json::from_str(&ask(&options, command, input, timeout)?).ok()
}
