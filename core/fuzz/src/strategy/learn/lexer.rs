//! The first step: which strings does the program compare its input with?

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use retake_process::call::OperandKind;

use super::{Learner, Trace};
use crate::error::Error;

/// Bytes that few languages give a meaning, one of them fit for a word.
const PROBES: [u8; 2] = [0x7f, b'Q'];
const LONGEST_WORD: usize = 16;
const MOST_EXTENSIONS: usize = 600;
const MOST_TOKENS: usize = 160;

/// The strings with which a part of the input was compared.
pub fn keywords(trace: &Trace, input: &[u8]) -> Vec<Vec<u8>> {
    let is_input = |operand: &[u8]| {
        !operand.is_empty()
            && (memchr::memmem::find(input, operand).is_some() || (!input.is_empty() && operand.starts_with(input)))
    };
    let compared =
        trace.comparisons.iter().filter(|comparison| comparison.kind == OperandKind::Bytes).filter_map(|comparison| {
            match &comparison.operands {
                [own, other] | [other, own] if is_input(own) && !is_input(other) => {
                    other.split(|&byte| byte == 0).next()
                }
                _ => None,
            }
        });
    compared.filter(|word| (1..=2 * LONGEST_WORD).contains(&word.len()) && word.is_ascii()).map(Vec::from).collect()
}

/// The characters with which `probe` was compared.
fn characters(trace: &Trace, probe: u8) -> BTreeSet<u8> {
    let byte = |operand: &[u8]| {
        operand.split_first().filter(|(_, rest)| rest.iter().all(|&byte| byte == 0)).map(|(first, _)| *first)
    };
    let compared = trace.comparisons.iter().filter(|comparison| comparison.kind == OperandKind::Integer);
    let others = compared.filter_map(|comparison| match comparison.operands.each_ref().map(|operand| byte(operand)) {
        [Some(own), other] | [other, Some(own)] if own == probe => other,
        _ => None,
    });
    others.filter(u8::is_ascii_graphic).collect()
}

impl Learner<'_> {
    /// Candidates for tokens. Some only stand for a class, such as all letters, and some are no tokens at all.
    pub(super) fn find_alphabet(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        let mut classes = BTreeMap::<u32, Vec<u8>>::new();
        let mut words = BTreeSet::new();
        let mut alphabet = BTreeSet::new();
        for character in (b'a'..=b'z').chain(b'1'..=b'9').chain(b'!'..=b'~').filter(|&character| character != PROBES[1])
        {
            let class = classes.entry(self.run(&[character])?.path).or_default();
            class.extend((!class.contains(&character)).then_some(character));
            // A lexer may look at a word's length or its first letter before it compares.
            for length in 1..=if character.is_ascii_alphabetic() { LONGEST_WORD } else { 8 } {
                let word = [&[character][..], &vec![b'q'; length - 1]].concat();
                words.extend(keywords(&self.run(&word)?, &word));
            }
        }
        // Punctuation that takes one path may still be told apart by a table.
        for class in classes.values() {
            alphabet.extend(
                class
                    .iter()
                    .enumerate()
                    .filter(|&(rank, character)| rank == 0 || character.is_ascii_punctuation() || class.len() <= 2)
                    .map(|(_, &character)| vec![character]),
            );
        }
        words.extend(self.hashed_words()?);
        let mut extended = self.extend_words((b'!'..=b'~').map(|character| vec![character]).collect())?;
        extended.retain(|word| !word[0].is_ascii_alphabetic() || !words.iter().any(|whole| whole.starts_with(word)));
        words.extend(extended);
        // A long run of punctuation may be a scanner's loop, so it waits until a valid input has it.
        words
            .iter()
            .filter(|word| word.len() == 2 || word.iter().any(u8::is_ascii_alphabetic))
            .for_each(|word| self.add_token(word));
        alphabet.retain(|character| !words.contains(character));
        Ok(alphabet.into_iter().chain(words).take(MOST_TOKENS).collect())
    }

    /// A lexer that hashes its words compares almost nothing. Its keywords are those of the program's own strings
    /// that reach code which no misspelling does.
    fn hashed_words(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        const MOST_STRINGS: usize = 2000;
        let modules = self.call.executor.snapshot.space.modules.iter().filter(|loaded| loaded.is_users());
        let strings = modules
            .filter_map(|loaded| loaded.module.section(".rodata"))
            .flat_map(|(_, data)| data.split(|&byte| byte == 0));
        let is_word =
            |text: &&[u8]| (2..=LONGEST_WORD).contains(&text.len()) && text.iter().all(u8::is_ascii_alphabetic);
        let candidates: BTreeSet<_> = strings.filter(is_word).take(MOST_STRINGS).map(Vec::from).collect();
        let mut ordinary = BTreeSet::new();
        let mut words = Vec::new();
        for word in &candidates {
            ordinary.extend(self.edges(&[&word[..word.len() - 1], b"Q"].concat())?);
        }
        for word in candidates {
            let is_special = !self.edges(&word)?.is_subset(&ordinary);
            words.extend(is_special.then_some(word));
        }
        Ok(words)
    }

    /// Operators and keywords that are matched one character at a time.
    fn extend_words(&mut self, mut pending: VecDeque<Vec<u8>>) -> Result<Vec<Vec<u8>>, Error> {
        let mut words = Vec::new();
        for _ in 0..MOST_EXTENSIONS {
            let Some(word) = pending.pop_front() else { break };
            let mut wanted = BTreeSet::new();
            for probe in PROBES.into_iter().filter(|probe| !word.contains(probe)) {
                // What is compared after a gap too is the start of the next token.
                let apart = characters(&self.run(&[&word[..], &[b' ', probe]].concat())?, probe);
                let joined = characters(&self.run(&[&word[..], &[probe]].concat())?, probe);
                wanted.extend(if word.iter().all(u8::is_ascii_punctuation) && word.len() == 1 {
                    joined
                } else {
                    &joined - &apart
                });
            }
            let before = pending.len();
            for character in wanted.into_iter().filter(|_| word.len() < LONGEST_WORD) {
                if self.belongs(&word, character)? {
                    pending.push_back([&word[..], &[character]].concat());
                }
            }
            let is_operator = word.iter().all(u8::is_ascii_punctuation);
            if word.len() > 1
                && (pending.len() == before || is_operator)
                && (is_operator || word.iter().all(u8::is_ascii_alphabetic))
            {
                words.push(word);
            }
        }
        Ok(words)
    }

    /// Whether the two together reach code that they reach neither apart nor beside other characters.
    fn is_operator(&mut self, word: &[u8], character: u8) -> Result<bool, Error> {
        let next = [character];
        // Both have the same gaps, so for two tokens they make the same comparisons.
        let [joined, split] = [[b" ", word, &next, b" "], [word, b" ", &next, b" "]].map(|parts| parts.concat());
        let [joined, split] = [self.sum_up(&joined)?, self.sum_up(&split)?];
        if joined.path == split.path || joined.sums == split.sums {
            return Ok(false);
        }
        let apart =
            [[word, b" ", &next], [word, b"a", b""], [word, b"1", &next], [b" ", &next, word], [b" ", word, b" "]];
        let mut ordinary = BTreeSet::new();
        for parts in apart.into_iter().filter(|parts| !parts.concat().ends_with(&[word, &next].concat())) {
            ordinary.extend(self.edges(&parts.concat())?);
        }
        Ok(!self.edges(&[word, &next].concat())?.is_subset(&ordinary))
    }

    fn edges(&mut self, input: &[u8]) -> Result<BTreeSet<u16>, Error> {
        self.execute(input, &mut Trace::default())?;
        Ok(self.call.executor.arena().last_edges().into_iter().collect())
    }

    /// Whether a character continues a word, and is not the bound of a range or a token of its own.
    fn belongs(&mut self, word: &[u8], character: u8) -> Result<bool, Error> {
        let is_one_token = character.is_ascii_alphabetic() || (word.len() < 3 && self.is_operator(word, character)?);
        let mut path =
            |tail: &[u8]| self.run(&[word, tail].concat()).map(|trace| (trace.path, characters(&trace, PROBES[0])));
        let joined = path(&[character, PROBES[0]])?;
        let neighbours = [path(&[character - 1, PROBES[0]])?, path(&[character + 1, PROBES[0]])?];
        let is_alike = word[0].is_ascii_alphabetic() == character.is_ascii_alphabetic() && !character.is_ascii_digit();
        Ok(is_alike && is_one_token && !neighbours.contains(&joined))
    }
}
