//! What a process can tell of any address: how far its object goes, and whose that is.

use retake_agent::protocol::{HEAP_FRAMES, PASSED_BITS, passed_bit, shadow_of};
use retake_contract::Side;
use retake_contract::observed::{Extent, Role};
use retake_program::{Function, Unit, code};

use super::extent;
use crate::call::Snapshot;
use crate::intercept::{Callees, SideMap};
use crate::remote::{AddressSpace, Link, Memory};

/// A process that waits at a call.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub link: &'a Link,
    pub space: &'a AddressSpace,
    pub sides: &'a SideMap,
    pub return_address: u64,
}

impl Snapshot {
    pub(in crate::call) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings { link: &self.link, space: &self.space, sides: &self.sides, return_address: self.return_address }
    }
}

impl<'a> Surroundings<'a> {
    fn memory(&self) -> Memory {
        self.link.memory()
    }

    /// The start of the heap block that has an address.
    pub fn start_of_block(&self, address: u64) -> Option<u64> {
        let (locate, scratch) =
            (self.space.symbols("__asan_locate_address").next()?, self.space.agent_symbol("retake_scratch").ok()?);
        self.link.call(locate, &[address, 0, 0, scratch, scratch + 8]).ok()?;
        self.memory().word(scratch).filter(|&start| start != 0)
    }

    pub fn extent(&self, address: u64, element_bytes: usize) -> Option<Extent> {
        extent::measure(self.space, self.memory(), self.space.has_asan(), address, element_bytes)
    }

    pub fn looks_like_address(&self, word: u64) -> bool {
        word > u64::from(u32::MAX)
            && self.space.mapping_at(word).is_some_and(|mapping| mapping.protection != 0)
            && !(shadow_of(0)..shadow_of(1 << 47)).contains(&word)
    }

    /// The unit that has made the call, if its debug info is at hand.
    pub fn callers_unit(&self) -> Option<&'a Unit> {
        let loaded = self.space.module_at(self.return_address)?;
        loaded.module.debug_info()?.units.get(loaded.function_at(self.return_address - 1)?.unit)
    }

    /// Whether any earlier public call of the real run has had this address as an argument. It may err towards yes.
    pub fn was_passed_before(&self, address: u64) -> bool {
        let bit = passed_bit(address) % PASSED_BITS;
        let table = self.space.agent_symbol("retake_passed");
        table.is_ok_and(|table| {
            self.memory().value::<u8>(table + bit as u64 / 8).is_none_or(|byte| byte >> (bit % 8) & 1 != 0)
        })
    }

    /// Whose a heap block is, by the stack that allocated it. The library's allocator may be a function of the caller's.
    pub fn side_of_allocation(&self, stack: &[u64]) -> Option<Side> {
        let sides: Vec<_> = stack.iter().filter_map(|&frame| self.sides.side_at(frame)).collect();
        sides.iter().copied().find(|&side| side == Side::Library).or(sides.first().copied())
    }

    /// Whether a block comes from the library's counterpart of `malloc`, so that the caller has chosen its size.
    pub fn is_ordered_by_caller(&self, callees: &Callees, allocation: &[u64], crash: &[u64]) -> bool {
        let own = allocation.iter().filter_map(|&frame| Some((frame, self.sides.side_at(frame)?)));
        let outermost =
            own.skip_while(|(_, side)| *side == Side::Caller).take_while(|(_, side)| *side == Side::Library).last();
        let function_at = |frame: u64| {
            self.space.module_at(frame).and_then(|loaded| Some(loaded.placed(loaded.function_at(frame)?.entry()?)))
        };
        let Some(hooked) = outermost.and_then(|(frame, _)| callees.at(function_at(frame)?)) else { return false };
        matches!(hooked.callee.result, Some(Role::Data { element_bytes: 0, .. }))
            && hooked
                .callee
                .parameters
                .last()
                .is_some_and(|(_, role)| matches!(role, Role::Number(ty) if ty.bytes == 8))
            && crash.iter().all(|&frame| function_at(frame) != Some(hooked.entry))
    }

    /// Whose a global is that has no debug info: by the code that uses it, or by the file that ASan's description of it names.
    pub fn side_of_literal(&self, start: u64, size: u64) -> Option<Side> {
        /// The description starts with the address and the size. This word points to the name of the file.
        const FILE_WORD: usize = 4;
        let loaded = self.space.module_at(start)?;
        let mentions =
            |function: &&Function| code::mentions(&loaded.module, function).any(|own| loaded.placed(own) == start);
        let users = loaded.module.user_debug_info()?.functions.iter().filter(mentions);
        let sides: Vec<_> = users.filter_map(|function| self.sides.side_at(loaded.placed(function.entry()?))).collect();
        if sides.contains(&Side::Caller) {
            return Some(Side::Caller);
        }
        let (address, data) = loaded.module.section(".data")?;
        let data = self.memory().read(loaded.placed(address), data.len());
        let words: Vec<_> = data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let description = words.windows(FILE_WORD + 1).find(|words| words.starts_with(&[start, size]))?;
        let file = self.memory().string(description[FILE_WORD], libc::PATH_MAX as usize);
        let name = std::path::Path::new(&file).file_name();
        let is_librarys = self.sides.library_files.iter().any(|own| own.file_name() == name);
        Some(if is_librarys { Side::Library } else { Side::Caller })
    }

    /// Whose a global is. `None` for a literal, and for anything else.
    pub fn side_of_global(&self, address: u64) -> Option<Side> {
        let loaded = self.space.module_at(address)?;
        let Some(debug) = loaded.module.user_debug_info() else { return Some(Side::Library) };
        let global = debug.global_at(loaded.file_address(address))?;
        let own = debug.functions.iter().filter(|function| function.unit == global.unit);
        let (librarys, callers): (Vec<_>, Vec<_>) = own.partition(|function| {
            function.entry().and_then(|entry| self.sides.side_at(loaded.placed(entry))) == Some(Side::Library)
        });
        let mentions = |function: &&retake_program::Function| {
            code::mentions(&loaded.module, function).any(|mentioned| mentioned == global.address)
        };
        let is_librarys = match (librarys.is_empty(), callers.is_empty()) {
            // A file of tables is the library's if it lies among the library's files.
            (true, true) => {
                self.sides.library_files.iter().any(|file| file.parent() == debug.units[global.unit].path.parent())
            }
            (false, false) => librarys.iter().any(mentions) && !callers.iter().any(mentions),
            (has_none, _) => !has_none,
        };
        Some(if is_librarys { Side::Library } else { Side::Caller })
    }

    /// Whether the library has allocated or mapped the memory at an address, or defines it.
    pub fn is_librarys(&self, address: u64, extent: &Extent) -> bool {
        if extent.in_module {
            return self.side_of_global(address) == Some(Side::Library);
        }
        let Some(ask) = self.space.symbols("__asan_get_alloc_stack").next() else { return false };
        let Ok(frames) = self.space.agent_symbol("retake_scratch") else { return false };
        let thread = frames + 8 * HEAP_FRAMES as u64;
        let count = self.link.call(ask, &[address, frames, HEAP_FRAMES as u64, thread]).unwrap_or(0) as usize;
        let stack: [u64; HEAP_FRAMES] = self.memory().value(frames).unwrap_or_default();
        let is_on_stack = self.space.mapping_at(address).is_some_and(|mapping| mapping.name.as_os_str() == "[stack]");
        match self.side_of_allocation(&stack[..count.min(HEAP_FRAMES)]) {
            Some(side) => side == Side::Library,
            None => !extent.exact && !is_on_stack && count == 0,
        }
    }
}
