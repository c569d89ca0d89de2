//! Finds debug info that is kept in another file, in the places where gdb looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::module::Elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
}

/// A file left over from another build would give wrong types, so the build ids must agree.
fn read_matching(candidates: Vec<PathBuf>, id: Option<&[u8]>) -> Option<Vec<u8>> {
    let mut files = candidates.into_iter().filter(|path| path.is_file()).filter_map(|path| std::fs::read(path).ok());
    files.find(|data| {
        Elf::parse(&**data).is_ok_and(|elf| {
            elf.build_id().ok().flatten() == id
                && (elf.has_debug_symbols() || elf.section_by_name(".debug_str").is_some())
        })
    })
}

pub fn find(path: &Path, elf: &Elf) -> Option<Vec<u8>> {
    if elf.has_debug_symbols() {
        return None;
    }
    let id = elf.build_id().ok().flatten();
    let mut candidates: Vec<PathBuf> = id.and_then(by_build_id).into_iter().collect();
    if let Ok(Some((name, _checksum))) = elf.gnu_debuglink() {
        let name = OsStr::from_bytes(name);
        let path = path.canonicalize().ok()?;
        let folder = path.parent()?;
        let below_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?);
        candidates.extend([folder.join(name), folder.join(".debug").join(name), below_system.join(name)]);
    }
    read_matching(candidates, id)
}

/// The file into which `dwz` moves what several debug files have in common.
pub fn find_supplement(path: &Path, elf: &Elf) -> Option<Vec<u8>> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let named = path.parent()?.join(OsStr::from_bytes(name));
    read_matching([Some(named), by_build_id(id)].into_iter().flatten().collect(), Some(id))
}
