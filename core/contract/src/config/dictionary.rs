//! AFL's dictionaries: one `name="token"` on each line, with the name optional.

use std::path::Path;

use super::{ConfigError, read_text};

/// Knows `\xNN`; before any other character a backslash only quotes it.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    while let [first, tail @ ..] = rest {
        let hex = tail
            .strip_prefix(b"x")
            .and_then(|digits| u8::from_str_radix(str::from_utf8(digits.get(..2)?).ok()?, 16).ok());
        let (byte, used) = match (first, hex, tail) {
            (b'\\', Some(byte), _) => (byte, 3),
            (b'\\', None, [quoted, ..]) => (*quoted, 1),
            _ => (*first, 0),
        };
        bytes.push(byte);
        rest = &tail[used..];
    }
    bytes
}

/// The tokens of a dictionary file.
pub fn read(path: &Path) -> Result<Vec<Vec<u8>>, ConfigError> {
    let token = |(number, line): (usize, &str)| {
        let inside = line.split_once('"').and_then(|(_, rest)| rest.strip_suffix('"'));
        inside.map(unescape).ok_or_else(|| ConfigError {
            place: format!("{}:{number}", path.display()),
            problem: "a token is written \"so\", or name=\"so\"".into(),
        })
    };
    (1..)
        .zip(read_text(path)?.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(token)
        .collect()
}

/// The text of such a file.
pub fn write(tokens: &[Vec<u8>]) -> String {
    let escaped = |&byte: &u8| {
        if matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("\\x{byte:02x}")
        }
    };
    tokens.iter().map(|token| format!("\"{}\"\n", token.iter().map(escaped).collect::<String>())).collect()
}
