//! The errors that no crash shows.

use serde::{Deserialize, Serialize};

/// An error that a run is examined for, although it does not crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// Its path or result depends on memory that nothing has written.
    Uninitialised,
    /// It leaves a block unreachable, and the unedited call does not.
    Leaks,
    /// An index is outside its array, where ASan has no red zone.
    Bounds,
}
