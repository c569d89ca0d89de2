//! Answers the questions of `retake_contract` by running the call.

use nix::sys::signal::Signal;
use retake_contract::observed::SeenCall;
use retake_contract::{Action, Crash, CrashKind, Model, Mutant, Oracle, Owner, Run, Side};

use super::{Ending, Executor, Limits, Snapshot};
use crate::remote::{Access, Cause, Stop};

/// Runs experiments on a call, within a budget. If the call's process dies, they only end; its next run shows that.
pub struct Experiments<'a> {
    executor: &'a mut Executor,
    limits: Limits,
    /// What the executor may have spent in all.
    most_spent: u64,
    /// How many more may run, whatever they cost.
    free_runs: u32,
    go_on: &'a mut dyn FnMut() -> bool,
}

impl<'a> Experiments<'a> {
    /// They may cost `budget`, but even a slow call gets a few.
    pub fn new(executor: &'a mut Executor, limits: Limits, budget: u64, go_on: &'a mut dyn FnMut() -> bool) -> Self {
        Self { most_spent: executor.spent.saturating_add(budget), executor, limits, free_runs: 24, go_on }
    }
}

impl Oracle for Experiments<'_> {
    fn run(&mut self, model: &Model, mutant: &Mutant, more: &[Action]) -> Option<Run> {
        /// Starting a case and reading its crash takes about as long as this many blocks.
        const ROUND_TRIP: u64 = 20_000;
        let executor = &mut *self.executor;
        let is_affordable = self.free_runs > 0 || executor.spent < self.most_spent;
        self.free_runs = self.free_runs.saturating_sub(1);
        if !is_affordable
            || !executor.store_with(0, model, mutant, more)
            || executor.run(0..1, &self.limits, self.go_on).ok()? == 0
        {
            return None;
        }
        executor.spent += ROUND_TRIP;
        let execution = executor.arena().execution(0);
        let crash = match execution.ending() {
            Ending::Misfit | Ending::Lost => return None,
            _ => executor.stop(0).map(|stop| executor.snapshot.crash(&stop)),
        };
        let edges = executor.arena().last_edges().into_iter().collect();
        Some(Run {
            edges,
            path: execution.path(),
            was_refused: execution.was_refused() || execution.0.lacked_memory != 0,
            crash,
        })
    }

    fn journal(&mut self, model: &Model, mutant: &Mutant, watched: u64) -> Vec<SeenCall> {
        self.free_runs += 1;
        match self.executor.job().noting_calls(watched, || Ok(self.run(model, mutant, &[]))) {
            Ok(Some(_)) => self.executor.snapshot.journal().calls,
            _ => Vec::new(),
        }
    }
}

fn kind_of(cause: &Cause) -> (CrashKind, u64) {
    const NULL_PAGE: u64 = 4096;
    match cause {
        Cause::Asan(bad) => {
            let kind = match bad.kind.as_str() {
                kind if kind.contains("use-after-") && !kind.ends_with("poison") || kind == "double-free" => {
                    CrashKind::Freed
                }
                "bad-free" | "bad-malloc_usable_size" | "alloc-dealloc-mismatch" => CrashKind::BadFree,
                _ if bad.access == Some(Access::Write) => CrashKind::OverWrite,
                _ if bad.access.is_some() => CrashKind::OverRead,
                _ => CrashKind::Wild,
            };
            (kind, bad.address)
        }
        Cause::Signal { signal: Signal::SIGSEGV | Signal::SIGBUS, address, access } => {
            (if *address < NULL_PAGE && access.is_some() { CrashKind::Null } else { CrashKind::Wild }, *address)
        }
        Cause::Signal { signal: Signal::SIGABRT | Signal::SIGILL | Signal::SIGTRAP, .. } => (CrashKind::Abort, 0),
        Cause::StackOverflow { .. } => (CrashKind::Recursion, 0),
        Cause::OutOfBlocks | Cause::OutOfTime => (CrashKind::Hang, 0),
        Cause::OutOfBounds { .. } => (CrashKind::Wild, 0),
        Cause::Signal { .. } | Cause::Ubsan | Cause::Leak | Cause::Uninitialised { .. } => (CrashKind::Other, 0),
    }
}

impl Snapshot {
    /// The stop of case 0, in the terms of a verdict.
    fn crash(&self, stop: &Stop) -> Crash {
        let record = &self.job.arena.shared().batch.stops[0];
        let (kind, address) = kind_of(&stop.cause);
        // Beyond the agent is the test that has made the call, which has no part in the crash.
        let is_inside = |&&frame: &&u64| self.space.module_at(frame).is_none_or(|loaded| !loaded.is_agent);
        let own = stop
            .frames
            .iter()
            .take_while(is_inside)
            .position(|&frame| self.sides.side_at(frame).is_some())
            .unwrap_or(0);
        let place = stop.frames.get(own).copied().unwrap_or(0);
        let [start, size] = record.object.get();
        let around = self.surroundings();
        let side = match &stop.cause {
            Cause::Asan(bad) => (bad.frame_owner.and_then(|function| self.sides.side_at(function)))
                .or_else(|| {
                    around.is_ordered_by_caller(&self.callees, &bad.allocated, &stop.frames).then_some(Side::Caller)
                })
                .or_else(|| around.side_of_allocation(&bad.allocated))
                .or_else(|| around.side_of_global(start))
                .or_else(|| around.side_of_literal(start, size)),
            _ => None,
        };
        let is_printing = |&frame: &u64| {
            let symbol = self.space.module_at(frame).and_then(|loaded| loaded.frames_at(frame).pop()?.function);
            symbol.is_some_and(|name| name.contains("printf") || name.contains("scanf") || name.contains("syslog"))
        };
        Crash {
            kind,
            // Where a loop or a recursion is stopped is chance.
            place: if matches!(kind, CrashKind::Hang | CrashKind::Recursion) { 0 } else { place },
            address,
            object: start..start.saturating_add(size),
            owner: match (record.made_block.get(), side) {
                (block @ 1.., _) => Owner::Edit(block as usize - 1),
                (_, Some(Side::Caller)) => Owner::Caller,
                _ => Owner::Library,
            },
            is_in_caller: self.sides.side_at(place) == Some(Side::Caller),
            is_in_format: stop.frames[..own].iter().any(is_printing),
            is_elsewhere: self.job.arena.execution(0).is_elsewhere(),
        }
    }
}
