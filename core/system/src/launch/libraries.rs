//! Finds the user's shared libraries that a program needs, without running anything.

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
    let needs = module.needs();
    let origin = module.path.canonicalize().ok().and_then(|path| path.parent().map(Path::to_owned)).unwrap_or_default();
    let search = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&search).chain(needs.run_path).map(|folder| {
        let below = folder.strip_prefix("$ORIGIN").or_else(|_| folder.strip_prefix("${ORIGIN}"));
        below.map_or(folder.clone(), |below| origin.join(below))
    });
    let folders: Vec<_> = folders.chain(further.iter().map(PathBuf::from)).collect();
    needs
        .libraries
        .iter()
        .filter_map(|name| folders.iter().find_map(|folder| folder.join(name).canonicalize().ok()))
        .collect()
}
