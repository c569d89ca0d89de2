//! Gets past checksums, by repairing a field from the comparison that rejects it.
//!
//! A comparison is one of a checksum if changing a byte makes it fail, one operand stands elsewhere in the data, and
//! the call gets further once the other operand is put there.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;
use retake_contract::{Model, Mutant};
use retake_process::call::{Comparison, Ending, MAX_WATCHED_SITES, OperandKind};

use super::dictionary::narrowest;
use crate::call::GoOn;
use crate::error::Error;
use crate::search::{Origin, Search};

/// A mutation seldom breaks more checksums than this.
const ROUNDS: usize = 3;

/// For each call that has been looked at, the instructions that compare checksums.
#[derive(Default)]
pub struct Checksums(HashMap<usize, Vec<u64>>);

/// The ways in which data may hold an operand, each with the other operand in the same form.
fn spellings(comparison: &Comparison) -> Vec<[Vec<u8>; 2]> {
    let [left, right] = &comparison.operands;
    let mut spellings = Vec::new();
    if comparison.kind == OperandKind::Integer {
        let width = narrowest(left).max(narrowest(right));
        let binary = [left, right].map(|operand| operand[..width].to_vec());
        let big_endian = binary.clone().map(|bytes| bytes.into_iter().rev().collect::<Vec<_>>());
        let hex = big_endian.clone().map(|bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        spellings.extend([
            big_endian,
            binary,
            hex.clone().map(|text| text.to_uppercase().into_bytes()),
            hex.map(String::into_bytes),
        ]);
    } else if comparison.kind == OperandKind::Bytes && left.len() == right.len() {
        spellings.push([left.clone(), right.clone()]);
    }
    spellings.retain(|[one, _]| one.len() >= 2);
    spellings
}

/// Returns the slot, and the place in it, that it has changed.
fn repair(model: &Model, mutant: &mut Mutant, comparison: &Comparison) -> Option<(usize, Range<usize>)> {
    let spellings = spellings(comparison);
    for value in mutant.values.iter_mut().rev().filter(|value| model.slots[value.slot].buffer().is_some()) {
        for (stored, computed) in spellings.iter().flat_map(|[one, other]| [(one, other), (other, one)]) {
            if let Some(start) = memmem::rfind(&value.bytes, stored) {
                value.bytes[start..start + stored.len()].copy_from_slice(computed);
                return Some((value.slot, start..start + stored.len()));
            }
        }
    }
    None
}

/// Changes single bytes of the call's largest buffer, and tries to make up for each.
fn find_sites(search: &mut Search, index: usize, base: &Mutant, go_on: GoOn) -> Result<Vec<u64>, Error> {
    const CHANGES: usize = 10;
    /// Of the comparisons that a change makes fail, the last are the likeliest to have ended the call.
    const TRIED_PER_CHANGE: usize = 3;
    let (job, call) = (search.job.clone(), &mut search.calls[index]);
    let plan = call.plan.clone();
    let is_data = |&slot: &usize| {
        plan.model.slots[slot].buffer().is_some_and(|buffer| buffer.element.is_byte() && !buffer.is_blanked)
    };
    let largest = (0..plan.model.slots.len()).filter(is_data).max_by_key(|&slot| base.bytes(&plan.model, slot).len());
    let Some(slot) = largest.filter(|&slot| base.bytes(&plan.model, slot).len() >= 6) else { return Ok(Vec::new()) };
    let (limits, length) = (plan.limits_for(base), base.bytes(&plan.model, slot).len());
    let mut run = |mutant: &Mutant| {
        let mut execution = None;
        let comparisons =
            job.arena.log_comparisons(false, || call.run_alone(mutant, &limits, go_on).map(|ran| execution = ran))?;
        Ok::<_, Error>((execution.unwrap_or_default(), comparisons))
    };
    let (usual, usual_comparisons) = run(base)?;
    let mut sites = Vec::new();
    for at in
        (0..CHANGES).map(|change| if change % 2 == 0 { (1 + change * 4) % length } else { change * length / CHANGES })
    {
        let mut changed = base.clone();
        changed.edit(&plan.model, slot).bytes[at] ^= 1;
        let (broken, comparisons) = run(&changed)?;
        let is_new = |comparison: &&Comparison| {
            comparison.site != 0 && usual_comparisons.iter().all(|usual| usual.site != comparison.site)
        };
        let repaired = comparisons.iter().rev().filter(is_new).filter_map(|comparison| {
            let mut mutant = changed.clone();
            repair(&plan.model, &mut mutant, comparison)
                .filter(|(_, field)| !field.contains(&at))
                .map(|_| (comparison.site, mutant))
        });
        for (site, mutant) in repaired.take(TRIED_PER_CHANGE).collect::<Vec<_>>() {
            let (again, _) = run(&mutant)?;
            if !sites.contains(&site)
                && again.path() != broken.path()
                && (again.path() == usual.path() || again.blocks() > broken.blocks())
            {
                sites.push(site);
            }
        }
    }
    sites.truncate(MAX_WATCHED_SITES);
    Ok(sites)
}

impl Checksums {
    pub fn sites(&self, call: usize) -> &[u64] {
        self.0.get(&call).map_or(&[], Vec::as_slice)
    }

    /// Runs the stored batch, and then again each mutant that a checksum has stopped, repaired. It adds the runs to
    /// `ran`, which stays within `most`.
    pub fn run_batch(
        &mut self,
        search: &mut Search,
        index: usize,
        mut count: usize,
        most: u64,
        ran: &mut u64,
        go_on: GoOn,
    ) -> Result<(), Error> {
        let parent = search.cases[0].parent.filter(|_| count > 0);
        for _ in 0..=ROUNDS {
            let (executions, mismatches) =
                search.run_batch_watching(index, count, Origin::Own, self.sites(index), go_on)?;
            *ran += executions.len() as u64;
            let call = &search.calls[index];
            count = 0;
            for (number, mismatch) in mismatches.iter().enumerate().take(executions.len()) {
                let mutant = &mut search.cases[number].mutant;
                let is_wanted = *ran + (count as u64) < most && executions[number].ending() == Ending::Survived;
                if is_wanted
                    && mismatch.as_ref().is_some_and(|mismatch| repair(&call.plan.model, mutant, mismatch).is_some())
                {
                    call.repair.apply(&call.plan.model, mutant);
                    search.cases.swap(count, number);
                    count += usize::from(call.executor.store(count, &call.plan.model, &search.cases[count].mutant));
                }
            }
            if count == 0 {
                break;
            }
        }
        if let Some(parent) = parent.filter(|_| !self.0.contains_key(&index)) {
            let base = search.subjects[search.calls[index].plan.subject].corpus(parent.lane).entries[parent.entry]
                .mutant
                .clone();
            self.0.insert(index, find_sites(search, index, &base, go_on)?);
        }
        Ok(())
    }
}
