//! The output folder: the corpus, one confirmed finding for each bug, and what could not be confirmed.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use retake_log::storage::{UNFINISHED, content_name, write_atomically};
use retake_log::{Bytes, Log, Source, Stdin};
use tempfile::TempDir;

use crate::run::PROJECT_FILE;

const CORPUS: &str = "corpus";
const TARGETS: &str = "targets";
pub(super) const FINDINGS: &str = "findings";
pub(super) const UNCONFIRMED: &str = "unconfirmed";
/// A longer standard input is kept once for all logs of the corpus.
const MOST_STDIN_IN_CORPUS: usize = 256;
/// A finding's log is passed around on its own, so it holds more.
const MOST_STDIN_IN_FINDING: usize = 64 << 10;

/// Why a folder cannot be written to.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {path} as the output folder: {cause}; choose another with --out")]
pub struct FolderError {
    path: PathBuf,
    cause: io::Error,
}

/// The crashes that are no findings, and have not been replayed.
#[derive(Clone, Copy)]
pub enum Aside {
    /// It breaks a rule that the library takes for granted.
    Assumption,
    /// It was made by editing an internal function's call.
    Lead,
}

/// Where a run keeps what it finds. Several runs may share one.
pub struct OutputFolder {
    root: PathBuf,
    project: Option<PathBuf>,
    /// Every run that writes holds a shared lock on the findings, so whoever gets it alone may clear up.
    presence: OnceCell<Option<File>>,
    /// The findings that have crashed in this run.
    confirmed: RefCell<HashSet<PathBuf>>,
}

fn all_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// A folder's finished entries, in the order of their names.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = all_entries(folder).filter(|path| !name_starts(path, ".")).collect();
    paths.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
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

/// The way from one absolute folder to another.
fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| "..".as_ref());
    std::iter::once(".".as_ref()).chain(up).chain(to.iter().skip(shared)).collect()
}

impl OutputFolder {
    /// For a run in the project at `project`. Nothing is created until there is something to store, so a mistyped
    /// command leaves no folder behind.
    pub fn open(root: &Path, project: &Path) -> Result<Self, FolderError> {
        let folders = root.ancestors().map(|path| if path.as_os_str().is_empty() { Path::new(".") } else { path });
        let probe = tempfile::tempfile_in(folders.into_iter().find(|path| path.exists()).unwrap_or(root));
        probe.map_err(|cause| FolderError { path: root.into(), cause: cause.kind().into() })?;
        let folder = Self { project: Some(project.into()), ..Self::at(root) };
        folder.clear_leftovers();
        Ok(folder)
    }

    /// For reading.
    pub fn at(root: &Path) -> Self {
        Self { root: root.into(), project: None, presence: OnceCell::new(), confirmed: RefCell::default() }
    }

    /// Removes what killed runs have left half written, unless another run is at work.
    fn clear_leftovers(&self) {
        let Some(_alone) = File::open(self.root.join(FINDINGS)).ok().filter(|folder| folder.try_lock().is_ok()) else {
            return;
        };
        let parts = ["", CORPUS, Stdin::FOLDER].map(|name| self.root.join(name));
        let folders = parts
            .into_iter()
            .chain([FINDINGS, UNCONFIRMED, TARGETS].into_iter().flat_map(|name| self.entries_of(name)));
        for path in folders.flat_map(|folder| all_entries(&folder)).filter(|path| name_starts(path, UNFINISHED)) {
            _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
    }

    /// One of its parts, which is made if need be.
    pub(super) fn part(&self, name: &str) -> io::Result<PathBuf> {
        if self.presence.get().is_none() {
            std::fs::create_dir_all(self.root.join(FINDINGS))?;
            self.presence.get_or_init(|| {
                File::open(self.root.join(FINDINGS)).ok().filter(|folder| folder.lock_shared().is_ok())
            });
            if let Some(project) = &self.project {
                let way = way_between(&self.root.canonicalize()?, project);
                write_atomically(&self.root.join(PROJECT_FILE), &Bytes::of(way).0)?;
            }
        }
        let path = self.root.join(name);
        std::fs::create_dir_all(&path).map(|()| path)
    }

    pub(super) fn entries_of(&self, part: &str) -> Vec<PathBuf> {
        entries(&self.root.join(part))
    }

    pub(super) fn staging_folder(&self) -> io::Result<TempDir> {
        tempfile::Builder::new()
            .prefix(UNFINISHED)
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(self.part("")?)
    }

    /// The files of the corpus.
    pub fn corpus_paths(&self) -> Vec<PathBuf> {
        self.entries_of(CORPUS)
    }

    /// The folders of the findings.
    pub fn finding_paths(&self) -> Vec<PathBuf> {
        self.entries_of(FINDINGS)
    }

    fn stdin_file(&self, bytes: &[u8]) -> io::Result<(String, PathBuf)> {
        let name = format!("stdin-{}", content_name(bytes));
        let path = self.part(Stdin::FOLDER)?.join(&name);
        if !path.exists() {
            write_atomically(&path, bytes)?;
        }
        Ok((name, path))
    }

    /// How the logs of the corpus hold this standard input.
    pub fn share_stdin(&self, bytes: &[u8]) -> io::Result<Stdin> {
        if bytes.len() <= MOST_STDIN_IN_CORPUS {
            return Ok(Stdin::Bytes(Bytes(bytes.into())));
        }
        self.stdin_file(bytes).map(|(file, _)| Stdin::File { file })
    }

    /// Writes a log into a folder that must be whole by itself. A long standard input gets a second name there, and
    /// no second copy. Returns the log as it was written.
    pub(super) fn write_log_into(&self, folder: &Path, log: &Log) -> io::Result<Log> {
        let mut log = Log { source: Source::default(), ..log.clone() };
        if let Stdin::Bytes(Bytes(bytes)) = &log.start.stdin
            && bytes.len() > MOST_STDIN_IN_FINDING
        {
            let (file, shared) = self.stdin_file(bytes)?;
            std::fs::hard_link(shared, folder.join(&file)).or_else(|_| std::fs::write(folder.join(&file), bytes))?;
            log.start.stdin = Stdin::File { file };
        }
        std::fs::write(folder.join(Log::FILE_NAME), log.to_json()).map(|()| log)
    }

    /// Returns where it is.
    pub fn add_to_corpus(&self, log: &Log) -> io::Result<PathBuf> {
        let path = self.part(CORPUS)?.join(format!("{}.json", log.content_name()));
        if path.exists() { Ok(path) } else { write_atomically(&path, &log.to_json()).map(|()| path) }
    }

    /// Keeps the log of a crash that is no finding, under a name that is the same in every run. Returns where it is.
    pub fn add_aside(&self, kind: Aside, name: &str, log: &Log) -> io::Result<PathBuf> {
        let part = match kind {
            Aside::Assumption => "assumptions",
            Aside::Lead => "leads",
        };
        let path = self.part(part)?.join(format!("{}.json", content_name(name.as_bytes())));
        write_atomically(&path, &log.to_json()).map(|()| path)
    }

    /// Returns the target's folder. It keeps only so many logs of each outcome.
    pub fn add_to_target(&self, target: &str, outcome: &str, log: &Log) -> io::Result<PathBuf> {
        const MOST_LOGS: usize = 32;
        let name = target.rsplit('/').next().unwrap_or(target);
        let name = name.replace(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter), "-");
        let folder = self.part(&format!("{TARGETS}/{name}"))?;
        if entries(&folder).iter().filter(|path| name_starts(path, outcome)).count() < MOST_LOGS {
            write_atomically(&folder.join(format!("{outcome}-{}.json", log.content_name())), &log.to_json())?;
        }
        Ok(folder)
    }

    /// Keeps two runs that share the folder from each giving way to the other's finding. Some file systems cannot.
    pub(super) fn lock(&self) -> Option<File> {
        File::open(&self.root).ok().filter(|folder| folder.lock().is_ok())
    }

    pub(super) fn has_confirmed(&self, finding: &Path) -> bool {
        self.confirmed.borrow().contains(finding)
    }

    pub(super) fn note_confirmed(&self, finding: &Path) {
        self.confirmed.borrow_mut().insert(finding.into());
    }
}
