//! Infers a call's contracts, and tests the guesses: an edit that changes no value must not make the call crash.

use retake_contract::{Buffer, Model, Mutant, Repair, SlotKind, Steering};
use retake_log::{ScalarType, ValuePath};

use crate::call::capture::{
    Caution, Cautions, {self},
};
use crate::call::{Ending, Executor, Limits};
use crate::{ApplyError, Error, Result};

/// Captures the arguments of a call that survives unmutated.
pub fn infer_model(
    executor: &mut Executor,
    limits: &Limits,
    steering: &Steering,
    break_contracts: bool,
) -> Result<Model> {
    /// Each round moves every failing block one step on, and there are only so many steps.
    const ROUNDS: usize = Caution::Untouched as usize + 2;
    for rule in &steering.values {
        for path in std::iter::once(&rule.pattern).chain(&rule.length) {
            let checked = executor.snapshot.passed().locate(&ValuePath::parameter(&path.replace("[*]", "[0]")), &[]);
            let reworded = |error: ApplyError| match error {
                ApplyError::PathGone { path, owner, part, near } => {
                    let hint = near.map(|near| format!(" (did you mean `{near}`?)")).unwrap_or_default();
                    format!("`{path}` is unknown: `{owner}` has no {part}{hint}")
                }
                other => other.to_string(),
            };
            checked.map_err(|error| Error::Steering(format!("{}: {}", rule.origin, reworded(error))))?;
        }
    }
    let mut cautions = Cautions::new();
    let mut model = capture::capture(&executor.snapshot, &mut cautions, steering);
    for _ in 0..ROUNDS {
        let failing = failing_blocks(executor, &model, limits)?;
        if failing.is_empty() {
            break;
        }
        for slot in failing {
            let caution = cautions.entry(model.slots[slot].place.path.clone()).or_default();
            *caution = caution.next();
        }
        model = capture::capture(&executor.snapshot, &mut cautions, steering);
    }
    for index in 0..model.slots.len() {
        if zero_means_default(executor, &model, index, limits)?
            && let SlotKind::Buffer(buffer) = &mut model.slots[index].kind
        {
            buffer.bounds.min = 1;
        }
    }
    steering.apply(&mut model).map_err(Error::Steering)?;
    if break_contracts {
        capture::add_breaches(&mut model);
    }
    Ok(model)
}

/// The buffers and arrays that the call cannot do with once they are moved to a block of the inferred size.
fn failing_blocks(executor: &mut Executor, model: &Model, limits: &Limits) -> Result<Vec<usize>> {
    let repair = Repair::new(model);
    let mut failing = Vec::new();
    for (index, slot) in model.slots.iter().enumerate() {
        let moves = match &slot.kind {
            SlotKind::Buffer(buffer) => !buffer.in_place || buffer.is_blanked,
            SlotKind::Array(_) => true,
            _ => false,
        };
        let mut unchanged = Mutant::default();
        if !moves || !unchanged.has(model, slot) {
            continue;
        }
        unchanged.edit(model, index);
        repair.apply(model, &mut unchanged);
        if !survives(executor, model, &unchanged, limits)?
            || reads_past_zero_length(executor, model, index, limits)?
            || ignores_terminator(executor, model, index, &unchanged, limits)?
        {
            failing.push(index);
        }
    }
    Ok(failing)
}

/// A block of no bytes still has one, so reading it shows only in the path. The last run had the block replaced.
fn reads_past_zero_length(executor: &mut Executor, model: &Model, index: usize, limits: &Limits) -> Result<bool> {
    let is_empty = |buffer: &Buffer| {
        buffer.original.is_empty() && buffer.element.is_byte() && buffer.room == 0 && !buffer.bounds.lengths.is_empty()
    };
    if !matches!(&model.slots[index].kind, SlotKind::Buffer(buffer) if is_empty(buffer)) {
        return Ok(false);
    }
    let path = executor.arena().execution(0).path();
    Ok(survives(executor, model, &Mutant::default(), limits)? && executor.arena().execution(0).path() != path)
}

/// Whether a length of zero stands for another, such as the string's own. The function then takes a way of its own to
/// use a whole buffer, which it does not do for a length of one. A length that wraps around takes no such way.
fn zero_means_default(executor: &mut Executor, model: &Model, index: usize, limits: &Limits) -> Result<bool> {
    let slot = &model.slots[index];
    let SlotKind::Buffer(buffer) = &slot.kind else { return Ok(false) };
    let bounds = &buffer.bounds;
    let is_simple = !buffer.in_place && bounds.lengths.len() == 1 && bounds.capacities.is_empty() && bounds.min == 0;
    if slot.depth > 1 || !slot.within.is_empty() || !is_simple || buffer.original_count() < 2 {
        return Ok(false);
    }
    let repair = Repair::new(model);
    let [one, whole] = [buffer.element.bytes, usize::MAX].map(|bytes| {
        let mut mutant = Mutant::default();
        mutant.edit(model, index).bytes.truncate(bytes);
        repair.apply(model, &mut mutant);
        mutant
    });
    let stating_zero = |zeros: usize| {
        let mut model = model.clone();
        if let SlotKind::Buffer(buffer) = &mut model.slots[index].kind {
            (buffer.bounds.lengths[0].per_element, buffer.zeros) = (0, buffer.zeros.max(zeros));
        }
        model
    };
    if survives(executor, &stating_zero(0), &one, limits)? || !survives(executor, model, &one, limits)? {
        return Ok(false);
    }
    let mut path_of = |model: &Model| {
        Ok::<_, Error>(survives(executor, model, &whole, limits)?.then(|| executor.arena().execution(0).path()))
    };
    let path = path_of(&stating_zero(1))?;
    Ok(path.is_some() && path != path_of(model)?)
}

/// Unsigned bytes that look like text are a string only if the function needs their terminator. A key is not.
fn ignores_terminator(
    executor: &mut Executor,
    model: &Model,
    index: usize,
    unchanged: &Mutant,
    limits: &Limits,
) -> Result<bool> {
    let is_doubtful = |buffer: &Buffer| buffer.is_string && buffer.element == ScalarType::BYTE && !buffer.in_place;
    if !matches!(&model.slots[index].kind, SlotKind::Buffer(buffer) if is_doubtful(buffer)) {
        return Ok(false);
    }
    let mut cut = model.clone();
    if let SlotKind::Buffer(buffer) = &mut cut.slots[index].kind {
        (buffer.zeros, buffer.room) = (0, 0);
    }
    survives(executor, &cut, unchanged, limits)
}

fn survives(executor: &mut Executor, model: &Model, mutant: &Mutant, limits: &Limits) -> Result<bool> {
    if !executor.arena().store(0, model, mutant) {
        return Ok(false);
    }
    executor.run(0..1, limits, &mut || true)?;
    Ok(executor.arena().execution(0).ending() == Ending::Survived)
}
