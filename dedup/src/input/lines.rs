//! Splits a stream into lines in bounded memory.

use std::io::{self, BufRead};

use crate::parse::MAX_LINE_BYTES;

pub struct Summary {
    pub is_empty: bool,
    pub starts_binary: bool,
}

/// A carriage return ends a line too, as after a progress bar. Of a huge line only the two ends are handed on: a
/// frame is at the start of its line, and a report that follows output with no newline is at the end.
pub fn for_each(mut reader: impl BufRead, mut visit: impl FnMut(&[u8])) -> io::Result<Summary> {
    let first = reader.fill_buf()?;
    let summary = Summary { is_empty: first.is_empty(), starts_binary: first.contains(&0) };
    let (mut line, mut is_huge) = (Vec::new(), false);
    loop {
        let buffer = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
        if line.len() > MAX_LINE_BYTES {
            if !std::mem::replace(&mut is_huge, true) {
                visit(&line[..MAX_LINE_BYTES]);
            }
            line.drain(..line.len() - MAX_LINE_BYTES / 8);
        }
        // A frame that the end of the file has cut could name the wrong line. Without the first there is no stack at all.
        let is_cut_frame = || {
            crate::parse::frames::parse(&String::from_utf8_lossy(&line))
                .is_some_and(|frame| frame.number > 0 && !frame.from_debugger)
        };
        if !line.is_empty() && (end.is_some() || (buffer.is_empty() && !is_cut_frame())) {
            visit(&line);
            line.clear();
            is_huge = false;
        }
        match end.map_or(buffer.len(), |end| end + 1) {
            0 => return Ok(summary),
            used => reader.consume(used),
        }
    }
}
