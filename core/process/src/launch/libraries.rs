//! Finds the user's shared libraries that a program needs, without running anything.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use retake_program::Module;

/// Looks where the loader would before it tries the system's folders: the run path and `LD_LIBRARY_PATH`.
pub fn libraries_of(program: &Module) -> Vec<Module> {
    let mut found: Vec<Module> = Vec::new();
    let mut wanted = needs(program, &[]);
    while let Some(path) = wanted.pop() {
        if !found.iter().any(|module| module.path == path)
            && let Some(module) = Module::open(&path).ok().filter(|module| !module.is_installed())
        {
            wanted.extend(needs(&module, &[]));
            found.push(module);
        }
    }
    found
}

/// One that the program needs from the system's folders.
pub fn installed_library(program: &Module, wanted: &str) -> Option<Module> {
    const FOLDERS: [&str; 5] =
        ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    needs(program, &FOLDERS).iter().filter_map(|path| Module::open(path).ok()).find(|module| module.is_library(wanted))
}

fn needs(module: &Module, further: &[&str]) -> Vec<PathBuf> {
    const NEEDED: u64 = 1;
    const RUN_PATHS: [u64; 2] = [15, 29];
    let (Some((_, table)), Some((_, names))) = (module.section(".dynamic"), module.section(".dynstr")) else {
        return Vec::new();
    };
    let words: Vec<_> = table.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let texts = |tags: &[u64]| -> Vec<&OsStr> {
        let offsets =
            words.as_chunks().0.iter().filter(|[tag, _]| tags.contains(tag)).map(|&[_, offset]| offset as usize);
        offsets
            .filter_map(|offset| names.get(offset..)?.split(|&byte| byte == 0).next())
            .map(OsStr::from_bytes)
            .collect()
    };
    let origin = module.path.canonicalize().ok().and_then(|path| path.parent().map(Path::to_owned)).unwrap_or_default();
    let search = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::iter::once(&*search).chain(texts(&RUN_PATHS)).flat_map(std::env::split_paths).map(|folder| {
        let below = folder.strip_prefix("$ORIGIN").or_else(|_| folder.strip_prefix("${ORIGIN}"));
        below.map_or(folder.clone(), |below| origin.join(below))
    });
    let folders: Vec<_> = folders.chain(further.iter().map(PathBuf::from)).collect();
    texts(&[NEEDED])
        .into_iter()
        .filter_map(|name| folders.iter().find_map(|folder| folder.join(name).canonicalize().ok()))
        .collect()
}
