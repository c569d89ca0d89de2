//! One traced run as formulas, with the questions that can be asked of it.

use std::ops::Range;
use std::sync::Arc;

use retake_contract::{Model, Mutant, Repair};
use retake_process::intercept::Program;
use retake_process::{Error, Result};
use retake_trace::step::Traps;
use retake_trace::timeline::Timeline;

use super::doubts::Subject;
use super::inputs::Inputs;
use super::questions::{Question, goals_of_access, questions};
use super::{Constraint, Walk};
use crate::formula::Terms;
use crate::machine::Lifter;

/// Which run is looked at, and for what.
pub struct Scope<'a> {
    /// What can be changed in the call.
    pub model: &'a Model,
    /// What has been changed in this run.
    pub mutant: &'a Mutant,
    /// Only the instructions at these positions are asked about.
    pub positions: Range<u64>,
    /// Whether a question is worth keeping.
    pub is_wanted: &'a mut dyn FnMut(&Question) -> bool,
}

/// One traced run as formulas. It needs no process any more.
pub struct Run {
    /// In the order of their positions.
    pub questions: Vec<Question>,
    /// Each branch that depends on the input, with where it has gone.
    pub taken: Vec<(u64, u64)>,
    /// What it has taken to make this, in the time of one block of instrumented code.
    pub cost: u64,
    pub(crate) terms: Terms,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) inputs: Inputs,
    mutant: Mutant,
    program: Arc<Program>,
}

impl Run {
    /// The timeline is from `Timeline::for_values`, and stands at its start.
    pub(crate) fn of(
        timeline: &mut Timeline,
        lifter: &mut Lifter,
        scope: Scope,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Self> {
        let entry = timeline.snapshot().ok_or(Error::Strayed)?.target.entry();
        // A log may insert calls before its own.
        if timeline.tracee().registers.rip != entry {
            timeline.advance_to(timeline.length(), &Traps::at([entry]))?;
        }
        let snapshot = timeline.snapshot().ok_or(Error::Strayed)?;
        let (space, program) = (timeline.space(), snapshot.program.clone());
        let mut walk = Walk::new(lifter, &space, timeline.position(), scope.positions.start);
        walk.inputs = Inputs::place(scope.model, scope.mutant, snapshot, timeline.tracee(), &mut walk.state);
        let end = scope.positions.end.min(timeline.length());
        timeline.follow_values(end, &mut |timeline, footprints, operands| {
            walk.take(timeline, footprints, operands) && go_on()
        })?;

        let cost = walk.cost();
        let Walk { state, constraints, inputs, doubts, taken, has_asan, .. } = walk;
        let mut doubts: Vec<_> = doubts
            .values()
            .flat_map(|both| &both[..if both[0].position == both[1].position { 1 } else { 2 }])
            .collect();
        doubts.sort_by_key(|doubt| doubt.position);
        let (mut terms, mut kept) = (state.terms, Vec::new());
        for doubt in doubts {
            for mut question in
                questions(doubt, &mut terms, &space).into_iter().filter(|question| (scope.is_wanted)(question))
            {
                if let Subject::Access { block, .. } = doubt.subject {
                    if has_asan && block.is_none() {
                        timeline.seek(doubt.position)?;
                    }
                    question.goals =
                        goals_of_access(&mut terms, doubt.subject, has_asan.then(|| timeline.tracee().memory()));
                }
                question.goals.retain(|&goal| terms.as_constant(goal).is_none());
                kept.extend((!question.goals.is_empty()).then_some(question));
            }
        }
        let (taken, mutant) = (taken.into_iter().collect(), scope.mutant.clone());
        Ok(Self { questions: kept, taken, cost, terms, constraints, inputs, mutant, program })
    }

    /// Its mutant with other values for some unknowns. `None` if that is no change, or spells out a secret.
    pub(crate) fn mutant_with(&self, model: &Model, values: &[(u32, u8)]) -> Option<Mutant> {
        let mut changed = self.inputs.apply(model, &self.mutant, values);
        Repair::new(model).apply(model, &mut changed);
        let leaks = |slot: usize| {
            let (old, new) = (self.mutant.bytes(model, slot), changed.bytes(model, slot));
            let mut places = (0..old.len().min(new.len())).filter(|&offset| old[offset] != new[offset]);
            let first = places.next().unwrap_or(new.len());
            let part = &new[first..places.next_back().map_or(first, |last| last + 1)];
            self.program.privacy.gives_away(part)
                || (self.program.privacy.gives_away(new) && !self.program.privacy.gives_away(old))
        };
        (changed != self.mutant && !changed.values.iter().any(|value| leaks(value.slot))).then_some(changed)
    }
}
