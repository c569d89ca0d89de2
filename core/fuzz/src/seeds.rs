//! Decides which of the program's calls are looked at, and makes seeds of them.

use std::sync::Arc;
use std::time::Instant;

use retake_contract::{Model, Mutant, SlotKind};
use retake_process::Error;
use retake_process::call::{Ending, Executor, Isolation, Limits, MAX_MAPS, infer_model};
use retake_process::intercept::PausedCall;

use crate::call::{Call, Plan, quick_limits};
use crate::crew::Order;
use crate::{Campaign, FunctionProgress, Observer};

/// Looking at a call takes some milliseconds, so a busy call site is only sampled after this many.
const DENSE_CALLS: u64 = 128;
/// Replay stops at each of a caller's calls up to the wanted one, so very late calls would make it slow.
const LAST_SAMPLED_CALL: u64 = 20_000;
const MAX_INPUT_BYTES: usize = 1 << 20;

/// How many of one function's calls get attention. Each kept call is two parked processes for each job.
struct Quota {
    /// Kept even if they cover nothing new: their state may differ.
    always: usize,
    kept: usize,
    looked_at: usize,
    /// Of all functions together.
    in_all: usize,
}

const NAMED: Quota = Quota { always: 24, kept: 192, looked_at: usize::MAX, in_all: 512 };
const PUBLIC: Quota = Quota { always: 6, kept: 24, looked_at: 64, in_all: 512 };
const INTERNAL: Quota = Quota { always: 1, kept: 3, looked_at: 3, in_all: 256 };

fn next_report(site_count: u64) -> u64 {
    match site_count {
        ..DENSE_CALLS => site_count + 1,
        DENSE_CALLS..LAST_SAMPLED_CALL => site_count + site_count / 8,
        _ => u64::MAX,
    }
}

impl<O: Observer> Campaign<'_, O> {
    pub(crate) fn consider(&mut self, paused: PausedCall) -> Result<(), crate::Error> {
        let function = paused.id.function.clone();
        let is_named = self.options.selection.is_named(&paused.id.function);
        let quota = if is_named {
            NAMED
        } else if paused.is_public {
            PUBLIC
        } else {
            INTERNAL
        };
        let subject = self.subject_of(&paused).filter(|&subject| {
            self.looks[subject] < quota.looked_at
                && self.progress.functions[subject].calls < quota.kept
                && self.search.calls.len() < quota.in_all
        });
        let Some(subject) =
            subject.filter(|_| is_named || self.aiming.may_reach(paused.target.entry(), &paused.target.loaded))
        else {
            paused.resume(u64::MAX);
            return Ok(());
        };
        self.looks[subject] += 1;
        let reason = match self.examine(&paused, subject, &quota) {
            Err(crate::Error::Process(error @ (Error::Gone | Error::Stuck | Error::TooLarge(_)))) => {
                Some(error.to_string())
            }
            outcome => outcome?,
        };
        if let Some(reason) = reason
            && self.skipped.insert(function.clone(), reason.clone()).as_ref() != Some(&reason)
            && is_named
        {
            self.observer.warn(&format!("skipping {}: {reason}", paused.id));
        }
        // The real run of a whole program would add nothing, and could change the files that the edited runs read.
        if function == "main"
            && (self.search.team.start.input_name.is_some()
                || (paused.is_in_launched() && self.search.job.setting.has_faults()))
        {
            paused.abandon();
        } else {
            let next = next_report(paused.site_count);
            paused.resume(next);
        }
        Ok(())
    }

    /// `None` for a library's own call of a function that is fuzzed from outside too.
    fn subject_of(&mut self, paused: &PausedCall) -> Option<usize> {
        let functions = &mut self.progress.functions;
        let name = &paused.id.function;
        let is_fuzzed_from_outside =
            |other: &FunctionProgress| other.name == *name && other.is_public && other.calls > 0;
        if !paused.is_public && (self.options.only_public || functions.iter().any(is_fuzzed_from_outside)) {
            return None;
        }
        let index = functions
            .iter()
            .position(|other| (&other.name, other.is_public) == (name, paused.is_public))
            .unwrap_or(functions.len());
        if index == functions.len() && index < MAX_MAPS {
            functions.push(FunctionProgress {
                name: name.clone(),
                is_public: paused.is_public,
                ..FunctionProgress::default()
            });
            self.looks.push(0);
        }
        (index < MAX_MAPS).then_some(index)
    }

    /// Returns the reason if the call is of no use.
    fn examine(&mut self, paused: &PausedCall, subject: usize, quota: &Quota) -> Result<Option<String>, crate::Error> {
        let snapshot = paused.snapshot()?;
        let options = self.options;
        snapshot.use_map(subject)?;
        let Some(aim) = self.aiming.aim(&snapshot, options, &mut |text| self.observer.warn(text))? else {
            return Ok(Some("it cannot reach any target".into()));
        };
        let full = Limits::for_timeout(options.timeout, snapshot.counts_blocks);
        let counts_blocks = snapshot.counts_blocks;
        let is_input = self.search.team.start.input_name.is_some();
        let steering = options.config.steering(&paused.id.function);
        let longest = options.inputs.iter().max_by_key(|input| input.len());
        let model = if is_input {
            Model::of_input(steering.max_buffer.unwrap_or(MAX_INPUT_BYTES).max(longest.map_or(0, Vec::len)))
        } else {
            Model::default()
        };
        let with_input = |input: &Vec<u8>| Mutant {
            values: vec![retake_contract::Value { slot: 0, number: 0, bytes: input.clone() }],
            faults: Vec::new(),
        };
        let plan = Plan { number: self.search.calls.len(), subject, model, steering, quick: full, full, aim };
        // Most calls are dropped after one run, which does not pay for a worker.
        let mut call = Call::new(Executor::new(snapshot, Isolation::Fork), Arc::new(plan));
        let started = Instant::now();
        let first = longest.map(with_input).unwrap_or_default();
        let Some(unmutated) = self.with_search(|_, go_on| call.run_alone(&first, go_on))? else { return Ok(None) };
        let mut quick = quick_limits(&full, &unmutated, started.elapsed(), counts_blocks);
        match (unmutated.ending(), call.executor.stop(0)) {
            (Ending::Survived, _) => {}
            // A seed that crashes is a finding like any other.
            _ if is_input => {
                quick =
                    quick_limits(&full, &retake_process::call::Execution::default(), Default::default(), counts_blocks)
            }
            (Ending::Crashed, Some(stop)) => {
                self.search.calls.push(call);
                let offered =
                    self.search.offer(self.search.calls.len() - 1, first, &stop, &unmutated, self.search.team.now());
                self.search.calls.pop();
                let after =
                    unmutated.refused().map(|deed| format!(" once it is not allowed to {deed}")).unwrap_or_default();
                return offered.map(|()| Some(format!("it crashes even unmutated{after}")));
            }
            (Ending::Crashed, None) => return Ok(Some("its caller aborts even after the unmutated call".into())),
            _ if call.executor.snapshot.had_threads => {
                return Ok(Some("unmutated, it seems to wait for another thread".into()));
            }
            _ => return Ok(Some("unmutated, it does not return within --timeout".into())),
        }
        let is_new_caller = paused.site_count == 1 && quota.looked_at == usize::MAX;
        if !(self.progress.functions[subject].calls < quota.always || is_new_caller || unmutated.found_new_coverage()) {
            return Ok(None);
        }
        let is_whole_program =
            is_input || (paused.id.function == "main" && call.executor.snapshot.setting().has_faults());
        if let Some(deed) = unmutated.refused().filter(|_| is_whole_program) {
            let remedy = "for output, put @tmp@/NAME in its arguments";
            self.observer.warn(&format!("the program may not {deed}, so crashes after that are set aside; {remedy}"));
        }
        let mut executor = Executor::new(call.executor.snapshot, options.isolation);
        let mut plan = Arc::unwrap_or_clone(call.plan);
        if !is_whole_program {
            plan.model = infer_model(&mut executor, &quick, &plan.steering, options.break_contracts)?;
        }
        let call = Call::new(executor, Arc::new(Plan { quick, ..plan }));
        if call.slots.is_empty() && !call.executor.snapshot.setting().has_faults() {
            let contracts = call.plan.model.contracts();
            let why = if contracts.is_empty() { "its pointers are NULL".to_owned() } else { contracts.join("; ") };
            return Ok(Some(format!("it has nothing to mutate ({why}); choose a function that takes the data itself")));
        }
        let seeds =
            if is_input { options.inputs.iter().map(with_input).collect() } else { vec![exactly_allocated(&call)] };
        self.keep(call, seeds).map(|()| None)
    }

    fn keep(&mut self, call: Call, seeds: Vec<Mutant>) -> Result<(), crate::Error> {
        let snapshot = &call.executor.snapshot;
        let jobs = self.options.jobs;
        let subject = call.plan.subject;
        self.observer.call_kept(snapshot, &call.plan.model);
        self.progress.calls += 1;
        self.progress.functions[subject].calls += 1;
        // Internal functions are many, so each goes to only one more job.
        for number in (1..jobs).filter(|&number| snapshot.is_public || subject % (jobs - 1) == number - 1) {
            self.crew.order(
                number,
                Order::Adopt { copy: snapshot.hand_off()?, plan: call.plan.clone(), seeds: seeds.clone() },
            );
        }
        let id = snapshot.id.clone();
        let index = self.with_search(|search, go_on| search.add_call(call, &seeds, go_on))?;
        self.resume(index, |log| log.call == id)
    }
}

/// The call as it was made, but with each argument's buffer in a block of its own stated size. Every mutant descends
/// from this, so that ASan sees an access past a length whichever value caused it.
fn exactly_allocated(call: &Call) -> Mutant {
    let model = &call.plan.model;
    let mut seed = Mutant::default();
    for (index, slot) in model.slots.iter().enumerate().filter(|(_, slot)| slot.depth <= 1 && slot.within.is_empty()) {
        if let SlotKind::Buffer(buffer) = &slot.kind
            && !buffer.in_place
            && buffer.bounds.min < buffer.bounds.max
            && buffer.extent != Some(buffer.block_count(buffer.original_count()))
        {
            seed.edit(model, index);
        }
    }
    call.repair.apply(model, &mut seed);
    seed
}
