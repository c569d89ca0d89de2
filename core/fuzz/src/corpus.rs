//! The mutants worth mutating further, and how the effort is shared among them.

use std::collections::HashMap;
use std::rc::Rc;

use rand::RngExt;
use retake_contract::Mutant;
use retake_process::call::Execution;

use crate::Random;
use crate::strategy::formats::Outline;
use crate::strategy::values::Hints;

pub struct Entry {
    /// An index into the campaign's calls.
    pub call: usize,
    pub mutant: Mutant,
    pub path: u32,
    pub cost: u64,
    pub hints: Hints,
    /// For each buffer that has been looked at, its outline if it is in a known format.
    pub outlines: Vec<(usize, Option<Rc<Outline>>)>,
    /// How far it gets towards each target.
    pub depths: Vec<u32>,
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

#[derive(Default)]
pub struct Corpus {
    pub entries: Vec<Entry>,
    /// For each edge, the cheapest entry that reaches it.
    best: HashMap<u16, u32>,
    /// Running sums of the entries' weights.
    sums: Vec<f64>,
    picks_until_refresh: usize,
    picks: u32,
}

impl Entry {
    pub fn new(
        call: usize,
        mutant: Mutant,
        execution: &Execution,
        hints: Hints,
        depths: Vec<u32>,
        is_seed: bool,
    ) -> Self {
        Self {
            call,
            path: execution.path(),
            cost: cost(execution, &mutant),
            mutant,
            hints,
            outlines: Vec::new(),
            depths,
            is_seed,
            best_for: 0,
            idle_picks: 0,
        }
    }
}

impl Corpus {
    pub fn add(&mut self, mut entry: Entry, edges: &[u16]) {
        for &edge in edges {
            if self.best.get(&edge).is_none_or(|&other| self.entries[other as usize].cost > entry.cost) {
                if let Some(other) = self.best.insert(edge, self.entries.len() as u32) {
                    self.entries[other as usize].best_for = self.entries[other as usize].best_for.saturating_sub(1);
                }
                entry.best_for += 1;
            }
        }
        self.entries.push(entry);
        self.picks_until_refresh = 0;
    }

    /// For each entry, a factor that moves the effort from all entries to the nearest as the picks go by.
    fn nearness(&self) -> impl Fn(&Entry) -> f64 + use<> {
        /// After this many picks, half of the way from exploring to aiming has been gone.
        const HALF_WAY_PICKS: f64 = 16.0;
        /// In the end, being one step short of the nearest entry costs this factor.
        const PER_STEP: f64 = 0.02;
        const LEAST: f64 = 0.002;
        let mut deepest: Vec<u32> = Vec::new();
        for entry in &self.entries {
            deepest.resize(deepest.len().max(entry.depths.len()), 0);
            deepest.iter_mut().zip(&entry.depths).for_each(|(deepest, &depth)| *deepest = depth.max(*deepest));
        }
        let focus = 1.0 - 0.5f64.powf(f64::from(self.picks) / HALF_WAY_PICKS);
        move |entry| {
            let behind = deepest
                .iter()
                .zip(&entry.depths)
                .filter(|(deepest, _)| **deepest > 0)
                .map(|(deepest, depth)| deepest - depth)
                .min();
            PER_STEP.powf(f64::from(behind.unwrap_or(0)).sqrt()).max(LEAST).powf(focus)
        }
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
            entry.outlines.clear();
        }
    }

    fn refresh(&mut self) {
        let mut costs: Vec<_> = self.entries.iter().map(|entry| entry.cost).collect();
        let median = *costs.select_nth_unstable(self.entries.len() / 2).1 as f64;
        let mut total = 0.0;
        let nearness = self.nearness();
        self.sums.clear();
        self.sums.extend(self.entries.iter().map(|entry| {
            let merit = if entry.best_for > 0 || entry.is_seed { 4.0 } else { 1.0 };
            total += merit * nearness(entry) * (median / entry.cost as f64).min(2.0).sqrt()
                / f64::from(1 + entry.idle_picks).sqrt();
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
        (self.picks_until_refresh, self.picks) = (self.picks_until_refresh - 1, self.picks.saturating_add(1));
        let total = *self.sums.last()?;
        let draws = std::iter::repeat_with(|| random.random::<f64>() * total).take(TRIES);
        let mut entries = draws.map(|point| self.sums.partition_point(|&sum| sum <= point).min(self.sums.len() - 1));
        let picked = entries.find(|&entry| call.is_none_or(|call| self.entries[entry].call == call))?;
        self.entries[picked].idle_picks += 1;
        Some(picked)
    }
}
