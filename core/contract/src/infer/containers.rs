//! Turns one of C++'s standard containers into a buffer. Its contract is that of its class.

use super::field::Field;
use super::{MAX_BLOCK_BYTES, Walk};
use crate::model::{Bounds, Buffer, Cursor, Evidence, Length, Position, SlotKind};
use crate::observed::{Container, ContainerKind};

/// libstdc++ takes it for granted that a string which it may change has room for as much as a short one holds.
const ROOM_OF_STRING: usize = 17;
/// So does libc++.
const ROOM_OF_PACKED_STRING: usize = 24;

impl<'g> Walk<'g, '_> {
    pub(super) fn add_container(&mut self, field: &Field<'g>, container: &'g Container) {
        let Container { kind, is_const, data, members } = container;
        let members: Vec<_> = members.iter().map(|member| field.member(member, None)).collect();
        let Some((pointer, others)) = members.split_first() else { return };
        let count = data.bytes.len() / data.ty.bytes;
        let max = (super::buffers::GROWN_BYTES / data.ty.bytes).max(2 * count).min(MAX_BLOCK_BYTES / data.ty.bytes);
        let mut buffer = Buffer {
            original: data.bytes.clone(),
            bounds: Bounds { max, evidence: Evidence::Stated, ..Bounds::default() },
            is_masked: data.is_masked,
            is_unbounded: true,
            zeros: usize::from(matches!(kind, ContainerKind::String | ContainerKind::PackedString)),
            ..Buffer::of(data.ty.clone())
        };
        let lengths = others.iter().filter_map(|member| member.length(1, 0));
        match (kind, others) {
            (ContainerKind::Vector, _) => {
                let cursor = |(member, position): (&Field, _)| Cursor { place: member.place.clone(), position };
                buffer.bounds.cursors = others.iter().zip([Position::End, Position::Capacity]).map(cursor).collect();
            }
            (ContainerKind::String, [size, capacity]) if !is_const => {
                buffer.room = ROOM_OF_STRING;
                buffer.bounds.lengths.extend(size.length(1, 0));
                buffer.bounds.capacities.extend(capacity.length(1, 0).map(|length| Length { spare: 1, ..length }));
            }
            (ContainerKind::PackedString, [size, capacity]) => {
                (buffer.room, buffer.step) = (if *is_const { 0 } else { ROOM_OF_PACKED_STRING }, 2);
                buffer.bounds.lengths.extend(size.length(1, 0));
                buffer.bounds.capacities.extend(capacity.length(1, 1));
            }
            _ => buffer.bounds.lengths = lengths.collect(),
        }
        self.add(pointer.slot(SlotKind::Buffer(buffer)));
    }
}
