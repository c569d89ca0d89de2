//! Finds the project that a log is about, on this machine and in this checkout.

use std::path::{Path, PathBuf};

use retake_log::{Bytes, Log, Start};
use retake_process::launch::find_program;

use crate::Error;

/// In an output folder, it holds the way from there to the project's root.
pub const PROJECT_FILE: &str = ".project";

/// The root of the checkout that a folder is in, or else that folder itself.
pub fn project_root(folder: &Path) -> PathBuf {
    // A home folder that is kept in git is no project.
    let is_root = |above: &&Path| {
        above.join(".git").exists() && std::env::home_dir().as_deref() != Some(above) && above.parent().is_some()
    };
    folder.ancestors().find(is_root).unwrap_or(folder).into()
}

/// Where the output folder that the log lies in says that its project is.
fn root_beside(log: &Log) -> Option<PathBuf> {
    let path = std::path::absolute(log.source.0.as_ref()?).ok()?;
    let named = |folder: &Path| {
        folder
            .join(Bytes(std::fs::read(folder.join(PROJECT_FILE)).ok()?.trim_ascii_end().into()).path())
            .canonicalize()
            .ok()
    };
    let folders = || path.ancestors().skip(1).take(4);
    folders().find_map(named).or_else(|| {
        let output = folders().find(|folder| folder.join("findings").is_dir())?;
        Some(project_root(output.canonicalize().ok()?.parent()?))
    })
}

/// The current checkout comes first, if it has the log's program or at least its source: then the log is about this
/// copy of the project, built or not.
fn root_for(log: &Log, here: &Path) -> PathBuf {
    let checkout = project_root(here);
    let candidates = [Some(here.to_owned()), Some(checkout.clone()), root_beside(log)];
    let program = log.witness.program.iter().map(|program| program.path().to_owned());
    // A path that leaves the root can lead to the same file from many folders.
    let is_inside = |path: &PathBuf| path.is_relative() && !path.starts_with("..");
    let signs: Vec<_> = program.chain(log.witness.test.iter().map(PathBuf::from)).filter(is_inside).collect();
    let has_project = |root: &PathBuf| match &signs[..] {
        [] => root.join(log.start.folder.path()).is_dir(),
        signs => signs.iter().any(|sign| root.join(sign).exists()),
    };
    // Outside a checkout, runs from a folder and from one above it may share an output folder.
    let above = here.ancestors().filter(|_| !signs.is_empty()).map(PathBuf::from);
    candidates.into_iter().flatten().chain(above).find(has_project).unwrap_or(checkout)
}

/// Format version 1 has absolute paths. Its project's root was the part of the old folder that `here` stands for.
fn moved_to(start: &Start, here: &Path) -> Start {
    let old = start.folder.path().to_owned();
    let is_root = |root: &&Path| old.strip_prefix(root).is_ok_and(|below| here.join(below).is_dir());
    let root = old.ancestors().filter(|root| root.parent().is_some()).filter(is_root).last().unwrap_or(&old);
    let mut start = start.clone();
    for text in start.command.iter_mut().chain([&mut start.folder]) {
        if let Ok(below) = text.path().strip_prefix(root) {
            *text = Bytes::of(here.join(below).components().as_path());
        }
    }
    start
}

/// Whether a start that has been moved finds something of its own there.
fn has_program(moved: &Start, old: &Start) -> bool {
    let name = moved.command[0].path();
    if name.components().count() > 1 {
        return moved.folder.path().join(name).is_file();
    }
    // A runner such as make is anywhere, so the folder must have the same files to run.
    let mut names = std::fs::read_dir(old.folder.path()).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_script = |name: &std::ffi::OsString| {
        ["Makefile", "CTestTestfile.cmake", "build.ninja"].iter().any(|known| name == known)
    };
    names.any(|name| is_script(&name) && moved.folder.path().join(name).exists())
}

/// The log as it runs here, and the root of its project. `program` takes the place of its own.
pub fn located(log: &Log, program: Option<&Path>) -> Result<(Log, PathBuf), Error> {
    let here = std::env::current_dir().map_err(retake_process::Error::from)?;
    let is_version_1 = log.start.folder.path().is_absolute();
    let mut root = root_for(log, &here);
    let mut log = log.revealed(&root, |name| std::env::var_os(name))?;
    if is_version_1 {
        let moved = moved_to(&log.start, &here);
        if !log.start.folder.path().is_dir() || has_program(&moved, &log.start) {
            log.start = moved;
        }
        root = project_root(log.start.folder.path());
    }
    // A test runner may have made the folder, which a fresh build then lacks.
    let folder = log.start.folder.path();
    if folder.starts_with(&root) && log.witness.program.as_ref().is_some_and(|own| root.join(own.path()).is_file()) {
        _ = std::fs::create_dir_all(folder);
    }
    if !log.start.folder.path().is_dir() {
        return Err(Error::NoFolder(log.start.folder.path().into()));
    }
    if let Some(program) = program {
        // Where a file of that name is at hand, it is meant, and not a namesake on the PATH.
        let program = if program.is_file() { here.join(program) } else { program.to_owned() };
        log.start.command[0] = Bytes::of(find_program(program.as_os_str(), &here)?);
    }
    Ok((log, root))
}
