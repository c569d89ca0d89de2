//! Tells the structs whose insides are the library's own business, although the caller can see them.

use retake_program::{Record, Type, TypeId};

use super::Walk;
use super::bind::{Binding, Bindings, Scope};
use super::field::{Block, Field};
use super::names::{
    Measure, {self},
};
use super::scope::Owner;
use crate::apply::{element_type, is_flexible};

/// Data that callers fill in seldom has this many members; a parser's or a codec's state has more.
const STATE_MEMBERS: usize = 12;
/// A struct that so many functions change, between its set-up and its end, is changed only through them.
const OBJECT_FUNCTIONS: usize = 2;

impl Walk<'_> {
    fn is_record_like(&self, ty: TypeId, record: &Record) -> bool {
        let layout = |record: &Record| (record.name.clone(), record.size, record.members.len());
        self.types.record(ty).is_some_and(|other| layout(other) == layout(record))
    }

    /// Who decides the members of a struct that a pointer leads to, if the library sets it up and keeps it consistent
    /// from call to call.
    pub(super) fn library_owner(&self, record: &Record, block: &Block) -> Option<Owner> {
        let debug = self.snapshot.target.debug_info();
        let target = self.snapshot.target.function();
        let is_named =
            |test: fn(&str) -> bool| self.types.typedef_names(block.element).chain(record.name.as_deref()).any(test);
        let is_whole_program =
            || debug.functions.iter().any(|function| function.name == "main" && function.source == target.source);
        if self.is_opened(block.element).is_some() || is_named(names::is_settings) || is_whole_program() {
            return None;
        }
        let changes = |ty: TypeId| {
            self.types.pointee(ty).is_some_and(|ty| !self.types.is_const(ty) && self.is_record_like(ty, record))
        };
        let users = debug.functions.iter().filter(|function| {
            function.parameters.first().is_some_and(|first| changes(first.ty)) || changes(function.result)
        });
        let (makers, others): (Vec<_>, Vec<_>) = users.partition(|function| names::sets_up(&function.name));
        // The nodes of a list or a tree are data, however many functions take them.
        let is_node = record.members.iter().any(|member| changes(member.ty));
        let changers = others.iter().filter(|function| function.external && !names::tears_down(&function.name));
        let pointees = || record.members.iter().filter_map(|member| self.types.pointee(member.ty));
        // What a function only reads is its input, unless it is a container.
        let is_container = pointees().any(|element| element_type(self.types, element).is_none());
        let is_reader = pointees().any(|element| self.types.is_const(element));
        let is_input = self.types.is_const(block.element) && !is_container;
        let is_object =
            !is_node && !is_input && changers.count() >= if is_container || is_reader { 1 } else { OBJECT_FUNCTIONS };
        match () {
            _ if makers.is_empty() => None,
            _ if record.members.len() >= STATE_MEMBERS && (!is_input || is_named(names::is_state)) => {
                Some(Owner::Library)
            }
            _ => (is_object || is_named(names::is_state)).then_some(Owner::Shared),
        }
    }

    /// Whether every integer is known to measure a buffer, so that contracts cover all that the library relies on.
    /// A table of structs or pointers has rules of its own, such as a size that is a power of two.
    pub(super) fn is_explained(&self, fields: &[Field], blocks: &[Option<Block>], bindings: &Bindings) -> bool {
        let is_buffer = |block: &Option<Block>| {
            block.as_ref().is_some_and(|block| element_type(self.types, block.element).is_some())
        };
        let of_buffers = || {
            bindings
                .blocks
                .iter()
                .zip(blocks)
                .filter(|(_, block)| is_buffer(block))
                .flat_map(|(binding, _)| &binding.ties)
        };
        fields.iter().enumerate().all(|(index, field)| match &field.scalar {
            Some(ty) => !ty.is_integer() || of_buffers().any(|tie| tie.field == index),
            None => !self.types.holds_pointer(field.ty) || self.types.pointee(field.ty).is_some(),
        })
    }

    /// Whether a block of the library's state is the text or the bytes that its caller has handed in.
    pub(super) fn is_callers_data(&self, scope: &Scope, index: usize, binding: &Binding, owner: Owner) -> bool {
        let Some(block) =
            scope.blocks[index].as_ref().filter(|block| block.address.is_some() && block.element_bytes == 1)
        else {
            return false;
        };
        let is_given = self.types.is_const(block.element) || names::is_stream(&scope.fields[index].name);
        let has_moved_on = scope.fields.iter().any(|other| {
            matches!(names::measure(&other.name), Some(Measure::Position | Measure::Index))
                && other.number() != Some(0)
                && other.scalar.is_some()
        });
        let has_length_beside =
            binding.ties.iter().any(|tie| tie.measure == Measure::Length && tie.field.abs_diff(index) <= 2);
        match (owner, binding.ties.is_empty()) {
            (Owner::Shared, true) => (is_given || self.is_text(block.element)) && !has_moved_on,
            (Owner::Shared, false) => is_given || has_length_beside,
            (_, is_unmeasured) => is_given && !is_unmeasured,
        }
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
