//! A library call that is made to fail, named in a way that survives a rebuild.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One call that is made to fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// The function of the C library; or, for an error exit, the function that has it.
    pub call: String,
    /// In which way it does.
    pub how: Failure,
    /// The functions that lead there, innermost first.
    pub stack: Vec<String>,
    /// Which time that it is reached through them, from 1.
    pub occurrence: u32,
    /// A file and a line for people to read. Replay ignores it.
    #[serde(default)]
    pub at: String,
}

/// A way to fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Failure {
    /// It returns its error value, and sets `errno` to the error of this name.
    Errno(String),
    /// It reads or writes half of what it is asked to.
    Short,
    /// The library takes the function's error exit of this number, from 1.
    /// It takes an error exit of its own.
    Exit {
        /// The library that has the function.
        library: String,
        /// Which of the function's exits, in the order of their addresses.
        number: u32,
    },
}

/// `malloc fails with ENOMEM at xmalloc.c:9, in xmalloc < parse (time 2)`
impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.how {
            Failure::Errno(name) => write!(formatter, "{} fails with {name}", self.call)?,
            Failure::Short => write!(formatter, "{} does only half of its work", self.call)?,
            Failure::Exit { library, number } => {
                write!(formatter, "{} of {library} takes its error exit {number}", self.call)?
            }
        }
        if !self.at.is_empty() {
            write!(formatter, " at {}", self.at)?;
        }
        write!(formatter, ", in {}", self.stack.join(" < "))?;
        if self.occurrence > 1 { write!(formatter, " (time {})", self.occurrence) } else { Ok(()) }
    }
}
