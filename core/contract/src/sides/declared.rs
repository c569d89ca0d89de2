//! The names that callers can see. A library's files share many functions that no header of its users declares.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A comment, an `#include` with the name of its file, or a name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)/\*.*?\*/|//[^\n]*|#\s*include\s*["<]([^">\n]+)[">]|([A-Za-z_]\w*)"#).expect("it is valid")
});

/// What some source files can see.
#[derive(Default)]
pub struct Visible {
    names: HashSet<Vec<u8>>,
    /// The files that they include themselves, each as they spell it and where it is.
    pub includes: Vec<(String, PathBuf)>,
    /// The folders in which a compiler must look for included files.
    pub search_folders: BTreeSet<PathBuf>,
}

impl Visible {
    /// Reads the `files`, and what they include: what lies beside them, or else among the `known` files.
    pub fn from<'a>(files: impl Iterator<Item = &'a Path>, known: &BTreeSet<&Path>) -> Self {
        let first: BTreeSet<PathBuf> = files.map(Path::to_owned).collect();
        let (mut seen, mut pending) = (first.clone(), Vec::from_iter(first.clone()));
        let folders: BTreeSet<_> = known.iter().flat_map(|file| file.ancestors().skip(1).take(2)).collect();
        let mut visible = Self::default();
        while let Some(path) = pending.pop() {
            let text = if path.is_file() { std::fs::read(&path).unwrap_or_default() } else { Vec::new() };
            for token in TOKEN.captures_iter(&text) {
                visible.names.extend(token.get(2).map(|name| name.as_bytes().to_vec()));
                let Some(spelling) = token.get(1).map(|name| String::from_utf8_lossy(name.as_bytes())) else {
                    continue;
                };
                // Debug info lacks a header that holds only macros or other includes.
                let mut places = path.parent().into_iter().chain(folders.iter().copied());
                let Some((folder, file)) =
                    places.find_map(|folder| Some((folder, folder.join(&*spelling).canonicalize().ok()?)))
                else {
                    continue;
                };
                if first.contains(&path) || Some(folder) != path.parent() {
                    visible.search_folders.insert(folder.into());
                }
                if first.contains(&path) {
                    visible.includes.push((spelling.into(), file.clone()));
                }
                pending.extend(Some(file).filter(|file| seen.insert(file.clone())));
            }
        }
        visible
    }

    /// Whether a name occurs outside comments.
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name.as_bytes())
    }
}
