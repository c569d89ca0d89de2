//! The files that an exported program writes before it gives them to the library.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use retake_log::{Bytes, Log, Privacy, Stream};
use retake_process::call::transcript::{OpenFile, ToldCall};

use super::text::string_literal;

const MOST_BYTES: u64 = 1 << 20;

/// The files of one script.
#[derive(Clone, Default)]
pub struct Files {
    /// What the log's descriptors hold, for as long as a file that is opened may be one of them.
    pub edited_descriptors: HashMap<u32, Rc<[u8]>>,
    /// What the log puts in the files that the arguments of its call name.
    edited_arguments: HashMap<String, Rc<[u8]>>,
    /// By their paths from the working directory: those that the edited run has read, and those that strings name.
    read: BTreeMap<PathBuf, Rc<[u8]>>,
    named: BTreeMap<PathBuf, Rc<[u8]>>,
}

fn tidy(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl Files {
    /// `looked_up` are the paths that the edited run has used, in this working directory.
    pub fn new(log: &Log, looked_up: &BTreeSet<PathBuf>, folder: &Path, privacy: &Privacy) -> Self {
        let mut files = Self::default();
        for path in
            looked_up.iter().filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MOST_BYTES))
        {
            if let (Some(near), Ok(mut bytes)) = (privacy.seen_from(folder, path), std::fs::read(path)) {
                privacy.mask(&mut bytes);
                files.read.insert(tidy(&near), bytes.into());
            }
        }
        for edit in log.stream_edits() {
            let Stream::File { path, named_by } = &edit.stream else { continue };
            let contents: Rc<[u8]> = edit.data.0.as_slice().into();
            files.edited_arguments.extend(named_by.as_ref().map(|argument| (argument.to_string(), contents.clone())));
            files
                .read
                .extend(privacy.seen_from(folder, &privacy.absolute(path.path())).map(|near| (tidy(&near), contents)));
        }
        files
    }

    /// An expression for a `FILE *` like this one.
    pub fn open(&self, descriptor: u32, file: &OpenFile) -> String {
        match &**self.edited_descriptors.get(&descriptor).unwrap_or(&file.contents) {
            [] => "tmpfile()".into(),
            contents => format!("retake_stream({}, {}, {})", string_literal(contents), contents.len(), file.offset),
        }
    }

    /// What to pass in the place of a string, which may name a file.
    pub fn path_for(&mut self, text: &[u8], call: &ToldCall, parameter: &str) -> Vec<u8> {
        let Some(contents) = call.dump.files.get(text) else { return text.into() };
        let given = Bytes(text.into());
        let path = if given.path().is_absolute() {
            given.path().file_name().unwrap_or_default().into()
        } else {
            tidy(given.path())
        };
        let edited = self.edited_arguments.get(parameter).filter(|_| call.is_own);
        self.named.insert(path.clone(), edited.or(self.read.get(&path)).unwrap_or(contents).clone());
        Bytes::of(path).0
    }

    /// The statements that write the files which `body` may need, in a new folder.
    pub fn statements(&self, body: &str) -> String {
        let literal = |path: &Path| string_literal(path.as_os_str().as_encoded_bytes());
        let named = self.named.iter().filter(|(path, _)| body.contains(&literal(path)));
        let files: BTreeMap<_, _> = self.read.iter().chain(named).collect();
        let depth =
            files.keys().map(|path| path.components().filter(|part| *part == Component::ParentDir).count()).max();
        let mut text = depth.map(|depth| format!("    retake_enter_new_folder({depth});\n")).unwrap_or_default();
        for (path, contents) in files {
            _ = writeln!(
                text,
                "    retake_write({}, {}, {});",
                literal(path),
                string_literal(contents),
                contents.len()
            );
        }
        text
    }
}
