//! One fuzzing run: it collects calls from the program, searches with the crew, and tells the observer.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use retake_log::Log;
use retake_process::intercept::{Event, Run};
use retake_process::launch::Launch;
use retake_process::remote::Modules;

use crate::crew::{Crew, Order};
use crate::resume::Earlier;
use crate::search::{GoOn, News, Search, Team};
use crate::strategy::aim::Aiming;
use crate::{Error, Observer, Options, Progress};

pub struct Campaign<'a, O> {
    pub(crate) options: &'a Options,
    pub(crate) observer: &'a mut O,
    pub(crate) search: Search<'a>,
    pub(crate) crew: Crew,
    pub(crate) run: &'a mut Run,
    pub(crate) aiming: Aiming,
    pub(crate) earlier: Earlier,
    ending: Option<ExitStatus>,
    /// Its functions are the subjects, in their order.
    pub(crate) progress: Progress,
    /// For each subject, how many of its calls have been looked at.
    pub(crate) looks: Vec<usize>,
    /// For each function, why its last call that was of no use was skipped.
    pub(crate) skipped: HashMap<String, String>,
}

impl<O: Observer> Campaign<'_, O> {
    /// Fuzzes until the observer or the number of runs says stop. `earlier` is the corpus of a run to resume.
    pub fn run(
        launch: &Launch,
        modules: &Modules,
        options: &Options,
        earlier: Vec<(PathBuf, Log)>,
        observer: &mut O,
    ) -> Result<Progress, Error> {
        let team = Team::new(options, launch.start.clone());
        let mut run = Run::start(launch, &options.selection, modules)?;
        std::thread::scope(|scope| {
            let mut campaign = Campaign {
                crew: Crew::start(scope, &team, &run.shared)?,
                search: Search::new(&team, run.shared.clone(), 0),
                run: &mut run,
                earlier: Earlier::new(earlier),
                aiming: Aiming::default(),
                options,
                observer,
                ending: None,
                progress: Progress::default(),
                looks: Vec::new(),
                skipped: HashMap::new(),
            };
            let outcome = campaign.collect_calls().and_then(|()| campaign.fuzz());
            team.is_over.store(true, Relaxed);
            // What the others have found in their last batches must not be lost, whatever has ended the run.
            let told = campaign.hear(true);
            outcome.and(told).and_then(|()| campaign.require_calls())?;
            campaign.prune();
            campaign.go_on();
            campaign.warn_of_gaps();
            Ok(campaign.progress)
        })
    }

    /// Gives `work` the search, and the means to ask the observer meanwhile.
    pub(crate) fn with_search<T>(&mut self, work: impl FnOnce(&mut Search, GoOn) -> T) -> T {
        let observer = &mut *self.observer;
        let progress = &mut self.progress;
        let team = self.search.team;
        work(&mut self.search, &mut || {
            progress.executions = team.executions.load(Relaxed);
            observer.go_on(progress)
        })
    }

    pub(crate) fn go_on(&mut self) -> bool {
        let arena = self.run.arena();
        self.progress.edges = arena.edges();
        self.progress
            .functions
            .iter_mut()
            .enumerate()
            .for_each(|(map, function)| function.edges = arena.edges_in_map(map));
        self.with_search(|_, go_on| go_on())
    }

    /// Returns whether the program made a call.
    fn poll_program(&mut self, timeout: Duration) -> Result<bool, Error> {
        match self.run.next_event(timeout)? {
            Event::Call(paused) => {
                self.consider(*paused)?;
                self.run.last_heard = Instant::now();
                return self.hear(false).map(|()| true);
            }
            Event::Ended(status) => {
                self.ending = Some(status);
                self.require_calls()?;
                self.resume_the_rest()?;
            }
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
        while self.ending.is_none() && (self.search.calls.is_empty() || since.elapsed() < patience) && self.go_on() {
            if self.poll_program(Duration::from_millis(10))? && is_exact {
                since = Instant::now();
            }
        }
        Ok(())
    }

    fn fuzz(&mut self) -> Result<(), Error> {
        while self.go_on() && !self.search.team.has_run_enough() {
            let started = Instant::now();
            let has_worked = self.with_search(|search, go_on| search.step(go_on))?;
            let patience = Duration::from_millis(if has_worked { 0 } else { 2 });
            self.serve_program(patience, started.elapsed())?;
            let was_over = !has_worked && self.ending.is_some() && self.crew.is_idle();
            self.hear(false)?;
            if was_over
                && !self.search.faults.has_candidates()
                && !self.with_search(|search, go_on| search.step(go_on))?
            {
                self.progress.is_exhausted = true;
                break;
            }
            if self.ending.is_some() {
                std::thread::sleep(patience);
            }
        }
        Ok(())
    }

    /// The program waits at its next call, and at each start of a process, while a batch runs. As long as these keep
    /// coming it gets three times as long as that batch, or the functions that it calls late would never be seen.
    fn serve_program(&mut self, mut patience: Duration, batch: Duration) -> Result<(), Error> {
        const BUSY: Duration = Duration::from_millis(30);
        let started = Instant::now();
        while self.ending.is_none() {
            let is_busy = self.poll_program(patience)? || self.run.last_heard.elapsed() < BUSY;
            if !is_busy || started.elapsed() > 3 * batch || !self.go_on() {
                break;
            }
            patience = Duration::from_millis(1);
        }
        Ok(())
    }

    fn warn_of_gaps(&mut self) {
        if self.ending.is_none() && !self.options.selection.patterns.is_empty() {
            self.observer.warn("the program has not ended, so functions that it calls later were not fuzzed; a longer run gets further");
        }
        let is_on_stdin = self.search.team.start.input_name.is_some() && !self.run.shared.reads_file;
        if is_on_stdin && self.progress.executions > 100 && self.run.arena().furthest_read() == 0 {
            self.observer
                .warn("the program never read its standard input; if it takes a file, put @@ in its arguments");
        }
    }

    fn require_calls(&self) -> Result<(), Error> {
        let selection = &self.options.selection;
        let calls = &self.search.calls;
        self.aiming.require_a_way(self.options, !calls.is_empty())?;
        self.options.config.check_functions(self.run.modules(), |name| selection.matches(name))?;
        let has_share = selection.share.is_none()
            || !selection.patterns.iter().any(|pattern| self.run.has_found(pattern) || self.run.has_debug_info());
        for wanted in selection.names.iter().chain(selection.patterns.iter().filter(|_| has_share)) {
            let fits = |function: &str| wildmatch::WildMatch::new(wanted).matches(function);
            match self.skipped.iter().filter(|(function, _)| fits(function)).min() {
                _ if calls.iter().any(|call| fits(call.function())) => {}
                Some(_) if self.search.team.triage().has_confirmed() => {}
                Some((function, reason)) => {
                    return Err(Error::NoUsableCall { function: function.clone(), reason: reason.clone() });
                }
                None => return Err(self.run.explain_no_call(wanted, self.ending).into()),
            }
        }
        Ok(())
    }

    /// Passes on what this thread and the others have to tell. Crashes come first, in case the disk is nearly full.
    pub(crate) fn hear(&mut self, to_the_end: bool) -> Result<(), Error> {
        let mut all: Vec<_> =
            self.search.news.drain(..).map(|news| (0, news)).chain(self.crew.gather(to_the_end)).collect();
        all.sort_by_key(|(_, news)| !matches!(news, News::Suspect(..)));
        let mut outcome = Ok(());
        for (from, news) in all {
            outcome = outcome.and(self.pass_on(from, news, to_the_end));
        }
        outcome
    }

    fn pass_on(&mut self, from: usize, news: News, is_ending: bool) -> Result<(), Error> {
        match news {
            News::Ran { subject, executions } => self.progress.functions[subject].executions += executions,
            News::Warning(text) => self.observer.warn(&text),
            News::Arrived(mut arrival) => {
                arrival.log.start.stdin.0 = self.run.input()?;
                self.observer.arrived(*arrival)?;
            }
            News::Suspect(key, mut suspect) => {
                suspect.log.start.stdin.0 = self.run.input()?;
                let is_confirmed = self.observer.suspect(*suspect)?;
                self.search.team.triage().settle(key, is_confirmed);
            }
            News::Grew { call, mutant, mut log } => {
                log.start.stdin.0 = self.run.input()?;
                self.earlier.keep(self.observer.corpus_grew(&log)?);
                self.progress.corpus += 1;
                for number in (1..self.options.jobs).filter(|&number| number != from) {
                    self.crew.order(number, Order::Import { call, mutant: mutant.clone() });
                }
                if from != 0 && !is_ending {
                    self.with_search(|search, go_on| search.import(call, mutant, crate::search::Origin::Peer, go_on))?;
                }
            }
        }
        Ok(())
    }
}
