//! A value met on the walk: a parameter, a member or an element.

use retake_log::{Number, ScalarType, ValuePath};

use crate::model::{Form, Length, Place, Slot, SlotKind};
use crate::observed::{Block, Graph, Member, Node};

/// What the slots inside one block have in common. See [`Slot`] for most of it.
#[derive(Clone, Default)]
pub struct Context {
    pub within: Vec<(usize, usize)>,
    pub needs_copy: Option<usize>,
    pub depth: usize,
    pub is_member: bool,
    /// Set in elements that exist only once their array has grown.
    pub is_added: bool,
}

#[derive(Clone)]
pub struct Field<'g> {
    pub name: &'g str,
    pub place: Place,
    pub node: &'g Node,
    pub context: Context,
    /// The index of the parameter that this is, or that points to it and to nothing else.
    pub parameter: Option<usize>,
}

impl<'g> Field<'g> {
    pub fn block(&self, graph: &'g Graph) -> Option<&'g Block> {
        if let Node::Block(index) = self.node { graph.blocks.get(*index) } else { None }
    }

    pub fn number(&self) -> Option<(&'g ScalarType, Number)> {
        if let Node::Number { ty, value, .. } = self.node { Some((ty, *value)) } else { None }
    }

    /// The value as a size, if it is an integer that could be one.
    pub fn size(&self) -> Option<usize> {
        self.number().filter(|(ty, _)| ty.is_integer() && ty.bits > 1)?.1.try_into().ok()
    }

    /// Whether its type or its name speaks for a size. That only decides what is tried first.
    pub fn suggests_size(&self) -> bool {
        const WORDS: [&str; 8] = ["len", "siz", "count", "cnt", "num", "bytes", "avail", "argc"];
        let name = self.name.to_lowercase();
        matches!(self.node, Node::Number { is_size: true, .. })
            || name == "n"
            || WORDS.iter().any(|word| name.contains(word))
    }

    pub fn slot(&self, kind: SlotKind) -> Slot {
        let Context { within, needs_copy, depth, is_member, .. } = self.context.clone();
        Slot { place: self.place.clone(), kind, within, needs_copy, depth, is_member, is_frozen: false }
    }

    pub fn length(&self, per_element: usize, extra: usize) -> Option<Length> {
        let (ty, original) = self.number()?;
        Some(Length { place: self.place.clone(), ty: ty.clone(), original, per_element, extra, spare: 0 })
    }

    /// `pointer` is the path of what points to this struct, if that is all that it points to.
    pub fn member(&self, member: &'g Member, pointer: Option<&ValuePath>) -> Self {
        let path = match (member.name.as_str(), pointer) {
            ("", _) => self.place.path.clone(),
            (name, Some(pointer)) => pointer.arrow(name),
            (name, None) => self.place.path.field(name),
        };
        let place = self.place.part(path, false, member.offset.into(), member.form);
        Self {
            name: &member.name,
            place,
            node: &member.node,
            context: Context { is_member: true, ..self.context.clone() },
            parameter: None,
        }
    }

    /// Element `index` of the block that this field points to or holds.
    pub fn element(&self, graph: &Graph, block: &Block, index: usize, node: &'g Node) -> Self {
        let is_pointer = self.place.form == Form::Stored;
        let is_array = matches!(node, Node::Block(inner) if graph.blocks[*inner].address.is_none());
        let form = if is_array { Form::Inline { bytes: block.element_bytes as u32 } } else { Form::Stored };
        let place =
            self.place.part(self.place.path.index(index), is_pointer, (index * block.element_bytes) as u64, form);
        let mut context = self.context.clone();
        if is_pointer {
            (context.depth, context.needs_copy) = (context.depth + 1, None);
        }
        Self { name: self.name, place, node, context, parameter: None }
    }
}
