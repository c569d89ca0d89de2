//! Plain text: lines and words.

use super::{Format, Parts, span_of};

pub struct Text;

impl Format for Text {
    fn name(&self) -> &'static str {
        "TXT"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let text = str::from_utf8(data).ok().filter(|text| !text.contains('\0'))?;
        let mut parts = Parts::default();
        let place = |part: &str| span_of(data, part.as_bytes());
        parts.add_list(text.lines().map(place).collect(), b"\n");
        for line in text.lines() {
            parts.add_list(line.split_whitespace().map(place).collect(), b" ");
            parts.texts.push(place(line));
            for word in
                line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
            {
                parts.add_field(data, place(word));
                parts.values.push(place(word));
            }
        }
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        text.into()
    }
}
