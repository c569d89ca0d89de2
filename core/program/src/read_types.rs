//! Turns DWARF's type entries into `Types`.

use std::collections::HashMap;

use gimli::{AttributeValue, Reader as _, constants as dw};

use crate::{Bits, Class, Encoding, Member, Reader, Record, Type, TypeId, Types};

pub type Entry = gimli::DebuggingInformationEntry<Reader>;

/// Names an entry across units and files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryKey {
    Offset { supplement: bool, types_section: bool, offset: usize },
    Signature(u64),
}

/// One unit, and how to read the attributes of its entries.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub unit: gimli::UnitRef<'a, Reader>,
    pub supplement: bool,
}

impl Source<'_> {
    pub fn key(&self, offset: gimli::UnitOffset) -> EntryKey {
        let types_section = self.unit.header.section() == gimli::SectionId::DebugTypes;
        EntryKey::Offset { supplement: self.supplement, types_section, offset: self.unit.header.offset().0 + offset.0 }
    }

    pub fn reference(&self, entry: &Entry, attribute: dw::DwAt) -> Option<EntryKey> {
        let in_info = |supplement, offset| EntryKey::Offset { supplement, types_section: false, offset };
        match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Some(self.key(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(in_info(self.supplement, offset.0)),
            AttributeValue::DebugInfoRefSup(offset) => Some(in_info(true, offset.0)),
            AttributeValue::DebugTypesRef(signature) => Some(EntryKey::Signature(signature.0)),
            _ => None,
        }
    }

    pub fn text(&self, entry: &Entry, attribute: dw::DwAt) -> Option<String> {
        Some(self.unit.attr_string(entry.attr_value(attribute)?).ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub fn name(&self, entry: &Entry) -> Option<String> {
        self.text(entry, dw::DW_AT_name)
    }

    /// The base name of the file in which the entry is declared.
    pub fn declaring_file(&self, entry: &Entry) -> Option<String> {
        let file = self.unit.line_program.as_ref()?.header().file(number(entry, dw::DW_AT_decl_file)?)?;
        let path = self.unit.attr_string(file.path_name()).ok()?;
        Some(path.to_string_lossy().ok()?.rsplit('/').next()?.to_owned())
    }

    pub fn children(&self, parent: &Entry) -> gimli::Result<Vec<Entry>> {
        let mut tree = self.unit.entries_tree(Some(parent.offset()))?;
        let mut children = tree.root()?.children();
        let mut all = Vec::new();
        while let Some(child) = children.next()? {
            all.push(child.entry().clone());
        }
        Ok(all)
    }
}

pub fn number(entry: &Entry, attribute: dw::DwAt) -> Option<u64> {
    entry.attr(attribute)?.raw_value().udata_value()
}

/// A member of a `class` is private unless it says otherwise.
pub fn is_private(member: &Entry, is_in_class: bool) -> bool {
    number(member, dw::DW_AT_accessibility).map_or(is_in_class, |access| access != dw::DW_ACCESS_public.0.into())
}

pub struct TypeReader {
    pub types: Types,
    pub ids: HashMap<EntryKey, TypeId>,
}

impl TypeReader {
    pub fn new() -> Self {
        Self { types: Types(vec![Type::Void]), ids: HashMap::new() }
    }

    fn add(&mut self, ty: Type) -> TypeId {
        self.types.0.push(ty);
        TypeId(self.types.0.len() as u32 - 1)
    }

    /// An entry gets its id when it is first named, which may be before it is read.
    pub fn id(&mut self, key: EntryKey) -> TypeId {
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let id = self.add(Type::Void);
            self.ids.insert(key, id);
            id
        })
    }

    pub fn type_of(&mut self, source: Source, entry: &Entry) -> TypeId {
        source.reference(entry, dw::DW_AT_type).map_or(TypeId::VOID, |key| self.id(key))
    }

    pub fn alias(&mut self, key: EntryKey, target: EntryKey) {
        let id = self.id(key);
        let target = self.id(target);
        self.types.0[id.0 as usize] = Type::Qualified { qualifier: "", target };
    }

    /// Returns the id if the entry is a type.
    pub fn read(&mut self, source: Source, entry: &Entry) -> gimli::Result<Option<TypeId>> {
        let mut qualified = |qualifier| Type::Qualified { qualifier, target: self.type_of(source, entry) };
        let ty = match entry.tag() {
            dw::DW_TAG_const_type => qualified("const"),
            dw::DW_TAG_volatile_type => qualified("volatile"),
            dw::DW_TAG_restrict_type => qualified("restrict"),
            dw::DW_TAG_atomic_type => qualified("_Atomic"),
            dw::DW_TAG_base_type => read_base(source, entry),
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                Type::Pointer(self.type_of(source, entry))
            }
            // The type of `nullptr`.
            dw::DW_TAG_unspecified_type if source.name(entry).is_some_and(|name| name.contains("nullptr")) => {
                Type::Pointer(TypeId::VOID)
            }
            dw::DW_TAG_typedef => {
                Type::Typedef { name: source.name(entry).unwrap_or_default(), target: self.type_of(source, entry) }
            }
            dw::DW_TAG_enumeration_type => read_enum(source, entry)?,
            dw::DW_TAG_array_type => self.read_array(source, entry)?,
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_class_type => {
                self.read_record(source, entry)?
            }
            dw::DW_TAG_subroutine_type => {
                let children = source.children(entry)?;
                let named = children.iter().filter(|child| child.tag() == dw::DW_TAG_formal_parameter);
                Type::Function {
                    parameters: named.map(|child| self.type_of(source, child)).collect(),
                    result: self.type_of(source, entry),
                    variadic: children.iter().any(|child| child.tag() == dw::DW_TAG_unspecified_parameters),
                }
            }
            _ => return Ok(None),
        };
        let key = source.key(entry.offset());
        let id = self.id(key);
        self.types.0[id.0 as usize] = ty;
        if let Some(in_type_unit) = source.reference(entry, dw::DW_AT_signature) {
            self.alias(key, in_type_unit);
        }
        Ok(Some(id))
    }

    fn read_array(&mut self, source: Source, entry: &Entry) -> gimli::Result<Type> {
        let count_of = |range: &Entry| {
            number(range, dw::DW_AT_count).or_else(|| Some(number(range, dw::DW_AT_upper_bound)?.wrapping_add(1)))
        };
        let counts: Vec<_> = source.children(entry)?.iter().map(count_of).collect();
        let mut element = self.type_of(source, entry);
        for &count in counts.iter().skip(1).rev() {
            element = self.add(Type::Array { element, count, vector: false });
        }
        let vector = entry.has_attr(dw::DW_AT_GNU_vector);
        Ok(Type::Array { element, count: counts.first().copied().flatten(), vector })
    }

    fn read_record(&mut self, source: Source, entry: &Entry) -> gimli::Result<Type> {
        let children = source.children(entry)?;
        let file = source.declaring_file(entry).unwrap_or_default();
        let fields = children.iter().filter(|child| {
            matches!(child.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) && !child.has_attr(dw::DW_AT_declaration)
        });
        let is_hidden = |field: &Entry| is_private(field, entry.tag() == dw::DW_TAG_class_type);
        let is_passed_by_address = has_code_to_copy(source, entry, &children);
        let is_closed = is_passed_by_address || fields.clone().any(is_hidden);
        // Below 16 bytes, a member's natural alignment may be the larger.
        let of_members =
            fields.clone().filter_map(|field| stated_alignment(source, field)).max().filter(|&bytes| bytes >= 16);
        Ok(Type::Record(Record {
            name: source.name(entry),
            is_union: entry.tag() == dw::DW_TAG_union_type,
            size: number(entry, dw::DW_AT_byte_size).filter(|_| !entry.has_attr(dw::DW_AT_declaration)),
            alignment: number(entry, dw::DW_AT_alignment)
                .or(of_members)
                .filter(|alignment| alignment.is_power_of_two()),
            in_header: !file.ends_with(".c"),
            class: if is_closed { Class::Closed } else { Class::Plain },
            is_passed_by_address,
            members: fields.map(|field| self.read_member(source, field)).collect(),
        }))
    }

    fn read_member(&mut self, source: Source, entry: &Entry) -> Member {
        let start = number(entry, dw::DW_AT_data_member_location).unwrap_or(0);
        let mut member =
            Member { name: source.name(entry), ty: self.type_of(source, entry), offset: start, bits: None };
        if let Some(width) = number(entry, dw::DW_AT_bit_size) {
            // DWARF before version 4, and clang after it, count from the top of a storage unit, and may go negative.
            let from_top = || {
                let above = match entry.attr_value_raw(dw::DW_AT_bit_offset)? {
                    AttributeValue::Sdata(above) => above as u64,
                    other => other.udata_value()?,
                };
                let unit_end = start.wrapping_add(number(entry, dw::DW_AT_byte_size)?).wrapping_mul(8);
                Some(unit_end.wrapping_sub(above).wrapping_sub(width))
            };
            let first = number(entry, dw::DW_AT_data_bit_offset).or_else(from_top).unwrap_or(start.wrapping_mul(8));
            member.offset = first / 8;
            member.bits = Some(Bits { shift: (first % 8) as u8, width: width.clamp(1, 64) as u8 });
        }
        member
    }
}

/// Whether a class itself is "non-trivial for the purposes of calls", in the words of the Itanium C++ ABI. clang says so,
/// and for gcc it follows from a destructor, a constructor that copies or moves, or anything virtual.
fn has_code_to_copy(source: Source, class: &Entry, children: &[Entry]) -> bool {
    if let Some(convention) = number(class, dw::DW_AT_calling_convention) {
        return convention == dw::DW_CC_pass_by_reference.0.into();
    }
    let own = source.name(class).unwrap_or_default();
    let type_of = |entry: &Entry| match entry.attr_value(dw::DW_AT_type)? {
        AttributeValue::UnitRef(offset) => source.unit.entry(offset).ok(),
        _ => None,
    };
    let copies = |method: &Entry| {
        let parameters = source.children(method).unwrap_or_default();
        let [_this, other] = &parameters[..] else { return false };
        let mut layers = std::iter::successors(type_of(other), type_of).take(4);
        layers
            .next()
            .is_some_and(|first| matches!(first.tag(), dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type))
            && layers.any(|layer| layer.offset() == class.offset())
    };
    children.iter().any(|child| {
        let is_written = || {
            let is_default = number(child, dw::DW_AT_defaulted) == Some(dw::DW_DEFAULTED_in_class.0.into());
            !is_default && !child.has_attr(dw::DW_AT_deleted) && !child.has_attr(dw::DW_AT_artificial)
        };
        let is_special = |name: String| name.starts_with('~') || (name == crate::bare_name(&own) && copies(child));
        child.has_attr(dw::DW_AT_virtuality)
            || (child.tag() == dw::DW_TAG_subprogram && is_written() && source.name(child).is_some_and(is_special))
    })
}

/// What a member, or the typedefs of its type, ask for.
fn stated_alignment(source: Source, member: &Entry) -> Option<u64> {
    let type_of = |entry: &Entry| match entry.attr_value(dw::DW_AT_type)? {
        AttributeValue::UnitRef(offset) => source.unit.entry(offset).ok().filter(|ty| ty.tag() == dw::DW_TAG_typedef),
        _ => None,
    };
    std::iter::successors(Some(member.clone()), type_of).take(8).find_map(|entry| number(&entry, dw::DW_AT_alignment))
}

fn read_base(source: Source, entry: &Entry) -> Type {
    let name = source.name(entry).unwrap_or_default();
    let size = number(entry, dw::DW_AT_byte_size).unwrap_or(0);
    let encoding = match dw::DwAte(number(entry, dw::DW_AT_encoding).unwrap_or(0) as u8) {
        encoding if name.contains("_BitInt") && size > 0 => {
            let bits =
                name.split(['(', ')']).nth(1).and_then(|bits| bits.parse().ok()).or(number(entry, dw::DW_AT_bit_size));
            Encoding::Precise {
                is_signed: encoding == dw::DW_ATE_signed,
                bits: bits.filter(|bits| (1..=8 * size).contains(bits)).map(|bits| bits as u32),
            }
        }
        _ if !matches!(size, 1 | 2 | 4 | 8 | 16 | 32) => return Type::Void,
        dw::DW_ATE_complex_float => Encoding::Complex,
        _ if size == 32 => return Type::Void,
        dw::DW_ATE_boolean => Encoding::Bool,
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => Encoding::Signed,
        dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => Encoding::Unsigned,
        dw::DW_ATE_float if matches!(size, 4 | 8) => Encoding::Float,
        dw::DW_ATE_float if size == 16 && !name.contains("128") => Encoding::X87,
        _ => Encoding::OtherFloat,
    };
    Type::Base { name, size, encoding }
}

fn read_enum(source: Source, entry: &Entry) -> gimli::Result<Type> {
    let enumerator = |child: &Entry| {
        let value = match child.attr_value_raw(dw::DW_AT_const_value)? {
            AttributeValue::Sdata(value) => i128::from(value),
            other => i128::from(other.udata_value()?),
        };
        Some((source.name(child)?, value))
    };
    let enumerators: Vec<_> = source.children(entry)?.iter().filter_map(enumerator).collect();
    Ok(Type::Enum {
        name: source.name(entry),
        size: number(entry, dw::DW_AT_byte_size).filter(|size| matches!(size, 1 | 2 | 4 | 8)).unwrap_or(4),
        signed: enumerators.iter().any(|&(_, value)| value < 0),
        enumerators,
    })
}
