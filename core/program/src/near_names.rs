//! Suggests names for one that was mistyped or has been changed.

/// Up to three of `names` that resemble `wanted`, the nearest first.
pub fn near_names<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let by_edits = strsim::normalized_damerau_levenshtein(&wanted, &name);
        if wanted.len() > 3 && name.contains(&wanted) { by_edits.max(0.6) } else { by_edits }
    };
    let mut scored: Vec<_> = names.map(|name| (likeness(name), name)).filter(|&(score, _)| score >= 0.6).collect();
    scored.sort_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(right.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}
