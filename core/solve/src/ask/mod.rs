//! Puts questions to z3, and turns its replies into mutants.

mod script;
mod z3;

use std::path::PathBuf;

use retake_contract::{Model, Mutant};
use retake_trace::timeline::Timeline;
use script::{Slice, nearest_inputs};
use z3::{Reply, Z3};

use crate::formula::{Op, Term};
use crate::machine::Lifter;
use crate::walk::{Kind, Question, Run, Scope};

/// So many bytes of the input are free at first, and so many once those have not been enough.
const NEAR_INPUTS: usize = 24;
const WIDE_INPUTS: usize = 96;

/// Why there is no solver.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Error {
    #[error("z3 is not installed; on Debian: apt-get install z3")]
    NoZ3,
    #[error("the semantics of x86-64 cannot be loaded: {0}")]
    NoSemantics(#[from] libsla::Error),
}

/// How long z3 may work on each form of a question. It is counted in z3's own steps, so no clock decides.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effort {
    /// About a tenth of a second.
    Quick,
    /// About a second.
    Thorough,
    /// Some seconds.
    Utmost,
}

impl Effort {
    /// The next greater one.
    pub fn more(self) -> Option<Self> {
        [Self::Thorough, Self::Utmost].into_iter().find(|&more| more > self)
    }

    /// The most steps, and the most weight of a script.
    fn limits(self) -> (u64, u64) {
        match self {
            Self::Quick => (150_000, 5000),
            Self::Thorough => (3_000_000, 20_000),
            Self::Utmost => (20_000_000, 50_000),
        }
    }
}

/// What has come of a question.
#[derive(Default)]
pub struct Answer {
    /// The edits that may do what was asked.
    pub mutants: Vec<Mutant>,
    /// Whether more effort might find some, or better ones.
    pub is_open: bool,
    /// See [`Run::cost`].
    pub cost: u64,
}

/// Makes formulas, and has them solved.
pub struct Solver {
    lifter: Lifter,
    program: PathBuf,
    z3: Option<Z3>,
}

/// One question while it is being worked on.
struct Attempt<'a> {
    run: &'a Run,
    model: &'a Model,
    effort: Effort,
    answer: Answer,
    go_on: &'a mut dyn FnMut() -> bool,
}

impl Solver {
    /// It starts z3 only once there is a question.
    pub fn new() -> Result<Self, Error> {
        let program = which::which("z3").map_err(|_| Error::NoZ3)?;
        Ok(Self { lifter: Lifter::new()?, program, z3: None })
    }

    /// Makes the formulas of a run. The timeline is from `Timeline::for_values`, and stands at its start.
    pub fn follow(
        &mut self,
        timeline: &mut Timeline,
        scope: Scope,
        go_on: &mut dyn FnMut() -> bool,
    ) -> retake_process::Result<Run> {
        Run::of(timeline, &mut self.lifter, scope, go_on)
    }

    /// Looks for edits that keep the run on its path up to the question, and then do what that asks.
    pub fn answer(
        &mut self,
        run: &Run,
        question: &Question,
        model: &Model,
        effort: Effort,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Answer {
        let mut attempt = Attempt { run, model, effort, answer: Answer::default(), go_on };
        question.goals.iter().any(|&goal| self.reach(&mut attempt, question, goal));
        attempt.answer
    }

    /// Returns whether it has found an input that stays on the path.
    fn reach(&mut self, attempt: &mut Attempt, question: &Question, goal: Term) -> bool {
        let Run { terms, constraints, .. } = attempt.run;
        let earlier = &constraints[..question.constraints];
        let path = |slice: &Slice, has_pins: bool| -> Vec<Term> {
            let kept =
                earlier.iter().filter(|constraint| slice.varies(constraint.truth) && (has_pins || !constraint.is_pin));
            kept.map(|constraint| constraint.truth).chain([goal]).collect()
        };
        let near = Slice::new(terms, nearest_inputs(terms, [goal], NEAR_INPUTS));
        let first = path(&near, matches!(question.kind, Kind::Branch | Kind::Switch));
        match self.solve(attempt, &near, &first) {
            Reply::Found(_) => return true,
            Reply::Unknown => {}
            Reply::Impossible => {
                // The bytes that share a constraint with the goal's may have to change too.
                let mut free = nearest_inputs(terms, first.iter().rev().copied(), WIDE_INPUTS);
                free.extend(&near.free);
                let wide = Slice::new(terms, free);
                let second = path(&wide, false);
                let is_other = wide.free != near.free || second != first;
                if is_other && matches!(self.solve(attempt, &wide, &second), Reply::Found(_)) {
                    return true;
                }
            }
        }
        // The branch may be reached by another path too. A check that guards an access is on all of them.
        if question.kind == Kind::Branch
            && first.len() > 1
            && (attempt.effort == Effort::Quick || !attempt.answer.is_open)
        {
            self.solve(attempt, &near, &[goal]);
        }
        false
    }

    fn solve(&mut self, attempt: &mut Attempt, slice: &Slice, truths: &[Term]) -> Reply {
        // Fitted to the times of the benchmark's questions.
        const PER_QUESTION: u64 = 3_000_000;
        const PER_TERM: u64 = 3;
        const PER_WEIGHT: u64 = 15_000;
        const PER_STEP: u64 = 300;
        let Attempt { run, model, effort, answer, go_on } = attempt;
        let (steps, most_weight) = effort.limits();
        let rules = run.inputs.rules.iter().filter(|&&rule| slice.varies(rule));
        answer.cost += PER_TERM * run.terms.count() as u64;
        let Some((script, weight)) = slice.script(&Vec::from_iter(rules.chain(truths).copied()), most_weight) else {
            answer.is_open = true;
            return Reply::Unknown;
        };
        let names: Vec<_> = slice.free.iter().map(|input| input.0).collect();
        let z3 = self.z3.take().or_else(|| Z3::start(&self.program).ok());
        let replied = z3.as_ref().and_then(|z3| z3.ask(&script, &names, steps, go_on));
        self.z3 = z3.filter(|_| replied.is_some());
        let (reply, used) = replied.unwrap_or((Reply::Unknown, steps));
        answer.cost += PER_QUESTION + PER_WEIGHT * weight + PER_STEP * used;
        match &reply {
            Reply::Found(values) => {
                let change = |&(name, byte): &(u32, u8)| {
                    let node = run.terms[*slice.free.get(&Term(name))?];
                    let Op::Input(input) = node.op else { return None };
                    (node.value != byte.into()).then_some((input, byte))
                };
                answer.mutants.extend(run.mutant_with(model, &values.iter().filter_map(change).collect::<Vec<_>>()));
            }
            Reply::Unknown => answer.is_open = true,
            Reply::Impossible => {}
        }
        reply
    }
}
