//! The mutants worth mutating further, and how the effort is shared among them.

use rand::RngExt;
use retake_contract::Mutant;
use retake_process::call::Execution;
use rustc_hash::FxHashMap as HashMap;

use retake_formats::random::Random;

pub struct Entry {
    /// An index into the search's calls.
    pub call: usize,
    pub mutant: Mutant,
    pub path: u32,
    pub cost: u64,
    /// How far it gets towards each target.
    pub depths: Vec<u32>,
    /// Whether it is a call as the program made it.
    pub is_seed: bool,
    /// How many edges no cheaper entry reaches.
    best_for: u32,
    /// How often it has been picked since it last led to something new.
    idle_picks: u32,
    /// Whether its call can run no more.
    is_lost: bool,
}

fn cost(execution: &Execution, mutant: &Mutant) -> u64 {
    execution.cost() + mutant.size() as u64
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
    lost_entries: usize,
}

impl Entry {
    pub fn new(call: usize, mutant: Mutant, execution: &Execution, depths: Vec<u32>, is_seed: bool) -> Self {
        Self {
            call,
            path: execution.path(),
            cost: cost(execution, &mutant),
            mutant,
            is_lost: false,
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

    /// Whether it has anything to pick.
    pub fn is_alive(&self) -> bool {
        self.entries.len() > self.lost_entries
    }

    /// The cheapest entry that takes the last of these edges which any takes, and that edge's position.
    pub fn nearest_to(&self, edges: &[u16]) -> Option<(usize, usize)> {
        let (position, &entry) =
            edges.iter().enumerate().rev().find_map(|(position, edge)| Some((position, self.best.get(edge)?)))?;
        Some((entry as usize, position)).filter(|&(entry, _)| !self.entries[entry].is_lost)
    }

    /// Gives up the entries of a call whose process is gone.
    pub fn lose(&mut self, call: usize) {
        self.entries.iter_mut().for_each(|entry| entry.is_lost |= entry.call == call);
        self.lost_entries = self.entries.iter().filter(|entry| entry.is_lost).count();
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
            && (&mutant.calls, mutant.follow) == (&entry.mutant.calls, entry.mutant.follow)
        {
            entry.mutant.values.clone_from(&mutant.values);
            entry.cost = cost(execution, mutant);
        }
    }

    /// Entries get equal time, not equal runs.
    fn refresh(&mut self) {
        /// The cheapest entries are mostly input that is refused at once.
        const MOST_PREFERENCE: f64 = 4.0;
        let mut costs: Vec<_> = self.entries.iter().map(|entry| entry.cost).collect();
        let median = *costs.select_nth_unstable(self.entries.len() / 2).1 as f64;
        let mut total = 0.0;
        let nearness = self.nearness();
        self.sums.clear();
        self.sums.extend(self.entries.iter().map(|entry| {
            let merit = match () {
                _ if entry.is_lost => 0.0,
                _ if entry.best_for > 0 || entry.is_seed => 4.0,
                _ => 1.0,
            };
            total += merit * nearness(entry) * (median / entry.cost as f64).min(MOST_PREFERENCE)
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
