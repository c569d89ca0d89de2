//! Turns a block of numbers or characters into a buffer.

use retake_contract::{Buffer, Form, SlotKind};
use retake_log::ScalarType;
use retake_program::Type;

use super::blocks::{Size, largest_count};
use super::extent::MAX_BLOCK_BYTES;
use super::field::{Block, Field};
use super::{Caution, Walk, names};

/// Buffers grow to this many bytes, or twice their size: enough to overflow a 16-bit count.
const GROWN_BYTES: usize = 128 << 10;

impl Walk<'_> {
    #[expect(clippy::too_many_arguments, reason = "each is one fact about the block")]
    pub(super) fn add_buffer(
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
        let extent = block.extent.exact.then(|| block.count());
        let writable = block.extent.writable;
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
        buffer.is_masked = self.snapshot.program.privacy.mask(&mut buffer.original);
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
        let mut count = size.count;
        let string_length = self.string_length(field, block);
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
                count -= 1;
                buffer.is_string = true;
                buffer.zeros = 1;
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
            buffer.is_string = true;
            buffer.zeros = 1;
            buffer.bounds.max = usize::MAX;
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
}
