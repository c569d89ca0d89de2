//! A call's arguments, and all that they lead to.

use retake_log::{Number, ScalarType};
use serde::{Deserialize, Serialize};

use crate::model::{Form, Place};

/// A call's arguments, and all that they lead to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    /// The function that is called.
    pub function: String,
    /// Each parameter's place and value.
    pub parameters: Vec<(Place, Node)>,
    /// The memory that pointers lead to, and the arrays inside structs.
    pub blocks: Vec<Block>,
    /// Whether more arguments follow the parameters, directly or in a `va_list`.
    pub has_tail: bool,
}

/// One value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    /// An integer, an enumerator or a float.
    Number {
        /// How it is stored.
        ty: ScalarType,
        /// What it is.
        value: Number,
        /// Whether its type is one for sizes, such as `size_t`.
        is_size: bool,
    },
    /// A null pointer.
    Null,
    /// A pointer to the block of this index, or that block itself if it is an array inside a struct.
    Block(usize),
    /// A struct or a union.
    Record(Record),
    /// One of C++'s standard containers, with numbers or characters in it.
    Container(Container),
    /// Something that is never changed, with the reason.
    Opaque(String),
}

/// A struct or a union.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Its tag, and the typedefs that name it.
    pub names: Vec<String>,
    /// Whether its members overlap.
    pub is_union: bool,
    /// Whether one of its members is a union that holds a pointer, so that another must tell what is in use.
    pub has_variant: bool,
    /// Whether the library hands out values of this type as results.
    pub is_made_by_library: bool,
    /// In their order.
    pub members: Vec<Member>,
}

/// One of C++'s standard containers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    /// Which kind.
    pub kind: ContainerKind,
    /// Whether the function may only read it.
    pub is_const: bool,
    /// Its elements, and no more.
    pub data: Data,
    /// The pointer to those, and then its size and capacity, or its end and limit.
    pub members: Vec<Member>,
}

/// How a container keeps its elements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerKind {
    /// In a block of its own, with a terminator.
    String,
    /// The same, in a block of an even size. Its capacity is that size and one.
    PackedString,
    /// In a block of its own.
    Vector,
    /// In another's.
    View,
}

/// A member of a struct or a union.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Empty for an anonymous union.
    pub name: String,
    /// Where it starts.
    pub offset: u32,
    /// How long it is.
    pub bytes: u32,
    /// How it is stored.
    pub form: Form,
    /// Its value.
    pub node: Node,
}

/// The elements from a pointer on to the end of its object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// `None` for an array inside a struct.
    pub address: Option<u64>,
    /// How far it goes.
    pub extent: Extent,
    /// The size of one element.
    pub element_bytes: usize,
    /// Whether their type is `const`.
    pub is_const: bool,
    /// Whether the library has allocated it, or defines it.
    pub is_librarys: bool,
    /// Whether an earlier public call has been passed this address.
    pub was_passed_before: bool,
    /// What it holds.
    pub elements: Elements,
}

/// How much memory lies behind a pointer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// From the pointer on.
    pub bytes: usize,
    /// Whether the object is known to end there. If not, there is only that much readable memory.
    pub exact: bool,
    /// Whether the pointer is to the start of its object.
    pub at_start: bool,
    /// Whether it can be changed where it is.
    pub writable: bool,
    /// Whether it is a global or a literal.
    pub in_module: bool,
}

/// What a block holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Elements {
    /// Numbers, characters or untyped bytes.
    Data(Data),
    /// Structs, pointers or arrays; of a long block only the first. Each has whether all of its bytes are zero.
    Values(Vec<(Node, bool)>),
}

/// The contents of a block of numbers, characters or untyped bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    /// The type of an element.
    pub ty: ScalarType,
    /// Whether that is one for text.
    pub is_text: bool,
    /// Whether the pointer has no type.
    pub is_void: bool,
    /// Whether it is a type for sizes.
    pub is_size: bool,
    /// With all that is private written over.
    pub bytes: Vec<u8>,
    /// Whether there was any such thing.
    pub is_masked: bool,
    /// The offset of the first word in it that looks like an address.
    pub first_address: Option<usize>,
}

impl Block {
    /// How many elements there is room for.
    pub fn count(&self) -> usize {
        self.extent.bytes / self.element_bytes
    }

    /// `None` for a block of structs or pointers.
    pub fn data(&self) -> Option<&Data> {
        if let Elements::Data(data) = &self.elements { Some(data) } else { None }
    }

    /// The number of elements before the first that is zero, if it holds characters or bytes and has one.
    pub fn string_length(&self) -> Option<usize> {
        let data = self.data().filter(|data| data.is_text || data.ty.is_byte())?;
        data.bytes.chunks_exact(self.element_bytes).position(|unit| unit.iter().all(|&byte| byte == 0))
    }
}
