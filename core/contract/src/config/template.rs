//! Writes the inferred contracts as a retake.toml to start from. As it stands, it changes nothing.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::{Model, Scalar, Slot, SlotKind};

/// A large graph's first values are those that matter.
const MOST_VALUES: usize = 64;

#[derive(Default)]
pub struct Template {
    /// For each function, its signature, and a line for each pattern.
    functions: BTreeMap<String, (String, Vec<(String, String)>)>,
}

/// What one element says stands for all.
fn pattern(path: impl ToString) -> String {
    let path = path.to_string();
    let mut parts = path.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |pattern, part| format!("{pattern}[*]{}", part.split_once(']').map_or("", |(_, rest)| rest)))
}

/// Only a binding holds for every call; the other lines are suggestions.
fn line(slot: &Slot) -> Option<String> {
    let key = format!("{:?}", pattern(&slot.place.path));
    Some(match (&slot.kind, slot.bounds().and_then(|bounds| bounds.lengths.first())) {
        (_, Some(length)) => format!("{key} = {{ length = {:?} }}", pattern(&length.place.path)),
        (SlotKind::Buffer(buffer), _) if buffer.is_string => {
            format!("# {key} = {{ size = [0, {}] }}  # a string", buffer.bounds.max)
        }
        (SlotKind::Scalar(Scalar { ty, limits: Some(limits), at_most: None, .. }), _) => {
            format!(
                "# {key} = {{ range = [{}, {}] }}  # inferred",
                ty.to_json(*limits.start()),
                ty.to_json(*limits.end())
            )
        }
        (SlotKind::Scalar(Scalar { ty, original, .. }), _) => {
            format!("# {key} = {{ one_of = [{}] }}", ty.to_json(*original))
        }
        (SlotKind::Breach(_), _) => return None,
        _ => format!("# {key} = {{ freeze = true }}"),
    })
}

impl Template {
    pub fn add(&mut self, function: &str, signature: String, model: &Model) {
        let (_, lines) = self.functions.entry(function.into()).or_insert((signature, Vec::new()));
        let mutated = model.slots.iter().filter_map(|slot| Some((pattern(&slot.place.path), line(slot)?)));
        let untouched = model
            .untouched
            .iter()
            .map(|(path, reason)| (pattern(path), format!("# {} is left alone: {reason}", pattern(path))));
        for (pattern, line) in mutated.chain(untouched) {
            if lines.len() < MOST_VALUES && lines.iter().all(|(known, _)| *known != pattern) {
                lines.push((pattern, line));
            }
        }
    }

    pub fn text(&self) -> String {
        let mut text = "# The contracts that retake inferred.\n\
            # A value takes freeze, range, one_of, length, size, prefix and nullable.\n"
            .to_owned();
        for (function, (signature, lines)) in &self.functions {
            _ = writeln!(text, "\n# {signature}\n[function.{function:?}.values]");
            lines.iter().for_each(|(_, line)| _ = writeln!(text, "{line}"));
        }
        text
    }
}
