//! The output folder: the corpus, one verified finding for each bucket, and what could not be confirmed.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use retake_log::storage::{UNFINISHED, write_atomically};
use retake_log::{Log, LogError};

use crate::Crash;

const CORPUS: &str = "corpus";
pub(crate) const FINDINGS: &str = "findings";
pub(crate) const UNCONFIRMED: &str = "unconfirmed";
pub(crate) const REPORT: &str = "report.txt";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {path} as the output folder: {cause}; choose another with --out")]
pub struct FolderError {
    path: PathBuf,
    cause: io::Error,
}

pub struct OutputFolder {
    root: PathBuf,
    /// The findings that have crashed in this run.
    verified: RefCell<HashSet<PathBuf>>,
}

pub struct Finding {
    pub path: PathBuf,
    pub crash: Crash,
    pub log: Log,
}

/// A folder's finished entries, in the order of their names.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The logs that a path stands for: itself, the findings of an output folder, or the contents of one of its parts.
pub fn logs_in(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() || path.join(Log::FILE_NAME).exists() {
        return vec![path.to_owned()];
    }
    if path.join(FINDINGS).is_dir() {
        return entries(&path.join(FINDINGS)).into_iter().filter(|entry| entry.is_dir()).collect();
    }
    let is_log = |entry: &PathBuf| {
        entry.join(Log::FILE_NAME).exists() || entry.extension().is_some_and(|extension| extension == "json")
    };
    let logs: Vec<_> = entries(path).into_iter().filter(is_log).collect();
    // Reading a folder with no logs then gives the error that says so.
    if logs.is_empty() && !path.ends_with(FINDINGS) { vec![path.to_owned()] } else { logs }
}

impl Finding {
    pub fn read(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), crash: Self::stored_crash(path)?, log: Log::read(path).ok()? })
    }

    /// The report that is stored beside a log, if there is one.
    pub fn stored_crash(log: &Path) -> Option<Crash> {
        let folder = if log.is_dir() { log } else { log.parent().filter(|_| log.ends_with(Log::FILE_NAME))? };
        Crash::from_text(String::from_utf8_lossy(&std::fs::read(folder.join(REPORT)).ok()?).into_owned())
    }
}

impl OutputFolder {
    /// Nothing is created until there is something to store, so a mistyped command leaves no folder behind.
    pub fn open(root: &Path) -> Result<Self, FolderError> {
        let nearest = root
            .ancestors()
            .map(|path| if path.as_os_str().is_empty() { Path::new(".") } else { path })
            .find(|path| path.exists());
        let probe = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(nearest.unwrap_or(root));
        probe.map_err(|cause| FolderError { path: root.into(), cause: cause.kind().into() })?;
        Ok(Self::at(root))
    }

    /// For reading.
    pub fn at(root: &Path) -> Self {
        Self { root: root.into(), verified: RefCell::default() }
    }

    pub(crate) fn part(&self, name: &str) -> io::Result<PathBuf> {
        [FINDINGS, name].iter().try_for_each(|name| std::fs::create_dir_all(self.root.join(name)))?;
        Ok(self.root.join(name))
    }

    pub fn corpus(&self) -> impl Iterator<Item = (PathBuf, Result<Log, LogError>)> + use<> {
        entries(&self.root.join(CORPUS)).into_iter().map(|path| (path.clone(), Log::read(&path)))
    }

    pub fn finding_paths(&self) -> Vec<PathBuf> {
        entries(&self.root.join(FINDINGS))
    }

    pub fn add_to_corpus(&self, log: &Log) -> io::Result<PathBuf> {
        let path = self.part(CORPUS)?.join(format!("{}.json", log.content_name()));
        if path.exists() { Ok(path) } else { write_atomically(&path, &log.to_json()).map(|()| path) }
    }

    /// Returns the target's folder. It keeps only so many logs of each outcome.
    pub fn add_to_target(&self, target: &str, outcome: &str, log: &Log) -> io::Result<PathBuf> {
        const MOST_LOGS: usize = 32;
        let name: String = target
            .rsplit('/')
            .next()
            .unwrap_or(target)
            .replace(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter), "-");
        let folder = self.part(&format!("targets/{name}"))?;
        if entries(&folder)
            .iter()
            .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(outcome)))
            .count()
            < MOST_LOGS
        {
            write_atomically(&folder.join(format!("{outcome}-{}.json", log.content_name())), &log.to_json())?;
        }
        Ok(folder)
    }

    /// Keeps two runs that share the folder from each giving way to the other's finding. Some file systems cannot.
    pub(crate) fn lock(&self) -> Option<std::fs::File> {
        std::fs::File::open(&self.root).ok().filter(|folder| folder.lock().is_ok())
    }

    pub(crate) fn has_verified(&self, finding: &Path) -> bool {
        self.verified.borrow().contains(finding)
    }

    pub(crate) fn note_verified(&self, finding: &Path) {
        self.verified.borrow_mut().insert(finding.into());
    }
}
