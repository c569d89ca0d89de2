//! The options of `retake fuzz`, and what they mean for a campaign.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use retake_contract::config::{Config, dictionary};
use retake_fuzz::{LEARNT_TOKENS, Options, gather_targets, read_inputs};
use retake_log::{Bytes, Check, Entry, Start, Until};
use retake_process::call::Isolation;
use retake_process::intercept::Selection;
use retake_process::launch::{Input, Launch, Purpose, Setting};
use retake_program::HARNESS_ENTRY;
use retake_replay::project_root;

use super::harness::Harness;

const CONFIG: &str = "retake.toml";
/// The longest input of a harness, unless its corpus has a longer one.
const HARNESS_BYTES: usize = 64 << 10;

/// What `learn` takes too.
#[derive(Clone, clap::Args)]
pub struct Common {
    /// The folder for the corpus and the findings; a run resumes from it
    #[arg(short, long, value_name = "DIR", default_value = "retake-out")]
    pub out: PathBuf,
    /// Stop after this long, such as 30s or 10m [default: at Ctrl-C; for learn, 45s]
    #[arg(long, value_parser = duration)]
    pub time: Option<Duration>,
    /// Stop after this many mutated calls
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// With --runs, one job and an empty output folder, one seed gives one result [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many calls run at once [default: one for each core; with both --seed and --runs, 1]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// A call that takes longer is a hang
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    pub timeout: Duration,
    /// How calls are kept apart
    #[arg(long, value_enum, default_value_t = IsolationName::Rewind)]
    isolation: IsolationName,
    /// Print one JSON object at the end
    #[arg(long)]
    pub json: bool,
    /// The program and its arguments. @@ stands for the input's file, @tmp@ for a scratch folder
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, clap::Parser)]
pub struct Arguments {
    /// A function to fuzz, or a pattern such as 'json_*'; may be repeated
    #[arg(short, long, value_name = "NAME")]
    function: Vec<String>,
    /// Fuzz internal functions too, for leads [default: every public function that the program calls]
    #[arg(long)]
    all: bool,
    /// With --all or a pattern, leave internal functions out
    #[arg(long)]
    public: bool,
    /// Mutate the program's input, starting from this file or the files in this folder; may be repeated
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "")]
    #[arg(conflicts_with_all = ["function", "all", "faults", "faults_in", "break_contracts"])]
    input: Vec<OsString>,
    /// Make allocations and other calls of the C library fail
    #[arg(long)]
    faults: bool,
    /// Force this shared library's own error exits; may be repeated
    #[arg(long, value_name = "LIB")]
    faults_in: Vec<String>,
    /// Also report memory that an edited call leaks
    #[arg(long)]
    leaks: bool,
    /// Do not look for this kind of error; may be repeated
    #[arg(long, value_enum, value_name = "KIND")]
    ignore: Vec<CheckName>,
    /// Aim at FILE:LINE, or at the lines of a sanitizer report or a diff in this file; may be repeated
    #[arg(long, value_name = "FILE:LINE")]
    target: Vec<String>,
    /// Aim at the lines that differ from this git revision
    #[arg(long, value_name = "REV")]
    target_diff: Option<String>,
    /// How far each mutated call runs [default: on through the test, where that may pay]
    #[arg(long, value_enum)]
    until: Option<UntilName>,
    /// Do not ask z3 for edits when coverage stalls
    #[arg(long)]
    no_solver: bool,
    /// Stop at the first finding
    #[arg(long)]
    pub stop_on_finding: bool,
    /// Report assumptions as findings, and also pass NULL or a length beyond its buffer
    #[arg(long)]
    pub break_contracts: bool,
    /// Do share K of N of the work, for N runs on other machines
    #[arg(long, value_name = "K/N", value_parser = shard, default_value = "1/1")]
    shard: (usize, usize),
    /// Add the tokens of a dictionary in AFL's format; may be repeated
    #[arg(long, value_name = "FILE")]
    dict: Vec<PathBuf>,
    /// Steer functions by this file [default: retake.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write the inferred contracts to this new file, as a start for retake.toml
    #[arg(long, value_name = "FILE")]
    pub write_config: Option<PathBuf>,
    /// At the end, write the corpus and the crashes of a harness or of --input to this folder as plain files
    #[arg(long, value_name = "DIR")]
    pub write_inputs: Option<PathBuf>,
    /// Record this environment variable in logs; may be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IsolationName {
    /// Put changed pages back after each call
    Rewind,
    /// Run each call in a process of its own, which is far slower
    Fork,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum CheckName {
    /// A path or a result that depends on memory which nothing has written
    Uninitialised,
    /// An index outside its array that AddressSanitizer cannot see
    Bounds,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum UntilName {
    /// To the function's return
    Return,
    /// On through its caller, to catch damage that shows later
    Exit,
}

/// A bare number means seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(1 << 32);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|duration| !duration.is_zero());
    duration
        .map(|duration| duration.min(LONGEST))
        .ok_or_else(|| "give a time above zero, such as 500ms, 30s or 10m".to_owned())
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text
        .split_once('/')
        .and_then(|(share, shares)| Some((share.parse::<u16>().ok()?.checked_sub(1)?, shares.parse().ok()?)));
    numbers
        .filter(|(share, shares)| share < shares)
        .map(|(share, shares)| (share.into(), shares.into()))
        .ok_or_else(|| "give K/N with K from 1 to N, such as 2/4".into())
}

pub fn every_core() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

pub fn read_config(named: Option<&Path>) -> anyhow::Result<Config> {
    Ok(named
        .or(Some(Path::new(CONFIG)).filter(|path| path.exists()))
        .map(Config::read)
        .transpose()?
        .unwrap_or_default())
}

impl Common {
    fn isolation(&self) -> Isolation {
        match self.isolation {
            IsolationName::Rewind => Isolation::Rewind,
            IsolationName::Fork => Isolation::Fork,
        }
    }

    /// With everything that is not common at its default.
    pub fn options(&self, selection: Selection) -> Options {
        /// Each job holds some descriptors for each call.
        const MOST_JOBS: usize = 256;
        let is_exact = self.seed.is_some() && self.runs.is_some();
        Options {
            selection,
            out: self.out.clone(),
            seed: self.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000),
            jobs: self.jobs.unwrap_or(if is_exact { NonZeroUsize::MIN } else { every_core() }).get().min(MOST_JOBS),
            runs: self.runs,
            time: self.time,
            timeout: self.timeout,
            isolation: self.isolation(),
            stop_on_finding: false,
            break_contracts: false,
            only_public: false,
            solves: false,
            shard: (0, 1),
            config: Config::default(),
            inputs: Vec::new(),
            targets: Vec::new(),
        }
    }

    pub fn launch(&self, input_name: Option<String>, setting: Setting) -> anyhow::Result<Launch> {
        let bytes = |text: OsString| Bytes(text.into_vec());
        let command = self.command.iter().cloned().map(bytes).collect();
        let here = std::env::current_dir()?;
        let input = if input_name.is_some() { Input::Recorded(Vec::new()) } else { Input::Inherited };
        Ok(Launch {
            start: Start { command, folder: Bytes::of(&here), input_name, ..Start::default() },
            root: project_root(&here),
            input,
            purpose: Purpose::Fuzz,
            setting,
        })
    }
}

impl Arguments {
    fn selection(&self) -> Selection {
        let has_faults = self.faults || !self.faults_in.is_empty();
        let is_main_alone = self.function.iter().all(|function| function == Entry::MAIN);
        let selection = match &self.function[..] {
            _ if self.all => Selection::new(&[&self.function[..], &["*".into()]].concat()),
            _ if !self.input.is_empty() || (has_faults && is_main_alone) => Selection::of_program(),
            [] => Selection::new(&["*".into()]),
            functions => Selection::new(functions),
        };
        selection.shared_out(self.shard.0, self.shard.1)
    }

    pub fn plan(&self) -> anyhow::Result<(Launch, Options)> {
        let names_nothing = self.function.is_empty() && !self.all && self.input.is_empty();
        let Some(harness) = names_nothing.then(|| Harness::of(&self.common.command)).flatten() else {
            ensure!(
                self.write_inputs.is_none() || !self.input.is_empty(),
                "--write-inputs needs a harness, or --input"
            );
            return self.plan_as_given();
        };
        let (mut launch, mut options) = Self {
            function: vec![HARNESS_ENTRY.into()],
            until: Some(UntilName::Return),
            dict: self.dict.iter().cloned().chain(harness.option("-dict=").map(PathBuf::from)).collect(),
            ..self.clone()
        }
        .plan_as_given()?;
        launch.start.command = harness.command.iter().map(Bytes::of).collect();
        launch.input = Input::Recorded(Vec::new());
        options.selection.scouts = false;
        options.inputs = read_inputs(harness.corpora.clone(), &options.out)?.1;
        let longest = options.inputs.iter().map(Vec::len).max().unwrap_or(0);
        let asked = harness.option("-max_len=").and_then(|number| number.parse().ok()).filter(|&bytes| bytes > 0);
        let most_bytes = asked.unwrap_or(longest.max(HARNESS_BYTES));
        options.inputs.iter_mut().for_each(|input| input.truncate(most_bytes));
        options.config.fix_harness(most_bytes);
        Ok((launch, options))
    }

    fn plan_as_given(&self) -> anyhow::Result<(Launch, Options)> {
        let common = &self.common;
        let mut config = read_config(self.config.as_deref())?;
        ensure!(
            !self.write_config.as_ref().is_some_and(|path| path.exists()),
            "--write-config names a file that exists; choose a new name"
        );
        let roots = self.input.iter().filter(|path| !path.is_empty()).map(PathBuf::from).collect();
        let seeds = (!self.input.is_empty()).then(|| read_inputs(roots, &common.out)).transpose()?;
        let learnt = Some(common.out.join(LEARNT_TOKENS)).filter(|path| seeds.is_some() && path.exists());
        for path in self.dict.iter().chain(&learnt) {
            config.add_tokens(&dictionary::read(path)?);
        }
        let targets = gather_targets(&self.target, self.target_diff.as_deref(), &config.project.targets)?;
        let mut selection = self.selection();
        let project = &config.project;
        (selection.sides.library, selection.sides.callers, selection.skipped) =
            (project.library.clone(), project.callers.clone(), project.skip.clone());
        (selection.watches_others, selection.scouts) = (!selection.whole_program, true);
        let mut hooks = config.hooks();
        hooks.retain(|function, _| selection.matches(function));
        let until = if self.until == Some(UntilName::Exit) { Until::Exit } else { Until::Return };
        // At the end of a whole program that has had faults, the hooks of those know every block.
        let finds_leaks = self.leaks && self.faults && selection.whole_program;
        let checks = [
            (Check::Bounds, !self.ignore.contains(&CheckName::Bounds)),
            (Check::Uninitialised, !self.ignore.contains(&CheckName::Uninitialised)),
            (Check::Leaks, self.leaks && !finds_leaks),
        ];
        let setting = Setting {
            until,
            keeps_hooks: self.until != Some(UntilName::Return) && !selection.whole_program,
            fails_calls: self.faults,
            exits_in: self.faults_in.clone(),
            only_exits: None,
            finds_leaks,
            checks: checks.into_iter().filter(|(_, is_on)| *is_on).map(|(check, _)| check).collect(),
            hooks,
            ..Setting::default()
        };
        let (input_name, inputs) = seeds.unzip();
        let mut launch = common.launch(input_name, setting)?;
        for name in
            self.env.iter().chain(config.project.environment.iter().filter(|name| std::env::var_os(name).is_some()))
        {
            let value = std::env::var_os(name).with_context(|| format!("--env names {name}, which is not set"))?;
            launch.start.environment.insert(name.clone(), Bytes(value.into_vec()));
        }
        let options = Options {
            stop_on_finding: self.stop_on_finding,
            break_contracts: self.break_contracts,
            solves: !self.no_solver,
            only_public: self.public || (self.function.is_empty() && !self.all && targets.is_empty()),
            shard: self.shard,
            inputs: inputs.unwrap_or_default(),
            config,
            targets,
            ..common.options(selection)
        };
        Ok((launch, options))
    }
}
