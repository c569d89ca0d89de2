//! Turns a block of structs or pointers into an array, and queues its elements.

use retake_contract::{Array, Bounds, Form, SlotKind};

use super::Walk;
use super::blocks::{Size, largest_count};
use super::extent::MAX_BLOCK_BYTES;
use super::field::{Block, Field};
use crate::apply::is_flexible;

/// Arrays of structs or strings grow to this many elements, or twice their size.
const GROWN_ELEMENTS: usize = 40;
/// Only so many elements of one array get slots.
const WALKED_ELEMENTS: usize = 128;

impl Walk<'_> {
    pub(super) fn add_array(
        &mut self,
        field: &Field,
        block: &Block,
        size: Option<Size>,
        is_pinned: bool,
    ) -> Option<usize> {
        let types = self.types;
        let contents =
            self.read(field, block, size.as_ref().map_or(WALKED_ELEMENTS, |size| size.count.min(WALKED_ELEMENTS)) + 1);
        let elements: Vec<&[u8]> = contents.chunks(block.element_bytes).collect();
        let first_zero = elements.iter().position(|element| element.iter().all(|&byte| byte == 0));
        let last_member = types.record(block.element).and_then(|record| record.members.last());
        let flexible = last_member.filter(|last| is_flexible(types, last.ty)).and_then(|last| last.name.as_deref());
        let is_pointer = types.pointee(block.element).is_some();
        let is_plain = !types.holds_pointer(block.element);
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
            && elements.first().is_none_or(|first| !self.has_hidden_header(&field.element(types, block, 0, first)))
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
