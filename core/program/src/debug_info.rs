//! A module's DWARF: its functions, globals, types and lines.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{Reader as _, constants as dw};
use object::{Object, ObjectSection};

use crate::lines::{file_path, tidy};
use crate::module::Elf;
use crate::read_types::{Entry, EntryKey, Source, TypeReader, is_private, number};
use crate::{FileAddr, Function, LineTable, Parameter, Reader, Type, TypeId, Types};

/// A compilation unit.
pub struct Unit {
    /// The source file that was compiled into it.
    pub path: PathBuf,
    /// That file, and the headers that anything in it comes from.
    pub files: Vec<PathBuf>,
    /// For each struct and union that the unit names, whether it has the definition.
    pub records: HashMap<String, bool>,
    /// Where its entries are.
    pub header: gimli::UnitHeader<Reader>,
    pub(crate) supplement: bool,
}

/// A variable with a fixed address.
pub struct Global {
    /// As in the source.
    pub name: String,
    /// Where it is.
    pub address: FileAddr,
    /// Its type.
    pub ty: TypeId,
    /// An index into `DebugInfo::units`.
    pub unit: usize,
}

/// What is known of the source of an instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function that it is in.
    pub function: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// From 1.
    pub column: Option<u32>,
}

impl SourceFrame {
    /// `parse.c:12`
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?.rsplit('/').next()?, self.line?))
    }
}

/// What a module's DWARF says.
pub struct DebugInfo {
    /// Every type.
    pub types: Types,
    /// Every compilation unit.
    pub units: Vec<Unit>,
    /// Every function, also those that were only inlined.
    pub functions: Vec<Function>,
    /// Sorted by address.
    pub globals: Vec<Global>,
    /// The address of each is its offset in the module's thread-local data.
    pub thread_locals: Vec<Global>,
    /// The sections themselves.
    pub dwarf: Arc<gimli::Dwarf<Reader>>,
    /// Finds the source of an address.
    pub lines: addr2line::Context<Reader>,
    pub(crate) type_ids: HashMap<EntryKey, TypeId>,
    /// Every range of code, sorted, with the index of its function.
    code: Vec<(Range<FileAddr>, usize)>,
    line_table: OnceCell<LineTable>,
}

impl DebugInfo {
    pub(crate) fn read(elf: &Elf, supplement: Option<&[u8]>) -> gimli::Result<Self> {
        let mut dwarf = gimli::Dwarf::load(|id| load_section(elf, id))?;
        if let Some(elf) = supplement.and_then(|data| Elf::parse(data).ok()) {
            dwarf.load_sup(|id| load_section(&elf, id))?;
        }
        let mut reader = UnitReader::new();
        for (file, supplement) in [(Some(&dwarf), false), (dwarf.sup(), true)] {
            let Some(file) = file else { continue };
            let mut units = file.units();
            let mut type_units = file.type_units();
            while let Some(header) = units.next()?.map_or_else(|| type_units.next(), |header| Ok(Some(header)))? {
                let unit = file.unit(header)?;
                reader.read_unit(Source { unit: unit.unit_ref(file), supplement })?;
            }
        }
        let mut functions = join_instances(std::mem::take(&mut reader.entries));
        crate::cxx::settle(&mut reader.types.types, &reader.standard, &mut functions);
        Self::assemble(dwarf, functions, reader)
    }

    pub(crate) fn of_functions(functions: Vec<Function>) -> gimli::Result<Self> {
        let dwarf = gimli::Dwarf::load(|_| gimli::Result::Ok(Reader::new(Rc::from([]), gimli::LittleEndian)))?;
        Self::assemble(dwarf, functions, UnitReader::new())
    }

    fn assemble(dwarf: gimli::Dwarf<Reader>, functions: Vec<Function>, mut reader: UnitReader) -> gimli::Result<Self> {
        let ranges =
            functions.iter().enumerate().flat_map(|(index, f)| f.ranges.iter().map(move |r| (r.clone(), index)));
        let mut code: Vec<_> = ranges.collect();
        code.sort_by_key(|(range, _)| range.start);
        reader.globals.sort_by_key(|global| global.address);
        #[expect(clippy::arc_with_non_send_sync, reason = "addr2line shares the sections through an Arc")]
        let dwarf = Arc::new(dwarf);
        let lines = addr2line::Context::from_arc_dwarf(dwarf.clone())?;
        let TypeReader { types, ids: type_ids } = reader.types;
        Ok(Self {
            types,
            type_ids,
            units: reader.units,
            functions,
            globals: reader.globals,
            thread_locals: reader.thread_locals,
            dwarf,
            lines,
            code,
            line_table: OnceCell::new(),
        })
    }

    /// It is read when it is first asked for.
    pub fn line_table(&self) -> &LineTable {
        self.line_table.get_or_init(|| LineTable::read(self))
    }

    /// The index of the function that has the code at this address.
    pub fn index_at(&self, address: FileAddr) -> Option<usize> {
        let (range, index) = self.code[..self.code.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(*index)
    }

    /// The function that has the code at this address.
    pub fn function_at(&self, address: FileAddr) -> Option<&Function> {
        self.index_at(address).map(|index| &self.functions[index])
    }

    /// The global that covers an address.
    pub fn global_at(&self, address: FileAddr) -> Option<&Global> {
        let global = self.globals[..self.globals.partition_point(|global| global.address <= address)].last()?;
        (address - global.address < self.types.size(global.ty)?).then_some(global)
    }

    /// The source position of an instruction: innermost first, with one more frame for each inlined call.
    pub fn frames_at(&self, address: FileAddr) -> Vec<SourceFrame> {
        let Ok(mut frames) = self.lines.find_frames(address.0).skip_all_loads() else { return Vec::new() };
        std::iter::from_fn(|| frames.next().ok()?)
            .map(|frame| SourceFrame {
                function: frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned())),
                file: frame.location.as_ref().and_then(|place| place.file).map(str::to_owned),
                line: frame.location.as_ref().and_then(|place| place.line),
                column: frame.location.and_then(|place| place.column).filter(|&column| column > 0),
            })
            .collect()
    }
}

fn is_cxx(unit: &Entry) -> bool {
    use dw::{DW_LANG_C_plus_plus as CXX, DW_LANG_C_plus_plus_03 as CXX03, DW_LANG_C_plus_plus_11 as CXX11};
    let languages =
        [CXX, CXX03, CXX11, dw::DW_LANG_C_plus_plus_14, dw::DW_LANG_C_plus_plus_17, dw::DW_LANG_C_plus_plus_20];
    languages.iter().any(|language| number(unit, dw::DW_AT_language) == Some(language.0.into()))
}

fn load_section(elf: &Elf, id: gimli::SectionId) -> gimli::Result<Reader> {
    let data = elf.section_by_name(id.name()).and_then(|section| section.uncompressed_data().ok()).unwrap_or_default();
    Ok(Reader::new(Rc::from(&*data), gimli::LittleEndian))
}

/// A function's entry as it stands. One that was also inlined has its signature in one entry and its code in another.
struct FunctionEntry {
    key: EntryKey,
    origin: Option<EntryKey>,
    inlined: bool,
    function: Function,
}

struct UnitReader {
    types: TypeReader,
    units: Vec<Unit>,
    entries: Vec<FunctionEntry>,
    globals: Vec<Global>,
    thread_locals: Vec<Global>,
    declared_globals: HashMap<EntryKey, (String, TypeId)>,
    /// The current unit's files, by their numbers.
    paths: HashMap<u64, Option<Rc<Path>>>,
    /// In a unit of C++, the namespaces and classes around the current entry, each with its depth and its tag.
    scopes: Option<Vec<(isize, dw::DwTag, String)>>,
    /// The records of the namespace `std`.
    standard: Vec<TypeId>,
}

impl UnitReader {
    fn new() -> Self {
        Self {
            types: TypeReader::new(),
            units: Vec::new(),
            entries: Vec::new(),
            globals: Vec::new(),
            thread_locals: Vec::new(),
            declared_globals: HashMap::new(),
            paths: HashMap::new(),
            scopes: None,
            standard: Vec::new(),
        }
    }

    fn read_unit(&mut self, source: Source) -> gimli::Result<()> {
        let header = source.unit.header.clone();
        if let gimli::UnitType::Type { type_signature, type_offset } = header.type_() {
            self.types.alias(EntryKey::Signature(type_signature.0), source.key(type_offset));
        }
        let mut records = HashMap::new();
        let mut by_clang = false;
        let mut entries = source.unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            self.scopes.iter_mut().for_each(|scopes| scopes.retain(|(depth, ..)| *depth < entry.depth()));
            match entry.tag() {
                dw::DW_TAG_compile_unit => {
                    self.scopes = is_cxx(entry).then(Vec::new);
                    // clang links its sanitizers into the program, with their debug info if it has any.
                    if source
                        .name(entry)
                        .is_some_and(|name| name.contains("compiler-rt/") || name.contains("libsanitizer/"))
                    {
                        break;
                    }
                    by_clang = source.text(entry, dw::DW_AT_producer).is_some_and(|name| name.contains("clang"));
                }
                dw::DW_TAG_subprogram => self.read_function(source, entry, by_clang)?,
                dw::DW_TAG_variable => _ = self.read_global(source, entry),
                _ => {
                    if let Some(id) = self.types.read(source, entry)?
                        && let Type::Record(record) = &self.types.types.0[id.0 as usize]
                        && let Some(name) = &record.name
                    {
                        *records.entry(name.clone()).or_default() |= record.size.is_some();
                        let outermost = self.scopes.as_ref().and_then(|scopes| scopes.first());
                        self.standard.extend(outermost.filter(|(.., name)| name == "std").map(|_| id));
                    }
                    let is_scope =
                        matches!(entry.tag(), dw::DW_TAG_namespace | dw::DW_TAG_class_type | dw::DW_TAG_structure_type);
                    if let Some(scopes) = self.scopes.as_mut().filter(|_| is_scope) {
                        scopes.extend(source.name(entry).map(|name| (entry.depth(), entry.tag(), name)));
                    }
                }
            }
        }
        let names = [&source.unit.comp_dir, &source.unit.name].into_iter().flatten();
        let path = tidy(&names.filter_map(|part| Some(part.to_string_lossy().ok()?.into_owned())).collect::<PathBuf>());
        self.paths.clear();
        let file_count = source.unit.line_program.as_ref().map_or(0, |lines| lines.header().file_names().len() as u64);
        let files = (0..=file_count).filter_map(|file| file_path(source.unit, file)).collect();
        self.units.push(Unit { path, files, records, header, supplement: source.supplement });
        Ok(())
    }

    fn read_function(&mut self, source: Source, entry: &Entry, by_clang: bool) -> gimli::Result<()> {
        let mut ranges = Vec::new();
        let mut listed = source.unit.die_ranges(entry)?;
        while let Some(range) = listed.next()? {
            // The linker leaves address 0 for a function that it dropped.
            ranges.extend(
                (range.begin != 0 && range.begin < range.end).then_some(FileAddr(range.begin)..FileAddr(range.end)),
            );
        }
        let children = source.children(entry)?;
        let named: Vec<_> = children.iter().filter(|child| child.tag() == dw::DW_TAG_formal_parameter).collect();
        let parameters = named.iter().enumerate().map(|(index, child)| Parameter {
            name: source.name(child).unwrap_or_else(|| format!("arg{}", index + 1)),
            ty: self.types.type_of(source, child),
        });
        let scopes = self.scopes.iter().flatten().map(|(.., scope)| format!("{scope}::"));
        let name = source.name(entry).map(|name| scopes.chain([name]).collect());
        let function = Function {
            parameters: parameters.collect(),
            name: name.unwrap_or_default(),
            is_cxx: self.scopes.is_some(),
            has_result_address: false,
            is_private: is_private(entry, self.is_in_class()),
            ranges,
            result: self.types.type_of(source, entry),
            variadic: children.iter().any(|child| child.tag() == dw::DW_TAG_unspecified_parameters),
            prototyped: entry.has_attr(dw::DW_AT_prototyped) || self.scopes.is_some(),
            external: entry.has_attr(dw::DW_AT_external),
            source: number(entry, dw::DW_AT_decl_file).and_then(|file| {
                self.paths.entry(file).or_insert_with(|| file_path(source.unit, file).map(Rc::from)).clone()
            }),
            line: number(entry, dw::DW_AT_decl_line),
            unit: self.units.len(),
            entry_offset: entry.offset(),
            may_have_lost_parameters: by_clang && named.iter().any(|child| !child.has_attr(dw::DW_AT_location)),
        };
        let origin =
            [dw::DW_AT_abstract_origin, dw::DW_AT_specification].into_iter().find_map(|a| source.reference(entry, a));
        let inlined = entry.has_attr(dw::DW_AT_inline);
        self.entries.push(FunctionEntry { key: source.key(entry.offset()), origin, inlined, function });
        Ok(())
    }

    fn is_in_class(&self) -> bool {
        self.scopes.iter().flatten().last().is_some_and(|(_, tag, _)| *tag == dw::DW_TAG_class_type)
    }

    fn read_global(&mut self, source: Source, entry: &Entry) -> Option<()> {
        if entry.has_attr(dw::DW_AT_declaration) {
            let declared = (source.name(entry)?, self.types.type_of(source, entry));
            self.declared_globals.insert(source.key(entry.offset()), declared);
            return None;
        }
        let mut expression = entry.attr(dw::DW_AT_location)?.exprloc_value()?.0;
        let mut next = || gimli::Operation::parse(&mut expression, source.unit.encoding()).ok();
        let first = next()?;
        let is_thread_local =
            matches!(first, gimli::Operation::UnsignedConstant { .. }) && matches!(next()?, gimli::Operation::TLS);
        let address = match first {
            gimli::Operation::UnsignedConstant { value } if is_thread_local => value,
            gimli::Operation::Address { address } => address,
            gimli::Operation::AddressIndex { index } => source.unit.address(index).ok()?,
            _ => return None,
        };
        let address = FileAddr(address);
        let declared = source.reference(entry, dw::DW_AT_specification).and_then(|key| self.declared_globals.get(&key));
        let name = source.name(entry).or_else(|| Some(declared?.0.clone()))?;
        let ty = if entry.has_attr(dw::DW_AT_type) { self.types.type_of(source, entry) } else { declared?.1 };
        let list = if is_thread_local { &mut self.thread_locals } else { &mut self.globals };
        list.extend(expression.is_empty().then_some(Global { name, address, ty, unit: self.units.len() }));
        Some(())
    }
}

fn join_instances(entries: Vec<FunctionEntry>) -> Vec<Function> {
    let by_key: HashMap<EntryKey, &FunctionEntry> = entries.iter().map(|entry| (entry.key, entry)).collect();
    let mut with_code = std::collections::HashSet::new();
    let mut functions = Vec::new();
    for entry in entries.iter().filter(|entry| !entry.function.ranges.is_empty()) {
        let chain = std::iter::successors(Some(entry), |entry| by_key.get(&entry.origin?).copied());
        let chain: Vec<_> = chain.take(4).collect();
        let Some(named) = chain.iter().find(|entry| !entry.function.name.is_empty()) else { continue };
        // The declaration of a method has the name, and only its definition those of the parameters.
        let is_typed = |function: &&Function| function.parameters.first().is_some_and(|first| first.ty != TypeId::VOID);
        let definition = chain.iter().map(|entry| &entry.function).find(is_typed).filter(|own| own.is_cxx);
        let mut parameters = definition.unwrap_or(&named.function).parameters.clone();
        // gcc describes one constructor for all of its variants, with what only some of them are passed.
        parameters.retain(|own| !entry.function.is_cxx || !matches!(&*own.name, "__in_chrg" | "__vtt_parm"));
        with_code.insert(named.key);
        let code = &entry.function;
        let signature = &named.function;
        functions.push(Function {
            ranges: code.ranges.clone(),
            source: chain.iter().find_map(|entry| entry.function.source.clone()),
            parameters,
            unit: code.unit,
            entry_offset: code.entry_offset,
            may_have_lost_parameters: code.may_have_lost_parameters && !signature.external,
            ..signature.clone()
        });
    }
    let only_inlined = entries.iter().filter(|entry| entry.inlined && !with_code.contains(&entry.key));
    functions.extend(only_inlined.map(|entry| entry.function.clone()).filter(|function| !function.name.is_empty()));
    functions
}
