//! Runs a whole program once, confined, on one input file.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use retake_process::confine::whole_program::confine_command;
use retake_process::launch::{Group, INPUT_PLACEHOLDER, OutputTail, find_program};
use retake_process::remote::stack::frames;
use retake_process::remote::{AddressSpace, Cause, Modules, Stop, Traced};
use retake_process::{Error, Result};

/// How a trial has ended.
pub enum TrialEnd {
    /// With this status.
    Exited(i32),
    /// With where it was, if it was traced.
    Killed(Signal, Option<(Stop, AddressSpace)>),
    /// It was still running at its timeout. With where, if it was traced.
    TimedOut(Option<(Stop, AddressSpace)>),
}

/// One run of a whole program.
pub struct Trial {
    /// How it has ended.
    pub end: TrialEnd,
    /// The end of its standard error.
    pub stderr: Vec<u8>,
}

/// `@@` in the arguments stands for the input; without it, the input is standard input. With `modules`, it finds out
/// where a program stops that has no sanitizer to say so.
pub fn run_trial(words: &[OsString], input: &Path, timeout: Duration, modules: Option<&Modules>) -> Result<Trial> {
    let program = find_program(&words[0], Path::new("."))?;
    let group = Group::new()?;
    // A sanitizer reports by itself, and LeakSanitizer cannot work under `ptrace`.
    let is_sanitized = |module: std::rc::Rc<retake_program::Module>| {
        let names =
            module.section(".dynstr").map(|(_, names)| String::from_utf8_lossy(names).into_owned()).unwrap_or_default();
        names.contains("san.so") || names.contains("__sanitizer_") || names.contains("__asan_")
    };
    let tracer = modules.filter(|modules| modules.open(&program).is_ok_and(|module| !is_sanitized(module)));
    let named = std::path::absolute(input)?.display().to_string();
    let has_placeholder = |word: &OsString| word.to_string_lossy().contains(INPUT_PLACEHOLDER);
    let fill = |word: &OsString| {
        if has_placeholder(word) {
            word.to_string_lossy().replace(INPUT_PLACEHOLDER, &named).into()
        } else {
            word.clone()
        }
    };
    let (tail, stderr) = OutputTail::new()?;
    let mut command = Command::new(&program);
    command
        .args(words[1..].iter().map(fill))
        .env("TMPDIR", group.scratch())
        .process_group(group.id().as_raw())
        .stdout(Stdio::null())
        .stderr(stderr);
    command.stdin(if words.iter().any(has_placeholder) { Stdio::null() } else { File::open(input)?.into() });
    for variable in ["ASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"] {
        let own = if variable == "UBSAN_OPTIONS" { "print_stacktrace=1:" } else { "" };
        let users = std::env::var(variable).unwrap_or_default();
        command.env(
            variable,
            format!("handle_abort=1:handle_sigill=1:handle_sigtrap=1:{own}{users}:symbolize=0:log_path=stderr"),
        );
    }
    confine_command(&mut command, &group.scratch(), tracer.is_some())?;
    let child = command.spawn().map_err(|cause| Error::CannotStart { program, cause })?;
    let end = supervise(Pid::from_raw(child.id() as i32), timeout, tracer)?;
    Ok(Trial { end, stderr: tail.contents() })
}

fn supervise(pid: Pid, timeout: Duration, tracer: Option<&Modules>) -> Result<TrialEnd> {
    /// For the report of where it hangs.
    const GRACE: Duration = Duration::from_secs(2);
    let started = Instant::now();
    let mut is_overdue = false;
    let mut last_stop = None;
    loop {
        match waitpid(pid, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(..) | WaitStatus::Signaled(..) if is_overdue => {
                return Ok(TrialEnd::TimedOut(last_stop));
            }
            WaitStatus::Exited(_, status) => return Ok(TrialEnd::Exited(status)),
            WaitStatus::Signaled(_, signal, _) => return Ok(TrialEnd::Killed(signal, last_stop)),
            // `exec` stops a traced process with a SIGTRAP that the kernel did not raise for an instruction.
            WaitStatus::Stopped(_, Signal::SIGTRAP) if ptrace::getsiginfo(pid)?.si_code == libc::SI_USER => {
                ptrace::cont(pid, None)?
            }
            WaitStatus::Stopped(_, signal) => {
                last_stop = tracer.and_then(|modules| look(pid, is_overdue, modules).ok());
                ptrace::cont(pid, signal)?;
            }
            _ if started.elapsed() > timeout + GRACE => return Ok(TrialEnd::TimedOut(last_stop)),
            _ if started.elapsed() > timeout && !std::mem::replace(&mut is_overdue, true) => {
                kill(pid, if tracer.is_some() { Signal::SIGALRM } else { Signal::SIGABRT })?
            }
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

fn look(pid: Pid, is_overdue: bool, modules: &Modules) -> Result<(Stop, AddressSpace)> {
    let tracee = Traced::stopped(pid)?;
    let space = AddressSpace::read(pid, modules)?;
    let frames = frames(&tracee, &space).take(retake_agent::protocol::MAX_FRAMES).map(|frame| frame.address).collect();
    let cause = if is_overdue { Cause::OutOfTime } else { tracee.cause_of(tracee.signal_info()?)? };
    Ok((Stop { cause, frames }, space))
}
