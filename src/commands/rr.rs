//! `retake rr`

use std::process::Command;

use anyhow::{anyhow, ensure};
use retake_log::Log;
use retake_replay::{ReplayOptions, replay};

use super::target::OneLog;
use crate::interrupt::Interrupt;
use crate::{Status, terminal};

pub fn run(arguments: &OneLog) -> anyhow::Result<Status> {
    let path = arguments.only_log()?;
    let log = Log::read(&path)?;
    let folder = tempfile::Builder::new().prefix("retake-rr-").tempdir()?;
    let _ignored = Interrupt::ignore()?;
    let instead = format!("`retake gdb {}` goes backwards without rr", terminal::quoted(&path));
    let record = |name: &str| {
        vec!["rr".into(), "record".into(), "--output-trace-dir".into(), folder.path().join(name).into_os_string()]
    };

    // rr explains best why it cannot run, and does so on standard error.
    let probe = Command::new("rr").args(&record("probe")[1..]).arg("true").status();
    let status = probe.map_err(|cause| anyhow!("cannot start rr: {cause}; {instead}"))?;
    ensure!(status.success(), "rr cannot record on this machine; {instead}");

    let replayed = replay(&log, &ReplayOptions { under: Some(record("trace")), ..arguments.options() }, &mut || true)?;
    terminal::status("Recorded", &format!("{}: {}", log.call, replayed.outcome.name()));
    // The edited call is the only one that retake's trampoline makes.
    let commands = [
        "set breakpoint pending on".into(),
        "tbreak retake_call".into(),
        "continue".into(),
        format!("tbreak {}", log.call.function()),
        "continue".into(),
    ];
    let mut command = Command::new("rr");
    command
        .args(["replay", &format!("--onprocess={}", replayed.process_id)])
        .arg(folder.path().join("trace"))
        .arg("--");
    let status = command.args(commands.iter().flat_map(|text: &String| ["-ex", text])).status()?;
    Ok(if status.success() { Status::NothingFound } else { Status::Failed })
}
