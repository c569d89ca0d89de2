//! Decides which integers and pointers are no free data.

use std::ops::RangeInclusive;

use retake_contract::ValueRule;
use retake_log::{Number, ScalarKind};
use retake_program::Type;

use super::Walk;
use super::bind::Bindings;
use super::field::{Block, Field};
use super::names::{
    Measure, {self},
};
use super::scope::{Kind, Owner};
use crate::apply::element_type;

/// What has been decided about an integer.
#[derive(Clone, Default)]
pub enum Role {
    #[default]
    Free,
    /// It changes only together with its block.
    Tied,
    Within(RangeInclusive<Number>),
    AtMost(usize),
    Frozen(&'static str),
}

impl Walk<'_> {
    /// Freezes what is known not to be data before any block is looked at.
    pub(super) fn first_roles(&self, fields: &[Field], kind: Kind, owner: Owner) -> Vec<Role> {
        let types = self.types;
        let is_va_list = |field: &Field| {
            types.pointee(field.ty).and_then(|ty| types.record(ty)?.name.as_deref()) == Some("__va_list_tag")
        };
        let has_tail =
            kind == Kind::Parameters && (self.snapshot.target.function().variadic || fields.iter().any(is_va_list));
        let describes_tail =
            fields.iter().rposition(|field| types.pointee(field.ty).is_some_and(|element| self.is_text(element)));
        let is_variant = |field: &Field| match (types.record(field.ty), types.pointee(field.ty)) {
            (Some(record), _) => record.is_union && types.holds_pointer(field.ty),
            (_, Some(element)) if kind == Kind::Members => match types.plain(element) {
                Type::Void => field.address() != 0,
                Type::Function { .. } => false,
                _ => field.address() == 0 && !field.name.contains("next") && !field.name.contains("prev"),
            },
            _ => false,
        };
        let has_union = fields.iter().any(|field| is_variant(field) && types.record(field.ty).is_some());
        let has_variant = owner == Owner::TaggedHead || fields.iter().any(is_variant);
        let points_to = |index: usize| Some(types.plain(types.pointee(fields.get(index)?.ty)?));
        let is_callbacks_own = |index: usize| {
            let is_callback = |other: usize| matches!(points_to(other), Some(Type::Function { .. }));
            let has_length = fields.get(index + 1).is_some_and(|next| self.measure(next, kind).is_some());
            matches!(points_to(index), Some(Type::Void))
                && !has_length
                && (is_callback(index.wrapping_sub(1)) || is_callback(index + 1))
        };
        let role = |(index, field): (usize, &Field)| {
            let is_enum = field.scalar.as_ref().is_some_and(|ty| matches!(ty.kind, ScalarKind::Enum { .. }));
            let is_last_before_tail = has_tail && fields[index + 1..].iter().all(is_va_list);
            let rule = self.steering.rule(&field.place.path);
            match (&field.scalar, field.number()) {
                _ if rule.is_some_and(|rule| rule.freeze) => Role::Frozen("it is frozen"),
                _ if rule.is_some_and(ValueRule::sets_numbers) => Role::Free,
                _ if rule.is_none() && is_callbacks_own(index) => Role::Frozen("only the callback knows what it is"),
                _ if has_tail && describes_tail == Some(index) => Role::Frozen("it describes the variadic arguments"),
                (Some(ty), Some(number)) if ty.kind != ScalarKind::Float => {
                    match names::integer_reason(&field.name, types.typedef_names(field.ty)) {
                        Some(reason) => Role::Frozen(reason),
                        None if (has_variant && names::is_tag(&field.name)) || (has_union && is_enum) => {
                            Role::Frozen("it tells which pointer is in use")
                        }
                        None if ty.bytes == 8 && self.looks_like_pointer(number as u64) => {
                            Role::Frozen("it holds an address")
                        }
                        None if is_last_before_tail && (is_enum || names::is_selector(&field.name)) => {
                            Role::Frozen("it describes the variadic arguments")
                        }
                        None if is_last_before_tail
                            && describes_tail.is_none()
                            && self.measure(field, kind) == Some(Measure::Length) =>
                        {
                            Role::Within(0..=number)
                        }
                        None => Role::Free,
                    }
                }
                _ => Role::Free,
            }
        };
        fields.iter().enumerate().map(role).collect()
    }

    /// An array of lengths beside an array of pointers, as in `(argc, argv, argv_lengths)`, stays as it is. So each
    /// block must stay where it is, and as large.
    pub(super) fn pin_strings_with_lengths(
        &self,
        fields: &mut [Field],
        blocks: &mut [Option<Block>],
        roles: &mut [Role],
    ) {
        for index in 0..fields.len() {
            let holds_lengths = blocks[index].as_ref().is_some_and(|block| {
                let is_size = self.types.typedef_names(block.element).any(|name| name == "size_t");
                element_type(self.types, block.element).is_some_and(|ty| ty.is_integer() && !ty.is_byte())
                    && (is_size || names::measure(fields[index].name.trim_end_matches('s')) == Some(Measure::Length))
            });
            let holds_pointers = |other: &usize| {
                blocks
                    .get(*other)
                    .and_then(Option::as_ref)
                    .is_some_and(|block| self.types.pointee(block.element).is_some())
            };
            if let Some(other) =
                [index.wrapping_sub(1), index + 1].into_iter().find(holds_pointers).filter(|_| holds_lengths)
            {
                fields[other].context.is_pinned = true;
                (blocks[index], roles[index]) = (None, Role::Frozen("it holds the lengths of other buffers"));
            }
        }
    }

    /// A width or a length may lie in another struct than its buffer, which then cannot follow it.
    pub(super) fn cap_distant_measures(
        &self,
        fields: &mut [Field],
        blocks: &[Option<Block>],
        bindings: &Bindings,
        roles: &mut [Role],
    ) {
        let loose_count = blocks.iter().zip(&bindings.blocks).find_map(|(block, binding)| {
            let block = block.as_ref().filter(|block| block.address.is_some() && block.count() > 1)?;
            let is_data = element_type(self.types, block.element).is_some() && !self.is_text(block.element);
            (is_data && binding.ties.is_empty() && binding.cursors.is_empty()).then(|| block.count())
        });
        for (field, role) in fields.iter_mut().zip(roles) {
            if let (Some(count), Some(value), Role::Free) = (field.context.loose_count, field.size(), &role) {
                match names::measure(&field.name) {
                    Some(Measure::Dimension | Measure::Stride) => {
                        *role = Role::Within(value.min(1) as Number..=value as Number)
                    }
                    Some(Measure::Length) if value == count => *role = Role::Within(0..=value as Number),
                    _ => {}
                }
            }
            field.context.loose_count = loose_count.or(field.context.loose_count);
        }
    }
}
