//! Why a target could not be run, stopped or changed.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use retake_log::ValuePath;
use retake_program::{ModuleError, Obstacle};

/// With this crate's error by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a target could not be run, stopped or changed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Error {
    #[error(transparent)]
    Module(#[from] ModuleError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error("there is no program {0}; check the path, and that it is built")]
    NoProgram(PathBuf),
    #[error("{0} is not executable; name the compiled program, or `chmod +x` it")]
    NotExecutable(PathBuf),
    #[error("{0} is linked statically, so only its input can be fuzzed; use --input, or link it without -static")]
    Static(PathBuf),
    #[error("cannot start {program}: {cause}")]
    CannotStart { program: PathBuf, cause: std::io::Error },
    #[error("no function `{function}` in {place}; {remedy}")]
    NoFunction { function: String, place: String, remedy: String },
    #[error("no debug info {subject}; rebuild it with `retake cc` or add -g, and do not strip it")]
    NoDebugInfo { subject: String },
    #[error("`{function}` cannot be fuzzed: {obstacle}")]
    Unfuzzable { function: String, obstacle: Obstacle },
    #[error("{program} {ending} before it called {function}; {remedy}{stderr}")]
    NeverCalled { program: String, function: String, ending: String, remedy: &'static str, stderr: String },
    #[error("the program has read over {0} MiB of standard input, more than a log holds; pass it a file instead")]
    TooMuchInput(usize),
    #[error("the hook of `{function}` {problem}")]
    Hook { function: String, problem: String },
    #[error("the program has loaded no library `{wanted}`; it has: {loaded}")]
    NoLibrary { wanted: String, loaded: String },
    #[error("{0}")]
    Steering(String),
    #[error("the target process {0}")]
    Gone(Fate),
    #[error("the target has overwritten retake's records in its memory")]
    Overwritten,
    #[error("a file of the target was replaced while it ran; build first, and then start retake")]
    Replaced,
    #[error("retake's agent is not loaded in the target; does something unset LD_PRELOAD?")]
    NoAgent,
    #[error("the target may have only {allowed} open files, and retake needs {needed}; raise that with `ulimit -n`")]
    TooFewDescriptors { allowed: u64, needed: u64 },
    #[error("the target does not answer; another of its threads may have held a lock at the call")]
    Stuck,
    #[error("cannot trace the target: {0}; allow ptrace of child processes (in Docker: --cap-add SYS_PTRACE)")]
    CannotTrace(nix::Error),
    #[error("the call has left the code that retake counts, perhaps by overwriting retake's memory")]
    Strayed,
    #[error(
        "the program has not repeated its recorded run, so retake cannot show it from there on; another process may write to its memory or to a file that it has mapped"
    )]
    Diverged,
    #[error("cannot {action} in the target: {cause}")]
    Remote { action: &'static str, cause: nix::Error },
    #[error("the target has {0}, more than retake can handle")]
    TooLarge(String),
    #[error("the target does not use the GNU C library: `{0}` is missing")]
    MissingSymbol(&'static str),
    #[error("cannot confine mutated calls: {0}")]
    Landlock(#[from] landlock::RulesetError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Self {
        Self::Io(error.into())
    }
}

/// How a process has ended.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Fate {
    #[error("has exited with status {0}")]
    Exited(i32),
    #[error("was killed by {0}{hint}", hint = if *.0 == Signal::SIGKILL { ", as a test runner or a kernel that is out of memory does" } else { "" })]
    Killed(Signal),
    #[error("was ended by another process, such as a test runner at its timeout")]
    Unknown,
}

/// Why a log no longer fits the program.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum ApplyError {
    #[error("`{0}` is not a path such as `cfg->items[2].len`")]
    BadPath(ValuePath),
    #[error("`{path}` is gone: `{owner}` has no {part} in this build{}", .near.as_ref().map(|near| format!(" (is it now `{near}`?)")).unwrap_or_default())]
    PathGone { path: ValuePath, owner: String, part: String, near: Option<String> },
    #[error("`{path}` has the type `{ty}` in this build, which cannot take the log's value {value:.60}")]
    WrongType { path: ValuePath, ty: String, value: String },
    #[error("the run no longer comes to where {0}")]
    FaultGone(String),
    #[error("the call no longer reads {0}")]
    StreamGone(String),
    #[error("it makes or changes a call of `{0}`, which is gone from this build or has other parameters")]
    CallGone(String),
    #[error("it edits the program's input, but has no input_name")]
    NoInput,
    #[error("the edits are larger than {} MiB", retake_agent::protocol::MAX_OP_BYTES >> 20)]
    TooLarge,
    #[error("an edit leads through a NULL pointer or past the end of a block in this run of the program")]
    Unreachable,
}
