//! Decides which of the program's calls are looked at, and makes seeds of them.

use std::time::Instant;

use retake_log::{Mutant, SlotKind};
use retake_process::{Ending, Error, Executor, Isolation, Limits, PausedCall, infer_model};

use crate::call::{Call, quick_limits};
use crate::{Campaign, Observer};

/// Each kept call is two parked processes.
const MAX_KEPT: usize = 192;
/// So many calls of a function are kept even if they cover nothing new: their state may differ.
const ALWAYS_KEPT: usize = 24;
/// Looking at a call takes some milliseconds, so a busy call site is only sampled after this many.
const DENSE_CALLS: u64 = 128;
/// Replay stops at each of a caller's calls up to the wanted one, so very late calls would make it slow.
const LAST_SAMPLED_CALL: u64 = 20_000;

fn next_report(site_count: u64) -> u64 {
    match site_count {
        ..DENSE_CALLS => site_count + 1,
        DENSE_CALLS..LAST_SAMPLED_CALL => site_count + site_count / 8,
        _ => u64::MAX,
    }
}

impl<O: Observer> Campaign<'_, O> {
    pub(crate) fn consider(&mut self, paused: PausedCall) -> Result<(), crate::Error> {
        let reason = match self.examine(&paused) {
            Err(crate::Error::Process(error @ (Error::Gone | Error::Stuck | Error::TooLarge(_)))) => {
                Some(error.to_string())
            }
            outcome => outcome?,
        };
        if let Some(reason) = reason
            && self.skipped.insert(paused.id.function.clone(), reason.clone()).as_ref() != Some(&reason)
        {
            self.observer.warn(&format!("skipping {}: {reason}", paused.id));
        }
        let next = if self.calls.len() < MAX_KEPT { next_report(paused.site_count) } else { u64::MAX };
        paused.resume(next);
        Ok(())
    }

    /// Returns the reason if the call is of no use.
    fn examine(&mut self, paused: &PausedCall) -> Result<Option<String>, crate::Error> {
        let snapshot = paused.snapshot()?;
        let (full, counts_blocks) =
            (Limits::for_timeout(self.options.timeout, snapshot.counts_blocks), snapshot.counts_blocks);
        // Most calls are dropped after one run, which does not pay for a worker.
        let mut call = Call::new(Executor::new(snapshot, Isolation::Fork), Default::default(), full, full);
        let started = Instant::now();
        let Some(unmutated) = call.run_alone(&Mutant::default(), &mut || self.observer.go_on(self.progress))? else {
            return Ok(None);
        };
        let quick = quick_limits(&full, &unmutated, started.elapsed(), counts_blocks);
        match (unmutated.ending(), call.executor.stop(0)) {
            (Ending::Survived, _) => {}
            (Ending::Crashed, Some(stop)) => {
                let when = self.now();
                self.triage.offer(&mut call, Mutant::default(), &stop, &unmutated, when, &self.recipe)?;
                let after =
                    unmutated.refused().map(|deed| format!(" once it is not allowed to {deed}")).unwrap_or_default();
                return Ok(Some(format!("it crashes even unmutated{after}")));
            }
            _ if call.executor.snapshot.had_threads => {
                return Ok(Some("unmutated, it seems to wait for another thread".into()));
            }
            _ => return Ok(Some("unmutated, it does not return within --timeout".into())),
        }
        let siblings = self.calls.iter().filter(|other| other.function() == call.function()).count();
        if self.calls.len() >= MAX_KEPT
            || !(siblings < ALWAYS_KEPT || paused.site_count == 1 || unmutated.found_new_coverage())
        {
            return Ok(None);
        }
        let mut executor = Executor::new(call.executor.snapshot, self.options.isolation);
        let model = infer_model(&mut executor, &quick, self.options.break_contracts)?;
        let call = Call::new(executor, model, quick, full);
        if call.slots.is_empty() {
            let contracts = call.model.contracts();
            let why = if contracts.is_empty() { "its pointers are NULL".to_owned() } else { contracts.join("; ") };
            return Ok(Some(format!("it has nothing to mutate ({why}); choose a function that takes the data itself")));
        }
        self.observer.call_kept(&call.executor.snapshot, &call.model);
        self.dictionary.add_constants(&call.executor.snapshot.constants);
        let seed = exactly_allocated(&call);
        self.calls.push(call);
        self.progress.calls = self.calls.len();
        self.admit(self.calls.len() - 1, seed, true)?;
        Ok(None)
    }
}

/// The call as it was made, but with each argument's buffer in a block of its own stated size. Every mutant descends
/// from this, so that ASan sees an access past a length whichever value caused it.
fn exactly_allocated(call: &Call) -> Mutant {
    let mut seed = Mutant::default();
    for (index, slot) in
        call.model.slots.iter().enumerate().filter(|(_, slot)| slot.depth <= 1 && slot.within.is_empty())
    {
        if let SlotKind::Buffer(buffer) = &slot.kind
            && !buffer.in_place
            && buffer.bounds.min < buffer.bounds.max
            && buffer.extent != Some(buffer.block_count(buffer.original_count()))
        {
            seed.edit(&call.model, index);
        }
    }
    call.repair.apply(&call.model, &mut seed);
    seed
}
