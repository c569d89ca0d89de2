//! What is mapped where in a process.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::unistd::Pid;
use retake_agent::protocol::PAGE;
use retake_program::{Bias, FileAddr, Function, Module, ModuleError, SourceFrame};

use crate::remote::{Memory, gone};
use crate::{Error, Result};

/// Device, inode, size, and the time of the last change.
type FileIdentity = (u64, u64, u64, i64, i64);

/// Every module that has been read, so that no file is parsed twice.
#[derive(Clone)]
pub struct Modules {
    files: Rc<RefCell<HashMap<FileIdentity, Rc<Module>>>>,
    /// retake's own library.
    pub agent: Rc<Module>,
}

impl Default for Modules {
    fn default() -> Self {
        let agent =
            Module::parse(AGENT_NAME.as_ref(), retake_agent::LIBRARY.to_vec()).expect("the agent is an ELF file");
        Self { files: Rc::default(), agent: Rc::new(agent) }
    }
}

impl Modules {
    /// Reads a module, unless this very file has been read.
    pub fn open(&self, path: &Path) -> Result<Rc<Module>, ModuleError> {
        let file = path.metadata().map_err(|cause| ModuleError::Unreadable { path: path.into(), cause })?;
        let identity = (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec());
        if let Some(module) = self.files.borrow().get(&identity) {
            return Ok(module.clone());
        }
        let module = Rc::new(Module::open(path)?);
        self.files.borrow_mut().insert(identity, module.clone());
        Ok(module)
    }
}

/// A line of a process's memory map.
#[derive(Clone)]
pub struct Mapping {
    /// Where it is.
    pub addresses: Range<u64>,
    /// As `mprotect` takes it.
    pub protection: i32,
    /// Whether other processes see writes to it.
    pub shared: bool,
    /// Where it starts in its file.
    pub offset: u64,
    /// A file, a name such as `[stack]`, or nothing.
    pub name: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (start, end) = text()?.split_once('-')?;
        let flags = text()?;
        let offset = text()?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let bit = |letter, protection| if flags.contains(letter) { protection } else { 0 };
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            protection: bit('r', libc::PROT_READ) | bit('w', libc::PROT_WRITE) | bit('x', libc::PROT_EXEC),
            shared: flags.contains('s'),
            offset: hex(offset)?,
            name: OsStr::from_bytes(fields.nth(2).unwrap_or_default().trim_ascii()).into(),
        })
    }

    /// Whether it has any of these bits of protection.
    pub fn allows(&self, protection: i32) -> bool {
        self.protection & protection != 0
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// Sorted by address.
pub fn read_mappings(pid: Pid) -> Result<Vec<Mapping>> {
    let text = std::fs::read(format!("/proc/{pid}/maps")).map_err(|_| gone(pid))?;
    Ok(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
}

/// A module in a process.
#[derive(Clone)]
pub struct Loaded {
    /// Its file.
    pub module: Rc<Module>,
    /// How far the loader has moved it.
    pub bias: Bias,
    /// From its first segment to its last.
    pub addresses: Range<u64>,
    /// Whether it is retake's: the agent, or a hook.
    pub is_agent: bool,
}

impl Loaded {
    /// Where it has a symbol.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        Some(self.placed(self.module.symbol(name)?.address))
    }

    /// Where an address of its file is in the process.
    pub fn placed(&self, address: FileAddr) -> u64 {
        self.bias.placed(address)
    }

    /// See `placed`.
    pub fn placed_range(&self, addresses: &Range<FileAddr>) -> Range<u64> {
        self.placed(addresses.start)..self.placed(addresses.end)
    }

    /// Whether the function at a run-time address has no way back to its caller.
    pub fn never_returns(&self, address: u64) -> bool {
        self.module.never_returns(self.file_address(address))
    }

    /// Whether the code at a run-time address is the C library's or a sanitizer's, which clang links into the program.
    pub fn is_runtime_code(&self, address: u64) -> bool {
        self.module.is_runtime() || self.module.is_linked_sanitizer(self.file_address(address))
    }

    /// Where an address of the process is in its file.
    pub fn file_address(&self, address: u64) -> FileAddr {
        self.bias.file_address(address)
    }

    /// The user's function at a run-time address.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        self.module.user_debug_info()?.function_at(self.file_address(address))
    }

    /// Whether the user has built it, and so wants to know what is covered in it.
    pub fn is_users(&self) -> bool {
        !self.is_agent && !self.module.is_installed()
    }

    /// The source of the instruction at a run-time address, innermost first.
    pub fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        self.module.frames_at(self.file_address(address))
    }
}

/// What is mapped where in a process, at one moment.
pub struct AddressSpace {
    /// Sorted by address.
    pub mappings: Vec<Mapping>,
    /// The program first.
    pub modules: Vec<Loaded>,
}

impl AddressSpace {
    /// Modules that cannot be read are left out.
    pub fn read(pid: Pid, cache: &Modules) -> Result<Self> {
        let mappings = read_mappings(pid)?;
        let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        Ok(Self::of(mappings, &program, cache))
    }

    /// The same from its mappings.
    pub(super) fn of(mappings: Vec<Mapping>, program: &Path, cache: &Modules) -> Self {
        let mut modules: Vec<Loaded> = Vec::new();
        for mapping in mappings.iter().filter(|mapping| mapping.allows(libc::PROT_EXEC) && mapping.name.is_absolute()) {
            if !modules.iter().any(|loaded| loaded.addresses.contains(&mapping.addresses.start)) {
                let at = if mapping.name == program { 0 } else { modules.len() };
                modules.splice(at..at, load(mapping, cache));
            }
        }
        Self { mappings, modules }
    }

    /// The mapping that covers an address.
    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    /// The module that does.
    pub fn module_at(&self, address: u64) -> Option<&Loaded> {
        self.modules.iter().find(|loaded| loaded.addresses.contains(&address))
    }

    /// Where the agent has one of its symbols.
    pub fn agent_symbol(&self, name: &'static str) -> Result<u64> {
        self.modules.iter().filter(|loaded| loaded.is_agent).find_map(|agent| agent.symbol(name)).ok_or(Error::NoAgent)
    }

    /// Where the C library has one of its own.
    pub fn libc_symbol(&self, name: &'static str) -> Result<u64> {
        let mut libc = self.modules.iter().filter(|loaded| loaded.module.symbol("gnu_get_libc_version").is_some());
        libc.find_map(|loaded| loaded.symbol(name)).ok_or(Error::MissingSymbol(name))
    }

    /// The `malloc` or the like that the program's own calls reach: ASan's or another replacement, else the C library's.
    pub fn allocator_symbol(&self, name: &'static str) -> Result<u64> {
        let libc = self.libc_symbol(name)?;
        let is_loader =
            |address: u64| self.module_at(address).is_some_and(|loaded| loaded.symbol("_dl_debug_state").is_some());
        Ok(self.symbols(name).find(|&address| address != libc && !is_loader(address)).unwrap_or(libc))
    }

    /// Every definition of a symbol, the program's first.
    pub fn symbols(&self, name: &str) -> impl Iterator<Item = u64> {
        self.modules.iter().filter_map(move |loaded| loaded.symbol(name))
    }

    /// The user's own modules; and for a program that `retake cc` has not built, the system's libraries that it names
    /// itself, since those often do all its work.
    pub fn is_part_of_program(&self, loaded: &Loaded) -> bool {
        let program = &self.modules[0].module;
        let name = format!("{}.so", loaded.module.library_name());
        let is_it = |needed: &std::ffi::OsString| needed.as_bytes().starts_with(name.as_bytes());
        loaded.is_users()
            || (!program.counts_blocks() && !loaded.module.is_runtime() && program.needs().libraries.iter().any(is_it))
    }

    /// The program's modules that have functions of their own, which leaves out the runtime and the agent.
    pub fn described(&self) -> impl Iterator<Item = (&Loaded, &retake_program::DebugInfo)> {
        let own = self.modules.iter().filter(|loaded| !loaded.is_agent);
        own.filter_map(|loaded| Some((loaded, loaded.module.user_debug_info()?)))
    }

    /// Adds the modules that an earlier look has found, and that are gone now. A debugger can go back to them.
    pub fn with_modules_of(mut self, earlier: &Self) -> Self {
        let overlaps = |one: &Loaded, other: &Loaded| {
            one.addresses.start < other.addresses.end && other.addresses.start < one.addresses.end
        };
        let gone: Vec<_> =
            earlier.modules.iter().filter(|old| !self.modules.iter().any(|new| overlaps(old, new))).cloned().collect();
        self.modules.extend(gone);
        self
    }

    /// The address of a module's thread-local data in the thread that has this thread pointer, once it has any.
    pub fn thread_data(&self, memory: Memory, thread_pointer: u64, wanted: &Loaded) -> Option<u64> {
        const MOST_MODULES: usize = 4096;
        // The loader numbers the modules that have such data in the order of its list: l_ld and l_next of each `link_map`.
        let first = self
            .symbols("_r_debug")
            .filter(|_| self.modules[0].module.is_dynamic)
            .find_map(|debug| memory.word(debug + 8));
        let maps = std::iter::successors(first, |&map| memory.word(map + 24).filter(|&next| next != 0));
        let listed = maps.take(MOST_MODULES).filter_map(|map| self.module_at(memory.word(map + 16)?));
        let mut numbered = listed.chain([wanted]).filter(|loaded| loaded.module.has_thread_data());
        let number = 1 + numbered.position(|loaded| loaded.addresses == wanted.addresses)? as u64;
        memory.word(memory.word(thread_pointer + 8)? + 16 * number).filter(|&block| block != 0 && block != u64::MAX)
    }

    /// The first instruction of each of the user's functions that has this name.
    pub fn entries_of(&self, name: &str) -> Vec<u64> {
        let entries = self.described().flat_map(|(loaded, debug)| {
            let named = debug.functions.iter().filter(|function| function.name == name);
            named.filter_map(|function| Some(loaded.placed(function.entry()?)))
        });
        entries.collect()
    }

    /// Whether AddressSanitizer is in the process.
    pub fn has_asan(&self) -> bool {
        self.symbols("__asan_get_report_description").next().is_some()
    }

    /// `file.c:12` for the instruction at an address; with no debug info, its module and the address in that.
    pub fn place_of(&self, address: u64) -> String {
        let Some(loaded) = self.module_at(address) else { return "unknown code".into() };
        // Code that the compiler has made up has no line, and belongs to the one before it.
        let line_at = |before: u64| loaded.frames_at(address - before).into_iter().next()?.place();
        let line = (0..64).find_map(line_at);
        line.unwrap_or_else(|| format!("{}+{:#x}", loaded.module.file_name(), loaded.file_address(address).0))
    }

    /// The name by which logs know the function that `return_address` is in.
    pub fn caller_name(&self, return_address: u64) -> String {
        let Some(loaded) = self.module_at(return_address) else { return "unknown code".into() };
        let innermost = loaded.frames_at(return_address - 1).into_iter().next().filter(|_| !loaded.module.is_runtime());
        innermost.and_then(|frame| frame.function).unwrap_or_else(|| loaded.module.file_name())
    }
}

fn load(mapping: &Mapping, cache: &Modules) -> Option<Loaded> {
    let is_agent = mapping.name.to_string_lossy().starts_with(&format!("/memfd:{AGENT_NAME}"));
    let is_hook = mapping.name.file_name().is_some_and(|name| name.to_string_lossy().starts_with(HOOK_FILE_PREFIX));
    let module = if is_agent { cache.agent.clone() } else { cache.open(&mapping.name).ok()? };
    let code = module.segments.iter().filter(|segment| segment.executable).find(|segment| {
        (segment.file_offset / PAGE * PAGE..segment.file_offset.saturating_add(segment.file_size))
            .contains(&mapping.offset)
    })?;
    let file_address = code.addresses.start + mapping.offset.wrapping_sub(code.file_offset);
    let bias = Bias::between(file_address, mapping.addresses.start);
    let start = module.segments.iter().map(|segment| segment.addresses.start).min()?;
    let end = module.segments.iter().map(|segment| segment.addresses.end).max()?;
    Some(Loaded { addresses: bias.placed(start)..bias.placed(end), module, bias, is_agent: is_agent || is_hook })
}

/// The name of the agent's file.
pub const AGENT_NAME: &str = "retake-agent";
/// Starts the name of the file of each of the user's hooks.
pub const HOOK_FILE_PREFIX: &str = "retake-hook-";
