//! `retake fuzz`

mod watcher;

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use retake_fuzz::{Campaign, Options};
use retake_log::{Bytes, Start};
use retake_process::{Input, Isolation, Launch, Purpose};
use retake_replay::{OutputFolder, ReplayOptions};
use watcher::Watcher;

use crate::{Status, terminal};

#[derive(clap::Parser)]
pub struct Arguments {
    /// The function to fuzz; may be repeated
    #[arg(short, long, value_name = "NAME", required = true)]
    function: Vec<String>,
    /// The folder for the corpus and the findings; a run resumes from it
    #[arg(short, long, value_name = "DIR", default_value = "retake-out")]
    out: PathBuf,
    /// Stop after this long, such as 30s or 10m [default: at Ctrl-C]
    #[arg(long, value_parser = duration)]
    time: Option<Duration>,
    /// Stop after this many mutated calls
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Stop at the first finding
    #[arg(long)]
    stop_on_finding: bool,
    /// With --runs and an empty output folder, one seed gives one result [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A call that takes longer is a hang
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    timeout: Duration,
    /// How calls are kept apart
    #[arg(long, value_enum, default_value_t = IsolationName::Rewind)]
    isolation: IsolationName,
    /// Also pass what the program never would, such as NULL or a length beyond its buffer
    #[arg(long)]
    break_contracts: bool,
    /// Record this environment variable in logs; may be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Print one JSON object at the end
    #[arg(long)]
    json: bool,
    /// The program that calls the function, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IsolationName {
    /// Put changed pages back after each call
    Rewind,
    /// Run each call in a process of its own, which is far slower
    Fork,
}

/// A bare number means seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "give a time above zero, such as 500ms, 30s or 10m".to_owned())
}

pub fn every_core() -> std::num::NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(std::num::NonZeroUsize::MIN)
}

fn start(arguments: &Arguments) -> anyhow::Result<Start> {
    let bytes = |text: OsString| Bytes(text.into_vec());
    let variable = |name: &String| {
        let value = std::env::var_os(name).ok_or_else(|| anyhow::anyhow!("--env names {name}, which is not set"))?;
        anyhow::Ok((name.clone(), bytes(value)))
    };
    Ok(Start {
        command: arguments.command.iter().cloned().map(bytes).collect(),
        folder: bytes(std::env::current_dir()?.into()),
        environment: arguments.env.iter().map(variable).collect::<Result<_, _>>()?,
        stdin: Bytes::default(),
    })
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let watcher = fuzz(arguments)?;
    watcher.print_next_step();
    if arguments.json {
        terminal::print(&watcher.to_json().to_string());
    }
    Ok(if watcher.first_finding().is_some() { Status::Found } else { Status::NothingFound })
}

pub fn fuzz(arguments: &Arguments) -> anyhow::Result<Watcher<'_>> {
    let mut functions = arguments.function.clone();
    functions.sort();
    functions.dedup();
    let options = Options {
        functions,
        seed: arguments.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000),
        runs: arguments.runs,
        timeout: arguments.timeout,
        isolation: match arguments.isolation {
            IsolationName::Rewind => Isolation::Rewind,
            IsolationName::Fork => Isolation::Fork,
        },
        break_contracts: arguments.break_contracts,
    };
    let launch = Launch { start: start(arguments)?, input: Input::Inherited, purpose: Purpose::Fuzz };
    let (folder, replaying) = (OutputFolder::open(&arguments.out)?, ReplayOptions::default());
    let earlier = folder.corpus().filter_map(|log| log.inspect_err(|error| terminal::warning(&error.to_string())).ok());
    let earlier = earlier.filter(|log| options.functions.contains(&log.call.function)).collect();
    let modules = replaying.modules.clone();
    let mut watcher = Watcher::new(arguments, options.seed, folder, replaying)?;
    watcher.check_earlier_findings(&launch.start, &options.functions)?;
    let progress = Campaign::run(&launch, &modules, &options, earlier, &mut watcher)?;
    watcher.finish(progress);
    Ok(watcher)
}
