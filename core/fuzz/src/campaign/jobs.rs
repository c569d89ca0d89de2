//! The other threads of a campaign. Each fuzzes its own copies of the calls, and all share one corpus.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{Builder, Scope};
use std::time::Duration;

use retake_contract::Mutant;
use retake_process::call::{Executor, Handoff, Job, Snapshot};
use retake_process::intercept::Host;
use retake_process::remote::Modules;

use crate::call::{Call, Plan};
use crate::error::Error;
use crate::search::{Board, News, Origin, Search};
use crate::strategy::{Fuzzer, Strategies};

/// What the campaign asks of a job.
pub enum Order {
    /// Fuzz this call too.
    Adopt { copy: Handoff, plan: Arc<Plan>, seeds: Vec<Mutant> },
    /// Another job has found this for the call of this number.
    Import { call: usize, mutant: Mutant },
}

enum Message {
    News(News),
    /// It has nothing to do after this many orders.
    Idle(usize),
    Failed(Error),
}

struct Thread {
    orders: Sender<Order>,
    sent: usize,
    is_idle: bool,
}

/// The jobs beside the campaign's own, which is number 0.
pub struct Jobs {
    threads: Vec<Thread>,
    messages: Receiver<(usize, Message)>,
}

impl Jobs {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        board: &'scope Board<'scope>,
        host: &Arc<Host>,
        strategies: Strategies<'scope>,
    ) -> Result<Self, Error> {
        /// As much as the main thread has: parsers of formats recurse.
        const STACK_BYTES: usize = 8 << 20;
        let (sender, messages) = channel();
        let mut threads = Vec::new();
        for number in 1..board.options.jobs {
            let (orders, inbox) = channel();
            let (sender, host) = (sender.clone(), host.clone());
            let thread = move || {
                let tell = |message| _ = sender.send((number, message));
                let outcome = Job::new(host, Modules::default()).map_err(Error::from).and_then(|job| {
                    let mut fuzzer = Fuzzer::new(Search::new(board, job, number), strategies);
                    let outcome = work(&mut fuzzer, &inbox, &tell);
                    fuzzer.search.news.drain(..).for_each(|news| tell(Message::News(news)));
                    outcome
                });
                outcome.unwrap_or_else(|error| tell(Message::Failed(error)));
            };
            Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, thread).map_err(retake_process::Error::from)?;
            threads.push(Thread { orders, sent: 0, is_idle: true });
        }
        Ok(Self { threads, messages })
    }

    pub fn order(&mut self, number: usize, order: Order) {
        let thread = &mut self.threads[number - 1];
        thread.sent += 1;
        thread.is_idle = thread.orders.send(order).is_err();
    }

    pub fn is_idle(&self) -> bool {
        self.threads.iter().all(|thread| thread.is_idle)
    }

    /// Each piece of news with the job that it is from. With `to_the_end`, it waits until all have finished.
    pub fn gather(&mut self, to_the_end: bool) -> Vec<(usize, News)> {
        let messages: Vec<_> =
            if to_the_end { self.messages.iter().collect() } else { self.messages.try_iter().collect() };
        let mut all = Vec::new();
        for (number, message) in messages {
            let thread = &mut self.threads[number - 1];
            match message {
                Message::News(news) => all.push((number, news)),
                Message::Idle(seen) => thread.is_idle |= seen == thread.sent,
                Message::Failed(error) => {
                    thread.is_idle = true;
                    all.push((number, News::Warning(format!("job {} has stopped: {error}", number + 1))));
                }
            }
        }
        all
    }
}

fn work(fuzzer: &mut Fuzzer, inbox: &Receiver<Order>, tell: &dyn Fn(Message)) -> Result<(), Error> {
    let board = fuzzer.search.board;
    let go_on = &mut || !board.is_over.load(Relaxed);
    let mut seen = 0;
    let mut patience = Duration::ZERO;
    while go_on() {
        let search = &mut fuzzer.search;
        match inbox.recv_timeout(std::mem::take(&mut patience)).inspect(|_| seen += 1) {
            // The campaign's own job still has a call whose copy has died.
            Ok(Order::Adopt { copy, plan, seeds }) => match Snapshot::adopt(copy, &search.job).map_err(Error::from) {
                Err(error) if error.is_of_one_call() => {}
                snapshot => {
                    _ = search.add_call(
                        Call::new(Executor::new(snapshot?, board.options.isolation), plan),
                        &seeds,
                        go_on,
                    )?
                }
            },
            Ok(Order::Import { call, mutant }) => {
                if let Some(index) = search.calls.iter().position(|own| own.plan.number == call) {
                    search.import(index, vec![mutant], Origin::Peer, go_on)?;
                }
            }
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                if !fuzzer.step(go_on)? {
                    tell(Message::Idle(seen));
                    patience = Duration::from_millis(10);
                }
            }
        }
        fuzzer.search.news.drain(..).for_each(|news| tell(Message::News(news)));
    }
    Ok(())
}
