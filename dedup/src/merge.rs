//! Merges buckets that are one bug. Each report leaves a few hashed clues, so no two buckets are ever compared.
//!
//! Hiding a bug is worse than showing one twice, so every rule needs evidence, and gives up where it is ambiguous.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::identity::{loose_site, site, telling};
use crate::{Bucket, Frame, Identity, Ignored, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// All buckets with this clue are one bug.
    Same(u64),
    /// A bad access with these frames.
    Access(u64),
    /// An index outside its array with these frames, which is that access if it is further out.
    Index(u64),
    /// A report that lacks something would have looked like this.
    Offers(u64),
    /// It lacks something, and belongs to the bucket that offers this, if only one does.
    Seeks(u64),
}

pub fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

pub fn clues(report: &Report, identity: &Identity, ignored: &Ignored) -> Vec<Clue> {
    /// How many frames of a cut stack are compared.
    const DEPTH: usize = 3;
    let top: Vec<&Frame> = telling(&report.stack, ignored).take(DEPTH).collect();
    let (sites, functions): (Vec<_>, Vec<_>) = top.iter().map(|frame| (site(frame), loose_site(frame))).unzip();
    let class = &identity.class;
    let mut clues = Vec::new();
    let by_basis = hash((class, identity.basis, identity.frames.first().map(site)));
    clues.extend(match () {
        _ if top.is_empty() => None,
        _ if report.kind == Report::OUT_OF_BOUNDS => Some(Clue::Index(hash(&sites))),
        _ => (report.is_overrun() || report.is_fault()).then(|| Clue::Access(hash(&sites))),
    });
    let lacks_lines = top.first().is_some_and(|frame| frame.line.is_none());
    match () {
        _ if top.is_empty() => {}
        _ if lacks_lines => clues.push(Clue::Seeks(hash((class, "functions", &functions[..functions.len().min(2)])))),
        _ if identity.is_partial && identity.basis != "stack" => clues.push(Clue::Seeks(by_basis)),
        _ if identity.is_partial => clues.push(Clue::Seeks(hash((class, &sites[..])))),
        _ => {
            clues.push(Clue::Offers(by_basis));
            clues.extend((1..=top.len()).map(|depth| Clue::Offers(hash((class, &sites[..depth])))));
            clues.push(Clue::Offers(hash((class, "functions", &functions[..functions.len().min(2)]))));
            clues.extend(
                (identity.basis == "stack").then(|| Clue::Same(hash((identity.id(), &sites, &identity.distinction)))),
            );
            // Whoever calls it, a line that overruns one particular object has one bug.
            clues.extend(
                object(report, top[0], ignored)
                    .filter(|_| identity.basis == "stack")
                    .map(|object| Clue::Same(hash((class, &sites[0], object)))),
            );
            // One limit on the depth, in any function that two recursions share, ends them both.
            let cycle = identity.frames.iter().filter(|_| identity.basis == "recursion");
            clues.extend(cycle.map(|frame| Clue::Same(hash((class, loose_site(frame), file_of(report, frame))))));
        }
    }
    clues
}

/// The name of the file that has a function of the report's stack.
fn file_of<'a>(report: &'a Report, function: &Frame) -> Option<&'a str> {
    report.stack.iter().find(|frame| frame.function == function.function)?.file_name()
}

/// The object that was overrun, if the faulting function itself chose it and not its caller.
fn object(report: &Report, top: &Frame, ignored: &Ignored) -> Option<String> {
    let is_own = |stack| ignored.own(stack).next().filter(|frame| loose_site(frame) == loose_site(top));
    match &report.variable {
        Some(variable) if variable.is_global || is_own(&report.other).is_some() => Some(variable.name.to_lowercase()),
        _ => is_own(&report.allocated).map(site),
    }
}

/// Groups of indices, in which each points towards the lowest.
pub struct Forest(Vec<usize>);

impl Forest {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub fn root(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    pub fn join(&mut self, left: usize, right: usize) {
        let left = self.root(left);
        let right = self.root(right);
        self.0[left.max(right)] = left.min(right);
    }
}

/// Clues go by base names, so two files of one name would otherwise bring their bugs together again.
fn is_elsewhere(one: &Bucket, other: &Bucket) -> bool {
    let shared = one
        .identity
        .frames
        .iter()
        .zip(&other.identity.frames)
        .take_while(|(one, other)| site(one) == site(other))
        .count();
    let top = |identity: &Identity| {
        let mut top = identity.clone();
        top.frames.truncate(shared);
        top.folders.truncate(shared);
        top
    };
    top(&one.identity).contradicts(&top(&other.identity))
}

pub fn merge(mut buckets: Vec<Bucket>) -> Vec<Bucket> {
    // The first of a group gives it its id: a whole report's, whatever the order of the input.
    let seeks_only = |bucket: &Bucket| !bucket.clues.iter().any(|clue| matches!(clue, Clue::Same(_) | Clue::Offers(_)));
    buckets.sort_by_cached_key(|bucket| (seeks_only(bucket), bucket.id.clone()));
    let all =
        || buckets.iter().enumerate().flat_map(|(index, bucket)| bucket.clues.iter().map(move |&clue| (index, clue)));
    let mut owners = Forest::new(buckets.len());
    let mut first_with = HashMap::new();
    let mut offered = HashMap::new();
    for (index, clue) in all() {
        if let Clue::Same(key) = clue {
            let first: usize = *first_with.entry(key).or_insert(index);
            if !is_elsewhere(&buckets[index], &buckets[first]) {
                owners.join(index, first);
            }
        }
    }
    for (index, clue) in all() {
        if let Clue::Offers(key) | Clue::Access(key) = clue {
            let root = Some(owners.root(index));
            offered.entry(key).and_modify(|only| *only = root.filter(|_| *only == root)).or_insert(root);
        }
    }
    for (index, bucket) in buckets.iter().enumerate().filter(|(_, bucket)| seeks_only(bucket)) {
        let sought = bucket.clues.iter().filter_map(|clue| if let Clue::Seeks(key) = clue { Some(key) } else { None });
        let mut homes = sought.map(|key| offered.get(key).copied().flatten());
        if let Some(home) = homes.next().flatten().filter(|&home| homes.all(|other| other == Some(home)))
            && !is_elsewhere(bucket, &buckets[home])
        {
            owners.join(index, home);
        }
    }
    for (index, clue) in all() {
        if let Clue::Index(key) = clue
            && let Some(&Some(home)) = offered.get(&key)
        {
            owners.join(index, home);
        }
    }
    let mut merged: Vec<Option<Bucket>> = Vec::new();
    for (index, bucket) in buckets.into_iter().enumerate() {
        match merged.get_mut(owners.root(index)).and_then(Option::as_mut) {
            Some(owner) => {
                owner.absorb(bucket);
                merged.push(None);
            }
            None => merged.push(Some(bucket)),
        }
    }
    merged.into_iter().flatten().collect()
}
