//! Where in a run a log's edits begin, and how far the run goes from there.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a call in a way that survives a rebuild.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallId {
    /// What is called.
    pub function: String,
    /// The function that calls it.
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

/// The point at which a log's edits are made.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a call with its function, caller, ordinal and process")]
pub enum Entry {
    /// A call of a function.
    Call(CallId),
    /// The start of a whole program. With no edits, the log is that of a plain run.
    Program {
        /// Which of the programs that the command starts, from 1.
        process: Vec<u32>,
    },
}

impl Default for Entry {
    fn default() -> Self {
        Self::Program { process: vec![1] }
    }
}

impl Entry {
    /// The function in which a program's own code begins.
    pub const MAIN: &str = "main";

    /// `None` for a whole program.
    pub fn call(&self) -> Option<&CallId> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }

    /// The function at whose entry the run is stopped.
    pub fn function(&self) -> &str {
        self.call().map_or(Self::MAIN, |call| &call.function)
    }

    /// The same point, in a command that starts only its program.
    pub fn in_first_program(mut self) -> Self {
        let (Self::Call(CallId { process, .. }) | Self::Program { process }) = &mut self;
        process.iter_mut().take(1).for_each(|program| *program = 1);
        self
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Call(call) => call.fmt(formatter),
            Self::Program { .. } => formatter.write_str("the whole program"),
        }
    }
}

/// How far a mutated call runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// To its return.
    #[default]
    Return,
    /// On through its caller, whatever that does.
    Exit,
    /// On through so many more public calls, as long as its caller behaves as a correct one.
    Calls(u32),
}

impl Until {
    pub(crate) fn is_return(&self) -> bool {
        *self == Self::Return
    }
}
