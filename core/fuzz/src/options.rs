//! What the user asks of a campaign.

use std::path::PathBuf;
use std::time::Duration;

use retake_contract::config::{Config, SourceLine};
use retake_process::call::Isolation;
use retake_process::intercept::Selection;

/// What the user asks of a campaign.
pub struct Options {
    /// The functions to fuzz.
    pub selection: Selection,
    /// The output folder.
    pub out: PathBuf,
    /// With the same one, the search makes the same decisions.
    pub seed: u64,
    /// It ends after so many edited calls.
    pub runs: Option<u64>,
    /// It ends after this long.
    pub time: Option<Duration>,
    /// It ends at the first finding.
    pub stop_on_finding: bool,
    /// A call that takes longer is a hang.
    pub timeout: Duration,
    /// How calls are kept apart.
    pub isolation: Isolation,
    /// Whether to pass what a correct caller never would.
    pub break_contracts: bool,
    /// Whether to leave out the calls that the library makes of its own functions.
    pub only_public: bool,
    /// Whether a solver may have some of the time once coverage stalls.
    pub solves: bool,
    /// How many threads search.
    pub jobs: usize,
    /// Which of how many runs on other machines this is, from 0.
    pub shard: (usize, usize),
    /// What retake.toml says.
    pub config: Config,
    /// The first inputs, where the program's input or a harness's is what is mutated.
    pub inputs: Vec<Vec<u8>>,
    /// The lines to aim at.
    pub targets: Vec<SourceLine>,
}
