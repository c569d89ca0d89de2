//! Says what a bad access was aimed at, from the sanitizer's report.

use retake_dedup::Report;

use super::own_frames;

/// A block or a variable, and where the access begins, counted from its start.
struct Aim {
    size: u64,
    offset: i64,
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
}

/// `[64, 80) 'tmp' (line 279) <== Memory access at offset 63 underflows this variable`
fn on_stack(line: &str) -> Option<Aim> {
    let (variable, access) = line.split_once("<== Memory access at offset ")?;
    let (start, end) = variable.trim().strip_prefix('[')?.split_once(')')?.0.split_once(", ")?;
    let [start, end, at] = [start, end, access.split(' ').next()?].map(|number| number.parse::<i64>().ok());
    Some(Aim { size: (end? - start?).try_into().ok()?, offset: at? - start? })
}

/// `0x1c is located 0 bytes after 12-byte region [0x10,0x1c)`, or `... global variable 'x' ... (0x10) of size 12`
fn elsewhere(line: &str) -> Option<Aim> {
    let (address, rest) = line.split_once(" is located ")?;
    let (start, size) = match rest.split_once("-byte region [") {
        Some((before, range)) => (range.split(',').next()?, before.rsplit(' ').next()?),
        None => rest.rsplit_once(" (")?.1.split_once(") of size ")?,
    };
    Some(Aim {
        size: size.trim().parse().ok()?,
        offset: hexadecimal(address)?.wrapping_sub(hexadecimal(start)?) as i64,
    })
}

/// `It gets to offset 104 of a block of 104 bytes, which was allocated at tally.c:9.`
pub fn sentence(report: &Report, text: &str) -> Option<String> {
    let Aim { size, offset } = text.lines().find_map(|line| on_stack(line).or_else(|| elsewhere(line)))?;
    let allocated = own_frames(&report.allocated).next().and_then(|frame| frame.place());
    let object = match (&report.variable, allocated) {
        (Some(variable), _) => format!("`{}`, which has {size} bytes", variable.name),
        (None, Some(place)) => format!("a block of {size} bytes, which was allocated at {place}"),
        (None, None) => format!("a block of {size} bytes"),
    };
    Some(format!("It gets to offset {offset} of {object}."))
}
