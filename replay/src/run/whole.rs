//! Records a command as it really runs, and of its programs keeps the one that crashes.

use std::fs::File;
use std::io::Seek;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use retake_dedup::symbolize_text;
use retake_log::{Bytes, Log, Privacy, Sanitizer, Start, Stdin};
use retake_process::launch::find_program;
use retake_process::remote::stack::frames;
use retake_process::remote::{BadAccess, Cause, Stop, memory_file};
use retake_trace::step::End;
use retake_trace::timeline::Timeline;
use retake_trace::whole::{Plan, Recording, record};

use super::locate::{located, project_root};
use super::report::{own_report, resolve};
use super::{Crash, Doubt, Outcome, ReplayOptions, Replayed};
use crate::Error;

/// After a change to the program, a seed means another order of its threads. So a clean run is tried with this many.
const SCHEDULES_FOR_CLEAN: u64 = 200;
const MOST_FRAMES: usize = 256;

/// A command that is run whole.
pub struct WholeRun {
    /// As it runs here, with its folder absolute.
    pub start: Start,
    /// The seed of the order in which its threads run.
    pub schedule: u64,
    /// After this long, it counts as hung.
    pub timeout: Option<Duration>,
    /// Its standard input. `None` is retake's own.
    pub input: Option<File>,
    /// Where its standard output and error go. `None` is retake's own.
    pub output: Option<File>,
}

/// A run that can be debugged.
pub struct Recorded {
    /// It stands at its start.
    pub timeline: Timeline,
    /// How it ends.
    pub outcome: Outcome,
    /// The status with which a whole run has exited.
    pub status: Option<i32>,
    /// What a whole run has read from standard input.
    pub stdin: Vec<u8>,
    /// What the user should know of how it differs from the run that they meant.
    pub notices: Vec<String>,
}

fn nowhere() -> Result<File, Error> {
    Ok(File::options().read(true).write(true).open("/dev/null")?)
}

impl WholeRun {
    /// That of a log with a schedule. Its output is dropped.
    pub fn of_log(log: &Log, options: &ReplayOptions) -> Result<Self, Error> {
        let (log, _) = located(log, options.program.as_deref())?;
        let mut input = memory_file("retake-input", &log.stdin()?)?;
        input.rewind()?;
        Ok(Self {
            schedule: log.schedule.unwrap_or_default(),
            timeout: Some(Duration::from_millis(log.timeout_ms)),
            input: Some(input),
            output: Some(nowhere()?),
            start: log.start,
        })
    }

    /// Its log, with nothing private in it.
    pub fn log(&self, recorded: &Recorded) -> Log {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let privacy = Privacy::new(&project_root(self.start.folder.path()), std::env::vars_os(), |_| false);
        let mut start = privacy.conceal_start(&self.start);
        let (stdin, concealed) = privacy.conceal_stdin(recorded.stdin.clone());
        start.stdin = Stdin::Bytes(Bytes(stdin));
        start.concealed.extend(concealed);
        let timeout_ms = self.timeout.unwrap_or(DAY).as_millis().max(1) as u64;
        let mut log = Log { start, timeout_ms, schedule: Some(self.schedule), ..Log::default() };
        log.witness.crash = recorded.outcome.crash().map(Crash::needs);
        log
    }

    fn command(&self, is_quiet: bool) -> Result<Command, Error> {
        let (name, folder) = (self.start.command[0].path(), self.start.folder.path());
        let mut command = Command::new(find_program(name.as_os_str(), folder)?);
        command.arg0(name).args(self.start.command[1..].iter().map(Bytes::path)).current_dir(folder);
        command.envs(self.start.environment.iter().map(|(name, value)| (name, value.path())));
        // LeakSanitizer needs `ptrace` for itself.
        let theirs = self.start.environment.get("LSAN_OPTIONS").map(|value| value.path().into());
        let mut options = theirs.or_else(|| std::env::var_os("LSAN_OPTIONS")).unwrap_or_default();
        options.push(":detect_leaks=0");
        command.env("LSAN_OPTIONS", options);
        command.stdin(self.input.as_ref().map_or(Ok(Stdio::inherit()), |input| input.try_clone().map(Stdio::from))?);
        let output = if is_quiet { Some(nowhere()?) } else { self.output.as_ref().map(File::try_clone).transpose()? };
        if let Some(output) = output {
            command.stdout(output.try_clone()?).stderr(output);
        }
        Ok(command)
    }

    /// Standard input, and where it stands, if it can be read again.
    fn input_mark(&self) -> Option<(File, std::io::SeekFrom)> {
        let own = || std::io::stdin().as_fd().try_clone_to_owned().map(File::from);
        let mut input = self.input.as_ref().map_or_else(own, File::try_clone).ok()?;
        let offset = input.stream_position().ok()?;
        Some((input, std::io::SeekFrom::Start(offset)))
    }

    /// Which program will crash is only known afterwards, so if that is not the first, the command runs twice.
    fn recording(
        &self,
        options: &ReplayOptions,
        is_quiet: bool,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<(Recording, Vec<String>), Error> {
        let plan = Plan {
            schedule: self.schedule,
            modules: options.modules.clone(),
            timeout: self.timeout,
            ..Plan::default()
        };
        let mark = self.input_mark();
        let first = record(self.command(is_quiet)?, &plan, go_on)?.ok_or(Error::Interrupted)?;
        let Some(program) = first.crashed_elsewhere.clone() else { return Ok((first, Vec::new())) };
        mark.into_iter().try_for_each(|(mut input, offset)| input.seek(offset).map(drop))?;
        Ok(match record(self.command(true)?, &Plan { program, ..plan }, go_on)?.filter(Recording::has_crashed) {
            Some(second) => {
                (second, vec!["the command ran a second time, to record the process that had crashed".into()])
            }
            None => {
                (first, vec!["another process of the command crashed, but not when it ran again to be recorded".into()])
            }
        })
    }

    /// Runs it.
    pub fn record(&self, options: &ReplayOptions, mut go_on: Box<dyn FnMut() -> bool>) -> Result<Recorded, Error> {
        let (recording, notices) = self.recording(options, false, &mut go_on)?;
        self.open(recording, notices, go_on)
    }

    /// Runs it with one schedule after another, until it crashes or hangs, or `count` have been tried. The last stays.
    pub fn try_schedules(
        &mut self,
        count: u64,
        options: &ReplayOptions,
        mut go_on: Box<dyn FnMut() -> bool>,
    ) -> Result<Recorded, Error> {
        let last = self.schedule.saturating_add(count.saturating_sub(1));
        loop {
            let mark = self.input_mark();
            let (recording, notices) = self.recording(options, true, &mut go_on)?;
            let is_bad = recording.has_crashed() || recording.end == End::Hung;
            if is_bad || self.schedule == last || !recording.has_threads() || !go_on() {
                return self.open(recording, notices, go_on);
            }
            mark.into_iter().try_for_each(|(mut input, offset)| input.seek(offset).map(drop))?;
            self.schedule += 1;
        }
    }

    fn open(
        &self,
        mut recording: Recording,
        notices: Vec<String>,
        go_on: Box<dyn FnMut() -> bool>,
    ) -> Result<Recorded, Error> {
        let (has_crashed, status) = (recording.has_crashed(), recording.status);
        let (stdin, stderr) = (std::mem::take(&mut recording.stdin), std::mem::take(&mut recording.stderr));
        let mut timeline = Timeline::of(recording, go_on)?;
        let outcome = match *timeline.end() == End::Hung {
            true => self.describe(&mut timeline, &stderr)?.map(Outcome::Hung),
            false if has_crashed => self.describe(&mut timeline, &stderr)?.map(Outcome::Crashed),
            false => None,
        };
        Ok(Recorded { timeline, outcome: outcome.unwrap_or(Outcome::Clean), status, stdin, notices })
    }

    fn describe(&self, timeline: &mut Timeline, stderr: &[u8]) -> Result<Option<Box<Crash>>, Error> {
        let space = timeline.space();
        if *timeline.end() == End::Sanitizer {
            let text = console::strip_ansi_codes(&String::from_utf8_lossy(stderr)).into_owned();
            let sign = ["==ERROR: ", "==WARNING: ", ": runtime error: "].into_iter().find_map(|sign| text.rfind(sign));
            let start = sign.map(|sign| text[..sign].rfind('\n').map_or(0, |end| end + 1));
            let report = start.map(|start| symbolize_text(&text[start..], |address| resolve(&space, address, false)));
            if let Some(crash) = report.and_then(Crash::from_text) {
                return Ok(Some(Box::new(crash)));
            }
        }
        timeline.seek(timeline.length())?;
        let cause = match (timeline.end(), timeline.signal()) {
            (End::Hung, _) => Cause::OutOfTime,
            (End::Signal { .. }, Some(signal)) => timeline.tracee().cause_of(signal)?,
            _ => Cause::Asan(Box::new(BadAccess { kind: "unknown-crash".into(), ..BadAccess::default() })),
        };
        let frames = frames(timeline.tracee(), &space).take(MOST_FRAMES).map(|frame| frame.address).collect();
        timeline.seek(0)?;
        let timeout_ms = self.timeout.unwrap_or_default().as_millis() as u64;
        Ok(Crash::from_text(own_report(&Stop { cause, frames }, "", stderr, &space, timeout_ms)).map(Box::new))
    }
}

/// Replays a log that has a schedule.
pub(super) fn replay(log: &Log, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Replayed, Error> {
    let mut run = WholeRun::of_log(log, options)?;
    let mut recorded = run.try_schedules(1, options, Box::new(|| true))?;
    let mut others = 1..SCHEDULES_FOR_CLEAN;
    while recorded.outcome.crash().is_none() && recorded.timeline.has_threads() && others.next().is_some() {
        if !go_on() {
            return Err(Error::Interrupted);
        }
        run = WholeRun { schedule: run.schedule.wrapping_add(1), ..WholeRun::of_log(log, options)? };
        recorded = run.try_schedules(1, options, Box::new(|| true))?;
    }
    let needed = log.witness.crash.as_ref().and_then(|needs| needs.sanitizer);
    let doubt = match recorded.timeline.end() {
        _ if recorded.outcome.crash().is_some() => None,
        End::Cut(reason) => Some(Doubt::Cut(reason)),
        _ => needed
            .filter(|&needed| needed == Sanitizer::Address && !recorded.timeline.space().has_asan())
            .map(Doubt::NoSanitizer),
    };
    Ok(Replayed { outcome: recorded.outcome, doubt, ..Replayed::default() })
}
