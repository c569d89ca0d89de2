//! The live view on a terminal. It is drawn into lines that follow the log, so it needs no raw mode and no second
//! screen, and even SIGKILL leaves the terminal as it was.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Axis, Block, Chart, Dataset, GraphType, List, Row, Table, Widget};

use super::summary;
use crate::terminal::{grouped, harmless};
use retake_fuzz::Outcome;

const HEIGHT: u16 = 15;
const LEAST_WIDTH: u16 = 60;
const MOST_POINTS: usize = 512;

/// Seconds and edges.
#[derive(Default)]
pub struct Dashboard(Vec<(f64, f64)>);

impl Dashboard {
    /// No lines at all if the terminal is too small.
    pub fn lines(&mut self, outcome: &Outcome, (rows, columns): (u16, u16)) -> Vec<String> {
        // A run of days keeps an even spread of points.
        if self.0.last().is_none_or(|&(last, _)| outcome.seconds - last > outcome.seconds / MOST_POINTS as f64) {
            self.0.push((outcome.seconds, outcome.edges as f64));
        }
        if rows < HEIGHT + 4 || columns < LEAST_WIDTH {
            return Vec::new();
        }
        let area = Rect::new(0, 0, (columns - 1).min(140), HEIGHT);
        let [top, bottom] = Layout::vertical([Constraint::Length(10), Constraint::Fill(1)]).areas(area);
        let [left, right] = Layout::horizontal([Constraint::Percentage(45), Constraint::Fill(1)]).areas(top);
        let mut buffer = Buffer::empty(area);
        let edges = outcome.edges;

        let curve =
            Dataset::default().marker(ratatui::symbols::Marker::Braille).graph_type(GraphType::Line).data(&self.0);
        Chart::new(vec![curve])
            .block(Block::bordered().title(" Coverage "))
            .x_axis(
                Axis::default().bounds([0.0, outcome.seconds]).labels(["0".into(), format!("{:.0}s", outcome.seconds)]),
            )
            .y_axis(Axis::default().bounds([0.0, edges as f64]).labels(["0".into(), grouped(edges)]))
            .render(left, &mut buffer);

        let row = |name: String, numbers: [String; 3]| {
            Row::new(std::iter::once(Line::from(name)).chain(numbers.map(|number| Line::from(number).right_aligned())))
        };
        let functions = summary::functions(outcome).into_iter().map(|own| {
            row(harmless(own.name), [own.progress.executions, own.progress.edges, own.findings as u64].map(grouped))
        });
        Table::new(
            functions,
            [Constraint::Fill(1), Constraint::Length(13), Constraint::Length(6), Constraint::Length(5)],
        )
        .header(row(String::new(), ["executions", "edges", "found"].map(String::from)))
        .block(Block::bordered().title(" Functions "))
        .render(right, &mut buffer);

        let findings = outcome.findings.iter().map(|(finding, _)| {
            harmless(&format!("{:21}{}", finding.crash.report.rating().severity, finding.crash.title()))
        });
        List::new(findings).block(Block::bordered().title(" Findings ")).render(bottom, &mut buffer);
        buffer.content.chunks(area.width.into()).map(|cells| cells.iter().map(|cell| cell.symbol()).collect()).collect()
    }
}
