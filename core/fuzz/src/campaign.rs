//! One fuzzing run: collect calls from the program, then run batches of their mutants.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use retake_log::{Log, Mutant};
use retake_process::{Event, Launch, MAX_CASES, Modules, Run};

use crate::batch::Case;
use crate::call::{Call, Recipe};
use crate::corpus::Corpus;
use crate::mutate::{Dictionary, Hints};
use crate::triage::Triage;
use crate::{Error, Observer, Options, Progress, Random};

pub struct Campaign<'a, O> {
    pub(crate) options: &'a Options,
    pub(crate) observer: &'a mut O,
    pub(crate) calls: Vec<Call>,
    pub(crate) run: Run,
    pub(crate) recipe: Recipe,
    ending: Option<ExitStatus>,
    started: Instant,
    pub(crate) progress: Progress,
    pub(crate) random: Random,
    pub(crate) corpus: Corpus,
    pub(crate) dictionary: Dictionary,
    /// Kept between batches for their buffers.
    pub(crate) cases: Vec<Case>,
    pub(crate) triage: Triage,
    /// For each function, why its last call that was of no use was skipped.
    pub(crate) skipped: HashMap<String, String>,
    pub(crate) has_warned_of_fork: bool,
    pub(crate) batches: u64,
}

impl<'a, O: Observer> Campaign<'a, O> {
    /// Fuzzes until the observer or the number of runs says stop. `earlier` is the corpus of a run to resume.
    pub fn run(
        launch: &Launch,
        modules: &Modules,
        options: &'a Options,
        earlier: Vec<Log>,
        observer: &'a mut O,
    ) -> Result<Progress, Error> {
        let mut campaign = Self {
            started: Instant::now(),
            run: Run::start(launch, &options.functions, modules)?,
            recipe: Recipe { start: launch.start.clone(), timeout: options.timeout },
            random: Random::seed_from_u64(options.seed),
            cases: std::iter::repeat_with(Case::default).take(MAX_CASES).collect(),
            corpus: Corpus::new(),
            options,
            observer,
            calls: Vec::new(),
            ending: None,
            progress: Progress::default(),
            dictionary: Dictionary::default(),
            triage: Triage::default(),
            skipped: HashMap::new(),
            has_warned_of_fork: false,
            batches: 0,
        };
        campaign.collect_calls()?;
        campaign.triage.hand_over(&campaign.run, campaign.observer)?;
        if campaign.ending.is_some() {
            campaign.require_calls()?;
        }
        campaign.resume(earlier)?;
        campaign.search()?;
        campaign.require_calls()?;
        Ok(campaign.progress)
    }

    fn go_on(&mut self) -> bool {
        self.progress.edges = self.run.arena().edges();
        self.observer.go_on(self.progress)
    }

    /// Returns whether the program made a call.
    fn poll_program(&mut self, timeout: Duration) -> Result<bool, Error> {
        match self.run.next_event(timeout)? {
            Event::Call(paused) => return self.consider(*paused).map(|()| true),
            Event::Ended(status) => self.ending = Some(status),
            Event::Quiet => {}
        }
        Ok(false)
    }

    /// Lets the program run to its end. One that takes its time, or never ends, runs on beside the search. With a
    /// number of runs the wait is long, because when a call arrives would otherwise change the results.
    fn collect_calls(&mut self) -> Result<(), Error> {
        let is_exact = self.options.runs.is_some();
        let patience = if is_exact { Duration::from_secs(10) } else { Duration::from_millis(300) };
        let mut since = Instant::now();
        while self.ending.is_none() && (self.calls.is_empty() || since.elapsed() < patience) && self.go_on() {
            if self.poll_program(Duration::from_millis(10))? && is_exact {
                since = Instant::now();
            }
        }
        Ok(())
    }

    fn require_calls(&self) -> Result<(), Error> {
        for function in &self.options.functions {
            match self.skipped.get(function) {
                _ if self.calls.iter().any(|call| call.function() == function) => {}
                Some(_) if self.triage.has_confirmed() => {}
                Some(reason) => return Err(Error::NoUsableCall { function: function.clone(), reason: reason.clone() }),
                None => return Err(self.run.explain_no_call(function, self.ending).into()),
            }
        }
        Ok(())
    }

    fn resume(&mut self, earlier: Vec<Log>) -> Result<(), Error> {
        for log in earlier {
            let same = self.calls.iter().position(|call| call.executor.snapshot.id == log.call);
            let Some(index) = same.or_else(|| self.calls.iter().position(|call| call.function() == log.call.function))
            else {
                continue;
            };
            if !self.go_on() {
                break;
            }
            let call = &self.calls[index];
            let mut mutant = call.model.adopt(&log.edits);
            call.repair.apply(&call.model, &mut mutant);
            if self.run.arena().store(0, &call.model, &mutant) {
                self.cases[0] = Case { mutant, parent: None, only_slot: None };
                self.run_batch(index, 1)?;
            }
        }
        self.progress.executions = 0;
        Ok(())
    }

    fn search(&mut self) -> Result<(), Error> {
        while !self.corpus.entries.is_empty() && self.go_on() {
            let left = self.options.runs.map_or(u64::MAX, |runs| runs.saturating_sub(self.progress.executions));
            if left == 0 {
                break;
            }
            let (call, count) = self.make_batch(left.min(MAX_CASES as u64) as usize);
            self.run_batch(call, count)?;
            if self.ending.is_none() {
                self.poll_program(Duration::ZERO)?;
            }
            self.triage.hand_over(&self.run, self.observer)?;
        }
        self.triage.hand_over(&self.run, self.observer)
    }

    /// Adds a mutant to the corpus, with what one more run shows of its edges and comparisons.
    pub(crate) fn admit(&mut self, index: usize, mutant: Mutant, is_seed: bool) -> Result<(), Error> {
        let (call, mut execution) = (&mut self.calls[index], None);
        let comparisons = self.run.arena().log_comparisons(|| {
            execution = call.run_alone(&mutant, &mut || self.observer.go_on(self.progress))?;
            Ok(())
        })?;
        let Some(execution) = execution else { return Ok(()) };
        let hints = Hints::find(&call.model, &mutant, &comparisons, &mut self.random);
        self.dictionary.add_comparisons(&comparisons);
        let mut log = self.recipe.log(call, &mutant);
        log.start.stdin.0 = self.run.input()?;
        self.observer.corpus_grew(&log)?;
        self.corpus.add(index, mutant, &execution, &self.run.arena().last_edges(), hints, is_seed);
        self.progress.corpus = self.corpus.entries.len();
        Ok(())
    }

    /// The executions and the seconds so far.
    pub(crate) fn now(&self) -> (u64, f64) {
        (self.progress.executions, self.started.elapsed().as_secs_f64())
    }
}
