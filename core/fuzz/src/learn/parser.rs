//! The second step: which sequences of tokens does the parser take?
//!
//! A prefix is alive if the parser goes on to look at the token after it. That shows as a comparison with the value
//! that the lexer gives that token.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use super::Learner;
use super::lexer::keywords;
use crate::Error;

/// Indices into the alphabet.
type Sentence = Vec<u8>;
/// Hashes of a comparison's operands, in order.
type Pair = [u64; 2];

const MOST_VALID: usize = 1000;
const LONGEST: usize = 40;
/// For the searches of one goal, each more thorough than the last.
const EXPANSIONS: [usize; 3] = [24, 160, 800];

/// A token whose value can be told in comparisons.
struct Marker {
    token: u8,
    values: HashSet<u64>,
    /// The comparisons that lexing it makes anyway.
    usual: HashSet<Pair>,
}

struct Search<'a, 'b> {
    learner: &'a mut Learner<'b>,
    alphabet: Vec<Vec<u8>>,
    gap: &'static [u8],
    markers: Vec<Marker>,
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
    let mut search = Search {
        gap: if spaced? == other? && learner.learnt.sees_comparisons { b"" } else { b" " },
        uses: vec![0; 256],
        to_expand: VecDeque::from([Vec::new()]),
        learner,
        alphabet,
        markers: Vec::new(),
        successors: HashMap::new(),
        neighbours: HashSet::new(),
        goals: BinaryHeap::new(),
        known_steps: HashSet::new(),
    };
    search.find_markers()?;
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

    /// Returns whether it is valid, whether it reached new code, and its comparisons.
    fn run(&mut self, sentence: &[u8]) -> Result<(bool, bool, HashSet<Pair>), Error> {
        let text = self.text(sentence);
        let trace = self.learner.run(&text)?;
        // A parser may compare with words that its lexer knows nothing of.
        for word in
            keywords(&trace, &text).into_iter().filter(|word| word.len() > 1 && word.iter().all(u8::is_ascii_graphic))
        {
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
        let value = |operand: &Vec<u8>| {
            hash(&operand[..operand.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
        };
        let pairs = trace
            .comparisons
            .iter()
            .map(|comparison| comparison.operands.each_ref().map(value))
            .map(|[left, right]| [left.min(right), left.max(right)]);
        Ok((trace.is_valid, trace.found_coverage, pairs.collect()))
    }

    /// Kept if it is the first with some token, or with some two in a row, or reaches new code.
    fn note_valid(&mut self, sentence: &[u8], text: Vec<u8>, found_coverage: bool) {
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

    /// A token's own values are the operands that other tokens do not bring about.
    fn find_markers(&mut self) -> Result<(), Error> {
        const MARKERS: usize = 6;
        let tokens = 0..self.alphabet.len() as u8;
        let values = |pairs: HashSet<Pair>| pairs.into_iter().flatten().collect::<HashSet<_>>();
        let operands: Vec<_> =
            tokens.clone().map(|token| Ok(values(self.run(&[token])?.2))).collect::<Result<_, Error>>()?;
        let own = |token: u8| {
            let is_rare = |value: &&u64| operands.iter().filter(|others| others.contains(value)).count() == 1;
            (token, operands[usize::from(token)].iter().filter(is_rare).copied().collect::<HashSet<_>>())
        };
        let mut candidates: Vec<_> = tokens.clone().map(own).filter(|(_, values)| !values.is_empty()).collect();
        // A real token has a value besides its characters, and one that starts nothing is compared with the most.
        candidates.sort_by_key(|(token, values)| {
            (Reverse(values.len().min(2)), self.alphabet[usize::from(*token)].len() == 1)
        });
        for (token, values) in candidates.into_iter().take(MARKERS) {
            let mut usual = self.run(&[token])?.2;
            for first in tokens.clone().filter(|&first| first != token) {
                let pairs = self.run(&[first, token])?.2;
                // After a quote or an error, nothing is lexed at all.
                if pairs.iter().flatten().any(|value| values.contains(value)) || !self.is_lexed_ahead(token, &values)? {
                    usual.retain(|pair| pairs.contains(pair));
                }
            }
            self.markers.push(Marker { token, values, usual });
        }
        Ok(())
    }

    /// Whether the lexer gets to a token even after many that make no sense.
    fn is_lexed_ahead(&mut self, token: u8, values: &HashSet<u64>) -> Result<bool, Error> {
        let other = self.markers.first().map_or(
            self.alphabet.len() as u8 - 1 - u8::from(usize::from(token) + 1 == self.alphabet.len()),
            |marker| marker.token,
        );
        Ok(self.run(&[other, other, other, other, token])?.2.iter().flatten().any(|value| values.contains(value)))
    }

    fn is_alive(&mut self, prefix: &[u8], own: &HashSet<Pair>) -> Result<bool, Error> {
        // A marker that the parser accepts makes no failed comparison, so a second is asked too.
        let unused: Vec<_> =
            (0..self.markers.len()).filter(|&marker| !prefix.contains(&self.markers[marker].token)).take(2).collect();
        for marker in unused {
            let pairs = self.run(&[prefix, &[self.markers[marker].token]].concat())?.2;
            let Marker { values, usual, .. } = &self.markers[marker];
            if pairs.iter().any(|pair| {
                pair.iter().any(|value| values.contains(value)) && !usual.contains(pair) && !own.contains(pair)
            }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn expand(&mut self, prefix: &[u8]) -> Result<Rc<[(u8, bool)]>, Error> {
        if let Some(known) = self.successors.get(prefix) {
            return Ok(known.clone());
        }
        let mut next = Vec::new();
        for token in 0..self.alphabet.len() as u8 {
            let sentence = [prefix, &[token]].concat();
            let (is_valid, found_coverage, pairs) = self.run(&sentence)?;
            if is_valid || self.is_alive(&sentence, &pairs)? || (found_coverage && self.markers.is_empty()) {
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
                    0 => 5,
                    uses => 4 - uses.ilog2().min(2) - u32::from(is_seen_here),
                };
                open.push(Reverse((cost + price + 3 * *repeats, [&prefix[..], &[token]].concat())));
            }
        }
        Ok(false)
    }
}
