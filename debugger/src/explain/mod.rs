//! Explains a crash: what has gone wrong, how the bad value came about, and which lines may be to blame.

mod bytes;
mod cause;
mod clues;
mod fault;
mod leftovers;
mod neighbours;
mod object;
mod older;
mod output;
mod slice;
mod suspects;

use anyhow::Context;
pub use bytes::Input;
pub use neighbours::Condition;
use retake_dedup::{Frame, Ignored, Report};
use retake_log::Check;
use retake_process::remote::shadow_of;
use retake_program::SourceFrame;
use retake_trace::flow::{Deed, Flow, Id};
use slice::{Link, Part, Slice};
pub use suspects::Suspect;

use crate::Session;
use crate::machine_code::Holder;

const MOST_STEPS: usize = 7;

/// One event on the way to a crash.
#[derive(Clone)]
pub struct Step {
    /// `None` if it is before the history begins.
    pub position: Option<i64>,
    /// What happens, and where.
    pub text: String,
    /// Its line.
    pub at: SourceFrame,
}

/// The cause of a crash.
#[derive(Default)]
pub struct Explanation {
    /// What has gone wrong, in a sentence or two.
    pub what: Vec<String>,
    /// How the bad value came about, the nearest step first.
    pub chain: Vec<Step>,
    /// The last check on that value.
    pub check: Option<Step>,
    /// What it is made from.
    pub inputs: Vec<Input>,
    /// What tells the crash from runs with a slightly different input.
    pub conditions: Vec<Condition>,
    /// The best first.
    pub suspects: Vec<Suspect>,
    /// What retake could not find out.
    pub unknown: Vec<String>,
}

fn own_frames(stack: &[Frame]) -> impl Iterator<Item = SourceFrame> {
    let own: Vec<_> = Ignored::default().own(stack).cloned().collect();
    own.into_iter().map(|frame| SourceFrame {
        function: frame.function,
        file: frame.file,
        line: frame.line,
        ..SourceFrame::default()
    })
}

/// `a, b and back to a`, for a stack that repeats.
fn cycle(report: &Report) -> Option<String> {
    let names: Vec<_> = own_frames(&report.stack).filter_map(|frame| frame.function).skip(3).collect();
    let length = (1..names.len() / 2)
        .find(|&length| names.iter().zip(&names[length..]).take(2 * length).all(|(left, right)| left == right))?;
    let calls: Vec<_> = names[..=length].iter().rev().map(String::as_str).collect();
    Some(format!("The recursion has no limit: {}.", calls.join(" calls ")))
}

/// The comparisons that keep a loop going: those of the outermost frame that still runs.
fn loop_conditions(flow: &Flow) -> Vec<Id> {
    const RECENT: usize = 2000;
    const CONDITIONS: usize = 4;
    let recent = || flow.decisions.iter().rev().take(RECENT);
    let outermost = recent().map(|decision| decision.stack).max();
    recent().filter(|decision| Some(decision.stack) == outermost).take(CONDITIONS).map(|decision| decision.on).collect()
}

impl Session {
    fn flow(&mut self, holders: &[Holder]) -> anyhow::Result<(Flow, Vec<Id>)> {
        let mut flow = Flow::up_to_here(&mut self.timeline)?.context("interrupted")?;
        let ids = holders.iter().flat_map(|&holder| match holder {
            Holder::Register(number) => flow.in_register(number),
            Holder::Memory { address, length } => flow.in_memory(address, length as usize),
        });
        let roots = ids.collect();
        Ok((flow, roots))
    }

    /// The same at the fault, where no holder means that a decision has led there.
    fn flow_to_fault(&mut self, report: &Report, holders: &[Holder]) -> anyhow::Result<(Flow, Vec<Id>)> {
        let (flow, roots) = self.flow(holders)?;
        let roots = match holders {
            [_, ..] => roots,
            [] if report.kind == Report::HANG => loop_conditions(&flow),
            [] => flow.decisions.last().map(|last| last.on).into_iter().collect(),
        };
        Ok((flow, roots))
    }

    /// The position and the address of each instruction that the crash depends on, in order. Empty if there is no crash.
    pub(crate) fn deeds_behind_crash(&mut self) -> anyhow::Result<Vec<(u64, u64)>> {
        let Some(report) = self.outcome.crash().map(|crash| crash.report.clone()) else { return Ok(Vec::new()) };
        let (holders, space) = (self.go_to_fault()?, self.timeline.space());
        let fault = (self.timeline.position(), self.timeline.tracee().registers.rip);
        let (flow, roots) = self.flow_to_fault(&report, &holders)?;
        let mut deeds: Vec<_> = Slice::of(&flow, &space, &roots, fault.1).deeds().chain([fault]).collect();
        // A free leaves nothing in the data flow.
        if let Some(access) = self.timeline.bad_access.filter(|_| !report.freed.is_empty())
            && self.last_write(shadow_of(access.address), 1)?
            && !self.is_before_call()
        {
            self.back_to_users_code()?;
            deeds.push((self.timeline.position(), self.timeline.tracee().registers.rip));
        }
        self.enter_call();
        deeds.sort_unstable();
        Ok(deeds)
    }

    /// The nearest links in words. What the line at `own` only computes is in plain view there.
    fn chain(&mut self, links: &[Link], own: u64) -> anyhow::Result<Vec<Step>> {
        let space = self.timeline.space();
        let is_own = |link: &Link| {
            (link.node.deed == Deed::Computed || (link.node.deed == Deed::Stored && link.node.is_pointer))
                && crate::view::line_at(&space, link.address) == crate::view::line_at(&space, own)
        };
        let mut nearest: Vec<_> =
            links.iter().filter(|link| !matches!(link.part, Part::Check | Part::Choice) && !is_own(link)).collect();
        // Where an index is at fault, the travels of the pointer that it is added to say little.
        let is_aside = |link: &Link| link.part != Part::Value || (link.node.is_pointer && !link.computes);
        nearest.sort_by_key(|link| (link.distance + u32::from(is_aside(link)), std::cmp::Reverse(link.position)));
        nearest.into_iter().take(MOST_STEPS).map(|link| self.describe(link)).collect()
    }

    /// How the values in some holders came about. It leaves the session anywhere.
    pub(crate) fn origin_of(&mut self, holders: &[Holder], own: u64) -> anyhow::Result<Vec<Step>> {
        let ((flow, roots), space) = (self.flow(holders)?, self.timeline.space());
        self.chain(&Slice::of(&flow, &space, &roots, own).links, own)
    }

    /// It leaves the session anywhere.
    pub fn explain(&mut self) -> anyhow::Result<Explanation> {
        let crash = self
            .outcome
            .crash()
            .with_context(|| format!("{}, so there is no crash to explain", self.whole_ending()))?;
        let report = crash.report.clone();
        if matches!(self.log.check, Some(Check::Uninitialised | Check::Leaks)) {
            let what = vec![format!("The call has an error that no crash shows: {}.", crash.title())];
            return Ok(Explanation { what, suspects: suspects::of_check(&report), ..Explanation::default() });
        }
        let mut what = vec![format!("The {} {}.", self.subject(), self.ending())];
        what.extend(object::sentence(&report, &crash.text));
        what.extend(cycle(&report).filter(|_| report.kind == Report::STACK_OVERFLOW));
        let mut explanation = Explanation { what, ..Explanation::default() };
        let (holders, space) = (self.go_to_fault()?, self.timeline.space());
        let mut links = Vec::new();
        if space.described().next().is_none() {
            explanation.unknown.push("the program has no debug info, so no line can be named; build it with -g".into());
        } else if report.kind != Report::STACK_OVERFLOW {
            links = self.explain_values(&report, &holders, &mut explanation)?;
        }
        explanation.suspects = suspects::rank(&report, &links, &explanation.conditions, &space);
        Ok(explanation)
    }

    fn explain_values(
        &mut self,
        report: &Report,
        holders: &[Holder],
        explanation: &mut Explanation,
    ) -> anyhow::Result<Vec<Link>> {
        let (address, space) = (self.timeline.tracee().registers.rip, self.timeline.space());
        let (flow, roots) = self.flow_to_fault(report, holders)?;
        let Slice { mut links, sources, further_sources, .. } = Slice::of(&flow, &space, &roots, address);
        if !self.follow_older(&flow, &sources, &mut links)? {
            explanation.unknown.push("some values are much older than the crash, and were not followed".into());
        }
        let stale =
            self.timeline.bad_access.filter(|_| report.kind.contains("use-after") || report.kind == "double-free");
        let shown: Vec<_> = links.iter().copied().filter(|link| stale.is_none() || link.part == Part::Value).collect();
        explanation.chain = self.chain(&shown, address)?;
        let check = links
            .iter()
            .filter(|link| link.part == Part::Check && stale.is_none())
            .min_by_key(|link| (!link.computes, link.distance));
        explanation.check = check.map(|link| self.describe(link)).transpose()?;
        let mut arrivals = self.arrivals(&flow, &sources)?;
        if arrivals.is_empty() {
            arrivals = self.arrivals(&flow, &further_sources)?;
        }
        explanation.inputs = self.inputs(&arrivals)?;
        if !arrivals.is_empty() {
            let is_once = |link: &&Link| link.turns == 1 && matches!(link.node.deed, Deed::Computed | Deed::Stored);
            let numbers = links.iter().filter(|link| !matches!(link.part, Part::Check | Part::Choice)).filter(is_once);
            let probes = numbers.filter(|link| !link.node.is_pointer).take(2 * MOST_STEPS).map(|link| self.probe(link));
            let probes: Vec<_> = probes.filter_map(Result::transpose).take(MOST_STEPS).collect::<Result<_, _>>()?;
            explanation.conditions = self.conditions(&arrivals, &probes)?;
        }
        if let Some(access) = stale {
            self.go_to(i64::MAX)?;
            explanation.chain.splice(..0, self.lifetime(access.address, &report.kind)?);
        }
        Ok(links)
    }
}
