//! Which thread runs next, and for how many instructions. It depends on nothing but the seed and who is ready.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A millisecond or two: long enough to hide the stop, and short enough for a timer's signal that waits for it.
pub const LONGEST_TURN: u64 = 1 << 22;
/// Short turns find races but are slow, so the longest of a schedule doubles after so many.
const TURNS_PER_DOUBLING: u32 = 512;

/// The order of one run's threads.
pub struct Schedule {
    /// `None` for seed 0, under which the threads take long turns in their order.
    random: Option<Xoshiro256PlusPlus>,
    /// The logarithm of the longest turn at the start.
    magnitude: u32,
    turns: u32,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            magnitude: random.random_range(5..LONGEST_TURN.ilog2()),
            random: (seed != 0).then_some(random),
            turns: 0,
        }
    }

    /// How many instructions the next turn has.
    pub fn turn(&mut self, threads: usize) -> u64 {
        let Some(random) = self.random.as_mut().filter(|_| threads > 1) else { return LONGEST_TURN };
        self.turns += 1;
        let magnitude = (self.magnitude + self.turns / TURNS_PER_DOUBLING).min(LONGEST_TURN.ilog2());
        let longest = 1 << random.random_range(magnitude.saturating_sub(6)..=magnitude);
        random.random_range(1..=longest)
    }

    /// Whether a thread's turn ends after a system call.
    pub fn ends_turn_early(&mut self) -> bool {
        self.random.as_mut().is_some_and(|random| random.random())
    }

    /// One of `ready`, which is sorted.
    pub fn next(&mut self, current: u32, ready: &[u32]) -> Option<u32> {
        match &mut self.random {
            Some(random) if ready.len() > 1 => Some(ready[random.random_range(0..ready.len())]),
            _ => ready.iter().find(|&&number| number > current).or(ready.first()).copied(),
        }
    }
}
