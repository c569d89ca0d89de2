//! Coverage as counts, as an lcov tracefile, and as one page.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use maud::{Markup, PreEscaped, html};

use super::{Coverage, Reach};

/// Numbers of lines.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Those that have code.
    pub lines: usize,
    /// Those that the program's own run reaches.
    pub by_program: usize,
    /// Those that only the corpus does.
    pub only_by_fuzzing: usize,
}

impl Counts {
    fn of<'a>(lines: impl Iterator<Item = &'a Reach>) -> Self {
        lines.fold(Self::default(), |sum, &reach| Self {
            lines: sum.lines + 1,
            by_program: sum.by_program + usize::from(reach == Reach::ByProgram),
            only_by_fuzzing: sum.only_by_fuzzing + usize::from(reach == Reach::OnlyByFuzzing),
        })
    }

    /// Those that either reaches.
    pub fn reached(&self) -> usize {
        self.by_program + self.only_by_fuzzing
    }

    /// That, as a share of all.
    pub fn percent(&self) -> f64 {
        100.0 * self.reached() as f64 / self.lines.max(1) as f64
    }
}

impl Coverage {
    /// For each source file.
    pub fn counts(&self) -> impl Iterator<Item = (&Path, Counts)> {
        self.files.iter().map(|(path, lines)| (path.as_path(), Counts::of(lines.values())))
    }

    /// For all files together.
    pub fn total(&self) -> Counts {
        Counts::of(self.files.values().flat_map(BTreeMap::values))
    }

    /// Each line is noted only once, so its count is 0 or 1.
    pub fn lcov(&self) -> String {
        let mut text = String::new();
        for ((path, lines), (_, counts)) in self.files.iter().zip(self.counts()) {
            _ = writeln!(text, "TN:\nSF:{}", path.display().to_string().replace('\n', " "));
            lines.iter().for_each(|(line, &reach)| _ = writeln!(text, "DA:{line},{}", u8::from(reach != Reach::Never)));
            _ = writeln!(text, "LF:{}\nLH:{}\nend_of_record", counts.lines, counts.reached());
        }
        text
    }

    /// The source of every file with each line marked, as a part of a page.
    pub fn markup(&self) -> Markup {
        let summary = |counts: Counts| {
            format!(
                "{:.1}% of {} lines, {} of them only by fuzzing",
                counts.percent(),
                counts.lines,
                counts.only_by_fuzzing
            )
        };
        let here = std::env::current_dir().unwrap_or_default();
        html! {
            style { (PreEscaped(include_str!("lines.css"))) }
            div.coverage {
                p {
                    (summary(self.total())) ". " span.program { "The program's own run" } ", "
                    span.fuzzing { "only fuzzing" } ", " span.never { "never reached" } "."
                }
                @for ((path, lines), (_, counts)) in self.files.iter().zip(self.counts()) {
                    details open[self.files.len() < 3] {
                        summary { code { (path.strip_prefix(&here).unwrap_or(path).display()) } ": " (summary(counts)) }
                        (listing(path, lines))
                    }
                }
            }
        }
    }

    /// The same as a page of its own.
    pub fn html(&self) -> String {
        retake_dedup::document("Line coverage", &self.markup())
    }
}

fn listing(path: &Path, lines: &BTreeMap<u32, Reach>) -> Markup {
    let source = path.is_file().then(|| std::fs::read(path).ok()).flatten();
    let source = source.unwrap_or_else(|| "The source is not on this machine.".into());
    let class = |reach: &Reach| ["never", "fuzzing", "program"][*reach as usize];
    html! {
        pre {
            @for (number, text) in (1..).zip(String::from_utf8_lossy(&source).lines()) {
                span class=[lines.get(&number).map(class)] { (format!("{number:>5}  {text}")) }
            }
        }
    }
}
