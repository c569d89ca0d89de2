//! C types, as DWARF describes them.

/// Damaged debug info can make a type contain itself, so every walk over types stops at this depth.
pub const MAX_TYPE_DEPTH: usize = 48;

/// Stands for one of a module's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub(crate) u32);

impl TypeId {
    /// That of `void`.
    pub const VOID: Self = Self(0);
}

/// What the bits of a base type mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// 0 or 1.
    Bool,
    /// An integer in two's complement.
    Signed,
    /// An integer with no sign.
    Unsigned,
    /// An IEEE number.
    Float,
    /// The 80 bits of `long double`.
    X87,
    /// Two of those.
    Complex,
    /// Lives in a vector register and is never mutated, like `_Float128`.
    OtherFloat,
    /// `_BitInt`, with its width if the debug info gives it.
    Precise {
        /// Whether it has a sign.
        is_signed: bool,
        /// Its width, if the debug info tells.
        bits: Option<u32>,
    },
}

/// A C type.
#[derive(Debug)]
pub enum Type {
    /// `void`
    Void,
    /// A number that is built in.
    Base {
        /// As C spells it.
        name: String,
        /// In bytes.
        size: u64,
        /// What its bits mean.
        encoding: Encoding,
    },
    /// An enumeration.
    Enum {
        /// Its tag.
        name: Option<String>,
        /// In bytes.
        size: u64,
        /// Whether its values have a sign.
        signed: bool,
        /// Each name with its value.
        enumerators: Vec<(String, i128)>,
    },
    /// A pointer to this type.
    Pointer(TypeId),
    /// An array.
    Array {
        /// The type of its elements.
        element: TypeId,
        /// How many, if it is declared.
        count: Option<u64>,
        /// Whether it is a SIMD type.
        vector: bool,
    },
    /// A struct or a union.
    Record(Record),
    /// Another name for a type.
    Typedef {
        /// That name.
        name: String,
        /// That type.
        target: TypeId,
    },
    /// A type with `const` or the like.
    Qualified {
        /// That word.
        qualifier: &'static str,
        /// The type without it.
        target: TypeId,
    },
    /// The type of a function.
    Function {
        /// What it returns.
        result: TypeId,
        /// What it takes.
        parameters: Vec<TypeId>,
        /// Whether `...` follows those.
        variadic: bool,
    },
}

/// A struct or a union.
#[derive(Debug)]
pub struct Record {
    /// Its tag.
    pub name: Option<String>,
    /// Whether its members overlap.
    pub is_union: bool,
    /// `None` if the type is only declared.
    pub size: Option<u64>,
    /// If the source asks for one.
    pub alignment: Option<u64>,
    /// Whether the definition stands in a header, where callers can see it.
    pub in_header: bool,
    /// What C++ makes of it.
    pub class: Class,
    /// Whether C++ passes a value of it as the address of a copy, since copying or destroying it takes code.
    pub is_passed_by_address: bool,
    /// In their order. A base class is an anonymous member.
    pub members: Vec<Member>,
}

/// What C++ makes of a struct or a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Anyone may set its members, as in C.
    Plain,
    /// It changes only through its methods.
    Closed,
    /// `std::string`. In the place of its own members it has `data`, `size` and `capacity`.
    String,
    /// libc++'s `std::string`, with the same three. They count only if `capacity` is odd; a short one has its size and
    /// its characters in their place.
    PackedString,
    /// `std::vector`, with `begin`, `end` and `limit`.
    Vector,
    /// `std::string_view` or `std::span`, with `data` and `size`.
    View,
}

impl Class {
    /// Whether it is one of the standard library's whose layout is known.
    pub fn is_container(self) -> bool {
        !matches!(self, Self::Plain | Self::Closed)
    }

    /// Whether its first member points to a block that it will give to `operator delete`.
    pub fn owns_elements(self) -> bool {
        self.is_container() && self != Self::View
    }
}

/// A member of a struct or a union.
#[derive(Clone, Debug)]
pub struct Member {
    /// `None` for an anonymous one.
    pub name: Option<String>,
    /// Its type.
    pub ty: TypeId,
    /// The byte at which it starts.
    pub offset: u64,
    /// If it is a bitfield.
    pub bits: Option<Bits>,
}

/// Where a bitfield lies, counted from the lowest bit of the byte at its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// Where it starts in its first byte.
    pub shift: u8,
    /// How many bits it has.
    pub width: u8,
}

/// All types of one module.
pub struct Types(pub(crate) Vec<Type>);

impl Types {
    /// Every table starts with it.
    pub const VOID: TypeId = TypeId(0);

    /// Every one.
    pub fn all(&self) -> impl Iterator<Item = &Type> {
        self.0.iter()
    }

    /// The type itself, then whatever its typedefs and qualifiers lead to.
    pub fn layers(&self, id: TypeId) -> impl Iterator<Item = &Type> {
        let next = |ty: &&Type| match ty {
            Type::Typedef { target, .. } | Type::Qualified { target, .. } => Some(&self.0[target.0 as usize]),
            _ => None,
        };
        std::iter::successors(Some(&self.0[id.0 as usize]), next).take(MAX_TYPE_DEPTH)
    }

    /// The type without typedefs and qualifiers.
    pub fn plain(&self, id: TypeId) -> &Type {
        self.layers(id).find(|ty| !matches!(ty, Type::Typedef { .. } | Type::Qualified { .. })).unwrap_or(&Type::Void)
    }

    /// The type without the qualifiers that stand before any typedef.
    pub fn unqualified(&self, id: TypeId) -> TypeId {
        let inner =
            |id: &TypeId| if let Type::Qualified { target, .. } = self.0[id.0 as usize] { Some(target) } else { None };
        std::iter::successors(Some(id), inner).take(MAX_TYPE_DEPTH).last().unwrap_or(id)
    }

    /// The typedefs on the way to a type's definition, outermost first.
    pub fn typedef_names(&self, id: TypeId) -> impl Iterator<Item = &str> {
        self.layers(id).filter_map(|ty| if let Type::Typedef { name, .. } = ty { Some(name.as_str()) } else { None })
    }

    /// A struct's tag, and then the typedefs that lead to it.
    pub fn names_of(&self, id: TypeId) -> impl Iterator<Item = &str> {
        self.record(id).and_then(|record| record.name.as_deref()).into_iter().chain(self.typedef_names(id))
    }

    /// Whether it is a type for the characters of a string.
    pub fn is_text(&self, id: TypeId) -> bool {
        matches!(self.plain(id), Type::Base { name, .. } if name == "char")
            || self.typedef_names(id).any(|name| matches!(name, "wchar_t" | "char16_t" | "char32_t"))
    }

    /// Also through typedefs.
    pub fn is_const(&self, id: TypeId) -> bool {
        self.layers(id).any(|ty| matches!(ty, Type::Qualified { qualifier: "const", .. }))
    }

    /// The struct or union that a type stands for.
    pub fn record(&self, id: TypeId) -> Option<&Record> {
        if let Type::Record(record) = self.plain(id) { Some(record) } else { None }
    }

    /// What a pointer type points to.
    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        if let Type::Pointer(target) = self.plain(id) { Some(*target) } else { None }
    }

    /// The type that C code spells `name`, such as `size_t` or `struct node`. A definition wins over a declaration.
    pub fn named(&self, name: &str) -> Option<TypeId> {
        let (keyword, tag) = name.split_once(' ').unwrap_or_default();
        let is_it = |ty: &Type| match ty {
            Type::Base { name: own, .. } | Type::Typedef { name: own, .. } => own == name,
            Type::Enum { name: own, .. } => keyword == "enum" && own.as_deref() == Some(tag),
            Type::Record(record) => {
                record.size.is_some()
                    && record.name.as_deref() == Some(tag)
                    && keyword == if record.is_union { "union" } else { "struct" }
            }
            _ => false,
        };
        self.0.iter().position(is_it).map(|index| TypeId(index as u32))
    }

    /// The enum that has an enumerator of this name, and its value.
    pub fn enumerator(&self, name: &str) -> Option<(TypeId, i128)> {
        self.0.iter().zip(0..).find_map(|(ty, index)| {
            let Type::Enum { enumerators, .. } = ty else { return None };
            Some((TypeId(index), enumerators.iter().find(|(own, _)| own == name)?.1))
        })
    }

    /// Whether two types are the same, though different units may describe them.
    pub fn same(&self, left: TypeId, right: TypeId) -> bool {
        std::ptr::eq(self.plain(left), self.plain(right))
    }

    /// `None` for a type that has no size: void, a function, or one that is incomplete.
    pub fn size(&self, mut id: TypeId) -> Option<u64> {
        let mut elements = 1u64;
        for _ in 0..MAX_TYPE_DEPTH {
            let size = match self.plain(id) {
                Type::Base { size, .. } | Type::Enum { size, .. } => *size,
                Type::Pointer(_) => 8,
                Type::Record(record) => record.size?,
                Type::Array { element, count, .. } => {
                    (id, elements) = (*element, elements.checked_mul((*count)?)?);
                    continue;
                }
                _ => return None,
            };
            return size.checked_mul(elements);
        }
        None
    }

    /// A struct's members, with those of anonymous structs in place of their holder. Anonymous unions stay whole.
    pub fn members(&self, record: &Record) -> Vec<Member> {
        self.flatten(record, false, 0)
    }

    /// The member that C code reaches by `name`, also through anonymous structs and unions.
    pub fn member(&self, record: &Record, name: &str) -> Option<Member> {
        self.flatten(record, true, 0).into_iter().find(|member| member.name.as_deref() == Some(name))
    }

    fn flatten(&self, record: &Record, unions_too: bool, depth: usize) -> Vec<Member> {
        const MAX_ANONYMOUS_DEPTH: usize = 6;
        let expand = |member: &Member| match self.record(member.ty) {
            Some(inner) if member.name.is_none() && (unions_too || !inner.is_union) && depth < MAX_ANONYMOUS_DEPTH => {
                let inner = self.flatten(inner, unions_too, depth + 1).into_iter();
                inner.map(|field| Member { offset: field.offset.saturating_add(member.offset), ..field }).collect()
            }
            _ => vec![member.clone()],
        };
        record.members.iter().flat_map(expand).collect()
    }

    /// Whether a value of this type holds a pointer, however deep in its members and elements.
    pub fn holds_pointer(&self, id: TypeId) -> bool {
        let mut pending = vec![id];
        let mut seen = std::collections::HashSet::new();
        while let Some(id) = pending.pop() {
            match self.plain(id) {
                Type::Pointer(_) => return true,
                Type::Array { element, .. } if seen.insert(id) => pending.push(*element),
                Type::Record(record) if seen.insert(id) => {
                    pending.extend(record.members.iter().map(|member| member.ty))
                }
                _ => {}
            }
        }
        false
    }
}
