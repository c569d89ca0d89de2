//! The line table in the direction that addr2line does not offer: from source lines to code.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use gimli::Reader as _;

use crate::{DebugInfo, FileAddr, Function, Reader};

/// A stretch of code that belongs to one line.
#[derive(Clone, Debug)]
pub struct LineRow {
    /// Where it is.
    pub addresses: Range<FileAddr>,
    /// An index into `LineTable::files`.
    pub file: usize,
    /// 0 for code that the compiler made up.
    pub line: u32,
    /// Whether the compiler recommends its start as a place to stop.
    pub is_statement: bool,
    /// Whether the compiler marks it as the end of a function's prologue.
    pub ends_prologue: bool,
}

/// Which code belongs to which line, for a whole module.
#[derive(Default)]
pub struct LineTable {
    /// The whole path of each source file.
    pub files: Vec<PathBuf>,
    /// Sorted by address. Several statements may start at one, and all but the last are then empty.
    pub rows: Vec<LineRow>,
}

impl LineTable {
    pub(crate) fn read(debug: &DebugInfo) -> Self {
        let mut table = Self::default();
        let mut known = HashMap::new();
        for unit in debug.units.iter().filter(|unit| !unit.supplement) {
            // A damaged unit costs only its own lines.
            _ = debug
                .dwarf
                .unit(unit.header.clone())
                .and_then(|unit| table.add(unit.unit_ref(&debug.dwarf), &mut known));
        }
        table.rows.retain(|row| debug.function_at(row.addresses.start).is_some());
        table.rows.sort_by_key(|row| row.addresses.start);
        table
    }

    fn add(&mut self, unit: gimli::UnitRef<Reader>, known: &mut HashMap<PathBuf, usize>) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        let mut files = HashMap::new();
        let mut open = None::<LineRow>;
        while let Some((_, row)) = rows.next_row()? {
            self.rows.extend(
                open.take().map(|open| LineRow { addresses: open.addresses.start..FileAddr(row.address()), ..open }),
            );
            if row.end_sequence() {
                continue;
            }
            let file = *files.entry(row.file_index()).or_insert_with(|| {
                let path = file_path(unit, row.file_index()).unwrap_or_default();
                *known.entry(path.clone()).or_insert_with(|| {
                    self.files.push(path);
                    self.files.len() - 1
                })
            });
            open = Some(LineRow {
                addresses: FileAddr(row.address())..FileAddr(row.address()),
                file,
                line: row.line().map_or(0, |line| line.get() as u32),
                is_statement: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            });
        }
        Ok(())
    }

    /// The row that covers an address.
    pub fn row_at(&self, address: FileAddr) -> Option<&LineRow> {
        let before = &self.rows[..self.rows.partition_point(|row| row.addresses.start <= address)];
        before.last().filter(|row| row.addresses.contains(&address))
    }

    /// The rows that start in a range.
    pub fn rows_in(&self, addresses: &Range<FileAddr>) -> &[LineRow] {
        let index = |address| self.rows.partition_point(|row| row.addresses.start < address);
        &self.rows[index(addresses.start)..index(addresses.end).max(index(addresses.start))]
    }

    /// The files whose paths end like `name`, or with which `name` ends, as when it is from another checkout.
    pub fn files_named(&self, name: &Path) -> Vec<usize> {
        let name = tidy(name);
        let shared = |path: &PathBuf| path.iter().rev().zip(name.iter().rev()).take_while(|(a, b)| a == b).count();
        let most = self.files.iter().map(shared).max().unwrap_or(0).max(1);
        (0..self.files.len()).filter(|&file| shared(&self.files[file]) == most).collect()
    }

    /// The statements of a line, or of the next that has code. `None` if there is no such file, or no such line.
    pub fn statements_from(&self, file: &Path, line: u32) -> Option<(u32, Vec<FileAddr>)> {
        let files = self.files_named(file);
        let later =
            || self.rows.iter().filter(|row| row.is_statement && row.line >= line.max(1) && files.contains(&row.file));
        let nearest = later().map(|row| row.line).min()?;
        Some((nearest, later().filter(|row| row.line == nearest).map(|row| row.addresses.start).collect()))
    }

    /// The first address at which the parameters can be read. For gcc it is where gdb breaks.
    pub fn prologue_end(&self, function: &Function) -> Option<FileAddr> {
        let rows = self.rows_in(function.ranges.first()?);
        // clang's mark comes too soon in instrumented code: at the coverage call, before the parameters are stored.
        if rows.iter().any(|row| row.ends_prologue) {
            self.after_prologue(function)
        } else {
            rows.get(1).map(|row| row.addresses.start)
        }
    }

    /// The first statement of the body.
    pub fn after_prologue(&self, function: &Function) -> Option<FileAddr> {
        let first = function.ranges.first()?;
        let rows = self.rows_in(first);
        let opening = rows.first().map(|row| (row.file, row.line));
        let is_body = |row: &&LineRow| row.is_statement && row.line != 0 && Some((row.file, row.line)) != opening;
        let marked = rows.iter().position(|row| row.ends_prologue).unwrap_or(0);
        let body = rows[marked..].iter().find(is_body);
        // In a function of one line, clang's mark is before the parameters are stored.
        let on_same_line = || rows.iter().skip(marked + 1).find(|row| row.line != 0).or(rows.get(marked.max(1)));
        let body = body.or_else(on_same_line);
        Some(body.map_or(first.start, |row| row.addresses.start))
    }
}

/// Resolves `.` and `..` without asking the file system, which may not have the source.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            _ => tidy.push(part),
        }
        tidy
    })
}

/// The whole path of one of a unit's files.
pub(crate) fn file_path(unit: gimli::UnitRef<Reader>, number: u64) -> Option<PathBuf> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(number)?;
    let parts =
        file.directory(header).into_iter().chain([file.path_name()]).filter_map(|value| unit.attr_string(value).ok());
    let parts = unit.comp_dir.clone().into_iter().chain(parts);
    Some(tidy(&parts.filter_map(|part| Some(part.to_string_lossy().ok()?.into_owned())).collect::<PathBuf>()))
}
