//! The seeded generator from which every decision of the search comes.

use rand::Rng;

/// Its numbers depend on nothing but its seed.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

/// Short names for the draws that mutators make all the time.
pub trait Draw {
    /// From 0 up to but not including `bound`; 0 if that is 0.
    fn below(&mut self, bound: usize) -> usize;

    /// True with the chance of one in `chances`.
    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    /// Any of the items; `None` if there are none.
    fn among<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    fn length(&mut self, most: usize) -> usize {
        let magnitude = self.below(most.max(1).ilog2() as usize + 2);
        1 + self.below(most.min(1 << magnitude))
    }
}

impl Draw for Random {
    fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }
}

/// A power of two or its neighbour: where arithmetic overflows and tables end.
pub fn boundary(random: &mut Random, bits: u32) -> i128 {
    let exponent = if random.one_in(2) {
        random.below(bits as usize)
    } else {
        8 * (1 + random.below(bits as usize / 8)) - random.below(2)
    };
    let near = 1_i128.wrapping_shl(exponent as u32).wrapping_add(random.below(3) as i128 - 1);
    if random.one_in(6) { near.wrapping_neg() } else { near }
}
