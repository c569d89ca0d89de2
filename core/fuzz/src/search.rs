//! One thread's part of a campaign: its copies of the calls, its corpus, and what it has to tell.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use rand::SeedableRng;
use retake_contract::Mutant;
use retake_log::{Log, Start};
use retake_process::call::{Execution, Job, MAX_CASES};

use crate::batch::Case;
use crate::call::Call;
use crate::corpus::Entry;
use crate::faults::FaultSearch;
use crate::strategy::values::{Dictionary, Hints};
use crate::subject::{
    Subject, {self},
};
use crate::triage::{Key, Triage};
use crate::{Arrival, Error, Moment, Options, Random, Suspect};

pub type GoOn<'a> = &'a mut dyn FnMut() -> bool;

/// What all threads share.
pub struct Team<'a> {
    pub options: &'a Options,
    pub start: Start,
    pub executions: AtomicU64,
    /// Executions that are done or under way.
    claimed: AtomicU64,
    pub is_over: AtomicBool,
    triage: Mutex<Triage>,
    started: Instant,
}

pub enum News {
    /// `call` is the campaign's number for it.
    Grew {
        call: usize,
        mutant: Mutant,
        log: Box<Log>,
    },
    Suspect(Key, Box<Suspect>),
    Arrived(Box<Arrival>),
    Warning(String),
    Ran {
        subject: usize,
        executions: u64,
    },
}

/// Where a corpus entry comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Seed,
    Own,
    /// Another thread, which has told of it already.
    Peer,
}

pub struct Search<'a> {
    pub team: &'a Team<'a>,
    pub job: Rc<Job>,
    /// Which of the threads this is.
    pub number: usize,
    pub calls: Vec<Call>,
    pub subjects: Vec<Subject>,
    pub random: Random,
    pub dictionary: Dictionary,
    /// Kept between batches for their buffers.
    pub cases: Vec<Case>,
    pub faults: FaultSearch,
    pub batches: u64,
    pub news: Vec<News>,
}

impl<'a> Team<'a> {
    pub fn new(options: &'a Options, start: Start) -> Self {
        Self {
            options,
            start,
            executions: 0.into(),
            claimed: 0.into(),
            is_over: false.into(),
            triage: Mutex::default(),
            started: Instant::now(),
        }
    }

    pub fn triage(&self) -> MutexGuard<'_, Triage> {
        self.triage.lock().expect("triage does not panic")
    }

    pub fn now(&self) -> Moment {
        Moment { executions: self.executions.load(Relaxed), seconds: self.started.elapsed().as_secs_f64() }
    }

    /// As many of `wanted` executions as `--runs` leaves.
    fn claim(&self, wanted: u64) -> u64 {
        let granted = |claimed: u64| wanted.min(self.options.runs.unwrap_or(u64::MAX) - claimed);
        self.claimed.fetch_update(Relaxed, Relaxed, |claimed| Some(claimed + granted(claimed))).map_or(0, granted)
    }

    pub fn has_run_enough(&self) -> bool {
        self.options.runs.is_some_and(|runs| self.executions.load(Relaxed) >= runs)
    }
}

impl<'a> Search<'a> {
    pub fn new(team: &'a Team<'a>, job: Rc<Job>, number: usize) -> Self {
        let stream = (team.options.shard.0 << 16 | number) as u64;
        Self {
            random: Random::seed_from_u64(team.options.seed ^ stream.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            cases: std::iter::repeat_with(Case::default).take(MAX_CASES).collect(),
            team,
            job,
            number,
            calls: Vec::new(),
            subjects: Vec::new(),
            dictionary: Dictionary::default(),
            faults: FaultSearch::default(),
            batches: 0,
            news: Vec::new(),
        }
    }

    /// Returns its index here.
    pub fn add_call(&mut self, call: Call, seeds: &[Mutant], go_on: GoOn) -> Result<usize, Error> {
        self.subjects.resize_with(self.subjects.len().max(call.plan.subject + 1), Subject::default);
        let subject = &mut self.subjects[call.plan.subject];
        (subject.is_public, subject.is_mutable) =
            (call.executor.snapshot.is_public, subject.is_mutable || !call.slots.is_empty());
        self.dictionary.add_given(&call.plan.steering.tokens);
        self.dictionary.add_constants(&call.executor.snapshot.constants);
        self.calls.push(call);
        let index = self.calls.len() - 1;
        let entries = |search: &Self| search.subjects[search.calls[index].plan.subject].corpus.entries.len();
        let before = entries(self);
        seeds.iter().try_for_each(|seed| self.admit(index, seed.clone(), Origin::Seed, go_on))?;
        // If every seed crashes, the call as it was made is still there to start from.
        if entries(self) == before && !seeds.contains(&Mutant::default()) {
            self.admit(index, Mutant::default(), Origin::Seed, go_on)?;
        }
        Ok(index)
    }

    /// Runs one batch. Returns false if there is nothing to do.
    pub fn step(&mut self, go_on: GoOn) -> Result<bool, Error> {
        let team = self.team;
        let allowed = self.team.claim(MAX_CASES as u64);
        let retired = team.triage().retired.clone();
        let subject = subject::choose(&self.subjects, |subject| retired.contains(&subject), &mut self.random);
        self.batches += 1;
        let ran = match subject {
            _ if allowed == 0 => 0,
            _ if self.faults.has_candidates() && (subject.is_none() || self.batches.is_multiple_of(2)) => {
                self.try_faults(allowed, go_on)?
            }
            Some(subject) => {
                let (call, count) = self.make_batch(subject, allowed as usize);
                self.subjects[subject].idle_batches += 1;
                self.run_batch(call, count, Origin::Own, go_on)?
            }
            None => 0,
        };
        team.claimed.fetch_sub(allowed - ran, Relaxed);
        Ok(allowed > 0 && (subject.is_some() || ran > 0 || self.faults.has_candidates()))
    }

    pub fn count(&mut self, call: usize, executions: u64) {
        self.team.executions.fetch_add(executions, Relaxed);
        self.news.push(News::Ran { subject: self.calls[call].plan.subject, executions });
    }

    /// Runs a mutant from elsewhere, and keeps it if it adds coverage here.
    pub fn import(&mut self, call: usize, mutant: Mutant, origin: Origin, go_on: GoOn) -> Result<(), Error> {
        if self.job.arena.store(0, &self.calls[call].plan.model, &mutant) {
            self.cases[0] = Case { mutant, parent: None, only_slot: None };
            self.run_batch(call, 1, origin, go_on)?;
        }
        Ok(())
    }

    /// Adds a mutant to the corpus, with what one more run shows of its edges, comparisons and fault points.
    pub fn admit(&mut self, index: usize, mutant: Mutant, origin: Origin, go_on: GoOn) -> Result<(), Error> {
        let call = &mut self.calls[index];
        let arena = &self.job.arena;
        let mut execution = None::<Execution>;
        let mut visits = Vec::new();
        let comparisons = arena.log_comparisons(false, || {
            visits = arena.note_visits(self.job.setting.has_faults(), || {
                call.run_alone(&mutant, go_on).map(|ran| execution = ran)
            })?;
            Ok(())
        })?;
        let Some(execution) = execution else { return Ok(()) };
        if let Some(stop) = call.executor.stop(0) {
            return self.offer(index, mutant, &stop, &execution, self.team.now());
        }
        let edges = arena.last_edges();
        let subject = call.plan.subject;
        // Whoever has found an entry tries its hints.
        let untried = if origin == Origin::Peer { &[] } else { &comparisons[..] };
        let hints = Hints::find(&call.plan.model, &mutant, untried, &mut self.random);
        self.dictionary.add_comparisons(&comparisons);
        let depths = self.probe(index, &mutant, (origin != Origin::Peer).then_some("reached"), self.team.now())?;
        if mutant.faults.is_empty() {
            self.add_first_faults(index, &mutant, &visits, origin);
        }
        if origin == Origin::Own || (origin == Origin::Seed && self.number == 0) {
            let call = &self.calls[index];
            self.news.push(News::Grew {
                call: call.plan.number,
                log: Box::new(call.log(self.team, &mutant)),
                mutant: mutant.clone(),
            });
        }
        let entry = Entry::new(index, mutant, &execution, hints, depths, origin == Origin::Seed);
        let own = &mut self.subjects[subject];
        if !self.calls[index].slots.is_empty() {
            own.corpus.add(entry, &edges);
        }
        own.edges = self.job.arena.edges_in_map(subject);
        own.idle_batches /= 2;
        Ok(())
    }
}
