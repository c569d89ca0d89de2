//! The parts of a run's page that come before and after its findings.

use maud::{Markup, html};
use retake_replay::Coverage;

use super::summary::Summary;
use crate::terminal::{counted, grouped};

pub fn opening(summary: Option<&Summary>, findings: usize) -> Markup {
    html! {
        @if let Some(summary) = summary {
            p {
                "The latest run made " (counted(summary.executions, "edited call")) " of "
                (counted(summary.functions.len() as u64, "function")) " in " (format!("{:.1}", summary.seconds)) " s."
            }
            (list("Why this is no all-clear", &summary.gaps))
        } @else {
            p { "This folder does not say what its latest run assumed or skipped. Run " code { "retake fuzz" } " again." }
        }
        h2 { "Findings" }
        @if findings == 0 {
            p { "There are none." }
        } @else {
            p { (counted(findings as u64, "bug")) ", worst first. Severity is a triage heuristic." }
        }
    }
}

fn list(heading: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            h2 { (heading) }
            ul { @for item in items { li { (item) } } }
        }
    }
}

fn assumptions(summary: &Summary) -> Markup {
    html! {
        h2 { "Assumptions" }
        @if summary.assumptions.is_empty() {
            p { "There are none." }
        } @else {
            p { "The library crashes if a caller breaks one of these rules. Settle each in " code { "retake.toml" } "." }
            table {
                tr { th { "Rule" } th { "If callers must keep it" } th { "If they need not" } }
                @for rule in &summary.assumptions {
                    tr { td { (rule.says) } td { code { (rule.to_keep) } } td { code { (rule.to_report) } } }
                }
            }
        }
    }
}

fn functions(summary: &Summary) -> Markup {
    html! {
        h2 { "Skipped functions" }
        @if summary.skipped.is_empty() { p { "There are none." } }
        table { @for (function, reason) in &summary.skipped { tr { td { code { (function) } } td { (reason) } } } }
        h2 { "Fuzzed functions" }
        table {
            tr { th { "Function" } th.number { "Executions" } th.number { "Edges" } }
            @for function in &summary.functions {
                tr {
                    td { code { (function.name) } }
                    td.number { (grouped(function.executions)) }
                    td.number { (grouped(function.edges)) }
                }
            }
        }
    }
}

pub fn closing(summary: Option<&Summary>, coverage: &anyhow::Result<Coverage>) -> Markup {
    html! {
        @if let Some(summary) = summary {
            (assumptions(summary))
            (list("Leads, which no public call has reached", &summary.leads))
            (list("Crashes that could not be confirmed", &summary.unconfirmed))
            (functions(summary))
        }
        h2 { "Coverage" }
        @match coverage {
            Ok(coverage) => (coverage.markup()),
            Err(error) => p { "It could not be measured: " (error) },
        }
    }
}
