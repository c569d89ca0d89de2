//! An edit as the log file holds it: a path, and what to do there.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Fault, ScalarType, ValuePath};

/// Any bytes, written as readable text: UTF-8 stays as it is, the rest is escaped as in `\x00`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);

impl TryFrom<String> for Bytes {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // stfu8 panics on an escape whose digits end inside a character.
        let escapes = text.split("\\\\").flat_map(|part| part.split('\\').skip(1));
        for escape in escapes {
            let length = match escape.chars().next() {
                Some('x') => 3,
                Some('u') => 7,
                _ => 0,
            };
            if escape.get(..length).is_none_or(|digits| !digits.is_ascii()) {
                return Err("an escape has too few hex digits".into());
            }
        }
        stfu8::decode_u8(&text).map(Self).map_err(|error| error.to_string())
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        stfu8::encode_u8_pretty(&bytes.0)
    }
}

/// The contents of a buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a string with well-formed escapes, or a list of numbers")]
pub enum Elements {
    Bytes(Bytes),
    Numbers(Vec<Json>),
}

impl Elements {
    pub fn new(element: &ScalarType, data: &[u8]) -> Self {
        if element.is_byte() {
            return Self::Bytes(Bytes(data.to_vec()));
        }
        Self::Numbers(data.chunks(element.bytes).map(|bytes| element.to_json(element.decode(bytes))).collect())
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.0.len(),
            Self::Numbers(numbers) => numbers.len(),
        }
    }

    /// `12 bytes` or `3 elements`.
    pub fn count(&self) -> String {
        let count = self.length();
        let unit = if matches!(self, Self::Bytes(_)) { "byte" } else { "element" };
        format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
    }

    /// The bytes in memory, or `None` if these are not elements of that type.
    pub fn encode(&self, element: &ScalarType) -> Option<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => element.is_byte().then(|| bytes.0.clone()),
            Self::Numbers(numbers) => numbers.iter().try_fold(Vec::new(), |mut data, json| {
                data.extend_from_slice(&element.encode(element.from_json(json)?)[..element.bytes]);
                Some(data)
            }),
        }
    }
}

impl fmt::Display for Elements {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(formatter, "\"{}\"", bytes.0.escape_ascii()),
            Self::Numbers(numbers) => {
                write!(formatter, "{{{}}}", numbers.iter().map(plain).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn plain(number: &Json) -> String {
    number.as_str().map_or_else(|| number.to_string(), str::to_owned)
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Change {
    /// Stores a number.
    Set(Json),
    /// Overwrites the first elements of an array or buffer where it lies.
    Fill(Elements),
    /// Gives a pointer or a flexible member a new heap block: exactly these elements, then so many zero elements.
    Replace {
        data: Elements,
        #[serde(default, skip_serializing_if = "is_zero")]
        zeros: u32,
    },
    /// Gives a pointer a new heap block of `to` elements that repeat its first `from`, then so many zero elements.
    Resize {
        from: u32,
        to: u32,
        #[serde(default, skip_serializing_if = "is_zero")]
        zeros: u32,
    },
    /// Makes a pointer equal to another plus a number of bytes, or NULL.
    Point(Option<Pointee>),
    /// Makes a library call fail.
    Fail(Fault),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pointee {
    pub into: ValuePath,
    pub bytes: u32,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Set(number) => formatter.write_str(&plain(number)),
            Self::Fill(data) | Self::Replace { data, .. } => data.fmt(formatter),
            Self::Resize { to, .. } => write!(formatter, "{to} element{}", if *to == 1 { "" } else { "s" }),
            Self::Point(Some(Pointee { into, bytes })) => write!(formatter, "(char *){into} + {bytes}"),
            Self::Fail(fault) => fault.fmt(formatter),
            Self::Point(None) => formatter.write_str("NULL"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub path: ValuePath,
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
    pub with: Vec<Edit>,
}

impl Edit {
    pub fn new(path: ValuePath, change: Change) -> Self {
        Self { path, change, was: None, breaks: None, with: Vec::new() }
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Change::Fail(fault) = &self.change { Some(fault) } else { None }
    }
}
