//! The branches at which most of the unreached code begins.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use retake_program::{FileAddr, Module, code};

use super::{Coverage, Reach};

/// The lines of one function.
#[derive(Default)]
pub(super) struct Outline {
    /// Each with the functions that it calls.
    lines: BTreeMap<u32, Vec<String>>,
    file: PathBuf,
}

/// A line that has been reached, and leads to code that has not.
pub struct Branch<'a> {
    /// Its file.
    pub file: &'a Path,
    /// Its number.
    pub line: u32,
    /// Its function.
    pub function: &'a str,
    /// How many lines lie behind it, with those of the functions that they call and that nothing has entered.
    pub unreached: usize,
}

/// Adds the functions that are new.
pub(super) fn outline(module: &Module, outlines: &mut BTreeMap<String, Outline>) {
    let Some(debug) = module.debug_info() else { return };
    let table = debug.line_table();
    for function in &debug.functions {
        let Some(file) = function.source.as_deref().filter(|_| !outlines.contains_key(&function.name)) else {
            continue;
        };
        let is_own = |row: &&retake_program::LineRow| row.line != 0 && table.files[row.file] == file;
        let rows = function.ranges.iter().flat_map(|range| table.rows_in(range)).filter(is_own);
        let mut lines: BTreeMap<_, _> = rows.filter(|row| row.is_statement).map(|row| (row.line, Vec::new())).collect();
        for call in code::instructions(module, function).filter(|instruction| instruction.is_call_near()) {
            let callee = debug
                .function_at(FileAddr(call.near_branch_target()))
                .map(|callee| callee.name.as_str())
                .or(module.callee(&call));
            let own = table.row_at(FileAddr(call.ip())).filter(is_own).and_then(|row| lines.get_mut(&row.line));
            own.into_iter().for_each(|callees| callees.extend(callee.map(String::from)));
        }
        outlines.insert(function.name.clone(), Outline { lines, file: file.into() });
    }
}

impl Coverage {
    fn is_reached(&self, file: &Path, line: u32) -> bool {
        self.files.get(file).and_then(|lines| lines.get(&line)).is_some_and(|&reach| reach != Reach::Never)
    }

    /// The library's, those with the most behind them first.
    pub fn branches(&self) -> Vec<Branch<'_>> {
        let own = || self.outlines.iter().filter(|(_, outline)| self.library_files.contains(&outline.file));
        let is_entered = |outline: &Outline| outline.lines.keys().any(|&line| self.is_reached(&outline.file, line));
        let unentered: HashSet<_> = own().filter(|(_, outline)| !is_entered(outline)).map(|(name, _)| name).collect();
        let lines_behind = |lines: &[(&u32, &Vec<String>)]| {
            let mut pending: Vec<_> = lines.iter().flat_map(|(_, callees)| *callees).collect();
            let mut called = BTreeSet::new();
            while let Some(name) = pending.pop() {
                if unentered.contains(name) && called.insert(name) {
                    pending.extend(self.outlines[name].lines.values().flatten());
                }
            }
            lines.len() + called.into_iter().map(|name| self.outlines[name].lines.len()).sum::<usize>()
        };
        let mut branches = Vec::new();
        for (function, Outline { lines, file }) in own() {
            let lines: Vec<_> = lines.iter().collect();
            let stretches: Vec<_> =
                lines.chunk_by(|one, other| self.is_reached(file, *one.0) == self.is_reached(file, *other.0)).collect();
            for pair in stretches.windows(2).filter(|pair| self.is_reached(file, *pair[0][0].0)) {
                branches.push(Branch {
                    file,
                    line: *pair[0][pair[0].len() - 1].0,
                    function,
                    unreached: lines_behind(pair[1]),
                });
            }
        }
        branches.sort_by_key(|branch| std::cmp::Reverse(branch.unreached));
        branches
    }
}
