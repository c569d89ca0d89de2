//! Rows of fields. The CSV crates do not tell where a field lies, which is all that is needed here.

use super::{Format, Parts, Span, many};
use crate::random::{Draw, Random};

pub struct Csv;

fn rows(data: &[u8], delimiter: u8) -> Option<Vec<Vec<Span>>> {
    let mut rows = Vec::new();
    let mut fields = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    let unterminated = (data.last() != Some(&b'\n')).then_some(b'\n');
    for (at, byte) in data.iter().copied().chain(unterminated).enumerate() {
        is_quoted ^= byte == b'"';
        if !is_quoted && (byte == delimiter || byte == b'\n') {
            fields.push(start..at - usize::from(byte == b'\n' && data[start..at].ends_with(b"\r")));
            start = at + 1;
            rows.extend((byte == b'\n').then(|| std::mem::take(&mut fields)));
        }
    }
    (!is_quoted
        && rows.len() > 1
        && rows[0].len() > 1
        && 2 * rows.iter().filter(|row| row.len() == rows[0].len()).count() > rows.len())
    .then_some(rows)
}

impl Format for Csv {
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        str::from_utf8(data).ok()?;
        let (delimiter, rows) = b",;\t".iter().find_map(|&delimiter| Some((delimiter, rows(data, delimiter)?)))?;
        let mut parts = Parts::default();
        // Rows are offered as often as all their fields together.
        for _ in 0..rows.len().min(16) {
            parts.add_list(
                rows.iter().map(|row| row[0].start..row[row.len() - 1].end).collect(),
                if data.ends_with(b"\r\n") { b"\r\n" } else { b"\n" },
            );
        }
        for row in rows {
            row.iter().for_each(|field| parts.add_field(data, field.clone()));
            parts.add_list(row, &[delimiter]);
        }
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        let needs_quotes = text.iter().any(|byte| b",;\t\"\r\n".contains(byte));
        if needs_quotes {
            format!("\"{}\"", String::from_utf8_lossy(text).replace('"', "\"\"")).into()
        } else {
            text.into()
        }
    }

    /// Repeats a column in every row.
    fn special(&self, parts: &Parts, data: &mut Vec<u8>, random: &mut Random) -> Option<bool> {
        let rows: Vec<_> = parts.lists.iter().filter(|list| !list.separator.ends_with(b"\n")).collect();
        let column = random.below(rows.first()?.items.len());
        let count = many(random, (1 << 17) / data.len());
        for (field, separator) in rows.iter().rev().filter_map(|row| Some((row.items.get(column)?, &row.separator))) {
            data.splice(field.end..field.end, [separator, &data[field.clone()]].concat().repeat(count));
        }
        Some(true)
    }
}
