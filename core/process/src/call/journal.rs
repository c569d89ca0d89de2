//! Reads the agent's notes of the public calls of a run.

use retake_agent::protocol::{Image, JournalEntry, Registers, made_by};
use retake_contract::Side;
use retake_contract::observed::{MadeBy, SeenArgument, SeenCall};

use super::Snapshot;
use crate::Result;
use crate::call::Job;

/// The calls of one run, in the order in which they have begun.
#[derive(Default)]
pub struct Journal {
    /// The public ones.
    pub calls: Vec<SeenCall>,
    /// Those of the caller's functions that look like read callbacks, each with the index of the call that made it.
    pub callbacks: Vec<(usize, SeenCall)>,
}

impl Job {
    /// Has the agent note the calls of the one case that `run` makes. See [`Snapshot::journal`].
    pub fn noting_calls<T>(&self, watched: u64, run: impl FnOnce() -> Result<T>) -> Result<T> {
        let journal = &self.arena.shared().journal;
        journal.watched.set(watched);
        journal.count.set(0);
        journal.is_noting.set(1);
        let outcome = run();
        journal.is_noting.set(0);
        outcome
    }
}

impl Snapshot {
    /// What was last noted.
    pub fn journal(&self) -> Journal {
        let noted = &self.job.arena.shared().journal;
        let mut journal = Journal::default();
        for entry in noted.entries.iter().take(noted.count.get() as usize).map(|entry| entry.get()) {
            match self.seen_call(&entry) {
                Some((call, false)) => journal.calls.push(call),
                Some((call, true)) => journal.callbacks.push((journal.calls.len().saturating_sub(1), call)),
                None => {}
            }
        }
        journal
    }

    /// Returns also whether it is a callback.
    fn seen_call(&self, entry: &JournalEntry) -> Option<(SeenCall, bool)> {
        let hooked = self.callees.by_hook(entry.hook)?;
        let images = &self.job.arena.shared().journal.images;
        let image = |Image { start, length }| {
            images.iter().skip(start as usize).take(length as usize).map(|byte| byte.get()).collect()
        };
        let argument = |(parameter, word): (usize, &Option<u32>)| {
            let register = Registers::ARGUMENTS.iter().position(|&own| Some(own as u32) == *word)?;
            Some(SeenArgument {
                parameter,
                word: entry.arguments[register],
                before: image(entry.before[register]),
                after: image(entry.after[register]),
            })
        };
        let call = SeenCall {
            callee: hooked.callee.clone(),
            made_by: match entry.made_by {
                made_by::CALLER if self.sides.side_at(entry.return_address) == Some(Side::Library) => MadeBy::Library,
                made_by::CALLER => MadeBy::Caller,
                made_by::EDITED => MadeBy::Edited,
                number => MadeBy::Inserted(usize::from(number - made_by::EDITED - 1)),
            },
            site: entry.return_address,
            arguments: hooked.words.iter().enumerate().filter_map(argument).collect(),
            result: (entry.has_returned != 0).then_some(entry.result),
            has_freed_object: entry.has_freed_object != 0,
            watched_was_freed: entry.watched_was_freed != 0,
        };
        Some((call, hooked.is_reader()))
    }
}
