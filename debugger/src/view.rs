//! The stack as the source sees it: one level for each function, inlined or not.

use std::fmt;

use retake_process::remote::AddressSpace;
use retake_process::remote::stack::{Frame, RED_ZONE, frames};
use retake_program::{Bias, DebugInfo, LineRow, SourceFrame, Variable};
use retake_trace::step::Tracee;

#[derive(Clone)]
pub struct Level<'a> {
    pub frame: Frame<'a>,
    pub source: SourceFrame,
    /// How many levels within the same frame are deeper.
    inlined_depth: usize,
}

/// A line in one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub bias: Bias,
    pub file: usize,
    pub number: u32,
}

/// Of several rows at one address, the statement is the one to show.
fn row_at(space: &AddressSpace, address: u64) -> Option<(Bias, &DebugInfo, &LineRow)> {
    let loaded = space.module_at(address)?;
    let debug = loaded.module.user_debug_info()?;
    let at = loaded.file_address(address);
    let table = debug.line_table();
    let statement = table.rows_in(&(at..at + 1)).iter().rfind(|row| row.is_statement);
    Some((loaded.bias, debug, statement.or_else(|| table.row_at(at))?))
}

pub fn line_at(space: &AddressSpace, address: u64) -> Option<Line> {
    row_at(space, address).map(|(bias, _, row)| Line { bias, file: row.file, number: row.line })
}

pub fn sources_at(space: &AddressSpace, address: u64) -> Vec<SourceFrame> {
    let mut sources =
        space.module_at(address).map_or_else(|| vec![SourceFrame::default()], |loaded| loaded.frames_at(address));
    if let Some((_, debug, row)) = row_at(space, address) {
        let table = debug.line_table();
        // Code that the compiler made up counts towards the line before it.
        let before = &table.rows[..table.rows.partition_point(|other| other.addresses.start < row.addresses.start)];
        let row = std::iter::once(row).chain(before.iter().rev()).find(|row| row.line != 0).unwrap_or(row);
        (sources[0].file, sources[0].line) =
            (Some(table.files[row.file].to_string_lossy().into_owned()), Some(row.line));
    }
    sources
}

/// Innermost first, without retake's own frame above the call.
pub fn levels<'a>(tracee: &'a Tracee, space: &'a AddressSpace) -> impl Iterator<Item = Level<'a>> {
    frames(tracee, space).filter(|frame| !frame.loaded.is_some_and(|loaded| loaded.is_agent)).flat_map(|frame| {
        let sources = sources_at(space, frame.address).into_iter().enumerate();
        sources.map(move |(inlined_depth, source)| Level { frame: frame.clone(), source, inlined_depth })
    })
}

/// The innermost frame in the user's code.
pub fn users_frame<'a>(tracee: &'a Tracee, space: &'a AddressSpace) -> Option<Frame<'a>> {
    frames(tracee, space).find(Frame::is_users)
}

/// The frame that has an address of the current thread's stack, with its depth.
pub fn frame_holding<'a>(tracee: &'a Tracee, space: &'a AddressSpace, address: u64) -> Option<(usize, Frame<'a>)> {
    if address < tracee.registers.rsp.saturating_sub(RED_ZONE) {
        return None;
    }
    frames(tracee, space).enumerate().find(|(_, frame)| address < frame.frame_address)
}

impl<'a> Level<'a> {
    pub fn debug_info(&self) -> Option<&'a DebugInfo> {
        self.frame.loaded?.module.user_debug_info()
    }

    pub fn variables(&self) -> Vec<Variable> {
        let find = || {
            let loaded = self.frame.loaded?;
            let address = self.frame.address;
            let all = self.debug_info()?.variables_at(
                loaded.function_at(address)?,
                loaded.file_address(address),
                &self.frame,
            );
            all.into_iter().nth(self.inlined_depth)
        };
        find().unwrap_or_default()
    }
}

/// `parse at parse.c:12`
impl fmt::Display for Level<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.source.function {
            Some(function) => write!(formatter, "{function}")?,
            None => write!(formatter, "{:#x}", self.frame.program_counter())?,
        }
        match (self.source.place(), self.frame.loaded) {
            (Some(place), _) => write!(formatter, " at {place}"),
            (None, Some(loaded)) => write!(formatter, " in {}", loaded.module.file_name()),
            (None, None) => Ok(()),
        }
    }
}
