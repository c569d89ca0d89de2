//! PDF's numbered objects. After a change, the lengths of streams and the cross-reference table are written anew.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::{Format, Parts, Span, odd_number};
use crate::random::{Draw, Random};

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s-u){text}")).expect("valid")
}

static OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(\d{1,6}) \d+ obj\b(.*?)endobj\s?"));
static STREAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"stream\r?\n(.*?)\r?\nendstream"));
static LENGTH: LazyLock<Regex> = LazyLock::new(|| pattern(r"/Length\s+(\d+(?: \d+ R)?)"));
static SIZE: LazyLock<Regex> = LazyLock::new(|| pattern(r"/Size\s+(\d+)|startxref\s+(\d+)"));
/// Names, references and lengths are matched only to be passed over.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"/Length\s+\d+|/[^\s/<>\[\]()]+|\d+ \d+ R|<[0-9a-fA-F\s]+>|\(([^()\\]*)\)|(-?\d+(?:\.\d+)?)")
});

pub struct Pdf;

impl Format for Pdf {
    fn name(&self) -> &'static str {
        "PDF"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let mut parts = Parts::default();
        let mut objects = Vec::new();
        for object in OBJECT.captures_iter(data.starts_with(b"%PDF-").then_some(data)?) {
            let body = object.get(2)?;
            let whole = object.get(0)?.range();
            let placed = |span: Span| body.start() + span.start..body.start() + span.end;
            let stream = STREAM.captures(body.as_bytes()).and_then(|stream| stream.get(1));
            for value in VALUE.captures_iter(&body.as_bytes()[..stream.map_or(body.len(), |stream| stream.start())]) {
                parts.texts.extend(value.get(1).map(|text| placed(text.range())));
                parts.numbers.extend(value.get(2).map(|number| placed(number.range())));
                parts.values.extend(value.get(1).or(value.get(2)).and(value.get(0)).map(|value| placed(value.range())));
            }
            parts.texts.extend(stream.map(|stream| placed(stream.range())));
            objects.push(whole);
        }
        parts.add_list(objects, b"");
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        text.iter().flat_map(|&byte| b"()\\".contains(&byte).then_some(b'\\').into_iter().chain([byte])).collect()
    }

    fn wrapper(&self, _: &[u8], random: &mut Random) -> [Vec<u8>; 2] {
        if random.one_in(2) { ["[", "]"] } else { ["<</A ", ">>"] }.map(Vec::from)
    }

    /// A length, a count or an offset that disagrees.
    fn special(&self, _: &Parts, data: &mut Vec<u8>, random: &mut Random) -> Option<bool> {
        let fields = LENGTH
            .captures_iter(data)
            .chain(SIZE.captures_iter(data))
            .filter_map(|found| Some(found.get(1).or(found.get(2))?.range()));
        let field = random.among(&fields.collect::<Vec<_>>())?.clone();
        data.splice(field.clone(), odd_number(random, &data[field]));
        Some(false)
    }

    fn repair(&self, data: &mut Vec<u8>) {
        let Some(trailer) = memmem::rfind(data, b"trailer") else { return };
        let dictionary =
            &data[trailer..trailer + memmem::find(&data[trailer..], b"startxref").unwrap_or(data.len() - trailer)];
        let mut repaired = data[..OBJECT.find(data).map_or(0, |first| first.start())].to_vec();
        let mut offsets = BTreeMap::new();
        for object in OBJECT.captures_iter(&data[..trailer]) {
            offsets.insert(String::from_utf8_lossy(&object[1]).parse().unwrap_or(0usize), repaired.len());
            let length = STREAM.captures(&object[0]).map(|stream| format!("/Length {}", stream[1].len()));
            repaired.extend_from_slice(
                &length.map_or(object[0].into(), |length| LENGTH.replace(&object[0], length.as_bytes())),
            );
        }
        let table = repaired.len();
        let size = offsets.keys().next_back().map_or(1, |last| (last + 1).min(4096));
        let entry = |number| {
            offsets.get(&number).map_or("0000000000 65535 f \n".into(), |offset| format!("{offset:010} 00000 n \n"))
        };
        repaired.extend(format!("xref\n0 {size}\n{}", (0..size).map(entry).collect::<String>()).bytes());
        repaired.extend_from_slice(&SIZE.replace(dictionary, format!("/Size {size}").as_bytes()));
        repaired.extend(format!("startxref\n{table}\n%%EOF\n").bytes());
        *data = repaired;
    }
}
