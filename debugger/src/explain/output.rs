//! An explanation as text and as JSON.

use retake_program::SourceFrame;
use serde_json::{Value as Json, json};

use super::{Condition, Explanation, Input, Step};

impl Step {
    /// With its number in the chain, and its position.
    pub(crate) fn line(&self, number: usize) -> String {
        format!(
            "  {number}. {}{}",
            self.text,
            self.position.map(|position| format!(" (position {position})")).unwrap_or_default()
        )
    }

    fn json(&self) -> Json {
        json!({"at": place(&self.at), "function": self.at.function, "says": self.text, "position": self.position})
    }
}

/// One line for the inputs of one name.
fn inputs_line(inputs: &[Input]) -> String {
    const MOST_RANGES: usize = 8;
    let mark = |input: &Input| if input.is_edited { " (edited)" } else { "" };
    let range = |input: &Input| {
        let range = input.offsets.as_ref()?;
        let last = if range.end - range.start > 1 { format!(" to {}", range.end - 1) } else { String::new() };
        Some(format!("{}{last}{}", range.start, mark(input)))
    };
    let ranges: Vec<_> = inputs.iter().filter_map(range).take(MOST_RANGES).collect();
    let more = if inputs.len() > MOST_RANGES { ", and more" } else { "" };
    match &ranges[..] {
        [] => format!("  {}{}", inputs[0].name, mark(&inputs[0])),
        _ => format!("  {}, at offset {}{more}", inputs[0].name, ranges.join(", ")),
    }
}

impl Condition {
    fn text(&self) -> String {
        let Self { step, test, crashing, passing } = self;
        format!(
            "`{test}` at {}: true in every run that crashes ({crashing}), and in none that passes ({passing})",
            step.at.place().unwrap_or_default()
        )
    }
}

fn place(at: &SourceFrame) -> Option<String> {
    Some(format!("{}:{}", at.file.as_ref()?, at.line?))
}

impl Explanation {
    /// One screen.
    pub fn lines(&self) -> Vec<String> {
        const MOST_INPUTS: usize = 4;
        const MOST_CONDITIONS: usize = 2;
        let suspect = |suspect: &super::Suspect| {
            let function = suspect.at.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            format!("  {}{function}: {}", suspect.at.place().unwrap_or_default(), suspect.reason)
        };
        let sections: [(&str, Vec<String>); 6] = [
            (
                "How it came about, nearest first",
                self.chain.iter().zip(1..).map(|(step, number)| step.line(number)).collect(),
            ),
            ("The last check", self.check.iter().map(|step| format!("  {}", step.text)).collect()),
            (
                "It depends on",
                self.inputs
                    .chunk_by(|left, right| left.name == right.name)
                    .take(MOST_INPUTS)
                    .map(inputs_line)
                    .collect(),
            ),
            (
                "With the input changed a little",
                self.conditions.iter().take(MOST_CONDITIONS).map(|one| format!("  {}", one.text())).collect(),
            ),
            ("Suspects", self.suspects.iter().map(suspect).collect()),
            ("Not known", self.unknown.iter().map(|text| format!("  {text}")).collect()),
        ];
        let shown = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let rest = shown.flat_map(|(title, lines)| [String::new(), title.to_owned()].into_iter().chain(lines));
        self.what.iter().cloned().chain(rest).collect()
    }

    /// The same as one text.
    pub fn text(&self) -> String {
        self.lines().join("\n")
    }

    /// The same for programs.
    pub fn json(&self) -> Json {
        let input = |input: &Input| {
            let (offset, length) = input.offsets.as_ref().map(|range| (range.start, range.end - range.start)).unzip();
            json!({"source": input.name, "offset": offset, "length": length, "edited": input.is_edited})
        };
        let suspect = |suspect: &super::Suspect| json!({"at": place(&suspect.at), "function": suspect.at.function, "says": suspect.reason});
        let condition = |Condition { step, test, crashing, passing }: &Condition| json!({"at": place(&step.at), "function": step.at.function, "says": test, "crashing": crashing, "passing": passing});
        json!({
            "says": self.what.join(" "),
            "chain": self.chain.iter().map(Step::json).collect::<Vec<_>>(),
            "check": self.check.as_ref().map(Step::json),
            "bytes": self.inputs.iter().map(input).collect::<Vec<_>>(),
            "conditions": self.conditions.iter().map(condition).collect::<Vec<_>>(),
            "suspects": self.suspects.iter().map(suspect).collect::<Vec<_>>(),
            "unknown": self.unknown,
        })
    }
}
