//! What a traced run shows of a crash's cause, and which crashes that joins or parts.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::identity::{loose_site, site};
use crate::merge::{Clue, Forest, hash};
use crate::{Identity, Ignored, Report};

/// A source line that works on the bad value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Maker {
    /// The function that it is in.
    pub function: String,
    /// `parse.c:12`
    pub at: String,
}

/// How the value that a crash is about has come to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Cause {
    /// The lines that work it out, the nearest first. Those that only pass it on are left out.
    pub makers: Vec<Maker>,
    /// Whether the nearest of them makes an address.
    pub makes_pointer: bool,
    /// The earliest line that has it, and with which instruction.
    pub origin: Option<(Maker, u64)>,
    /// Whether that instruction makes just this one value, from nothing. It may also clear a whole struct.
    pub is_origin_exact: bool,
}

impl Report {
    /// Whether its bug can lie elsewhere than its stacks show, in whatever has made a bad value.
    pub fn is_worth_tracing(&self) -> bool {
        self.is_overrun() || self.is_fault() || self.kind == "FPE"
    }

    fn is_of_null(&self) -> bool {
        self.is_fault() && self.is_near_null()
    }

    /// The variable or the allocation that it has overrun.
    fn object(&self, ignored: &Ignored) -> Vec<String> {
        let variable = self.variable.iter().map(|variable| variable.name.clone());
        variable
            .chain([&self.allocated, &self.other].into_iter().flat_map(|stack| ignored.own(stack).take(2).map(site)))
            .collect()
    }
}

impl Cause {
    /// What other reports of the same bug have too, wherever they crash.
    pub(crate) fn clue(&self, report: &Report, ignored: &Ignored) -> Option<Clue> {
        let top = ignored.own(&report.stack).next()?;
        let elsewhere = BTreeSet::from_iter(self.makers.iter().filter(|maker| maker.at.to_lowercase() != site(top)));
        let is_passed = self.makes_pointer && self.makers.first().is_some_and(|nearest| elsewhere.contains(nearest));
        let key = match &self.origin {
            // One NULL is one bug, whoever uses it.
            Some(origin) if report.is_of_null() && self.is_origin_exact => hash(("null", origin)),
            // The members of a struct that is cleared are told apart only by where they are used.
            Some(origin) if report.is_of_null() => hash(("null", origin, site(top))),
            Some((origin, _)) if report.kind == "FPE" => hash(("zero", origin, loose_site(top), elsewhere)),
            // So is one pointer that is out of bounds already when it is handed on.
            _ if report.is_overrun() && is_passed => hash(("pointer", report.object(ignored), elsewhere)),
            _ => return None,
        };
        Some(Clue::Same(key))
    }

    /// The lines by which it may differ from another bug that crashes in the same frames.
    fn marks(&self, report: &Report, identity: &Identity) -> Vec<&str> {
        let is_shared =
            |maker: &&Maker| identity.frames.iter().any(|frame| loose_site(frame) == maker.function.to_lowercase());
        match &self.origin {
            Some((origin, _)) if report.is_of_null() => vec![&origin.at],
            _ if report.kind == "FPE" => Vec::new(),
            _ => self.makers.iter().filter(|maker| !is_shared(maker)).map(|maker| &*maker.at).collect(),
        }
    }
}

/// For each report, what sets it apart from others of its identity, if anything: their bad values are made by no line
/// in common. A report with no such line goes with the first.
pub fn distinctions(reports: &[(&Report, &Identity, Option<&Cause>)]) -> Vec<Option<String>> {
    let ids: Vec<_> = reports.iter().map(|(_, identity, _)| identity.distinct_id()).collect();
    let marks: Vec<_> = reports
        .iter()
        .map(|(report, identity, cause)| cause.map_or(Vec::new(), |cause| cause.marks(report, identity)))
        .collect();
    let (mut groups, mut first_with) = (Forest::new(reports.len()), HashMap::new());
    for (index, (id, marks)) in ids.iter().zip(&marks).enumerate() {
        marks.iter().for_each(|mark| groups.join(index, *first_with.entry((id, mark)).or_insert(index)));
    }
    // The lowest of a group's nearest lines names it, whatever the order of the reports.
    let mut names = HashMap::<usize, &str>::new();
    for (index, &nearest) in marks.iter().enumerate().filter_map(|(index, marks)| Some((index, marks.first()?))) {
        let name = names.entry(groups.root(index)).or_insert(nearest);
        *name = nearest.min(name);
    }
    let mut names_by_id = HashMap::<&String, BTreeSet<&str>>::new();
    names.iter().for_each(|(&root, name)| _ = names_by_id.entry(&ids[root]).or_default().insert(name));
    let distinction = |index: usize| {
        let all = names_by_id.get(&ids[index]).filter(|all| all.len() > 1)?;
        Some(format!("a value from {}", names.get(&groups.root(index)).or(all.first())?))
    };
    (0..reports.len()).map(distinction).collect()
}
