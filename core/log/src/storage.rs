//! Writing files so that a reader, or a run after SIGKILL, sees either the whole of one or nothing.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Starts the name of everything that is still being written. Readers skip such names.
pub const UNFINISHED: &str = ".unfinished-";

/// A short name that stands for the contents.
pub fn content_name(contents: &[u8]) -> String {
    blake3::hash(contents).to_hex()[..16].to_owned()
}

/// Replaces whatever has the name, so it is only for names that are retake's own.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file =
        tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Writes to a path that the user has named. A link is followed, and a pipe or a device is written to as it is.
pub fn write_output(path: &Path, contents: &[u8]) -> io::Result<()> {
    match path.canonicalize() {
        Ok(real) if real.is_file() => write_atomically(&real, contents),
        _ if path.symlink_metadata().is_ok() => std::fs::write(path, contents),
        _ => write_atomically(path, contents),
    }
}
