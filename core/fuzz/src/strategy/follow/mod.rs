//! Follows the test after an edited call, since that is where a setter's value or a parsed tree does its damage.

use std::collections::VecDeque;

use retake_contract::Mutant;

use super::values::{Turn, Workbench};
use super::{Strategy, share_beyond};
use crate::call::{Call, GoOn};
use crate::error::Error;
use crate::search::{Admission, Lane, Origin, Schedule, Search};
use retake_formats::random::{Draw, Random};

/// The strategy that follows the test.
#[derive(Default)]
pub struct Follow {
    schedule: Schedule,
    /// Mutants that have found new coverage on their own, and are yet to be followed, each with its call.
    waiting: VecDeque<(usize, Mutant)>,
    /// The subjects that have a call with anything to mutate, after which the test makes another.
    worthwhile: Vec<bool>,
    turns: u64,
}

/// Makes a mutant go on with its test: mostly as far as that uses the call's objects.
pub fn let_follow(call: &Call, mutant: &mut Mutant, random: &mut Random) {
    let Some(following) = call.plan.following else { return };
    if mutant.follow == 0 || random.one_in(4) {
        mutant.follow = if random.one_in(3) { random.length(following.calls as usize) as u32 } else { following.calls };
    }
    // The test looks for its results in its own buffers, so those stay unless they are changed.
    let model = &call.plan.model;
    mutant.values.retain(|value| model.slots[value.slot].buffer().is_none_or(|buffer| value.bytes != buffer.original));
}

impl Strategy for Follow {
    fn share(&self, search: &Search) -> f64 {
        share_beyond(search)
    }

    fn admitted(&mut self, search: &mut Search, Admission { call: index, mutant, origin, .. }: &Admission) {
        const MOST_WAITING: usize = 4096;
        let call = &search.calls[*index];
        if call.plan.following.is_none() || call.slots.is_empty() || call.plan.usual_calls.len() < 2 {
            return;
        }
        self.worthwhile.resize(search.subjects.len(), false);
        self.worthwhile[call.plan.subject] = true;
        if *origin == Origin::Own
            && !mutant.has_other_calls()
            && mutant.faults.is_empty()
            && self.waiting.len() < MOST_WAITING
        {
            let mut mutant = mutant.clone();
            let_follow(call, &mut mutant, &mut search.random);
            call.repair.apply(&call.plan.model, &mut mutant);
            self.waiting.push_back((*index, mutant));
        }
    }

    fn turn(
        &mut self,
        search: &mut Search,
        bench: &mut Workbench,
        most: u64,
        go_on: GoOn,
    ) -> Result<Option<u64>, Error> {
        const IMPORTS_PER_TURN: usize = 16;
        self.turns += 1;
        if let Some(&(call, _)) = self.waiting.front().filter(|_| self.turns.is_multiple_of(2)) {
            let count = self.waiting.iter().take(IMPORTS_PER_TURN).take_while(|(own, _)| *own == call).count();
            search.import(call, self.waiting.drain(..count).map(|(_, mutant)| mutant).collect(), Origin::Own, go_on)?;
            return Ok(Some(0));
        }
        let is_worthwhile = |subject: usize| self.worthwhile.get(subject) == Some(&true);
        let Some(subject) = search.next_subject(&mut self.schedule, Lane::Beyond, is_worthwhile) else {
            return Ok(None);
        };
        let turn = Turn { subject, parents: Lane::Beyond, only_parent: None, most };
        let (ran, cost) = bench.run(search, turn, go_on, &mut |mutator, mutant| {
            let slot = mutator.mutate(mutant);
            let_follow(mutator.call(), mutant, mutator.random);
            slot
        })?;
        self.schedule.charge(&search.subjects, subject, Lane::Beyond, cost);
        Ok(Some(ran))
    }
}
