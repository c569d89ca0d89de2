//! An explanation as text and as JSON.

use retake_program::SourceFrame;
use serde_json::{Value as Json, json};

use super::{Explanation, Input, Step};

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

impl Input {
    fn text(&self) -> String {
        const MOST_RANGES: usize = 8;
        let range = |range: &std::ops::Range<u64>| match range.end - range.start {
            1 => range.start.to_string(),
            _ => format!("{} to {}", range.start, range.end - 1),
        };
        let mut ranges: Vec<_> = self.offsets.iter().take(MOST_RANGES).map(range).collect();
        ranges.extend((self.offsets.len() > MOST_RANGES).then(|| "and more".into()));
        let offsets = if ranges.is_empty() { String::new() } else { format!(", at offset {}", ranges.join(", ")) };
        format!("  {}{offsets}{}", self.name, if self.is_edited { " (edited)" } else { "" })
    }
}

fn place(at: &SourceFrame) -> Option<String> {
    Some(format!("{}:{}", at.file.as_ref()?, at.line?))
}

impl Explanation {
    /// One screen.
    pub fn lines(&self) -> Vec<String> {
        const MOST_INPUTS: usize = 4;
        let suspect = |suspect: &super::Suspect| {
            let function = suspect.at.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            format!("  {}{function}: {}", suspect.at.place().unwrap_or_default(), suspect.reason)
        };
        let sections: [(&str, Vec<String>); 5] = [
            (
                "How it came about, nearest first",
                self.chain.iter().zip(1..).map(|(step, number)| step.line(number)).collect(),
            ),
            ("The last check", self.check.iter().map(|step| format!("  {}", step.text)).collect()),
            ("It depends on", self.inputs.iter().take(MOST_INPUTS).map(Input::text).collect()),
            ("Suspects", self.suspects.iter().map(suspect).collect()),
            ("Not known", self.unknown.iter().map(|text| format!("  {text}")).collect()),
        ];
        let shown = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let rest = shown.flat_map(|(title, lines)| [String::new(), title.to_owned()].into_iter().chain(lines));
        self.what.iter().cloned().chain(rest).collect()
    }

    /// The same for programs.
    pub fn json(&self) -> Json {
        let input = |input: &Input| {
            let offsets: Vec<_> = input.offsets.iter().map(|range| [range.start, range.end]).collect();
            json!({"name": input.name, "offsets": offsets, "edited": input.is_edited})
        };
        let suspect = |suspect: &super::Suspect| json!({"at": place(&suspect.at), "function": suspect.at.function, "reason": suspect.reason});
        json!({
            "what": self.what.join(" "),
            "chain": self.chain.iter().map(Step::json).collect::<Vec<_>>(),
            "check": self.check.as_ref().map(Step::json),
            "inputs": self.inputs.iter().map(input).collect::<Vec<_>>(),
            "suspects": self.suspects.iter().map(suspect).collect::<Vec<_>>(),
            "unknown": self.unknown,
        })
    }
}
