//! Tells the structs whose insides are the library's own business, although the caller can see them.

use retake_program::{Record, Type, TypeId};

use super::Walk;
use super::field::Block;
use super::names;
use crate::arguments::is_flexible;

/// Data that callers fill in seldom has this many members; a parser's or a codec's state has more.
const STATE_MEMBERS: usize = 12;

impl Walk<'_> {
    fn is_record_like(&self, ty: TypeId, record: &Record) -> bool {
        let layout = |record: &Record| (record.name.clone(), record.size, record.members.len());
        self.types.record(ty).is_some_and(|other| layout(other) == layout(record))
    }

    /// Whether the library sets it up, keeps it consistent from call to call, and tears it down.
    pub(super) fn is_library_state(&self, record: &Record, block: &Block) -> bool {
        let debug = self.snapshot.target.debug_info();
        let target = self.snapshot.target.function();
        let is_whole_program =
            || debug.functions.iter().any(|function| function.name == "main" && function.unit == target.unit);
        let has = |is_named: fn(&str) -> bool| {
            debug.functions.iter().filter(|function| is_named(&function.name)).any(|function| {
                let handled = function.parameters.first().map(|first| first.ty).into_iter().chain([function.result]);
                handled.filter_map(|ty| self.types.pointee(ty)).any(|ty| self.is_record_like(ty, record))
            })
        };
        record.members.len() >= STATE_MEMBERS
            && self.is_opened(block.element).is_none()
            && !self.types.is_const(block.element)
            && !is_whole_program()
            && has(names::sets_up)
            && has(names::tears_down)
    }

    /// Whether other structs start with it, as subclasses do.
    pub(super) fn is_base(&self, record: &Record) -> bool {
        let starts_with_it =
            |other: &Record| other.members.first().is_some_and(|first| self.is_record_like(first.ty, record));
        self.types.all().any(|ty| matches!(ty, Type::Record(other) if starts_with_it(other)))
    }

    /// Whether it may be only the head of a larger object, whose real type a tag in it tells.
    pub(super) fn is_head_of_object(&self, record: &Record, block: &Block) -> bool {
        let has_tail = block.extent.exact && block.extent.at_start && block.extent.bytes > block.element_bytes;
        self.is_base(record)
            || (has_tail && !record.members.last().is_some_and(|last| is_flexible(self.types, last.ty)))
    }
}
