//! The log: how to start a program, and which edits to make as it runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::storage::content_name;
use crate::{Bytes, CallEdit, Check, Edit, Entry, Fault, How, Stream, StreamEdit, Until, ValueEdit, Witness, version1};

/// The version of the format that is written. Every earlier one is read.
pub const FORMAT_VERSION: u64 = 2;
const MAX_LOG_BYTES: u64 = 512 << 20;

/// How to start a program, and which edits to make as it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// How to start the program.
    pub start: Start,
    /// Where the edits begin.
    #[serde(default)]
    pub call: Entry,
    /// The function's declaration when the log was made, for people to read.
    #[serde(default)]
    pub signature: String,
    /// The parameters' names in order, which lets a log survive their renaming.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// The time after which the call counts as hung.
    pub timeout_ms: u64,
    /// How far the run goes.
    #[serde(default, skip_serializing_if = "Until::is_return")]
    pub until: Until,
    /// Whether only the library itself calls the function, so that its callers may never pass such arguments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub internal: bool,
    /// The C source of the hook that runs after the edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    /// For a leak: the functions that allocate the block, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leak: Vec<String>,
    /// What the run is examined for, beyond a crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// For a whole run with real system calls and no edits, the seed of the order in which its threads run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<u64>,
    /// The edits, in the order in which they are made.
    pub edits: Vec<Edit>,
    /// The assumption of the library's that the edits break, taken together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breaks: Option<String>,
    /// For a finding, why a correct caller can cause it. Replay ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub because: Option<String>,
    /// For a crash that takes several public calls, the last of those, for people to read. Replay ignores them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    /// What a replay must find unchanged to count.
    #[serde(default)]
    pub witness: Witness,
    /// Where it was read from.
    #[serde(skip)]
    pub source: Source,
}

/// The file that a log was read from, if any. It is no part of what the log says, so it never makes two differ.
#[derive(Clone, Debug, Default)]
pub struct Source(pub Option<PathBuf>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// How to start a program. Its texts may hold the marks of [`crate::Privacy`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The program and its arguments.
    pub command: Vec<Bytes>,
    /// The working directory, from the project's root.
    pub folder: Bytes,
    /// Variables that the user has named, and paths that a test runner has set. The rest are inherited.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, Bytes>,
    /// The standard input that the program read.
    #[serde(default)]
    pub stdin: Stdin,
    /// Set where the program's input is what is edited: the name of the file that `@@` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_name: Option<String>,
    /// The variables whose values the log holds only by their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub concealed: Vec<String>,
}

/// A program's standard input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a string with well-formed escapes, or the name of a file")]
pub enum Stdin {
    /// It is in the log.
    Bytes(Bytes),
    /// It is in a file that many logs share.
    File {
        /// The name of that file, beside the log or in the output folder's [`Stdin::FOLDER`].
        file: String,
    },
}

impl Stdin {
    /// The part of an output folder that holds the shared files.
    pub const FOLDER: &str = "stdin";
}

impl Default for Stdin {
    fn default() -> Self {
        Self::Bytes(Bytes::default())
    }
}

/// Why a log cannot be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum LogError {
    #[error("cannot read {path}: {cause}; name a log file or a finding's folder")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{0} is over {limit} MiB, or not a file, so it is no log", limit = MAX_LOG_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{0} is cut short; copy the whole log again")]
    CutShort(PathBuf),
    #[error("{path} is not a valid log: {cause}; undo the edit, or copy the log again")]
    Invalid { path: PathBuf, cause: String },
    #[error("{path} has format version {version}, and this retake reads up to {FORMAT_VERSION}; update retake")]
    TooNew { path: PathBuf, version: u64 },
    #[error("the log's standard input is in the file {0}, which is not beside it; copy that too")]
    NoStdin(String),
    #[error("the log needs the variable {0}, whose value it does not hold; set it")]
    VariableUnset(String),
}

fn is_plain_name(name: &str) -> bool {
    Path::new(name).file_name() == Some(name.as_ref())
}

impl Log {
    /// The log's name in a finding's folder.
    pub const FILE_NAME: &str = "log.json";

    /// Reads a log file, or the log in a finding's folder.
    pub fn read(path: &Path) -> Result<Self, LogError> {
        let path = if path.is_dir() { path.join(Self::FILE_NAME) } else { path.to_owned() };
        let unreadable = |cause| LogError::Unreadable { path: path.clone(), cause };
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.len() > MAX_LOG_BYTES || !metadata.is_file() {
            return Err(LogError::TooLarge(path));
        }
        let log = Self::parse(&std::fs::read(&path).map_err(unreadable)?, &path)?;
        Ok(Self { source: Source(Some(path)), ..log })
    }

    /// Reads a log of any version. `path` is for the messages.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, LogError> {
        let invalid = |cause: &str| LogError::Invalid { path: path.into(), cause: cause.into() };
        let explain = |error: serde_json::Error| {
            if error.is_eof() { LogError::CutShort(path.into()) } else { invalid(&error.to_string()) }
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut object: serde_json::Map<_, _> = serde_json::from_slice(bytes).map_err(explain)?;
        match object.remove("version").and_then(|version| version.as_u64()) {
            None | Some(0) => return Err(invalid("it needs a version, and those start at 1")),
            Some(1) => version1::migrate(&mut object),
            Some(FORMAT_VERSION) => {}
            Some(version) => return Err(LogError::TooNew { path: path.into(), version }),
        }
        let log: Self = serde_json::from_value(object.into()).map_err(explain)?;
        log.flaw().map_or(Ok(()), |flaw| Err(invalid(flaw)))?;
        Ok(log)
    }

    fn flaw(&self) -> Option<&'static str> {
        let rules = [
            (!self.start.command.is_empty(), "its command is empty"),
            (self.call.call().is_none_or(|call| call.ordinal > 0), "calls are counted from 1"),
            (self.start.input_name.as_deref().is_none_or(is_plain_name), "its input_name is no plain file name"),
            (
                !matches!(&self.start.stdin, Stdin::File { file } if !is_plain_name(file)),
                "its stdin is no plain file name",
            ),
            (self.timeout_ms > 0, "its timeout is 0"),
            (self.schedule.is_none() || self.edits.is_empty(), "a log with a schedule has no edits"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, flaw)| flaw)
    }

    /// The text of its file.
    pub fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct File<'a> {
            version: u64,
            #[serde(flatten)]
            log: &'a Log,
        }
        let file = File { version: FORMAT_VERSION, log: self };
        let mut json = serde_json::to_vec_pretty(&file).expect("a log has only string keys");
        json.push(b'\n');
        json
    }

    /// A name that two logs share only if they make the same call of the same program with the same edits.
    pub fn content_name(&self) -> String {
        let identity = (&self.witness.program, &self.call, self.until, &self.edits);
        content_name(&serde_json::to_vec(&identity).expect("a log has only string keys"))
    }

    /// The bytes of its standard input, wherever they are kept.
    pub fn stdin(&self) -> Result<Vec<u8>, LogError> {
        match &self.start.stdin {
            Stdin::Bytes(bytes) => Ok(bytes.0.clone()),
            Stdin::File { file } => {
                let path = std::path::absolute(self.source.0.as_deref().unwrap_or(Path::new("-"))).unwrap_or_default();
                let folders = path.ancestors().skip(1).take(3);
                let mut places = folders.flat_map(|folder| [folder.join(file), folder.join(Stdin::FOLDER).join(file)]);
                let found = places.find(|place| place.is_file()).and_then(|place| std::fs::read(place).ok());
                found.ok_or_else(|| LogError::NoStdin(file.clone()))
            }
        }
    }

    /// The same log with its standard input inside, for saving it elsewhere.
    pub fn self_contained(&self) -> Result<Self, LogError> {
        let mut log = self.clone();
        log.start.stdin = Stdin::Bytes(Bytes(self.stdin()?));
        Ok(log)
    }

    /// Every edit of a value, each followed by those that go with it.
    pub fn value_edits(&self) -> impl Iterator<Item = &ValueEdit> {
        self.edits.iter().filter_map(Edit::value).flat_map(ValueEdit::flattened)
    }

    /// The edits of the calls around its own.
    pub fn call_edits(&self) -> impl Iterator<Item = &CallEdit> {
        self.edits.iter().filter_map(Edit::call)
    }

    /// Whether its own call is left out.
    pub fn skips_own_call(&self) -> bool {
        self.call_edits().any(|edit| matches!(edit.how, How::Skip { ordinal: 0, .. }))
    }

    /// The edits of what it reads.
    pub fn stream_edits(&self) -> impl Iterator<Item = &StreamEdit> {
        self.edits.iter().filter_map(Edit::stream)
    }

    /// Whether it is about more public calls than its own.
    pub fn has_other_calls(&self) -> bool {
        self.until != Until::Return || self.call_edits().next().is_some()
    }

    /// The calls that are made to fail.
    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.edits.iter().filter_map(Edit::fault)
    }

    /// The bytes that the program gets as input, if that is what is edited.
    pub fn input(&self) -> Option<&[u8]> {
        let bytes = self.edits.iter().find_map(|edit| match edit {
            Edit::Stream(StreamEdit { stream: Stream::Input, data }) => Some(&data.0[..]),
            _ => None,
        });
        self.start.input_name.as_ref().map(|_| bytes.unwrap_or_default())
    }

    /// Each contract that an edit breaks, in words.
    pub fn broken_contracts(&self) -> Vec<String> {
        self.value_edits().filter_map(|edit| edit.breaks.clone()).chain(self.breaks.clone()).collect()
    }
}
