//! Why a target could not be run, stopped or changed.

use std::path::PathBuf;

use retake_program::{ModuleError, Obstacle};

use crate::apply::ApplyError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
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
    #[error("the target process has gone")]
    Gone,
    #[error("the target does not answer; another of its threads may have held a lock at the call")]
    Stuck,
    #[error("cannot trace the target: {0}; allow ptrace of child processes (in Docker: --cap-add SYS_PTRACE)")]
    CannotTrace(nix::Error),
    #[error("the call has left the code that retake counts, perhaps by overwriting retake's memory")]
    Strayed,
    #[error("the call has not repeated its recorded run; it may change its own code, which retake cannot follow")]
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
