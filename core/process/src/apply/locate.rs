//! Walks from a parameter to a member or an element, by the types of this build.

use retake_contract::{Form, Place};
use retake_log::{ScalarType, ValuePath};
use retake_program::{Member, Type, TypeId, Types};

use super::{is_flexible, scalar_type};

/// No edit makes a larger block than this, or reaches further into one.
pub(super) const MAX_BLOCK_BYTES: u64 = 256 << 20;

/// A value's place, with its type.
#[derive(Clone)]
pub struct Located {
    /// Where it is.
    pub place: Place,
    /// What it is.
    pub ty: TypeId,
    /// Set if that is a number.
    pub scalar: Option<ScalarType>,
    /// For a struct's last member, if that could be flexible and the struct has a pointer of its own.
    pub flexible: Option<Form>,
}

impl Located {
    /// Something `offset` bytes into it, or into what it points to.
    fn part(&self, types: &Types, path: ValuePath, ty: TypeId, offset: u64) -> Self {
        let form = match types.plain(ty) {
            Type::Array { .. } => Form::Inline { bytes: types.size(ty).unwrap_or(0) as u32 },
            _ => Form::Stored,
        };
        Self {
            place: self.place.part(path, types.pointee(self.ty).is_some(), offset, form),
            ty,
            scalar: scalar_type(types, ty, None),
            flexible: None,
        }
    }

    /// A member of the struct that it is, or points to.
    pub fn member(&self, types: &Types, member: &Member) -> Self {
        let pointee = types.pointee(self.ty);
        let name = member.name.as_deref().unwrap_or_default();
        let path = if pointee.is_some() { self.place.path.arrow(name) } else { self.place.path.field(name) };
        let mut part = self.part(types, path, member.ty, member.offset);
        let owner = types.record(pointee.unwrap_or(self.ty)).filter(|record| record.class.owns_elements());
        if owner.and_then(|record| record.members.first()).is_some_and(|first| first.offset == member.offset) {
            part.place.form = Form::Owning;
        }
        if let Some(bits) = member.bits {
            part.place.form = Form::Bitfield { shift: bits.shift };
            part.scalar = scalar_type(types, member.ty, Some(bits));
        }
        if let Some(struct_size) =
            pointee.and_then(|record| types.size(record)).filter(|_| is_flexible(types, member.ty))
        {
            part.flexible = Some(Form::Flexible { offset: member.offset as u32, struct_size: struct_size as u32 });
        }
        part
    }

    /// An element of the array that it is, or points to. `None` if its type has no such element.
    pub fn element(&self, types: &Types, index: u64) -> Option<Self> {
        let element = match types.plain(self.ty) {
            Type::Array { element, count, .. }
                if count.is_some_and(|count| index < count) || self.flexible.is_some() =>
            {
                *element
            }
            _ => types.pointee(self.ty)?,
        };
        let offset = types.size(element)?.checked_mul(index).filter(|&offset| offset <= MAX_BLOCK_BYTES)?;
        Some(self.part(types, self.place.path.index(index as usize), element, offset))
    }

    /// The place of a flexible member, which is changed through the pointer to its struct.
    pub fn flexible_place(&self) -> Option<Place> {
        let mut place = Place { form: self.flexible?, ..self.place.clone() };
        place.offsets.pop();
        Some(place)
    }
}
