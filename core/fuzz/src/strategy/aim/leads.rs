//! Aims the public calls at the crashes of internal functions, which count only if one of them gets there.

use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Lane, Search};
use crate::strategy::Strategy;
use crate::strategy::values::{Turn, Workbench};
use retake_formats::random::Draw;

/// A lead that no public call has reached after so many turns is given up.
const MOST_TURNS: u32 = 256;

/// The strategy that mutates the entry which has come nearest to a lead, and puts the lead's own data into it.
#[derive(Default)]
pub struct Leads {
    /// For each lead.
    turns: Vec<u32>,
}

impl Strategy for Leads {
    fn share(&self, _: &Search) -> f64 {
        0.3
    }

    fn turn(
        &mut self,
        search: &mut Search,
        bench: &mut Workbench,
        most: u64,
        go_on: GoOn,
    ) -> Result<Option<u64>, Error> {
        self.turns.resize(search.board.leads().len(), 0);
        let Some(index) = (0..self.turns.len())
            .filter(|&index| self.turns[index] < MOST_TURNS)
            .min_by_key(|&index| self.turns[index])
        else {
            return Ok(None);
        };
        self.turns[index] += 1;
        let lead = search.board.leads()[index].clone();
        let public = search.subjects.iter().enumerate().filter(|(_, subject)| subject.is_public);
        let near: Vec<_> = public
            .filter_map(|(subject, own)| Some((subject, own.corpus(Lane::Alone).nearest_to(&lead.edges)?)))
            .collect();
        let nearest = near.iter().map(|(_, (_, depth))| *depth).max();
        let best: Vec<_> = near.into_iter().filter(|(_, (_, depth))| Some(*depth) == nearest).collect();
        let Some(&(subject, (entry, _))) = search.random.among(&best) else { return Ok(Some(0)) };
        let turn = Turn { subject, parents: Lane::Alone, only_parent: Some(entry), most };
        let (ran, _) = bench.run(search, turn, go_on, &mut |mutator, mutant| {
            let (call, data) = (mutator.call(), mutator.random.among(&lead.data));
            let slot = call.slots.pick(mutator.random);
            match data.filter(|_| call.plan.model.slots[slot].buffer().is_some() && mutator.random.one_in(2)) {
                Some(data) => {
                    let bytes = &mut mutant.edit(&call.plan.model, slot).bytes;
                    let start = mutator.random.below(bytes.len() + 1);
                    let end = [start, (start + data.len()).min(bytes.len()), bytes.len()][mutator.random.below(3)];
                    bytes.splice(start..end, data.iter().copied());
                    None
                }
                None => mutator.mutate(mutant),
            }
        })?;
        Ok(Some(ran))
    }
}
