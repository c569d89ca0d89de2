//! One page that needs nothing else. maud escapes everything that comes from a report.

use std::collections::HashMap;
use std::path::PathBuf;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Listing;
use crate::{Bucket, Frame};

const CONTEXT_LINES: usize = 4;
/// A browser copes with no more. The JSON has everything.
const MOST_BUCKETS: usize = 2000;
const MOST_LISTED: usize = 200;

/// What a page has beside its buckets.
pub struct Page<'a> {
    /// Its heading.
    pub title: &'a str,
    /// What comes before them.
    pub opening: Markup,
    /// The texts that a bucket has beside its report, each with its heading.
    pub texts_of: &'a dyn Fn(&Bucket) -> Vec<(&'static str, String)>,
    /// What comes after them.
    pub closing: Markup,
}

#[derive(Default)]
struct Sources(HashMap<PathBuf, Vec<String>>);

impl Sources {
    fn around(&mut self, frame: &Frame) -> Option<Markup> {
        let path = frame.source_here()?;
        let line = frame.line? as usize;
        let read = |path: &PathBuf| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).lines().map(str::to_owned).collect()
        };
        let lines = self.0.entry(path).or_insert_with_key(read);
        let shown = (1..).zip(lines.iter()).skip(line.saturating_sub(CONTEXT_LINES + 1)).take(2 * CONTEXT_LINES + 1);
        let listing = html! {
            pre.source {
                @for (number, text) in shown { span.marked[number == line] { (format!("{number:>5}  {text:.300}")) } }
            }
        };
        (line <= lines.len()).then_some(listing)
    }
}

fn paths(items: impl ExactSizeIterator<Item = String>) -> Markup {
    let more = items.len().saturating_sub(MOST_LISTED);
    html! {
        ul {
            @for item in items.take(MOST_LISTED) { li { (item) } }
            @if more > 0 { li { "and " (more) " more" } }
        }
    }
}

impl Listing {
    fn card(&self, bucket: &Bucket, status: Option<&str>, texts: Vec<(&str, String)>, sources: &mut Sources) -> Markup {
        let ignored = &self.grouping.ignored;
        html! {
            details.bucket open[self.grouping.buckets.len() == 1] id=(bucket.id) data-severity=(bucket.rating.severity) {
                summary {
                    span.severity { (bucket.rating.severity) } " " span.count { (bucket.members.len()) } " "
                    span { (bucket.report.title()) } " "
                    code { (self.place(bucket)) } " " span.id { (status.unwrap_or_default()) " " (bucket.id) }
                }
                p { code { (bucket.report.headline) } }
                p { "Severity: " (bucket.rating.reason) ". Bucket: " (bucket.identity) "." }
                @for (heading, text) in texts { h3 { (heading) } pre.source { (text) } }
                @for (title, stack) in bucket.report.stacks() {
                    h3 { (title) }
                    (ignored.own(stack).next().and_then(|frame| sources.around(frame)).unwrap_or_default())
                    ol start="0" {
                        @for frame in stack {
                            li.runtime[frame.is_runtime() || ignored.covers(frame)] title=[&frame.file] { (frame) }
                        }
                    }}
                h3 { "members" }
                (paths(bucket.members.iter().map(ToString::to_string)))
            }
        }
    }

    /// The opening of a page that has nothing but buckets.
    pub fn html_counts(&self) -> Markup {
        let buckets = &self.grouping.buckets;
        let reports: u64 = buckets.iter().map(|bucket| bucket.reports).sum();
        html! { p { (reports) " reports in " (buckets.len()) " buckets, worst first. Severity is a triage heuristic." } }
    }

    /// One page that needs no other file.
    pub fn html(&self, Page { title, opening, texts_of, closing }: &Page) -> String {
        let buckets = &self.grouping.buckets;
        let skipped = &self.grouping.skipped;
        let sources = &mut Sources::default();
        let gone = self.comparison.as_ref().map(|comparison| &comparison.gone[..]).unwrap_or_default();
        let body = html! {
            (opening)
            div hidden[buckets.len() < 2] {
                input #filter type="search" aria-label="Filter"
                    placeholder="Filter by function, file, kind, severity or id";
                p #shown {}
            }
            @for (bucket, status) in self.buckets().take(MOST_BUCKETS) {
                (self.card(bucket, status, texts_of(bucket), sources))
            }
            @if buckets.len() > MOST_BUCKETS { p { "Only the first " (MOST_BUCKETS) " are shown." } }
            @if !gone.is_empty() {
                h2 { "Gone" }
                (paths(gone.iter().map(|gone| format!("{} {} {}", gone.id, gone.kind, gone.place))))
            }
            @if !skipped.is_empty() {
                h2 { "Skipped" }
                (paths(skipped.iter().map(|skipped| format!("{}: {}", skipped.path, skipped.reason))))
            }
            (closing)
            script { (PreEscaped(include_str!("page.js"))) }
        };
        document(title, &body)
    }
}

/// A whole page, in the style that all of retake's have.
pub fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}
