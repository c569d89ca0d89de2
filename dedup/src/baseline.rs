//! Compares buckets with those of an earlier run, also when an edit has moved their lines.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::landmarks::Landmarks;
use crate::{Bucket, Grouping};

/// A bucket as `--json` wrote it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Earlier {
    pub id: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub place: String,
    #[serde(default, skip_serializing)]
    loose_id: String,
    #[serde(default, skip_serializing)]
    line: Option<u32>,
    #[serde(default, skip_serializing)]
    merged: Vec<(String, String)>,
    #[serde(default, skip_serializing)]
    landmarks: Landmarks,
}

/// The buckets of an earlier grouping.
#[derive(Deserialize)]
pub struct Baseline {
    buckets: Vec<Earlier>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {path} as a baseline: {cause}; make one with `retake dedup --json PATH > FILE`")]
pub struct BaselineError {
    path: PathBuf,
    cause: String,
}

/// How a grouping differs from a baseline.
pub struct Changes {
    /// For each bucket.
    pub is_new: Vec<bool>,
    /// The baseline's buckets that have no report any more.
    pub gone: Vec<Earlier>,
}

impl Baseline {
    /// From the output of `dedup --json`.
    pub fn read(path: &Path) -> Result<Self, BaselineError> {
        let error = |cause: String| BaselineError { path: path.into(), cause };
        let file = std::fs::File::open(path).map_err(|cause| error(cause.to_string()))?;
        serde_json::from_reader(std::io::BufReader::new(encoding_rs_io::DecodeReaderBytes::new(file)))
            .map_err(|cause| error(cause.to_string()))
    }

    /// Tells which buckets are new, and which are gone.
    pub fn compare(&self, grouping: &Grouping) -> Changes {
        let mut by_id = HashMap::new();
        let mut by_loose_id = HashMap::<&str, Vec<usize>>::new();
        for (index, earlier) in self.buckets.iter().enumerate() {
            for (id, loose_id) in
                earlier.merged.iter().map(|(id, loose_id)| (id, loose_id)).chain([(&earlier.id, &earlier.loose_id)])
            {
                by_id.insert(id.as_str(), index);
                by_loose_id.entry(loose_id).or_default().push(index);
            }
        }
        let mut is_seen = vec![false; self.buckets.len()];
        let mut is_new = vec![true; grouping.buckets.len()];
        let names = |bucket: &Bucket| {
            bucket.merged.iter().cloned().chain([(bucket.id.clone(), bucket.identity.loose_id())]).collect::<Vec<_>>()
        };
        for (bucket, is_new) in grouping.buckets.iter().zip(&mut is_new) {
            for &earlier in names(bucket).iter().filter_map(|(id, _)| by_id.get(id.as_str())) {
                (is_seen[earlier], *is_new) = (true, false);
            }
        }
        // Each earlier bucket explains one that has moved, the nearest first; a second bug in that function is new.
        /// Bounds the pairs for a function with thousands of buckets.
        const CANDIDATES: usize = 64;
        let mut pairs = Vec::new();
        for (index, bucket) in grouping.buckets.iter().enumerate().filter(|&(index, _)| is_new[index]) {
            let line = bucket.identity.frames.first().and_then(|frame| frame.line).unwrap_or(0);
            let landmarks = std::cell::LazyCell::new(|| Landmarks::of(bucket, &grouping.ignored));
            let may_be_it = |&&earlier: &&usize| {
                let Earlier { kind, landmarks: then, .. } = &self.buckets[earlier];
                // One bad index can end in a red zone or in no memory at all, but its buffer stays where it is.
                let is_elsewhere = [kind, &bucket.report.kind].iter().all(|kind| kind.ends_with("-buffer-overflow"))
                    && *kind != bucket.report.kind;
                !is_elsewhere && landmarks.fit(then)
            };
            for (_, loose_id) in names(bucket) {
                let candidates =
                    by_loose_id.get(loose_id.as_str()).into_iter().flatten().take(CANDIDATES).filter(may_be_it);
                pairs.extend(
                    candidates.map(|&earlier| (line.abs_diff(self.buckets[earlier].line.unwrap_or(0)), index, earlier)),
                );
            }
        }
        pairs.sort_unstable();
        for (_, index, earlier) in pairs {
            if is_new[index] && !is_seen[earlier] {
                (is_seen[earlier], is_new[index]) = (true, false);
            }
        }
        Changes {
            is_new,
            gone: self
                .buckets
                .iter()
                .zip(is_seen)
                .filter(|(_, is_seen)| !is_seen)
                .map(|(earlier, _)| earlier.clone())
                .collect(),
        }
    }
}
