//! Follows values that are older than the stretch of the data flow, by going back to where they were written.

use retake_trace::flow::{Flow, Origin, Source};
use retake_trace::step::Traps;
use retake_trace::timeline::{Arrival, Direction};

use super::slice::{Link, Slice};
use crate::Session;
use crate::machine_code::Holder;
use crate::view::users_frame;

/// Each takes a pass over the run and another stretch: about a second.
const MOST_HOPS: usize = 3;

impl Session {
    /// Adds the links behind the nearest of those sources. Returns whether none is left to follow.
    pub(super) fn follow_older(
        &mut self,
        flow: &Flow,
        sources: &[Source],
        links: &mut Vec<Link>,
    ) -> anyhow::Result<bool> {
        let space = self.timeline.space();
        let words = |start: u64, sources: &[Source]| {
            let older = sources.iter().filter(|source| start > 0 && source.origin == Origin::Memory);
            let mut words: Vec<_> = older.map(|source| (start, source.offset)).collect();
            words.dedup_by_key(|(_, address)| *address / 4);
            words
        };
        let mut pending = std::collections::VecDeque::from(words(flow.start, sources));
        for _ in 0..MOST_HOPS {
            let Some((start, address)) = pending.pop_front() else { break };
            self.timeline.seek(start)?;
            let arrival = self.timeline.resume(Direction::Backwards, &Traps::on_writes(address, 1), &|_, _| true)?;
            if !matches!(arrival, Arrival::Watch(_)) || users_frame(self.timeline.tracee(), &space).is_none() {
                continue;
            }
            self.timeline.step(Direction::Forwards, &Traps::default())?;
            let (flow, roots) = self.flow(&[Holder::Memory { address, length: 1 }])?;
            let slice = Slice::of(&flow, &space, &roots, 0);
            let known: Vec<_> = links.iter().map(|link| link.address).collect();
            let new = slice.links.iter().filter(|link| !known.contains(&link.address));
            links.extend(new.map(|link| Link { distance: link.distance + 1, ..*link }));
            pending.extend(words(flow.start, &slice.sources));
        }
        Ok(pending.is_empty())
    }
}
