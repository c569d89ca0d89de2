//! Copies out everything that a call's arguments lead to, as the function finds it and as it leaves it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use procfs::process::Process;
use retake_log::{Bytes, Privacy};
use retake_program::{MAX_TYPE_DEPTH, Type, TypeId, Types};
use std::path::Path;

use super::{OpenFile, ToldCall, Unnamed};
use crate::apply::{is_flexible, scalar_type};
use crate::call::read::{MAX_BLOCK_BYTES, Surroundings, is_handle};
use crate::confine::stdio_position;
use crate::remote::Memory;

const MAX_OBJECTS: usize = 4096;

/// A stretch of memory that ends where its object does.
#[derive(Clone)]
pub struct Object {
    /// Where the first pointer to it points.
    pub address: u64,
    /// From there on.
    pub bytes: Vec<u8>,
    /// The same when the call has returned, if they are different then.
    pub changed: Option<Vec<u8>>,
    /// The type that the pointer gives it.
    pub element: TypeId,
    /// How many of its elements are known to be of that type.
    pub count: usize,
    /// Whether it is read-only.
    pub is_literal: bool,
    /// Whether its bytes are of no type, and hold what looks like an address.
    pub has_stale_address: bool,
}

/// What a pointer leads to, if that is nothing to copy.
#[derive(Clone)]
pub enum Pointee {
    /// No memory.
    Nothing,
    /// Code, or a global of the library's.
    Symbol,
    /// A `FILE`, with how much it has read ahead.
    File {
        /// Its descriptor.
        descriptor: u32,
        /// The bytes in its buffer that nobody has taken yet.
        unread: u64,
    },
    /// A block of the library's, which starts at this address.
    Handle(u64),
    /// What a caller finds in a member of an earlier result, such as `->child->next`.
    Member {
        /// The address of that result.
        of: u64,
        /// The way from there, as C.
        access: String,
    },
    /// What cannot be rebuilt, in words.
    Lost(&'static str),
}

/// All that a call's arguments lead to.
#[derive(Clone, Default)]
pub struct Dump {
    /// By their ends.
    pub objects: BTreeMap<u64, Object>,
    /// By their addresses.
    pub pointees: HashMap<u64, Pointee>,
    /// The open files, by their descriptors.
    pub descriptors: BTreeMap<u32, OpenFile>,
    /// The strings that name files, each with what that holds.
    pub files: BTreeMap<Vec<u8>, Rc<[u8]>>,
    /// The working directory.
    pub folder: PathBuf,
}

struct Walk<'a> {
    around: Surroundings<'a>,
    types: &'a Types,
    privacy: &'a Privacy,
    folder: &'a Path,
    earlier: &'a VecDeque<Rc<ToldCall>>,
}

impl Dump {
    /// The object that has this address, or ends there.
    pub fn object_at(&self, address: u64) -> Option<(u64, &Object)> {
        let candidates = self.objects.range(address..).take(2).filter(|(_, object)| object.address <= address);
        candidates.last().map(|(&end, object)| (end, object))
    }

    pub(super) fn size(&self) -> usize {
        let files = self.descriptors.values().map(|file| &file.contents).chain(self.files.values());
        self.objects.values().map(|object| object.bytes.len()).chain(files.map(|file| file.len())).sum()
    }

    pub(super) fn take(
        call: &ToldCall,
        around: Surroundings,
        privacy: &Privacy,
        earlier: &VecDeque<Rc<ToldCall>>,
    ) -> Self {
        let (types, function) = (&call.target.debug_info().types, call.target.function());
        let folder = Process::new(around.link.pid.as_raw()).and_then(|process| process.cwd()).unwrap_or_default();
        let walk = Walk { around, types, privacy, folder: &folder, earlier };
        let mut pending = VecDeque::new();
        for (parameter, bytes) in function.parameters.iter().zip(&call.arguments) {
            each_pointer(types, parameter.ty, bytes, "", &mut |_, address, element| {
                pending.push_back((address, element))
            });
        }
        let is_address = |own: &Unnamed| match own {
            Unnamed::Word(word) if around.looks_like_address(*word) || around.space.module_at(*word).is_some() => {
                Some((*word, Types::VOID))
            }
            _ => None,
        };
        pending.extend(call.tail.iter().filter_map(is_address));

        let mut dump = Self { folder: folder.clone(), ..Self::default() };
        while let Some((address, element)) = pending.pop_front() {
            if dump.pointees.contains_key(&address) || dump.object_at(address).is_some_and(|(end, _)| end > address) {
                continue;
            }
            match walk.object(address, element) {
                Ok(object) if dump.objects.len() < MAX_OBJECTS => {
                    let size = types.size(element).unwrap_or(1).max(1) as usize;
                    for index in (0..object.count).filter(|_| types.holds_pointer(element)) {
                        each_pointer(types, element, &object.bytes[index * size..], "", &mut |_, address, element| {
                            pending.push_back((address, element))
                        });
                    }
                    let end = address + object.bytes.len() as u64;
                    if dump.objects.get(&end).is_none_or(|known| known.address > address) {
                        dump.objects.insert(end, object);
                    }
                }
                outcome => {
                    _ = dump.pointees.insert(address, outcome.err().unwrap_or(Pointee::Lost("one object too many")))
                }
            }
        }
        dump
    }

    pub(super) fn look_again(&mut self, memory: Memory, privacy: &Privacy) {
        for object in self.objects.values_mut().filter(|object| !object.is_literal) {
            let mut now = memory.read(object.address, object.bytes.len());
            privacy.mask(&mut now);
            object.changed = (now != object.bytes && now.len() == object.bytes.len()).then_some(now);
        }
    }
}

/// Visits each pointer in a value that is not NULL, with how C names it after `access`, and the type that it points to.
/// `bytes` go on to the end of the object, for the sake of a flexible member.
pub fn each_pointer(types: &Types, ty: TypeId, bytes: &[u8], access: &str, visit: &mut dyn FnMut(&str, u64, TypeId)) {
    match types.plain(ty) {
        _ if access.matches(['.', '[']).count() > MAX_TYPE_DEPTH || !types.holds_pointer(ty) => {}
        Type::Pointer(element) => {
            if let Some(address @ 1..) = bytes.first_chunk().map(|&word| u64::from_le_bytes(word)) {
                visit(access, address, *element);
            }
        }
        Type::Array { element, count, .. } => {
            let count = count.filter(|_| !is_flexible(types, ty)).unwrap_or(u64::MAX);
            let elements = bytes.chunks_exact(types.size(*element).unwrap_or(1).max(1) as usize).take(count as usize);
            for (index, own) in elements.enumerate() {
                each_pointer(types, *element, own, &format!("{access}[{index}]"), visit);
            }
        }
        Type::Record(record) => {
            for member in &types.members(record) {
                let dot = if access.ends_with("->") { "" } else { "." };
                let access = member.name.as_ref().map_or(access.into(), |name| format!("{access}{dot}{name}"));
                each_pointer(types, member.ty, bytes.get(member.offset as usize..).unwrap_or_default(), &access, visit);
            }
        }
        _ => {}
    }
}

impl Walk<'_> {
    fn is_result(&self, address: u64) -> bool {
        self.earlier.iter().rev().any(|call| call.result == Some(address))
    }

    /// Looks for a pointer to `wanted` in the structs that the latest calls have returned, as far as callers see inside.
    fn member_of_result(&self, wanted: u64) -> Option<Pointee> {
        const MOST_RESULTS: usize = 16;
        const MOST_STRUCTS: usize = 256;
        let returned =
            self.earlier.iter().rev().filter(|call| std::ptr::eq(&call.target.debug_info().types, self.types));
        let returned =
            returned.filter_map(|call| Some((call.result?, self.types.pointee(call.target.function().result)?)));
        let mut pending: VecDeque<_> =
            returned.take(MOST_RESULTS).map(|(address, ty)| (address, address, ty, String::new())).collect();
        for _ in 0..MOST_STRUCTS {
            let (of, address, ty, access) = pending.pop_front()?;
            if self.types.record(ty).is_none() || is_handle(self.types, ty, self.around.callers_unit()) {
                continue;
            }
            let bytes = self.around.link.memory().read(address, self.types.size(ty)? as usize);
            let mut found = None;
            each_pointer(self.types, ty, &bytes, &format!("{access}->"), &mut |access, address, element| {
                if address == wanted {
                    found.get_or_insert(Pointee::Member { of, access: access.into() });
                }
                pending.push_back((of, address, element, access.into()));
            });
            if found.is_some() {
                return found;
            }
        }
        None
    }

    fn object(&self, address: u64, element: TypeId) -> Result<Object, Pointee> {
        let (types, around) = (self.types, self.around);
        let size = types.size(element).unwrap_or(1).max(1) as usize;
        let is_void = matches!(types.plain(element), Type::Void);
        let extent = around.extent(address, size).ok_or(Pointee::Nothing)?;
        let is_code =
            around.space.mapping_at(address).is_some_and(|mapping| mapping.allows(libc::PROT_EXEC)) && is_void;
        let file = (is_void || types.names_of(element).any(|name| name == "_IO_FILE"))
            .then(|| stdio_position(around.link.memory(), address))
            .flatten();
        let is_plain_data = scalar_type(types, element, None).is_some();
        match file {
            _ if is_code || matches!(types.plain(element), Type::Function { .. }) => return Err(Pointee::Symbol),
            Some((descriptor, unread)) => return Err(Pointee::File { descriptor, unread }),
            None if !is_plain_data && around.is_librarys(address, &extent) => {
                let start = around.start_of_block(address).unwrap_or(address);
                return Err(match () {
                    _ if self.is_result(address) || self.is_result(start) => Pointee::Handle(start),
                    _ if extent.in_module => Pointee::Symbol,
                    _ => self.member_of_result(address).unwrap_or(Pointee::Handle(start)),
                });
            }
            None if is_handle(types, element, around.callers_unit()) => return Err(Pointee::Lost("a handle")),
            None => {}
        }
        let mut bytes = around.link.memory().read(address, extent.bytes.min(MAX_BLOCK_BYTES));
        if !extent.exact {
            bytes.truncate(if size == 1 {
                bytes.iter().position(|&byte| byte == 0).map_or(1, |end| end + 1)
            } else {
                size
            });
        }
        if types.is_text(element) && size == 1 {
            let name = Bytes(bytes.split(|&byte| byte == 0).next().unwrap_or_default().into());
            if let Some(Bytes(mut near)) = self
                .privacy
                .seen_from(self.folder, name.path())
                .map(Bytes::of)
                .filter(|near| near.0.len() < bytes.len())
            {
                near.resize(bytes.len(), 0);
                bytes = near;
            }
        }
        self.privacy.mask(&mut bytes);
        let aligned = bytes.get((address.wrapping_neg() % 8) as usize..).unwrap_or_default();
        let has_stale_address = (is_void || is_plain_data)
            && !extent.in_module
            && aligned.as_chunks().0.iter().any(|&word| around.looks_like_address(u64::from_le_bytes(word)));
        let is_lone = types.record(element).is_some_and(|record| {
            !extent.at_start || record.members.last().is_some_and(|last| is_flexible(types, last.ty))
        });
        let count = (bytes.len() / size).min(if is_lone { 1 } else { usize::MAX });
        Ok(Object { count, address, bytes, changed: None, element, is_literal: !extent.writable, has_stale_address })
    }
}
