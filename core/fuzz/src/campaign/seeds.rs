//! Decides which of the program's calls are looked at, and makes seeds of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use retake_contract::{Form, Model, Mutant, SlotKind, Steering, Value};
use retake_log::Until;
use retake_process::call::{Ending, Job, MAX_MAPS, Snapshot};
use retake_process::intercept::PausedCall;

use super::results::Watch;
use crate::call::{Call, Stopped};
use crate::error::Error;
use crate::options::Options;
use crate::strategy::aim::Aiming;

const CANNOT_REACH: &str = "it cannot reach any target";
/// Looking at a call takes some milliseconds, so a busy call site is only sampled after this many.
const DENSE_CALLS: u64 = 128;
/// Replay stops at each of a caller's calls up to the wanted one, so very late calls would make it slow.
const LAST_SAMPLED_CALL: u64 = 20_000;
const MAX_INPUT_BYTES: usize = 1 << 20;
/// Each kept call is a parked process. Further functions wait for the next wave.
const MOST_SUBJECTS: usize = MAX_MAPS / 2;
/// Of calls beyond each function's first.
const MOST_FURTHER_CALLS: usize = 768;

/// How many of one function's calls get attention.
struct Quota {
    /// Kept even if they cover nothing new: their state may differ.
    always: usize,
    kept: usize,
    looked_at: usize,
}

const NAMED: Quota = Quota { always: 24, kept: 192, looked_at: usize::MAX };
const PUBLIC: Quota = Quota { always: 4, kept: 24, looked_at: 64 };
const INTERNAL: Quota = Quota { always: 1, kept: 3, looked_at: 3 };

/// The count at which a call site is to report again.
pub fn next_report(site_count: u64) -> u64 {
    match site_count {
        ..DENSE_CALLS => site_count + 1,
        DENSE_CALLS..LAST_SAMPLED_CALL => site_count + site_count / 8,
        _ => u64::MAX,
    }
}

/// A function's public calls, or its internal ones.
pub struct Sampled {
    pub function: String,
    pub is_public: bool,
    looks: usize,
    /// How many of the latest looks have shown nothing new.
    idle_looks: u64,
    /// How many call sites have had a look beyond the quota.
    late_sites: usize,
    kept: usize,
}

/// What has come of a call.
pub enum Look {
    /// No later call from its site is wanted either.
    Enough,
    /// It adds nothing, or is of no use.
    Dropped,
    /// It waits among the kept.
    Kept,
    /// It crashes as the test made it.
    Crashes(Box<Call>, Stopped),
}

/// The calls of one real run.
#[derive(Default)]
pub struct Seeds {
    /// Indexed by subject.
    pub subjects: Vec<Sampled>,
    numbers: HashMap<(String, bool), usize>,
    further_calls: usize,
    /// The calls that have no model yet: each function's first, then each one's second, and so on.
    pub kept: BTreeMap<(usize, usize), Call>,
    /// The functions for which there was no room.
    pub left_out: BTreeSet<String>,
    /// For each function, why its last call that was of no use was dropped.
    pub reasons: BTreeMap<String, String>,
    pub aiming: Aiming,
}

fn input_mutant(input: &[u8]) -> Mutant {
    Mutant { values: vec![Value { slot: 0, number: 0, bytes: input.into() }], ..Mutant::default() }
}

impl Seeds {
    /// `None` for a library's own call of a function that is fuzzed from outside too.
    fn subject_of(&mut self, paused: &PausedCall, options: &Options) -> Option<usize> {
        let function = paused.entry.function().to_owned();
        let outside = self.numbers.get(&(function.clone(), true));
        if !paused.is_public && (options.only_public || outside.is_some_and(|&outside| self.subjects[outside].kept > 0))
        {
            return None;
        }
        let key = (function, paused.is_public);
        if !self.numbers.contains_key(&key) {
            if self.subjects.len() == MOST_SUBJECTS {
                self.left_out.insert(key.0);
                return None;
            }
            self.numbers.insert(key.clone(), self.subjects.len());
            self.subjects.push(Sampled {
                function: key.0.clone(),
                is_public: key.1,
                looks: 0,
                idle_looks: 0,
                late_sites: 0,
                kept: 0,
            });
        }
        Some(self.numbers[&key])
    }

    /// Does all that needs the real run to wait.
    pub fn look(
        &mut self,
        paused: &PausedCall,
        job: &Rc<Job>,
        options: &Options,
        watch: &mut Watch,
    ) -> Result<Look, Error> {
        /// Each function may take this part of the room that is left, so that there is some for those that come late.
        const SHARE: usize = 32;
        /// A function gets a look at one more call site for so many edges.
        const EDGES_PER_LATE_SITE: usize = 16;
        if paused.is_scout {
            return self.scout(paused, job, options, watch);
        }
        let function = paused.entry.function();
        let is_named = options.selection.is_named(function);
        let quota = if is_named {
            NAMED
        } else if paused.is_public {
            PUBLIC
        } else {
            INTERNAL
        };
        let Some(subject) = self.subject_of(paused, options) else { return Ok(Look::Enough) };
        let room = MOST_FURTHER_CALLS.saturating_sub(self.further_calls) / if is_named { 1 } else { SHARE };
        // A parser's later calls may well bring something new; a getter's do not.
        let patience = 2 + job.arena.edges_in_map(subject) / 12;
        let Sampled { looks, idle_looks, late_sites, kept, .. } = &mut self.subjects[subject];
        let may_reach = is_named || self.aiming.may_reach(paused.target.entry(), &paused.target.loaded);

        // One busy loop must not take the place of the tests that come after it.
        let is_late_site = paused.is_public
            && paused.site_count == 1
            && *late_sites < job.arena.edges_in_map(subject) as usize / EDGES_PER_LATE_SITE;
        let has_had_enough = *looks >= quota.looked_at || *kept >= quota.kept || (*idle_looks >= patience && !is_named);
        if !may_reach {
            self.reasons.insert(paused.entry.function().into(), CANNOT_REACH.into());
        }
        if (has_had_enough && !is_late_site) || *kept > room || !may_reach {
            return Ok(Look::Enough);
        }
        *late_sites += usize::from(has_had_enough);
        (*looks, *idle_looks) = (*looks + 1, *idle_looks + 1);
        let is_wanted = *kept < quota.always || (is_named && paused.site_count == 1);
        match self.examine(paused, subject, is_wanted, job, options, watch) {
            Err(error) if error.is_of_one_call() => Ok(self.drop_call(paused, error.to_string(), options, watch)),
            look => look,
        }
    }

    /// Only learns what a call of a function that is not fuzzed does to its structs.
    fn scout(
        &mut self,
        paused: &PausedCall,
        job: &Rc<Job>,
        options: &Options,
        watch: &mut Watch,
    ) -> Result<Look, Error> {
        let mut learn = || {
            let mut call =
                Call::of(paused, Snapshot::take(paused, job)?, Model::default(), Steering::default(), options.timeout);
            call.follow_first(&mut watch.board.learning(), &mut || watch.go_on()).map_err(Error::from)
        };
        match paused.is_public.then(&mut learn) {
            Some(Err(error)) if !error.is_of_one_call() => Err(error),
            _ => Ok(Look::Enough),
        }
    }

    fn drop_call(&mut self, paused: &PausedCall, reason: String, options: &Options, watch: &mut Watch) -> Look {
        self.note_reason(&paused.entry, reason, options, watch);
        Look::Dropped
    }

    /// Says why a call is of no use, if the user has named its function.
    pub fn note_reason(&mut self, entry: &retake_log::Entry, reason: String, options: &Options, watch: &mut Watch) {
        let is_new = self.reasons.insert(entry.function().into(), reason.clone()).as_ref() != Some(&reason);
        if is_new && options.selection.is_named(entry.function()) {
            watch.warn(&format!("skipping {entry}: {reason}"));
        }
    }

    fn examine(
        &mut self,
        paused: &PausedCall,
        subject: usize,
        is_wanted: bool,
        job: &Rc<Job>,
        options: &Options,
        watch: &mut Watch,
    ) -> Result<Look, Error> {
        let snapshot = Snapshot::take(paused, job)?;
        snapshot.use_map(subject)?;
        let Some(aim) = self.aiming.aim(&snapshot, options, &mut |text| watch.warn(text))? else {
            return Ok(self.drop_call(paused, CANNOT_REACH.into(), options, watch));
        };
        let steering = options.config.steering(paused.entry.function()).clone();
        let longest = options.inputs.iter().max_by_key(|input| input.len()).filter(|_| options.selection.whole_program);
        let model =
            longest.map(|longest| Model::of_input(steering.max_buffer.unwrap_or(MAX_INPUT_BYTES).max(longest.len())));
        let mut call = Call::of(paused, snapshot, model.unwrap_or_default(), steering, options.timeout);
        (call.plan_mut().subject, call.plan_mut().aim) = (subject, aim);
        let first = longest.map(|input| input_mutant(input)).unwrap_or_default();
        let Some(unmutated) = job.arena.remembering(|| call.run_first(&first, &mut || watch.go_on()))? else {
            return Ok(Look::Dropped);
        };
        let reason = match (unmutated.ending(), call.stopped(0)) {
            // An input that crashes is a finding like any other.
            (ending, _) if ending == Ending::Survived || longest.is_some() => None,
            (Ending::Crashed, Some(stopped)) => {
                let after =
                    unmutated.refused().map(|deed| format!(" once it is not allowed to {deed}")).unwrap_or_default();
                self.note_reason(&paused.entry, format!("it crashes even unmutated{after}"), options, watch);
                return Ok(Look::Crashes(Box::new(call), stopped));
            }
            (Ending::Crashed, None) => Some("its caller aborts even after the unmutated call"),
            _ if call.executor.snapshot.had_threads => Some("unmutated, it seems to wait for another thread"),
            _ => Some("unmutated, it does not return within --timeout"),
        };
        if let Some(reason) = reason {
            return Ok(self.drop_call(paused, reason.into(), options, watch));
        }
        if unmutated.found_new_coverage() || is_wanted {
            self.subjects[subject].idle_looks = 0;
        }
        if !is_wanted && !unmutated.found_new_coverage() {
            return Ok(Look::Dropped);
        }
        if let Some(deed) = unmutated.refused().filter(|_| !unmutated.ran_out_of_memory()) {
            let who = paused.entry.call().map_or("the program".into(), |call| format!("`{}`", call.function));
            watch.warn(&format!("retake does not let {who} {deed}, so the code after that may go untested, and crashes there are set aside"));
        }
        let kept = &mut self.subjects[subject].kept;
        if *kept == 0 && paused.entry.call().is_some() {
            call.follow_first(&mut watch.board.learning(), &mut || watch.go_on())?;
        }
        self.further_calls += usize::from(*kept > 0);
        self.kept.insert((*kept, subject), call);
        *kept += 1;
        Ok(Look::Kept)
    }
}

/// The mutants that a call's corpus starts with.
pub fn seeds_of(call: &Call, options: &Options) -> Vec<Mutant> {
    match &options.inputs[..] {
        [] => vec![exactly_allocated(call)],
        inputs => inputs.iter().map(|input| input_mutant(input)).collect(),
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
            && !buffer.is_masked
            && !matches!(slot.place.form, Form::Stream(_))
            && !(buffer.is_blanked && call.executor.snapshot.setting().until == Until::Exit)
            && buffer.bounds.min < buffer.bounds.max
            && buffer.extent != Some(buffer.block_count(buffer.original_count()))
        {
            seed.edit(model, index);
        }
    }
    call.repair.apply(model, &mut seed);
    seed
}
