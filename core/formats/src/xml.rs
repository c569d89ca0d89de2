//! XML, outlined by roxmltree.

use roxmltree::{Document, ParsingOptions};

use super::{Format, Parts};
use crate::random::Random;

/// The parser recurses, so this also bounds its depth.
const MOST_TAGS: usize = 1500;

pub struct Xml;

impl Format for Xml {
    fn name(&self) -> &'static str {
        "XML"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let text = str::from_utf8(data).ok().filter(|text| {
            text.trim_start_matches('\u{feff}').trim_start().starts_with('<') && text.matches('<').count() <= MOST_TAGS
        })?;
        // Nodes from entities would lie outside their parents.
        let document = Document::parse_with_options(
            text,
            ParsingOptions { allow_dtd: !text.contains("<!ENTITY"), ..ParsingOptions::default() },
        )
        .ok()?;
        let mut parts = Parts::default();
        for node in document.root_element().descendants() {
            if node.is_text() && !text[node.range()].trim().is_empty() && !text[node.range()].contains('<') {
                parts.add_field(data, node.range());
            }
            node.attributes().for_each(|attribute| parts.add_field(data, attribute.range_value()));
            parts.values.extend(node.is_element().then(|| node.range()));
            parts
                .add_list(node.children().filter(|child| child.is_element()).map(|child| child.range()).collect(), b"");
        }
        Some(parts)
    }

    /// XML has no way at all to write most control characters.
    fn escape(&self, text: &[u8]) -> Vec<u8> {
        let escaped = |letter: char| match letter {
            '<' | '>' | '&' | '"' | '\'' | '\t' | '\r' | '\n' => format!("&#{};", letter as u32),
            ..' ' => "\u{7f}".into(),
            _ => letter.into(),
        };
        String::from_utf8_lossy(text).chars().map(escaped).collect::<String>().into()
    }

    fn wrapper(&self, element: &[u8], _: &mut Random) -> [Vec<u8>; 2] {
        let name = element[1..]
            .split(|byte| b" \t\r\n/>".contains(byte))
            .next()
            .filter(|name| !name.contains(&b':'))
            .unwrap_or(b"a");
        [[b"<", name, b">"].concat(), [b"</", name, b">"].concat()]
    }
}
