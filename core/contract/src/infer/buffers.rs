//! Turns a block of numbers or characters into a buffer.

use retake_log::Number;

use super::experiments::{self, Fit, path_when_filled};
use super::field::Field;
use super::measures::{Measure, Scope, largest_count};
use super::{MAX_BLOCK_BYTES, Walk};
use crate::model::{Bounds, Buffer, Evidence, Form, Mutant, Repair, Scalar, Slot, SlotKind};
use crate::observed::{Block, Data};

/// Buffers grow to this many bytes, or twice their size: enough to overflow a 16-bit count.
pub(super) const GROWN_BYTES: usize = 128 << 10;

/// The block's first `count` elements, in a buffer that keeps that size.
fn plain(block: &Block, data: &Data, count: usize) -> Buffer {
    let original = data.bytes[..data.bytes.len().min(count * block.element_bytes)].to_vec();
    let count = original.len() / block.element_bytes;
    Buffer {
        original,
        bounds: Bounds { min: count, max: count, ..Bounds::default() },
        in_place: block.address.is_none(),
        extent: block.extent.exact.then(|| block.count()),
        writable: block.extent.writable,
        is_interior: !block.extent.at_start,
        is_masked: data.is_masked,
        ..Buffer::of(data.ty.clone())
    }
}

fn string(block: &Block, data: &Data, length: usize) -> Buffer {
    let max = if block.address.is_none() { block.count() - 1 } else { usize::MAX };
    Buffer { is_string: true, zeros: 1, bounds: Bounds { max, ..Bounds::default() }, ..plain(block, data, length) }
}

/// The buffers that a measure could make of a block, the boldest first.
fn shapes(block: &Block, data: &Data, measure: &Measure) -> Vec<Buffer> {
    let max = if block.address.is_none() { block.count() } else { usize::MAX };
    let bounds = Bounds { max, ..measure.bounds.clone() };
    let mut shapes = vec![Buffer { bounds: bounds.clone(), ..plain(block, data, measure.count) }];
    if measure.count > 0 && block.string_length() == Some(measure.count) && block.address.is_some() {
        shapes.push(Buffer { zeros: 1, ..shapes[0].clone() });
    }
    shapes
}

fn buffer_of(slot: &mut Slot) -> &mut Buffer {
    let SlotKind::Buffer(buffer) = &mut slot.kind else { unreachable!("every slot here is made of a buffer") };
    buffer
}

impl<'g> Walk<'g, '_> {
    /// Returns its slot, if it gets one.
    pub(super) fn add_buffer(
        &mut self,
        scope: &mut Scope<'g>,
        index: usize,
        block: &Block,
        data: &Data,
    ) -> Option<usize> {
        let field = scope.fields[index].clone();
        let as_slots = |measure: &Measure| {
            shapes(block, data, measure).into_iter().map(|buffer| field.slot(SlotKind::Buffer(buffer))).collect()
        };
        let measured = self.choose(scope, index, self.measures(scope, index, block), as_slots);
        let end = |block: &Block| block.address.map(|address| address + block.extent.bytes as u64);
        let points_into_it = |other: &Field| {
            other.block(self.graph).is_some_and(|other| end(other) == end(block) && other.address != block.address)
        };
        let is_range = block.extent.exact && field.parameter.is_some() && scope.fields.iter().any(points_into_it);
        if is_range
            && measured
                .as_ref()
                .is_none_or(|(_, measure)| measure.bounds.cursors.is_empty() && measure.bounds.lengths.is_empty())
        {
            self.leave(&field, "another argument points into it");
            return None;
        }
        let is_guess = !is_range
            && measured
                .as_ref()
                .is_none_or(|(slot, _)| slot.bounds().is_some_and(|bounds| bounds.evidence == Evidence::Guessed));
        let as_string = is_guess.then(|| self.as_string(&field, block, data)).flatten();
        let as_string = as_string.filter(|slot| {
            measured.is_none() || slot.bounds().is_some_and(|bounds| bounds.evidence > Evidence::Guessed)
        });
        let mut slot = match (as_string, measured) {
            (Some(slot), _) => slot,
            (None, Some((slot, measure))) => self.refine_measured(scope, block, slot, &measure),
            (None, None) => self.as_fixed(scope, &field, block, data)?,
        };
        let buffer = buffer_of(&mut slot);
        let bytes = buffer.block_count(buffer.original_count()) * block.element_bytes;
        // Equal literals are one object by chance, and flexible members are claimed with their struct.
        let is_own_memory = field.place.form == Form::Stored && buffer.writable && !field.context.is_added;
        let reason = match block.address {
            _ if bytes > MAX_BLOCK_BYTES => Some("it is too large"),
            _ if buffer.in_place && (!buffer.writable || block.is_librarys) => Some("the call crashes if it is moved"),
            Some(address) if is_own_memory && !self.claim(address, bytes) => {
                Some("it shares memory with another value")
            }
            _ => None,
        };
        if let Some(reason) = reason {
            self.leave(&field, reason);
            return None;
        }
        self.blank_if_output(&field, block, data, &mut slot);
        let buffer = buffer_of(&mut slot);
        let count = buffer.original_count();
        let stated = buffer
            .bounds
            .lengths
            .iter()
            .chain(&buffer.bounds.capacities)
            .map(largest_count)
            .min()
            .unwrap_or(usize::MAX);
        let most = buffer.bounds.max.min(if buffer.bounds.capacities.is_empty() { stated } else { stated / 2 });
        buffer.is_unbounded = most >= MAX_BLOCK_BYTES;
        buffer.bounds.max = most.min((GROWN_BYTES / block.element_bytes).max(2 * count)).max(count);
        if buffer.bounds.max == 0 {
            return None;
        }
        let slot = self.add(slot);
        self.bind_dimensions(scope, slot);
        Some(slot)
    }

    /// Data is a string if the call reads to its terminator, and no further than an earlier one.
    fn as_string(&mut self, field: &Field, block: &Block, data: &Data) -> Option<Slot> {
        let length = block.string_length().filter(|&length| data.is_text || (!data.is_void && length > 0))?;
        let is_known = self.knowledge.is_proven(&self.graph.function, field.place.path.pattern(), None);
        let has_slack = block.extent.exact
            && block.extent.writable
            && !block.is_const
            && block.count() > length + 1
            && block.address.is_some();
        let mut buffer = string(block, data, length);
        if has_slack {
            // The function may count on the size of the object, or on room to append.
            (buffer.room, buffer.zeros, buffer.bounds.max) = (block.count(), block.count() - length, block.count() - 1);
        }
        let mut slot = field.slot(SlotKind::Buffer(buffer));
        let is_written =
            field.parameter.zip(self.call.own_call).is_some_and(|(parameter, call)| call.has_written(parameter));
        let fit = match () {
            _ if field.context.is_added => Fit::Untested,
            // An output's old contents say nothing.
            _ if has_slack
                && is_written
                && path_when_filled(
                    self.oracle,
                    &field.slot(SlotKind::Buffer(plain(block, data, block.count()))),
                    b'a',
                )
                .is_some() =>
            {
                Fit::Refuted
            }
            _ if is_known => {
                if experiments::survives_moving(self.oracle, &slot) {
                    Fit::Untested
                } else {
                    Fit::Refuted
                }
            }
            _ => experiments::test(self.oracle, &slot),
        };
        buffer_of(&mut slot).bounds.evidence = match fit {
            Fit::Proven => Evidence::Proven,
            Fit::Untested if is_known => Evidence::ProvenElsewhere,
            Fit::Untested if data.is_text && data.first_address.is_none_or(|offset| offset > length) => {
                Evidence::Guessed
            }
            _ => return None,
        };
        if fit == Fit::Proven {
            self.knowledge.note_proven(&self.graph.function, field.place.path.pattern(), None);
        }
        Some(slot)
    }

    /// Adds what else goes with a buffer that has a length: a terminator within it, or a capacity beyond it.
    fn refine_measured(&mut self, scope: &mut Scope, block: &Block, mut slot: Slot, measure: &Measure) -> Slot {
        measure.fields.iter().for_each(|&field| scope.is_taken[field] = true);
        let mut take = |value: usize| {
            let other = (0..scope.fields.len())
                .find(|&other| !scope.is_taken[other] && scope.fields[other].size() == Some(value))?;
            scope.is_taken[other] = true;
            scope.fields[other].length(1, 0)
        };
        let is_text = block.data().is_some_and(|data| data.is_text) && !measure.bounds.lengths.is_empty();
        let terminator = block.string_length().filter(|&length| is_text && length < measure.count);
        let needs_terminator = terminator.filter(|&length| {
            let is_untested = slot.bounds().is_some_and(|bounds| bounds.evidence == Evidence::Guessed);
            (is_untested && length + 1 == measure.count) || path_when_filled(self.oracle, &slot, b'a').is_none()
        });
        let is_member = slot.is_member;
        let buffer = buffer_of(&mut slot);
        if let Some(length) = needs_terminator {
            buffer.original.truncate(length * block.element_bytes);
            (buffer.is_string, buffer.zeros) = (true, 1);
            if length + 1 == measure.count {
                buffer.bounds.lengths.iter_mut().for_each(|stated| stated.extra += stated.per_element);
            } else {
                buffer.room = measure.count;
                buffer.bounds.capacities = std::mem::replace(
                    &mut buffer.bounds.lengths,
                    take(length).filter(|_| length > 0).into_iter().collect(),
                );
            }
            buffer.bounds.max = buffer.bounds.max.saturating_sub(usize::from(buffer.in_place));
        } else if block.extent.exact
            && measure.count < block.count()
            && !block.is_const
            && !buffer.in_place
            && let Some(capacity) = take(block.count())
        {
            (buffer.room, buffer.bounds.capacities) = (block.count(), vec![capacity]);
            if is_text && is_member && block.string_length() == Some(measure.count) {
                (buffer.is_string, buffer.zeros) = (true, 1);
            }
        }
        // The test has said more than it has passed.
        buffer.is_always_edited = buffer
            .bounds
            .lengths
            .iter()
            .any(|length| length.original > (block.count() * length.per_element + length.extra) as Number);
        slot
    }

    /// A block that only its object delimits keeps its size, unless it must grow with the call's other buffers.
    fn as_fixed(&mut self, scope: &Scope, field: &Field, block: &Block, data: &Data) -> Option<Slot> {
        let is_whole = block.extent.exact && (block.extent.at_start || block.element_bytes == 1);
        let mut buffer = plain(block, data, if is_whole { block.count() } else { block.count().min(1) });
        let is_resizable =
            |slot: &usize| self.model.slots[*slot].bounds().is_some_and(|bounds| bounds.min < bounds.max);
        let inputs: Vec<_> = scope.slots.iter().flatten().copied().filter(is_resizable).collect();
        let is_written =
            field.parameter.zip(self.call.own_call).is_some_and(|(parameter, call)| call.has_written(parameter));
        let shares_length = inputs.iter().any(|&input| {
            [Some(buffer.original_count()), block.string_length()]
                .contains(&Some(self.model.slots[input].original_count()))
                && !self.model.slots[input].buffer().is_some_and(|other| other.is_string)
        });
        if data.is_void && !is_written && !shares_length {
            self.model.has_untyped = true;
            self.leave(field, "nothing tells what it points to");
            return None;
        }
        let has_address = data.first_address.filter(|_| block.address.is_some() && !is_written);
        let mut moved = field.slot(SlotKind::Buffer(buffer.clone()));
        let may_follow = !inputs.is_empty()
            && field.parameter.is_some()
            && buffer.original_count() > 1
            && has_address.is_none()
            && (is_written || shares_length);
        if (may_follow || !buffer.writable || block.is_librarys) && experiments::survives_moving(self.oracle, &moved) {
            buffer_of(&mut moved).follows = if may_follow { inputs } else { Vec::new() };
            return Some(moved);
        }
        // The object may be a whole struct, of which this is only the first member.
        let mut count = has_address
            .map_or(buffer.original_count(), |offset| offset / block.element_bytes)
            .min(buffer.original_count());
        let mut units = buffer.original.chunks(block.element_bytes).take(count);
        let is_sentinel = |last: &[u8]| last.iter().all(|&byte| byte == 0) || last.iter().all(|&byte| byte == 0xff);
        if count > 1
            && block.address.is_some()
            && units.next_back().is_some_and(|last| is_sentinel(last) && units.all(|unit| unit != last))
        {
            count -= 1;
        }
        buffer = Buffer { in_place: true, ..plain(block, data, count) };
        Some(field.slot(SlotKind::Buffer(buffer)))
    }

    /// What an output held before differs from run to run, and may be anything that the program once knew.
    fn blank_if_output(&mut self, field: &Field, block: &Block, data: &Data, slot: &mut Slot) {
        if block.is_const || !block.extent.writable || buffer_of(slot).is_string {
            return;
        }
        let is_written =
            field.parameter.zip(self.call.own_call).is_some_and(|(parameter, call)| call.has_written(parameter));
        let has_address =
            data.first_address.is_some_and(|offset| offset < buffer_of(slot).original.len()) && !block.extent.in_module;
        let mut ignores_contents = || {
            let [zeros, ones] = [0, 0xa5].map(|byte| path_when_filled(self.oracle, slot, byte));
            zeros.is_some() && zeros == ones
        };
        if has_address
            || ((is_written
                || field.context.depth > 0 && !block.was_passed_before && data.bytes.starts_with(&[0xbe; 4]))
                && ignores_contents())
        {
            buffer_of(slot).original.fill(0);
            buffer_of(slot).is_blanked = true;
        }
    }

    /// Lets a block shrink with two numbers whose product it is, so that an overrun of a small grid does not land in
    /// spare room.
    fn bind_dimensions(&mut self, scope: &mut Scope, slot: usize) {
        const MOST_CHANNELS: usize = 4;
        let own = &self.model.slots[slot];
        let count = own.original_count();
        if !own.buffer().is_some_and(|buffer| {
            buffer.bounds.min == buffer.bounds.max && buffer.follows.is_empty() && buffer.extent == Some(count)
        }) || own.place.form != Form::Stored
        {
            return;
        }
        let size = |index: usize| {
            scope.fields[index].size().filter(|&size| {
                size > 1 && !scope.is_taken[index] && self.call.steering.rule(&scope.fields[index].place.path).is_none()
            })
        };
        let fills = |first: &usize| {
            size(*first).zip(size(first + 1)).is_some_and(|(one, other)| {
                (1..=MOST_CHANNELS).any(|channels| one.saturating_mul(other).saturating_mul(channels) == count)
            })
        };
        let Some(first) = (0..scope.fields.len() - 1).find(fills) else { return };
        let mut trial = self.model.clone();
        let dimensions = vec![trial.slots.len(), trial.slots.len() + 1];
        for field in &scope.fields[first..first + 2] {
            let Some((ty, original)) = field.number() else { return };
            let scalar =
                Scalar { ty: ty.clone(), original, limits: Some(1..=original), at_most: None, choices: Vec::new() };
            trial.slots.push(field.slot(SlotKind::Scalar(scalar)));
        }
        let buffer = buffer_of(&mut trial.slots[slot]);
        (buffer.dimensions, buffer.in_place, buffer.bounds.evidence) = (dimensions.clone(), false, Evidence::Proven);
        let mut smaller = Mutant::default();
        dimensions.iter().for_each(|&dimension| smaller.edit(&trial, dimension).number -= 1);
        Repair::new(&trial).apply(&trial, &mut smaller);
        if self.oracle.survives(&trial, &smaller) {
            self.model = trial;
            scope.is_taken[first..first + 2].fill(true);
        }
    }
}
