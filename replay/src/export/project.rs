//! How an exported program is built in the user's project: the headers that it includes, and the command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use retake_contract::{Side, Visible};
use retake_log::{Entry, Privacy};
use retake_process::call::Snapshot;
use retake_program::{LinkCommand, Unit};

/// What is known of the build of the log's program.
pub struct Project {
    /// Where the command runs.
    pub folder: PathBuf,
    link: Option<LinkCommand>,
    /// Each header that the test includes, as it spells that, with where it is and the names that it brings.
    headers: Vec<(String, PathBuf, Visible)>,
    /// The folders of all the headers that the test has seen.
    header_folders: BTreeSet<PathBuf>,
    /// The folders of the project's shared libraries, which a wrapper script or a variable may have named for the test.
    library_folders: BTreeSet<PathBuf>,
    /// The base names of the sources that hold only callers' code.
    callers: BTreeSet<String>,
    /// Whether `main` is in one file with the library.
    pub has_main_in_library: bool,
    is_cxx: bool,
    privacy: Privacy,
}

fn base_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Project {
    pub fn of(snapshot: &Snapshot, test: Option<&Unit>, is_cxx: bool) -> Self {
        let program = &snapshot.space.modules[0];
        let link = program.module.link_command();
        let (mut callers, mut has_main_in_library) = (BTreeSet::new(), false);
        if let Some(debug) = program.module.user_debug_info() {
            let is_librarys = |function: &&retake_program::Function| {
                function
                    .entry()
                    .is_some_and(|entry| snapshot.sides.side_at(program.placed(entry)) == Some(Side::Library))
            };
            // Each unit that uses one gets a copy.
            let is_inline = |function: &retake_program::Function| {
                let unit = debug.units.get(function.unit).map(|unit| base_name(&unit.path));
                function.is_cxx && function.file() != unit.as_deref()
            };
            let library: BTreeSet<_> = debug
                .functions
                .iter()
                .filter(is_librarys)
                .filter(|function| function.external && !is_inline(function))
                .map(|function| function.unit)
                .collect();
            let others = debug.functions.iter().filter(|function| !library.contains(&function.unit));
            callers.extend(others.filter_map(|function| Some(base_name(&debug.units.get(function.unit)?.path))));
            has_main_in_library =
                debug.functions.iter().any(|function| function.name == Entry::MAIN && library.contains(&function.unit));
            library
                .iter()
                .filter_map(|&unit| debug.units.get(unit))
                .for_each(|unit| _ = callers.remove(&base_name(&unit.path)));
        }
        let privacy = snapshot.program.privacy.clone();
        let files = snapshot
            .space
            .described()
            .filter(|(loaded, _)| loaded.is_users())
            .flat_map(|(_, debug)| &debug.units)
            .flat_map(|unit| &unit.files);
        let known: BTreeSet<_> = files.map(PathBuf::as_path).filter(|file| !file.starts_with("/usr")).collect();
        let is_header = |path: &&Path| {
            path.extension()
                .is_some_and(|ending| ending == "h" || is_cxx && ["hh", "hpp", "hxx"].iter().any(|own| ending == *own))
        };
        let seen = test.map(|test| Visible::from([test.path.as_path()].into_iter(), &known)).unwrap_or_default();
        let headers = seen.includes.iter().filter(|(_, path)| is_header(&path.as_path()));
        Self {
            folder: link.as_ref().map_or(privacy.absolute("".as_ref()), |link| link.folder.clone()),
            headers: headers
                .map(|(spelling, path)| {
                    (spelling.clone(), path.clone(), Visible::from([path.as_path()].into_iter(), &known))
                })
                .collect(),
            header_folders: seen.search_folders,
            library_folders: snapshot.space.modules[1..]
                .iter()
                .filter(|loaded| loaded.is_users())
                .filter_map(|loaded| Some(loaded.module.path.parent()?.into()))
                .collect(),
            link,
            callers,
            has_main_in_library,
            is_cxx,
            privacy,
        }
    }

    pub fn source_name(&self) -> &'static str {
        if self.is_cxx { "test.cpp" } else { "test.c" }
    }

    /// The `#include` lines that declare all of these functions. `None` if the test has no such headers.
    pub fn includes_for(&self, functions: &[&str]) -> Option<String> {
        let mut chosen = BTreeSet::new();
        for function in functions {
            let declares = |index: &usize| self.headers[*index].2.has(function);
            if !chosen.iter().any(declares) {
                // A header of the test's own may include the library's, and so brings more names than that.
                let is_direct = |index: &usize| {
                    !self.headers[*index]
                        .1
                        .iter()
                        .any(|part| part.to_string_lossy().contains("test") || part.to_string_lossy().contains("check"))
                };
                let mut all = (0..self.headers.len()).filter(declares);
                chosen.insert(all.clone().find(is_direct).or(all.next())?);
            }
        }
        Some(chosen.into_iter().map(|index| format!("#include \"{}\"\n", self.headers[index].0)).collect())
    }

    /// From the folder of the command.
    pub fn path_to(&self, path: &Path) -> String {
        let near = self.privacy.seen_from(&self.folder, path).unwrap_or(path.into());
        let text = near.to_string_lossy();
        Some(text.trim_start_matches("./").trim_end_matches('/'))
            .filter(|text| !text.is_empty())
            .unwrap_or(".")
            .replace(['"', '\n', '\\'], "")
    }

    /// The words that build `source` into `output`, when it includes these source files. `None` if they are not known.
    pub fn command(&self, source: &str, output: &str, included: &BTreeSet<PathBuf>) -> Option<Vec<String>> {
        let is_left_out =
            |name: &String| self.callers.contains(name) || included.iter().any(|path| base_name(path) == *name);
        let mut given =
            self.link.as_ref()?.words.iter().filter(|(_, source)| !is_left_out(source)).map(|(word, _)| word);
        let mut words = vec![given.next()?.clone()];
        while let Some(word) = given.next() {
            match word.as_str() {
                "-o" | "-MF" | "-MT" | "-MQ" => _ = given.next(),
                word if self.is_cxx && word.starts_with("-std=") => words.push(word.into()),
                word if (word.starts_with("-W") && !word.starts_with("-Wl,") && !word.starts_with("-Wp,"))
                    || ["-M", "-o", "-std=", "-ansi", "-pedantic", "-w"]
                        .iter()
                        .any(|start| word.starts_with(start)) => {}
                word => words.push(if word.starts_with('/') && Path::new(word).is_file() {
                    self.path_to(word.as_ref())
                } else {
                    word.into()
                }),
            }
        }
        // A launcher such as ccache may stand before the compiler.
        let first_argument = words
            .iter()
            .position(|word| word.starts_with('-') || self.folder.join(word).is_file() && word != &words[0])
            .unwrap_or(words.len());
        let folders = self.header_folders.iter().map(|folder| format!("-I{}", self.path_to(folder)));
        let own = ["-g".into(), "-fsanitize=address".into(), "-I.".into()]
            .into_iter()
            .chain(folders.filter(|flag| flag != "-I."));
        // A C++ compiler would take the file for its own language.
        let is_foreign = !self.is_cxx && words[..first_argument].iter().any(|word| word.contains("++"));
        let source = if is_foreign { vec!["-xc", source, "-xnone"] } else { vec![source] };
        words.splice(first_argument..first_argument, own.chain(source.into_iter().map(String::from)));
        words.extend(self.library_folders.iter().map(|folder| format!("-Wl,-rpath,{}", self.path_to(folder))));
        words.extend(["-o".into(), output.into()]);
        Some(words)
    }
}
