//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Listing;
use super::json::write_list;
use crate::{Frame, Severity};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Code scanning wants paths from the repository's root.
fn location(frame: &Frame) -> Value {
    let mut location = json!({"message": {"text": frame.to_string()}});
    if let Some(file) = &frame.file {
        let path = frame.source_here().unwrap_or_else(|| file.into());
        let path = std::env::current_dir()
            .ok()
            .and_then(|here| path.strip_prefix(here).ok().map(Path::to_owned))
            .unwrap_or(path);
        let uri = format!(
            "{}{}",
            if path.is_absolute() { "file://" } else { "" },
            utf8_percent_encode(&path.to_string_lossy(), ESCAPED)
        );
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": frame.line.unwrap_or(1).max(1)}});
    }
    location
}

impl Listing {
    /// As SARIF 2.1.0.
    pub fn write_sarif(&self, out: &mut dyn Write) -> io::Result<()> {
        let kinds: BTreeSet<_> = self.buckets().map(|(bucket, _)| &bucket.report.kind).collect();
        let rules: Vec<_> =
            kinds.into_iter().map(|kind| json!({"id": kind, "shortDescription": {"text": kind}})).collect();
        let tool = json!({"driver": {"name": "retake", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
        let results = self.buckets().map(|(bucket, status)| {
            let (report, rating) = (&bucket.report, bucket.rating);
            let stack = |(title, frames): (&str, &[Frame])| {
                json!({
                    "message": {"text": title},
                    "frames": frames.iter().map(|frame| json!({"location": location(frame)})).collect::<Vec<_>>(),
                })
            };
            // Code scanning refuses a whole upload for one result with no file, so the report's own may stand in.
            let mut place = bucket.place(&self.grouping.ignored).cloned().unwrap_or_default();
            place.file.get_or_insert_with(|| bucket.representative.to_string());
            let mut result = json!({
                "ruleId": report.kind,
                "level": if rating.severity == Severity::NotExploitable { "warning" } else { "error" },
                "message": {"text": format!("{} in {}. {}: {}.", report.title(), self.place(bucket), rating.severity, rating.reason)},
                "locations": [location(&place)],
                "stacks": report.stacks().map(stack).collect::<Vec<_>>(),
                "occurrenceCount": bucket.members.len(),
                "fingerprints": {"retakeBucket/v1": bucket.id},
                "partialFingerprints": {"retakeFunctions/v1": bucket.identity.loose_id()},
                "properties": {"severity": rating.severity, "representative": &*bucket.representative},
            });
            if let Some(status) = status {
                result["baselineState"] = (if status == "new" { "new" } else { "unchanged" }).into();
            }
            result
        });
        write!(
            out,
            r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{{"tool":{tool},"results":"#
        )?;
        write_list(out, results)?;
        writeln!(out, "}}]}}")
    }
}
