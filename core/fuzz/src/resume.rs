//! Takes up an earlier run's corpus, and prunes it to what still adds coverage.

use std::collections::HashSet;
use std::path::PathBuf;

use retake_log::Log;

use crate::search::Origin;
use crate::{Campaign, Error, Observer};

pub struct Earlier {
    /// The smallest first, so that of two logs with the same coverage the smaller stays.
    waiting: Vec<(PathBuf, Log)>,
    tried: Vec<PathBuf>,
    kept: HashSet<PathBuf>,
}

impl Earlier {
    pub fn new(mut waiting: Vec<(PathBuf, Log)>) -> Self {
        waiting.sort_by_cached_key(|(_, log)| log.to_json().len());
        Self { waiting, tried: Vec::new(), kept: HashSet::new() }
    }

    pub fn keep(&mut self, path: PathBuf) {
        self.kept.insert(path);
    }
}

impl<O: Observer> Campaign<'_, O> {
    /// Runs the waiting logs for which `fits` holds on one call.
    pub(crate) fn resume(&mut self, index: usize, fits: impl Fn(&Log) -> bool) -> Result<(), Error> {
        for (path, log) in self.earlier.waiting.extract_if(.., |(_, log)| fits(log)).collect::<Vec<_>>() {
            if !self.go_on() {
                break;
            }
            let call = &self.search.calls[index];
            let team = self.search.team;
            let mut mutant = call.plan.model.adopt(&log.edits);
            // A log from another test, or from a run with other options, is not this run's to judge.
            let is_ours = mutant.values.len() + mutant.faults.len() == log.edits.len()
                && (&log.start.command, log.until) == (&team.start.command, self.search.job.setting.until)
                && (mutant.faults.is_empty() || self.search.job.setting.has_faults());
            call.repair.apply(&call.plan.model, &mut mutant);
            self.with_search(|search, go_on| search.import(index, mutant, Origin::Own, go_on))?;
            let has_survived = self.run.arena().execution(0).ending() == retake_process::call::Ending::Survived;
            self.hear(false)?;
            self.earlier.tried.extend((is_ours && has_survived).then_some(path));
        }
        Ok(())
    }

    /// Once the program has ended, a log whose own call was not kept goes to the function's first.
    pub(crate) fn resume_the_rest(&mut self) -> Result<(), Error> {
        (0..self.search.calls.len()).try_for_each(|index| {
            let function = self.search.calls[index].function().to_owned();
            self.resume(index, |log| log.call.function == function)
        })
    }

    pub(crate) fn prune(&mut self) {
        let Earlier { tried, kept, .. } = &self.earlier;
        tried.iter().filter(|path| !kept.contains(*path)).for_each(|path| self.observer.corpus_shrank(path));
    }
}
