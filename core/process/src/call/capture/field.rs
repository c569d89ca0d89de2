//! A value met on the walk: a parameter, a member or an element.

use retake_contract::{Form, Length, Place, Slot, SlotKind};
use retake_log::{Number, ScalarType, ValuePath};
use retake_program::{Member, Type, TypeId, Types};

use super::extent::Extent;
use crate::apply::scalar_type;

/// What the slots inside one block have in common.
#[derive(Clone, Default)]
pub struct Context {
    /// The count of a buffer further out that nothing beside it measures, as in `image->pixels` beside `image->size`.
    pub loose_count: Option<usize>,
    /// Set where lengths that cannot change measure the blocks.
    pub is_pinned: bool,
    pub within: Vec<(usize, usize)>,
    pub needs_copy: Option<usize>,
    pub depth: usize,
    /// Set in elements that exist only once their array has grown.
    pub is_added: bool,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub ty: TypeId,
    pub place: Place,
    pub bytes: Vec<u8>,
    pub scalar: Option<ScalarType>,
    pub context: Context,
    /// For a struct that a pointer leads to: that pointer's path, so that members are named with `->`.
    pub reached_by: Option<ValuePath>,
}

/// Elements that a field points to or holds.
#[derive(Clone)]
pub struct Block {
    pub element: TypeId,
    pub element_bytes: usize,
    /// `None` for an array that lies in the field itself.
    pub address: Option<u64>,
    pub extent: Extent,
}

impl Block {
    /// How many elements there is room for.
    pub fn count(&self) -> usize {
        self.extent.bytes / self.element_bytes
    }
}

impl Field {
    pub fn number(&self) -> Option<Number> {
        let ty = self.scalar.as_ref()?;
        let Form::Bitfield { shift } = self.place.form else { return Some(ty.decode(&self.bytes)) };
        Some(ty.decode_bits(&self.bytes, shift))
    }

    /// The value as a size, if it is an integer that could be one.
    pub fn size(&self) -> Option<usize> {
        self.number().filter(|_| self.scalar.as_ref().is_some_and(ScalarType::is_integer))?.try_into().ok()
    }

    pub fn address(&self) -> u64 {
        self.bytes.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }

    pub fn slot(&self, kind: SlotKind) -> Slot {
        let Context { within, needs_copy, depth, .. } = self.context.clone();
        Slot { place: self.place.clone(), kind, within, needs_copy, depth }
    }

    pub fn length(&self, per_element: usize, extra: usize) -> Option<Length> {
        Some(Length {
            place: self.place.clone(),
            ty: self.scalar.clone()?,
            original: self.number()?,
            per_element,
            extra,
        })
    }

    fn part(&self, types: &Types, name: &str, ty: TypeId, path: ValuePath, bytes: &[u8]) -> Self {
        let size = types.size(ty).unwrap_or(0) as usize;
        let form = if matches!(types.plain(ty), Type::Array { .. }) {
            Form::Inline { bytes: size as u32 }
        } else {
            Form::Stored
        };
        Self {
            name: name.to_owned(),
            ty,
            place: Place { path, offsets: self.place.offsets.clone(), form },
            bytes: bytes[..size.min(bytes.len())].to_vec(),
            scalar: scalar_type(types, ty, None),
            context: self.context.clone(),
            reached_by: None,
        }
    }

    fn advance(&mut self, bytes: usize) {
        let last = self.place.offsets.last_mut().expect("a place has an offset");
        *last = last.saturating_add(bytes as u32);
    }

    pub fn member(&self, types: &Types, member: &Member) -> Option<Self> {
        let bytes = self.bytes.get(member.offset as usize..)?;
        let path = match (&member.name, &self.reached_by) {
            (None, _) => self.place.path.clone(),
            (Some(name), Some(pointer)) => pointer.arrow(name),
            (Some(name), None) => self.place.path.field(name),
        };
        let mut field = self.part(types, member.name.as_deref().unwrap_or_default(), member.ty, path, bytes);
        field.advance(member.offset as usize);
        if member.name.is_none() {
            field.reached_by.clone_from(&self.reached_by);
        }
        if let Some(bits) = member.bits {
            field.place.form = Form::Bitfield { shift: bits.shift };
            (field.scalar, field.bytes) =
                (scalar_type(types, member.ty, Some(bits)), bytes[..bytes.len().min(9)].to_vec());
        }
        Some(field)
    }

    /// Element `index` of the block that this field points to or holds.
    pub fn element(&self, types: &Types, block: &Block, index: usize, bytes: &[u8]) -> Self {
        let mut field = self.part(types, &self.name, block.element, self.place.path.index(index), bytes);
        match self.place.form {
            Form::Inline { .. } => {}
            Form::Flexible { offset, .. } => field.place.offsets.push(offset),
            _ => {
                field.place.offsets.push(0);
                field.context.depth = self.context.depth + 1;
                field.context.needs_copy = None;
            }
        }
        field.advance(index * block.element_bytes);
        field
    }
}
