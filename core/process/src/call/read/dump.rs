//! Copies out everything that a call's arguments lead to, as the function finds it.

use std::collections::{BTreeMap, HashMap, VecDeque};

use retake_agent::protocol;
use retake_program::{MAX_TYPE_DEPTH, Type, TypeId};

use super::extent::MAX_BLOCK_BYTES;
use super::types::is_handle;
use crate::Result;
use crate::apply::{Arguments, is_flexible};
use crate::call::Snapshot;
use crate::intercept::Target;
use crate::remote::{AddressSpace, Traced};

const MAX_OBJECTS: usize = 4096;

/// A stretch of memory that ends where its object does.
pub struct Object {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub element: TypeId,
    /// How many of its elements are known to be of that type.
    pub count: usize,
}

pub struct Dump {
    pub target: Target,
    pub space: AddressSpace,
    /// The bytes of each parameter.
    pub arguments: Vec<Vec<u8>>,
    /// By their ends.
    pub objects: BTreeMap<u64, Object>,
    /// Pointers that lead to something which cannot be copied, each with what that is.
    pub lost: HashMap<u64, &'static str>,
}

impl Snapshot {
    /// `tracee` stands at the entry of the edited call, and `space` is its own.
    pub fn dump(&mut self, tracee: &Traced, space: AddressSpace) -> Result<Dump> {
        self.space = AddressSpace::read(self.link.pid, self.modules())?;
        let snapshot = &*self;
        let float = tracee.float_registers()?;
        let registers = protocol::Registers {
            general: std::array::from_fn(|number| tracee.registers.general()[number]),
            floating: std::array::from_fn(|word| u64::from_le_bytes(float.as_chunks().0[word])),
        };
        let target = snapshot.target.clone();
        let walk = Walk { snapshot, types: &target.debug_info().types };
        let function = target.function();
        let gathered = Arguments::gather(walk.types, function, &registers, snapshot.memory())?;
        let bytes = |(parameter, place): (&retake_program::Parameter, &retake_contract::Place)| {
            gathered.block[place.offsets[0] as usize..]
                .iter()
                .take(walk.types.size(parameter.ty).unwrap_or(0) as usize)
                .copied()
                .collect()
        };
        let arguments: Vec<Vec<u8>> = function.parameters.iter().zip(&gathered.places).map(bytes).collect();
        let mut pending = VecDeque::new();
        function
            .parameters
            .iter()
            .zip(&arguments)
            .for_each(|(parameter, bytes)| walk.pointers(parameter.ty, bytes, 0, &mut pending));
        // A `void *` that a number follows is plain bytes, even if stale addresses lie in them.
        let is_number =
            |parameter: &retake_program::Parameter| crate::apply::scalar_type(walk.types, parameter.ty, None).is_some();
        let sized: Vec<_> = arguments
            .iter()
            .zip(function.parameters.iter().skip(1))
            .filter(|(_, next)| is_number(next))
            .filter_map(|(bytes, _)| bytes.first_chunk().copied().map(u64::from_le_bytes))
            .collect();
        let mut objects = BTreeMap::<u64, Object>::new();
        let mut lost = HashMap::new();
        while let Some((address, element)) = pending.pop_front() {
            let is_known = objects.range(address..).next().is_some_and(|(_, object)| object.address <= address);
            match walk.object(address, element, sized.contains(&address)) {
                _ if is_known => {}
                Ok(object) if objects.len() < MAX_OBJECTS => {
                    let size = walk.types.size(element).unwrap_or(1).max(1) as usize;
                    (0..object.count)
                        .filter(|_| walk.types.holds_pointer(element))
                        .for_each(|index| walk.pointers(element, &object.bytes[index * size..], 0, &mut pending));
                    objects.insert(address + object.bytes.len() as u64, object);
                }
                outcome => _ = lost.insert(address, outcome.err().unwrap_or("past the limit of objects")),
            }
        }
        Ok(Dump { space, target: target.clone(), arguments, objects, lost })
    }
}

struct Walk<'a> {
    snapshot: &'a Snapshot,
    types: &'a retake_program::Types,
}

impl Walk<'_> {
    /// `bytes` go on to the end of the object, for the sake of a flexible member.
    fn pointers(&self, ty: TypeId, bytes: &[u8], depth: usize, found: &mut VecDeque<(u64, TypeId)>) {
        match self.types.plain(ty) {
            _ if depth > MAX_TYPE_DEPTH || !self.types.holds_pointer(ty) => {}
            Type::Pointer(element) => found.extend(
                bytes
                    .first_chunk()
                    .map(|&word| (u64::from_le_bytes(word), *element))
                    .filter(|&(address, _)| address != 0),
            ),
            Type::Array { element, count, .. } => {
                let size = self.types.size(*element).unwrap_or(1).max(1) as usize;
                let count = count.filter(|_| !is_flexible(self.types, ty)).unwrap_or(u64::MAX);
                (0..(bytes.len() / size).min(count as usize))
                    .for_each(|index| self.pointers(*element, &bytes[index * size..][..size], depth + 1, found));
            }
            Type::Record(record) => record.members.iter().for_each(|member| {
                self.pointers(member.ty, bytes.get(member.offset as usize..).unwrap_or_default(), depth + 1, found)
            }),
            _ => {}
        }
    }

    fn object(&self, address: u64, element: TypeId, is_sized: bool) -> std::result::Result<Object, &'static str> {
        let size = match self.types.plain(element) {
            Type::Function { .. } => return Err("a function"),
            _ if is_handle(self.types, element, self.snapshot.callers_unit()) => return Err("a handle"),
            _ => self.types.size(element).unwrap_or(1).max(1) as usize,
        };
        let extent = self.snapshot.extent(address, size).ok_or("no memory")?;
        let mut bytes = self.snapshot.memory().read(address, extent.bytes.min(MAX_BLOCK_BYTES));
        if !extent.exact {
            bytes.truncate(if size == 1 {
                bytes.iter().position(|&byte| byte == 0).map_or(1, |end| end + 1)
            } else {
                size
            });
        }
        if self.types.size(element).is_none_or(|size| size == 1) {
            self.snapshot.program.privacy.mask(&mut bytes);
        }
        let has_address =
            || bytes.as_chunks().0.iter().any(|&word| self.snapshot.looks_like_address(u64::from_le_bytes(word)));
        if matches!(self.types.plain(element), Type::Void) && !is_sized && extent.at_start && has_address() {
            return Err("memory of no known type");
        }
        let record = self.types.record(element);
        let is_lone = record.is_some_and(|record| {
            !extent.at_start || record.members.last().is_some_and(|last| is_flexible(self.types, last.ty))
        });
        Ok(Object { count: (bytes.len() / size).min(if is_lone { 1 } else { usize::MAX }), address, bytes, element })
    }
}
