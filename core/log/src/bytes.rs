//! Bytes and buffers as a log writes them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::ScalarType;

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
    /// Bytes, written as text.
    Bytes(Bytes),
    /// Wider elements, each written as a number.
    Numbers(Vec<Json>),
}

impl Elements {
    /// From their bytes in memory.
    pub fn new(element: &ScalarType, data: &[u8]) -> Self {
        if element.is_byte() {
            return Self::Bytes(Bytes(data.to_vec()));
        }
        Self::Numbers(data.chunks(element.bytes).map(|bytes| element.to_json(element.decode(bytes))).collect())
    }

    /// How many there are.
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

pub(crate) fn plain(number: &Json) -> String {
    number.as_str().map_or_else(|| number.to_string(), str::to_owned)
}

impl Bytes {
    /// The bytes of a path or an argument.
    pub fn of(text: impl AsRef<std::ffi::OsStr>) -> Self {
        Self(text.as_ref().as_encoded_bytes().into())
    }

    /// The same bytes as a path.
    pub fn path(&self) -> &std::path::Path {
        std::path::Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&self.0))
    }
}
