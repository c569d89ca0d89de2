//! Spells values and comments in C.

use retake_log::{Number, ScalarKind, ScalarType, number_float};
use retake_program::STANDARD_HEADERS;

/// What ASan fills new blocks with.
pub const UNINITIALISED: u8 = 0xbe;

/// Keeps any text from ending its comment.
pub fn in_comment(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect::<String>()
        .replace("*/", "* /")
        .replace("/*", "/ *")
        .replace("??", "? ?")
}

pub fn includes() -> String {
    STANDARD_HEADERS.map(|header| format!("#include <{header}>\n")).concat()
}

/// In octal, because a hex escape would swallow a digit that follows.
pub fn string_literal(bytes: &[u8]) -> String {
    let escaped = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let lines: Vec<_> =
        bytes.chunks(32).map(|chunk| format!("\"{}\"", chunk.iter().map(escaped).collect::<String>())).collect();
    if lines.is_empty() { "\"\"".into() } else { lines.join("\n        ") }
}

pub fn number_literal(ty: &ScalarType, number: Number) -> String {
    match (&ty.kind, number_float(number)) {
        (ScalarKind::Float, value) => float_literal(value),
        (ScalarKind::Enum { .. }, _)
            if let Some(name) = ty.to_json(number).as_str().filter(|name| !matches!(*name, "true" | "false")) =>
        {
            name.into()
        }
        _ if number == i64::MIN.into() => "INT64_MIN".into(),
        _ if i64::try_from(number).is_ok() => number.to_string(),
        _ if u64::try_from(number).is_ok() => format!("{number}u"),
        _ => format!("((unsigned __int128){:#x} << 64 | {:#x})", (number >> 64) as u64, number as u64),
    }
}

pub fn float_literal(value: f64) -> String {
    match value {
        _ if value.is_nan() => "NAN".into(),
        f64::INFINITY => "INFINITY".into(),
        f64::NEG_INFINITY => "-INFINITY".into(),
        _ => format!("{value:?}"),
    }
}
