//! `retake cov`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use retake_log::Log;
use retake_replay::{Branch, Counts, Coverage, Gain, OutputFolder, ReplayOptions};
use serde_json::json;

use crate::Status;
use crate::interrupt::Interrupt;
use crate::terminal::{self, counted, harmless, quoted};

/// An output folder, whose logs are run again.
#[derive(clap::Args)]
#[group(skip)]
pub struct Folder {
    /// An output folder
    #[arg(value_name = "DIR", default_value = "retake-out")]
    pub path: PathBuf,
    /// Run this program in place of the logs', such as a build with -O0
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

impl Folder {
    pub fn options(&self) -> ReplayOptions {
        ReplayOptions { program: self.program.clone(), ..ReplayOptions::default() }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// Write the lcov tracefile here [default: DIR/coverage.info]
    #[arg(long, value_name = "FILE")]
    lcov: Option<PathBuf>,
    /// Write the page here [default: DIR/coverage.html]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

const MOST_BRANCHES: usize = 10;

fn print_functions(coverage: &Coverage) {
    let (mut fuzzed, others): (Vec<_>, Vec<_>) = coverage.functions.iter().partition(|(_, gain)| gain.logs > 0);
    fuzzed.sort_by_key(|(_, gain)| std::cmp::Reverse(gain.lines));
    terminal::print("   LOGS  +FUZZING  FUNCTION");
    for (name, gain) in fuzzed {
        terminal::print(&harmless(&format!("{:>7}  {:>8}  {name}", gain.logs, gain.lines)));
    }
    if !others.is_empty() {
        let names: Vec<_> = others.into_iter().map(|(name, _)| name.as_str()).collect();
        terminal::print(&harmless(&format!("      not fuzzed:  {}", names.join(", "))));
    }
    terminal::print("");
}

fn print_branches(coverage: &Coverage, here: &Path) {
    let branches = coverage.branches();
    if branches.is_empty() {
        return;
    }
    terminal::print("UNREACHED  BEHIND THE BRANCH AT");
    for Branch { file, line, function, unreached } in branches.into_iter().take(MOST_BRANCHES) {
        let file = file.strip_prefix(here).unwrap_or(file).display();
        terminal::print(&harmless(&format!("{unreached:>9}  {file}:{line}, in {function}")));
    }
    terminal::print("");
}

/// That of an output folder's corpus.
pub fn measure(folder: &Folder, interrupt: &Interrupt) -> anyhow::Result<Coverage> {
    let corpus = OutputFolder::at(&folder.path)
        .corpus_paths()
        .iter()
        .filter_map(|path| Log::read(path).inspect_err(|error| terminal::warning(&error.to_string())).ok())
        .collect::<Vec<_>>();
    ensure!(!corpus.is_empty(), "{} has no corpus; name the output folder of `retake fuzz`", quoted(&folder.path));
    let count = corpus.len();
    let coverage = Coverage::measure(corpus, &folder.options(), &mut || !interrupt.has_come())?;
    ensure!(!coverage.files.is_empty(), "the program has no line numbers; build it with `retake cc`, or add -g");
    ensure!(coverage.unused_logs < count, "no log of the corpus fits the program any more; fuzz it again");
    if coverage.unused_logs > 0 {
        terminal::warning(&format!(
            "{} of {count} no longer fit the program; `retake fuzz` brings the corpus up to date",
            counted(coverage.unused_logs as u64, "log")
        ));
    }
    Ok(coverage)
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let coverage = measure(&arguments.folder, &Interrupt::watch()?)?;
    if arguments.json {
        let entry = |counts: Counts| {
            json!({
                "lines": counts.lines,
                "reached": counts.reached(),
                "only_by_fuzzing": counts.only_by_fuzzing,
            })
        };
        let files: serde_json::Map<_, _> =
            coverage.counts().map(|(path, counts)| (path.to_string_lossy().into_owned(), entry(counts))).collect();
        let function =
            |(name, gain): (&String, &Gain)| json!({"name": name, "logs": gain.logs, "only_by_fuzzing": gain.lines});
        let branch = |branch: &Branch| json!({"at": format!("{}:{}", branch.file.display(), branch.line), "function": branch.function, "unreached": branch.unreached});
        let functions: Vec<_> = coverage.functions.iter().map(function).collect();
        let branches: Vec<_> = coverage.branches().iter().take(MOST_BRANCHES).map(branch).collect();
        terminal::print(
            &json!({"total": entry(coverage.total()), "files": files, "functions": functions, "branches": branches})
                .to_string(),
        );
    } else {
        let here = std::env::current_dir()?;
        print_functions(&coverage);
        print_branches(&coverage, &here);
        terminal::print("  LINES  OWN RUN  +FUZZING  REACHED  FILE");
        for (path, counts) in coverage.counts().chain([(Path::new("total"), coverage.total())]) {
            let file = path.strip_prefix(&here).unwrap_or(path).display();
            terminal::print(&harmless(&format!(
                "{:>7}  {:>7}  {:>8}  {:>6.1}%  {file}",
                counts.lines,
                counts.by_program,
                counts.only_by_fuzzing,
                counts.percent()
            )));
        }
    }
    for (given, name, contents) in
        [(&arguments.lcov, "coverage.info", coverage.lcov()), (&arguments.html, "coverage.html", coverage.html())]
    {
        let path = given.clone().unwrap_or_else(|| arguments.folder.path.join(name));
        terminal::save(&path, contents.as_bytes())?;
    }
    Ok(Status::NothingFound)
}
