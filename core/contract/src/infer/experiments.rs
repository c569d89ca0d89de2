//! Tests a guess at a block's contract by running the call with the block in other sizes.

use retake_log::Number;

use crate::model::{Action, Form, Model, Mutant, Position, Slot, SlotKind, Store};
use crate::oracle::Oracle;

/// What the experiments say of a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The call crashes on a block that keeps the contract and has the same contents.
    Refuted,
    /// It overruns a shorter block, whatever it is told.
    Ignored,
    /// It never reads far enough to tell.
    Untested,
    /// It overruns a shorter block, but not when it is told.
    Proven,
}

/// A model that has only this slot.
pub fn alone(slot: &Slot) -> Model {
    Model { slots: vec![Slot { within: Vec::new(), needs_copy: None, ..slot.clone() }], ..Model::default() }
}

/// The mutant with a slot's block cut to so many elements.
pub fn cut_to(model: &Model, base: &Mutant, slot: usize, count: usize) -> Mutant {
    let mut mutant = base.clone();
    let value = mutant.edit(model, slot);
    match model.slots[slot].buffer() {
        Some(buffer) => value.bytes.truncate(count * buffer.element.bytes),
        None => value.number = count as Number,
    }
    mutant
}

/// Whether the call overruns a block that is cut short when nothing tells it so. `None` if that is not known.
fn overruns_untold(oracle: &mut dyn Oracle, model: &Model, slot: usize, cut: &Mutant, whole: usize) -> Option<bool> {
    let mut untold = model.clone();
    let own = &model.slots[slot];
    let bounds = own.bounds()?;
    let element_bytes = match &mut untold.slots[slot].kind {
        SlotKind::Buffer(buffer) => {
            // A zero that only follows the data stays, or its doing would pass for the length's.
            let keeps_zero = !(buffer.is_string || (bounds.lengths.is_empty() && bounds.cursors.is_empty()));
            (buffer.zeros, buffer.room) = (usize::from(keeps_zero && buffer.zeros > 0), 0);
            buffer.element.bytes
        }
        SlotKind::Array(array) => {
            array.null_ended = false;
            array.element_bytes
        }
        _ => return None,
    };
    let lengths = bounds.lengths.iter().map(|length| {
        Action::Store(
            &length.place,
            Store::Set { ty: &length.ty, number: (whole * length.per_element + length.extra) as Number },
        )
    });
    let ends = bounds.cursors.iter().filter(|cursor| cursor.position == Position::End);
    let ends = ends.map(|end| Action::Store(&end.place, Store::Point(Some((&own.place, whole * element_bytes)))));
    Some(oracle.run(&untold, cut, &lengths.chain(ends).collect::<Vec<_>>())?.crash.is_some())
}

/// Whether the contract of a slot controls how far the call reads, when the other values are as in `base`.
pub fn controls_reach(oracle: &mut dyn Oracle, model: &Model, base: &Mutant, slot: usize) -> Fit {
    let own = &model.slots[slot];
    let whole = base.count(model, slot);
    if matches!(own.place.form, Form::Inline { .. }) {
        return Fit::Untested;
    }
    let mut counts = vec![whole / 2, whole.saturating_sub(1), 1, 0];
    counts.retain(|&count| count < whole);
    counts.dedup();
    let is_terminated = own.bounds().is_some_and(|bounds| bounds.lengths.is_empty() && bounds.cursors.is_empty());
    let mut fit = Fit::Untested;
    for count in counts {
        // Both blocks are equally large, or one more byte of room would pass for a terminator's doing.
        let untold = cut_to(model, base, slot, count + usize::from(is_terminated));
        if overruns_untold(oracle, model, slot, &untold, whole) == Some(true) {
            // Nothing but a zero may as well be a length that the data states itself.
            let is_telling = count > 0 || !is_terminated || fit == Fit::Untested;
            if is_telling && oracle.survives(model, &cut_to(model, base, slot, count)) {
                return Fit::Proven;
            }
            fit = Fit::Ignored;
        }
    }
    if is_terminated
        && whole == 0
        && overruns_untold(oracle, model, slot, &cut_to(model, base, slot, 0), 0) == Some(true)
    {
        return Fit::Proven;
    }
    fit
}

/// Whether the call runs as before when the block is moved to one of just the size that the contract gives it.
pub fn survives_moving(oracle: &mut dyn Oracle, slot: &Slot) -> bool {
    let model = alone(slot);
    let mut moved = Mutant::default();
    moved.edit(&model, 0);
    oracle.survives(&model, &moved)
}

/// Puts a guess to all tests.
pub fn test(oracle: &mut dyn Oracle, slot: &Slot) -> Fit {
    if survives_moving(oracle, slot) {
        controls_reach(oracle, &alone(slot), &Mutant::default(), 0)
    } else {
        Fit::Refuted
    }
}

/// The path that the call takes when a buffer holds nothing but this byte. `None` if it does not survive that.
pub fn path_when_filled(oracle: &mut dyn Oracle, slot: &Slot, byte: u8) -> Option<u32> {
    let model = alone(slot);
    let mut filled = Mutant::default();
    filled.edit(&model, 0).bytes.fill(byte);
    oracle.run(&model, &filled, &[]).filter(|run| run.crash.is_none()).map(|run| run.path)
}
