//! The little of an explanation that `dedup` groups crashes by.

use anyhow::Context;
use iced_x86::{ConditionCode, FlowControl};
use retake_dedup::{Cause, Maker};

use super::slice::{Link, Part, Slice};
use crate::Session;
use crate::machine_code::instruction_at;
use crate::view::sources_at;

impl Session {
    /// It leaves the session anywhere.
    pub fn cause(&mut self) -> anyhow::Result<Cause> {
        let report = self.outcome.crash().context("it does not crash")?.report.clone();
        let (holders, space) = (self.go_to_fault()?, self.timeline.space());
        let address = self.timeline.tracee().registers.rip;
        let (flow, roots) = self.flow_to_fault(&report, &holders)?;
        let mut links = Slice::of(&flow, &space, &roots, address).links;
        links.retain(|link| link.part == Part::Value);
        let maker = |link: &Link| {
            let source = sources_at(&space, link.address).swap_remove(0);
            Some(Maker { at: source.place()?, function: source.function? })
        };
        let is_exact = |link: &Link| {
            let Some(found) = instruction_at(self.timeline.tracee(), link.address) else { return false };
            let is_wide = found.op0_register().is_vector_register() || found.memory_size().size() > 8;
            let makes_one_word =
                found.flow_control() == FlowControl::Next && !found.is_string_instruction() && !is_wide;
            // A conditional move chooses among values, and computes none from its condition.
            let is_choice = found.condition_code() != ConditionCode::None;
            let is_constant = |input| flow.node(input).is_some_and(|node| node.inputs().next().is_none());
            makes_one_word && (is_choice || link.node.inputs().all(is_constant))
        };
        let computing = || links.iter().filter(|link| link.computes);
        let first = links.iter().min_by_key(|link| link.position);
        let origin = |link: &Link| Some((maker(link)?, space.module_at(link.address)?.file_address(link.address).0));
        Ok(Cause {
            makers: computing().filter_map(maker).collect(),
            makes_pointer: computing().next().is_some_and(|nearest| nearest.node.is_pointer),
            origin: first.and_then(origin),
            is_origin_exact: first.is_some_and(is_exact),
        })
    }
}
