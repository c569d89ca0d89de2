//! One real run of the command, and the fuzzing of the calls that are kept from it.

use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use retake_contract::Mutant;
use retake_process::intercept::{Event, PausedCall, RealRun};

use super::backlog::Backlog;
use super::jobs::{Jobs, Order};
use super::outcome::Notice;
use super::results::Results;
use super::resume::Earlier;
use super::seeds::{Look, Seeds, next_report, seeds_of};
use super::stdin::SharedStdin;
use crate::call::Call;
use crate::error::Error;
use crate::options::Options;
use crate::strategy::Fuzzer;

/// Beyond so many copies of calls in other jobs, only a function's first call is copied, and to one job.
const MOST_COPIES: usize = 1024;

/// One real run of the command, and the fuzzing of its calls.
pub struct Wave<'a, 'b> {
    pub options: &'a Options,
    pub results: &'b mut Results<'a>,
    pub run: &'b mut RealRun,
    /// How the real run has ended, if it has.
    pub ending: Option<ExitStatus>,
    pub fuzzer: Fuzzer<'a>,
    pub jobs: Jobs,
    pub seeds: Seeds,
    pub earlier: Earlier,
    pub shared_stdin: Option<SharedStdin>,
    /// The functions that have had their turn in an earlier wave.
    pub served: &'b BTreeSet<String>,
    pub copies: usize,
    pub backlog: Backlog,
    /// Whether the real run was ended on purpose.
    pub was_abandoned: bool,
}

impl Wave<'_, '_> {
    /// Fuzzes until the campaign is over. If other functions wait, it ends once each of its own has had `share`.
    pub fn fuzz(&mut self, share: u64, has_successor: bool) -> Result<(), Error> {
        let board = self.fuzzer.search.board;
        let (started, spent, executions) = (Instant::now(), board.spent.load(Relaxed), board.executions.load(Relaxed));
        self.await_calls()?;
        while self.go_on() && !board.has_run_enough() {
            let turn = Instant::now();

            if self.ending.is_none()
                && self.options.time.is_some()
                && started.elapsed() < self.head_start()
                && self.run.lacks_processor()
            {
                self.poll_program(Duration::from_millis(20))?;
                continue;
            }
            let was_idle = self.ending.is_some() && self.jobs.is_idle();
            let has_worked = self.work(started)?;
            let patience = Duration::from_millis(if has_worked { 0 } else { 2 });
            self.serve_program(patience, self.head_start().saturating_sub(started.elapsed()).max(3 * turn.elapsed()))?;
            let has_heard = self.hear(false)?;
            let others_wait = has_successor || !self.seeds.left_out.is_empty();
            if was_idle && !has_worked && !has_heard {
                self.results.watch.outcome.is_exhausted = !others_wait;
                break;
            }
            let own = self.seeds.subjects.len() as u64;
            let all = own + (self.served.len() + self.seeds.left_out.len()) as u64;
            let has_had_share = board.spent.load(Relaxed) - spent >= share.saturating_mul(own)
                || self
                    .options
                    .runs
                    .is_some_and(|runs| board.executions.load(Relaxed) - executions >= runs / all.max(1) * own);
            if others_wait && has_had_share && self.has_all_calls() {
                break;
            }
            if self.ending.is_some() {
                std::thread::sleep(patience);
            }
        }
        Ok(())
    }

    /// Brings the outcome up to date, and says whether the campaign goes on.
    pub fn go_on(&mut self) -> bool {
        let outcome = &mut self.results.watch.outcome;
        outcome.edges = outcome.edges.max(self.fuzzer.search.job.arena.edges());
        self.results.watch.go_on()
    }

    fn has_all_calls(&self) -> bool {
        self.ending.is_some() && self.seeds.kept.is_empty()
    }

    /// For so long the program comes before the search, so that the functions that it calls late get their share.
    fn head_start(&self) -> Duration {
        if self.options.selection.patterns.is_empty() {
            return Duration::from_millis(300);
        }
        self.options.time.map_or(Duration::from_secs(60), |time| time / 3)
    }

    /// Waits for a first call. With a number of runs it waits for all, because when a call arrives would otherwise
    /// change the results.
    fn await_calls(&mut self) -> Result<(), Error> {
        /// A program that makes no call for so long is taken to run for ever.
        const PATIENCE: Duration = Duration::from_secs(10);
        let is_exact = self.options.runs.is_some();
        let mut since = Instant::now();
        while self.ending.is_none()
            && (self.seeds.kept.is_empty() || (is_exact && since.elapsed() < PATIENCE))
            && self.go_on()
        {
            if self.poll_program(Duration::from_millis(10))? {
                since = Instant::now();
            }
        }
        while is_exact && self.go_on() && self.prepare_next()? {}
        Ok(())
    }

    /// One short turn of each kind of work. Returns false if there is none.
    fn work(&mut self, started: Instant) -> Result<bool, Error> {
        let has_prepared = self.prepare_next()?;
        let has_all_calls = self.has_all_calls();
        let watch = &mut self.results.watch;
        let has_resumed = self.earlier.turn(&mut self.fuzzer.search, has_all_calls, watch)?;
        // What is known already comes first, but must leave time for something new.
        if has_resumed && self.options.time.is_none_or(|time| started.elapsed() < time / 2) {
            return Ok(true);
        }
        Ok(self.fuzzer.step(&mut || watch.go_on())? || has_prepared || has_resumed)
    }

    /// The program waits at its next call, and at each start of a process, while the search runs. As long as these
    /// keep coming it is served, for `most` at the longest.
    fn serve_program(&mut self, mut patience: Duration, most: Duration) -> Result<(), Error> {
        const BUSY: Duration = Duration::from_millis(30);
        let started = Instant::now();
        while self.ending.is_none() {
            let is_busy = self.poll_program(patience)? || self.run.last_heard.elapsed() < BUSY;
            if !is_busy || started.elapsed() > most || !self.go_on() {
                break;
            }
            patience = Duration::from_millis(1);
        }
        Ok(())
    }

    /// Returns whether the program made a call.
    fn poll_program(&mut self, timeout: Duration) -> Result<bool, Error> {
        match self.run.next_event(timeout)? {
            Event::Call(paused) => {
                self.consider(*paused)?;
                self.run.last_heard = Instant::now();
                return Ok(true);
            }
            Event::Ended(status) => {
                self.ending = Some(status);
                self.options.config.check_functions(self.run.modules(), |name| self.options.selection.matches(name))?;
            }
            Event::Quiet | Event::Told(_) => {}
        }
        Ok(false)
    }

    fn consider(&mut self, paused: PausedCall) -> Result<(), Error> {
        let (search, watch) = (&mut self.fuzzer.search, &mut self.results.watch);
        let is_served = self.served.contains(paused.entry.function());
        let look = if is_served { Look::Enough } else { self.seeds.look(&paused, &search.job, self.options, watch)? };
        // The real run of a whole program would add nothing, and could change the files that the edited runs read.
        if paused.entry.call().is_none() && (!self.options.inputs.is_empty() || paused.is_in_launched()) {
            self.was_abandoned = true;
            paused.abandon();
        } else {
            let next = if matches!(look, Look::Enough) { u64::MAX } else { next_report(paused.site_count) };
            paused.resume(next);
        }
        if let Look::Crashes(call, stopped) = look {
            search.calls.push(*call);
            search
                .offer(search.calls.len() - 1, &Mutant::default(), &stopped, search.board.now(), &mut || watch.go_on());
            search.calls.pop();
            self.hear(false)?;
        }
        Ok(())
    }

    /// Gives the next kept call its model, and hands it to the jobs. Returns false if none waits.
    fn prepare_next(&mut self) -> Result<bool, Error> {
        let Some(((rank, _), call)) = self.seeds.kept.pop_first() else { return Ok(false) };
        let entry = call.executor.snapshot.entry.clone();
        let reason = match self.prepare(call, rank == 0) {
            Err(error) if error.is_of_one_call() => Some(error.to_string()),
            outcome => outcome?,
        };
        if let Some(reason) = reason {
            self.seeds.note_reason(&entry, reason, self.options, &mut self.results.watch);
        }
        Ok(true)
    }

    /// Returns the reason if the call is of no use.
    fn prepare(&mut self, mut call: Call, is_first: bool) -> Result<Option<String>, Error> {
        let (search, watch) = (&mut self.fuzzer.search, &mut self.results.watch);
        call.plan_mut().number = search.calls.len();
        call.executor.set_isolation(self.options.isolation);
        if call.executor.snapshot.entry.call().is_some() {
            let sample;
            (call, sample) =
                call.infer(&mut search.board.learning(), self.options.break_contracts, &mut || watch.go_on())?;
            if call.executor.snapshot.is_public {
                search.board.add_sample(call.function(), sample);
            }
        }
        let (snapshot, plan) = (&call.executor.snapshot, &call.plan);
        // Among other functions, a call with nothing to mutate is still a place for other calls.
        let has_neighbours =
            plan.following.is_some() && !plan.objects.is_empty() && !self.options.selection.patterns.is_empty();
        if call.slots.is_empty() && !snapshot.setting().has_faults() && !has_neighbours {
            let contracts = plan.model.contracts();
            let why = if contracts.is_empty() { "its pointers are NULL".to_owned() } else { contracts.join("; ") };
            return Ok(Some(format!("it has nothing to mutate ({why}); choose a function that takes the data itself")));
        }
        if !snapshot.space.has_asan() && self.options.inputs.is_empty() {
            watch.warn(
                "the program has no AddressSanitizer, so most memory bugs will go unseen; build it with `retake cc`",
            );
        }
        watch.notice(Notice::Fuzzing(snapshot, &plan.model));
        watch.outcome.template.add(call.function(), snapshot.target.signature(), &plan.model);
        watch.outcome.calls += 1;
        watch.outcome.functions.entry(call.function().into()).or_default().is_public |= snapshot.is_public;
        let seeds = seeds_of(&call, self.options);
        for number in 1..self.options.jobs {
            let is_its_own = plan.subject % (self.options.jobs - 1) == number - 1;
            let has_room = self.copies < MOST_COPIES;
            if (has_room && snapshot.is_public) || (is_its_own && (has_room || is_first)) {
                self.copies += 1;
                self.jobs.order(
                    number,
                    Order::Adopt { copy: snapshot.hand_off()?, plan: plan.clone(), seeds: seeds.clone() },
                );
            }
        }
        search.add_call(call, &seeds, &mut || watch.go_on()).map(|_| None)
    }
}
