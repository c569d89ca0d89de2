//! JSON, outlined by serde_json's raw values.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Format, Parts, span_of};
use crate::random::{Draw, Random};

/// Each level parses its contents again.
const MOST_DEPTH: usize = 12;

pub struct Json;

fn add(data: &[u8], value: &RawValue, depth: usize, parts: &mut Parts) {
    let text = value.get();
    let span = span_of(data, text.as_bytes());
    parts.values.push(span.clone());
    let mut children: Vec<&RawValue> = match text.as_bytes()[0] {
        b'[' if depth < MOST_DEPTH => serde_json::from_str(text).unwrap_or_default(),
        b'{' if depth < MOST_DEPTH => {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(text).unwrap_or_default().into_values().collect()
        }
        b'"' => return parts.texts.push(span.start + 1..span.end - 1),
        b'-' | b'0'..=b'9' => return parts.numbers.push(span),
        _ => return,
    };
    children.sort_by_key(|child| child.get().as_ptr());
    let (mut items, mut end) = (Vec::new(), span.start + 1);
    for child in children {
        let own = span_of(data, child.get().as_bytes());
        // A member starts with its key.
        let key = data[end..own.start].iter().position(|&byte| byte == b'"').map(|quote| end + quote);
        let key_length = key.and_then(|key| {
            data[key + 1..own.start]
                .iter()
                .position(|byte| b"\"\\".contains(byte))
                .filter(|length| data[key + 1 + length] == b'"')
        });
        parts.texts.extend(key.zip(key_length).map(|(key, length)| key + 1..key + 1 + length));
        items.push(key.unwrap_or(own.start)..own.end);
        end = own.end;
        add(data, child, depth + 1, parts);
    }
    parts.add_list(items, b",");
}

impl Format for Json {
    fn name(&self) -> &'static str {
        "JSON"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let root = serde_json::from_slice::<&RawValue>(data).ok().filter(|root| root.get().starts_with(['[', '{']))?;
        let mut parts = Parts::default();
        add(data, root, 0, &mut parts);
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        let quoted = serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
        quoted.as_bytes()[1..quoted.len() - 1].into()
    }

    fn wrapper(&self, _: &[u8], random: &mut Random) -> [Vec<u8>; 2] {
        if random.one_in(2) { ["[", "]"] } else { ["{\"a\":", "}"] }.map(Vec::from)
    }

    /// A value of another type.
    fn special(&self, parts: &Parts, data: &mut Vec<u8>, random: &mut Random) -> Option<bool> {
        let other = ["null", "true", "[]", "{}", "\"\"", "0", "1e999", "\"\\ud800\""][random.below(8)];
        data.splice(random.among(parts.values.get(1..)?)?.clone(), other.bytes());
        Some(true)
    }
}
