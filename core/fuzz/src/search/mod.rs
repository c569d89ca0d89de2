//! One job's part of a campaign: its copies of the calls, its corpus, and the running of what strategies propose.

mod batch;
mod board;
mod corpus;
mod examine;
mod offer;
mod subject;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

pub use batch::{BATCH_COST, Case, Parent};
pub use board::{Asked, Board, Draft, Lead, Moment, News, Solved};
pub use corpus::{Corpus, Entry};
use rand::SeedableRng;
use retake_contract::Mutant;
use retake_process::call::faults::Visit;
use retake_process::call::{Comparison, Execution, Job, MAX_CASES, OperandKind};
use subject::Subject;
pub use subject::{Lane, Schedule};

use crate::call::{Call, GoOn};
use crate::error::Error;
use retake_formats::random::Random;

/// A worker holds a copy of each page that its calls have written, so only the calls that ran last keep theirs.
const MOST_WORKERS: usize = 128;

/// Where a corpus entry comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The test itself, or a file of the user's.
    Seed,
    /// This job, or an earlier run.
    Own,
    /// Another job, which has told of it already.
    Peer,
}

/// A mutant that is worth building on, with what one more run has shown of it.
pub struct Admission {
    pub call: usize,
    pub mutant: Mutant,
    /// Its place in its subject's corpora. `None` if there is nothing to mutate.
    pub entry: Option<Parent>,
    pub origin: Origin,
    pub edges: Vec<u16>,
    pub comparisons: Vec<Comparison>,
    /// What could have been made to fail.
    pub visits: Vec<Visit>,
}

/// One job's part of a campaign.
pub struct Search<'a> {
    pub board: &'a Board<'a>,
    pub job: Rc<Job>,
    /// Which of the jobs this is.
    pub number: usize,
    pub calls: Vec<Call>,
    pub subjects: Vec<Subject>,
    /// The cost of all that it has run, and how much of that went to cases that seemed to hang.
    pub spent: u64,
    spent_on_slow_cases: u64,
    pub random: Random,
    /// The stored batch, kept afterwards for its buffers.
    pub cases: Vec<Case>,
    /// For the strategies to hear of.
    pub admissions: Vec<Admission>,
    /// For the campaign to hear of.
    pub news: Vec<News>,
    batches: u64,
    /// The calls that have run, the latest last.
    recent: VecDeque<usize>,
    lost: Vec<usize>,
}

impl<'a> Search<'a> {
    pub fn new(board: &'a Board<'a>, job: Rc<Job>, number: usize) -> Self {
        let stream = (board.options.shard.0 << 16 | number) as u64;
        Self {
            random: Random::seed_from_u64(board.options.seed ^ stream.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            cases: std::iter::repeat_with(Case::default).take(MAX_CASES).collect(),
            board,
            job,
            number,
            calls: Vec::new(),
            subjects: Vec::new(),
            spent: 0,
            spent_on_slow_cases: 0,
            admissions: Vec::new(),
            news: Vec::new(),
            batches: 0,
            recent: VecDeque::new(),
            lost: Vec::new(),
        }
    }

    /// Returns its index here.
    pub fn add_call(&mut self, call: Call, seeds: &[Mutant], go_on: GoOn) -> Result<usize, Error> {
        let (index, subject) = (self.calls.len(), call.plan.subject);
        self.subjects.resize_with(self.subjects.len().max(subject + 1), Subject::default);
        self.subjects[subject].is_public = call.executor.snapshot.is_public;
        self.calls.push(call);
        self.with_call(index, |search| {
            let entries = |search: &Self| search.subjects[subject].corpus(Lane::Alone).entries.len();
            let before = entries(search);
            seeds.iter().try_for_each(|seed| search.admit(index, seed.clone(), Origin::Seed, go_on))?;
            // If every seed crashes, the call as it was made is still there to start from.
            if entries(search) == before && !seeds.contains(&Mutant::default()) {
                search.admit(index, Mutant::default(), Origin::Seed, go_on)?;
            }
            let following = search.calls[index]
                .plan
                .following
                .map(|following| Mutant { follow: following.calls, ..Mutant::default() });
            following.map_or(Ok(()), |seed| search.admit(index, seed, Origin::Seed, go_on))
        })?;
        Ok(index)
    }

    /// All work on a call goes through here. If the call's process dies, only that call is given up.
    pub fn with_call<T: Default>(
        &mut self,
        index: usize,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.lost.contains(&index) {
            return Ok(T::default());
        }
        let was_recent = self.recent.contains(&index);
        self.recent.retain(|&other| other != index);
        self.recent.push_back(index);
        if self.recent.len() > MOST_WORKERS
            && let Some(oldest) = self.recent.pop_front()
        {
            self.calls[oldest].executor.rest();
        }
        // Starting a worker costs about as much as a small batch.
        let has_worker = self.recent.len() < MOST_WORKERS || was_recent;
        let before = self.calls[index].executor.spent;
        let outcome = work(self);
        let cost = self.calls[index].executor.spent - before + if has_worker { 0 } else { BATCH_COST / 2 };
        self.charge(cost);
        self.board.furthest_read.fetch_max(self.job.arena.furthest_read(), Relaxed);
        match outcome {
            Err(error) if error.is_of_one_call() => {
                let subject = self.calls[index].plan.subject;
                self.subjects[subject].corpora.iter_mut().for_each(|corpus| corpus.lose(index));
                self.lost.push(index);
                self.news.push(News::Lost { subject, reason: error.to_string() });
                Ok(T::default())
            }
            outcome => outcome,
        }
    }

    /// Adds to what has been spent.
    pub fn charge(&mut self, cost: u64) {
        self.spent = self.spent.saturating_add(cost);
        self.board.spent.fetch_add(cost, Relaxed);
    }

    /// The function whose turn it is, among those whose corpus in this lane has anything.
    pub fn next_subject(
        &self,
        schedule: &mut Schedule,
        lane: Lane,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let triage = self.board.triage();
        schedule.choose(&self.subjects, |index| {
            self.subjects[index].corpus(lane).is_alive() && !triage.retired.contains(&index) && is_wanted(index)
        })
    }

    /// Notes that so many edited calls have been made.
    pub fn count(&mut self, call: usize, executions: u64) {
        self.board.executions.fetch_add(executions, Relaxed);
        self.news.push(News::Ran { subject: self.calls[call].plan.subject, executions });
    }

    pub fn draft(&self, call: usize, mutant: &Mutant) -> Box<Draft> {
        let call = &self.calls[call];
        Box::new(Draft {
            log: call.log(mutant),
            program: call.executor.snapshot.program.clone(),
            reach: call.plan.reach,
        })
    }

    /// Runs one mutant under the full limits, and notes what could have failed in it.
    pub fn run_visiting(
        &mut self,
        index: usize,
        mutant: &Mutant,
        go_on: GoOn,
    ) -> retake_process::Result<Option<(Execution, Vec<Visit>)>> {
        let (call, arena) = (&mut self.calls[index], &self.job.arena);
        let full = if mutant.follow > 0 { call.plan.limits_for(mutant) } else { call.plan.full };
        let mut execution = None;
        let run = || arena.remembering(|| call.run_alone(mutant, &full, go_on)).map(|ran| execution = ran);
        let visits = arena.note_visits(self.job.host.setting.has_faults(), run)?;
        Ok(execution.map(|execution| (execution, visits)))
    }

    /// Adds a mutant to the corpus, with what one more run shows of its edges, comparisons and fault points.
    pub fn admit(&mut self, index: usize, mutant: Mutant, origin: Origin, go_on: GoOn) -> Result<(), Error> {
        let job = self.job.clone();
        let mut ran = None;
        let mut comparisons =
            job.arena.log_comparisons(false, || self.run_visiting(index, &mutant, go_on).map(|run| ran = run))?;
        let Some((execution, visits)) = ran else { return Ok(()) };
        if let Some(stopped) = self.calls[index].stopped(0) {
            self.offer(index, &mutant, &stopped, self.board.now(), go_on);
            return Ok(());
        }
        let edges = job.arena.last_edges();
        let call = &self.calls[index];
        let (subject, number, is_mutable) = (call.plan.subject, call.plan.number, !call.slots.is_empty());
        let privacy = &call.executor.snapshot.program.privacy;
        // Most numbers are small, and so no text.
        let is_secret = |operand: &Vec<u8>| !operand.ends_with(&[0, 0]) && privacy.gives_away(operand);
        comparisons.retain(|comparison| match comparison.kind {
            OperandKind::Bytes => !comparison.operands.iter().any(|operand| privacy.gives_away(operand)),
            _ => !comparison.operands.iter().any(is_secret),
        });
        if origin == Origin::Own || (origin == Origin::Seed && self.number == 0) {
            self.news.push(News::Grew { call: number, draft: self.draft(index, &mutant), mutant: mutant.clone() });
        }
        let depths = self.probe(index, &mutant, (origin != Origin::Peer).then_some("reached"), self.board.now())?;
        let lane = Lane::of(&mutant);
        self.subjects[subject].edges = job.arena.edges_in_map(subject);
        let corpus = self.subjects[subject].corpus_mut(lane);
        let entry = (is_mutable || lane == Lane::Beyond).then_some(Parent { lane, entry: corpus.entries.len() });
        if entry.is_some() {
            corpus.add(Entry::new(index, mutant.clone(), &execution, depths, origin == Origin::Seed), &edges);
        }
        if origin != Origin::Peer {
            self.examine(index, &[(&mutant, execution)], go_on)?;
        }
        self.admissions.push(Admission { call: index, mutant, entry, origin, edges, comparisons, visits });
        Ok(())
    }
}
