//! Finds which of the values that a crashing mutant leaves alone the crash depends on.

use retake_contract::{Mutant, SlotKind, Value};
use retake_log::{Needs, Observed, Witness};

use super::minimize::Trials;
use crate::call::{Call, GoOn, Stopped};

/// Of a large graph of arguments, only the values that come first are tried.
const MOST_SLOTS: usize = 48;

/// Whether some other value in the slot ends the crash. Where that cannot be tried, it may.
fn matters(trials: &mut Trials, slot: usize) -> bool {
    let plan = trials.call.plan.clone();
    let changes: [fn(&mut Value); 3] = match plan.model.slots[slot].kind {
        SlotKind::Scalar(_) => [|value| value.number = 0, |value| value.number += 1, |value| value.number -= 1],
        SlotKind::Buffer(_) => [
            |value| value.bytes.truncate(value.bytes.len() / 2),
            |value| value.bytes.iter_mut().for_each(|byte| *byte ^= 0x15),
            |value| value.bytes.extend_from_within(..),
        ],
        SlotKind::Array(_) | SlotKind::Breach(_) => return false,
    };
    let mut outcomes =
        changes.into_iter().filter_map(|change| trials.try_out(|mutant| change(mutant.edit(&plan.model, slot))));
    outcomes.next().is_none_or(|(_, is_same)| !is_same) || outcomes.any(|(_, is_same)| !is_same)
}

/// The call's witness, with the arguments that must stay as they are for a clean replay to mean anything.
pub fn witness_of_crash(call: &mut Call, mutant: &Mutant, stopped: &Stopped, go_on: GoOn) -> Witness {
    let plan = call.plan.clone();
    let mut witness = plan.witness.clone();
    let mut trials = Trials::new(call, mutant, stopped, go_on);
    // What has no slot cannot be tried, and so counts as needed.
    let mut needed = witness.arguments.clone();
    let unedited = (0..plan.model.slots.len()).filter(|&slot| mutant.get(slot).is_none()).take(MOST_SLOTS);
    for slot in unedited.filter(|&slot| mutant.has(&plan.model, &plan.model.slots[slot])) {
        let observed = plan.model.observe(slot);
        if !observed.is_empty() && matters(&mut trials, slot) {
            needed.extend(observed);
        } else {
            needed.retain(|path, _| observed.iter().all(|(own, _)| own != path));
        }
    }
    let log = trials.call.log(mutant);
    needed.retain(|path, observed| {
        log.value_edits().all(|edit| edit.path != *path) && !matches!(observed, Observed::Contents { bytes: 0, .. })
    });
    witness.crash = Some(Needs { arguments: needed.keys().cloned().collect(), ..Needs::default() });
    witness.arguments.extend(needed);
    witness
}
