//! Stopped copies of the call's process: many near the present position, and ever fewer with distance.

use crate::step::Tracee;
use retake_process::Result;

const MOST: u64 = 40;
const FEWEST: u64 = 3;
/// What all may hold together, even if none shares a page with another.
const MEMORY_BUDGET: u64 = 4 << 30;

/// Sorted by position. The first is at the start, and stays.
pub struct Checkpoints(Vec<Tracee>);

impl Checkpoints {
    pub fn new(first: Tracee) -> Self {
        Self(vec![first])
    }

    pub fn start(&self) -> u64 {
        self.0[0].position
    }

    pub fn at_or_before(&mut self, position: u64) -> &mut Tracee {
        let index = self.0.partition_point(|checkpoint| checkpoint.position <= position).saturating_sub(1);
        &mut self.0[index]
    }

    pub fn add(&mut self, tracee: &mut Tracee) -> Result<()> {
        let Err(index) = self.0.binary_search_by_key(&tracee.position, |checkpoint| checkpoint.position) else {
            return Ok(());
        };
        self.0.insert(index, tracee.fork()?);
        let most = (MEMORY_BUDGET / tracee.resident_bytes().max(1)).clamp(FEWEST, MOST) as usize;
        while self.0.len() > most {
            // The gap that dropping one would leave, for its distance from here.
            let loss = |index: usize| {
                let gap = self.0.get(index + 1).unwrap_or(&self.0[index]).position - self.0[index - 1].position;
                gap as f64 / self.0[index].position.abs_diff(tracee.position) as f64
            };
            let least = (1..self.0.len()).min_by(|&left, &right| loss(left).total_cmp(&loss(right)));
            self.0.remove(least.unwrap_or(1));
        }
        Ok(())
    }
}
