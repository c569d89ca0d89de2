//! `retake doctor`. It tries each thing for real, on the demo's program.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use retake_process::confine::has_landlock;
use retake_process::launch::find_program;

use super::demo;
use crate::{Status, terminal};

const COMPILERS: [(&str, &str); 2] = [("gcc", "gcc libc6-dev"), ("clang", "clang libclang-rt-dev")];
/// Each with what needs it.
const TOOLS: [(&str, &str); 4] =
    [("z3", "the solver"), ("gdb", "`retake gdb`"), ("lldb", "`retake serve` with lldb"), ("git", "`--target-diff`")];

/// `Err` says what is lost and what to do.
fn tell(subject: &str, outcome: Result<&str, String>) -> bool {
    let (label, text) = match &outcome {
        Ok(text) => (console::style("yes").green(), *text),
        Err(text) => (console::style("no").red(), text.as_str()),
    };
    terminal::print(&format!("{subject:>12} {:<4}{}", label.bold(), terminal::harmless(text)));
    outcome.is_ok()
}

/// Runs retake itself. `Err` is the last line of its complaint.
fn retake(folder: &Path, compiler: &str, arguments: &str, input: Stdio) -> Result<Output, String> {
    let run = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments.split(' ')).current_dir(folder).env("RETAKE_CC", compiler).stdin(input).output()
    };
    let output = run().map_err(|error| error.to_string())?;
    let complaint = String::from_utf8_lossy(&output.stderr).lines().next_back().unwrap_or_default().to_owned();
    let has_worked = output.status.success() || (output.status.code() == Some(1) && !arguments.starts_with("cc"));
    if has_worked { Ok(output) } else { Err(complaint) }
}

/// Returns whether fuzzing works.
fn try_fuzzing(folder: &Path) -> std::io::Result<bool> {
    let fuzzed = retake(
        folder,
        "",
        "fuzz -f parse_setting --seed 1 --runs 100000 --stop-on-finding -- ./example",
        Stdio::null(),
    );
    if !tell("fuzzing", fuzzed.as_ref().map(|_| "calls are intercepted and confined").map_err(Clone::clone)) {
        return Ok(false);
    }
    let said = String::from_utf8_lossy(&fuzzed.map(|output| output.stderr).unwrap_or_default()).into_owned();
    let fallback =
        said.lines().find_map(|line| line.strip_prefix("warning: ").filter(|text| text.contains("fork isolation")));
    tell("rewinding", fallback.map_or(Ok("fuzzing runs at full speed"), |text| Err(text.into())));

    std::fs::write(folder.join("commands"), "continue\nreverse-step\n")?;
    let debugged = retake(folder, "", "debug retake-out", std::fs::File::open(folder.join("commands"))?.into());
    let advice = |complaint| format!("{complaint}; it needs ptrace, with kernel.yama.ptrace_scope at 0 or 1");
    tell("debugging", debugged.map(|_| "forwards and backwards").map_err(advice));
    Ok(true)
}

pub fn run() -> anyhow::Result<Status> {
    let folder = tempfile::tempdir()?;
    let mut can_build = false;
    std::fs::write(folder.path().join("example.c"), demo::SETTINGS)?;
    for (compiler, packages) in COMPILERS {
        let name = if can_build { "second" } else { "example" };
        let built = retake(folder.path(), compiler, &format!("cc -O1 example.c -o {name}"), Stdio::null());
        let advice = |_| format!("it cannot build with AddressSanitizer; on Debian: apt-get install {packages}");
        can_build |= tell(compiler, built.map(|_| "it builds with AddressSanitizer").map_err(advice));
    }
    let can_fuzz = can_build && try_fuzzing(folder.path())?;
    let without = "mutated calls are confined by seccomp alone; Linux has Landlock since 5.13";
    tell("Landlock", if has_landlock() { Ok("it backs seccomp up") } else { Err(without.into()) });
    for (tool, user) in TOOLS {
        let advice = |_| format!("only {user} needs it; on Debian: apt-get install {tool}");
        tell(tool, find_program(tool.as_ref(), folder.path()).map(|_| "it is installed").map_err(advice));
    }
    let rr =
        Command::new("rr").args(["record", "--output-trace-dir"]).arg(folder.path().join("trace")).arg("true").output();
    let problem = if rr.is_ok() { "it cannot record here" } else { "it is not installed" };
    let advice = || format!("{problem}; `retake gdb` goes backwards without it");
    tell("rr", rr.is_ok_and(|output| output.status.success()).then_some("it can record").ok_or_else(advice));
    Ok(if can_fuzz { Status::NothingFound } else { Status::Failed })
}
