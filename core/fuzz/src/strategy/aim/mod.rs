//! Aims the search at chosen lines. Every path to a line goes through certain blocks. The more of them a run passes,
//! the more often it is mutated.

mod diff;
mod flow;
pub mod leads;
pub mod targets;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use flow::Flow;
use retake_contract::config::SourceLine;
use retake_process::call::{MAX_PROBES, Snapshot};
use retake_process::remote::Loaded;
use retake_program::Bias;

use crate::call::{Aim, Way};
use crate::error::Error;
use crate::options::Options;

/// One program's control flow.
struct Map {
    flow: Flow,
    /// For each target.
    addresses: Vec<Vec<u64>>,
    /// The blocks that lead to any.
    sources: HashSet<u64>,
    modules: Vec<(PathBuf, Bias)>,
}

#[derive(Default)]
pub struct Aiming {
    /// By the paths and biases of the modules.
    maps: HashMap<Vec<(PathBuf, Bias)>, Map>,
    said: HashSet<String>,
    has_code: bool,
}

impl Map {
    fn of(
        snapshot: &Snapshot,
        targets: &[SourceLine],
        modules: Vec<(PathBuf, Bias)>,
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
            addresses.into_iter().map(|address| bias.placed(address)).collect()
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
            if way.is_empty() && !addresses.is_empty() && options.selection.is_named(snapshot.entry.function()) {
                warn_once(&format!("{target} cannot be reached from `{}`", snapshot.entry.function()));
            }
            way.drain(..way.len().saturating_sub(share));
            let line = addresses.iter().copied().take(if way.is_empty() { 0 } else { share }).collect();
            aim.ways.push(Way { blocks: way, line });
        }
        aim.probes = aim.ways.iter().flat_map(|way| way.blocks.iter().chain(&way.line)).copied().collect();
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
