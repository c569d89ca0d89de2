//! The second step: which sequences of tokens does the parser take?
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use super::Learner;
use super::lexer::keywords;
use super::liveness::Liveness;
use crate::error::Error;

/// Indices into the alphabet.
type Sentence = Vec<u8>;
const MOST_VALID: usize = 1000;
const LONGEST: usize = 40;
/// For the searches of one goal, each more thorough than the last.
const EXPANSIONS: [usize; 3] = [24, 160, 800];

struct Search<'a, 'b> {
    learner: &'a mut Learner<'b>,
    alphabet: Vec<Vec<u8>>,
    gap: &'static [u8],
    liveness: Liveness,
    /// For each state of the parser, the fewest tokens that have ended a valid input from it, and the first of them.
    ways_out: HashMap<u64, (usize, u8)>,
    /// For each prefix that has been expanded, the tokens that keep it alive, and whether each makes it valid.
    successors: HashMap<Sentence, Rc<[(u8, bool)]>>,
    /// How many valid inputs have each token, and which tokens they have side by side.
    uses: Vec<u32>,
    neighbours: HashSet<[u8; 2]>,
    /// Prefixes to complete, by rank: first those that end in a token which no valid input has.
    goals: BinaryHeap<Reverse<(usize, usize, Sentence)>>,
    known_steps: HashSet<(u64, u8)>,
    to_expand: VecDeque<Sentence>,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub(super) fn search(learner: &mut Learner, alphabet: Vec<Vec<u8>>) -> Result<(), Error> {
    let [spaced, other] = [b' ', 0x7f].map(|first| learner.run(&[first, first]).map(|trace| trace.path));
    let gap: &[u8] = if spaced? == other? && learner.learnt.sees_comparisons { b"" } else { b" " };
    let words: Vec<_> =
        alphabet.iter().map(Vec::as_slice).filter(|token| token.len() > 1 && token[0].is_ascii_alphabetic()).collect();
    let mut search = Search {
        liveness: Liveness::calibrate(learner, &words, gap)?,
        gap,
        uses: vec![0; 256],
        to_expand: VecDeque::from([Vec::new()]),
        learner,
        alphabet,
        ways_out: HashMap::new(),
        successors: HashMap::new(),
        neighbours: HashSet::new(),
        goals: BinaryHeap::new(),
        known_steps: HashSet::new(),
    };

    while !search.learner.is_over {
        let is_urgent = search.goals.peek().is_some_and(|Reverse((rank, ..))| *rank == 0);
        if let Some(prefix) = search.to_expand.pop_front_if(|_| !is_urgent) {
            search.expand(&prefix)?;
        } else if let Some(Reverse((rank, _, goal))) = search.goals.pop() {
            search.pursue(rank, goal)?;
        } else {
            break;
        }
    }
    Ok(())
}

impl Search<'_, '_> {
    fn text(&self, sentence: &[u8]) -> Vec<u8> {
        sentence.iter().map(|&token| &self.alphabet[usize::from(token)][..]).collect::<Vec<_>>().join(self.gap)
    }

    /// Returns whether it is valid, and whether it reached new code.
    fn run(&mut self, sentence: &[u8]) -> Result<(bool, bool), Error> {
        let text = self.text(sentence);
        let trace = self.learner.sum_up(&text)?;
        // A parser may compare with words that its lexer knows nothing of.
        let words = if trace.found_coverage { keywords(&self.learner.run(&text)?, &text) } else { Vec::new() };
        for word in words.into_iter().filter(|word| word.len() > 1 && word.iter().all(u8::is_ascii_graphic)) {
            if self.alphabet.len() < self.uses.len() - 1 && !self.alphabet.contains(&word) {
                self.learner.add_token(&word);
                self.alphabet.push(word);
                self.to_expand.extend(
                    (1..sentence.len())
                        .map(|length| sentence[..length].to_vec())
                        .inspect(|prefix| _ = self.successors.remove(prefix)),
                );
            }
        }
        if trace.is_valid {
            self.note_valid(sentence, text, trace.found_coverage);
        }
        Ok((trace.is_valid, trace.found_coverage))
    }

    /// Kept if it is the first with some token, or with some two in a row, or reaches new code.
    fn note_valid(&mut self, sentence: &[u8], text: Vec<u8>, found_coverage: bool) {
        for (length, &token) in sentence.iter().enumerate() {
            if let Some(next) = self.successors.get(&sentence[..length]) {
                let way = (sentence.len() - length, token);
                self.ways_out.entry(hash(&**next)).and_modify(|known| *known = way.min(*known)).or_insert(way);
            }
        }
        let has_new_token = sentence.iter().any(|&token| self.uses[usize::from(token)] == 0);
        let new_neighbours = sentence.windows(2).filter(|two| self.neighbours.insert([two[0], two[1]])).count();
        if has_new_token || found_coverage || (new_neighbours > 0 && self.learner.learnt.valid.len() < MOST_VALID / 2) {
            for &token in sentence {
                self.uses[usize::from(token)] += 1;
                self.learner.add_token(&self.alphabet[usize::from(token)]);
            }
            let valid = &mut self.learner.learnt.valid;
            valid.extend(((valid.len() < MOST_VALID || has_new_token) && !valid.contains(&text)).then_some(text));
        }
        if has_new_token || found_coverage {
            self.to_expand.extend((1..=sentence.len()).map(|length| sentence[..length].to_vec()));
        }
    }

    fn expand(&mut self, prefix: &[u8]) -> Result<Rc<[(u8, bool)]>, Error> {
        if let Some(known) = self.successors.get(prefix) {
            return Ok(known.clone());
        }
        let mut next = Vec::new();
        for token in 0..self.alphabet.len() as u8 {
            let sentence = [prefix, &[token]].concat();
            let (is_valid, found_coverage) = self.run(&sentence)?;
            let text = self.text(&sentence);
            let is_blind = !self.learner.learnt.sees_comparisons;
            if is_valid || self.liveness.is_alive(self.learner, &text)? || (found_coverage && is_blind) {
                next.push((token, is_valid));
            }
        }
        // Within a string or a comment anything goes, and nothing is learnt.
        let state = hash(&next);
        for &(token, _) in next.iter().filter(|_| 10 * next.len() < 9 * self.alphabet.len()) {
            if self.known_steps.insert((state, token)) {
                self.goals.push(Reverse((self.rank(token, 0), prefix.len(), [prefix, &[token]].concat())));
            }
        }
        Ok(self.successors.entry(prefix.into()).or_insert(next.into()).clone())
    }

    /// Even ranks are for tokens that are still unused. Half of a rank is the number of tries so far.
    fn rank(&self, token: u8, tries: usize) -> usize {
        2 * tries + usize::from(self.uses[usize::from(token)] > 0)
    }

    fn pursue(&mut self, rank: usize, goal: Sentence) -> Result<(), Error> {
        let token = goal[goal.len() - 1];
        let tries = rank / 2;
        let next_rank = match self.rank(token, tries) {
            now if now != rank => now,
            _ if self.complete(&goal, EXPANSIONS[tries])? || tries + 1 == EXPANSIONS.len() => return Ok(()),
            _ => self.rank(token, tries + 1),
        };
        self.goals.push(Reverse((next_rank, goal.len(), goal)));
        Ok(())
    }

    /// Best first. Tokens that valid inputs are made of are cheap, and a step that was taken before is dear.
    fn complete(&mut self, goal: &[u8], expansions: usize) -> Result<bool, Error> {
        let mut open = BinaryHeap::from([Reverse((0, goal.to_vec()))]);
        let mut taken = HashMap::<(u64, u8), u32>::new();
        for _ in 0..expansions {
            let Some(Reverse((cost, prefix))) = open.pop().filter(|_| !self.learner.is_over) else { break };
            let next = self.expand(&prefix)?;
            if let Some((token, _)) = next.iter().find(|(_, is_valid)| *is_valid) {
                return self.run(&[&prefix[..], &[*token]].concat()).map(|_| true);
            }
            for &(token, _) in next.iter().filter(|_| prefix.len() < LONGEST) {
                let repeats = taken.entry((hash(&*next), token)).and_modify(|count| *count += 1).or_default();
                let is_seen_here = self.neighbours.contains(&[prefix[prefix.len() - 1], token]);
                let price = match self.uses[usize::from(token)] {
                    _ if next.len() == 1 => 0,
                    _ if self.ways_out.get(&hash(&*next)).is_some_and(|way| way.1 == token) => 0,
                    0 => 5,
                    uses => 4 - uses.ilog2().min(2) - u32::from(is_seen_here),
                };
                open.push(Reverse((cost + price + 3 * *repeats, [&prefix[..], &[token]].concat())));
            }
        }
        Ok(false)
    }
}
