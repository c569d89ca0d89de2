//! Runs a log again, and keeps the folder of findings.

mod coverage;
mod export;
mod findings;
mod run;

pub use coverage::{Branch, Counts, Coverage, Gain};
pub use export::{Export, Proof, export, hook_skeleton};
pub use findings::*;
pub use run::*;

/// Why a log could not be run, or shows nothing.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Error {
    #[error(transparent)]
    Log(#[from] retake_log::LogError),
    #[error(transparent)]
    Process(retake_process::Error),
    #[error("the log no longer fits the program: {0}; fuzz the new build for a new log")]
    Misfit(retake_process::ApplyError),
    #[error("the log stops at {wanted}, but {seen}; replay it on the test that it was made from")]
    CallNotReached { wanted: String, seen: String },
    #[error("it runs clean, but no longer tests what it tested: {0}")]
    Stale(Doubt),
    #[error("the log runs in {0}, which does not exist; replay it from its project, once that is built")]
    NoFolder(std::path::PathBuf),
    #[error("the call's process was killed, or its sanitizer gave up, before the call ended")]
    Lost,
    #[error("the log cannot become a C test: {0}")]
    NoExport(&'static str),
    #[error("what came before the call cannot be shown: {0}")]
    NothingEarlier(&'static str),
    #[error("interrupted")]
    Interrupted,
}

impl From<retake_process::Error> for Error {
    fn from(error: retake_process::Error) -> Self {
        match error {
            retake_process::Error::Apply(cause) => Self::Misfit(cause),
            other => Self::Process(other),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Process(error.into())
    }
}
