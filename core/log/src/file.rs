//! The log: how to start the program, which call to stop at, and which edits to apply there.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Bytes, Change, Edit, Elements, Fault, ValuePath};

pub const FORMAT_VERSION: u64 = 1;
pub const MAX_LOG_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub version: u64,
    pub start: Start,
    pub call: CallId,
    /// The function's declaration when the log was made, for people to read.
    #[serde(default)]
    pub signature: String,
    /// The parameters' names in order, which lets a log survive their renaming.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// The time after which the call counts as hung.
    pub timeout_ms: u64,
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
    pub edits: Vec<Edit>,
}

/// How far a mutated call runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    #[default]
    Return,
    Exit,
}

impl Until {
    fn is_return(&self) -> bool {
        *self == Self::Return
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub command: Vec<Bytes>,
    /// The working directory.
    pub folder: Bytes,
    /// Only variables that the user named. The rest are inherited from whoever replays.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, Bytes>,
    /// The standard input that the program read.
    #[serde(default)]
    pub stdin: Bytes,
    /// Set where the program's input is what is edited: the name of the file that `@@` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_name: Option<String>,
}

/// Names a call in a way that survives a rebuild.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallId {
    pub function: String,
    pub caller: String,
    /// Which of the caller's calls of the function, from 1.
    pub ordinal: u64,
    /// Which of the programs that have the function, from 1, then which child at each fork.
    pub process: Vec<u32>,
}

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "call {} of {} from {}", self.ordinal, self.function, self.caller)?;
        if self.process != [1] {
            let steps: Vec<_> = self.process.iter().map(u32::to_string).collect();
            write!(formatter, " in process {}", steps.join("."))?;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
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
        Self::parse(&std::fs::read(&path).map_err(unreadable)?, &path)
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, LogError> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let invalid = |cause: String| LogError::Invalid { path: path.into(), cause };
        let explain = |error: serde_json::Error| {
            if error.is_eof() { LogError::CutShort(path.into()) } else { invalid(error.to_string()) }
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Header { version } = serde_json::from_slice(bytes).map_err(explain)?;
        if version > FORMAT_VERSION {
            return Err(LogError::TooNew { path: path.into(), version });
        }
        let log: Self = serde_json::from_slice(bytes).map_err(explain)?;
        match () {
            () if version == 0 => Err(invalid("versions start at 1".into())),
            () if log.start.command.is_empty() => Err(invalid("its command is empty".into())),
            () if log.call.ordinal == 0 => Err(invalid("calls are counted from 1".into())),
            () if log
                .start
                .input_name
                .as_ref()
                .is_some_and(|name| Path::new(name).file_name() != Some(name.as_ref())) =>
            {
                Err(invalid("its input_name is no plain file name".into()))
            }
            () if log.timeout_ms == 0 => Err(invalid("its timeout is 0".into())),
            () => Ok(log),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec_pretty(self).expect("a log has only string keys");
        json.push(b'\n');
        json
    }

    /// A name that two logs share only if they make the same call with the same edits.
    pub fn content_name(&self) -> String {
        let identity = serde_json::to_vec(&(&self.call, &self.edits)).expect("a log has only string keys");
        crate::storage::content_name(&identity)
    }

    /// Every edit, each followed by those that go with it.
    pub fn all_edits(&self) -> Vec<&Edit> {
        fn flatten(edit: &Edit) -> Vec<&Edit> {
            std::iter::once(edit).chain(edit.with.iter().flat_map(flatten)).collect()
        }
        self.edits.iter().flat_map(flatten).collect()
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.edits.iter().filter_map(Edit::fault)
    }

    /// The bytes that the program gets as input, if that is what is edited.
    pub fn input(&self) -> Option<&[u8]> {
        let bytes = self.edits.iter().find_map(|edit| match &edit.change {
            Change::Replace { data: Elements::Bytes(bytes), .. } if edit.path == ValuePath::input() => {
                Some(&bytes.0[..])
            }
            _ => None,
        });
        self.start.input_name.as_ref().map(|_| bytes.unwrap_or_default())
    }

    pub fn broken_contracts(&self) -> Vec<String> {
        self.all_edits().into_iter().filter_map(|edit| edit.breaks.clone()).collect()
    }
}
