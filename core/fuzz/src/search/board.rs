//! What the jobs of a campaign share, and what each has to tell.

use crate::call::Sample;
use retake_contract::Assumption;
use retake_contract::observed::Knowledge;
use retake_replay::Signature;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use retake_contract::Mutant;
use retake_log::Log;
use retake_process::intercept::Program;

use crate::options::Options;
use crate::triage::{Key, Triage};

/// When something happened in a campaign.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// How many edited calls had been made.
    pub executions: u64,
    /// Since the start.
    pub seconds: f64,
}

/// What all jobs share.
pub struct Board<'a> {
    pub options: &'a Options,
    pub executions: AtomicU64,
    /// Executions that are done or under way.
    claimed: AtomicU64,
    /// The cost of all turns so far.
    pub spent: AtomicU64,
    /// The furthest offset to which an edited call has read its standard input.
    pub furthest_read: AtomicU64,
    /// Tells the other jobs to stop.
    pub is_over: AtomicBool,
    triage: Mutex<Triage>,
    knowledge: RwLock<Knowledge>,
    /// For each function, some of the calls that the tests make.
    samples: RwLock<HashMap<String, Vec<Sample>>>,
    /// The crashes of internal functions that no public call has reached yet.
    leads: RwLock<Vec<Arc<Lead>>>,
    pub started: Instant,
}

/// A crash of an internal function, at which the public calls are aimed.
pub struct Lead {
    /// The edges that it has taken, in the order in which it first did.
    pub edges: Vec<u16>,
    /// The contents of its edited buffers.
    pub data: Vec<Vec<u8>>,
}

/// A log that still lacks its standard input, with the program that it is of.
pub struct Draft {
    pub log: Log,
    pub program: Arc<Program>,
    /// See [`crate::call::Plan::reach`].
    pub reach: std::time::Duration,
}

/// A question whose answer has led to new code or to a new crash.
pub struct Solved {
    /// What was asked.
    pub kind: retake_solve::Kind,
    /// `file.c:12`, or with no debug info a module and an offset.
    pub at: String,
    /// Whether it has led to a crash.
    pub has_crashed: bool,
}

/// What has come of a question to the solver.
pub enum Asked {
    Solved(Solved),
    /// z3 has run out of its budget.
    TooHard,
    /// It has no answer, or one that leads nowhere new.
    NoGain,
}

/// What a job has to tell the campaign.
pub enum News {
    /// A mutant has joined the corpus. `call` is the campaign's number for its call.
    Grew {
        call: usize,
        mutant: Mutant,
        draft: Box<Draft>,
    },
    /// A crash or hang that nobody has confirmed yet, and what confinement had refused before it.
    Suspect {
        key: Key,
        draft: Box<Draft>,
        refused: Option<String>,
        /// Whether the function in which it crashes is to blame, whoever calls that.
        is_local: bool,
        when: Moment,
    },
    /// A crash that only breaks this rule.
    Assumed {
        assumption: Box<Assumption>,
        draft: Box<Draft>,
    },
    /// A contract of retake's has turned out wrong.
    Mended(Box<Assumption>),
    /// An internal function has crashed.
    Lead {
        signature: Signature,
        draft: Box<Draft>,
    },
    /// A log gets to the target line of this index, and has `reached`, `crashed` or `hung` there.
    Arrived {
        target: usize,
        outcome: &'static str,
        draft: Box<Draft>,
        when: Moment,
    },
    Asked(Asked),
    Warning(String),
    /// A call's process is gone, for this reason.
    Lost {
        subject: usize,
        reason: String,
    },
    Ran {
        subject: usize,
        executions: u64,
    },
}

impl<'a> Board<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            executions: 0.into(),
            claimed: 0.into(),
            spent: 0.into(),
            furthest_read: 0.into(),
            is_over: false.into(),
            triage: Mutex::default(),
            knowledge: RwLock::default(),
            samples: RwLock::default(),
            leads: RwLock::default(),
            started: Instant::now(),
        }
    }

    pub fn triage(&self) -> MutexGuard<'_, Triage> {
        self.triage.lock().expect("triage does not panic")
    }

    pub fn knowledge(&self) -> RwLockReadGuard<'_, Knowledge> {
        self.knowledge.read().expect("no job panics")
    }

    /// Other jobs' verdicts wait while this is held.
    pub fn learning(&self) -> RwLockWriteGuard<'_, Knowledge> {
        self.knowledge.write().expect("no job panics")
    }

    pub fn samples(&self) -> RwLockReadGuard<'_, HashMap<String, Vec<Sample>>> {
        self.samples.read().expect("no job panics")
    }

    pub fn add_sample(&self, function: &str, sample: Sample) {
        self.samples.write().expect("no job panics").entry(function.into()).or_default().push(sample);
    }

    pub fn leads(&self) -> RwLockReadGuard<'_, Vec<Arc<Lead>>> {
        self.leads.read().expect("no job panics")
    }

    pub fn add_lead(&self, lead: Lead) {
        self.leads.write().expect("no job panics").push(Arc::new(lead));
    }

    pub fn now(&self) -> Moment {
        Moment { executions: self.executions.load(Relaxed), seconds: self.started.elapsed().as_secs_f64() }
    }

    /// As many of `wanted` executions as `--runs` leaves.
    pub fn claim(&self, wanted: u64) -> u64 {
        let granted = |claimed: u64| wanted.min(self.options.runs.unwrap_or(u64::MAX).saturating_sub(claimed));
        self.claimed.fetch_update(Relaxed, Relaxed, |claimed| Some(claimed + granted(claimed))).map_or(0, granted)
    }

    /// Gives back executions that were claimed and not made.
    pub fn release(&self, unused: u64) {
        self.claimed.fetch_sub(unused, Relaxed);
    }

    pub fn has_run_enough(&self) -> bool {
        self.options.runs.is_some_and(|runs| self.executions.load(Relaxed) >= runs)
    }
}
