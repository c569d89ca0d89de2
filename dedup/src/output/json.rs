//! `--json`, which also serves as a baseline.

use std::io::{self, Write};

use serde_json::json;

use super::Listing;
use crate::landmarks::Landmarks;

/// One value at a time, so that many buckets cost no more memory than they do already.
pub fn write_list(out: &mut dyn Write, values: impl Iterator<Item = serde_json::Value>) -> io::Result<()> {
    write!(out, "[")?;
    for (index, value) in values.enumerate() {
        write!(out, "{}\n{value}", if index == 0 { "" } else { "," })?;
    }
    write!(out, "]")
}

impl Listing {
    /// As `--json` prints it.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        /// Each costs a look at a source file, and nobody keeps a baseline of more.
        const MOST_LANDMARKS: usize = 5000;
        let buckets = self.buckets().enumerate().map(|(index, (bucket, status))| {
            let identity = &bucket.identity;
            json!({
                "id": bucket.id,
                "kind": bucket.report.kind,
                "severity": bucket.rating.severity,
                "reason": bucket.rating.reason,
                "status": status,
                "place": self.place(bucket),
                "count": bucket.members.len(),
                "reports": bucket.reports,
                "representative": &*bucket.representative,
                "basis": identity.basis,
                "frames": identity.frames.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "object": identity.object,
                "loose_id": identity.loose_id(),
                "line": identity.frames.first().and_then(|frame| frame.line),
                "merged": bucket.merged,
                "landmarks": if index < MOST_LANDMARKS { Landmarks::of(bucket, &self.grouping.ignored) } else { Landmarks::default() },
                "members": bucket.members.iter().map(|member| &**member).collect::<Vec<_>>(),
            })
        });
        write!(out, "{{\"buckets\":")?;
        write_list(out, buckets)?;
        write!(out, ",\n\"skipped\":")?;
        write_list(
            out,
            self.grouping.skipped.iter().map(|skipped| json!({"path": skipped.path, "reason": skipped.reason})),
        )?;
        if let Some(comparison) = &self.comparison {
            write!(out, ",\n\"gone\":{}", json!(comparison.gone))?;
        }
        writeln!(out, "}}")
    }
}
