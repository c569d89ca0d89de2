//! What `debug`, `gdb` and `serve` open: a log, or a command that they record.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use retake_debugger::{GoOn, Session};
use retake_log::{Bytes, Log, Start};
use retake_replay::{Recorded, ReplayOptions, WholeRun, logs_in};

use super::fuzz::duration;
use crate::terminal::{self, counted, quoted};

/// One log.
#[derive(clap::Args)]
#[group(skip)]
pub struct OneLog {
    /// A log file, a finding's folder, or an output folder
    pub log: PathBuf,
    /// Run this program in place of the log's, such as a build with -O0
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

impl OneLog {
    pub fn options(&self) -> ReplayOptions {
        ReplayOptions { program: self.program.clone(), ..ReplayOptions::default() }
    }

    pub fn only_log(&self) -> anyhow::Result<PathBuf> {
        only_log(&self.log)
    }
}

/// An output folder stands for its finding, if it has only one.
pub fn only_log(path: &Path) -> anyhow::Result<PathBuf> {
    match &logs_in(path)[..] {
        [log] => Ok(log.clone()),
        [] => bail!("{} holds no findings", quoted(path)),
        logs => bail!("{0} holds {1} findings; name one, or choose with `retake debug {0}`", quoted(path), logs.len()),
    }
}

/// A log, or a command.
#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Target {
    /// A log file, a finding's folder, or an output folder
    log: Option<PathBuf>,
    /// Run this program in place of the log's, such as a build with -O0
    #[arg(long, value_name = "PATH", requires = "log")]
    program: Option<PathBuf>,
    /// Give the command this file as standard input
    #[arg(long, value_name = "FILE", conflicts_with = "log")]
    pub stdin: Option<PathBuf>,
    /// The seed of the order in which the command's threads run [default: 0]
    #[arg(long, value_name = "SEED", conflicts_with = "log")]
    schedule: Option<u64>,
    /// Try up to N schedules until the command crashes, and save a log of that run
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1000", conflicts_with = "log")]
    try_schedules: Option<std::num::NonZeroU64>,
    /// Stop recording after this long, and take the command to hang [default: never, or 10s for each schedule]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "log")]
    pub timeout: Option<Duration>,
    /// With no log, the command to record
    #[arg(last = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

/// Whose the standard streams are.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Shared,
    /// The command gets no input, and its output goes to standard error.
    Retakes,
    /// Its output is dropped.
    Silenced,
}

/// A session, and whether its command has used up standard input.
pub struct Opened {
    pub session: Session,
    pub has_read_stdin: bool,
}

impl Target {
    pub fn of_log(path: &Path) -> Self {
        Self { log: Some(path.into()), ..Self::default() }
    }

    /// `None` for a command.
    pub fn log(&self) -> Option<OneLog> {
        Some(OneLog { log: self.log.clone()?, program: self.program.clone() })
    }

    /// For a debugger that takes no arguments of its own.
    pub fn refuse_both(&self) -> anyhow::Result<()> {
        ensure!(self.log.is_none() || self.command.is_empty(), "name a log or a command, not both");
        Ok(())
    }

    pub fn open(&self, streams: Streams, go_on: GoOn) -> anyhow::Result<Opened> {
        if let Some(log) = self.log() {
            return Ok(Opened {
                session: Session::open(&log.only_log()?, &log.options(), go_on)?,
                has_read_stdin: false,
            });
        }
        ensure!(
            !self.command.is_empty(),
            "name a log, or a command after `--`, as in `retake debug -- ./program input`"
        );
        let mut run = self.whole_run(streams)?;
        let (options, asked) = (ReplayOptions::default(), go_on.clone());
        let asked = Box::new(move || asked());
        let recorded = match self.try_schedules {
            Some(count) => run.try_schedules(count.get(), &options, asked)?,
            None => run.record(&options, asked)?,
        };
        let log = run.log(&recorded);
        if self.try_schedules.is_some() {
            save_schedule(&log, &recorded, run.schedule - self.schedule.unwrap_or(0) + 1)?;
        }
        let has_read_stdin = run.input.is_none() && !recorded.stdin.is_empty();
        Ok(Opened { session: Session::of(log, recorded, &options, go_on), has_read_stdin })
    }

    /// Opens it, and says what has been recorded.
    pub fn open_and_tell(&self, streams: Streams, go_on: GoOn) -> anyhow::Result<Opened> {
        let opened = self.open(streams, go_on)?;
        let session = &opened.session;
        terminal::status("Recorded", &format!("{}, which {}", session.log.call, session.ending()));
        session.notices.iter().for_each(|notice| terminal::warning(notice));
        Ok(opened)
    }

    fn whole_run(&self, streams: Streams) -> anyhow::Result<WholeRun> {
        const TIMEOUT_OF_A_SCHEDULE: Duration = Duration::from_secs(10);
        let is_repeated = self.try_schedules.is_some();
        let nothing = (streams == Streams::Retakes || is_repeated).then_some(Path::new("/dev/null"));
        let open = |path| File::open(path).map_err(|cause| anyhow!("cannot read {}: {cause}", quoted(path)));
        let errors = || std::io::stderr().as_fd().try_clone_to_owned().map(File::from);
        let command = self.command.iter().map(Bytes::of).collect();
        Ok(WholeRun {
            start: Start { command, folder: Bytes::of(std::env::current_dir()?), ..Start::default() },
            schedule: self.schedule.unwrap_or(0),
            timeout: self.timeout.or(is_repeated.then_some(TIMEOUT_OF_A_SCHEDULE)),
            input: self.stdin.as_deref().or(nothing).map(open).transpose()?,
            output: match streams {
                Streams::Shared => None,
                Streams::Retakes => Some(errors()?),
                Streams::Silenced => Some(File::options().write(true).open("/dev/null")?),
            },
        })
    }
}

/// It never writes over a file.
fn save_schedule(log: &Log, recorded: &Recorded, tried: u64) -> anyhow::Result<()> {
    let seed = log.schedule.unwrap_or(0);
    if recorded.outcome.crash().is_none() {
        let reason = if recorded.timeline.has_threads() { "" } else { ", and it starts no thread" };
        terminal::status("Tried", &format!("{} with no crash{reason}; this is the last", counted(tried, "schedule")));
        return Ok(());
    }
    let mut names =
        (0..).map(|copy| format!("schedule-{seed}{}.json", if copy == 0 { String::new() } else { format!("-{copy}") }));
    let name = names.find(|name| !Path::new(name).exists()).context("there is no free name")?;
    let written = File::create_new(&name).and_then(|mut file| file.write_all(&log.to_json()));
    written.map_err(|cause| anyhow!("cannot write {name}: {cause}; `--schedule {seed}` gives the same run"))?;
    terminal::status("Saved", &format!("{name}: with schedule {seed} the program {}", recorded.outcome.name()));
    Ok(())
}

/// Makes the terminal standard input again, if there is one.
pub fn return_to_terminal() {
    if let Ok(terminal) = File::options().read(true).write(true).open("/dev/tty") {
        _ = nix::unistd::dup2_stdin(terminal);
    }
}
