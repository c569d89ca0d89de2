//! Finds the first branch at which the edited call leaves the path of the original one, with a bearing on the crash.

use std::collections::{BTreeSet, HashMap, VecDeque};

use iced_x86::{FlowControl, Instruction};
use retake_log::Log;
use retake_program::FileAddr;
use retake_program::code::{checks_index, instructions};
use retake_trace::step::{Branch, Traps};
use retake_trace::timeline::{Arrival, Direction, Timeline};

use crate::Session;
use crate::machine_code::callee;
use crate::points::described;
use crate::view::sources_at;

/// Where each call goes next: as text, since the original's process is gone by the time that it is shown.
pub struct Divergence {
    pub position: u64,
    pub edited: String,
    pub original: String,
    /// Whether the paths meet again, with nothing done in between that the crash depends on.
    pub is_harmless: bool,
}

/// Paths that have parted are searched this many branches ahead for a place where they meet.
const MOST_APART: usize = 4096;
/// Each costs some milliseconds.
const MOST_HARMLESS: usize = 64;

/// The branches of the user's code, less the checks of indices and ASan's, which depend on where a buffer lies.
fn own_branches(timeline: &Timeline) -> BTreeSet<u64> {
    const SHADOW_OFFSET: u64 = 0x7fff_8000;
    /// No way from a check to its report is longer.
    const REACH: usize = 14;
    let space = timeline.space();
    let mut branches = BTreeSet::new();
    let mut reporters = HashMap::new();
    for (loaded, function) in
        described(&space).flat_map(|(loaded, debug)| debug.functions.iter().map(move |function| (loaded, function)))
    {
        let code: HashMap<u64, Instruction> =
            instructions(&loaded.module, function).map(|found| (found.ip(), found)).collect();
        let mut is_report = |call: &Instruction| {
            *reporters.entry((loaded.bias, call.near_branch_target(), call.memory_displacement64())).or_insert_with(
                || {
                    let placed =
                        crate::machine_code::instruction_at(timeline.tracee(), loaded.placed(FileAddr(call.ip())));
                    placed
                        .and_then(|call| callee(timeline.tracee(), &space, &call))
                        .is_some_and(|name| name.starts_with("__asan_report"))
                },
            )
        };
        // A check has at most two branches, and reads the shadow before the first.
        let mut is_check = |branch: &Instruction| {
            let mut ways = vec![(branch.next_ip(), 0, false), (branch.near_branch_target(), 0, false)];
            while let Some((address, steps, has_branched)) = ways.pop() {
                let Some(found) = code.get(&address).filter(|_| steps < REACH) else { continue };
                let reads_shadow = found.memory_displacement64() == SHADOW_OFFSET
                    || found.try_immediate(1).is_ok_and(|value| value == SHADOW_OFFSET);
                match found.flow_control() {
                    FlowControl::Next if !reads_shadow => ways.push((found.next_ip(), steps + 1, has_branched)),
                    FlowControl::UnconditionalBranch => {
                        ways.push((found.near_branch_target(), steps + 1, has_branched))
                    }
                    FlowControl::ConditionalBranch if !has_branched => {
                        ways.extend([found.next_ip(), found.near_branch_target()].map(|next| (next, steps + 1, true)))
                    }
                    FlowControl::Call | FlowControl::IndirectCall if is_report(found) => return true,
                    _ => {}
                }
            }
            false
        };
        let chosen = code.values().filter(|found| match found.flow_control() {
            FlowControl::ConditionalBranch => !is_check(found) && !checks_index(&loaded.module, FileAddr(found.ip())),
            flow => matches!(flow, FlowControl::IndirectBranch | FlowControl::IndirectCall),
        });
        branches.extend(chosen.map(|found| loaded.placed(FileAddr(found.ip()))));
    }
    branches
}

struct Path<'a> {
    timeline: &'a mut Timeline,
    ahead: VecDeque<Branch>,
}

impl<'a> Path<'a> {
    fn from_start(timeline: &'a mut Timeline, hidden: &BTreeSet<u64>) -> anyhow::Result<Self> {
        timeline.seek(0)?;
        let mut branches = own_branches(timeline);
        branches.retain(|branch| !hidden.contains(branch));
        timeline.mark_branches(branches);
        Ok(Self { timeline, ahead: VecDeque::new() })
    }

    /// Makes `ahead` hold so many branches, or all that are left.
    fn look_ahead(&mut self, count: usize) -> anyhow::Result<()> {
        while self.ahead.len() < count && self.timeline.position() < self.timeline.length() {
            anyhow::ensure!((self.timeline.go_on)(), "interrupted");
            self.ahead.extend(self.timeline.follow_branches(1 << 20)?);
        }
        Ok(())
    }

    fn next(&mut self) -> anyhow::Result<Option<Branch>> {
        self.look_ahead(1)?;
        Ok(self.ahead.pop_front())
    }

    /// Skips both paths to the nearest branch that they share, and returns its position on this one.
    fn meet(&mut self, other: &mut Path) -> anyhow::Result<Option<u64>> {
        self.look_ahead(MOST_APART)?;
        other.look_ahead(MOST_APART)?;
        let site = |path: &Path, index: usize| path.outcome(path.ahead.get(index).copied()).map(|[from, _]| from);
        let theirs: HashMap<_, _> =
            (0..MOST_APART).rev().filter_map(|index| Some((site(other, index)?, index))).collect();
        let shared = (0..MOST_APART).filter_map(|index| Some((index, *theirs.get(&site(self, index)?)?)));
        let Some((own, their)) = shared.min_by_key(|(own, their)| own + their) else { return Ok(None) };
        self.ahead.drain(..own);
        other.ahead.drain(..their);
        Ok(self.ahead.front().map(|branch| branch.position))
    }

    /// The same in both processes, wherever their modules are loaded.
    fn outcome(&self, branch: Option<Branch>) -> Option<[u64; 2]> {
        let space = self.timeline.space();
        branch.map(|branch| {
            [branch.from, branch.to]
                .map(|address| space.module_at(address).map_or(address, |loaded| loaded.file_address(address).0))
        })
    }

    /// The next few lines that it goes through.
    fn lines_after(&mut self, branch: Option<Branch>) -> anyhow::Result<Vec<String>> {
        /// Enough to get past the instrumentation of a few lines.
        const STEPS: u64 = 256;
        let Some(branch) = branch else { return Ok(Vec::new()) };
        let space = self.timeline.space();
        let (mut addresses, before) = (vec![branch.from], self.timeline.position());
        for position in branch.position + 1..(branch.position + STEPS).min(self.timeline.length() + 1) {
            self.timeline.seek(position)?;
            addresses.push(self.timeline.tracee().registers.rip);
        }
        self.timeline.seek(before)?;
        let mut lines: Vec<_> =
            addresses.into_iter().filter_map(|address| sources_at(&space, address)[0].place()).collect();
        lines.dedup();
        Ok(lines)
    }
}

impl Session {
    /// `None` if the edited call takes no branch that the original does not. It leaves the timeline anywhere.
    pub(crate) fn diverge(&mut self) -> anyhow::Result<Option<Divergence>> {
        anyhow::ensure!(self.log.input().is_none(), "this log holds a whole input, and no original to compare it with");
        anyhow::ensure!(!self.is_whole(), "a whole run has no edits, and so no original to compare it with");
        self.enter_call();
        let (deeds, space) = (self.deeds_behind_crash()?, self.timeline.space());
        let mut unedited = self.run_of(&Log { edits: Vec::new(), ..self.log.clone() })?.timeline;
        // The agent decides a branch that can be forced, so the edited call does not show it as one.
        let forced: BTreeSet<u64> =
            self.timeline.snapshot().iter().flat_map(|snapshot| snapshot.error_exits()).collect();
        let mut agreed_until = 0;
        let mut compare = |timeline| -> anyhow::Result<Option<Divergence>> {
            let mut edited = Path::from_start(timeline, &forced)?;
            let mut original = Path::from_start(&mut unedited, &forced)?;
            let mut harmless = Vec::new();
            while let Some(branch) = edited.next()?.filter(|_| harmless.len() < MOST_HARMLESS) {
                let other = original.next()?;
                if edited.outcome(Some(branch)) == original.outcome(other) {
                    agreed_until = if harmless.is_empty() { branch.position } else { agreed_until };
                    continue;
                }
                let lines = [edited.lines_after(Some(branch))?, original.lines_after(other)?];
                let met = edited.meet(&mut original)?.unwrap_or(u64::MAX);
                let since = &deeds[deeds.partition_point(|(position, _)| *position <= branch.position)..];
                let is_shared = |address| {
                    sources_at(&space, address)[0]
                        .place()
                        .is_some_and(|line| lines[1].iter().skip(1).any(|other| *other == line))
                };
                let mut while_apart = since.iter().take_while(|(position, _)| *position < met);
                let is_harmless =
                    !deeds.is_empty() && other.is_some() && while_apart.all(|&(_, address)| is_shared(address));
                let shared = lines[0].iter().zip(&lines[1]).take_while(|(left, right)| left == right).count();
                let [edited, original] = lines.map(|lines| match lines.get(shared) {
                    _ if shared == 0 && lines.is_empty() => "goes no further".into(),
                    Some(line) => format!("goes to {line}"),
                    None => format!("takes its own way through {}", lines[0]),
                });
                let found = Divergence { position: branch.position, edited, original, is_harmless };
                if !is_harmless {
                    return Ok(Some(found));
                }
                harmless.push(found);
            }
            Ok(harmless.into_iter().next())
        };
        let outcome = compare(&mut self.timeline);
        self.timeline.mark_branches(BTreeSet::new());
        let found = outcome?;
        let exit = self.next_exit(agreed_until, forced)?;
        Ok(exit
            .filter(|exit| found.as_ref().is_none_or(|found| found.is_harmless || exit.position < found.position))
            .or(found))
    }

    fn next_exit(&mut self, from: u64, exits: BTreeSet<u64>) -> anyhow::Result<Option<Divergence>> {
        if exits.is_empty() {
            return Ok(None);
        }
        self.timeline.seek(from)?;
        let traps = Traps::at(exits);
        let arrival = self.timeline.resume(Direction::Forwards, &traps, &|_, _| true)?;
        Ok((arrival == Arrival::Breakpoint).then(|| Divergence {
            position: self.timeline.position(),
            edited: "is made to take the error exit".into(),
            original: "goes on".into(),
            is_harmless: false,
        }))
    }
}
