//! Turns one block, with whatever measures it, into a buffer or an array.

use retake_log::{Array, Bounds, Buffer, Cursor, Form, Length, Number, Position, ScalarType, SlotKind};
use retake_program::{Type, TypeId};

use super::bind::{Binding, Scope, Tie};
use super::extent::MAX_BLOCK_BYTES;
use super::field::{Block, Field};
use super::names::{self, Measure};
use super::scope::{Kind, Role};
use super::{Caution, Walk};
use crate::arguments::{element_type, is_flexible};

/// Buffers grow to this many bytes, or twice their size: enough to overflow a 16-bit count.
const GROWN_BYTES: usize = 128 << 10;
/// Arrays of structs or strings grow to this many elements, or twice their size.
const GROWN_ELEMENTS: usize = 40;
/// Only so many elements of one array get slots.
const WALKED_ELEMENTS: usize = 128;

/// The size of a block, as its lengths and ranges give it.
struct Size {
    count: usize,
    /// The allocated size, if a field states it.
    capacity: Option<usize>,
    bounds: Bounds,
    /// Integers that stay within it.
    lesser: Vec<Tie>,
}

impl Walk<'_> {
    pub(super) fn is_text(&self, element: TypeId) -> bool {
        matches!(self.types.plain(element), Type::Base { name, .. } if name == "char")
            || self.types.typedef_names(element).any(|name| matches!(name, "wchar_t" | "char16_t" | "char32_t"))
    }

    /// The number of elements before the first zero, if the block holds characters and has one.
    pub(super) fn string_length(&self, field: &Field, block: &Block) -> Option<usize> {
        let is_bytes = element_type(self.types, block.element)?.is_byte();
        if !is_bytes && !self.is_text(block.element) {
            return None;
        }
        // Most strings are short, and a block of unknown extent is megabytes.
        [256, usize::MAX].into_iter().find_map(|count| {
            self.read(field, block, count)
                .chunks(block.element_bytes)
                .position(|unit| unit.iter().all(|&byte| byte == 0))
        })
    }

    /// Returns the slot that holds the block's size, if it has one.
    pub(super) fn add_block(
        &mut self,
        scope: &Scope,
        index: usize,
        binding: &Binding,
        inputs: &[usize],
        roles: &mut [Role],
    ) -> Option<usize> {
        let (field, block) = (&scope.fields[index], scope.blocks[index].as_ref()?);
        // Until the block proves able to follow them, its measures may only shrink.
        for tie in &binding.ties {
            let value = scope.fields[tie.field].number().unwrap_or(0);
            roles[tie.field] = match tie.measure {
                Measure::Stride => Role::Frozen("the distance between rows"),
                Measure::Dimension => Role::Within(value.min(1)..=value),
                Measure::Position | Measure::Index if block.extent.exact => {
                    Role::Within(0..=value.max(block.count() as Number - 1))
                }
                _ => Role::Within(0..=value),
            };
        }
        let size = self.size(scope, index, binding);
        let is_pinned = self.caution(field) >= Caution::Pinned || (size.is_none() && !binding.cursors.is_empty());
        let lesser = size.as_ref().map(|size| (size.count, size.lesser.clone()));
        let slot = match element_type(self.types, block.element) {
            Some(element) => self.add_buffer(field, block, element, size, is_pinned, inputs, !binding.ties.is_empty()),
            None => self.add_array(field, block, size, is_pinned),
        }?;
        let bounds = self.model.slots[slot].bounds()?;
        for (other, role) in scope.fields.iter().zip(roles.iter_mut()) {
            let stated = bounds.lengths.iter().chain(&bounds.capacities).map(|length| &length.place);
            if stated.chain(bounds.cursors.iter().map(|cursor| &cursor.place)).any(|place| *place == other.place) {
                *role = Role::Tied;
            }
        }
        if let Some((count, lesser)) = lesser {
            for tie in lesser {
                let is_strict = tie.measure == Measure::Index && scope.kind == Kind::Members;
                roles[tie.field] = if is_strict {
                    Role::Within(0..=tie.count.max(count.saturating_sub(1)) as Number)
                } else {
                    Role::AtMost(slot)
                };
            }
        }
        Some(slot)
    }

    /// `None` if nothing measures the block, or if several values do so together, as rows and columns do.
    fn size(&self, scope: &Scope, index: usize, binding: &Binding) -> Option<Size> {
        let (field, block) = (&scope.fields[index], scope.blocks[index].as_ref()?);
        let is_length = |tie: &Tie| matches!(tie.measure, Measure::Length | Measure::Capacity);
        let (mut lengths, others): (Vec<Tie>, Vec<Tie>) = binding.ties.iter().copied().partition(is_length);
        let product = lengths.iter().fold(1usize, |product, tie| product.saturating_mul(tie.count));
        let is_product = lengths.iter().filter(|tie| tie.count > 1).count() > 1 && product == block.count();
        let is_grid = others.iter().any(|tie| matches!(tie.measure, Measure::Dimension | Measure::Stride))
            && lengths.iter().all(|tie| tie.count < block.count());
        if is_product || is_grid || self.caution(field) == Caution::Unbound {
            return None;
        }
        lengths.sort_by_key(|tie| (tie.count, tie.measure == Measure::Capacity, std::cmp::Reverse(tie.field)));
        let stated = |tie: &Tie| scope.fields[tie.field].length(tie.per_element, tie.extra);
        let has_capacity =
            lengths.len() > 1 && (scope.kind == Kind::Members || lengths.last()?.measure == Measure::Capacity);
        let capacity = lengths.pop_if(|_| has_capacity);
        let length = lengths.pop();

        let mut cursors = binding.cursors.clone();
        let is_end = |&(other, at): &(usize, usize)| {
            names::is_range_end(&scope.fields[other].name) || (at > 0 && (length.is_none() || at == block.count()))
        };
        let end = cursors
            .pop_if(|last| is_end(last) && length.is_none_or(|length| last.1 == capacity.unwrap_or(length).count));
        let mut count = length.map(|tie| tie.count).or(end.map(|(_, at)| at))?;
        let mut end_position = if capacity.is_some() { Position::Capacity } else { Position::End };
        if length.is_none()
            && self.caution(field) == Caution::OneBeyond
            && self.string_length(field, block) != Some(count)
        {
            (count, end_position) = (count + 1, Position::Last);
        }
        if count > block.count() || cursors.iter().any(|&(_, at)| at > count) {
            return None;
        }
        let cursor = |other: usize, position| Cursor { place: scope.fields[other].place.clone(), position };
        let cursors = cursors.iter().map(|&(other, at)| cursor(other, Position::At(at)));
        lengths.extend(others.iter().filter(|tie| matches!(tie.measure, Measure::Position | Measure::Index)));
        let has_index = scope.kind == Kind::Members && lengths.iter().any(|tie| tie.measure == Measure::Index);
        let is_only_capacity = scope.kind == Kind::Members
            && capacity.is_none()
            && length.is_some_and(|tie| tie.measure == Measure::Capacity);
        // A container's own storage: code that doubles it, or that keeps room in reserve, relies on its size.
        let is_storage = scope.kind == Kind::Members
            && length.is_none()
            && !self.types.is_const(block.element)
            && block.extent.writable
            && binding.cursors.len() > 1;
        let is_argc = length.is_some_and(|tie| scope.fields[tie.field].name == "argc");
        let bounds = Bounds {
            min: if (has_index && capacity.is_none()) || is_only_capacity || is_storage {
                count
            } else {
                usize::from(is_argc || end_position == Position::Last).min(count)
            },
            max: usize::MAX,
            lengths: length.iter().filter_map(stated).collect(),
            capacities: capacity.iter().filter_map(stated).collect(),
            cursors: cursors.chain(end.map(|(other, _)| cursor(other, end_position))).collect(),
        };
        let lesser = lengths
            .into_iter()
            .filter(|tie| tie.per_element == 1 && (tie.count <= count || tie.measure == Measure::Index))
            .collect();
        Some(Size { count, capacity: capacity.map(|tie| tie.count), bounds, lesser })
    }

    #[expect(clippy::too_many_arguments, reason = "each is one fact about the block")]
    fn add_buffer(
        &mut self,
        field: &Field,
        block: &Block,
        element: ScalarType,
        size: Option<Size>,
        is_pinned: bool,
        inputs: &[usize],
        is_measured: bool,
    ) -> Option<usize> {
        let is_inline = block.address.is_none();
        let (extent, writable) = (block.extent.exact.then(|| block.count()), block.extent.writable);
        let mut buffer = Buffer { in_place: is_inline || is_pinned, extent, writable, ..Buffer::of(element) };
        let has_size = size.is_some();
        let count = match size {
            Some(size) => self.shape_measured(field, block, size, &mut buffer),
            None => self.shape_unmeasured(field, block, inputs, is_measured, &mut buffer)?,
        };
        let bytes = (count + buffer.zeros).max(buffer.room) * block.element_bytes;
        if bytes > MAX_BLOCK_BYTES || (buffer.in_place && !buffer.writable) {
            self.leave(field, if buffer.writable { "it is too large" } else { "it is read-only and cannot be moved" });
            return None;
        }
        // Equal literals are one object by chance, and flexible members are claimed with their struct.
        if let (Some(address), Form::Stored, true, false) =
            (block.address, field.place.form, buffer.writable, field.context.is_added)
            && !self.claim(address, bytes, (!buffer.in_place).then(|| field.place.path.clone()))
        {
            self.leave(field, "it shares memory with another value");
            return None;
        }
        buffer.original = self.read(field, block, count);
        if count == 1 && !has_size && !buffer.is_string && buffer.in_place && field.place.form == Form::Stored {
            self.value(field.element(self.types, block, 0, &buffer.original), None);
            return None;
        }
        if !buffer.is_string && !is_pinned && self.looks_uninitialised(field, block, &buffer.original) {
            buffer.original.fill(0);
            buffer.is_blanked = true;
        }
        let most = buffer
            .bounds
            .lengths
            .iter()
            .chain(&buffer.bounds.capacities)
            .map(largest_count)
            .min()
            .unwrap_or(usize::MAX);
        let most = if buffer.bounds.capacities.is_empty() { most } else { most / 2 };
        buffer.is_unbounded = buffer.bounds.max.min(most) >= MAX_BLOCK_BYTES;
        buffer.bounds.max =
            buffer.bounds.max.min(most).min((GROWN_BYTES / block.element_bytes).max(2 * count)).max(count);
        (buffer.bounds.max > 0).then(|| self.add(field.slot(SlotKind::Buffer(buffer))))
    }

    /// Returns the count of a buffer that has a length or an end.
    fn shape_measured(&self, field: &Field, block: &Block, size: Size, buffer: &mut Buffer) -> usize {
        let (mut count, string_length) = (size.count, self.string_length(field, block));
        (buffer.bounds, buffer.room) = (size.bounds, size.capacity.unwrap_or(0));
        let is_text = self.is_text(block.element);
        match buffer.bounds.lengths.first_mut() {
            // The length counts the terminator.
            Some(length)
                if is_text
                    && count > 1
                    && string_length == Some(count - 1)
                    && size.capacity.is_none()
                    && buffer.bounds.cursors.is_empty() =>
            {
                length.extra += length.per_element;
                (count, buffer.is_string, buffer.zeros) = (count - 1, true, 1);
                buffer.bounds.min = buffer.bounds.min.min(count);
            }
            // A string under construction.
            _ if is_text && string_length == Some(count) && (size.capacity.is_some() || block.address.is_none()) => {
                (buffer.is_string, buffer.zeros) = (true, 1);
            }
            // A bound on a string, as for `strncmp`: the function may look for the terminator too.
            _ if is_text
                && self.types.is_const(block.element)
                && buffer.bounds.cursors.is_empty()
                && string_length.is_some_and(|length| length > count)
                && block.extent.in_module =>
            {
                buffer.zeros = 1
            }
            _ => buffer.zeros = usize::from(self.caution(field) == Caution::OneBeyond && string_length == Some(count)),
        }
        if buffer.in_place {
            let room = if block.address.is_none() { size.capacity.unwrap_or(block.count()) } else { count };
            buffer.bounds.max = room.saturating_sub(if block.address.is_none() { buffer.zeros } else { 0 });
        }
        count
    }

    /// Returns the count of a buffer that only its contents and its object delimit.
    fn shape_unmeasured(
        &mut self,
        field: &Field,
        block: &Block,
        inputs: &[usize],
        is_measured: bool,
        buffer: &mut Buffer,
    ) -> Option<usize> {
        let extent = block.extent;
        if matches!(self.types.plain(block.element), Type::Void) && !is_measured && inputs.is_empty() {
            self.leave(field, "nothing tells what it points to");
            return None;
        }
        let may_be_string = !is_measured && self.caution(field) != Caution::Unbound;
        if let Some(length) =
            self.string_length(field, block).filter(|&length| may_be_string && self.is_string(field, block, length))
        {
            (buffer.is_string, buffer.zeros, buffer.bounds.max) = (true, 1, usize::MAX);
            let has_slack =
                extent.exact && extent.writable && !self.types.is_const(block.element) && block.count() > length + 1;
            if block.address.is_none() {
                buffer.bounds.max = block.count() - 1;
            } else if buffer.in_place {
                buffer.bounds.max = length;
            } else if has_slack {
                // The function may count on the size of the object, or on room to append.
                (buffer.room, buffer.zeros, buffer.bounds.max) =
                    (block.count(), block.count() - length, block.count() - 1);
                buffer.follows = inputs.to_vec();
            }
            return Some(length);
        }
        let is_whole = extent.exact && (extent.at_start || block.element_bytes == 1 || is_measured);
        let mut count = if is_whole { block.count() } else { block.count().min(1) };
        let contents = self.read(field, block, count.min(MAX_BLOCK_BYTES));
        if count > 1 && !inputs.is_empty() && !buffer.in_place && field.place.form == Form::Stored {
            buffer.follows = inputs.to_vec();
        } else if extent.writable {
            buffer.in_place = true;
            // The object may be a whole struct, of which this is only the first member.
            let words = contents.chunks_exact(8).map(|word| u64::from_le_bytes(word.try_into().expect("eight bytes")));
            let first_pointer = words
                .take(if block.address.is_some() { usize::MAX } else { 0 })
                .position(|word| self.looks_like_pointer(word));
            count = first_pointer.map_or(count, |word| 8 * word / block.element_bytes);
        }
        let mut units = contents.chunks(block.element_bytes).take(count);
        let is_sentinel = |last: &[u8]| {
            last.iter().all(|&byte| byte == 0) || (buffer.in_place && last.iter().all(|&byte| byte == 0xff))
        };
        let has_sentinel = units.next_back().is_some_and(|last| is_sentinel(last) && units.all(|unit| unit != last));
        if has_sentinel && count > 1 && buffer.follows.is_empty() && !is_measured && block.address.is_some() {
            (count, buffer.zeros) = (count - 1, usize::from(!buffer.in_place));
        }
        (buffer.bounds.min, buffer.bounds.max) = (count, count);
        (count > 0).then_some(count)
    }

    fn is_string(&self, field: &Field, block: &Block, length: usize) -> bool {
        let contents = self.read(field, block, length);
        let is_printable = || {
            contents.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace()) && str::from_utf8(&contents).is_ok()
        };
        match (self.is_text(block.element), block.address) {
            (true, None) => true,
            (true, _)
                if self.types.is_const(block.element)
                    || !block.extent.writable
                    || !block.extent.exact
                    || length + 1 == block.count() =>
            {
                true
            }
            (true, _) => !names::is_output(&field.name) && (block.element_bytes > 1 || is_printable()),
            // Libraries that spell text `unsigned char`.
            (false, address) => {
                address.is_some()
                    && length > 1
                    && (length + 1 == block.count() || !block.extent.exact)
                    && is_printable()
            }
        }
    }

    /// What an output buffer held before differs from run to run, and may be anything that the program once knew.
    fn looks_uninitialised(&self, field: &Field, block: &Block, contents: &[u8]) -> bool {
        let has_pointer = || {
            contents
                .windows(8)
                .step_by(4)
                .any(|word| self.looks_like_pointer(u64::from_le_bytes(word.try_into().expect("eight bytes"))))
        };
        block.extent.writable
            && !self.types.is_const(block.element)
            && !block.extent.in_module
            && (names::is_output(&field.name) || has_pointer())
    }

    fn add_array(&mut self, field: &Field, block: &Block, size: Option<Size>, is_pinned: bool) -> Option<usize> {
        let types = self.types;
        let contents =
            self.read(field, block, size.as_ref().map_or(WALKED_ELEMENTS, |size| size.count.min(WALKED_ELEMENTS)) + 1);
        let elements: Vec<&[u8]> = contents.chunks(block.element_bytes).collect();
        let first_zero = elements.iter().position(|element| element.iter().all(|&byte| byte == 0));
        let last_member = types.record(block.element).and_then(|record| record.members.last());
        let flexible = last_member.filter(|last| is_flexible(types, last.ty)).and_then(|last| last.name.as_deref());
        let (is_pointer, is_plain) = (types.pointee(block.element).is_some(), !types.holds_pointer(block.element));
        let is_whole =
            block.extent.exact && block.extent.at_start && block.extent.bytes.is_multiple_of(block.element_bytes);
        let count = match (&size, first_zero) {
            _ if block.address.is_none() && (size.is_none() || is_plain) => block.count(),
            (Some(size), _) => size.count,
            _ if flexible.is_some() => block.count().min(1),
            (None, Some(zero)) if is_pointer || (is_whole && zero > 0 && zero + 1 == block.count()) => zero,
            _ if block.count() > 1 && types.record(block.element).is_some_and(|record| self.is_base(record)) => 1,
            _ if is_whole && (is_plain || is_pointer) => block.count(),
            _ => block.count().min(1),
        };
        let null_ended = first_zero == Some(count) && (is_pointer || size.is_none()) && block.address.is_some();
        let stays = is_pinned
            || field.place.form != Form::Stored
            || flexible.is_some()
            || size.as_ref().is_some_and(|size| size.capacity.is_some());
        if count == 0 || count * block.element_bytes > MAX_BLOCK_BYTES || (stays && !block.extent.writable) {
            return None;
        }
        let is_resizable = !stays && (size.is_some() || (null_ended && is_pointer));
        let moves = is_resizable || !block.extent.writable;
        if let (Some(address), Form::Stored) = (block.address, field.place.form) {
            let bytes =
                if flexible.is_some() && block.extent.exact { block.extent.bytes } else { count * block.element_bytes };
            let moved_by =
                flexible.map(|name| field.place.path.arrow(name)).or(moves.then(|| field.place.path.clone()));
            if !self.claim(address, bytes, moved_by) {
                return None;
            }
        }
        let holds_strings = types.pointee(block.element).is_some_and(|element| self.is_text(element))
            && elements.iter().take(count).all(|element| element.iter().any(|&byte| byte != 0));
        let mut bounds = size.filter(|_| is_resizable).map_or_else(Bounds::default, |size| size.bounds);
        let most = bounds.lengths.iter().map(largest_count).min().unwrap_or(usize::MAX);
        let may_grow = is_resizable && (is_plain || holds_strings) && block.element_bytes <= 4096;
        bounds.max = if may_grow { GROWN_ELEMENTS.max(2 * count).min(most).max(count) } else { count };
        bounds.min = if is_resizable { bounds.min } else { count };
        let walked = if holds_strings && bounds.max > WALKED_ELEMENTS { count } else { bounds.max };
        bounds.max = walked;
        let array = Array { element_bytes: block.element_bytes, original: count, bounds, null_ended };
        let slot = moves.then(|| self.add(field.slot(SlotKind::Array(array))));

        for index in 0..walked.min(WALKED_ELEMENTS) {
            let Some(bytes) = elements.get(index % count) else { break };
            let mut element = field.element(types, block, index, bytes);
            element.context.within.extend(slot.filter(|_| is_resizable).map(|slot| (slot, index)));
            element.context.needs_copy = slot.filter(|_| !block.extent.writable).or(element.context.needs_copy);
            element.context.is_added |= index >= count;
            let is_lone_struct = count == 1 && !is_resizable && field.place.form == Form::Stored;
            element.reached_by = is_lone_struct.then(|| field.place.path.clone());
            self.queue.push_back((element, is_lone_struct.then(|| block.clone())));
        }
        slot.filter(|_| is_resizable)
    }
}

/// The most elements that a length's type can state.
fn largest_count(length: &Length) -> usize {
    (usize::try_from(*length.ty.range().end()).unwrap_or(usize::MAX).saturating_sub(length.extra)) / length.per_element
}
