//! What tells a bug whose lines have moved from another bug in the same function.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Bucket, Ignored};

/// An edit between two frames of one file moves them apart. More than this is taken for another place.
const MOST_DRIFT: u64 = 25;
const FRAMES: usize = 6;

/// A baseline from before these were kept has none, and then contradicts nothing.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Landmarks {
    /// A digest of the text of the bug's own line, if the source was at hand.
    source: Option<String>,
    /// The variable that was overrun.
    variable: Option<String>,
    /// The functions in the same file that are on its stacks, each with its distance in lines from the bug.
    neighbours: Vec<(String, i64)>,
}

/// A source that has changed since the report was written may have anything on that line.
fn source_line(bucket: &Bucket) -> Option<String> {
    let frame = bucket.identity.frames.first()?;
    let path = frame.source_here()?;
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    changed(Path::new(&*bucket.representative)).filter(|&reported| changed(&path) <= Some(reported))?;
    let text = std::fs::read(path).ok()?;
    let line = text.split(|&byte| byte == b'\n').nth(frame.line?.checked_sub(1)? as usize)?;
    let letters: Vec<u8> = line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Some(blake3::hash(&letters).to_hex()[..12].to_owned())
}

impl Landmarks {
    pub fn of(bucket: &Bucket, ignored: &Ignored) -> Self {
        let Some(top) = bucket.identity.frames.first() else { return Self::default() };
        let frames = bucket.report.stacks().flat_map(|(_, stack)| ignored.own(stack).take(FRAMES));
        let near = frames.filter(|frame| frame.file == top.file && *frame != top);
        let neighbours =
            near.filter_map(|frame| Some((frame.plain_function()?, i64::from(frame.line?) - i64::from(top.line?))));
        Self {
            source: source_line(bucket),
            variable: bucket.report.variable.as_ref().map(|variable| variable.name.clone()),
            neighbours: neighbours.collect(),
        }
    }

    /// Whether both could be of one bug, before and after an edit elsewhere.
    pub fn fit(&self, other: &Self) -> bool {
        if self.variable.as_ref().zip(other.variable.as_ref()).is_some_and(|(one, other)| one != other) {
            return false;
        }
        if let Some((one, other)) = self.source.as_ref().zip(other.source.as_ref()) {
            return one == other;
        }
        let drift = |(function, distance): &(String, i64)| {
            other.neighbours.iter().filter(|(name, _)| name == function).map(|(_, then)| then.abs_diff(*distance)).min()
        };
        self.neighbours.iter().filter_map(drift).all(|drift| drift <= MOST_DRIFT)
    }
}
