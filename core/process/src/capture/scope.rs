//! Turns the fields of one struct or parameter list into slots.

use std::ops::RangeInclusive;

use retake_log::{Form, Number, Scalar, ScalarKind, SlotKind, ValueRule};
use retake_program::{Record, Type};

use super::bind::{Bindings, Scope, Tie};
use super::field::{Block, Field};
use super::names::{self, Measure};
use super::{Extent, Walk};
use crate::arguments::{element_type, is_flexible};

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
}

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
                    Some(block) if self.is_library_state(record, block) => Owner::Library,
                    Some(block)
                        if members.iter().any(|member| names::is_tag(&member.name))
                            && self.is_head_of_object(record, block) =>
                    {
                        Owner::TaggedHead
                    }
                    _ => Owner::Caller,
                };
                if owner == Owner::Library {
                    self.model.untouched.push((
                        field.reached_by.unwrap_or(field.place.path),
                        "but for its input and output buffers, it is the library's own state",
                    ));
                }
                self.scope(members, Kind::Members, owner);
            }
            None => self.scope(vec![field], Kind::Members, Owner::Caller),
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

    pub(super) fn scope(&mut self, mut fields: Vec<Field>, kind: Kind, owner: Owner) {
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
        let bindings = self.bind(&Scope { fields: &fields, blocks: &blocks, kind });
        for index in (0..fields.len()).filter(|_| owner == Owner::Library) {
            let is_stream = |block: &Block| {
                // What the library has allocated, or keeps a position in, must suit the rest of its state.
                let ties = &bindings.blocks[index].ties;
                let is_callers = self.types.is_const(block.element) || names::is_stream(&fields[index].name);
                let is_bytes = block.address.is_some() && block.element_bytes == 1;
                let is_kept = |tie: &Tie| tie.measure == Measure::Length || tie.count == 0;
                is_bytes && is_callers && !ties.is_empty() && ties.iter().all(is_kept)
            };
            blocks[index].take_if(|block| !is_stream(block));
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
            match (role, reasons[index]) {
                (Role::Tied, _) => {}
                _ if owner == Owner::Library && self.steering.rule(&field.place.path).is_none() => {}
                (Role::Frozen(reason), _) | (_, Some(reason)) => self.leave(field, reason),
                _ if self.is_full() => {}
                (role, _) if field.scalar.is_some() => self.add_scalar(field, role),
                _ if self.types.record(field.ty).is_some() => self.value(field.clone(), None),
                _ => {}
            }
        }
    }

    /// A width or a length may lie in another struct than its buffer, which then cannot follow it.
    fn cap_distant_measures(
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

    /// Adds the blocks that have a size of their own first, since the others may have to grow with them.
    fn add_blocks(&mut self, scope: &Scope, bindings: &Bindings, roles: &mut [Role]) {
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
                self.model
                    .pointers
                    .push(scope.fields[index].slot(SlotKind::Breach(retake_log::Breach::Null { is_allowed: false })));
            }
            let is_resizable =
                |slot: &usize| self.model.slots[*slot].bounds().is_some_and(|bounds| bounds.min < bounds.max);
            let name = &scope.fields[index].name;
            let is_void = matches!(self.types.plain(block.element), Type::Void);
            let inputs: Vec<usize> = match owner_of(index) {
                _ if is_measured(index) => Vec::new(),
                Some(owner) => slots[owner].into_iter().collect(),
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
            // An output that cannot grow holds its inputs to their size.
            if !follows && (owner_of(index).is_some() || may_be_output) {
                inputs.iter().for_each(|&input| self.stop_growth(input));
            }
        }
    }

    fn stop_growth(&mut self, slot: usize) {
        let count = self.model.slots[slot].original_count();
        if let SlotKind::Buffer(retake_log::Buffer { bounds, .. }) | SlotKind::Array(retake_log::Array { bounds, .. }) =
            &mut self.model.slots[slot].kind
        {
            bounds.max = count.max(bounds.min);
        }
        if let SlotKind::Buffer(buffer) = &mut self.model.slots[slot].kind {
            buffer.is_unbounded = false;
        }
    }

    /// Freezes what is known not to be data before any block is looked at.
    fn first_roles(&self, fields: &[Field], kind: Kind, owner: Owner) -> Vec<Role> {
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
            let is_last_before_tail =
                has_tail && describes_tail.is_none() && fields[index + 1..].iter().all(is_va_list);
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
                        None if is_last_before_tail && self.measure(field, kind) == Some(Measure::Length) => {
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
