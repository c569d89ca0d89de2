//! Makes text from a target or a log safe to show.

/// Spells out control characters, which could otherwise rewrite the screen.
pub fn harmless(text: &str) -> String {
    let is_plain = |character: char| !character.is_control() || matches!(character, '\n' | '\t');
    text.chars()
        .map(
            |character| {
                if is_plain(character) { character.to_string() } else { character.escape_default().to_string() }
            },
        )
        .collect()
}
