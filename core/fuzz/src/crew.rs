//! The other threads of a campaign. Each fuzzes its own copies of the calls, and all share one corpus.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{Builder, Scope};
use std::time::Duration;

use retake_contract::Mutant;
use retake_process::call::{Common, Executor, Handoff, Job};

use crate::Error;
use crate::call::{Call, Plan};
use crate::search::{News, Origin, Search, Team};

pub enum Order {
    Adopt { copy: Handoff, plan: Arc<Plan>, seeds: Vec<Mutant> },
    Import { call: usize, mutant: Mutant },
}

pub enum Message {
    News(News),
    /// It has nothing to do after this many orders.
    Idle(usize),
    Failed(String),
}

struct Member {
    orders: Sender<Order>,
    sent: usize,
    is_idle: bool,
}

pub struct Crew {
    members: Vec<Member>,
    messages: Receiver<(usize, Message)>,
}

impl Crew {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        team: &'scope Team<'scope>,
        common: &Common,
    ) -> std::io::Result<Self> {
        /// As much as the main thread has: parsers of formats recurse.
        const STACK_BYTES: usize = 8 << 20;
        let ((sender, messages), mut members) = (channel(), Vec::new());
        for number in 1..team.options.jobs {
            let (orders, inbox) = channel();
            let sender = sender.clone();
            let common = common.clone();
            Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let tell = |message| _ = sender.send((number, message));
                work(team, common, number, &inbox, &tell)
                    .unwrap_or_else(|error| tell(Message::Failed(error.to_string())));
            })?;
            members.push(Member { orders, sent: 0, is_idle: true });
        }
        Ok(Self { members, messages })
    }

    /// Threads are numbered from 1.
    pub fn order(&mut self, number: usize, order: Order) {
        let member = &mut self.members[number - 1];
        (member.sent, member.is_idle) = (member.sent + 1, member.orders.send(order).is_err());
    }

    pub fn is_idle(&self) -> bool {
        self.members.iter().all(|member| member.is_idle)
    }

    /// Each piece of news with the thread that it is from. With `to_the_end`, it waits until all have finished.
    pub fn gather(&mut self, to_the_end: bool) -> Vec<(usize, News)> {
        let messages: Vec<_> =
            if to_the_end { self.messages.iter().collect() } else { self.messages.try_iter().collect() };
        let mut read = |(number, message): (usize, Message)| {
            let member = &mut self.members[number - 1];
            member.is_idle |=
                matches!(message, Message::Failed(_)) || matches!(message, Message::Idle(seen) if seen == member.sent);
            match message {
                Message::News(news) => Some((number, news)),
                Message::Idle(_) => None,
                Message::Failed(error) => {
                    Some((number, News::Warning(format!("job {} has stopped: {error}", number + 1))))
                }
            }
        };
        messages.into_iter().filter_map(&mut read).collect()
    }
}

fn work(
    team: &Team,
    common: Common,
    number: usize,
    inbox: &Receiver<Order>,
    tell: &dyn Fn(Message),
) -> Result<(), Error> {
    let mut search = Search::new(team, Job::new(common, number)?, number);
    let mut seen = 0;
    let mut patience = Duration::ZERO;
    let go_on = &mut || !team.is_over.load(Relaxed);
    while go_on() {
        match inbox.recv_timeout(std::mem::take(&mut patience)).inspect(|_| seen += 1) {
            Ok(Order::Adopt { copy, plan, seeds }) => {
                let executor = Executor::new(search.job.adopt(copy)?, team.options.isolation);
                search.add_call(Call::new(executor, plan), &seeds, go_on)?;
            }
            Ok(Order::Import { call, mutant }) => {
                let index = search.calls.iter().position(|own| own.plan.number == call);
                index.map_or(Ok(()), |index| search.import(index, mutant, Origin::Peer, go_on))?;
            }
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if search.step(go_on)? => {}
            Err(RecvTimeoutError::Timeout) => {
                tell(Message::Idle(seen));
                patience = Duration::from_millis(10);
            }
        }
        search.news.drain(..).for_each(|news| tell(Message::News(news)));
    }
    Ok(())
}
