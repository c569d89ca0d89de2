//! Runs batches of cases from a snapshot, by rewinding a worker or by forking.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use retake_agent::protocol::*;
use retake_contract::{Action, Model, Mutant};

use crate::call::{Arena, Ending, Snapshot};
use crate::confine::filter;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Adopted, Link, Mapping, Stop};
use crate::{Error, Result};

/// How one edited call is kept from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Its changes are undone in the same process.
    Rewind,
    /// Each gets a new process.
    Fork,
}

/// What one call may use.
#[derive(Clone, Copy)]
pub struct Limits {
    /// How many basic blocks it may run.
    pub blocks: u64,
    /// How much it may map.
    pub memory_bytes: u64,
    /// The backstop for code that counts no blocks.
    pub wall: Duration,
}

impl Limits {
    /// The limits that stand for a timeout. Instrumented code runs about 200 million blocks a second.
    pub fn for_timeout(timeout: Duration, counts_blocks: bool) -> Self {
        const BLOCKS_PER_MILLISECOND: u64 = 200_000;
        let blocks = (timeout.as_millis().min(1 << 40) as u64).max(1) * BLOCKS_PER_MILLISECOND;
        // Where blocks decide, the clock must not get in first on a busy machine.
        Self { blocks, memory_bytes: 2 << 30, wall: if counts_blocks { timeout.saturating_mul(2) } else { timeout } }
    }

    pub(crate) fn apply(&self, batch: &Batch, frames: usize) {
        batch.block_budget.set(self.blocks);
        batch.memory_budget.set(self.memory_bytes);
        batch.frame_limit.set(frames as u64);
    }
}

struct Worker {
    link: Link,
    _process: Adopted,
}

/// Runs batches of mutants on one snapshot.
pub struct Executor {
    worker: Option<Worker>,
    /// The state that each starts from.
    pub snapshot: Snapshot,
    pub(super) isolation: Isolation,
    /// The cost of all that it has run.
    pub spent: u64,
    /// Grows with each call that the agent's allocator has stopped for nothing, and shrinks with the others.
    distrust: u32,
    /// Why this executor forks although it was asked to rewind.
    pub fallback_reason: Option<String>,
}

/// Enough to tell one bug from another, after the sanitizer's own frames and a short recursion.
pub const QUICK_FRAMES: usize = 24;

/// If more than one call in this many has to run twice, ASan's allocator is the faster one.
const DISTRUST_OF_ONE_CALL: u32 = 4;
const MOST_DISTRUST: u32 = 256;

impl Executor {
    /// It starts a worker only once there is work.
    pub fn new(snapshot: Snapshot, isolation: Isolation) -> Self {
        Self { worker: None, snapshot, isolation, spent: 0, distrust: 0, fallback_reason: None }
    }

    /// Ends its worker, which starts again with the next case.
    pub fn rest(&mut self) {
        self.worker = None;
    }

    /// Whether its next case needs no new process.
    pub fn has_worker(&self) -> bool {
        self.worker.is_some()
    }

    /// For the cases that are still to come.
    pub fn set_isolation(&mut self, isolation: Isolation) {
        (self.isolation, self.worker) = (isolation, None);
    }

    /// The job that it belongs to.
    pub fn job(&self) -> std::rc::Rc<crate::call::Job> {
        self.snapshot.job.clone()
    }

    /// Where its cases and their results are.
    pub fn arena(&self) -> &Arena {
        &self.snapshot.job.arena
    }

    /// Runs stored cases in order. Returns the number of the first that has not run: it stops after a case that is
    /// `Unfinished`, and when `go_on`, which is asked now and then, says no.
    pub fn run(&mut self, cases: Range<usize>, limits: &Limits, go_on: &mut dyn FnMut() -> bool) -> Result<usize> {
        limits.apply(&self.arena().shared().batch, QUICK_FRAMES);

        let (mut next, mut fork_one) = (cases.start, false);
        while next < cases.end {
            if self.isolation == Isolation::Rewind && self.worker.is_none() && !fork_one {
                self.start_worker()?;
            }
            let rewinding = self.worker.is_some() && !fork_one;
            let stretch = next..if fork_one { next + 1 } else { cases.end };
            let (reached, cancelled) = self.run_stretch(stretch, rewinding, limits, go_on)?;
            let last = self.arena().execution(reached.saturating_sub(1)).0;
            if last.left_scratch != 0 || last.ending == ending::LOST {
                self.snapshot.job.empty_scratch()?;
            }
            if last.ending == ending::LOST {
                self.arena().clear_trace();
            }
            // The signal may have come in the middle of the worker's own bookkeeping.
            if rewinding && matches!(last.ending, ending::OUT_OF_TIME | ending::LOST) {
                self.worker = None;
            }
            if cancelled {
                return Ok(reached.saturating_sub(1).max(next));
            }
            fork_one = rewinding && matches!(last.ending, ending::NEEDS_FORK | ending::LOST);
            next = reached - usize::from(fork_one);
            if Ending::from_code(last.ending) == Ending::Unfinished {
                break;
            }
        }
        for execution in (cases.start..next).map(|case| self.snapshot.job.arena.execution(case)) {
            self.distrust = match execution.0.ran_twice != 0 && execution.ending() == Ending::Survived {
                true => self.distrust + DISTRUST_OF_ONE_CALL,
                false => self.distrust.saturating_sub(u32::from(self.distrust < MOST_DISTRUST)),
            };
            // A call that only the clock ends has used few blocks, but all of its time.
            let waited = if execution.ran_out_of_time() { Limits::for_timeout(limits.wall, false).blocks } else { 0 };
            self.spent = self.spent.saturating_add(execution.cost().max(waited));
        }
        Ok(next)
    }

    /// Where a case that crashed or did not finish was stopped.
    pub fn stop(&self, case: usize) -> Option<Stop> {
        self.snapshot.stop(case)
    }

    /// Stores case number `case`, after those before it. Returns false if there is no room, or if it does not fit.
    pub fn store(&self, case: usize, model: &Model, mutant: &Mutant) -> bool {
        self.arena().store(case, self.snapshot.encoder(), model, mutant, &[])
    }

    /// The same, with further actions after the mutant's.
    pub fn store_with(&self, case: usize, model: &Model, mutant: &Mutant, more: &[Action]) -> bool {
        self.arena().store(case, self.snapshot.encoder(), model, mutant, more)
    }

    /// Stores a log's edits as case 0.
    pub fn store_log(&self, log: &retake_log::Log) -> Result<()> {
        self.arena().store_ops(0, &self.snapshot.passed().lower(log, self.snapshot.encoder())?);
        Ok(())
    }

    /// Runs case 0 in a fork. Returns, for each of the first `count` probes, whether it was passed.
    pub fn probe(&mut self, count: usize, limits: &Limits) -> Result<Vec<bool>> {
        let shared = self.snapshot.job.clone();
        let batch = &shared.arena.shared().batch;
        batch.is_probing.set(1);
        let worker = self.worker.take();
        let isolation = std::mem::replace(&mut self.isolation, Isolation::Fork);
        let outcome = self.run(0..1, limits, &mut || true);
        (self.worker, self.isolation) = (worker, isolation);
        batch.is_probing.set(0);
        outcome.map(|_| batch.probe_hits.iter().take(count).map(|hit| hit.replace(0) != 0).collect())
    }

    /// Returns the number after the last case that started, and whether `go_on` said no.
    fn run_stretch(
        &self,
        cases: Range<usize>,
        rewinding: bool,
        limits: &Limits,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<(usize, bool)> {
        let batch = &self.arena().shared().batch;
        batch.may_use_own_heap.set((self.distrust < MOST_DISTRUST).into());
        batch.next.store(cases.start as u32, Relaxed);
        batch.end.store(cases.end as u32, Relaxed);
        let (link, function) = match &self.worker {
            Some(worker) if rewinding => (&worker.link, "retake_run_rewinding"),
            _ => (&self.snapshot.link, "retake_run_forking"),
        };
        let running = || {
            if rewinding {
                Some(link.pid)
            } else {
                Some(batch.child.load(Relaxed) as i32).filter(|&pid| pid > 0).map(Pid::from_raw)
            }
        };
        batch.results[cases.start].take();
        let mut cancelled = false;
        let mut go_on = || {
            cancelled = cancelled || !go_on();
            !cancelled
        };
        let outcome = link
            .send(command::CALL, &[self.snapshot.space.agent_symbol(function)?])
            .and_then(|()| supervise(link, batch, limits.wall, running, &mut go_on));
        let next = (batch.next.load(Relaxed) as usize).clamp(cases.start, cases.end);
        match outcome {
            Ok(_) => Ok((next.max(cases.start + 1), cancelled)),
            Err(Error::Gone(_)) if rewinding => {
                let reached = (next + 1).min(cases.end);
                batch.results[reached - 1].take();
                Ok((reached, cancelled))
            }
            Err(error) => Err(error),
        }
    }

    fn start_worker(&mut self) -> Result<()> {
        let Snapshot { link, job, space, .. } = &self.snapshot;
        let link = link.copy(&job.host.copies)?;
        let worker = Worker { _process: Adopted(link.pid), link };
        let start = || {
            let link = &worker.link;

            link.syscall("tie it to retake", libc::SYS_prctl, &[libc::PR_SET_PDEATHSIG as u64, libc::SIGKILL as u64])?;
            link.write_list(setup_field!(regions), &regions(space)?)?;
            filter::install(link, space, filter::Profile::Rewound)?;
            match link.call(space.agent_symbol("retake_start_rewinding")?, &[])? {
                0 => Err(Error::Remote { action: "write-protect memory", cause: nix::Error::ENOMEM }),
                _ => Ok(()),
            }
        };
        match start() {
            Ok(()) => self.worker = Some(worker),
            Err(error) => (self.isolation, self.fallback_reason) = (Isolation::Fork, Some(error.to_string())),
        }
        Ok(())
    }
}

/// Waits for the agent's answer, and ends any one call that takes longer than `wall` or that `go_on` cancels.
pub(crate) fn supervise(
    link: &Link,
    batch: &Batch,
    wall: Duration,
    running: impl Fn() -> Option<Pid>,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Message> {
    const SLICE: Duration = Duration::from_millis(10);
    /// For a call that has blocked the signal.
    const GRACE: Duration = Duration::from_secs(2);
    let mut serial = u64::MAX;
    let mut since = Instant::now();
    let mut signalled = None;
    loop {
        if let Some(message) = link.receive(SLICE)? {
            return Ok(message);
        }
        if serial != batch.serial.load(Relaxed) {
            (serial, since, signalled) = (batch.serial.load(Relaxed), Instant::now(), None);
        }
        let cancelled = !go_on();
        if cancelled {
            batch.end.store(0, Relaxed);
        }
        if let Some(pid) = running().filter(|_| cancelled || since.elapsed() > wall) {
            batch.overdue.store(serial, Relaxed);
            let ignored = signalled.get_or_insert_with(Instant::now).elapsed() > GRACE;
            _ = kill(pid, if ignored { Signal::SIGKILL } else { Signal::try_from(OVERDUE_SIGNAL)? });
        }
    }
}

/// All memory that a call can write, and the address space into which ASan's allocator grows.
fn regions(space: &AddressSpace) -> Result<Vec<Region>> {
    const SMALLEST_RESERVE: u64 = 256 << 20;
    let is_reserve = |mapping: &Mapping| {
        mapping.protection == 0
            && mapping.size() >= SMALLEST_RESERVE
            && mapping.addresses.start >= shadow_of(1 << 47)
            && space.has_asan()
    };
    // Code that holds breakpoints is writable, and must keep what the agent does to it.
    let is_code = |mapping: &Mapping| mapping.allows(libc::PROT_EXEC) && mapping.name.is_absolute();
    let is_retakes = |mapping: &Mapping| (SHARED_ADDRESS..AREA_END).contains(&mapping.addresses.start);
    let wanted = space
        .mappings
        .iter()
        .filter(|m| is_reserve(m) || (m.allows(libc::PROT_WRITE) && !is_code(m) && !is_retakes(m)));
    // The agent looks after the shadow of its own heap.
    let around_heap = |m: &Mapping| {
        let (start, end, protection) = (m.addresses.start, m.addresses.end, m.protection as u64);
        [
            Region { start, end: end.min(shadow_of(HEAP_ADDRESS)), protection },
            Region { start: start.max(shadow_of(AREA_END)), end, protection },
        ]
    };
    let regions: Vec<_> = wanted.flat_map(around_heap).filter(|region| region.start < region.end).collect();
    if regions.len() > MAX_REGIONS { Err(Error::TooLarge(format!("{} mappings", regions.len()))) } else { Ok(regions) }
}
