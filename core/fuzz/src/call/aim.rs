//! The addresses at which a call is probed, to tell how near a run comes to the target lines.

/// What one call is probed for.
#[derive(Clone, Default)]
pub struct Aim {
    /// Sorted.
    pub probes: Vec<u64>,
    /// One for each target.
    pub ways: Vec<Way>,
}

/// How a call gets to one target line.
#[derive(Clone)]
pub struct Way {
    /// The blocks that every path to the line goes through, in order.
    pub blocks: Vec<u64>,
    /// The line's own addresses.
    pub line: Vec<u64>,
}

impl Aim {
    /// For each target, how many of the way's blocks a run has got past, and one more if it has arrived.
    pub fn depths(&self, hits: &[bool]) -> Vec<u32> {
        let is_hit =
            |address: &u64| self.probes.binary_search(address).is_ok_and(|probe| hits.get(probe) == Some(&true));
        let depth = |way: &Way| {
            if way.line.iter().any(is_hit) {
                return way.blocks.len() + 1;
            }
            way.blocks.iter().rposition(is_hit).map_or(0, |last| last + 1)
        };
        self.ways.iter().map(|way| depth(way) as u32).collect()
    }

    /// The targets at which a run with these depths has arrived.
    pub fn arrivals(&self, depths: &[u32]) -> impl Iterator<Item = usize> {
        (0..self.ways.len().min(depths.len()))
            .filter(|&target| depths[target] as usize > self.ways[target].blocks.len())
    }
}
