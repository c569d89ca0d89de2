//! An edit as the log file holds it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::bytes::plain;
use crate::{Argument, Bytes, CallEdit, Elements, Fault, ValuePath};

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// What an edit does to a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Change {
    /// Stores a number.
    Set(Json),
    /// Overwrites the first elements of an array or buffer where it lies.
    Fill(Elements),
    /// Gives a pointer or a flexible member a new heap block: exactly these elements, then so many zero elements.
    Replace {
        /// What it starts with.
        data: Elements,
        /// How many zero elements follow.
        #[serde(default, skip_serializing_if = "is_zero")]
        zeros: u32,
    },
    /// Gives a pointer a new heap block of `to` elements that repeat its first `from`, then so many zero elements.
    Resize {
        /// How many of the old elements are repeated.
        from: u32,
        /// How many that gives.
        to: u32,
        /// How many zero elements follow.
        #[serde(default, skip_serializing_if = "is_zero")]
        zeros: u32,
    },
    /// Makes a pointer equal to another plus a number of bytes, or NULL.
    Point(Option<Pointee>),
}

/// A place inside what another pointer leads to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pointee {
    /// That pointer.
    pub into: ValuePath,
    /// How far inside.
    pub bytes: u32,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Set(number) => formatter.write_str(&plain(number)),
            Self::Fill(data) | Self::Replace { data, .. } => data.fmt(formatter),
            Self::Resize { to, .. } => write!(formatter, "{to} element{}", if *to == 1 { "" } else { "s" }),
            Self::Point(Some(Pointee { into, bytes })) => write!(formatter, "(char *){into} + {bytes}"),

            Self::Point(None) => formatter.write_str("NULL"),
        }
    }
}

/// An edit of one value that a call is passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValueEdit {
    /// Which value.
    pub path: ValuePath,
    /// What happens to it.
    #[serde(flatten)]
    pub change: Change,
    /// The value in the real call, for people to read. Replay ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// The contract that this edit breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breaks: Option<String>,
    /// What must change with it to keep a contract, such as a buffer's length.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<ValueEdit>,
}

impl ValueEdit {
    /// One that says nothing of the old value, and keeps no contract.
    pub fn new(path: ValuePath, change: Change) -> Self {
        Self { path, change, was: None, breaks: None, with: Vec::new() }
    }

    /// Itself, and then those that go with it.
    pub fn flattened(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.with.iter().flat_map(Self::flattened)).collect()
    }
}

/// Bytes that a call reads from somewhere else than its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// The program's standard input, or the file at `@@`.
    Input,
    /// A file that the call opens.
    File {
        /// Its path, from the project's root.
        path: Bytes,
        /// The argument that names it, if one does. That then counts, since a temporary file has a new name each time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        named_by: Option<ValuePath>,
    },
    /// A file that is open under this number, from where it has been read to.
    Descriptor(u32),
    /// All of such a file, as a mapping shows it.
    Mapping(u32),
    /// What a function of the caller's delivers when the library asks it for data.
    Callback {
        /// Its name.
        function: String,
        /// What it returns.
        returns: Returns,
    },
}

/// What a read callback returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Returns {
    /// How many bytes it has delivered.
    Bytes,
    /// How many items, as `fread` does.
    Items,
    /// Always this, or nothing.
    Fixed(i64),
}

impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Input => formatter.write_str("<input>"),
            Self::File { path, .. } => write!(formatter, "<file {}>", path.path().display()),
            Self::Descriptor(number) | Self::Mapping(number) => write!(formatter, "<descriptor {number}>"),
            Self::Callback { function, .. } => write!(formatter, "<callback {function}>"),
        }
    }
}

/// Gives a stream other contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamEdit {
    /// Which one.
    pub stream: Stream,
    /// All that it holds.
    pub data: Bytes,
}

/// One change to a run. Every strategy proposes these, and nothing else.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Edit {
    /// Changes an argument, or something that it leads to.
    Value(ValueEdit),
    /// Changes what the call reads.
    Stream(StreamEdit),
    /// Changes the calls around it.
    Call(CallEdit),
    /// Makes a call that it makes fail.
    Fault {
        /// Which call, and how.
        fail: Fault,
    },
}

// An untagged enum would only say that nothing fits. Each kind has a key of its own, so its own error can be given.
impl<'de> Deserialize<'de> for Edit {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = serde_json::Map::deserialize(deserializer)?;
        let edit = if object.contains_key("stream") {
            serde_json::from_value(object.into()).map(Self::Stream)
        } else if object.contains_key("call") {
            serde_json::from_value(object.into()).map(Self::Call)
        } else if object.len() == 1
            && let Some(fault) = object.remove("fail")
        {
            serde_json::from_value(fault).map(|fail| Self::Fault { fail })
        } else {
            serde_json::from_value(object.into()).map(Self::Value)
        };
        edit.map_err(serde::de::Error::custom)
    }
}

impl Edit {
    /// `Some` if it changes a value.
    pub fn value(&self) -> Option<&ValueEdit> {
        if let Self::Value(edit) = self { Some(edit) } else { None }
    }

    /// `Some` if it makes a call fail.
    pub fn fault(&self) -> Option<&Fault> {
        if let Self::Fault { fail } = self { Some(fail) } else { None }
    }

    /// `Some` if it changes the calls.
    pub fn call(&self) -> Option<&CallEdit> {
        if let Self::Call(edit) = self { Some(edit) } else { None }
    }

    /// `Some` if it changes a stream.
    pub fn stream(&self) -> Option<&StreamEdit> {
        if let Self::Stream(edit) = self { Some(edit) } else { None }
    }

    /// Each run of bytes that it holds.
    pub(crate) fn bytes_mut(&mut self) -> Vec<&mut Bytes> {
        match self {
            Self::Value(ValueEdit {
                change: Change::Fill(Elements::Bytes(data)) | Change::Replace { data: Elements::Bytes(data), .. },
                ..
            })
            | Self::Stream(StreamEdit { data, .. }) => vec![data],
            Self::Call(edit) => edit
                .arguments
                .iter_mut()
                .filter_map(|argument| if let Argument::Block { data, .. } = argument { Some(data) } else { None })
                .collect(),
            _ => Vec::new(),
        }
    }
}
