//! Explains a run's findings, and saves each explanation in its finding's folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use retake_debugger::Session;
use retake_debugger::explain::Explanation;
use retake_dedup::input::EXPLANATION_FILE;
use retake_fuzz::Outcome;
use retake_log::storage::write_atomically;
use retake_replay::{Finding, ReplayOptions};

use crate::terminal::{self, counted, harmless};

/// For all findings together, since the user's time for the run is up.
const PATIENCE: Duration = Duration::from_secs(5);

/// The explanations, by their findings' folders.
pub type Causes = BTreeMap<PathBuf, Explanation>;

fn explain(finding: &Finding, deadline: Instant) -> anyhow::Result<Explanation> {
    let go_on = Rc::new(move || Instant::now() < deadline);
    let mut session = Session::open(&finding.path, &ReplayOptions::default(), go_on)?;
    let explanation = session.explain()?;
    let text = session.redact(&harmless(&(explanation.text() + "\n")));
    write_atomically(&finding.path.join(EXPLANATION_FILE), &text)?;
    Ok(explanation)
}

/// A hang would have to be waited for twice more, so it is left out.
pub fn explain_all(outcome: &Outcome) -> Causes {
    let deadline = Instant::now() + PATIENCE;
    let findings = || outcome.findings.iter().map(|(finding, _)| finding);
    let crashes = findings().filter(|finding| finding.crash.report.kind != retake_dedup::Report::HANG);
    let causes: Causes = crashes
        .take_while(|_| Instant::now() < deadline)
        .filter_map(|finding| Some((finding.path.clone(), explain(finding, deadline).ok()?)))
        .collect();
    let left = findings().filter(|finding| !finding.path.join(EXPLANATION_FILE).exists()).count();
    if left > 0 {
        let left = counted(left as u64, "finding");
        terminal::status("Note", &format!("there is no explanation yet of {left}; `retake explain FOLDER` gives one"));
    }
    causes
}
