//! Reads C++'s standard containers, whose debug info has been given plain members.

use retake_contract::Form;
use retake_contract::observed::{Container, ContainerKind, Data, Member, Node};
use retake_program::{Class, Contents, Record, TypeId};

use super::{MAX_BLOCK_BYTES, Reader};
use crate::apply::{element_type, scalar_type};

impl Reader<'_> {
    /// `None` unless it holds numbers or characters, and not too many.
    pub(super) fn container(&mut self, ty: TypeId, record: &Record, bytes: &[u8]) -> Option<Node> {
        let kind = match record.class {
            Class::String => ContainerKind::String,
            Class::PackedString => ContainerKind::PackedString,
            Class::Vector => ContainerKind::Vector,
            _ => ContainerKind::View,
        };
        let Contents { element, start, is_inside, count } = Contents::of(self.types, ty, bytes)?;
        let scalar = element_type(self.types, element)?;
        let length =
            usize::try_from(count).ok()?.checked_mul(scalar.bytes).filter(|&length| length <= MAX_BLOCK_BYTES)?;
        let mut elements = if is_inside {
            bytes.get(start as usize..)?.get(..length)?.to_vec()
        } else {
            Some(self.snapshot.memory().read(start, length)).filter(|read| read.len() == length)?
        };
        self.bytes += length;
        let member = |(index, own): (usize, &retake_program::Member)| {
            let node = match scalar_type(self.types, own.ty, None) {
                // A short string has its characters in the place of its capacity.
                Some(ty) => Node::Number { ty, value: (length / scalar.bytes) as _, is_size: true },
                None => Node::Null,
            };
            let form = if index == 0 && record.class.owns_elements() { Form::Owning } else { Form::Stored };
            Member { name: own.name.clone().unwrap_or_default(), offset: own.offset as u32, bytes: 8, form, node }
        };
        let members = record.members.iter().enumerate().map(member).collect();
        let is_masked = self.snapshot.program.privacy.mask(&mut elements);
        let is_text = self.types.is_text(element);
        let data = Data {
            ty: scalar,
            is_text,
            is_void: false,
            is_size: false,
            bytes: elements,
            is_masked,
            first_address: None,
        };
        Some(Node::Container(Container { kind, is_const: self.types.is_const(ty), data, members }))
    }
}
