//! Mutations that know a format. Each format only outlines a document; the mutations are the same for all.

mod chunks;
mod csv;
mod jpeg;
mod json;
mod pdf;
pub mod random;
mod text;
mod xml;

use std::ops::Range;

use rand::SeedableRng;

use crate::random::{Draw, Random, boundary};

/// Outlining a larger document would cost more than running it.
const MOST_BYTES: usize = 256 << 10;
const FORMATS: [&dyn Format; 7] =
    [&jpeg::Jpeg, &chunks::Chunks, &pdf::Pdf, &json::Json, &xml::Xml, &csv::Csv, &text::Text];

type Span = Range<usize>;

trait Format: Sync {
    fn name(&self) -> &'static str;
    /// `None` if the data is not well-formed in this format.
    fn outline(&self, data: &[u8]) -> Option<Parts>;
    /// Makes any bytes fit for a text field.
    fn escape(&self, text: &[u8]) -> Vec<u8>;
    /// What goes before and after a value to put it one level deeper.
    fn wrapper(&self, _value: &[u8], _random: &mut Random) -> [Vec<u8>; 2] {
        [b"(".into(), b")".into()]
    }
    /// A mutation of the format's own. Returns whether it keeps the structure, or `None` if it has none.
    fn special(&self, _parts: &Parts, _data: &mut Vec<u8>, _random: &mut Random) -> Option<bool> {
        None
    }
    /// Puts lengths and offsets right after a change.
    fn repair(&self, _data: &mut Vec<u8>) {}
}

/// Rows, elements, members, segments or objects that stand side by side.
struct List {
    items: Vec<Span>,
    separator: Vec<u8>,
}

#[derive(Default)]
struct Parts {
    lists: Vec<List>,
    /// Values that can be nested.
    values: Vec<Span>,
    /// Written in decimal.
    numbers: Vec<Span>,
    texts: Vec<Span>,
}

impl Parts {
    fn add_list(&mut self, items: Vec<Span>, separator: &[u8]) {
        self.lists.extend((!items.is_empty()).then(|| List { items, separator: separator.into() }));
    }

    /// A field that may be either.
    fn add_field(&mut self, data: &[u8], span: Span) {
        let is_number = str::from_utf8(&data[span.clone()]).is_ok_and(|text| text.trim().parse::<f64>().is_ok());
        self.numbers.extend(is_number.then(|| span.clone()));
        self.texts.push(span);
    }
}

/// The parts of a well-formed document, and so the mutations that keep it so.
pub struct Outline {
    format: &'static dyn Format,
    parts: Parts,
}

/// Mostly a few, now and then enough to fill any table or stack.
fn many(random: &mut Random, room: usize) -> usize {
    let most = [4, 4, 16, 16, 64, 300, 1100, 70_000][random.below(8)];
    (if most > 64 && random.one_in(2) { most } else { random.length(most) }).min(room)
}

fn odd_number(random: &mut Random, old: &[u8]) -> Vec<u8> {
    const LIMITS: [&str; 12] = [
        "0",
        "-1",
        "1",
        "255",
        "256",
        "65536",
        "2147483647",
        "-2147483648",
        "4294967295",
        "9223372036854775807",
        "0.000000001",
        "99999999999999999999999",
    ];
    match (random.below(4), old.trim_ascii()) {
        (0, [b'-', rest @ ..]) => rest.into(),
        (0, old) => [b"-", old].concat(),
        (1, _) => LIMITS[random.below(LIMITS.len())].into(),
        (2, _) => random.length(4096).to_string().into(),
        _ => boundary(random, 64).to_string().into(),
    }
}

fn odd_text(random: &mut Random, old: &[u8], tokens: &[Vec<u8>], room: usize) -> Vec<u8> {
    const ODD: [&[u8]; 10] = [
        b"%s",
        b"%n",
        b"%x",
        b"%99999d",
        b"\0",
        b"\x01\x1b\x7f",
        b"\r\n\t",
        b"\\\"'",
        "\u{e9}\u{10ffff}".as_bytes(),
        b"../",
    ];
    let piece = match random.below(8) {
        0 => return Vec::new(),
        1..4 if let Some(token) = random.among(tokens) => return token.clone(),
        1..5 => ODD[random.below(ODD.len())],
        5 if !old.is_empty() => old,
        _ => b"A",
    };
    let repeated = piece.repeat(many(random, room / piece.len()).max(1));
    if random.one_in(3) { [old, &repeated].concat() } else { repeated }
}

impl Outline {
    /// By the first format that the data is well-formed in.
    pub fn of(data: &[u8]) -> Option<Self> {
        FORMATS
            .into_iter()
            .filter(|_| (1..=MOST_BYTES).contains(&data.len()))
            .find_map(|format| Some(Self { format, parts: format.outline(data)? }))
    }

    /// The name of its format.
    pub fn format(&self) -> &'static str {
        self.format.name()
    }

    /// `data` is what was outlined, and may grow to about `most` bytes. Returns whether the structure is kept.
    pub fn mutate(&self, data: &mut Vec<u8>, most: usize, tokens: &[Vec<u8>], random: &mut Random) -> bool {
        /// Not every document has every kind of part.
        const TRIES: usize = 8;
        let room = most.saturating_sub(data.len());
        let outcome = (0..TRIES).find_map(|_| match random.below(10) {
            // A binary format has no fields that could be changed alike, so its own mutation counts for all.
            1.. if self.parts.texts.is_empty() && self.parts.values.is_empty() && random.one_in(2) => {
                self.format.special(&self.parts, data, random)
            }
            0..3 => self.change_list(data, room, random),
            3 | 4 => random.among(&self.parts.numbers).map(|span| {
                data.splice(span.clone(), odd_number(random, &data[span.clone()]));
                true
            }),
            5..8 => random.among(&self.parts.texts).map(|span| {
                data.splice(span.clone(), self.format.escape(&odd_text(random, &data[span.clone()], tokens, room)));
                true
            }),
            8 => random.among(&self.parts.values).map(|span| {
                let [open, close] = self.format.wrapper(&data[span.clone()], random);
                let depth = many(random, room / (open.len() + close.len()));
                data.splice(span.clone(), [&open.repeat(depth), &data[span.clone()], &close.repeat(depth)].concat());
                true
            }),
            _ => self.format.special(&self.parts, data, random),
        });
        if outcome == Some(true) {
            self.format.repair(data);
        }
        outcome.unwrap_or(true)
    }

    fn change_list(&self, data: &mut Vec<u8>, room: usize, random: &mut Random) -> Option<bool> {
        let List { items, separator } = random.among(&self.parts.lists)?;
        let index = random.below(items.len());
        let other = random.below(items.len());
        let item = items[index].clone();
        match random.below(4) {
            0 if separator.is_empty() => _ = data.drain(item),
            0 => {
                _ =
                    data.drain(items.get(index + 1).map_or(
                        index.checked_sub(1).map_or(item.start, |before| items[before].end)..item.end,
                        |next| item.start..next.start,
                    ))
            }
            1 if index != other => {
                let first = items[index.min(other)].clone();
                let second = items[index.max(other)].clone();
                data.splice(
                    first.start..second.end,
                    [&data[second.clone()], &data[first.end..second.start], &data[first]].concat(),
                );
            }
            _ => {
                let piece = [separator, &data[item.clone()]].concat();
                data.splice(item.end..item.end, piece.repeat(many(random, room / piece.len().max(1))));
            }
        }
        Some(true)
    }
}

/// Single mutations of a document that are meant to keep its structure, for checking them against another parser.
pub fn well_formed_mutants(document: &[u8], seed: u64) -> impl Iterator<Item = Vec<u8>> {
    let outline = Outline::of(document);
    let mut random = Random::seed_from_u64(seed);
    let next = move || {
        let mut data = document.to_vec();
        Some((outline.as_ref()?.mutate(&mut data, 1 << 17, &[], &mut random), data))
    };
    std::iter::from_fn(next).filter(|(is_kept, _)| *is_kept).map(|(_, data)| data)
}

/// Where `part`, which lies within `whole`, is.
fn span_of(whole: &[u8], part: &[u8]) -> Span {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}
