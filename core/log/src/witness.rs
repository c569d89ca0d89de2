//! What a log keeps of its run, so that a replay can tell whether it still tests the same thing.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::storage::content_name;
use crate::{Bytes, ValuePath};

/// What a log keeps of its run. A log that was written by hand may have none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Witness {
    /// The program that made the call, from the project's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Bytes>,
    /// The source files of its `main` and of the call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub test: Vec<String>,
    /// A digest of the library's code and constants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    /// The values that the test passed, by which the call is found again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<ValuePath, Observed>,
    /// Set once the log has been seen to crash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash: Option<Needs>,
}

/// What a crash has needed. If one of these is gone, so that it runs clean, that shows nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    /// Those of the arguments that are not edited, and on which the crash depends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<ValuePath>,
    /// The names of the variables that the run read, and that were set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// The sanitizer that saw it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sanitizer: Option<Sanitizer>,
    /// The function in which it saw it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// A sanitizer, by its name after `-fsanitize=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sanitizer {
    /// AddressSanitizer
    Address,
    /// UndefinedBehaviorSanitizer
    Undefined,
}

impl fmt::Display for Sanitizer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Address => "AddressSanitizer",
            Self::Undefined => "UndefinedBehaviorSanitizer",
        })
    }
}

/// One value of a call, as the test passed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Observed {
    /// A buffer.
    Contents {
        /// How many bytes of it count.
        bytes: u32,
        /// A digest of them.
        digest: String,
    },
    /// A pointer, of which only this is the same from run to run.
    Pointer {
        /// Whether it is NULL.
        null: bool,
    },
    /// A number, as an edit would set it.
    Number(Json),
}

impl Observed {
    /// What a log keeps of a buffer.
    pub fn contents(bytes: &[u8]) -> Self {
        Self::Contents { bytes: bytes.len() as u32, digest: content_name(bytes) }
    }
}
