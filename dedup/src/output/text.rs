//! The table, and two buckets side by side. The caller makes the text harmless for a terminal.

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Listing;
use crate::Bucket;

#[derive(Debug, thiserror::Error)]
#[error("{count} buckets have an id that starts with `{wanted}`, or such a member; give an id from the table")]
pub struct NoSuchBucket {
    wanted: String,
    count: usize,
}

fn aligned(rows: Vec<Vec<String>>) -> Vec<String> {
    /// One odd name must not push a whole column off the screen.
    const WIDEST: usize = 60;
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0).min(WIDEST)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .filter(|(_, width)| **width > 0)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect::<Vec<_>>()
            .join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

impl Listing {
    /// With `explain`, each row is followed by the reason for its severity and the frames behind its id.
    pub fn table(&self, explain: bool) -> Vec<String> {
        let status_title = if self.comparison.is_some() { "STATUS" } else { "" };
        let mut rows =
            vec![[status_title, "ID", "SEVERITY", "COUNT", "KIND", "PLACE", "EXAMPLE"].map(String::from).to_vec()];
        rows.extend(self.buckets().map(|(bucket, status)| {
            let severity = bucket.rating.severity.to_string();
            let count = format!("{:>5}", bucket.members.len());
            vec![
                status.unwrap_or_default().into(),
                bucket.id.clone(),
                severity,
                count,
                bucket.report.title(),
                self.place(bucket),
                bucket.representative.to_string(),
            ]
        }));
        let gone = self.comparison.iter().flat_map(|comparison| &comparison.gone);
        rows.extend(gone.map(|gone| ["gone", &gone.id, "", "", &gone.kind, &gone.place].map(String::from).to_vec()));
        let notes = self
            .grouping
            .buckets
            .iter()
            .map(|bucket| explain.then(|| format!("    {}; {}", bucket.rating.reason, bucket.identity)));
        let notes = std::iter::once(None).chain(notes).chain(std::iter::repeat(None));
        aligned(rows).into_iter().zip(notes).flat_map(|(row, note)| std::iter::once(row).chain(note)).collect()
    }

    /// By the start of its id, or by the name of one of its files.
    pub fn bucket(&self, wanted: &str) -> Result<&Bucket, NoSuchBucket> {
        let is_it = |bucket: &&Bucket| {
            bucket.id.starts_with(&wanted.to_lowercase()) || bucket.members.iter().any(|member| **member == *wanted)
        };
        match self.grouping.buckets.iter().filter(is_it).collect::<Vec<_>>()[..] {
            [bucket] => Ok(bucket),
            ref others => Err(NoSuchBucket { wanted: wanted.into(), count: others.len() }),
        }
    }

    /// Marked as by `diff -y`. A star is on each frame that is part of the id.
    pub fn side_by_side(&self, wanted: [&str; 2]) -> Result<Vec<String>, NoSuchBucket> {
        let buckets = [self.bucket(wanted[0])?, self.bucket(wanted[1])?];
        let lines = buckets.map(|bucket| {
            let mut lines = vec![bucket.report.title()];
            for (title, stack) in bucket.report.stacks() {
                lines.push(format!("{title}:"));
                let star = |frame| {
                    if title == bucket.identity.basis
                        && bucket.identity.frames.iter().any(|own| own.to_string() == frame)
                    {
                        '*'
                    } else {
                        ' '
                    }
                };
                lines.extend(
                    self.grouping.ignored.own(stack).map(|frame| format!(" {} {frame}", star(frame.to_string()))),
                );
            }
            lines
        });
        let mut rows = vec![vec![buckets[0].id.clone(), " ".into(), buckets[1].id.clone()]];
        for operation in capture_diff_slices(Algorithm::Myers, &lines[0], &lines[1]) {
            let left = &lines[0][operation.old_range()];
            let right = &lines[1][operation.new_range()];
            rows.extend((0..left.len().max(right.len())).map(|index| {
                let mark = match (left.get(index), right.get(index)) {
                    _ if operation.tag() == DiffTag::Equal => " ",
                    (Some(_), Some(_)) => "|",
                    (Some(_), None) => "<",
                    (None, _) => ">",
                };
                vec![
                    left.get(index).cloned().unwrap_or_default(),
                    mark.into(),
                    right.get(index).cloned().unwrap_or_default(),
                ]
            }));
        }
        Ok(aligned(rows))
    }
}
