//! The progress line: redrawn on a terminal, and printed ever less often elsewhere.

use std::time::Duration;

use console::Term;

use crate::terminal;

pub struct ProgressLine {
    terminal: Term,
    is_drawn: bool,
    due: Duration,
}

impl ProgressLine {
    pub fn new() -> Self {
        let terminal = Term::stderr();
        let due = Duration::from_millis(if terminal.is_term() { 200 } else { 1000 });
        Self { terminal, is_drawn: false, due }
    }

    pub fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= self.due
    }

    pub fn update(&mut self, elapsed: Duration, label: &str, text: &str) {
        if self.terminal.is_term() {
            self.clear();
            let width = usize::from(self.terminal.size().1).saturating_sub(1);
            _ = self.terminal.write_str(&console::truncate_str(&terminal::status_line(label, text), width, ""));
            (self.is_drawn, self.due) = (true, elapsed + Duration::from_millis(200));
        } else {
            terminal::status(label, text);
            self.due = elapsed + elapsed.min(Duration::from_secs(30));
        }
    }

    /// Makes way for a line that stays.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            _ = self.terminal.clear_line();
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.clear();
    }
}
