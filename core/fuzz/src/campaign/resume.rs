//! Takes up an earlier run's corpus, and prunes the logs that are sure to add nothing.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use retake_contract::Mutant;
use retake_log::Log;
use retake_process::call::Ending;

use super::results::{Results, Watch};
use crate::call::Call;
use crate::error::Error;
use crate::search::{Origin, Search};

/// So many logs are read, or run, between two looks at everything else.
const LOGS_PER_TURN: usize = 256;

/// The corpus that the output folder had at the start.
pub struct Earlier {
    /// The largest first, so that of two logs with the same coverage the smaller is taken up first, and stays.
    unread: Vec<PathBuf>,
    /// By their function.
    waiting: BTreeMap<String, Vec<(PathBuf, Log)>>,
    /// Those that have run just as they were made. One that added coverage can go only if this file has taken its place.
    judged: Vec<(PathBuf, Option<PathBuf>)>,
    /// The logs of this run's corpus.
    pub kept: HashSet<PathBuf>,
    /// How many calls there were, and whether more could come, when last no waiting log had a call.
    idle_at: Option<(usize, bool)>,
}

/// Whether this run tests what the log's own run tested. If not, another run may need what adds nothing here.
fn is_ours_to_judge(log: &Log, call: &Call, mutant: &Mutant) -> bool {
    let own = call.log(mutant);
    (&log.call, &log.start.command, log.until, &log.hook) == (&own.call, &own.start.command, own.until, &own.hook)
        && own.witness.library.is_some()
        && (&log.witness.library, &log.witness.program) == (&own.witness.library, &own.witness.program)
        && log.witness.arguments == own.witness.arguments
        && own.edits == log.edits
        && (mutant.faults.is_empty() || call.executor.snapshot.setting().has_faults())
}

impl Earlier {
    pub fn of(results: &Results) -> Self {
        let mut unread = results.folder.corpus_paths();
        unread.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().map_or(0, |file| file.len())));
        Self { unread, waiting: BTreeMap::new(), judged: Vec::new(), kept: HashSet::new(), idle_at: None }
    }

    fn read_some(&mut self, search: &Search, watch: &mut Watch) {
        for path in self.unread.split_off(self.unread.len().saturating_sub(LOGS_PER_TURN)).into_iter().rev() {
            match Log::read(&path) {
                Ok(log) if search.board.options.selection.matches(log.call.function()) => {
                    self.waiting.entry(log.call.function().into()).or_default().push((path, log));
                }
                Ok(_) => {}
                Err(error) => watch.warn(&error.to_string()),
            }
            self.idle_at = None;
        }
    }

    /// Runs some logs, each on its own call. Once no more calls can come, a log whose call was not kept goes to its
    /// function's first. Returns false if there was nothing to do.
    pub fn turn(&mut self, search: &mut Search, has_all_calls: bool, watch: &mut Watch) -> Result<bool, Error> {
        let state = Some((search.calls.len(), has_all_calls));
        if self.idle_at != state && self.run_some(search, has_all_calls, watch)? {
            return Ok(true);
        }
        self.idle_at = state;
        let has_unread = !self.unread.is_empty();
        self.read_some(search, watch);
        Ok(has_unread)
    }

    fn run_some(&mut self, search: &mut Search, has_all_calls: bool, watch: &mut Watch) -> Result<bool, Error> {
        let own_calls = (0..search.calls.len()).map(|index| (index, false));
        let first_calls = (0..search.calls.len()).filter(|_| has_all_calls).map(|index| (index, true));
        for (index, takes_any) in own_calls.chain(first_calls) {
            let call = &search.calls[index];
            let Some(waiting) = self.waiting.get_mut(call.function()) else { continue };
            let fitting = waiting.extract_if(.., |(_, log)| takes_any || log.call == call.executor.snapshot.entry);
            let (mut mutants, mut paths) = (Vec::new(), Vec::new());
            for (path, log) in fitting.take(LOGS_PER_TURN) {
                let mut mutant = call.plan.model.adopt(&log);
                call.repair.apply(&call.plan.model, &mut mutant);
                let own_file = path.with_file_name(format!("{}.json", log.content_name()));
                paths.push(is_ours_to_judge(&log, call, &mutant).then_some((path, own_file)));
                mutants.push(mutant);
            }
            if mutants.is_empty() {
                continue;
            }
            let executions = search.import(index, mutants, Origin::Own, &mut || watch.go_on())?;
            for (paths, execution) in paths.into_iter().zip(executions) {
                if let Some((path, own_file)) = paths.filter(|_| execution.ending() == Ending::Survived) {
                    self.judged.push((path, execution.found_new_coverage().then_some(own_file)));
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Only for a run that has stored all of its own corpus.
    pub fn prune(&self) {
        for (path, successor) in &self.judged {
            if !self.kept.contains(path) && successor.as_ref().is_none_or(|successor| self.kept.contains(successor)) {
                _ = std::fs::remove_file(path);
            }
        }
    }
}
