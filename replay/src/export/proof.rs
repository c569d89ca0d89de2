//! Builds an exported program with the project's own compiler, and runs it, confined, to see how it ends.

use std::process::{Command, Stdio};
use std::time::Duration;

use retake_dedup::{Frame, Ignored, Report, Resolver};
use retake_log::{Bytes, Log, Source, Start, Stdin};

use super::project::Project;
use super::source::Program;
use crate::{Crash, ReplayOptions, replay, try_inputs};

/// What has come of building and running a program.
#[derive(Clone, PartialEq)]
pub enum Proof {
    /// It crashes as the log does, or runs clean as that does.
    Same,
    /// It ends otherwise, in these words.
    Other(String),
    /// It could not be built, for this reason.
    Unbuilt(String),
}

pub struct Prover<'a> {
    pub project: &'a Project,
    /// As it runs here.
    pub log: &'a Log,
    pub crash: Option<&'a Crash>,
    pub folder: tempfile::TempDir,
}

/// What was done to which memory, and in which line. The program has on the heap what the test has had elsewhere.
fn essence(report: &Report) -> (String, Option<String>, Option<u32>) {
    let kind = &report.kind;
    let overruns = ["buffer-overflow", "buffer-underflow", "unknown-crash", "use-after-poison"];
    let kind = if overruns.iter().any(|ending| kind.ends_with(ending)) { "overrun" } else { kind };
    let is_stand_in = |frame: &&Frame| frame.plain_function().is_some_and(|name| name.starts_with("retake_"));
    let ignored = Ignored::default();
    let place = ignored.own(&report.stack).find(|frame| !is_stand_in(frame));
    (
        kind.into(),
        place.and_then(|frame| frame.plain_function()),
        place.and_then(|frame| frame.line).filter(|_| !["hang", "stack-overflow"].contains(&kind)),
    )
}

impl Prover<'_> {
    /// Returns the warnings about the program, by the names of their options.
    pub fn build(&self, program: &Program) -> Result<Vec<String>, Proof> {
        let [source, output] = [self.project.source_name(), "test"]
            .map(|name| self.folder.path().join(name).to_string_lossy().into_owned());
        let unbuilt = |reason: &dyn ToString| Proof::Unbuilt(reason.to_string());
        let words = self
            .project
            .command(&source, &output, &program.included)
            .ok_or_else(|| unbuilt(&"`retake cc` has not linked the test"))?;
        std::fs::write(&source, &program.text).map_err(|error| unbuilt(&error))?;
        let mut compiler = Command::new(&words[0]);
        compiler.args(&words[1..]).args(["-Wall", "-Wextra", "-fdiagnostics-color=never"]).env("LC_ALL", "C");
        let built = compiler
            .current_dir(&self.project.folder)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| unbuilt(&format!("{}: {error}", words[0])))?;
        let messages = String::from_utf8_lossy(&built.stderr);
        if !built.status.success() {
            let first = messages
                .lines()
                .find(|line| ["error", "undefined", "multiple", "relocation"].iter().any(|word| line.contains(word)));
            return Err(unbuilt(
                &first.unwrap_or("the compiler has failed").replace(&source, self.project.source_name()),
            ));
        }
        let option = |line: &str| {
            Some(line.strip_suffix(']')?.rsplit_once('[')?.1.trim_end_matches('=').to_owned())
                .filter(|name| name.starts_with("-W"))
        };
        let is_own = |line: &&str| line.starts_with(&source) || !program.included.is_empty();
        Ok(messages.lines().filter(is_own).filter_map(option).collect())
    }

    pub fn prove(&self, program: &Program) -> Proof {
        if let Err(unbuilt) = self.build(program) {
            return unbuilt;
        }
        let ran = if program.runs_before_main { self.run_whole() } else { self.run_from_main() };
        match ran {
            Ok(report) if report.as_ref().map(essence) == self.crash.map(|crash| essence(&crash.report)) => Proof::Same,
            Ok(None) => Proof::Other("it runs clean".into()),
            Ok(Some(report)) => {
                let place = essence(&report).1.map(|function| format!(" in {function}")).unwrap_or_default();
                Proof::Other(format!("it ends in {}{place}", report.title()))
            }
            Err(reason) => Proof::Other(reason),
        }
    }

    fn timeout_ms(&self) -> u64 {
        self.log.timeout_ms.max(1000)
    }

    /// As a log with no edits, so that it gets private copies of the files that it writes.
    fn run_from_main(&self) -> Result<Option<Report>, String> {
        let command = vec![Bytes::of(self.folder.path().join("test"))];
        let stdin = Stdin::Bytes(Bytes(self.log.stdin().unwrap_or_default()));
        let start = Start { command, stdin, ..self.log.start.clone() };
        let run = Log { start, timeout_ms: self.timeout_ms(), source: Source(None), ..Log::default() };
        let again = replay(&run, &ReplayOptions::default(), &mut || true).map_err(|error| error.to_string())?;
        Ok(again.outcome.crash().map(|crash| crash.report.clone()))
    }

    /// Confined from its first instruction.
    fn run_whole(&self) -> Result<Option<Report>, String> {
        let [program, input] = ["test", "stdin"].map(|name| self.folder.path().join(name));
        std::fs::write(&input, self.log.stdin().unwrap_or_default()).map_err(|error| error.to_string())?;
        let mut first = None;
        let keep = |_, tried: crate::Tried| first = tried.into_iter().flatten().next();
        try_inputs(&[program.into()], &[input], Duration::from_millis(self.timeout_ms()), 1, keep)?;
        Ok(first.map(|report| Resolver::new(Vec::new(), true).resolved(report)))
    }
}
