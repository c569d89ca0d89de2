//! The progress line: redrawn on a terminal, and printed ever less often elsewhere.

use std::time::Duration;

use console::Term;

use crate::terminal;

pub struct ProgressLine {
    terminal: Term,
    /// How many lines it takes up now.
    drawn: usize,
    due: Duration,
}

impl ProgressLine {
    pub fn new() -> Self {
        let terminal = Term::stderr();
        let due = Duration::from_millis(if terminal.is_term() { 200 } else { 1000 });
        Self { terminal, drawn: 0, due }
    }

    pub fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= self.due
    }

    /// On a terminal, `details` gives the lines above it, for the terminal's rows and columns.
    pub fn update(
        &mut self,
        elapsed: Duration,
        label: &str,
        text: &str,
        details: impl FnOnce((u16, u16)) -> Vec<String>,
    ) {
        if self.terminal.is_term() {
            let size = self.terminal.size();
            let mut lines = details(self.terminal.size());
            lines.push(
                console::truncate_str(&terminal::status_line(label, text), usize::from(size.1).saturating_sub(1), "")
                    .into_owned(),
            );
            // In one write, or it would flicker.
            _ = self.terminal.write_str(&format!("{}{}", self.erasing(), lines.join("\n")));
            (self.drawn, self.due) = (lines.len(), elapsed + Duration::from_millis(200));
        } else {
            terminal::status(label, text);
            self.due = elapsed + elapsed.min(Duration::from_secs(30));
        }
    }

    /// Makes way for a line that stays.
    pub fn clear(&mut self) {
        _ = self.terminal.write_str(&self.erasing());
        self.drawn = 0;
    }

    fn erasing(&self) -> String {
        match self.drawn {
            0 => String::new(),
            1 => "\r\x1b[J".into(),
            lines => format!("\r\x1b[{}A\x1b[J", lines - 1),
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.clear();
    }
}
