//! Writes the inferred contracts as a retake.toml to start from. As it stands, it changes nothing.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::{Form, Model, Scalar, Slot, SlotKind};

/// A large graph's first values are those that matter.
const MOST_VALUES: usize = 64;

/// The inferred contracts, gathered to be written as a retake.toml.
#[derive(Default)]
pub struct Template {
    /// For each function, its signature, and a line for each pattern.
    functions: BTreeMap<String, (String, Vec<(String, String)>)>,
}

/// Only a binding holds for every call; the other lines are suggestions.
fn line(slot: &Slot) -> Option<String> {
    let key = format!("{:?}", slot.place.path.pattern());
    let evidence = slot
        .bounds()
        .and_then(|bounds| bounds.evidence.describe())
        .map(|text| format!("  # {text}"))
        .unwrap_or_default();
    Some(match (&slot.kind, slot.bounds().and_then(|bounds| bounds.lengths.first())) {
        _ if matches!(slot.place.form, Form::Stream(_)) => return None,
        (_, Some(length)) => format!("{key} = {{ length = {:?} }}{evidence}", length.place.path.pattern()),
        (SlotKind::Buffer(buffer), _) if buffer.is_string => {
            format!("# {key} = {{ size = [0, {}] }}  # a string{evidence}", buffer.bounds.max)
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
    /// Adds those of one call.
    pub fn add(&mut self, function: &str, signature: String, model: &Model) {
        let (_, lines) = self.functions.entry(function.into()).or_insert((signature, Vec::new()));
        let mutated = model.slots.iter().filter_map(|slot| Some((slot.place.path.pattern(), line(slot)?)));
        let untouched = model
            .untouched
            .iter()
            .map(|(path, reason)| (path.pattern(), format!("# {} is left alone: {reason}", path.pattern())));
        for (pattern, line) in mutated.chain(untouched) {
            if lines.len() < MOST_VALUES && lines.iter().all(|(known, _)| *known != pattern) {
                lines.push((pattern, line));
            }
        }
    }

    /// Notes that a crash has shown a value's contract to be other than inferred.
    pub fn add_mended(&mut self, function: &str, value: &str, says: &str) {
        let key = format!("{value} mended");
        if let Some((_, lines)) = self.functions.get_mut(function)
            && lines.iter().all(|(known, _)| *known != key)
        {
            lines.push((key, format!("# mended after a crash: {says}")));
        }
    }

    /// The contents of the file.
    pub fn text(&self) -> String {
        let mut text = "# The contracts that retake inferred.\n\
            # A value takes freeze, range, one_of, length, size, prefix, nullable and any.\n"
            .to_owned();
        for (function, (signature, lines)) in &self.functions {
            _ = writeln!(text, "\n# {signature}\n[function.{function:?}.values]");
            lines.iter().for_each(|(_, line)| _ = writeln!(text, "{line}"));
        }
        text
    }
}
