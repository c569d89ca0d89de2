//! Passes what the jobs have to tell on to the results, and to the other jobs.

use std::sync::atomic::Ordering::Relaxed;

use retake_log::{Log, Start};
use retake_replay::Suspect;

use super::jobs::Order;
use super::stdin::{with_own_stdin, with_shared_stdin};
use super::wave::Wave;
use crate::error::Error;
use crate::search::{Asked, News, Origin};

/// The same log for a test that is started with no runner.
fn started_directly(log: &Log, direct: Start) -> Log {
    let concealed =
        log.start.concealed.iter().chain(&direct.concealed).cloned().collect::<std::collections::BTreeSet<_>>();
    let start = Start { stdin: log.start.stdin.clone(), concealed: concealed.into_iter().collect(), ..direct };
    Log { start, call: log.call.clone().in_first_program(), ..log.clone() }
}

impl Wave<'_, '_> {
    /// Returns whether there was any news. Crashes come first, in case the disk is nearly full.
    pub fn hear(&mut self, is_ending: bool) -> Result<bool, Error> {
        let own = self.fuzzer.search.news.drain(..).map(|news| (0, news));
        let mut all: Vec<_> = own.chain(self.jobs.gather(is_ending)).collect();
        all.sort_by_key(|(_, news)| !matches!(news, News::Suspect { .. }));
        let mut outcome = Ok(!all.is_empty());
        for (from, news) in all {
            let passed = self.pass_on(from, news, is_ending);
            outcome = outcome.and_then(|has_heard| passed.map(|()| has_heard));
        }
        self.clear_backlog(is_ending).and(outcome)
    }

    fn pass_on(&mut self, from: usize, news: News, is_ending: bool) -> Result<(), Error> {
        let search = &mut self.fuzzer.search;
        let furthest = search.board.furthest_read.load(Relaxed);
        match news {
            News::Ran { subject, executions } => {
                if let Some(function) =
                    self.results.watch.outcome.functions.get_mut(&self.seeds.subjects[subject].function)
                {
                    function.executions += executions;
                    function.edges = function.edges.max(search.job.arena.edges_in_map(subject));
                }
            }
            News::Mended(contract) => {
                self.results.watch.outcome.template.add_mended(&contract.function, &contract.value, &contract.says)
            }
            News::Assumed { assumption, draft } => {
                let log = with_shared_stdin(*draft, self.run, furthest, &self.results.folder, &mut self.shared_stdin)?;
                self.results.add_assumption(*assumption, &log)?;
            }
            News::Lead { signature, draft } => {
                let log = with_shared_stdin(*draft, self.run, furthest, &self.results.folder, &mut self.shared_stdin)?;
                self.results.add_lead(signature, &log)?;
            }
            News::Asked(asked) => {
                let outcome = &mut self.results.watch.outcome;
                outcome.questions += 1;
                match asked {
                    Asked::Solved(solved) => outcome.solved.push(solved),
                    Asked::TooHard => outcome.too_hard += 1,
                    Asked::NoGain => {}
                }
            }
            News::Warning(text) => self.results.watch.warn(&text),
            News::Lost { subject, reason } => {
                let function = &self.seeds.subjects[subject].function;
                self.results.watch.warn(&format!("a call of `{function}` is fuzzed no further: {reason}"));
                self.seeds.reasons.insert(function.clone(), reason);
            }
            News::Arrived { target, outcome, draft, when } => {
                let log = with_shared_stdin(*draft, self.run, furthest, &self.results.folder, &mut self.shared_stdin)?;
                self.results.add_arrival(target, outcome, &log, when)?;
            }
            News::Suspect { key, is_local: true, .. }
                if self.results.has_finding_in_line_of(key.signature.report()) =>
            {
                search.board.triage().settle(key, true);
            }
            News::Suspect { key, draft, refused, when, .. } => {
                let (direct, reach) = (draft.program.direct.clone(), draft.reach);
                let log = with_own_stdin(*draft, self.run, furthest)?;
                let direct = direct.map(|direct| started_directly(&log, direct));
                let suspect = Suspect { log, direct, signature: Some(key.signature.clone()), refused };
                self.confirm_or_keep(key, suspect, when, reach)?;
            }
            News::Grew { call, mutant, draft } => {
                let log = with_shared_stdin(*draft, self.run, furthest, &self.results.folder, &mut self.shared_stdin)?;
                self.earlier.kept.insert(self.results.folder.add_to_corpus(&log)?);
                self.results.watch.outcome.corpus += 1;
                for number in (1..self.options.jobs).filter(|&number| number != from) {
                    self.jobs.order(number, Order::Import { call, mutant: mutant.clone() });
                }
                if from != 0 && !is_ending {
                    search.import(call, vec![mutant], Origin::Peer, &mut || self.results.watch.go_on())?;
                }
            }
        }
        Ok(())
    }
}
