//! Ranks the lines that may hold the bug.

use retake_dedup::Report;
use retake_process::remote::AddressSpace;
use retake_program::SourceFrame;
use retake_trace::flow::Deed;

use super::slice::{Link, Part};
use super::{Condition, Explanation, own_frames};
use crate::view::sources_at;

const MOST: usize = 5;
/// About two lines of instrumented code, in instructions.
const GUARDED: u64 = 40;
/// A line whose value tells crashing neighbours from passing ones counts as one line nearer.
const SEPARATING: f64 = 1.25;

/// A line that may hold the bug.
pub struct Suspect {
    /// Where it is.
    pub at: SourceFrame,
    /// Why it may.
    pub reason: &'static str,
    /// Whether it works out a value or a size. Unrelated crashes go through the same calls and checks.
    is_particular: bool,
}

impl Explanation {
    /// A line that works out a value for both, and is the likeliest such line for one of them.
    pub fn cause_shared_with(&self, other: &Self) -> Option<String> {
        let places = |explanation: &Self, count| {
            let first = explanation.suspects.iter().take(3).filter(|suspect| suspect.is_particular);
            first.take(count).filter_map(|suspect| suspect.at.place()).collect::<Vec<_>>()
        };
        let shared = |one, other| places(one, 1).pop().filter(|place| places(other, 3).contains(place));
        shared(self, other).or_else(|| shared(other, self))
    }
}

/// A line in a template of the C++ library is not the user's to change.
fn is_users(at: &SourceFrame) -> bool {
    at.line.is_some() && !at.file.as_ref().is_some_and(|file| file.contains("/include/c++/"))
}

/// A score halves about every third line of distance.
fn fading(score: f64, distance: usize) -> f64 {
    score * 0.8f64.powi(distance as i32)
}

/// For a leak or an uninitialised value, whose report has all that is known.
pub fn of_check(report: &Report) -> Vec<Suspect> {
    let place = |stack, reason| own_frames(stack).next().map(|at| Suspect { at, reason, is_particular: false });
    let use_of_value = place(&report.stack, "it uses a value that nothing has written");
    match &*report.kind {
        Report::LEAK => place(&report.stack, "it allocates the block that is lost").into_iter().collect(),
        _ => use_of_value.into_iter().chain(place(&report.allocated, "it allocates that memory")).collect(),
    }
}

pub fn rank(report: &Report, links: &[Link], conditions: &[Condition], space: &AddressSpace) -> Vec<Suspect> {
    let mut all: Vec<(f64, SourceFrame, &'static str)> = Vec::new();
    let (is_stale, is_null) = (!report.freed.is_empty(), report.address.is_some_and(|address| address < 4096));
    let mut add_stack = |stack, score: f64, fade: f64, first, others| {
        let frames = own_frames(stack).take(MOST).zip(0..);
        all.extend(frames.map(|(at, depth)| (score * fade.powi(depth), at, if depth == 0 { first } else { others })));
    };
    match &*report.kind {
        Report::STACK_OVERFLOW => add_stack(&report.stack, 200.0, 1.0, "it recurses", "it is part of the recursion"),
        _ => add_stack(&report.stack, 80.0, 0.8, "it crashes, and may lack a check", "it makes the call that crashes"),
    }
    add_stack(
        &report.freed,
        110.0,
        0.9,
        "it frees the block while a pointer to it remains",
        "it leads to the block being freed",
    );
    add_stack(
        &report.allocated,
        if is_stale { 30.0 } else { 65.0 },
        0.8,
        "it allocates the block",
        "it asks for the block",
    );
    let from_stacks = all.len();
    let mut earlier_checks = 0;
    let crash = own_frames(&report.stack).next().and_then(|top| top.place());
    // Inner frames that only pass their arguments on are not where a pointer has met the wrong length.
    let computes_in = |frame: &SourceFrame| {
        let mut making = links.iter().filter(|link| link.part == Part::Value && link.computes);
        making.any(|link| sources_at(space, link.address)[0].function == frame.function)
    };
    let passing = own_frames(&report.stack).take(MOST).find(computes_in).filter(|_| !is_stale);
    all.extend(passing.map(|at| (79.0, at, "it passes the bad value to the call that crashes")));
    for link in
        links.iter().filter(|link| link.part != Part::Value || sources_at(space, link.address)[0].place() != crash)
    {
        let resets = link.node.is_state && link.node.deed == Deed::Stored && link.node.inputs().next().is_none();
        let (score, reason) = match link.part {
            Part::Check | Part::Bound | Part::Choice if is_stale => (30.0, "it checks the stale pointer"),
            Part::Check if !link.computes && !is_null => (30.0, "it checks the pointer"),
            Part::Value | Part::Size | Part::Bound if resets && !is_stale => {
                (95.0, "it resets what the crash depends on")
            }
            Part::Choice => (90.0, "it chooses the size of the block"),
            Part::Value if link.node.is_pointer && !link.computes && !is_stale => (40.0, "it passes the pointer on"),
            // Of two checks that are as near, the later has let the value through last.
            Part::Check => (fading(100.0, earlier_checks / 2), "its check lets the bad value through"),
            Part::Value if is_stale => (85.0, "it keeps the pointer that becomes stale"),
            Part::Value => (if link.computes { 90.0 } else { 62.0 }, "it makes the bad value"),
            Part::Size if is_stale => (30.0, "it allocates the block"),
            Part::Size => (if link.computes { 95.0 } else { 65.0 }, "it decides the size of the block"),
            Part::Bound => {
                (if link.computes { 105.0 } else { 65.0 }, "it makes the bound that the value is checked against")
            }
        };
        // A check is no further than the line right after it, which it guards.
        let guarded = links.iter().filter(|other| {
            link.part == Part::Check
                && other.part == Part::Value
                && other.computes
                && other.position.wrapping_sub(link.position) < GUARDED
        });
        let distance = guarded.map(|other| other.distance).fold(link.distance, u32::min);
        earlier_checks += usize::from(link.part == Part::Check && link.computes);
        all.push((fading(score, distance as usize), sources_at(space, link.address).swap_remove(0), reason));
    }
    let making = links.iter().filter(|link| link.computes && !matches!(link.part, Part::Check | Part::Choice));
    let computing: Vec<_> = making.map(|link| sources_at(space, link.address)[0].place()).collect();
    for (score, at, _) in &mut all[from_stacks..] {
        if conditions.iter().any(|condition| condition.step.at.place() == at.place()) {
            *score *= SEPARATING;
        }
    }
    // The program that only drives a library is seldom at fault.
    let main =
        own_frames(&report.stack).find(|frame| frame.function.as_deref() == Some("main")).and_then(|main| main.file);
    let name = |file: &Option<String>| file.as_deref().and_then(|file| file.rsplit('/').next()).map(str::to_owned);
    let is_in_library = own_frames(&report.stack).next().is_some_and(|top| name(&top.file) != name(&main));
    all.iter_mut()
        .filter(|(_, at, _)| is_in_library && name(&at.file) == name(&main))
        .for_each(|(score, ..)| *score /= 4.0);
    all.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut suspects: Vec<Suspect> = Vec::new();
    for (_, at, reason) in all.into_iter().filter(|(_, at, _)| is_users(at)) {
        if suspects.len() < MOST && suspects.iter().all(|known| known.at.place() != at.place()) {
            let is_particular = computing.contains(&at.place());
            suspects.push(Suspect { at, reason, is_particular });
        }
    }
    suspects
}
