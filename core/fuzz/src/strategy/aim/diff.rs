//! The lines that a diff changes.

use retake_contract::config::SourceLine;

/// In a unified diff, the first line of each stretch that is added to a C file, or that follows a removal.
pub fn changed_lines(diff: &str) -> Vec<SourceLine> {
    let mut lines = Vec::new();
    let mut file = None;
    let mut next = 0u32;
    let mut in_stretch = false;
    for text in diff.lines() {
        if let Some(name) = text.strip_prefix("+++ ") {
            let name = name.split('\t').next().unwrap_or(name).trim().trim_matches('"');
            file = Some(name.strip_prefix("b/").unwrap_or(name).to_owned())
                .filter(|name| name.ends_with(".c") || name.ends_with(".h"));
            next = 0;
        } else if let Some(header) = text.strip_prefix("@@ ") {
            let start = header.split_once('+').and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
            next = start.unwrap_or(0u32).max(1);
            in_stretch = false;
        } else if next > 0 && !text.starts_with("--- ") {
            let is_changed = text.starts_with(['+', '-']);
            if is_changed && !in_stretch {
                lines.extend(file.clone().map(|file| SourceLine { file, line: next }));
            }
            next = next.saturating_add(u32::from(!text.starts_with(['-', '\\'])));
            in_stretch = is_changed;
        }
    }
    lines
}
