//! Keeps an output that has no length as large as its inputs need.

use retake_contract::{Form, SlotKind};
use retake_program::Type;

use super::bind::{Bindings, Scope};
use super::field::Block;
use super::roles::Role;
use super::scope::Kind;
use super::{Walk, names};
use crate::apply::element_type;

impl Walk<'_> {
    /// Adds the blocks that have a size of their own first, since the others may have to grow with them.
    pub(super) fn add_blocks(&mut self, scope: &Scope, bindings: &Bindings, roles: &mut [Role]) {
        let is_cursor =
            |index: usize| bindings.blocks.iter().any(|binding| binding.cursors.iter().any(|cursor| cursor.0 == index));
        let owner_of = |index: usize| bindings.blocks.iter().position(|binding| binding.companions.contains(&index));
        let is_measured =
            |index: usize| !bindings.blocks[index].ties.is_empty() || !bindings.blocks[index].cursors.is_empty();
        let may_follow = |index: usize| {
            let is_output = |block: &Block| block.extent.writable && !self.types.is_const(block.element);
            !is_measured(index) && (owner_of(index).is_some() || scope.blocks[index].as_ref().is_some_and(is_output))
        };
        let (followers, leaders): (Vec<_>, Vec<_>) =
            (0..scope.fields.len()).filter(|&i| !is_cursor(i)).partition(|&i| may_follow(i));
        let mut slots = vec![None; scope.fields.len()];
        for index in leaders.into_iter().chain(followers) {
            let Some(block) = &scope.blocks[index] else { continue };
            if scope.fields[index].place.form == Form::Stored {
                self.model.pointers.push(
                    scope.fields[index].slot(SlotKind::Breach(retake_contract::Breach::Null { is_allowed: false })),
                );
            }
            let is_resizable =
                |slot: &usize| self.model.slots[*slot].bounds().is_some_and(|bounds| bounds.min < bounds.max);
            let name = &scope.fields[index].name;
            let is_void = matches!(self.types.plain(block.element), Type::Void);
            let inputs: Vec<usize> = match owner_of(index) {
                _ if is_measured(index) => Vec::new(),
                Some(_) => bindings
                    .blocks
                    .iter()
                    .zip(&slots)
                    .filter(|(binding, _)| binding.companions.contains(&index))
                    .filter_map(|(_, slot)| *slot)
                    .collect(),
                None if is_void && names::is_context(name) => Vec::new(),
                None if scope.kind == Kind::Parameters && may_follow(index) => {
                    slots.iter().flatten().copied().collect()
                }
                None => Vec::new(),
            };
            let inputs: Vec<_> = inputs.into_iter().filter(is_resizable).collect();
            let may_be_anything = is_void && owner_of(index).is_none() && !names::is_buffer(name);
            let followed = if may_be_anything { &[] } else { &inputs[..] };
            slots[index] = self.add_block(scope, index, &bindings.blocks[index], followed, roles);
            let follows = slots[index].is_some_and(
                |slot| matches!(&self.model.slots[slot].kind, SlotKind::Buffer(b) if !b.follows.is_empty()),
            );
            let is_bytes = element_type(self.types, block.element).is_some_and(|ty| ty.is_byte()) && !is_void;
            let has_own_size =
                slots[index].is_some_and(|slot| self.model.slots[slot].bounds().is_some_and(|b| b.min < b.max));
            let may_be_output = !has_own_size
                && block.extent.writable
                && (if block.extent.exact { block.count() > 1 } else { is_bytes });
            // A length that two strings share does not end at the shorter one.
            if let Some(SlotKind::Buffer(buffer)) =
                slots[index].filter(|_| owner_of(index).is_some()).map(|slot| &mut self.model.slots[slot].kind)
                && buffer.is_string
            {
                buffer.bounds.min = buffer.original_count();
            }
            // An output that cannot grow holds its inputs to their size.
            if !follows && (owner_of(index).is_some() || may_be_output) {
                inputs.iter().for_each(|&input| self.stop_growth(input));
            }
        }
    }

    pub(super) fn keep_at_least(&mut self, slot: usize, count: usize) {
        if let SlotKind::Buffer(buffer) = &mut self.model.slots[slot].kind {
            buffer.bounds.min = buffer.bounds.min.max(count.min(buffer.original_count()));
        }
    }

    fn stop_growth(&mut self, slot: usize) {
        let count = self.model.slots[slot].original_count();
        if let SlotKind::Buffer(retake_contract::Buffer { bounds, .. })
        | SlotKind::Array(retake_contract::Array { bounds, .. }) = &mut self.model.slots[slot].kind
        {
            bounds.max = count.max(bounds.min);
        }
        if let SlotKind::Buffer(buffer) = &mut self.model.slots[slot].kind {
            buffer.is_unbounded = false;
        }
    }
}
