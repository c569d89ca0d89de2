//! Rations large mutants, one of which takes the time of a thousand others.

/// Any mutant may grow by this many bytes.
const FREE_BYTES: usize = 32;
/// What they grow beyond that adds one part in this many to the bytes of all mutants.
const SHARE: usize = 10;
/// A long run of small mutants earns no more than this.
const MOST_SAVED: i64 = 1 << 16;

/// How many bytes mutants may still grow by. It can be overdrawn, or the largest would never get their turn.
#[derive(Default)]
pub struct Growth(i64);

impl Growth {
    /// Whether a mutant of an entry of this size may run. If so, it is charged for.
    pub fn allows(&mut self, size: usize, grown: usize, is_forced: bool) -> bool {
        let excess = grown.saturating_sub(FREE_BYTES) as i64;
        let is_allowed = excess == 0 || self.0 > 0 || is_forced;
        if is_allowed {
            self.0 = (self.0 + ((size + FREE_BYTES) / SHARE) as i64 - excess).min(MOST_SAVED);
        }
        is_allowed
    }
}
