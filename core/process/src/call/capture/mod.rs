//! Walks a call's arguments by their types, and infers what may be changed and how far.
//!
//! The walk is breadth first, so when a limit ends it, what is nearest to the arguments has been seen.

mod arrays;
mod bind;
mod blocks;
mod breaches;
mod buffers;
mod dump;
mod extent;
mod field;
mod grids;
mod names;
mod outputs;
mod ownership;
mod roles;
mod scope;

use std::collections::{BTreeMap, HashMap, VecDeque};

pub use breaches::add_breaches;
pub use dump::{Dump, Object};
use extent::Extent;
use field::{Block, Context, Field};
use retake_contract::{Model, Slot, Steering};
use retake_log::{Until, ValuePath};
use retake_program::{Type, TypeId, Types, Unit};

use crate::apply::parameter_type;
use crate::call::Snapshot;

const MAX_SLOTS: usize = 4096;
const MAX_DEPTH: usize = 64;
const MAX_TOTAL_BYTES: usize = 16 << 20;

/// How warily a block is treated, after what testing a bolder guess has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caution {
    #[default]
    None,
    /// The function reads the element after the end: a terminator, or the last of an inclusive range.
    OneBeyond,
    /// No length or terminator gives its size.
    Unbound,
    /// It must stay where it is.
    Pinned,
    Untouched,
}

impl Caution {
    pub fn next(self) -> Self {
        match self {
            Self::None => Self::OneBeyond,
            Self::OneBeyond => Self::Unbound,
            Self::Unbound => Self::Pinned,
            Self::Pinned | Self::Untouched => Self::Untouched,
        }
    }
}

pub type Cautions = HashMap<ValuePath, Caution>;

struct Claim {
    end: u64,
    /// The path of the edit that would move this memory.
    moved_by: Option<ValuePath>,
}

struct Walk<'a> {
    snapshot: &'a Snapshot,
    types: &'a Types,
    has_asan: bool,
    /// The unit that made the call, if its debug info is at hand, and whether the function is in it too.
    caller: Option<(&'a Unit, bool)>,
    cautions: &'a mut Cautions,
    steering: &'a Steering,
    /// Set when a block turns out to be shared after it was given leave to move.
    must_repeat: bool,
    /// Memory that has been walked, by its start.
    claims: BTreeMap<u64, Claim>,
    /// Structs behind pointers, each with its block.
    queue: VecDeque<(Field, Option<Block>)>,
    grids: Vec<grids::Grid>,
    bytes_read: usize,
    model: Model,
}

pub fn capture(snapshot: &Snapshot, cautions: &mut Cautions, steering: &Steering) -> Model {
    /// Pinning a block seldom uncovers further sharing.
    const PASSES: usize = 4;
    let mut passes = 0;
    loop {
        let mut walk = Walk::new(snapshot, cautions, steering);
        walk.scope(walk.parameters(), scope::Kind::Parameters, scope::Owner::Caller);
        while let Some((field, block)) = walk.queue.pop_front().filter(|_| !walk.is_full()) {
            walk.value(field, block.as_ref());
        }
        passes += 1;
        if !walk.must_repeat || passes == PASSES {
            walk.bind_lone_grid();
            return walk.model;
        }
    }
}

impl<'a> Walk<'a> {
    fn new(snapshot: &'a Snapshot, cautions: &'a mut Cautions, steering: &'a Steering) -> Self {
        let target = &snapshot.target;
        let caller = snapshot.space.module_at(snapshot.return_address).and_then(|loaded| {
            let unit = loaded.function_at(snapshot.return_address - 1)?.unit;
            let is_callees = loaded.addresses == target.loaded.addresses && unit == target.function().unit;
            Some((&loaded.module.debug_info()?.units[unit], is_callees))
        });
        let types = &target.debug_info().types;
        let has_asan = snapshot.space.has_asan();
        Self {
            snapshot,
            types,
            has_asan,
            caller,
            cautions,
            steering,
            must_repeat: false,
            claims: BTreeMap::new(),
            queue: VecDeque::new(),
            grids: Vec::new(),
            bytes_read: 0,
            model: Model::default(),
        }
    }

    /// Whether the user has opened the type, or closed it.
    fn is_opened(&self, ty: TypeId) -> Option<bool> {
        let is_in = |list: &[String]| {
            let mut names =
                self.types.typedef_names(ty).chain(self.types.record(ty).and_then(|record| record.name.as_deref()));
            names.any(|name| list.iter().any(|listed| listed.rsplit(' ').next() == Some(name)))
        };
        [(true, &self.steering.open), (false, &self.steering.closed)]
            .into_iter()
            .find(|(_, list)| is_in(list))
            .map(|(is_open, _)| is_open)
    }

    fn parameters(&self) -> Vec<Field> {
        let function = self.snapshot.target.function();
        let arguments = &self.snapshot.arguments;
        let field = |(index, (parameter, place)): (usize, (&retake_program::Parameter, &retake_contract::Place))| {
            let scalar = parameter_type(self.types, function, index);
            let size = scalar.as_ref().map_or(self.types.size(parameter.ty).unwrap_or(0) as usize, |ty| ty.bytes);
            let bytes = arguments.block[place.offsets[0] as usize..].iter().take(size).copied().collect();
            let name = parameter.name.clone();
            let place = place.clone();
            Field { name, ty: parameter.ty, place, bytes, scalar, context: Context::default(), reached_by: None }
        };
        function.parameters.iter().zip(&arguments.places).enumerate().map(field).collect()
    }

    fn is_full(&self) -> bool {
        self.model.slots.len() >= MAX_SLOTS || self.bytes_read >= MAX_TOTAL_BYTES
    }

    fn add(&mut self, slot: Slot) -> usize {
        self.model.slots.push(slot);
        self.model.slots.len() - 1
    }

    fn leave(&mut self, field: &Field, reason: &'static str) {
        if !field.context.is_added {
            self.model.untouched.push((field.place.path.clone(), reason));
        }
    }

    fn caution(&self, field: &Field) -> Caution {
        // A caller that goes on will look for the results in its own buffers.
        let is_read_later = self.snapshot.setting().until == Until::Exit
            && self.types.pointee(field.ty).is_some_and(|element| !self.types.is_const(element));
        let least = if is_read_later || field.context.is_pinned || self.has_hidden_header(field) {
            Caution::Pinned
        } else {
            Caution::None
        };
        self.cautions.get(&field.place.path).copied().unwrap_or_default().max(least)
    }

    /// Whether a member or an element points just past the start of a heap block, as a string that keeps its length
    /// before its text does. Moving a parameter is tested, but the unmutated call may never use these.
    fn has_hidden_header(&self, field: &Field) -> bool {
        field.place.offsets.len() > 1
            && self.has_asan
            && self
                .types
                .pointee(field.ty)
                .is_some_and(|element| self.is_text(element) && !self.types.is_const(element))
            && extent::is_near_heap_start(self.snapshot.memory(), field.address())
    }

    fn pin(&mut self, path: ValuePath) {
        let caution = self.cautions.entry(path).or_default();
        self.must_repeat |= *caution < Caution::Pinned;
        *caution = Caution::Pinned.max(*caution);
    }

    fn extent(&self, address: u64, element_bytes: usize) -> Option<Extent> {
        extent::measure(&self.snapshot.space, self.snapshot.memory(), self.has_asan, address, element_bytes)
    }

    /// The first `count` elements of a block, or as many as can be read.
    fn read(&self, field: &Field, block: &Block, count: usize) -> Vec<u8> {
        let length = count.min(block.count()) * block.element_bytes;
        let mut bytes = match block.address {
            Some(address) => self.snapshot.memory().read(address, length),
            None => field.bytes[..length.min(field.bytes.len())].to_vec(),
        };
        bytes.truncate(bytes.len() / block.element_bytes * block.element_bytes);
        bytes
    }

    /// Returns false if some of the memory has been walked before. Aliases and cycles then stay, since whatever
    /// holds that memory is pinned.
    fn claim(&mut self, start: u64, bytes: usize, moved_by: Option<ValuePath>) -> bool {
        let end = start + bytes.max(1) as u64;
        if let Some((_, earlier)) = self.claims.range(..end).next_back().filter(|(_, earlier)| earlier.end > start) {
            if let Some(path) = earlier.moved_by.clone() {
                self.pin(path);
            }
            return false;
        }
        self.bytes_read += bytes;
        self.claims.insert(start, Claim { end, moved_by });
        true
    }

    fn looks_like_pointer(&self, word: u64) -> bool {
        word > u64::from(u32::MAX)
            && self.snapshot.space.mapping_at(word).is_some_and(|mapping| mapping.protection != 0)
            && !(0x7fff_8000..retake_agent::protocol::shadow_of(1 << 47)).contains(&word)
    }

    /// Whether the insides of this type are not the caller's to set.
    fn is_handle(&self, ty: TypeId) -> bool {
        let Some(record) = self.types.record(ty) else { return false };
        let mut names = self.types.typedef_names(ty).chain(record.name.as_deref());
        if let Some(is_open) = self.is_opened(ty).filter(|_| record.size.is_some()) {
            return !is_open;
        }
        if record.size.is_none() || names.any(names::is_system_type) {
            return true;
        }
        match self.caller {
            Some((_, true)) => false,
            _ if record.in_private_header && self.snapshot.is_public => true,
            Some((unit, _)) if let Some(&complete) = record.name.as_ref().and_then(|name| unit.records.get(name)) => {
                !complete
            }
            Some(_) => !record.in_header && record.name.is_some(),
            None => !record.in_header,
        }
    }

    /// Whether this is a table that the library keeps for itself: a global that the caller's unit does not define.
    fn is_library_table(&self, address: u64) -> bool {
        let Some(loaded) = self.snapshot.space.module_at(address) else { return false };
        let Some(debug) = loaded.module.user_debug_info() else { return true };
        let callee = &self.snapshot.target;
        debug.global_at(loaded.file_address(address)).is_some_and(|global| match self.caller {
            Some((unit, _)) if std::ptr::eq(unit, &debug.units[global.unit]) => false,
            _ => {
                loaded.addresses == callee.loaded.addresses
                    && (global.unit == callee.function().unit || loaded.bias != self.snapshot.space.modules[0].bias)
            }
        })
    }

    /// What a field points to or holds, or why that is left alone. `Ok(None)` for any other field.
    fn block(&self, field: &Field) -> Result<Option<Block>, &'static str> {
        let (element, address) = match self.types.plain(field.ty) {
            Type::Array { element, .. } => (*element, None),
            Type::Pointer(_) if field.address() == 0 => return Ok(None),
            Type::Pointer(element) => (*element, Some(field.address())),
            _ => return Ok(None),
        };
        let element_bytes = match self.types.plain(element) {
            Type::Function { .. } => return Err("a function pointer"),
            _ if self.is_handle(element) => return Err("a handle"),
            Type::Void => 1,
            _ => self.types.size(element).filter(|&size| size > 0).ok_or("its size is unknown")? as usize,
        };
        let Some(address) = address else {
            let extent =
                Extent { bytes: field.bytes.len(), exact: true, at_start: true, writable: true, in_module: false };
            return Ok(Some(Block { element, element_bytes, address: None, extent }));
        };
        match self.extent(address, element_bytes) {
            _ if self.caution(field) == Caution::Untouched => Err("the call crashes if it is moved"),
            _ if field.context.depth >= MAX_DEPTH || self.is_full() => Err("it lies past the limits of capture"),
            _ if self.is_library_table(address) => Err("the library's own data"),
            Some(extent) => Ok(Some(Block { element, element_bytes, address: Some(address), extent })),
            None => Err("it points to no memory"),
        }
    }
}
