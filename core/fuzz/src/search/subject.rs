//! The fuzzed functions, and how a strategy shares its time among them.

use retake_contract::Mutant;

use super::Corpus;

/// Which of a function's two corpora a mutant belongs in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Its run ends with the edited call.
    Alone,
    /// It follows the test, or edits other calls.
    Beyond,
}

impl Lane {
    pub fn of(mutant: &Mutant) -> Self {
        if mutant.has_other_calls() { Self::Beyond } else { Self::Alone }
    }
}

/// One fuzzed function. Its index is also that of its map of coverage.
#[derive(Default)]
pub struct Subject {
    /// By their lanes.
    pub corpora: [Corpus; 2],
    pub is_public: bool,
    /// How many its calls reach on their own.
    pub edges: u64,
}

impl Subject {
    pub fn corpus(&self, lane: Lane) -> &Corpus {
        &self.corpora[lane as usize]
    }

    pub fn corpus_mut(&mut self, lane: Lane) -> &mut Corpus {
        &mut self.corpora[lane as usize]
    }
}

#[derive(Clone, Default)]
struct Account {
    /// The cost of its turns, each divided by its weight at the time. `None` before the first.
    debt: Option<f64>,
    /// Turns since its corpus last grew, and how large that was then.
    idle_turns: u32,
    entries: usize,
}

/// Shares the cost of running, and not the number of runs, so that a slow function cannot take the others' time.
#[derive(Default)]
pub struct Schedule {
    /// One for each subject.
    accounts: Vec<Account>,
    /// What the internal functions and the public ones have cost.
    spent: [u64; 2],
    /// For each kind, the debt of the subject that was chosen last, at which a new one starts.
    level: [f64; 2],
}

impl Schedule {
    /// A function that has had no turn comes first. After that, public functions get most of the time.
    pub fn choose(&mut self, subjects: &[Subject], is_usable: impl Fn(usize) -> bool) -> Option<usize> {
        const PUBLIC_PER_INTERNAL: u64 = 6;
        self.accounts.resize(subjects.len(), Account::default());
        let wants_public = self.spent[1] <= self.spent[0].saturating_mul(PUBLIC_PER_INTERNAL);
        let rank = |index: usize| {
            let (is_public, debt) = (subjects[index].is_public, self.accounts[index].debt);
            let is_due = is_public == wants_public || (is_public && debt.is_none());
            (!is_due, debt.is_some(), debt.unwrap_or(0.0).to_bits())
        };
        (0..subjects.len()).filter(|&index| is_usable(index)).min_by_key(|&index| rank(index))
    }

    /// Whether some function waits for its first turn.
    pub fn has_newcomer(&self, subjects: &[Subject], lane: Lane) -> bool {
        let is_new = |index: usize| self.accounts.get(index).is_none_or(|account| account.debt.is_none());
        (0..subjects.len())
            .any(|index| is_new(index) && subjects[index].is_public && subjects[index].corpus(lane).is_alive())
    }

    /// A function whose coverage is large and still growing pays less.
    pub fn charge(&mut self, subjects: &[Subject], index: usize, lane: Lane, cost: u64) {
        let (subject, account) = (&subjects[index], &mut self.accounts[index]);
        let entries = subject.corpus(lane).entries.len();
        let grown = (entries - std::mem::replace(&mut account.entries, entries)).min(16);
        account.idle_turns = (account.idle_turns >> grown) + 1;
        let size = match lane {
            Lane::Alone => subject.edges + 8,
            Lane::Beyond => subject.edges / 4 + 2 * entries as u64 + 16,
        };
        let kind = usize::from(subject.is_public);
        self.level[kind] = account.debt.unwrap_or(self.level[kind]);
        account.debt = Some(self.level[kind] + cost as f64 * f64::from(4 + account.idle_turns).sqrt() / size as f64);
        self.spent[kind] = self.spent[kind].saturating_add(cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_function_gets_few_turns_but_some() {
        let subjects = [(); 2].map(|()| Subject { is_public: true, ..Subject::default() });
        let (mut schedule, mut turns) = (Schedule::default(), [0; 2]);
        for _ in 0..1000 {
            let chosen = schedule.choose(&subjects, |_| true).unwrap();
            schedule.charge(&subjects, chosen, Lane::Alone, [1000, 1][chosen]);
            turns[chosen] += 1;
        }
        assert!((2..20).contains(&turns[0]), "{turns:?}");
    }
}
