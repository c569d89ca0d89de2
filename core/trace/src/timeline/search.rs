//! Goes backwards, by running forwards from checkpoints.

use crate::step::{Halt, Traps};
use retake_process::Result;

use super::history::{Context, History};
use super::{Arrival, Filter};

type Hit = (u64, Arrival);

/// Each hit of a trap costs as much as some 100,000 instructions.
const FEW_HITS: u64 = 16;

impl History {
    /// One instruction backwards. gdb asks for many in a row, so a stretch of them is made ready to be undone.
    pub fn step_back(&mut self, context: &mut Context, traps: &Traps) -> Result<Arrival> {
        const STRETCH: u64 = 96;
        let here = self.current.position;
        if here == self.start() {
            return Ok(Arrival::Start);
        }
        if self.undo.is_empty() {
            self.seek(context, here.saturating_sub(STRETCH))?;
            while self.current.position < here {
                self.step(context, &Traps::default())?;
            }
        }
        let watch = match self.undo.last() {
            Some(undo) => undo.hits(&traps.watches),
            None if traps.watches.is_empty() => None,
            None => {
                self.seek(context, here - 1)?;
                if let Some(Halt::Watch(watch)) = self.step(context, traps)? { Some(watch) } else { None }
            }
        };
        self.seek(context, here - 1)?;
        Ok(watch.map_or(Arrival::Stepped, Arrival::Watch))
    }

    /// Goes back to the latest breakpoint, or to just before the latest instruction that touched a watch.
    pub fn go_back(&mut self, context: &mut Context, traps: &Traps, filter: Filter) -> Result<Arrival> {
        while let Some(undo) = self.undo.last() {
            let watch = undo.hits(&traps.watches);
            self.seek(context, self.current.position - 1)?;
            match watch {
                Some(watch) => return Ok(Arrival::Watch(watch)),
                None if self.is_at_breakpoint(context, traps, filter) => return Ok(Arrival::Breakpoint),
                None => {}
            }
        }
        let has_traps = !traps.breakpoints.is_empty() || !traps.watches.is_empty();
        let mut end = if has_traps { self.current.position } else { self.start() };
        let mut hit = None;
        while hit.is_none() && end > self.start() {
            let start = self.checkpoints.at_or_before(end - 1).position;
            hit = self.last_hit(context, start..end, traps, filter, FEW_HITS)?;
            end = start;
        }
        let (position, arrival) = hit.unwrap_or((self.start(), Arrival::Start));
        self.seek(context, position)?;
        Ok(arrival)
    }

    pub fn is_at_breakpoint(&self, context: &Context, traps: &Traps, filter: Filter) -> bool {
        traps.breakpoints.contains(&self.current.registers.rip)
            && !self.is_interrupted()
            && filter(&self.current, context.space)
    }

    fn last_hit(
        &mut self,
        context: &mut Context,
        stretch: std::ops::Range<u64>,
        traps: &Traps,
        filter: Filter,
        most_hits: u64,
    ) -> Result<Option<Hit>> {
        if !(context.go_on)() {
            return Ok(Some((stretch.end, Arrival::Interrupted)));
        }
        self.seek(context, stretch.start)?;
        let mut last = None;
        for hits in 0.. {
            let here = self.current.position;
            if here >= stretch.end {
                break;
            }
            // Where hits are dense, the wanted one is near the end.
            if hits == most_hits && stretch.end - here > 8 * most_hits {
                let split = stretch.end - (stretch.end - here) / 8;
                return Ok(match self.last_hit(context, split..stretch.end, traps, filter, FEW_HITS)? {
                    None => self.last_hit(context, here..split, traps, filter, 2 * most_hits)?.or(last),
                    later => later,
                });
            }
            if self.is_at_breakpoint(context, traps, filter) {
                last = Some((here, Arrival::Breakpoint));
            }
            match self.advance(context, stretch.end, traps)? {
                Some(Halt::Watch(watch)) => last = Some((self.current.position - 1, Arrival::Watch(watch))),
                Some(_) if (context.go_on)() => {}
                _ => return Ok(Some((stretch.end, Arrival::Interrupted))),
            }
        }
        Ok(last)
    }
}
