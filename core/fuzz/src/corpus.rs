//! The mutants worth mutating further, and how the effort is shared among them.

use rand::RngExt;
use retake_log::Mutant;
use retake_process::{Execution, MAP_SIZE};

use crate::Random;
use crate::mutate::Hints;

pub struct Entry {
    /// An index into the campaign's calls.
    pub call: usize,
    pub mutant: Mutant,
    pub path: u32,
    pub cost: u64,
    pub hints: Hints,
    /// Whether it is a call as the program made it.
    pub is_seed: bool,
    /// How many edges no cheaper entry reaches.
    best_for: u32,
    /// How often it has been picked since it last led to something new.
    idle_picks: u32,
}

/// An estimate of a call's time that every run agrees on, in blocks.
pub fn cost(execution: &Execution, mutant: &Mutant) -> u64 {
    const OVERHEAD: u64 = 1000;
    OVERHEAD + execution.blocks() + execution.mapped_bytes() / 32 + mutant.size() as u64
}

pub struct Corpus {
    pub entries: Vec<Entry>,
    /// For each edge, the cheapest entry that reaches it.
    best: Vec<Option<u32>>,
    /// Running sums of the entries' weights.
    sums: Vec<f64>,
    picks_until_refresh: usize,
}

impl Corpus {
    pub fn new() -> Self {
        Self { entries: Vec::new(), best: vec![None; MAP_SIZE], sums: Vec::new(), picks_until_refresh: 0 }
    }

    pub fn add(
        &mut self,
        call: usize,
        mutant: Mutant,
        execution: &Execution,
        edges: &[u16],
        hints: Hints,
        is_seed: bool,
    ) {
        let (cost, mut best_for) = (cost(execution, &mutant), 0);
        for &edge in edges {
            let best = &mut self.best[usize::from(edge)];
            if best.is_none_or(|other| self.entries[other as usize].cost > cost) {
                if let Some(other) = best.replace(self.entries.len() as u32) {
                    self.entries[other as usize].best_for = self.entries[other as usize].best_for.saturating_sub(1);
                }
                best_for += 1;
            }
        }
        self.entries.push(Entry {
            call,
            mutant,
            path: execution.path(),
            cost,
            hints,
            is_seed,
            best_for,
            idle_picks: 0,
        });
        self.picks_until_refresh = 0;
    }

    pub fn reward(&mut self, entry: usize) {
        self.entries[entry].idle_picks /= 2;
    }

    /// Puts a smaller mutant with the same path in an entry's place.
    pub fn shrink(&mut self, entry: usize, mutant: &Mutant, execution: &Execution) {
        let entry = &mut self.entries[entry];
        if !entry.is_seed
            && execution.blocks() > 0
            && execution.path() == entry.path
            && mutant.size() < entry.mutant.size()
        {
            entry.mutant.values.clone_from(&mutant.values);
            entry.cost = cost(execution, mutant);
        }
    }

    fn refresh(&mut self) {
        let mut costs: Vec<_> = self.entries.iter().map(|entry| entry.cost).collect();
        let median = *costs.select_nth_unstable(self.entries.len() / 2).1 as f64;
        let mut total = 0.0;
        self.sums.clear();
        self.sums.extend(self.entries.iter().map(|entry| {
            let merit = if entry.best_for > 0 || entry.is_seed { 4.0 } else { 1.0 };
            total += merit * (median / entry.cost as f64).min(2.0).sqrt() / f64::from(1 + entry.idle_picks).sqrt();
            total
        }));
        self.picks_until_refresh = 1 + self.entries.len() / 8;
    }

    /// Picks an entry, from one call if that is given and chance soon allows it.
    pub fn pick(&mut self, random: &mut Random, call: Option<usize>) -> Option<usize> {
        const TRIES: usize = 16;
        if self.picks_until_refresh == 0 {
            self.refresh();
        }
        self.picks_until_refresh -= 1;
        let total = *self.sums.last()?;
        let draws = std::iter::repeat_with(|| random.random::<f64>() * total).take(TRIES);
        let mut entries = draws.map(|point| self.sums.partition_point(|&sum| sum <= point).min(self.sums.len() - 1));
        let picked = entries.find(|&entry| call.is_none_or(|call| self.entries[entry].call == call))?;
        self.entries[picked].idle_picks += 1;
        Some(picked)
    }
}
