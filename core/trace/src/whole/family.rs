//! The processes of a run that are not recorded. They run at full speed, and are only watched for a crash.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use retake_process::remote::{AddressSpace, Modules, Status, Until, resume, wait_for};

/// The signals by which a program crashes.
pub const CRASH_SIGNALS: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];

/// What a tracer must hear of to follow every process.
pub const FOLLOWING: Options = Options::PTRACE_O_EXITKILL
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT)
    .union(Options::PTRACE_O_TRACESYSGOOD);

/// One program among all that a command runs, in a way that is the same when it runs again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descent {
    /// Which child it is at each fork, from 1. Empty for the command's own process.
    pub forks: Vec<u32>,
    /// How many programs its process has started since its fork.
    pub execs: u32,
}

#[derive(Default)]
struct Member {
    descent: Descent,
    children: u32,
    /// Whether it has been given one of `CRASH_SIGNALS`, which a handler may turn into an exit.
    has_faulted: bool,
}

/// Every traced process of one run.
pub struct Family {
    members: HashMap<Pid, Member>,
    /// For each thread, its process.
    threads: HashMap<Pid, Pid>,
    /// New threads that have stopped before their parent has told of them.
    early: HashSet<Pid>,
    /// The first that has crashed.
    pub crashed: Option<Descent>,
    /// The program that is to be recorded, until it has started.
    wanted: Option<Descent>,
    /// Its process, which is left stopped.
    pub arrived: Option<Pid>,
    modules: Modules,
}

impl Family {
    pub fn new(first: Pid, wanted: Descent, modules: Modules) -> Self {
        let mut family = Self {
            members: HashMap::from([(first, Member::default())]),
            threads: HashMap::from([(first, first)]),
            early: HashSet::new(),
            crashed: None,
            wanted: Some(wanted),
            arrived: None,
            modules,
        };
        family.start(first);
        family
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Whether this is the process that is recorded.
    pub fn is_recorded(&self, process: Pid) -> bool {
        self.arrived == Some(process)
    }

    /// Lets a program begin, unless it is the one to record.
    fn start(&mut self, process: Pid) {
        if self.members.get(&process).is_some_and(|member| Some(&member.descent) == self.wanted.as_ref()) {
            (self.wanted, self.arrived) = (None, Some(process));
        } else {
            _ = resume(process, Until::Signal, 0);
        }
    }

    /// Takes in the thread or process that a stopped thread has just made, and leaves that stopped.
    pub fn take_in(&mut self, parent: Pid) -> Option<Pid> {
        let new = Pid::from_raw(ptrace::getevent(parent).ok()? as i32);
        while !self.early.remove(&new) && wait_for(Some(new), true).ok()?.is_none() {}
        let process = Pid::from_raw(Process::new(new.as_raw()).and_then(|process| process.status()).ok()?.tgid);
        self.threads.insert(new, process);
        if process == new {
            let parent = self.members.get_mut(self.threads.get(&parent)?)?;
            parent.children += 1;
            let forks = parent.descent.forks.iter().copied().chain([parent.children]).collect();
            self.members.insert(new, Member { descent: Descent { forks, execs: 0 }, ..Member::default() });
        }
        Some(new)
    }

    /// Lets one that `take_in` has returned run on its own.
    pub fn release(&mut self, new: Pid) {
        self.start(new);
    }

    /// A sanitizer ends its process by a system call of its own, and not through the C library.
    fn is_in_sanitizer(&self, thread: Pid) -> Option<bool> {
        let (address, space) = (ptrace::getregs(thread).ok()?.rip, AddressSpace::read(thread, &self.modules).ok()?);
        let loaded = space.module_at(address)?;
        Some(
            loaded.module.file_name().contains("san")
                || loaded.module.is_linked_sanitizer(loaded.file_address(address)),
        )
    }

    /// Deals with the status of any thread that is not being recorded. A process may be killed at any moment.
    pub fn serve(&mut self, thread: Pid, status: Status) {
        let Some(&process) = self.threads.get(&thread) else {
            self.early.extend((status == Status::Signal(libc::SIGSTOP)).then_some(thread));
            return;
        };
        let mut signal = 0;
        match status {
            Status::Event(libc::PTRACE_EVENT_EXEC) => {
                self.members.entry(process).or_default().descent.execs += 1;
                return self.start(process);
            }
            Status::Event(libc::PTRACE_EVENT_EXIT) => {
                let word = ptrace::getevent(thread).unwrap_or(0) as i32;
                let member = self.members.get(&process).filter(|_| word != 0 && self.crashed.is_none());
                let has_crashed = |member: &&Member| match libc::WIFSIGNALED(word) {
                    true => CRASH_SIGNALS.contains(&libc::WTERMSIG(word)),
                    false => member.has_faulted || self.is_in_sanitizer(thread) == Some(true),
                };
                self.crashed = member.filter(has_crashed).map(|member| member.descent.clone()).or(self.crashed.take());
            }
            Status::Event(_) => self.take_in(thread).into_iter().for_each(|new| self.release(new)),
            Status::Signal(number) => {
                self.members.entry(process).or_default().has_faulted |= CRASH_SIGNALS.contains(&number);
                // A thread that has obeyed a signal to stop reports again, with none to get.
                signal = if ptrace::getsiginfo(thread).is_ok() { number } else { 0 };
            }
            Status::Syscall => {}
            Status::Exited(_) | Status::Killed(_) => {
                self.threads.remove(&thread);
                self.members.remove(&thread);
                return;
            }
        }
        _ = resume(thread, Until::Signal, signal);
    }

    /// Serves all threads for as long as `go_on` says so, and there are any.
    pub fn serve_while(&mut self, mut go_on: impl FnMut(&Self) -> bool) {
        let mut idle_since = Instant::now();
        while !self.is_empty() && go_on(self) {
            match wait_for(None, false) {
                Ok(Some((thread, status))) => {
                    self.serve(thread, status);
                    idle_since = Instant::now();
                }
                Ok(None) => rest(idle_since),
                Err(_) => self.members.clear(),
            }
        }
    }
}

/// Waits a moment for a tracee. Most answer before a sleep would end.
pub fn rest(idle_since: Instant) {
    match idle_since.elapsed() {
        idle if idle < Duration::from_micros(300) => std::thread::yield_now(),
        idle => std::thread::sleep((idle / 8).min(Duration::from_millis(2))),
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.members.keys().for_each(|&process| _ = kill(process, Signal::SIGKILL));
        self.threads.keys().for_each(|&thread| _ = nix::sys::ptrace::cont(thread, None));
        let started = Instant::now();
        self.serve_while(|_| started.elapsed() < Duration::from_secs(2));
    }
}
