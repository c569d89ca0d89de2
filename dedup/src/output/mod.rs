//! The forms in which buckets are shown.

mod html;
mod json;
mod sarif;
mod text;

pub use html::{Page, document};

use crate::{Bucket, Changes, Grouping};

/// Buckets, and how they stand to a baseline if there is one.
pub struct Listing {
    /// The buckets.
    pub grouping: Grouping,
    /// How they differ from the baseline, if one was given.
    pub comparison: Option<Changes>,
}

impl Listing {
    fn buckets(&self) -> impl Iterator<Item = (&Bucket, Option<&'static str>)> {
        let status = |index: usize| {
            self.comparison.as_ref().map(|comparison| if comparison.is_new[index] { "new" } else { "known" })
        };
        self.grouping.buckets.iter().enumerate().map(move |(index, bucket)| (bucket, status(index)))
    }

    fn place(&self, bucket: &Bucket) -> String {
        bucket.place(&self.grouping.ignored).map_or_else(|| "(no stack)".into(), ToString::to_string)
    }

    /// Whether there is a bucket that the baseline does not explain.
    pub fn has_news(&self) -> bool {
        self.buckets().any(|(_, status)| status != Some("known"))
    }
}
