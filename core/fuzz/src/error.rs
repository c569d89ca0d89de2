//! Why fuzzing could not be done.

use std::path::PathBuf;

/// Why fuzzing could not be done.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Error {
    #[error(transparent)]
    Process(#[from] retake_process::Error),
    #[error(transparent)]
    Replay(#[from] retake_replay::Error),
    #[error("no call of `{function}` can be fuzzed: {reason}")]
    NoUsableCall { function: String, reason: String },
    #[error("cannot aim at {0}")]
    Aim(String),
    #[error("cannot read {path}: {cause}; --input takes a file or a folder of files")]
    NoInput { path: PathBuf, cause: std::io::Error },
    #[error("{0} is past the limit of 16 MiB for one input and 1 GiB for all; use smaller ones")]
    InputTooLarge(PathBuf),
    #[error(transparent)]
    Config(#[from] retake_contract::config::ConfigError),
    #[error(transparent)]
    Folder(#[from] retake_replay::FolderError),
    #[error("cannot write to the output folder: {0}")]
    Output(#[from] std::io::Error),
}

impl Error {
    /// Whether it concerns only one call's process, so that the other calls can go on.
    pub(crate) fn is_of_one_call(&self) -> bool {
        use retake_process::Error::{Gone, Overwritten, Replaced, Stuck, TooLarge};
        matches!(self, Self::Process(Gone(_) | Overwritten | Replaced | Stuck | TooLarge(_)))
    }
}
