//! Works out a block's size from whatever measures it.

use retake_contract::{Bounds, Cursor, Length, Position};
use retake_log::Number;
use retake_program::{Type, TypeId};

use super::bind::{Binding, Scope, Tie};
use super::field::{Block, Field};
use super::names::{
    Measure, {self},
};
use super::roles::Role;
use super::scope::Kind;
use super::{Caution, Walk};
use crate::apply::element_type;

/// The size of a block, as its lengths and ranges give it.
pub struct Size {
    pub count: usize,
    /// The allocated size, if a field states it.
    pub capacity: Option<usize>,
    pub bounds: Bounds,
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
        let field = &scope.fields[index];
        let block = scope.blocks[index].as_ref()?;
        // Until the block proves able to follow them, its measures may only shrink.
        for tie in &binding.ties {
            let value = scope.fields[tie.field].number().unwrap_or(0);
            roles[tie.field] = match tie.measure {
                Measure::Stride => Role::Frozen("the distance between rows"),
                Measure::Dimension => Role::Within(value.min(1)..=value),
                Measure::Position | Measure::Index if block.extent.exact && tie.per_element == 1 => {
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
        if lesser.is_none() {
            self.note_grid(scope, index, binding, slot);
        }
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
        let field = &scope.fields[index];
        let block = scope.blocks[index].as_ref()?;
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
        // One number that the function can write is as likely a result as an array.
        let may_be_result = block.count() == 1 && block.element_bytes > 1 && !self.types.is_const(block.element);
        // A position in another unit, such as bits, does not follow its buffer.
        let reached = others.iter().filter(|tie| tie.per_element != 1).map(|tie| tie.count).max().unwrap_or(0);
        let bounds = Bounds {
            min: if (has_index && capacity.is_none()) || is_only_capacity || is_storage {
                count
            } else {
                usize::from(is_argc || may_be_result || end_position == Position::Last).max(reached).min(count)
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
}

/// The most elements that a length's type can state.
pub fn largest_count(length: &Length) -> usize {
    (usize::try_from(*length.ty.range().end()).unwrap_or(usize::MAX).saturating_sub(length.extra)) / length.per_element
}
