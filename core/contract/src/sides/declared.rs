//! The names that callers can see. A library's files share many functions that no header of its users declares.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A comment, an `#include` with the name of its file, or a name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)/\*.*?\*/|//[^\n]*|#\s*include\s*["<]([^">\n]+)[">]|([A-Za-z_]\w*)"#).expect("it is valid")
});

/// Every name in the `callers`' files, and in those of the `known` files that they include.
pub fn names_in<'a>(callers: impl Iterator<Item = &'a Path>, known: &BTreeSet<&Path>) -> HashSet<Vec<u8>> {
    let mut seen: BTreeSet<PathBuf> = callers.map(Path::to_owned).collect();
    let mut pending: Vec<_> = seen.iter().cloned().collect();
    let mut names = HashSet::new();
    while let Some(path) = pending.pop() {
        let text = if path.is_file() { std::fs::read(&path).unwrap_or_default() } else { Vec::new() };
        for token in TOKEN.captures_iter(&text) {
            names.extend(token.get(2).map(|name| name.as_bytes().to_vec()));
            let Some(included) = token.get(1).map(|name| String::from_utf8_lossy(name.as_bytes())) else { continue };
            let beside = path.with_file_name(&*included).canonicalize().ok();
            let found = beside.or_else(|| known.iter().find(|file| file.ends_with(&*included)).map(|file| file.into()));
            pending.extend(found.filter(|file| seen.insert(file.clone())));
        }
    }
    names
}
