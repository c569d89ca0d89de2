//! What a crash report says, whichever tool wrote it.

use crate::Frame;

/// What was done with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// It was read.
    Read,
    /// It was written.
    Write,
    /// A jump to a bad address.
    Execute,
}

/// The stack or global variable that an access was meant for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variable {
    /// As in the source.
    pub name: String,
    /// Where it is declared.
    pub line: Option<u32>,
    /// False for one on the stack.
    pub is_global: bool,
}

/// One crash, whichever tool has reported it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Report {
    /// The sanitizer's name for the error, a signal such as `SEGV`, or `hang`.
    pub kind: String,
    /// The report's own first line.
    pub headline: String,
    /// What was tried.
    pub access: Option<Access>,
    /// The address that it was tried at.
    pub address: Option<u64>,
    /// Every stack is innermost first.
    pub stack: Vec<Frame>,
    /// Where the memory was freed.
    pub freed: Vec<Frame>,
    /// Where the memory was allocated, or the uninitialised value created.
    pub allocated: Vec<Frame>,
    /// The other access of a race, or the function whose frame holds the variable.
    pub other: Vec<Frame>,
    /// The variable that was overrun, if the report names one.
    pub variable: Option<Variable>,
}

impl Report {
    /// The kind of a run that has not finished.
    pub const HANG: &str = "hang";
    /// That of an error of UndefinedBehaviorSanitizer's.
    pub const UNDEFINED: &str = "undefined-behavior";
    /// That of a full stack.
    pub const STACK_OVERFLOW: &str = "stack-overflow";
    /// That of a leak.
    pub const LEAK: &str = "memory-leaks";
    /// The kind of a branch or a result that depends on memory which nothing has written.
    pub const UNINITIALISED: &str = "use-of-uninitialized-value";
    /// The kind of an index outside its array.
    pub const OUT_OF_BOUNDS: &str = "index-out-of-bounds";

    /// `heap-buffer-overflow (read)`
    pub fn title(&self) -> String {
        let access = match self.access {
            Some(Access::Read) => " (read)",
            Some(Access::Write) => " (write)",
            Some(Access::Execute) => " (jump)",
            None => "",
        };
        format!("{}{access}", self.kind)
    }

    /// Each stack that the report has, with a title.
    pub fn stacks(&self) -> impl Iterator<Item = (&'static str, &[Frame])> {
        let other = if self.kind == "data-race" { "raced with" } else { "in the frame of" };
        let all = [
            ("stack", &self.stack),
            ("freed at", &self.freed),
            ("allocated at", &self.allocated),
            (other, &self.other),
        ];
        all.into_iter().map(|(title, frames)| (title, &frames[..])).filter(|(_, frames)| !frames.is_empty())
    }

    /// All of its stacks, also the empty ones.
    pub fn stacks_mut(&mut self) -> [&mut Vec<Frame>; 4] {
        [&mut self.stack, &mut self.freed, &mut self.allocated, &mut self.other]
    }

    /// Whether the program has ended itself, as a failed check does.
    pub fn is_abort(&self) -> bool {
        matches!(self.kind.as_str(), "ABRT" | "ILL" | "TRAP" | "deadly-signal")
    }

    /// Whether the address is what a NULL pointer plus an offset would give.
    pub fn is_near_null(&self) -> bool {
        const REACH: u64 = 64 << 10;
        self.address.is_some_and(|address| address < REACH)
    }
}
