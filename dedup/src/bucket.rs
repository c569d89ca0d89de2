//! Gathers reports into buckets as they come, keeping only one report of each.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use crate::cause::distinctions;
use crate::helpers::is_aborting;
use crate::merge::{Clue, clues, merge};
use crate::{Cause, Frame, Identity, Ignored, Rating, Report};

/// What a representative keeps of each stack.
const KEPT_FRAMES: usize = 32;

/// The reports of one bug.
pub struct Bucket {
    /// A digest of its identity.
    pub id: String,
    /// What its reports have in common.
    pub identity: Identity,
    /// The ids and loose ids of the buckets that were merged into this one.
    pub merged: Vec<(String, String)>,
    /// The worst among its reports.
    pub rating: Rating,
    /// The best of them to show.
    pub report: Report,
    /// The name of that one's file.
    pub representative: Rc<str>,
    /// Sorted, and each once.
    pub members: Vec<Rc<str>>,
    /// A log may hold the same report many times.
    pub reports: u64,
    pub(crate) clues: Vec<Clue>,
}

pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// The result of `dedup`.
pub struct Grouping {
    /// Worst first.
    pub buckets: Vec<Bucket>,
    /// The files that held no report.
    pub skipped: Vec<Skipped>,
    /// The frames that were not to count.
    pub ignored: Ignored,
}

/// Sorts reports into buckets as they come.
#[derive(Default)]
pub struct Collector {
    /// The frames that do not count.
    pub ignored: Ignored,
    buckets: Vec<Bucket>,
    /// Nearly always one bucket has the id.
    by_id: HashMap<String, Vec<usize>>,
    skipped: Vec<Skipped>,
}

/// The best to show is the worst, then the one with most to say; the name settles the rest, whatever the order.
fn rank<'a>(report: &Report, name: &'a str) -> impl Ord + use<'a> {
    (report.rating(), report.stacks().count(), report.stack.iter().any(|frame| frame.line.is_some()), Reverse(name))
}

impl Bucket {
    /// The innermost frame in the user's code, but for a helper that only aborts.
    pub fn place(&self, ignored: &Ignored) -> Option<&Frame> {
        let own = || ignored.own(&self.report.stack);
        own().find(|frame| !(self.report.is_abort() && is_aborting(frame))).or_else(|| own().next())
    }

    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.merged.push((other.id, other.identity.loose_id()));
        self.merged.append(&mut other.merged);
        self.members.append(&mut other.members);
        (self.reports, self.rating) = (self.reports + other.reports, self.rating.max(other.rating));
        if rank(&other.report, &other.representative) > rank(&self.report, &self.representative) {
            self.report = other.report;
            self.representative = other.representative;
        }
    }
}

fn trimmed(mut report: Report, buckets: usize, ignored: &Ignored) -> Report {
    /// Past this many, nobody reads whole stacks, and they would fill the memory.
    const MANY_BUCKETS: usize = 10_000;
    for stack in report.stacks_mut() {
        if buckets > MANY_BUCKETS {
            *stack = ignored.own(stack).take(3).cloned().collect();
        }
        stack.truncate(KEPT_FRAMES);
        stack.shrink_to_fit();
        stack.iter_mut().for_each(|frame| frame.build_id = None);
    }
    report
}

impl Collector {
    /// With no report yet.
    pub fn new(ignored: Ignored) -> Self {
        Self { ignored, ..Self::default() }
    }

    /// Notes a file that holds no report.
    pub fn skip(&mut self, path: &str, reason: impl ToString) {
        self.skipped.push(Skipped { path: path.into(), reason: reason.to_string() });
    }

    /// Adds a report from the file called `member`.
    pub fn add(&mut self, member: &Rc<str>, report: Report) {
        self.add_as(member, report.identity(&self.ignored), report, None);
    }

    /// Adds reports, each with its cause where that is known. They come together, since causes part a bucket only if
    /// no other report links them.
    pub fn add_traced(&mut self, reports: Vec<(Rc<str>, Report, Option<Cause>)>) {
        let identities: Vec<_> = reports.iter().map(|(_, report, _)| report.identity(&self.ignored)).collect();
        let all =
            reports.iter().zip(&identities).map(|((_, report, cause), identity)| (report, identity, cause.as_ref()));
        let distinctions = distinctions(&Vec::from_iter(all));
        for (((member, report, cause), mut identity), more) in reports.into_iter().zip(identities).zip(distinctions) {
            identity.distinction =
                identity.distinction.into_iter().chain(more).reduce(|one, more| format!("{one}, {more}"));
            let clue = cause.and_then(|cause| cause.clue(&report, &self.ignored));
            self.add_as(&member, identity, report, clue);
        }
    }

    fn add_as(&mut self, member: &Rc<str>, identity: Identity, report: Report, cause: Option<Clue>) {
        let id = identity.distinct_id();
        let mut clues = clues(&report, &identity, &self.ignored);
        clues.extend(cause);
        clues.sort();
        clues.dedup();
        let sharing = self.by_id.entry(id.clone()).or_default();
        let Some(index) = sharing.iter().copied().find(|&index| !self.buckets[index].identity.contradicts(&identity))
        else {
            sharing.push(self.buckets.len());
            let rating = report.rating();
            let representative = member.clone();
            let members = vec![member.clone()];
            return self.buckets.push(Bucket {
                id,
                identity,
                merged: Vec::new(),
                rating,
                report: trimmed(report, self.by_id.len(), &self.ignored),
                representative,
                members,
                reports: 1,
                clues,
            });
        };
        let bucket = &mut self.buckets[index];
        (bucket.reports, bucket.rating) = (bucket.reports + 1, bucket.rating.max(report.rating()));
        bucket.identity.is_partial &= identity.is_partial;
        bucket
            .identity
            .folders
            .iter_mut()
            .zip(identity.folders)
            .for_each(|(known, folder)| *known = known.take().or(folder));
        bucket.members.extend((bucket.members.last() != Some(member)).then(|| member.clone()));
        for clue in clues {
            if let Err(at) = bucket.clues.binary_search(&clue) {
                bucket.clues.insert(at, clue);
            }
        }
        if rank(&report, member) > rank(&bucket.report, &bucket.representative) {
            bucket.identity.frames = identity.frames;
            bucket.report = trimmed(report, self.by_id.len(), &self.ignored);
            bucket.representative = member.clone();
        }
    }

    /// Merges the buckets that are one bug, and sorts them.
    pub fn finish(mut self) -> Grouping {
        let mut buckets = merge(self.buckets);
        let mut sharing = HashMap::new();
        let mut namesakes = HashMap::new();
        for bucket in &buckets {
            *sharing.entry(bucket.identity.id()).or_insert(0) += 1;
            *namesakes.entry(bucket.id.clone()).or_insert(0) += 1;
        }
        for bucket in &mut buckets {
            match bucket.identity.id() {
                id if sharing[&id] == 1 => bucket.id = id,
                _ if namesakes[&bucket.id] > 1 => bucket.id = bucket.identity.exact_id(),
                _ => bucket.identity.object = bucket.identity.details(),
            }
            bucket.members.sort();
            bucket.members.dedup();
            bucket.merged.sort();
        }
        buckets
            .sort_by_cached_key(|bucket| (Reverse((bucket.rating.severity, bucket.members.len())), bucket.id.clone()));
        self.skipped.sort_by(|left, right| left.path.cmp(&right.path));
        Grouping { buckets, skipped: self.skipped, ignored: self.ignored }
    }
}

/// Whether `dedup` would put two reports into one bucket.
pub fn is_same_bug(one: &Report, other: &Report) -> bool {
    let mut collector = Collector::default();
    [one, other].into_iter().for_each(|report| collector.add(&"".into(), report.clone()));
    collector.finish().buckets.len() == 1
}
