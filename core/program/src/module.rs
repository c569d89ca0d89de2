//! One ELF file: its segments, its symbols, and its debug info when that is first asked for.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use iced_x86::{Instruction, Mnemonic};
use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable,
    RelocationTarget, SymbolKind,
};

use crate::code::Survey;
use crate::{DebugInfo, Digests, FileAddr, SourceFrame, separate_debug};

pub(crate) type Elf<'data> = ElfFile64<'data, LittleEndian>;

/// Why a file cannot be used as a module.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum ModuleError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{0} is not an ELF file; name the compiled program")]
    NotElf(PathBuf),
    #[error("{0} is not built for x86-64, the only processor that retake supports")]
    WrongProcessor(PathBuf),
    #[error("{0} is not linked; name the program or library that it is linked into")]
    NotLinked(PathBuf),
    #[error("{path} is a damaged ELF file ({cause}); build it again")]
    Damaged { path: PathBuf, cause: object::Error },
}

/// A name that a module defines.
pub struct Symbol {
    /// As the linker knows it.
    pub name: String,
    /// Where it is.
    pub address: FileAddr,
    /// In bytes; 0 if that is not known.
    pub size: u64,
    /// Whether it names code.
    pub is_function: bool,
    /// Whether other modules cannot link to it.
    pub is_hidden: bool,
}

/// A part of a file that the loader maps.
pub struct Segment {
    /// Where it goes.
    pub addresses: Range<FileAddr>,
    /// Where its bytes start in the file.
    pub file_offset: u64,
    /// How many of them the file has. The rest are zeros.
    pub file_size: u64,
    /// Whether it is code.
    pub executable: bool,
    /// Whether it can be written.
    pub writable: bool,
}

/// A word that the loader fills in: with a symbol's address, or else with the load bias plus the addend.
pub struct Relocation {
    /// Where the word is.
    pub address: FileAddr,
    /// The symbol, if there is one.
    pub symbol: Option<String>,
    /// What is added.
    pub addend: i64,
}

/// What a module asks of the loader.
#[derive(Default)]
pub struct LoaderNeeds {
    /// The names of its libraries.
    pub libraries: Vec<OsString>,
    /// The folders in which they are looked for.
    pub run_path: Vec<PathBuf>,
}

/// One ELF file.
pub struct Module {
    /// Where it was read from.
    pub path: PathBuf,
    /// What the loader maps.
    pub segments: Vec<Segment>,
    /// Its first instruction, if it is a program.
    pub entry: FileAddr,
    /// The linker's digest of it, if it has one.
    pub build_id: Option<Vec<u8>>,
    /// Whether the dynamic loader runs for it, which preloading needs.
    pub is_dynamic: bool,
    /// The start of the callbacks that `retake cc` links in.
    pub hooks: Option<FileAddr>,
    data: Vec<u8>,
    separate_debug: Option<Vec<u8>>,
    /// Sorted by address.
    symbols: Vec<Symbol>,
    by_name: HashMap<String, usize>,
    debug: OnceCell<Option<DebugInfo>>,
    assumed: OnceCell<Option<DebugInfo>>,
    imports: OnceCell<HashMap<FileAddr, String>>,
    survey: OnceCell<Survey>,
    digests: OnceCell<Digests>,
    sanitizer_code: OnceCell<Range<FileAddr>>,
}

impl Module {
    /// Reads a program or a shared library.
    pub fn open(path: &Path) -> Result<Self, ModuleError> {
        let unreadable = |cause| ModuleError::Unreadable { path: path.into(), cause };
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(ModuleError::NotElf(path.into()));
        }
        Self::parse(path, std::fs::read(path).map_err(unreadable)?)
    }

    /// The same, from its bytes.
    pub fn parse(path: &Path, data: Vec<u8>) -> Result<Self, ModuleError> {
        if !data.starts_with(b"\x7fELF") {
            return Err(ModuleError::NotElf(path.into()));
        }
        if data.get(4..6).is_some_and(|class_and_order| class_and_order != [2, 1]) {
            return Err(ModuleError::WrongProcessor(path.into()));
        }
        let elf = Elf::parse(&*data).map_err(|cause| ModuleError::Damaged { path: path.into(), cause })?;
        if elf.architecture() != Architecture::X86_64 {
            return Err(ModuleError::WrongProcessor(path.into()));
        }
        if !matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(ModuleError::NotLinked(path.into()));
        }
        let separate_debug = separate_debug::find(path, &elf);
        let mut symbols = read_symbols(&elf);
        if let Some(debug) = separate_debug.as_deref().and_then(|data| Elf::parse(data).ok()) {
            symbols.extend(read_symbols(&debug));
        }
        symbols.sort_by_key(|symbol| (symbol.address, std::cmp::Reverse(symbol.name.len())));
        Ok(Self {
            path: path.into(),
            segments: elf.segments().map(|segment| read_segment(&segment)).collect(),
            entry: FileAddr(elf.entry()),
            assumed: OnceCell::new(),
            imports: OnceCell::new(),
            build_id: elf.build_id().ok().flatten().map(<[u8]>::to_vec),
            is_dynamic: elf.section_by_name(".interp").is_some() || elf.section_by_name(".gnu.version_r").is_some(),
            hooks: elf.section_by_name(".retake_hooks").map(|section| FileAddr(section.address())),
            by_name: symbols.iter().enumerate().map(|(index, symbol)| (symbol.name.clone(), index)).collect(),
            symbols,
            separate_debug,
            debug: OnceCell::new(),
            survey: OnceCell::new(),
            digests: OnceCell::new(),
            sanitizer_code: OnceCell::new(),
            data,
        })
    }

    /// The last part of its path.
    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// `libjpeg`, for any version's file.
    pub fn library_name(&self) -> String {
        let file = self.file_name();
        file.split_once(".so").map_or(&*file, |(stem, _)| stem).to_owned()
    }

    /// Whether a user who writes `wanted` means this library, with or without its folder, `lib` and version.
    pub fn is_library(&self, wanted: &str) -> bool {
        let bare = |name: &str| {
            let file = name.rsplit('/').next().unwrap_or(name);
            file.split(".so").next().unwrap_or(file).trim_start_matches("lib").to_owned()
        };
        !self.is_runtime() && bare(&self.file_name()) == bare(wanted)
    }

    /// Whether this is the C library, the loader, or a compiler's runtime: code that is never the user's.
    pub fn is_runtime(&self) -> bool {
        const RUNTIMES: [&str; 12] = [
            "libc.so",
            "libc-2.",
            "libm.so",
            "libpthread",
            "libdl.",
            "librt.",
            "ld-linux",
            "libgcc_s",
            "libstdc++",
            "libasan",
            "libubsan",
            "libclang_rt",
        ];
        let name = self.file_name();
        RUNTIMES.iter().any(|prefix| name.starts_with(prefix))
    }

    /// Whether it is part of the system, and so unlikely to be what the user has built.
    pub fn is_installed(&self) -> bool {
        const FOLDERS: [&str; 6] = ["/usr/lib", "/usr/lib64", "/usr/bin", "/lib", "/lib64", "/bin"];
        self.is_runtime() || FOLDERS.iter().any(|folder| self.path.starts_with(folder))
    }

    /// It is made when it is first asked for.
    pub fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Survey::of(self))
    }

    /// The address of each statement that has a line, in order.
    pub fn line_starts(&self) -> Vec<FileAddr> {
        let rows = self.user_debug_info().into_iter().flat_map(|debug| &debug.line_table().rows);
        let mut addresses: Vec<_> =
            rows.filter(|row| row.is_statement && row.line != 0).map(|row| row.addresses.start).collect();
        addresses.dedup();
        addresses
    }

    /// Whether it has thread-local variables.
    pub fn has_thread_data(&self) -> bool {
        self.section(".tdata").or_else(|| self.section(".tbss")).is_some()
    }

    /// Digests of its code and its globals; none without debug info.
    pub fn digests(&self) -> &Digests {
        self.digests.get_or_init(|| self.debug_info().map(|debug| Digests::of(self, debug)).unwrap_or_default())
    }

    /// Whether the function at this address has no way back to its caller.
    pub fn never_returns(&self, address: FileAddr) -> bool {
        let function = self.user_debug_info().and_then(|debug| debug.function_at(address));
        function.is_some_and(|function| crate::code::never_returns(self, function))
    }

    /// Whether its constants hold these bytes.
    pub fn has_constant(&self, bytes: &[u8]) -> bool {
        let mut sections = [".rodata", ".data"].into_iter().filter_map(|name| self.section(name));
        sections.any(|(_, data)| memchr::memmem::find(data, bytes).is_some())
    }

    /// Whether its code counts its blocks, with its own hooks or with the program's.
    pub fn counts_blocks(&self) -> bool {
        self.hooks.is_some() || self.imports().values().any(|name| name == "__sanitizer_cov_trace_pc")
    }

    /// Sorted by address. Thread-local variables are not among them.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// Any one of that name.
    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.by_name.get(name).map(|&index| &self.symbols[index])
    }

    /// The symbol that covers `address`; of several at one address, that with the shortest name.
    pub fn symbol_at(&self, address: FileAddr) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        before.iter().rev().take(8).find(|symbol| address - symbol.address < symbol.size)
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: FileAddr) -> Option<&[u8]> {
        let segment = self.segments.iter().find(|segment| segment.addresses.contains(&address))?;
        let whole = self.data.get(segment.file_offset as usize..)?.get(..segment.file_size as usize)?;
        whole.get((address - segment.addresses.start) as usize..)
    }

    /// A section's address and bytes.
    pub fn section(&self, name: &str) -> Option<(FileAddr, &[u8])> {
        let section = Elf::parse(&*self.data).ok()?.section_by_name(name).map(|s| (s.address(), s.data()))?;
        Some((FileAddr(section.0), section.1.ok()?))
    }

    /// From the file itself, or from a separate one.
    pub fn debug_info(&self) -> Option<&DebugInfo> {
        let read = || {
            let elf = Elf::parse(self.separate_debug.as_deref().unwrap_or(&self.data)).ok()?;
            elf.section_by_name(".debug_info")?;
            DebugInfo::read(&elf, separate_debug::find_supplement(&self.path, &elf).as_deref()).ok()
        };
        self.debug.get_or_init(read).as_ref()
    }

    /// What is known of the source of an instruction: from the user's debug info, else just a symbol's name.
    pub fn frames_at(&self, address: FileAddr) -> Vec<SourceFrame> {
        let mut frames = self.user_debug_info().map(|debug| debug.frames_at(address)).unwrap_or_default();
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        if let Some(outermost @ SourceFrame { function: None, .. }) = frames.last_mut() {
            // The optimiser's clones are named like `parse.part.0`.
            outermost.function =
                self.symbol_at(address).and_then(|symbol| symbol.name.split('.').next()).map(str::to_owned);
        }
        for name in frames.iter_mut().filter_map(|frame| frame.function.as_mut()).filter(|name| name.starts_with("_Z"))
        {
            *name = cpp_demangle::Symbol::new(name.as_bytes())
                .ok()
                .and_then(|symbol| symbol.demangle().ok())
                .unwrap_or(name.clone());
        }
        // Its helpers and its twins of the C library's functions could pass for the user's own.
        for name in frames.iter_mut().filter_map(|frame| frame.function.as_mut()) {
            if !name.starts_with("__") && self.is_linked_sanitizer(address) {
                name.insert_str(0, "__asan::");
            }
        }
        frames
    }

    /// Like `debug_info`, but never spends time on the large debug files of the C library and its kin.
    pub fn user_debug_info(&self) -> Option<&DebugInfo> {
        if self.is_runtime() { None } else { self.debug_info().or_else(|| self.assumed.get()?.as_ref()) }
    }

    /// If it has no debug info, `user_debug_info` from now on has functions with no types and no lines.
    pub fn assume_functions(&self) {
        if !self.is_runtime() && self.debug_info().is_none() {
            self.assumed.get_or_init(|| DebugInfo::of_functions(self.assumed_functions()).ok());
        }
    }

    /// What its dynamic section says.
    pub fn needs(&self) -> LoaderNeeds {
        use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
        let mut needs = LoaderNeeds::default();
        let Some(table) = Elf::parse(&*self.data).ok().and_then(|elf| elf.elf_dynamic_table().ok()) else {
            return needs;
        };
        for entry in table.iter() {
            let text = || table.string(entry).map(OsStr::from_bytes).unwrap_or_default();
            match entry.tag {
                DT_NEEDED => needs.libraries.push(text().into()),
                DT_RPATH | DT_RUNPATH => needs.run_path.extend(std::env::split_paths(text())),
                _ => {}
            }
        }
        needs
    }

    /// Whether an address is in the copy of a sanitizer that clang has linked in. That is one stretch of code, which
    /// has helpers of any name between those that are known.
    pub fn is_linked_sanitizer(&self, address: FileAddr) -> bool {
        let span = || {
            let is_sanitizers = |symbol: &&Symbol| {
                let starts = ["__interceptor_", "___interceptor_", "_ZN6__asan", "_ZN11__sanitizer", "_ZN7__ubsan"];
                symbol.is_function && starts.iter().any(|start| symbol.name.starts_with(start))
            };
            let mut own = self.symbols.iter().filter(is_sanitizers);
            own.next()
                .zip(own.next_back())
                .map_or(Range::default(), |(first, last)| first.address..last.address + last.size)
        };
        self.sanitizer_code.get_or_init(span).contains(&address)
            && self.user_debug_info().is_none_or(|debug| debug.units.is_empty() || debug.function_at(address).is_none())
    }

    /// Those that the loader makes.
    pub fn relocations(&self) -> Vec<Relocation> {
        let Ok(elf) = Elf::parse(&*self.data) else { return Vec::new() };
        let read = |(address, relocation): (u64, object::Relocation)| {
            let symbol = match (relocation.target(), elf.dynamic_symbol_table()) {
                (RelocationTarget::Symbol(index), Some(table)) => {
                    table.symbol_by_index(index).and_then(|symbol| symbol.name()).ok().map(str::to_owned)
                }
                _ => None,
            };
            Relocation { address: FileAddr(address), symbol, addend: relocation.addend() }
        };
        elf.dynamic_relocations().into_iter().flatten().map(read).collect()
    }

    /// For each entry of the GOT, the symbol that it holds.
    pub fn imports(&self) -> &HashMap<FileAddr, String> {
        let tables = || {
            [".got", ".got.plt"].map(|name| {
                self.section(name).map_or(Range::default(), |(address, bytes)| address.span(bytes.len() as u64))
            })
        };
        self.imports.get_or_init(|| {
            let tables = tables();
            let all = self.relocations().into_iter();
            all.filter(|word| tables.iter().any(|table| table.contains(&word.address)))
                .filter_map(|word| Some((word.address, word.symbol?)))
                .collect()
        })
    }

    /// The name of what an instruction calls, also through the PLT or the GOT.
    pub fn callee(&self, call: &Instruction) -> Option<&str> {
        let imported = |jump: &Instruction| {
            self.imports()
                .get(&FileAddr(jump.ip_rel_memory_address()))
                .filter(|_| jump.is_ip_rel_memory_operand())
                .map(String::as_str)
        };
        if !call.is_call_near() {
            return imported(call).filter(|_| call.is_call_near_indirect());
        }
        let target = FileAddr(call.near_branch_target());
        let first = crate::code::decode(self.bytes_at(target)?, target.0)
            .find(|found| found.mnemonic() != Mnemonic::Endbr64)?;
        // The linker gives a symbol that is defined on its command line any size, so that may cover other functions.
        let own =
            || self.symbol_at(target).filter(|symbol| symbol.address == target).map(|symbol| symbol.name.as_str());
        imported(&first).filter(|_| first.is_jmp_near_indirect()).or_else(own)
    }
}

fn read_segment<'data>(segment: &impl ObjectSegment<'data>) -> Segment {
    let (file_offset, file_size) = segment.file_range();
    let addresses = FileAddr(segment.address()).span(segment.size());
    Segment {
        addresses,
        file_offset,
        file_size,
        executable: segment.permissions().executable(),
        writable: segment.permissions().writable(),
    }
}

fn read_symbols(elf: &Elf) -> Vec<Symbol> {
    let all = elf.symbols().chain(elf.dynamic_symbols());
    all.filter(|symbol| {
        symbol.section_index().is_some() && !matches!(symbol.kind(), SymbolKind::Tls | SymbolKind::Section)
    })
    .filter_map(|symbol| {
        Some(Symbol {
            name: symbol.name().ok().filter(|name| !name.is_empty())?.to_owned(),
            address: FileAddr(symbol.address()),
            size: symbol.size(),
            is_function: symbol.kind() == SymbolKind::Text,
            is_hidden: symbol.scope() != object::SymbolScope::Dynamic,
        })
    })
    .collect()
}
