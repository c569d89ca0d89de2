//! An edit of the calls themselves: one more, one fewer, or other arguments for a later one.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::bytes::plain;
use crate::{Bytes, ValuePath};

/// Changes which public calls are made around the log's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallEdit {
    /// The function.
    pub call: String,
    /// What happens to its call.
    pub how: How,
    /// One for each parameter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Argument>,
}

/// What happens to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum How {
    /// It is inserted before the log's own call.
    Before,
    /// It is inserted after that.
    After,
    /// The test's next call of the function gets other arguments, or its second next, and so on.
    Change(u32),
    /// A call is left out.
    Skip {
        /// As for `Change`; 0 is the log's own call.
        ordinal: u32,
        /// What it seems to return.
        result: i64,
    },
}

/// What a call edit passes for one parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Argument {
    /// Whatever the test passes.
    Unchanged,
    /// A null pointer.
    Null,
    /// A number, as an edit would set it.
    Number(Json),
    /// A new heap block.
    Block {
        /// What it starts with.
        data: Bytes,
        /// How many zero bytes follow.
        zeros: u32,
    },
    /// This parameter of the log's own call.
    Same(ValuePath),
    /// What the log's own call has returned, for 0; else what the call edit of this number has.
    Result(u32),
}

impl How {
    /// Whether it makes a call that the test does not.
    pub fn inserts(self) -> bool {
        matches!(self, Self::Before | Self::After)
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const MOST_SHOWN: usize = 64;
        match self {
            Self::Unchanged => formatter.write_str("_"),
            Self::Null => formatter.write_str("NULL"),
            Self::Number(number) => formatter.write_str(&plain(number)),
            Self::Block { data, zeros } if data.0.is_empty() && *zeros > 1 => write!(formatter, "<{zeros} zero bytes>"),
            Self::Block { data: Bytes(data), .. } if data.len() > MOST_SHOWN => {
                write!(formatter, "\"{}\" [{} more]", data[..MOST_SHOWN].escape_ascii(), data.len() - MOST_SHOWN)
            }
            Self::Block { data, .. } => write!(formatter, "\"{}\"", data.0.escape_ascii()),
            Self::Same(path) => path.fmt(formatter),
            Self::Result(0) => formatter.write_str("<the call's result>"),
            Self::Result(number) => write!(formatter, "<the result of inserted call {number}>"),
        }
    }
}

/// `builder_add(b, 120) is called before the call`
impl fmt::Display for CallEdit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (call, arguments) =
            (&self.call, self.arguments.iter().map(Argument::to_string).collect::<Vec<_>>().join(", "));
        match self.how {
            How::Before => write!(formatter, "{call}({arguments}) is called first"),
            How::After => write!(formatter, "{call}({arguments}) is called afterwards"),
            How::Change(ordinal) => write!(formatter, "later call {ordinal} of {call} is {call}({arguments})"),
            How::Skip { ordinal: 0, .. } => write!(formatter, "the call of {call} is left out"),
            How::Skip { ordinal, .. } => write!(formatter, "later call {ordinal} of {call} is left out"),
        }
    }
}
