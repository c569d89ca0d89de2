//! `retake dedup`

mod collect;
pub mod tracing;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use retake_dedup::input::{self, Kind};
use retake_dedup::{Baseline, Bucket, Listing, Page};
use retake_log::Bytes;

use super::fuzz::{duration, every_core};
use super::target::Target;
use crate::Status;
use crate::terminal::{self, counted, harmless};

const SKIPS_SHOWN: usize = 20;
/// For all buckets of a page together.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// Files and folders of reports; `-`, or none, is standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A binary that names unsymbolised frames, or that core files are of; may be repeated
    #[arg(long, value_name = "PATH")]
    program: Vec<PathBuf>,
    /// Also drop frames whose function, file or module matches, as in 'xmalloc*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// Mark buckets new, known or gone against an earlier --json, and exit 1 only for new ones
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Say under each bucket which frames made it, and why it has its severity
    #[arg(long, short = 'v')]
    explain: bool,
    /// Show the stacks of two buckets side by side
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with = "json")]
    diff: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write SARIF 2.1.0; `-` is standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    sarif: Option<PathBuf>,
    /// When running inputs: how many at once
    #[arg(short, long, value_name = "N", default_value_t = every_core())]
    jobs: std::num::NonZeroUsize,
    /// When running inputs: a longer run is a hang
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10s")]
    timeout: Duration,
    /// When running inputs: do not trace them for their causes, which takes about half a second each
    #[arg(long, requires = "command")]
    by_stack: bool,
    /// When running inputs: then open this bucket in the debugger, by its id or one of its files
    #[arg(long, value_name = "BUCKET", requires = "command", conflicts_with = "json")]
    debug: Option<String>,
    /// Run this on each file, with @@ for its path or else on standard input
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn print(arguments: &Arguments, outcome: &Listing) -> anyhow::Result<()> {
    let lines = match &arguments.diff[..] {
        [left, right] => outcome.side_by_side([left, right])?,
        _ if arguments.json || arguments.sarif.as_deref().is_some_and(is_dash) => Vec::new(),
        _ => Some(outcome.table(arguments.explain)).filter(|lines| lines.len() > 1).unwrap_or_default(),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match &arguments.sarif {
        _ if arguments.json => outcome.write_json(&mut out),
        Some(path) if is_dash(path) => outcome.write_sarif(&mut out),
        _ => lines.iter().try_for_each(|line| writeln!(out, "{}", harmless(&line.replace('\n', "\\n")))),
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(anyhow!("cannot write the result: {error}")),
        _ => Ok(()),
    }
}

/// A bucket's best input.
fn input_of(arguments: &Arguments, bucket: &Bucket) -> PathBuf {
    let input = input::walk(&arguments.paths, Kind::Inputs)
        .into_iter()
        .find(|entry| entry.name.to_string_lossy() == *bucket.representative);
    input.and_then(|entry| entry.file.ok()).unwrap_or_else(|| (*bucket.representative).into())
}

/// The command on that.
fn target_of(arguments: &Arguments, bucket: &Bucket) -> Target {
    let input = input_of(arguments, bucket);
    let fill = |word: &OsString| {
        let mut word = Bytes::of(word);
        word.replace(b"@@", &Bytes::of(&input).0);
        OsString::from(word.path())
    };
    let mut target = Target::default();
    target.command = arguments.command.iter().map(fill).collect();
    target.stdin = Some(if target.command == arguments.command { input } else { "/dev/null".into() });
    target.timeout = Some(arguments.timeout).filter(|_| bucket.report.kind == retake_dedup::Report::HANG);
    target
}

/// The one in a finding's folder, or a new one if the inputs are run.
fn explanation(arguments: &Arguments, bucket: &Bucket, deadline: Instant) -> Option<String> {
    if arguments.command.is_empty() {
        return std::fs::read_to_string(Path::new(&*bucket.representative).join(input::EXPLANATION_FILE)).ok();
    }
    let hangs_after = Some(arguments.timeout).filter(|_| bucket.report.kind == retake_dedup::Report::HANG);
    let time_left = deadline.checked_duration_since(Instant::now())?;
    tracing::explanation(&arguments.command, &input_of(arguments, bucket), hangs_after, time_left)
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    ensure!(!(arguments.json && arguments.sarif.as_deref().is_some_and(is_dash)), "with --json, give --sarif a file");
    let baseline = arguments.baseline.as_deref().map(Baseline::read).transpose()?;
    let grouping = collect::collect(arguments)?.finish();
    let outcome = Listing { comparison: baseline.map(|baseline| baseline.compare(&grouping)), grouping };
    print(arguments, &outcome)?;
    let buckets = &outcome.grouping.buckets;
    let skipped = &outcome.grouping.skipped;
    skipped
        .iter()
        .take(SKIPS_SHOWN)
        .for_each(|skipped| terminal::status("Skipped", &format!("{}: {}", skipped.path, skipped.reason)));
    if skipped.len() > SKIPS_SHOWN {
        terminal::status("Skipped", &format!("{} more, which --json lists", skipped.len() - SKIPS_SHOWN));
    }
    if let Some(path) = &arguments.html {
        let deadline = Instant::now() + TIME_TO_EXPLAIN;
        let texts_of = &|bucket: &Bucket| {
            Vec::from_iter(explanation(arguments, bucket, deadline).map(|text| ("explanation", text)))
        };
        let page =
            Page { title: "Crash buckets", opening: outcome.html_counts(), texts_of, closing: Default::default() };
        terminal::save(path, outcome.html(&page).as_bytes())?;
    }
    if let Some(path) = arguments.sarif.as_deref().filter(|path| !is_dash(path)) {
        let mut sarif = Vec::new();
        outcome.write_sarif(&mut sarif)?;
        terminal::save(path, &sarif)?;
    }
    ensure!(
        !buckets.is_empty() || !arguments.command.is_empty() || skipped.iter().all(|skipped| skipped.path == "-"),
        "none of the files holds a report; to run them as inputs, end the command with `-- PROGRAM @@`"
    );
    let reports = buckets.iter().map(|bucket| bucket.reports).sum();
    terminal::status(
        "Finished",
        &format!("{} in {}", counted(reports, "report"), counted(buckets.len() as u64, "bucket")),
    );
    match &arguments.debug {
        Some(name) => _ = super::debug::run(&target_of(arguments, outcome.bucket(name)?))?,
        None if !arguments.command.is_empty() && !buckets.is_empty() => {
            terminal::status("Next", "`--debug BUCKET` opens one in the debugger")
        }
        None => {}
    }
    Ok(if outcome.has_news() { Status::Found } else { Status::NothingFound })
}
