//! Makes the one call that a log describes, and collects what it leaves behind.

use std::collections::BTreeSet;
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::Pid;
use retake_agent::protocol::*;
use retake_log::{Check, How, Log};
use zerocopy::IntoBytes;

use super::transcript::Transcript;
use super::{Facts, park};
use crate::call::execute::supervise;
use crate::call::{Ending, Job, Limits, Snapshot};
use crate::intercept::{PausedCall, Told};
use crate::launch::Purpose;
use crate::launch::streams::MAX_OUTPUT_BYTES;
use crate::remote::areas::setup_field;
use crate::remote::stack::{Stack, frames_from};
use crate::remote::{Cause, Stop, memory_file};
use crate::{ApplyError, Error, Result};

/// A confined process with a log's edits ready to apply.
pub struct SingleCall {
    /// The process that makes it.
    pub snapshot: Snapshot,
    /// How far it may go.
    pub limits: Limits,
    /// Standard output and error, unless a tool has the terminal.
    pub output: Option<[File; 2]>,
    /// Where the first call of the run begins: the log's own, or one that is inserted before it.
    pub first_entry: u64,
    /// Whether the run is more than that call.
    pub has_other_calls: bool,
}

/// What has come of a single call.
pub struct Finished {
    /// How it has ended.
    pub ending: Ending,
    /// Where, if it has crashed or hung.
    pub stop: Option<Stop>,
    /// What confinement kept the call from doing first.
    pub refused: Option<String>,
    /// Whether that was only to use more memory than the limit, which any allocation may be refused.
    pub ran_out_of_memory: bool,
    /// The variables that the run has asked for, each with whether it was set.
    pub variables: Vec<(String, bool)>,
    /// What it has written to standard output and error.
    pub output: [Vec<u8>; 2],
    /// What the sanitizer has to say, with no names in its stacks.
    pub sanitizer_text: String,
}

fn tail(file: &File) -> Result<Vec<u8>> {
    let size = file.metadata()?.len();
    let mut bytes = vec![0; size.min(MAX_OUTPUT_BYTES as u64) as usize];
    let start = size - bytes.len() as u64;
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

impl SingleCall {
    /// Takes a snapshot, and stores the log's edits in it.
    pub fn prepare(call: PausedCall, log: &Log) -> Result<Self> {
        let single = Self::prepare_beside(&call, log)?;
        // The program must not go on to the real call: a replay ends with the edited one.
        if single.output.is_some() {
            call.abandon();
        }
        Ok(single)
    }

    /// The same, but the program is left waiting.
    pub fn prepare_beside(call: &PausedCall, log: &Log) -> Result<Self> {
        let job = Job::new(call.host.clone(), call.cache.clone())?;
        let (snapshot, output) = if matches!(call.host.purpose, Purpose::Under(_)) {
            (park::take_over(call, &job)?, None)
        } else {
            let output = [memory_file("retake-stdout", &[])?, memory_file("retake-stderr", &[])?];
            output.iter().try_for_each(|file| fcntl(file, FcntlArg::F_SETFL(OFlag::O_APPEND)).map(drop))?;
            let snapshot = park::copy(call, &job, output.each_ref().map(AsFd::as_fd))?;

            (snapshot, Some(output))
        };
        let limits = Limits::for_timeout(Duration::from_millis(log.timeout_ms), snapshot.counts_blocks);
        let inserted =
            log.call_edits().find(|edit| edit.how == How::Before).and_then(|edit| snapshot.callees.named(&edit.call));

        let own =
            if log.skips_own_call() { snapshot.space.agent_symbol("retake_call")? } else { snapshot.target.entry() };
        let first_entry = inserted.map_or(own, |hooked| hooked.entry);
        let call = Self { snapshot, limits, output, first_entry, has_other_calls: log.has_other_calls() };
        call.store(log)?;
        Ok(call)
    }

    /// Sends the edits through the socket and not through shared memory, so that a recorder sees them arrive.
    pub(crate) fn store(&self, log: &Log) -> Result<()> {
        let link = &self.snapshot.link;
        // A tool that watches has no use for the agent's hooks, and sees the caller go on to its end.
        let until = self.snapshot.setting().until;
        // The other checks make several runs, and a tool follows only one.
        let is_watched = matches!(self.snapshot.job.host.purpose, Purpose::Debug | Purpose::Under(_));
        let check = log.check.filter(|&check| check == Check::Bounds || !is_watched);
        let ops = self.snapshot.passed().lower(&Log { until, check, ..log.clone() }, self.snapshot.encoder())?;
        let field = |offset: usize| SHARED_ADDRESS + offset as u64;
        link.write(field(offset_of!(Shared, batch.ops)), &ops)?;
        link.write(field(offset_of!(Shared, batch.starts)) + 4, &(ops.len() as u32).to_le_bytes())?;
        link.write(field(offset_of!(Shared, batch.block_budget)), self.limits.blocks.as_bytes())?;
        link.write(field(offset_of!(Shared, batch.memory_budget)), self.limits.memory_bytes.as_bytes())?;
        link.write(field(offset_of!(Shared, batch.may_use_own_heap)), 1u64.as_bytes())?;
        link.write(field(offset_of!(Shared, batch.frame_limit)), (MAX_FRAMES as u64).as_bytes())
    }

    /// Makes the call, and waits for its end.
    pub fn run(&self, log: &Log, go_on: &mut dyn FnMut() -> bool) -> Result<Finished> {
        let Snapshot { link, job, space, .. } = &self.snapshot;
        let batch = &job.arena.shared().batch;
        // A person at a debugger takes as long as they like.
        let child = || Some(batch.child.load(Relaxed) as i32).filter(|&pid| pid > 0).map(Pid::from_raw);
        let running = || self.output.is_some().then(|| child().unwrap_or(link.pid));
        let visits = job.arena.note_visits(!log.leak.is_empty(), || {
            link.send(command::CALL, &[space.agent_symbol("retake_run_once")?])?;
            match supervise(link, batch, self.limits.wall, running, go_on) {
                Ok(_) | Err(Error::Gone(_)) => Ok(()),
                Err(error) => Err(error),
            }
        })?;
        let execution = job.arena.execution(0);
        let leak = visits.iter().find(|visit| visit.has_leaked && self.snapshot.stack_of(visit) == log.leak);
        let leak = leak.map(|visit| visit.as_leak(log.leak.len()));
        let mut stop = self.snapshot.stop(0).or(leak);
        let ending = match (execution.ending(), &stop, log.faults().next()) {
            (Ending::Misfit, ..) => return Err(ApplyError::Unreachable.into()),
            (Ending::Survived, None, Some(fault)) if execution.faults() == 0 => {
                return Err(ApplyError::FaultGone(fault.to_string()).into());
            }
            (Ending::Survived | Ending::Crashed, Some(_), _) => Ending::Crashed,
            (Ending::Crashed, None, _) => Ending::Survived,
            (ending, ..) => ending,
        };
        if let Some(stop) = stop.as_mut().filter(|_| !space.modules[0].module.is_dynamic) {
            let frames = frames_from(batch.stops[0].registers.get().map(Some), Stack::Live(link.memory()), None, space);
            stop.frames = frames.take(MAX_FRAMES).map(|frame| frame.address).collect();
        }
        let variables = self.snapshot.variables_read();
        let output = match &self.output {
            Some([stdout, stderr]) => [tail(stdout)?, tail(stderr)?],
            None => Default::default(),
        };
        let sanitizer_text = match stop.as_ref().map(|stop| &stop.cause) {
            Some(Cause::Asan(_)) => self.asan_report()?,
            Some(Cause::Ubsan) => self.ubsan_message().unwrap_or_default(),
            _ => String::new(),
        };
        _ = link.send(command::RESUME, &[]);
        Ok(Finished {
            ending,
            stop,
            refused: execution.refused(),
            ran_out_of_memory: execution.ran_out_of_memory(),
            variables,
            output,
            sanitizer_text,
        })
    }

    /// Runs it for a transcript. Returns the paths that it has looked up.
    pub fn transcribe(&self, transcript: &mut Transcript) -> Result<BTreeSet<PathBuf>> {
        let Snapshot { link, job, space, .. } = &self.snapshot;
        job.arena.note_paths(|| {
            link.send(command::CALL, &[space.agent_symbol("retake_run_once")?])?;
            while let Ok(Some(message @ Message { kind: event::ENTERED | event::LEFT, .. })) =
                link.receive(self.limits.wall)
            {
                let Facts { callees, sides, program, .. } = &*self.snapshot.facts;
                let (callees, sides, program) = (callees.clone(), sides.clone(), program.clone());
                transcript.hear(&Told {
                    link: link.try_clone()?,
                    message,
                    callees,
                    sides,
                    program,
                    cache: job.modules.clone(),
                })?;
            }
            Ok(())
        })
    }

    /// Lets ASan go on to print and exit. Starting from an empty file keeps the call's own words out of the report.
    fn asan_report(&self) -> Result<String> {
        let Some([_, stderr]) = &self.output else { return Ok(String::new()) };
        stderr.set_len(0)?;
        self.snapshot.link.send(command::RESUME, &[])?;
        _ = self.snapshot.link.receive(Duration::from_secs(10));
        Ok(String::from_utf8_lossy(&tail(stderr)?).into_owned())
    }

    /// In the form that UBSan prints: `file:line:column: runtime error: message`.
    fn ubsan_message(&self) -> Option<String> {
        let Snapshot { link, space, .. } = &self.snapshot;
        let slots: Vec<u64> = (0..6).map(|index| setup_field!(scratch) + 8 * index).collect();
        link.write(slots[0], &[0; 48]).ok()?;
        // A program that gcc built has this in two runtimes, and only the one that reported fills in the slots.
        let reporter = space.module_at(self.snapshot.job.arena.shared().batch.stops[0].frames[0].get())?;
        link.call(reporter.symbol("__ubsan_get_current_report_data")?, &slots).ok()?;
        let [_kind, message, file, line, column, _address]: [u64; 6] = link.memory().value(slots[0])?;
        let text = |address| link.memory().string(address, 1024);
        Some(format!("{}:{line}:{column}: runtime error: {}", text(file), text(message)))
    }
}
