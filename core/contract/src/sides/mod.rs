//! Which of a program's functions are the library's, and which are its callers': tests, frameworks, examples and tools.

mod declared;
mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use declared::Visible;
use files::{Linked, SourceFile};
pub use files::{common_folder, is_named_by};
use retake_log::Entry;
use retake_program::{DebugInfo, FileAddr, Function, Module, Unit, bare_name, code, is_called};

/// Whose code a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// It is what is tested.
    Library,
    /// It uses the library.
    Caller,
}

/// What the user says about sides.
#[derive(Clone, Debug, Default)]
pub struct SideRules {
    /// Patterns for the files and folders of each side.
    pub library: Vec<String>,
    /// See `library`.
    pub callers: Vec<String>,
    /// Functions that are to be fuzzed, and so are the library's with all that they call.
    pub named: Vec<String>,
}

/// What is known of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// Whose it is.
    pub side: Side,
    /// Whether the library offers it to callers. A test can reach others by including a source file.
    pub is_offered: bool,
    /// Whether the callers' files, or a header that they include, name it.
    pub is_declared: bool,
}

/// The sides of one program.
pub struct Sides {
    /// For each module, in the order of its functions. One from a system header, such as a template of C++, serves
    /// either side, and has none.
    pub functions: Vec<Vec<Option<Standing>>>,
    /// The library's source files.
    pub library_files: BTreeSet<PathBuf>,
}

fn source_of<'a>(module: &'a Module, function: &'a Function) -> &'a Path {
    function.source.as_deref().unwrap_or(&module.path)
}

fn is_system_header(path: &Path) -> bool {
    path.starts_with("/usr/include")
        || path.starts_with("/usr/lib")
        || path.iter().any(|part| part == "c++" || part == "sysroot")
}

fn source_files(modules: &[(&Module, &DebugInfo)]) -> Vec<SourceFile> {
    let mut files = BTreeMap::<&Path, (Linked, bool)>::new();
    for &(module, debug) in modules {
        let unit_of_main = debug.functions.iter().find(|function| function.name == Entry::MAIN).map(|main| main.unit);
        let packed = module.packed_units(debug);
        for function in debug.functions.iter().filter(|function| !is_system_header(source_of(module, function))) {
            if function.is_cxx && function.source.is_none() {
                continue;
            }
            let path = source_of(module, function);
            let is_units_own = debug.units.get(function.unit).is_none_or(|unit| unit.path == path);
            let linked = match () {
                _ if unit_of_main.is_none() || packed.contains(&function.unit) => Linked::Packed,
                _ if is_units_own => Linked::Loose,
                _ => Linked::Included,
            };
            let known = files.entry(path).or_insert((linked, false));
            // A test framework's header may bring `main` into the file that includes it.
            let has_main = function.name == Entry::MAIN || (is_units_own && unit_of_main == Some(function.unit));
            *known = (known.0.max(linked), known.1 || has_main);
        }
    }
    files.into_iter().map(|(path, (linked, has_main))| SourceFile { path: path.into(), linked, has_main }).collect()
}

/// The names that the units with a caller's function in them can see.
fn declared_names(modules: &[(&Module, &DebugInfo)], has_callers: impl Fn(&Path) -> bool) -> Visible {
    let own_files = |unit: &'_ Unit| -> Vec<PathBuf> {
        unit.files.iter().filter(|file| !is_system_header(file)).cloned().collect()
    };
    let (mut callers, mut known) = (BTreeSet::new(), BTreeSet::new());
    for &(module, debug) in modules {
        let is_callers = |function: &&Function| {
            !is_system_header(source_of(module, function)) && has_callers(source_of(module, function))
        };
        let units: BTreeSet<_> = debug.functions.iter().filter(is_callers).map(|function| function.unit).collect();
        callers.extend(units.into_iter().filter_map(|unit| debug.units.get(unit)).flat_map(own_files));
        known.extend(debug.units.iter().flat_map(own_files));
    }
    Visible::from(callers.iter().map(PathBuf::as_path), &known.iter().map(PathBuf::as_path).collect())
}

/// `first`, and each function that is reached from those by `edges`, as far as `may_enter` allows.
fn closure(
    debug: &DebugInfo,
    first: Vec<usize>,
    edges: impl Fn(&Function) -> Vec<FileAddr>,
    may_enter: impl Fn(usize) -> bool,
) -> BTreeSet<usize> {
    let mut reached: BTreeSet<usize> = first.iter().copied().collect();
    let mut pending = first;
    while let Some(index) = pending.pop() {
        let next = edges(&debug.functions[index]).into_iter().filter_map(|address| debug.index_at(address));
        pending.extend(next.filter(|&other| may_enter(other) && reached.insert(other)));
    }
    reached
}

/// In a file that has both sides: `main`, the tests that it runs, and the callbacks that those pass.
fn callers_in_one_file(module: &Module, debug: &DebugInfo, is_undecided: impl Fn(usize) -> bool) -> BTreeSet<usize> {
    let is_test = |function: &Function| {
        function.name == Entry::MAIN || function.name.to_lowercase().split('_').any(|word| word.starts_with("test"))
    };
    let tests = (0..debug.functions.len()).filter(|&index| is_undecided(index) && is_test(&debug.functions[index]));
    closure(debug, tests.collect(), |function| code::mentions(module, function).collect(), &is_undecided)
}

impl Sides {
    /// `modules` are those that the user has built, each with its debug info.
    pub fn of(modules: &[(&Module, &DebugInfo)], rules: &SideRules) -> Self {
        let files = source_files(modules);
        let by_file: BTreeMap<_, _> = files.iter().map(|file| &*file.path).zip(files::divide(&files, rules)).collect();
        let mut library_files = BTreeSet::new();
        let declared = declared_names(modules, |path| by_file.get(path) != Some(&Some(Side::Library)));
        let mut standings = |&(module, debug): &(&Module, &DebugInfo)| {
            let functions = &debug.functions;
            let of_file =
                |index: usize| by_file.get(source_of(module, &functions[index])).copied().unwrap_or(Some(Side::Caller));
            let callers = callers_in_one_file(module, debug, |index| of_file(index).is_none());
            let side = |index: usize| {
                of_file(index).unwrap_or(if callers.contains(&index) { Side::Caller } else { Side::Library })
            };
            let is_named = |index: usize| rules.named.iter().any(|name| is_called(&functions[index].name, name));
            let named = (0..functions.len()).filter(|&index| is_named(index));
            let claimed = closure(
                debug,
                named.collect(),
                |function| code::callees(module, function).collect(),
                |index| side(index) == Side::Caller,
            );
            let is_hidden = |function: &Function| {
                function.entry().and_then(|entry| module.symbol_at(entry)).is_some_and(|symbol| symbol.is_hidden)
            };
            // A library that hides nothing, or everything, says nothing by it.
            let exports_some = (0..functions.len()).any(|index| {
                side(index) == Side::Library && functions[index].external && !is_hidden(&functions[index])
            });
            let standing = |(index, function): (usize, &Function)| {
                let side = if claimed.contains(&index) { Side::Library } else { side(index) };
                let source = source_of(module, function);
                let is_made_up = function.is_cxx && function.source.is_none();
                if (is_system_header(source) || is_made_up) && !is_named(index) {
                    return None;
                }
                let is_in_header = source.extension().is_some_and(|ending| ending.as_encoded_bytes().starts_with(b"h"));
                let is_visible = if function.external {
                    !(exports_some && is_hidden(function))
                } else {
                    is_in_header || of_file(index).is_none()
                };
                if side == Side::Library && !library_files.contains(source) {
                    library_files.insert(source.to_owned());
                }
                Some(Standing {
                    side,
                    is_offered: side == Side::Library && is_visible && !function.is_private,
                    is_declared: declared.has(bare_name(&function.name)),
                })
            };
            functions.iter().enumerate().map(standing).collect()
        };
        Self { functions: modules.iter().map(&mut standings).collect(), library_files }
    }
}
