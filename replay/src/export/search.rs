//! Looks for the plainest version of an exported program that ends as its log does.

use std::collections::BTreeSet;
use std::rc::Rc;

use retake_process::call::transcript::ToldCall;

use super::proof::{Proof, Prover};
use super::source::{Draft, Plan, Program};

/// Each trial takes a compilation and a run.
const MOST_TRIALS_TO_SHRINK: usize = 24;
const MOST_ALLOCATIONS: usize = 64;
const MOST_ALLOCATIONS_IN_PAIRS: usize = 10;

pub struct Search<'a> {
    pub prover: Prover<'a>,
    pub calls: &'a [Rc<ToldCall>],
}

impl Search<'_> {
    fn prove(&self, draft: &impl Draft, plan: &Plan) -> Option<Proof> {
        draft.assemble(self.prover.project, plan).map(|program| self.prover.prove(&program))
    }

    /// Nothing tells how many other allocations come before one that the log makes fail, so each number is tried.
    fn failing_allocations(&self) -> Vec<Option<(usize, [usize; 2])>> {
        let first = self.calls.iter().position(|call| call.is_own || call.is_inserted).unwrap_or(0);
        match self.prover.log.faults().count() {
            0 => vec![None],
            1 => (1..=MOST_ALLOCATIONS).map(|only| Some((first, [only, 0]))).collect(),
            _ => (2..=MOST_ALLOCATIONS_IN_PAIRS)
                .flat_map(|second| (1..second).map(move |one| Some((first, [one, second]))))
                .collect(),
        }
    }

    /// Returns the first plan that is proved, or else the first that could be built, or else the first.
    fn find(&self, draft: &impl Draft) -> Option<(Plan, Proof)> {
        let is_essential = |index: &usize| {
            self.calls[*index].is_own || self.calls[*index].is_inserted || index + 1 == self.calls.len()
        };
        let related = draft.script().excerpt(&(0..self.calls.len()).filter(is_essential).collect(), true, None).calls;
        let mut sets = vec![related, (0..self.calls.len()).collect()];
        sets.dedup();
        let mut best: Option<(Plan, Proof)> = None;
        for calls in sets {
            'declarations: for has_headers in [true, false] {
                for failing in self.failing_allocations() {
                    let plan = Plan { calls: calls.clone(), has_headers, failing, ..Plan::default() };
                    match self.prove(draft, &plan) {
                        Some(Proof::Same) => return Some((plan, Proof::Same)),
                        Some(proof @ Proof::Other(_)) => {
                            best = best.filter(|(_, known)| matches!(known, Proof::Other(_))).or(Some((plan, proof)))
                        }
                        unbuilt => {
                            best = best.or(unbuilt.map(|proof| (plan, proof)));
                            continue 'declarations;
                        }
                    }
                }
                break;
            }
        }
        best
    }

    /// Leaves out ever smaller runs of calls.
    fn shrink(&self, draft: &impl Draft, plan: &mut Plan) {
        let last = self.calls.len() - 1;
        let (mut size, mut trials) = (plan.calls.len(), 0);
        while size > 0 {
            let optional: Vec<_> = plan.calls.iter().copied().filter(|&index| index != last).collect();
            for piece in optional.chunks(size) {
                let wanted: BTreeSet<_> = plan.calls.iter().copied().filter(|index| !piece.contains(index)).collect();
                let fewer = Plan { calls: draft.script().excerpt(&wanted, false, None).calls, ..plan.clone() };
                if fewer.calls.len() < plan.calls.len() && trials < MOST_TRIALS_TO_SHRINK {
                    trials += 1;
                    if self.prove(draft, &fewer) == Some(Proof::Same) {
                        *plan = fewer;
                    }
                }
            }
            size = if size == 1 { 0 } else { size.min(plan.calls.len()).div_ceil(2) };
        }
    }

    /// Returns the first draft that is proved, or else the first.
    pub fn run(&self, drafts: impl IntoIterator<Item = impl Draft>) -> Option<(Program, Proof)> {
        let mut first = None;
        for draft in drafts {
            let (mut plan, proof) = self.find(&draft)?;
            if proof == Proof::Same && self.prover.crash.is_some() {
                self.shrink(&draft, &mut plan);
            }
            if proof == Proof::Same || first.is_none() {
                plan.silenced
                    .extend(self.prover.build(&draft.assemble(self.prover.project, &plan)?).unwrap_or_default());
                first = Some((draft.assemble(self.prover.project, &plan)?, proof.clone()));
            }
            if proof == Proof::Same || self.prover.log.faults().next().is_some() {
                break;
            }
        }
        first
    }
}
