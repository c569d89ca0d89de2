//! One fuzzed function, and its share of the time.

use rand::RngExt;

use crate::Random;
use crate::corpus::Corpus;

/// Its index is also that of its map of coverage.
#[derive(Default)]
pub struct Subject {
    pub corpus: Corpus,
    pub is_public: bool,
    /// Whether any of its calls has a value to mutate.
    pub is_mutable: bool,
    pub edges: u64,
    /// Batches since its coverage last grew.
    pub idle_batches: u32,
}

/// Public functions get most batches, and within each kind those whose coverage is large and still growing.
pub fn choose(subjects: &[Subject], is_retired: impl Fn(usize) -> bool, random: &mut Random) -> Option<usize> {
    const PUBLIC_SHARE: f64 = 0.8;
    let usable =
        |&index: &usize| subjects[index].is_mutable && !subjects[index].corpus.entries.is_empty() && !is_retired(index);
    let (public, internal): (Vec<_>, Vec<_>) =
        (0..subjects.len()).filter(usable).partition(|&index| subjects[index].is_public);
    let among =
        if internal.is_empty() || (!public.is_empty() && random.random_bool(PUBLIC_SHARE)) { public } else { internal };
    let weight = |index: usize| (subjects[index].edges + 8) as f64 / f64::from(4 + subjects[index].idle_batches).sqrt();
    let mut point = random.random::<f64>() * among.iter().map(|&index| weight(index)).sum::<f64>();
    let is_hit = |index: &usize| {
        point -= weight(*index);
        point < 0.0
    };
    among.iter().copied().find(is_hit).or(among.last().copied())
}
