//! Chooses the runs that are traced, and the questions that are asked of them.

use std::cmp::Reverse;

use retake_contract::{Mutant, Side};
use retake_solve::{Kind, Question};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::call::Call;
use crate::search::{Admission, Origin, Parent, Search};

/// A corpus entry that has not been traced.
pub struct Candidate {
    pub subject: usize,
    pub parent: Parent,
    /// As it was admitted, if that is small. The corpus shrinks its entries, and the solver cannot add bytes.
    pub mutant: Option<Mutant>,
    /// Whether it is the test's own input, or has been solved from that. Mutation seldom keeps all that those pass.
    is_sound: bool,
    /// Those of its edges that no traced run has taken.
    edges: Vec<u16>,
}

/// What has been looked at so far.
#[derive(Default)]
pub struct Agenda {
    candidates: Vec<Candidate>,
    /// The edges of the traced runs.
    traced_edges: FxHashSet<u16>,
    /// Their branches, each with where it has gone. Code that counts no blocks has no other record of that.
    pub taken: FxHashSet<(u64, u64)>,
    /// In how many traced runs each question could have been asked, and the number of the last of those.
    chances: FxHashMap<(Kind, u64, u64), (u32, u64)>,
    runs: u64,
}

impl Agenda {
    pub fn add(&mut self, subject: usize, parent: Parent, admission: &Admission, is_solved: bool) {
        const MOST_KEPT_BYTES: usize = 1024;
        let edges = admission.edges.iter().copied().filter(|edge| !self.traced_edges.contains(edge)).collect();
        let mutant = Some(&admission.mutant).filter(|mutant| mutant.size() <= MOST_KEPT_BYTES).cloned();
        let is_sound = is_solved || admission.origin == Origin::Seed;
        self.candidates.push(Candidate { subject, parent, mutant, is_sound, edges });
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// Whether any has passed code that no traced run has.
    pub fn has_news(&self) -> bool {
        self.candidates.iter().any(|candidate| !candidate.edges.is_empty())
    }

    /// The one that is nearest to a target, and among those the one with most code that no traced run has passed.
    pub fn next_run(&mut self, search: &Search) -> Option<Candidate> {
        let retired = search.board.triage().retired.clone();
        self.candidates.retain(|candidate| !retired.contains(&candidate.subject));
        let rank = |(index, candidate): &(usize, &Candidate)| {
            let subject = &search.subjects[candidate.subject];
            let entry = &subject.corpus(candidate.parent.lane).entries[candidate.parent.entry];
            // A long run takes longer to trace, and has harder questions.
            let merit = ((candidate.edges.len() as u64) << 16) / entry.cost.isqrt().max(1);
            let size = candidate.mutant.as_ref().map_or(0, Mutant::size);
            let (is_new, depth) = (!candidate.edges.is_empty(), entry.depths.iter().max().copied());
            (is_new, depth, subject.is_public, candidate.is_sound, merit, size, *index)
        };
        let (index, _) = self.candidates.iter().enumerate().max_by_key(rank)?;
        let candidate = self.candidates.remove(index);
        self.traced_edges.extend(&candidate.edges);
        self.candidates.iter_mut().for_each(|other| other.edges.retain(|edge| !self.traced_edges.contains(edge)));
        self.runs += 1;
        Some(candidate)
    }

    /// Whether nothing has gone that way yet.
    pub fn is_new(&self, question: &Question, call: &Call) -> bool {
        let is_new = |&edge| !call.executor.snapshot.has_taken_edge(call.plan.subject, edge);
        !self.taken.contains(&(question.address, question.to))
            && (question.edges.is_empty() || question.edges.iter().any(is_new))
    }

    /// A question that has had no answer may have one on another path, so it is asked again ever more seldom.
    pub fn is_due(&mut self, question: &Question, call: &Call) -> bool {
        let snapshot = &call.executor.snapshot;
        let is_tests =
            snapshot.entry.call().is_some() && snapshot.sides.side_at(question.address) == Some(Side::Caller);
        if is_tests || !self.is_new(question, call) {
            return false;
        }
        let (chances, last_run) = self.chances.entry((question.kind, question.address, question.to)).or_default();
        *chances += u32::from(std::mem::replace(last_run, self.runs) != self.runs);
        chances.is_power_of_two()
    }
}

/// The order in which questions are asked: the branches that lead furthest towards a target come first.
pub fn urgency(question: &Question, call: &Call) -> impl Ord + use<> {
    let progress = call.plan.aim.ways.iter().filter_map(|way| {
        let in_line = way.line.contains(&question.to).then_some(way.blocks.len());
        in_line.or_else(|| way.blocks.iter().position(|&block| block == question.to))
    });
    (Reverse(progress.max()), question.kind, question.position)
}
