//! `retake dedup`

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use retake_dedup::input::{self, Entry, Kind, Skip};
use retake_dedup::{Baseline, Bucket, Collector, Ignored, Listing, Page, Resolver};
use retake_log::Bytes;
use retake_process::remote::Modules;
use retake_program::Module;
use retake_replay::{read_core, try_inputs};

use super::fuzz::{duration, every_core};
use super::target::{Streams, Target};
use crate::Status;
use crate::terminal::{self, counted, harmless, quoted};

const SKIPS_SHOWN: usize = 20;
/// For all buckets of a page together.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(30);

/// Hands each report of one source to its argument, or says why there is none.
type ReadReports<'a> = &'a mut dyn FnMut(&mut dyn FnMut(retake_dedup::Report)) -> Result<(), String>;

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

fn collect(arguments: &Arguments) -> anyhow::Result<Collector> {
    let roots: Vec<_> = arguments.paths.iter().filter(|path| !is_dash(path)).cloned().collect();
    let runs = !arguments.command.is_empty();
    let reads_stdin = arguments.paths.is_empty() || roots.len() < arguments.paths.len();
    ensure!(!(reads_stdin && runs), "name the folder of inputs before `--`");
    ensure!(
        !arguments.paths.is_empty() || !io::stdin().is_terminal(),
        "name the files or folders of reports, or pipe one in"
    );
    for root in &roots {
        root.metadata().map_err(|cause| anyhow!("cannot read {}: {cause}", quoted(root)))?;
    }
    let programs = arguments.program.iter().map(|path| Module::open(path)).collect::<Result<_, _>>()?;
    let mut resolver = Resolver::new(programs, runs);
    let mut collector = Collector::new(Ignored(arguments.ignore.clone()));
    let (mut names, mut files) = (Vec::new(), Vec::new());
    let outputs: Vec<_> =
        [&arguments.html, &arguments.sarif].into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    for Entry { name, file } in input::walk(&roots, if runs { Kind::Inputs } else { Kind::Reports }) {
        match file {
            Ok(file)
                if outputs.iter().any(|output| {
                    output.file_name() == file.file_name() && file.canonicalize().is_ok_and(|file| file == *output)
                }) =>
            {
                let is_earlier_output = std::fs::read(&file)
                    .is_ok_and(|text| text.starts_with(b"<!DOCTYPE") || text.starts_with(b"{\"$schema\""));
                ensure!(is_earlier_output, "{} is one of the inputs; write to another file", quoted(&file));
            }
            Ok(file) => {
                names.push(Rc::<str>::from(name.to_string_lossy()));
                files.push(file);
            }
            Err(reason) => collector.skip(&name.to_string_lossy(), reason),
        }
    }

    let bar = ProgressBar::new(files.len() as u64).with_style(
        ProgressStyle::with_template("{prefix:>12.green.bold} [{bar:40}] {human_pos}/{human_len}, {eta} left")?
            .progress_chars("=> "),
    );
    bar.set_prefix(if runs { "Running" } else { "Reading" });
    let mut take = |name: &Rc<str>, read: ReadReports| {
        let outcome = read(&mut |mut report| {
            resolver.resolve(&mut report);
            collector.add(name, report);
        });
        outcome.unwrap_or_else(|reason| collector.skip(name, reason));
        bar.inc(1);
    };
    if runs {
        let done = |index: usize, tried: retake_replay::Tried| {
            take(&names[index], &mut |found| tried.clone().map(|reports| reports.into_iter().for_each(found)))
        };
        try_inputs(&arguments.command, &files, arguments.timeout, arguments.jobs.get(), done)
            .map_err(|error| anyhow!(error))?;
    } else {
        let modules = Modules::default();
        for (name, file) in names.iter().zip(&files) {
            take(name, &mut |found| match input::read_file(file, found) {
                Err(Skip::CoreFile) => {
                    read_core(file, &arguments.program, &modules).map(|reports| reports.into_iter().for_each(found))
                }
                other => other.map_err(|skip| skip.to_string()),
            });
        }
    }
    if reads_stdin {
        take(&"-".into(), &mut |found| input::read_stream(io::stdin().lock(), found).map_err(|skip| skip.to_string()));
    }
    bar.finish_and_clear();
    for program in &resolver.mismatched {
        terminal::warning(&format!(
            "{program} has another build id than some reports, whose frames stay unnamed; name the binary that crashed"
        ));
    }
    Ok(collector)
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

/// The command on a bucket's best input.
fn target_of(arguments: &Arguments, bucket: &Bucket) -> Target {
    let input = input::walk(&arguments.paths, Kind::Inputs)
        .into_iter()
        .find(|entry| entry.name.to_string_lossy() == *bucket.representative);
    let input = input.and_then(|entry| entry.file.ok()).unwrap_or_else(|| (*bucket.representative).into());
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
    let go_on = move || Instant::now() < deadline;
    let opened = go_on().then(|| target_of(arguments, bucket).open(Streams::Silenced, Rc::new(go_on)))?;
    Some(opened.ok()?.session.explain().ok()?.lines().join("\n"))
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    ensure!(!(arguments.json && arguments.sarif.as_deref().is_some_and(is_dash)), "with --json, give --sarif a file");
    let baseline = arguments.baseline.as_deref().map(Baseline::read).transpose()?;
    let grouping = collect(arguments)?.finish();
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
