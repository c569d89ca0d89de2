//! Explains why a function was never reached.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use retake_program::{Module, near_names};

use super::RealRun;
use crate::Error;

/// A command that has not ended well.
pub struct FailedRun {
    /// How it has ended, and its last words.
    pub text: String,
    /// Whether a signal or a sanitizer has ended it.
    pub has_crashed: bool,
}

fn failure(status: ExitStatus) -> String {
    let signal = status.signal().and_then(|number| nix::sys::signal::Signal::try_from(number).ok());
    match status.code() {
        Some(code) => format!("failed with status {code}"),
        None => format!("died of {}", signal.map_or("a signal", |signal| signal.as_str())),
    }
}

impl RealRun {
    /// Whether some process has had the function, called or not.
    pub fn has_found(&self, function: &str) -> bool {
        self.hooks
            .iter()
            .any(|hook| hook.is_chosen && wildmatch::WildMatch::new(function).matches(&hook.target.function().name))
    }

    /// Whether any process of the run has had some.
    pub fn has_debug_info(&self) -> bool {
        self.own_modules().any(|module| module.debug_info().is_some())
    }

    /// `ending` is `None` if the program is still running.
    pub fn explain_no_call(&self, function: &str, ending: Option<ExitStatus>) -> Error {
        let failed = ending.is_some_and(|status| !status.success());
        if !self.has_found(function) {
            let error = self.explain_absence(function);
            // A program that fails may have been about to load or start the code that has the function.
            // A runner may have built helpers of its own before it failed, as a test of its compiler.
            let is_runner =
                !self.own_modules().any(|module| module.path.file_name() == self.launched.program.file_name());
            let may_come_later = matches!(error, Error::NoDebugInfo { .. }) && is_runner && !self.has_debug_info();
            if !(failed && (may_come_later || self.has_started_valgrind)) {
                return error;
            }
        }
        let (ending, remedy) = match ending.map(|status| (status.code(), status.signal())) {
            None => ("was stopped".to_owned(), "allow more --time, or run a test that calls it sooner"),
            Some((Some(0), _)) if self.hooks.iter().any(|hook| !hook.target.loaded.module.counts_blocks()) => (
                "finished".to_owned(),
                "run a program or test that calls it, or rebuild with `retake cc` if the calls were inlined",
            ),
            Some((Some(0), _)) => ("finished".to_owned(), "run a program or test that calls it"),
            _ => (ending.map(failure).unwrap_or_default(), "make it run on its own first"),
        };
        let stderr = if failed { self.last_words() } else { String::new() };
        Error::NeverCalled {
            program: self.launched.program.display().to_string(),
            function: if function == "*" {
                "any function to fuzz (with debug info and parameters; with --public, a public one)".into()
            } else {
                format!("`{function}`")
            },
            ending,
            remedy,
            stderr,
        }
    }

    /// What the user should know of a command that has ended with this status. `None` if all is well.
    pub fn explain_failure(&self, status: ExitStatus) -> Option<FailedRun> {
        let has_crashed =
            status.signal().is_some() || memchr::memmem::find(&self.output()[1], b"ERROR: AddressSanitizer").is_some();
        let text = || format!("{} {}{}", self.launched.program.display(), failure(status), self.last_words());
        (!status.success()).then(|| FailedRun { text: text(), has_crashed })
    }

    /// Test runners report on either stream.
    fn last_words(&self) -> String {
        let [stdout, stderr] = self.output();
        let valgrind = "\n  it has started Valgrind, which cannot run a program that has AddressSanitizer; switch Valgrind off in the tests";
        excerpt(&[stdout, stderr].concat()) + if self.has_started_valgrind { valgrind } else { "" }
    }

    /// The modules that the user is likely to have built.
    fn own_modules(&self) -> impl Iterator<Item = &Module> {
        self.seen_modules.iter().map(|module| &**module).filter(|module| !module.is_installed())
    }

    fn explain_absence(&self, function: &str) -> Error {
        let described = || self.own_modules().filter_map(|module| Some((module, module.debug_info()?)));
        let hidden = described().find_map(|(module, debug)| {
            debug
                .functions
                .iter()
                .filter(|other| retake_program::is_called(&other.name, function))
                .find_map(|other| other.obstacle(module, debug))
        });
        if let Some(obstacle) = self.obstacles.get(function).cloned().or(hidden) {
            return Error::Unfuzzable { function: function.into(), obstacle };
        }
        let defines = |module: &&std::rc::Rc<Module>| module.symbol(function).is_some_and(|symbol| symbol.is_function);
        if let Some(module) = self.seen_modules.iter().find(defines) {
            return Error::NoDebugInfo { subject: format!("for `{function}` in {}", module.path.display()) };
        }
        let program = self.launched.program.display().to_string();
        if described().next().is_none() {
            let is_runner = self.own_modules().next().is_none();
            let subject = if is_runner {
                format!("in {program} or in any program that it has started")
            } else {
                format!("in {program}")
            };
            return Error::NoDebugInfo { subject };
        }
        let names = described().flat_map(|(_, debug)| &debug.functions).map(|other| other.name.as_str());
        let remedy = match near_names(function, names) {
            near if near.is_empty() => "`retake list` shows the functions of a program or library".to_owned(),
            near => format!("did you mean `{}`?", near.join("` or `")),
        };
        Error::NoFunction { function: function.into(), place: format!("{program} or what it loaded"), remedy }
    }
}

/// The start of a sanitizer's report if there is one, else the last lines.
fn excerpt(stderr: &[u8]) -> String {
    const LINES: usize = 8;
    let text = String::from_utf8_lossy(stderr);
    let lines: Vec<_> = text.lines().collect();
    let first = lines.iter().position(|line| line.contains("Sanitizer: ")).unwrap_or(lines.len().saturating_sub(LINES));
    lines[first..].iter().take(LINES).map(|line| format!("\n  | {line:.200}")).collect()
}
