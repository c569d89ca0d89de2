//! Shows a campaign as it runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use retake_contract::{Model, common_folder};
use retake_fuzz::{Notice, Observer, Options, Outcome};
use retake_process::call::Snapshot;

use super::dashboard::Dashboard;
use super::summary;
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::terminal::{self, counted, quoted};

/// A large graph of arguments has hundreds of contracts, of which the first are those that matter.
const CONTRACTS_SHOWN: usize = 24;

pub struct View<'a> {
    options: &'a Options,
    pub interrupt: Interrupt,
    line: ProgressLine,
    dashboard: Dashboard,
    /// For each function, those that have been shown.
    contracts: HashMap<String, HashSet<String>>,
    titles: HashSet<String>,
    has_named_library: bool,
}

impl<'a> View<'a> {
    pub fn new(options: &'a Options) -> std::io::Result<Self> {
        Ok(Self {
            options,
            interrupt: Interrupt::watch()?,
            line: ProgressLine::new(),
            dashboard: Dashboard::default(),
            contracts: HashMap::new(),
            titles: HashSet::new(),
            has_named_library: false,
        })
    }

    /// One line on what is taken for the library, so that a wrong guess shows at once.
    fn show_library(&mut self, snapshot: &Snapshot) {
        const NAMES_SHOWN: usize = 4;
        if std::mem::replace(&mut self.has_named_library, true) {
            return;
        }
        let files = &snapshot.sides.library_files;
        let folder = snapshot.program.privacy.relative(&common_folder(files.iter().map(|file| &**file)));
        let names: BTreeSet<_> =
            files.iter().filter_map(|file| file.file_name()).map(|name| name.to_string_lossy()).collect();
        let mut shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(|name| name.to_string()).collect();
        if files.len() > shown.len() {
            shown.push(format!("and {} more", files.len() - shown.len()));
        }
        let text = format!("the library in {}: {}; seed {}", quoted(&folder), shown.join(", "), self.options.seed);
        terminal::status("Fuzzing", &text);
    }

    fn show_call(&mut self, snapshot: &Snapshot, model: &Model) {
        let (function, selection) = (snapshot.entry.function(), &self.options.selection);
        if !selection.is_named(function) {
            return self.show_library(snapshot);
        }
        let is_new = !self.contracts.contains_key(function);
        if is_new {
            let what = match self.options.inputs.len() {
                0 => snapshot.target.signature(),
                count => format!("the input, from {}", counted(count as u64, "seed")),
            };
            terminal::status("Fuzzing", &format!("{what}, seed {}", self.options.seed));
        }
        if function == retake_program::HARNESS_ENTRY {
            self.contracts.entry(function.into()).or_default();
            return;
        }
        // A later call's contracts may follow those of another function.
        let is_alone = selection.patterns.is_empty() && selection.names.len() == 1;
        let owner = if is_new || is_alone { String::new() } else { format!("{function}: ") };
        let label = if self.options.break_contracts { "Lifted" } else { "Contract" };
        let shown = self.contracts.entry(function.into()).or_default();
        for contract in model.contracts() {
            if shown.len() <= CONTRACTS_SHOWN && shown.insert(contract.clone()) {
                let text =
                    if shown.len() <= CONTRACTS_SHOWN { &contract } else { "and more; --write-config lists them" };
                terminal::status(label, &format!("{owner}{text}"));
            }
        }
    }
}

impl Observer for View<'_> {
    fn watch(&mut self, outcome: &Outcome) -> bool {
        let elapsed = Duration::from_secs_f64(outcome.seconds);
        if self.line.is_due(elapsed) && outcome.calls == 0 {
            self.line
                .update(elapsed, "Waiting", &format!("for the tests' calls, {}s", elapsed.as_secs()), |_| Vec::new());
        } else if self.line.is_due(elapsed) {
            let text = format!("{}, {}s", summary::counts(outcome), elapsed.as_secs());
            self.line.update(elapsed, "Running", &text, |size| self.dashboard.lines(outcome, size));
        }
        !self.interrupt.has_come()
    }

    fn notice(&mut self, notice: Notice) {
        self.line.clear();
        match notice {
            Notice::Fuzzing(snapshot, model) => self.show_call(snapshot, model),
            Notice::Found(finding) if self.titles.insert(finding.crash.title()) => {
                terminal::alarm("Found", &finding.crash.title())
            }
            Notice::Found(_) => {}
            Notice::Fixed(path) => terminal::status("Fixed", &format!("{} runs clean now", quoted(path))),
            Notice::Reached(line) => terminal::status("Reached", &line.to_string()),
            Notice::Rescued(_, Some(path)) => terminal::alarm(
                "Rescued",
                &format!("a crash that the output folder cannot take is in {}", quoted(path)),
            ),
            Notice::Rescued(log, None) => {
                let text = String::from_utf8_lossy(&log.to_json()).into_owned();
                terminal::alarm("Rescued", &format!("a crash that no disk can take; save this as a log:\n{text}"))
            }
            Notice::Warning(text) => terminal::warning(text),
        }
    }
}
