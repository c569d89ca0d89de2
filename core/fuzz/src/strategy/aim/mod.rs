//! Aims the search at chosen lines: a log is as near as the last of the line's dominators that it passes.

pub mod diff;
mod flow;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use flow::Flow;
use retake_contract::Mutant;
use retake_contract::config::SourceLine;
use retake_process::call::{MAX_PROBES, Snapshot};
use retake_process::remote::Loaded;

use crate::search::{News, Search};
use crate::{Arrival, Error, Moment, Options};

/// What one call is probed for.
#[derive(Clone, Default)]
pub struct Aim {
    /// Sorted.
    probes: Vec<u64>,
    /// For each target, the blocks on the way, and the line's own addresses.
    ways: Vec<[Vec<u64>; 2]>,
}

impl Aim {
    pub fn has_arrived(&self, depths: &[u32]) -> bool {
        self.ways.iter().zip(depths).any(|([way, _], &depth)| depth as usize > way.len())
    }
}

/// One program's control flow.
struct Map {
    flow: Flow,
    /// For each target.
    addresses: Vec<Vec<u64>>,
    /// The blocks that lead to any.
    sources: HashSet<u64>,
    modules: Vec<(PathBuf, u64)>,
}

#[derive(Default)]
pub struct Aiming {
    /// By the paths and biases of the modules.
    maps: HashMap<Vec<(PathBuf, u64)>, Map>,
    said: HashSet<String>,
    has_code: bool,
}

impl Map {
    fn of(
        snapshot: &Snapshot,
        targets: &[SourceLine],
        modules: Vec<(PathBuf, u64)>,
        warn: &mut dyn FnMut(&str),
    ) -> Self {
        let mut locate = |target: &SourceLine| {
            let tables = || snapshot.space.described().map(|(loaded, debug)| (loaded.bias, debug.line_table()));
            // Past the end of a file's code, the nearest line is an earlier one.
            let nearest = |line| {
                tables()
                    .filter_map(|(bias, table)| Some((table.statements_from(Path::new(&target.file), line)?, bias)))
                    .min()
            };
            let earlier = || (1..target.line.min(1 << 20)).rev().step_by(8).take(64).find_map(nearest);
            let Some(((line, addresses), bias)) = nearest(target.line).or_else(earlier) else {
                warn(&format!("{target} is in no source file of the program that has code near it"));
                return Vec::new();
            };
            if line != target.line {
                warn(&format!("{target} has no code, so the target is line {line}"));
            }
            addresses.into_iter().map(|address| address.wrapping_add(bias)).collect()
        };
        let addresses: Vec<Vec<u64>> = targets.iter().map(&mut locate).collect();
        let mut flow = Flow::of(snapshot);
        Self { sources: flow.sources(&addresses.concat()), flow, addresses, modules }
    }
}

impl Aiming {
    /// False only if a program that has the function is known to have no way from it.
    pub fn may_reach(&self, entry: u64, loaded: &Loaded) -> bool {
        let mut maps = self
            .maps
            .values()
            .filter(|map| map.modules.iter().any(|(path, bias)| (path, *bias) == (&loaded.module.path, loaded.bias)))
            .peekable();
        maps.peek().is_none() || maps.any(|map| map.sources.contains(&entry))
    }

    /// `None` if there are targets, but the function can reach none. It sets the snapshot's probes.
    pub fn aim(
        &mut self,
        snapshot: &Snapshot,
        options: &Options,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Option<Aim>, Error> {
        if options.targets.is_empty() {
            return Ok(Some(Aim::default()));
        }
        let mut warn_once = |text: &str| {
            if self.said.insert(text.to_owned()) {
                warn(text);
            }
        };
        let modules: Vec<_> =
            snapshot.space.modules.iter().map(|loaded| (loaded.module.path.clone(), loaded.bias)).collect();
        let map = self
            .maps
            .entry(modules.clone())
            .or_insert_with(|| Map::of(snapshot, &options.targets, modules, &mut warn_once));
        let mut aim = Aim::default();
        let share = (MAX_PROBES / options.targets.len() / 2).max(1);
        for (target, addresses) in options.targets.iter().zip(&map.addresses) {
            self.has_code |= !addresses.is_empty();
            let mut way = map.flow.dominators(snapshot.target.entry(), addresses);
            if way.is_empty() && !addresses.is_empty() && options.selection.is_named(&snapshot.id.function) {
                warn_once(&format!("{target} cannot be reached from `{}`", snapshot.id.function));
            }
            way.drain(..way.len().saturating_sub(share));
            let line = addresses.iter().copied().take(if way.is_empty() { 0 } else { share }).collect();
            aim.ways.push([way, line]);
        }
        aim.probes = aim.ways.concat().concat();
        aim.probes.sort_unstable();
        aim.probes.dedup();
        snapshot.set_probes(&aim.probes)?;
        Ok(Some(aim).filter(|aim| !aim.probes.is_empty()))
    }

    pub fn require_a_way(&self, options: &Options, has_calls: bool) -> Result<(), Error> {
        let all = || options.targets.iter().take(3).map(SourceLine::to_string).collect::<Vec<_>>().join(", ");
        match () {
            _ if self.maps.is_empty() || has_calls => Ok(()),
            _ if !self.has_code => Err(Error::Aim(format!(
                "{}: the debug info has no such file or line; `retake list PROGRAM` shows the files",
                all()
            ))),
            _ => Err(Error::Aim(format!(
                "{}: it is unreachable from the functions that can be fuzzed; choose another with -f, or try --all",
                all()
            ))),
        }
    }
}

impl Search<'_> {
    /// How far the mutant gets towards each target. With an `outcome`, each arrival is told of.
    pub fn probe(
        &mut self,
        index: usize,
        mutant: &Mutant,
        outcome: Option<&'static str>,
        when: Moment,
    ) -> Result<Vec<u32>, Error> {
        let call = &mut self.calls[index];
        let plan = call.plan.clone();
        if plan.aim.probes.is_empty() || !self.job.arena.store(0, &plan.model, mutant) {
            return Ok(Vec::new());
        }
        let hits = call.executor.probe(plan.aim.probes.len(), &plan.quick)?;
        let is_hit =
            |address: &u64| plan.aim.probes.binary_search(address).is_ok_and(|probe| hits.get(probe) == Some(&true));
        let mut depths = Vec::new();
        for (target, [way, line]) in plan.aim.ways.iter().enumerate() {
            let has_arrived = line.iter().any(is_hit);
            depths.push(if has_arrived {
                way.len() + 1
            } else {
                way.iter().rposition(is_hit).map_or(0, |last| last + 1)
            } as u32);
            let arrival =
                |outcome| News::Arrived(Box::new(Arrival { target, outcome, log: call.log(self.team, mutant), when }));
            self.news.extend(outcome.filter(|_| has_arrived).map(arrival));
        }
        Ok(depths)
    }
}
