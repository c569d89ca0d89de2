//! Lets a libFuzzer harness's `LLVMFuzzerCustomMutator` make mutants. It runs in the target, in place of the call.

use rand::Rng;
use retake_contract::{Action, Mutant, Slot, Store};
use retake_log::ValuePath;
use retake_process::apply::Located;
use retake_process::call::Ending;
use retake_program::HARNESS_ENTRY;

use super::Strategy;
use super::values::Workbench;
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Lane, Origin, Search};

const MUTANTS_PER_TURN: usize = 64;
/// `struct order` in the harness's `main`: the seed, the room and the length of the result.
const ORDER_BYTES: usize = 12;
/// As much as libFuzzer gives by default.
const LEAST_ROOM: usize = 4096;

/// The strategy that asks the harness.
#[derive(Default)]
pub struct Custom(Option<bool>);

/// What the mutator makes of these entries of the only call.
fn mutants_of(search: &mut Search, parents: &[Mutant], go_on: GoOn) -> Result<Vec<Mutant>, Error> {
    let (job, call) = (search.job.clone(), &mut search.calls[0]);
    let (plan, (mailbox, address)) = (call.plan.clone(), job.arena.mailbox());
    let order = call.executor.snapshot.passed().locate(&ValuePath::parameter("order"), &[]);
    let (Some(buffer), Ok(Located { place, scalar: Some(ty), .. })) =
        (plan.model.slots.first().and_then(Slot::buffer), order)
    else {
        return Ok(Vec::new());
    };
    let mut starts = vec![0];
    for (case, parent) in parents.iter().enumerate() {
        let (start, room) = (starts[case], (2 * parent.size()).max(LEAST_ROOM).min(buffer.bounds.max));
        let end = (start + ORDER_BYTES + room).next_multiple_of(8);
        let number = (address + start as u64).into();
        let ask = Action::Store(&place, Store::Set { ty: &ty, number });
        if end > mailbox.len() || !call.executor.store_with(case, &plan.model, parent, &[ask]) {
            break;
        }
        let header = [search.random.next_u32(), room as u32, 0].into_iter().flat_map(u32::to_le_bytes);
        mailbox[start..].iter().zip(header).for_each(|(cell, byte)| cell.set(byte));
        starts.push(end);
    }
    let ran = call.executor.run(0..starts.len() - 1, &plan.quick, go_on)?;
    let result = |case: usize| {
        let (header, room) = mailbox[starts[case]..starts[case + 1]].split_at(ORDER_BYTES);
        let length = u32::from_le_bytes(std::array::from_fn(|index| header[8 + index].get()));
        let mut mutant = Mutant::default();
        mutant.edit(&plan.model, 0).bytes = room.iter().take(length as usize).map(|cell| cell.get()).collect();
        mutant
    };
    Ok((0..ran).filter(|&case| job.arena.execution(case).ending() == Ending::Survived).map(result).collect())
}

impl Strategy for Custom {
    /// Its author knows the format, but retake's own mutations know what the call compares.
    fn share(&self, _: &Search) -> f64 {
        3.0
    }

    fn turn(&mut self, search: &mut Search, _: &mut Workbench, most: u64, go_on: GoOn) -> Result<Option<u64>, Error> {
        let Some(call) = search.calls.first() else { return Ok(None) };
        let has_mutator = || call.executor.snapshot.space.symbols("LLVMFuzzerCustomMutator").next().is_some();
        if !*self.0.get_or_insert_with(|| call.function() == HARNESS_ENTRY && has_mutator()) {
            return Ok(None);
        }
        let corpus = search.subjects[call.plan.subject].corpus_mut(Lane::Alone);
        if !corpus.is_alive() {
            return Ok(None);
        }
        let mut pick = || corpus.pick(&mut search.random, None).map(|entry| corpus.entries[entry].mutant.clone());
        let parents: Vec<_> = (0..MUTANTS_PER_TURN.min(most as usize)).filter_map(|_| pick()).collect();
        let mutants = search.with_call(0, |search| mutants_of(search, &parents, go_on))?;
        let ran = search.import(0, mutants, Origin::Own, go_on)?.len() as u64;
        search.count(0, ran);
        Ok(Some(ran))
    }
}
