//! Hands over every instruction of a stretch, for data flow and for the solver.

use std::rc::Rc;

use retake_process::Result;
use retake_process::call::SingleCall;

use super::history::History;
use super::{Arrival, Timeline};
use crate::step::{Detail, Footprint, Operands, Stepper, Traps};

impl Timeline {
    /// Records up to `limit` instructions of a call for `follow_values`, and stands at the very first.
    pub fn for_values(call: SingleCall, limit: u64, go_on: &mut dyn FnMut() -> bool) -> Result<Self> {
        let (mut stepper, entry) = Stepper::start(call)?;
        // Translating takes longer than logging, so the code is translated only once.
        stepper.set_detail(Some(Detail::Values));
        let mut space = Rc::new(stepper.address_space(&entry)?);
        let recorded = History::record(&mut stepper, entry, limit, &mut space, go_on)?;
        Ok(Self::new(recorded, stepper, space))
    }

    /// Goes on to a position, and hands over every instruction on the way that has no effect, a stretch at a time.
    pub fn follow_all(&mut self, end: u64, mut take: impl FnMut(&Self, &[Footprint])) -> Result<Arrival> {
        let outcome = self.follow(end, 1 << 16, Detail::Addresses, &mut |timeline, footprints, _| {
            take(timeline, footprints);
            true
        });
        self.stepper.set_detail(None);
        outcome
    }

    /// The same with the operands of each, for as long as `take` says yes. The stretches are short, so that memory is
    /// much as their instructions found it.
    pub fn follow_values(&mut self, end: u64, take: Take) -> Result<Arrival> {
        self.follow(end, 1 << 12, Detail::Values, take)
    }

    fn follow(&mut self, end: u64, stretch: u64, detail: Detail, take: Take) -> Result<Arrival> {
        self.show_running_thread()?;
        self.stepper.set_detail(Some(detail));
        let mut buffers = Default::default();
        while self.position() < end {
            self.stepper.collected = Some(buffers);
            let outcome = self.advance_to(end.min(self.position() + stretch), &Traps::default());
            buffers = self.stepper.collected.take().unwrap_or_default();
            if !take(self, &buffers.0, &buffers.1) {
                return outcome.and(Ok(Arrival::Interrupted));
            }
            if !matches!(outcome, Ok(Arrival::Stepped)) {
                return outcome;
            }
            buffers.0.clear();
            buffers.1.clear();
        }
        Ok(Arrival::Stepped)
    }
}

/// Takes in a stretch, at whose end the timeline stands. Returns whether it wants more.
type Take<'a> = &'a mut dyn FnMut(&Timeline, &[Footprint], &[Operands]) -> bool;
