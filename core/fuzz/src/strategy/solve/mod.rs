//! Once coverage has stalled, traces corpus entries and asks a solver for the edits that mutation has not found.

mod agenda;

use std::collections::VecDeque;
use std::rc::Rc;

use agenda::{Agenda, Candidate, urgency};
use retake_contract::Form;
use retake_solve::{Effort, Kind, Question, Run, Scope, Solver};
use retake_trace::timeline::Timeline;

use super::Strategy;
use super::values::Workbench;
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Admission, Asked, BATCH_COST, News, Origin, Search, Solved};

/// About a second of mutation. Most bugs that need no solver are found before that.
const SECOND: u64 = 600_000_000;
/// So many instructions of a run are traced.
const MOST_INSTRUCTIONS: u64 = 3_000_000;

/// A question that waits for its turn.
struct Waiting {
    call: usize,
    run: Rc<Run>,
    question: Question,
    effort: Effort,
}

/// The strategy that solves.
#[derive(Default)]
pub struct Solve {
    solver: Option<Solver>,
    /// Set once it has turned out that nothing can be solved on this machine.
    is_unable: bool,
    agenda: Agenda,
    /// Those of the latest run, and those of any run that have needed more effort.
    fresh: VecDeque<Waiting>,
    hard: VecDeque<Waiting>,
    /// What the hard ones, and all else, have cost since an answer last gained something.
    hard_cost: u64,
    other_cost: u64,
    /// Whether its latest turn was given to a hard one.
    was_hard: bool,
    /// What the search had spent after that turn.
    spent_then: u64,
    /// How many edges there were when last looked at, and what had been spent when other strategies last added any.
    edges: u64,
    grown_at: u64,
}

impl Solve {
    fn has_stalled(&mut self, search: &Search) -> bool {
        if std::mem::replace(&mut self.edges, search.job.arena.edges()) != self.edges {
            self.grown_at = search.spent;
        }
        search.spent >= SECOND && search.spent - self.grown_at >= (SECOND / 8).max(search.spent / 32)
    }

    fn give_up(&mut self, search: &mut Search, cause: impl std::fmt::Display) {
        self.is_unable = true;
        self.agenda = Agenda::default();
        search.news.push(News::Warning(format!("coverage has stalled, and the solver cannot help: {cause}")));
    }

    /// Adds the questions of one more run. Returns what that has cost.
    fn trace(&mut self, search: &mut Search, Candidate { subject, parent, mutant, .. }: Candidate, go_on: GoOn) -> u64 {
        let entry = &search.subjects[subject].corpus(parent.lane).entries[parent.entry];
        let (index, call) = (entry.call, &search.calls[entry.call]);
        let mut mutant = mutant.unwrap_or_else(|| entry.mutant.clone());
        let model = &call.plan.model;
        // A read callback is answered by the agent only if its stream is edited.
        let streams = (0..model.slots.len()).filter(|&slot| matches!(model.slots[slot].place.form, Form::Stream(_)));
        streams.filter(|&slot| !model.slots[slot].is_frozen).for_each(|slot| _ = mutant.edit(model, slot));
        let Some(solver) = &mut self.solver else { return 0 };
        let is_wanted = &mut |question: &Question| self.agenda.is_due(question, call);
        let traced = call.executor.watch(model, &mutant, call.plan.full, |single| {
            let mut timeline = Timeline::for_values(single, MOST_INSTRUCTIONS, go_on)?;
            solver.follow(&mut timeline, Scope { model, mutant: &mutant, positions: 0..u64::MAX, is_wanted }, go_on)
        });
        let run = match traced {
            Ok(Some(run)) => Rc::new(run),
            Err(error @ retake_process::Error::CannotTrace(_)) => {
                self.give_up(search, error);
                return 0;
            }
            // Whatever has gone wrong has happened to a copy.
            _ => return 16 * BATCH_COST,
        };
        self.agenda.taken.extend(&run.taken);
        let mut questions = run.questions.clone();
        questions.sort_by_key(|question| urgency(question, call));
        let waiting = |question| Waiting { call: index, run: run.clone(), question, effort: Effort::Quick };
        self.fresh.extend(questions.into_iter().map(waiting));
        run.cost
    }

    /// Runs the answers to a question. Returns what it has cost to find them.
    fn ask(&mut self, search: &mut Search, waiting: Waiting, go_on: GoOn) -> Result<u64, Error> {
        /// Each keeps the formulas of its run in memory.
        const MOST_HARD: usize = 12;
        let Waiting { call: index, ref run, ref question, effort } = waiting;
        let call = &search.calls[index];
        let Some(solver) = self.solver.as_mut().filter(|_| self.agenda.is_new(question, call)) else { return Ok(0) };
        let answer = solver.answer(run, question, &call.plan.model, effort, go_on);
        let (subject, news) = (call.plan.subject, search.news.len());
        let edges = |search: &Search| search.job.arena.edges() + search.job.arena.edges_in_map(subject);
        let before = edges(search);
        // A wrapped size takes no new path, and does its harm only once the block is filled. Mutation can see to that.
        let wrapped = answer.mutants.first().filter(|_| question.kind == Kind::Wrap).cloned();
        search.import(index, answer.mutants, Origin::Own, go_on)?;
        if let Some(mutant) = wrapped {
            search.with_call(index, |search| search.admit(index, mutant, Origin::Own, go_on))?;
        }
        let has_crashed = search.news[news..].iter().any(|news| matches!(news, News::Suspect { .. }));
        let has_gained = has_crashed || edges(search) > before;
        let at = || search.calls[index].executor.snapshot.space.place_of(question.address);
        let solved = has_gained.then(|| Solved { kind: question.kind, at: at(), has_crashed });
        let verdict = solved.map_or(if answer.is_open { Asked::TooHard } else { Asked::NoGain }, Asked::Solved);
        search.news.push(News::Asked(verdict));
        if has_gained {
            (self.edges, self.hard_cost, self.other_cost) = (search.job.arena.edges(), 0, 0);
        } else if let Some(effort) = effort.more().filter(|_| answer.is_open) {
            // The newest run's questions are those furthest into the code.
            let place = self.hard.iter().position(|other| other.effort >= effort).unwrap_or(self.hard.len());
            self.hard.insert(place, Waiting { effort, ..waiting });
            self.hard.truncate(MOST_HARD);
        }
        Ok(answer.cost)
    }
}

impl Strategy for Solve {
    /// On ordinary parsers a solver adds little, so it keeps more than a small share only while it gains something.
    /// Where mutation has found nothing for most of the run, a hard question may be all that stands in the way, and so
    /// those get some seconds before their share falls.
    fn share(&self, search: &Search) -> f64 {
        const LEAST: f64 = 0.025;
        let is_stuck = search.spent - self.grown_at > search.spent / 2;
        let (most, half_life, cost) = match self.was_hard {
            true if is_stuck => (2.0, 2 * SECOND, self.hard_cost),
            true => (0.25, SECOND / 8, self.hard_cost),
            false => (if is_stuck { 1.0 } else { 0.25 }, SECOND / 8, self.other_cost),
        };
        LEAST + most * 0.5f64.powf(cost as f64 / half_life as f64)
    }

    fn admitted(&mut self, search: &mut Search, admission: &Admission) {
        // Whoever has found an entry traces it, and the first job the seeds.
        let is_own = admission.origin == Origin::Own || (admission.origin == Origin::Seed && search.number == 0);
        if let Some(parent) = admission.entry.filter(|_| admission.mutant.calls.is_empty())
            && is_own
            && search.board.options.solves
            && !self.is_unable
        {
            let subject = search.calls[admission.call].plan.subject;
            self.agenda.add(subject, parent, admission, search.spent == self.spent_then);
        }
    }

    fn turn(&mut self, search: &mut Search, _: &mut Workbench, _: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        let has_work = !(self.agenda.is_empty() && self.fresh.is_empty() && self.hard.is_empty());
        if !self.has_stalled(search) || !has_work || self.is_unable {
            return Ok(None);
        }
        if self.solver.is_none() {
            match Solver::new() {
                Ok(solver) => self.solver = Some(solver),
                Err(error) => {
                    self.give_up(search, error);
                    return Ok(None);
                }
            }
        }
        // Hard questions wait for the runs that have anything new.
        self.was_hard = self.fresh.is_empty()
            && !self.hard.is_empty()
            && (2 * self.hard_cost <= self.other_cost || !self.agenda.has_news());
        let cost = match if self.was_hard { self.hard.pop_front() } else { self.fresh.pop_front() } {
            Some(waiting) => self.ask(search, waiting, go_on)?,
            None => self.agenda.next_run(search).map_or(0, |candidate| self.trace(search, candidate, go_on)),
        };
        *if self.was_hard { &mut self.hard_cost } else { &mut self.other_cost } += cost;
        search.charge(cost);
        self.spent_then = search.spent;
        Ok(Some(0))
    }
}
