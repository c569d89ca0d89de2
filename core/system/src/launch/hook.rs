//! The user's C code that runs after the edits, to repair what they have broken.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use crate::remote::{AddressSpace, Link};
use crate::{Error, Result};

/// A hook's pointer of this name, followed by that of a function of the program, is set to that function.
pub const IMPORT_PREFIX: &str = "retake_import_";

/// Writes the shared library to `path`. Every finding's replay needs it, so each source is compiled once.
pub fn compile(function: &str, source: &str, folder: &Path, path: &Path) -> Result<()> {
    static COMPILED: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().expect("compiling does not panic");
    if let Some(library) = compiled.get(source) {
        return Ok(std::fs::write(path, library)?);
    }
    let file = path.with_extension("c");
    std::fs::write(&file, format!("#line 1 \"the hook of {function}\"\n{source}"))?;
    let compiler = ["cc", "gcc", "clang"].into_iter().find(|name| which::which(name).is_ok()).unwrap_or("cc");
    let mut command = Command::new(compiler);
    command
        .args(["-shared", "-fPIC", "-g", "-O1", "-fno-optimize-sibling-calls", "-Wl,-z,defs", "-I."])
        .arg(&file)
        .arg("-o")
        .arg(path);
    let output = command
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::CannotStart { program: compiler.into(), cause })?;
    if !output.status.success() {
        return Err(Error::Hook {
            function: function.into(),
            problem: format!("does not build:\n{}", String::from_utf8_lossy(&output.stderr).trim_end()),
        });
    }
    compiled.insert(source.into(), std::fs::read(path)?);
    Ok(())
}

/// Fills in the hook's imports, and returns its address.
pub fn connect(link: &Link, space: &AddressSpace, function: &str, entry: u64) -> Result<u64> {
    let problem = |problem: String| Error::Hook { function: function.into(), problem };
    let name = format!("{function}_hook");
    let own = || space.modules.iter().filter(|loaded| loaded.is_agent);
    let (library, address) = own()
        .find_map(|loaded| Some((loaded, loaded.symbol(&name)?)))
        .ok_or_else(|| problem(format!("has no function `{name}`")))?;
    for symbol in library.module.symbols() {
        let Some(wanted) = symbol.name.strip_prefix(IMPORT_PREFIX) else { continue };
        let found = if wanted == function { Some(entry) } else { space.symbols(wanted).next() };
        let found = found.ok_or_else(|| problem(format!("imports `{wanted}`, which the program does not have")))?;
        link.write(library.placed(symbol.address), &found.to_le_bytes())?;
    }
    Ok(address)
}
