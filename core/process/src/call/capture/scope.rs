//! Turns the fields of one struct or parameter list into slots.

use retake_contract::{Form, Scalar, SlotKind};
use retake_program::{Record, Type};

use super::bind::Scope;
use super::field::{Block, Field};
use super::names::{
    Measure, {self},
};
use super::roles::Role;
use super::{Extent, Walk};
use crate::apply::is_flexible;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Parameters,
    Members,
}

/// Who decides the values of a struct's members.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Caller,
    /// The caller, except for the tag.
    TaggedHead,
    /// The library, except for buffers that have a length: that is how a stream takes its input.
    Library,
    /// The library, unless contracts explain every integer, as they do in a plain container.
    Shared,
}

impl Walk<'_> {
    /// Walks any one value. `block` is the memory of a struct that a pointer leads to.
    pub(super) fn value(&mut self, field: Field, block: Option<&Block>) {
        match self.types.record(field.ty) {
            Some(_) if self.is_handle(field.ty) => self.leave(&field, "a handle"),
            Some(record) if record.is_union && self.types.holds_pointer(field.ty) => {
                self.leave(&field, "a union that holds a pointer")
            }
            // The members of a union say nothing about each other.
            Some(record) if record.is_union => {
                self.members(&field, record, None).into_iter().for_each(|member| self.value(member, None))
            }
            Some(record) => {
                let members = self.members(&field, record, block);
                let owner = match block {
                    Some(block) if let Some(owner) = self.library_owner(record, block) => owner,
                    Some(block)
                        if members.iter().any(|member| names::is_tag(&member.name))
                            && self.is_head_of_object(record, block) =>
                    {
                        Owner::TaggedHead
                    }
                    _ => Owner::Caller,
                };
                if self.scope(members, Kind::Members, owner) {
                    self.model.untouched.push((
                        field.reached_by.unwrap_or(field.place.path),
                        "but for its input and output buffers, it is the library's own state",
                    ));
                }
            }
            None => _ = self.scope(vec![field], Kind::Members, Owner::Caller),
        }
    }

    fn members(&self, holder: &Field, record: &Record, block: Option<&Block>) -> Vec<Field> {
        let members = if record.is_union { record.members.clone() } else { self.types.members(record) };
        let too_deep = holder.place.path.to_string().len() > 1024;
        let mut fields: Vec<_> =
            members.iter().filter(|_| !too_deep).filter_map(|member| holder.member(self.types, member)).collect();
        if let (Some(last), Some(member), Some(block)) = (fields.last_mut(), members.last(), block)
            && is_flexible(self.types, last.ty)
        {
            last.place.offsets.pop();
            last.place.form = Form::Flexible { offset: member.offset as u32, struct_size: block.element_bytes as u32 };
            last.bytes = (block.address.unwrap_or(0) + member.offset).to_le_bytes().to_vec();
        }
        fields
    }

    fn flexible_block(&self, field: &Field, offset: u32) -> Option<Block> {
        let Type::Array { element, .. } = self.types.plain(field.ty) else { return None };
        let element_bytes = self.types.size(*element).filter(|&size| size > 0)? as usize;
        let whole = self.extent(field.address() - u64::from(offset), usize::MAX)?;
        let extent = Extent { bytes: whole.bytes.checked_sub(offset as usize)?, ..whole };
        whole.writable.then_some(Block { element: *element, element_bytes, address: Some(field.address()), extent })
    }

    /// A pointer to one length or one pointer, as in `(char **line, size_t *capacity)`, stands for what it points to.
    fn lift(&mut self, fields: &[Field], index: usize) -> Option<Field> {
        let field = &fields[index];
        let block = self.block(field).ok()?.filter(|block| block.address.is_some() && block.extent.writable)?;
        let inner = field.element(self.types, &block, 0, &self.read(field, &block, 1));
        let is_pointer = self.types.pointee(inner.ty).is_some();
        let is_length = matches!(
            self.measure(&inner, Kind::Parameters),
            Some(Measure::Length | Measure::Capacity | Measure::Position)
        );
        let neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|other| fields.get(other));
        let mut counts = neighbours
            .filter(|other| self.measure(other, Kind::Parameters) == Some(Measure::Length))
            .filter_map(Field::size);
        let is_array = match block.extent.exact {
            true => {
                (block.count() > 1 && block.extent.at_start) || counts.any(|count| (1..=block.count()).contains(&count))
            }
            false => is_pointer && field.name.ends_with(['v', 's']),
        };
        let is_wanted = !is_array && !inner.bytes.is_empty() && (is_pointer || is_length);
        (is_wanted && self.claim(block.address?, block.element_bytes, None)).then_some(inner)
    }

    /// A zero behind a pointer is a result to come, or counts an array that is still empty. It measures no buffer.
    fn is_unset_length(&self, inner: &Field) -> bool {
        inner.size() == Some(0)
            && matches!(self.measure(inner, Kind::Parameters), Some(Measure::Length | Measure::Capacity))
            && self.steering.rule(&inner.place.path).is_none()
    }

    /// Returns whether the fields have been left to the library.
    pub(super) fn scope(&mut self, mut fields: Vec<Field>, kind: Kind, owner: Owner) -> bool {
        let mut unset = Vec::new();
        for index in (0..fields.len()).filter(|_| kind == Kind::Parameters) {
            match self.lift(&fields, index) {
                Some(inner) if self.is_unset_length(&inner) => unset.push(index),
                Some(inner) => fields[index] = inner,
                None => {}
            }
        }
        let mut roles = self.first_roles(&fields, kind, owner);
        for index in unset {
            roles[index] = Role::Frozen("a count that the function sets");
        }
        let mut reasons = vec![None; fields.len()];
        let mut blocks: Vec<_> = (0..fields.len())
            .map(|index| match (&roles[index], fields[index].place.form) {
                (Role::Frozen(_), _) => None,
                (_, Form::Flexible { offset, .. }) => self.flexible_block(&fields[index], offset),
                _ => self.block(&fields[index]).unwrap_or_else(|reason| reasons[index].replace(reason).and(None)),
            })
            .collect();
        self.pin_strings_with_lengths(&mut fields, &mut blocks, &mut roles);
        let bindings = self.bind(&Scope { fields: &fields, blocks: &blocks, kind });
        let is_kept =
            owner == Owner::Library || (owner == Owner::Shared && !self.is_explained(&fields, &blocks, &bindings));
        if is_kept {
            let scope = Scope { fields: &fields, blocks: &blocks, kind };
            let own: Vec<_> = (0..fields.len())
                .filter(|&index| !self.is_callers_data(&scope, index, &bindings.blocks[index], owner))
                .collect();
            own.into_iter().for_each(|index| blocks[index] = None);
        }
        self.cap_distant_measures(&mut fields, &blocks, &bindings, &mut roles);
        let scope = Scope { fields: &fields, blocks: &blocks, kind };
        for &index in &bindings.capped {
            roles[index] = Role::Within(0..=fields[index].number().unwrap_or(0));
        }
        for &index in &bindings.frozen {
            roles[index] = Role::Frozen("the size of something that keeps its size");
        }
        for &index in &bindings.sentinels {
            roles[index] = Role::Frozen("it stands for the string's own length");
        }
        self.add_blocks(&scope, &bindings, &mut roles);
        for (field, role) in fields.iter().zip(&mut roles).filter(|(_, role)| !matches!(role, Role::Tied)) {
            match self.steering.rule(&field.place.path) {
                Some(rule) if rule.freeze => *role = Role::Frozen("it is frozen"),
                Some(rule) if rule.sets_numbers() => *role = Role::Free,
                _ => {}
            }
        }
        for (index, (field, role)) in fields.iter().zip(roles).enumerate() {
            let is_librarys = is_kept && self.steering.rule(&field.place.path).is_none();
            match (role, reasons[index]) {
                (Role::Tied, _) => {}
                // Other members may tell how far the element at a position has been read, so that element stays.
                (Role::AtMost(slot), _) if is_librarys => self.keep_at_least(slot, field.size().unwrap_or(0) + 1),
                _ if is_librarys => {}
                (Role::Frozen(reason), _) | (_, Some(reason)) => self.leave(field, reason),
                _ if self.is_full() => {}
                (role, _) if field.scalar.is_some() => self.add_scalar(field, role),
                _ if self.types.record(field.ty).is_some() => self.value(field.clone(), None),
                _ => {}
            }
        }
        is_kept
    }

    pub(super) fn add_scalar(&mut self, field: &Field, role: Role) {
        let (Some(ty), Some(original)) = (field.scalar.clone(), field.number()) else { return };
        let (limits, at_most) = match role {
            Role::Within(limits) => (Some(limits), None),
            Role::AtMost(slot) => (Some(0..=*ty.range().end()), Some(slot)),
            _ => (None, None),
        };
        self.add(field.slot(SlotKind::Scalar(Scalar { ty, original, limits, at_most, choices: Vec::new() })));
    }
}
