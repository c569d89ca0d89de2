//! The fuzzed functions, and how the time is shared among them.

use super::Corpus;

/// One fuzzed function. Its index is also that of its map of coverage.
#[derive(Default)]
pub struct Subject {
    pub corpus: Corpus,
    pub is_public: bool,
    pub edges: u64,
    /// Batches since its coverage last grew.
    pub idle_batches: u32,
    /// The cost of its turns, each divided by its weight at the time. `None` before the first.
    debt: Option<f64>,
}

/// Shares the cost of running, and not the number of runs, so that a slow function cannot take the others' time.
#[derive(Default)]
pub struct Schedule {
    /// What the internal functions and the public ones have cost.
    spent: [u64; 2],
    /// For each kind, the debt of the subject that was chosen last, at which a new one starts.
    level: [f64; 2],
}

impl Schedule {
    /// A function that has had no turn comes first. After that, public functions get most of the time.
    pub fn choose(&self, subjects: &[Subject], is_retired: impl Fn(usize) -> bool) -> Option<usize> {
        const PUBLIC_PER_INTERNAL: u64 = 4;
        let wants_public = self.spent[1] <= self.spent[0].saturating_mul(PUBLIC_PER_INTERNAL);
        let usable = (0..subjects.len()).filter(|&index| subjects[index].corpus.is_alive() && !is_retired(index));
        let rank = |index: usize| {
            let Subject { is_public, debt, .. } = subjects[index];
            let is_due = is_public == wants_public || (is_public && debt.is_none());
            (!is_due, debt.is_some(), debt.unwrap_or(0.0).to_bits())
        };
        usable.min_by_key(|&index| rank(index))
    }

    /// A function whose coverage is large and still growing pays less.
    pub fn charge(&mut self, subject: &mut Subject, cost: u64) {
        let kind = usize::from(subject.is_public);
        let weight = (subject.edges + 8) as f64 / f64::from(4 + subject.idle_batches).sqrt();
        self.level[kind] = subject.debt.unwrap_or(self.level[kind]);
        subject.debt = Some(self.level[kind] + cost as f64 / weight);
        self.spent[kind] = self.spent[kind].saturating_add(cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Entry;

    #[test]
    fn a_slow_function_gets_the_same_cost_and_fewer_turns() {
        let mut subjects = [(); 2].map(|()| Subject { is_public: true, ..Subject::default() });
        let entry = || Entry::new(0, Default::default(), &Default::default(), Vec::new(), true);
        subjects.iter_mut().for_each(|subject| subject.corpus.add(entry(), &[]));
        let (mut schedule, mut turns) = (Schedule::default(), [0; 2]);
        for _ in 0..1010 {
            let chosen = schedule.choose(&subjects, |_| false).unwrap();
            schedule.charge(&mut subjects[chosen], [100, 1][chosen]);
            turns[chosen] += 1;
        }
        assert!((9..=11).contains(&turns[0]), "{turns:?}");
    }
}
