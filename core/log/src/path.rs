//! Names a value as C code would, starting from a parameter: `cfg->items[2].len`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A value as C names it, from a parameter: `cfg->items[2].len`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ValuePath(String);

/// One part of a path after its parameter.
#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// `.name` or `->name`; the types tell which.
    Field(&'a str),
    /// An element.
    Index(u64),
}

impl ValuePath {
    /// The path of a parameter itself.
    pub fn parameter(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// That of a member of this struct.
    pub fn field(&self, name: &str) -> Self {
        Self(format!("{self}.{name}"))
    }

    /// That of a member of what this points to.
    pub fn arrow(&self, name: &str) -> Self {
        Self(format!("{self}->{name}"))
    }

    /// That of an element.
    pub fn index(&self, index: usize) -> Self {
        Self(format!("{self}[{index}]"))
    }

    /// With `[*]` in place of each index, so that what one element says stands for all.
    pub fn pattern(&self) -> String {
        let mut parts = self.0.split('[');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |pattern, part| format!("{pattern}[*]{}", part.split_once(']').map_or("", |(_, rest)| rest)))
    }

    /// The parameter's name and the steps from it, or `None` if the text is no path.
    pub fn steps(&self) -> Option<(&str, Vec<Step<'_>>)> {
        let (parameter, mut rest) = split_name(&self.0)?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                (Step::Index(index.parse().ok()?), after)
            } else {
                let (name, after) = split_name(rest.strip_prefix("->").or_else(|| rest.strip_prefix('.'))?)?;
                (Step::Field(name), after)
            };
            steps.push(step);
        }
        Some((parameter, steps))
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let length = text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').unwrap_or(text.len());
    (length > 0).then(|| text.split_at(length))
}

impl fmt::Display for ValuePath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_path_reads_back() {
        let path = ValuePath::parameter("cfg").arrow("items").index(2).field("len");
        assert_eq!(path.to_string(), "cfg->items[2].len");
        assert_eq!(path.steps(), Some(("cfg", vec![Step::Field("items"), Step::Index(2), Step::Field("len")])));
    }

    #[test]
    fn other_text_is_no_path() {
        for text in ["", "a..b", "a[", "a[-1]", "a-b", "*a", "a->"] {
            assert_eq!(ValuePath::parameter(text).steps(), None, "{text}");
        }
    }
}
