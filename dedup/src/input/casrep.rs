//! CASR's reports: JSON that holds a sanitizer's own lines, or gdb's backtrace and a class.

use std::io::Read;

use serde::Deserialize;

use super::Skip;

const MAX_BYTES: u64 = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Casrep {
    asan_report: Vec<String>,
    msan_report: Vec<String>,
    ubsan_report: Vec<String>,
    stacktrace: Vec<String>,
    crash_severity: Class,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Class {
    short_description: String,
}

/// The report as the tool behind it would have printed it.
pub fn text(file: impl Read) -> Result<String, Skip> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let json = String::from_utf8_lossy(&bytes);
    let report: Casrep = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(Skip::Casrep)?;
    let own = [report.asan_report, report.msan_report, report.ubsan_report].concat().join("\n");
    if report.stacktrace.is_empty() || crate::parse_text(&own).iter().any(|report| !report.stack.is_empty()) {
        return Ok(own);
    }
    Ok(format!("{}\n{}", heading(&report.crash_severity.short_description), report.stacktrace.join("\n")))
}

fn heading(class: &str) -> String {
    let address = if class.ends_with("NearNull") { "0x0" } else { "0xffffffffffff" };
    let fault =
        |access| format!("SEGV on unknown address {address}\nThe signal is caused by a {access} memory access.");
    let message = match class.trim_end_matches("NearNull").trim_end_matches("Tainted") {
        "DestAv" => fault("WRITE"),
        "SourceAv" => fault("READ"),
        "SegFaultOnPc" | "ReturnAv" | "BranchAv" | "CallAv" => {
            format!("SEGV on unknown address {address} (pc {address})")
        }
        "AccessViolation" => "SEGV".into(),
        "AbortSignal" | "HeapError" | "SafeFunctionCheck" => "ABRT".into(),
        "TrapSignal" => "TRAP".into(),
        "BadInstruction" => "ILL".into(),
        "StackGuard" => "stack-smashing".into(),
        "StackOverflow" => "stack-overflow".into(),
        "" => "crash".into(),
        other => match other.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((kind, access)) => format!("{kind}\n{access} of size 1"),
            None => other.into(),
        },
    };
    format!("ERROR: retake: {message}")
}
