//! What an output folder keeps of its latest run, beside the logs.

use std::collections::BTreeMap;
use std::path::Path;

use retake_fuzz::Outcome;
use retake_log::storage::write_atomically;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "summary.json";

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    pub seconds: f64,
    pub executions: u64,
    pub functions: Vec<Function>,
    pub assumptions: Vec<Assumption>,
    /// Each function with the reason.
    pub skipped: BTreeMap<String, String>,
    /// Why the run was no all-clear.
    pub gaps: Vec<String>,
    /// The crashes of internal functions.
    pub leads: Vec<String>,
    /// Why each crash that could not be confirmed was set aside.
    pub unconfirmed: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Function {
    pub name: String,
    pub executions: u64,
    pub edges: u64,
}

#[derive(Deserialize, Serialize)]
pub struct Assumption {
    pub says: String,
    /// The lines of retake.toml that settle it, one way or the other.
    pub to_keep: String,
    pub to_report: String,
}

impl Summary {
    pub fn of(outcome: &Outcome) -> Self {
        let mut functions = Vec::from_iter(outcome.functions.iter().map(|(name, progress)| Function {
            name: name.clone(),
            executions: progress.executions,
            edges: progress.edges,
        }));
        functions.sort_by_key(|function| std::cmp::Reverse(function.edges));
        let assumptions = outcome.assumptions.values().map(|(rule, _)| Assumption {
            says: rule.says.clone(),
            to_keep: rule.to_keep.clone(),
            to_report: rule.to_report.clone(),
        });
        Self {
            seconds: outcome.seconds,
            executions: outcome.executions,
            functions,
            assumptions: assumptions.collect(),
            skipped: outcome.skipped.clone(),
            gaps: outcome.gaps.clone(),
            leads: outcome.leads.iter().map(|lead| lead.title.clone()).collect(),
            unconfirmed: outcome.set_aside.iter().map(|(_, reason)| reason.clone()).collect(),
        }
    }

    /// A run that has stored nothing has made no folder, and gets none for this.
    pub fn write(&self, folder: &Path) -> anyhow::Result<()> {
        if folder.join("findings").is_dir() {
            write_atomically(&folder.join(FILE_NAME), &serde_json::to_vec_pretty(self)?)?;
        }
        Ok(())
    }

    /// `None` if the run was killed, or made by a version that kept none.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(FILE_NAME)).ok()?).ok()
    }
}
