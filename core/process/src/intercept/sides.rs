//! A program's sides, by the addresses that its code has in a process.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use retake_contract::{Side, SideRules, Sides, Standing};

use crate::remote::{AddressSpace, Loaded};

/// Whose code lies at each address of a process.
#[derive(Default)]
pub struct SideMap {
    /// Sorted.
    code: Vec<(Range<u64>, Standing)>,
    /// The library's source files.
    pub library_files: BTreeSet<PathBuf>,
    /// Whether the callers' sources could be read.
    pub(super) has_declarations: bool,
}

impl SideMap {
    /// Of the installed modules, only those count that have a function which the user has named.
    pub(super) fn of(space: &AddressSpace, rules: &SideRules) -> Self {
        let counts =
            |loaded: &&Loaded| loaded.is_users() || rules.named.iter().any(|name| loaded.symbol(name).is_some());
        let own =
            space.modules.iter().filter(counts).filter_map(|loaded| Some((loaded, loaded.module.user_debug_info()?)));
        let own: Vec<_> = own.collect();
        let sides = Sides::of(&own.iter().map(|(loaded, debug)| (&*loaded.module, *debug)).collect::<Vec<_>>(), rules);
        let mut code = Vec::new();
        for ((loaded, debug), standings) in own.into_iter().zip(sides.functions) {
            for (function, standing) in debug.functions.iter().zip(standings) {
                let Some(standing) = standing else { continue };
                code.extend(function.ranges.iter().map(|range| (loaded.placed_range(range), standing)));
            }
        }
        code.sort_by_key(|(range, _)| range.start);
        Self {
            has_declarations: code.iter().any(|(_, standing)| standing.is_declared),
            code,
            library_files: sides.library_files,
        }
    }

    /// `None` for code that the user has not built.
    pub fn at(&self, address: u64) -> Option<Standing> {
        let (range, standing) = self.code[..self.code.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then_some(*standing)
    }

    /// See `at`.
    pub fn side_at(&self, address: u64) -> Option<Side> {
        self.at(address).map(|standing| standing.side)
    }
}
