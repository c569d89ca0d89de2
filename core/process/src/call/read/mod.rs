//! Reads a call's arguments by their types, and all that they lead to, into plain data.
//!
//! It goes breadth first, so when a limit ends it, what is nearest to the arguments has been read.

mod containers;
mod extent;
mod surroundings;
mod types;

use std::collections::{HashMap, HashSet, VecDeque};

pub(super) use extent::MAX_BLOCK_BYTES;
use retake_contract::Form;
use retake_contract::observed::{Block, Data, Elements, Extent, Graph, Member, Node, Record};
use retake_log::{ScalarKind, ScalarType};
use retake_program::{Class, MAX_TYPE_DEPTH, Type, TypeId, Types};
pub(super) use surroundings::Surroundings;
pub(super) use types::is_handle;

use crate::apply::{element_type, is_flexible, parameter_type, scalar_type};
use crate::call::Snapshot;

const MAX_NODES: usize = 16384;
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// Only so many elements of one array of structs or pointers are read.
const MAX_ELEMENTS: usize = 128;
/// So much is read of a member's object whose end is not known.
const UNBOUNDED_BYTES: usize = 4096;

struct Reader<'a> {
    snapshot: &'a Snapshot,
    types: &'a Types,
    /// Whether the user wants to look inside some of the library's own types.
    opens_types: bool,
    /// The types of struct that the library's functions return.
    returned: HashSet<&'a str>,
    blocks: Vec<Block>,
    /// By the address and the type of the elements.
    known: HashMap<(u64, TypeId), usize>,
    /// The blocks whose elements are still to be read, each with their type.
    queue: VecDeque<(usize, TypeId)>,
    nodes: usize,
    bytes: usize,
}

impl Snapshot {
    /// Its arguments. With `opens_types`, what the library has made is read too.
    pub fn read_arguments(&self, opens_types: bool) -> Graph {
        let (function, debug) = (self.target.function(), self.target.debug_info());
        let types = &debug.types;
        let is_library = |other: &&retake_program::Function| {
            other
                .entry()
                .and_then(|entry| self.sides.at(self.target.loaded.placed(entry)))
                .is_some_and(|standing| standing.is_offered)
        };
        let returned = debug
            .functions
            .iter()
            .filter(|other| types.record(other.result).is_some() && other.name != function.name)
            .filter(is_library);
        let returned = returned.flat_map(|other| types.names_of(other.result)).collect();
        let mut reader = Reader {
            snapshot: self,
            types,
            opens_types,
            returned,
            blocks: Vec::new(),
            known: HashMap::new(),
            queue: VecDeque::new(),
            nodes: 0,
            bytes: 0,
        };
        let mut parameters = Vec::new();
        for (index, (parameter, place)) in function.parameters.iter().zip(&self.arguments.places).enumerate() {
            let bytes = &self.arguments.block[place.offsets[0] as usize..];
            let node = match parameter_type(types, function, index) {
                Some(ty) => reader.number(parameter.ty, ty.decode(bytes), ty),
                None => reader.node(parameter.ty, bytes, 0),
            };
            parameters.push((place.clone(), node));
        }
        let direct = reader.blocks.len();
        while let Some((index, element)) =
            reader.queue.pop_front().filter(|_| reader.nodes < MAX_NODES && reader.bytes < MAX_TOTAL_BYTES)
        {
            reader.fill(index, element, index < direct);
        }
        let has_tail =
            function.variadic || function.parameters.iter().any(|parameter| types::is_va_list(types, parameter.ty));
        Graph { function: function.name.clone(), parameters, blocks: reader.blocks, has_tail }
    }
}

fn opaque(reason: &str) -> Node {
    Node::Opaque(reason.into())
}

impl Reader<'_> {
    fn number(&self, declared: TypeId, value: retake_log::Number, ty: ScalarType) -> Node {
        match () {
            _ if self.types.typedef_names(declared).any(types::is_system_type) => opaque("a handle"),
            _ if ty.bytes == 8
                && ty.kind != ScalarKind::Float
                && self.snapshot.surroundings().looks_like_address(value as u64) =>
            {
                opaque("it holds an address")
            }
            _ => Node::Number { value, ty, is_size: types::is_size(self.types, declared) },
        }
    }

    fn is_handle(&self, ty: TypeId) -> bool {
        let is_complete =
            self.types.record(ty).is_some_and(|record| record.size.is_some() && record.class != Class::Closed)
                && !self.types.names_of(ty).any(types::is_system_type);
        let is_own_unit = self.snapshot.surroundings().callers_unit().is_some_and(|unit| {
            self.snapshot
                .target
                .debug_info()
                .units
                .get(self.snapshot.target.function().unit)
                .is_some_and(|own| std::ptr::eq(own, unit))
        });
        !((self.opens_types || is_own_unit) && is_complete)
            && types::is_handle(self.types, ty, self.snapshot.surroundings().callers_unit())
    }

    /// `bytes` start with the value.
    fn node(&mut self, ty: TypeId, bytes: &[u8], depth: usize) -> Node {
        let types = self.types;
        self.nodes += 1;
        let Some(bytes) = bytes.get(..types.size(ty).unwrap_or(0) as usize) else { return opaque("it cannot be read") };
        match types.plain(ty) {
            _ if depth > MAX_TYPE_DEPTH || self.nodes > MAX_NODES => opaque("it lies past the limits of what is read"),
            _ if let Some(scalar) = scalar_type(types, ty, None) => self.number(ty, scalar.decode(bytes), scalar),
            Type::Pointer(element) => {
                self.pointer(*element, bytes.first_chunk().map_or(0, |&word| u64::from_le_bytes(word)))
            }
            Type::Array { element, .. } if let Some(element_bytes) = types.size(*element).filter(|&size| size > 0) => {
                let extent =
                    Extent { bytes: bytes.len(), exact: true, at_start: true, writable: true, in_module: false };
                let index = self.add_block(None, extent, *element, element_bytes as usize);
                self.blocks[index].elements = self.elements(index, *element, bytes.to_vec(), depth + 1);
                Node::Block(index)
            }
            Type::Record(_) if types.names_of(ty).any(types::is_system_type) => opaque("a handle"),
            Type::Record(record) if record.class == Class::Closed => opaque("a class, which only its methods change"),
            Type::Record(record) if record.class != Class::Plain => self
                .container(ty, record, bytes)
                .unwrap_or_else(|| opaque("a container of something else than numbers")),
            Type::Record(record) if record.is_union && types.holds_pointer(ty) => {
                opaque("a union that holds a pointer")
            }
            Type::Record(record) => self.record(ty, record, bytes, None, depth),
            _ => opaque("retake cannot change its type"),
        }
    }

    /// `address` is given if the struct has a pointer of its own, so that its last member may run on.
    fn record(
        &mut self,
        ty: TypeId,
        record: &retake_program::Record,
        bytes: &[u8],
        address: Option<u64>,
        depth: usize,
    ) -> Node {
        let types = self.types;
        let declared = if record.is_union { record.members.clone() } else { types.members(record) };
        let mut members = Vec::new();
        for (index, member) in declared.iter().enumerate() {
            let own = bytes.get(member.offset as usize..).unwrap_or_default();
            let (offset, size) = (member.offset as u32, types.size(member.ty).unwrap_or(0) as u32);
            let (form, node) = match (member.bits, address) {
                (Some(bits), _) if let Some(scalar) = scalar_type(types, member.ty, Some(bits)) => (
                    Form::Bitfield { shift: bits.shift },
                    self.number(member.ty, scalar.decode_bits(own, bits.shift), scalar),
                ),
                (_, Some(address)) if index + 1 == declared.len() && is_flexible(types, member.ty) => (
                    Form::Flexible { offset, struct_size: bytes.len() as u32 },
                    self.flexible(member.ty, address, offset).unwrap_or_else(|| opaque("its size is unknown")),
                ),
                _ if matches!(types.plain(member.ty), Type::Array { .. }) => {
                    (Form::Inline { bytes: size }, self.node(member.ty, own, depth + 1))
                }
                _ => (Form::Stored, self.node(member.ty, own, depth + 1)),
            };
            members.push(Member { name: member.name.clone().unwrap_or_default(), offset, bytes: size, form, node });
        }
        let is_variant = |member: &retake_program::Member| {
            types.record(member.ty).is_some_and(|inner| inner.is_union) && types.holds_pointer(member.ty)
        };
        Node::Record(Record {
            names: types.names_of(ty).map(String::from).collect(),
            is_union: record.is_union,
            has_variant: declared.iter().any(is_variant),
            is_made_by_library: types.names_of(ty).any(|name| self.returned.contains(name)),
            members,
        })
    }

    fn flexible(&mut self, ty: TypeId, address: u64, offset: u32) -> Option<Node> {
        let Type::Array { element, .. } = self.types.plain(ty) else { return None };
        let element_bytes = self.types.size(*element).filter(|&size| size > 0)? as usize;
        let whole = self.snapshot.surroundings().extent(address, usize::MAX).filter(|whole| whole.writable)?;
        let extent = Extent { bytes: whole.bytes.checked_sub(offset as usize)?, ..whole };
        let index = self.add_block(Some(address + u64::from(offset)), extent, *element, element_bytes);
        self.queue.push_back((index, *element));
        Some(Node::Block(index))
    }

    fn pointer(&mut self, element: TypeId, address: u64) -> Node {
        let element_bytes = match (self.types.plain(element), self.types.size(element)) {
            _ if address == 0 => return Node::Null,
            (Type::Function { .. }, _) => return opaque("a function pointer"),
            _ if self.is_handle(element) => return opaque("a handle"),
            (Type::Void, _) => 1,
            (_, Some(size @ 1..)) => size as usize,
            _ => return opaque("its size is unknown"),
        };
        if let Some(&index) = self.known.get(&(address, element)) {
            return Node::Block(index);
        }
        let Some(extent) = self.snapshot.surroundings().extent(address, element_bytes) else {
            return opaque("it points to no memory");
        };
        // It may be the first member of anything.
        let is_one = self.types.record(element).is_some_and(|record| record.class != Class::Plain);
        let extent =
            if is_one { Extent { bytes: element_bytes.min(extent.bytes), exact: true, ..extent } } else { extent };
        let index = self.add_block(Some(address), extent, element, element_bytes);
        self.blocks[index].is_librarys = self.snapshot.surroundings().is_librarys(address, &extent);
        self.blocks[index].was_passed_before =
            self.types.record(element).is_some() && self.snapshot.surroundings().was_passed_before(address);
        self.known.insert((address, element), index);
        self.queue.push_back((index, element));
        Node::Block(index)
    }

    fn add_block(&mut self, address: Option<u64>, extent: Extent, element: TypeId, element_bytes: usize) -> usize {
        let (is_const, elements) = (self.types.is_const(element), Elements::Values(Vec::new()));
        self.blocks.push(Block {
            address,
            extent,
            element_bytes,
            is_const,
            is_librarys: false,
            was_passed_before: false,
            elements,
        });
        self.blocks.len() - 1
    }

    fn fill(&mut self, index: usize, element: TypeId, is_argument: bool) {
        let Block { address: Some(address), extent, element_bytes, is_librarys, .. } = self.blocks[index] else {
            return;
        };
        let is_data = element_type(self.types, element).is_some();
        let most = match () {
            _ if is_librarys && !self.opens_types && !(is_argument && is_data) => return,
            _ if !is_data => MAX_ELEMENTS * element_bytes,
            _ if extent.exact || is_argument => MAX_BLOCK_BYTES,
            _ => UNBOUNDED_BYTES,
        };
        let bytes = self.snapshot.memory().read(address, extent.bytes.min(most).min(MAX_BLOCK_BYTES));
        self.bytes += bytes.len();
        self.blocks[index].elements = self.elements(index, element, bytes, 0);
    }

    fn elements(&mut self, index: usize, element: TypeId, mut bytes: Vec<u8>, depth: usize) -> Elements {
        let types = self.types;
        let Block { address, extent, element_bytes, is_const, .. } = self.blocks[index];
        let is_size = types::is_size(types, element);
        // One number that the function can write is a result or a length, and no array.
        let is_alone = address.is_some()
            && !is_const
            && element_bytes > 1
            && !types.is_text(element)
            && if extent.exact && extent.at_start { extent.bytes == element_bytes } else { is_size };
        if let Some(ty) = element_type(types, element).filter(|_| !is_alone) {
            const SEARCHED_BYTES: usize = 16 << 10;
            let is_address =
                |word: &[u8; 8]| self.snapshot.surroundings().looks_like_address(u64::from_le_bytes(*word));
            let misaligned = (address.unwrap_or(0).wrapping_neg() % 8) as usize;
            let searched = bytes.get(misaligned..bytes.len().min(SEARCHED_BYTES)).unwrap_or_default();
            let first_address = searched.as_chunks().0.iter().position(is_address).map(|word| misaligned + 8 * word);
            let is_masked = self.snapshot.program.privacy.mask(&mut bytes);
            let is_void = matches!(types.plain(element), Type::Void);
            return Elements::Data(Data {
                ty,
                is_text: types.is_text(element),
                is_void,
                is_size,
                bytes,
                is_masked,
                first_address,
            });
        }
        // Behind a pointer into the middle of something, or to no known end, only pointers are read on to a NULL.
        let is_array = address.is_none() || extent.exact || types.pointee(element).is_some();
        let runs_on = types
            .record(element)
            .and_then(|record| record.members.last())
            .is_some_and(|last| is_flexible(types, last.ty))
            && address.is_some();
        let mut values = Vec::new();
        for own in
            bytes.chunks_exact(element_bytes).take(if is_array && !runs_on && !is_alone { MAX_ELEMENTS } else { 1 })
        {
            let node = match types.record(element) {
                Some(record) if runs_on => self.record(element, record, own, address, depth),
                _ => self.node(element, own, depth),
            };
            values.push((node, own.iter().all(|&byte| byte == 0)));
            if !extent.exact && values.last().is_some_and(|(_, is_zero)| *is_zero) {
                break;
            }
        }
        Elements::Values(values)
    }
}
