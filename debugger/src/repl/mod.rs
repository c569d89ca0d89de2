//! The REPL: reads commands from a terminal or a script, and never ends because of one.

mod buckets;
mod commands;
mod complete;
mod editing;
mod looking;
mod memory;
mod moving;
mod stack;
mod stopping;

use std::collections::BTreeMap;
use std::io::{BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use buckets::Buckets;
use console::style;
use retake_log::harmless;
use retake_replay::{ReplayOptions, describe_call};
use rustyline::error::ReadlineError;

use crate::Session;
use crate::expression::{Scope, Value};

type Outcome = anyhow::Result<()>;

/// The REPL, with the session that it has open.
pub struct Repl {
    session: Option<Session>,
    buckets: Buckets,
    options: ReplayOptions,
    /// Set by Ctrl-C.
    interrupted: Arc<AtomicBool>,
    /// The selected level of the stack.
    level: usize,
    /// The file and line at which `list` goes on.
    listed: Option<(String, u32)>,
    /// The values that have been printed.
    history: Vec<Value>,
    /// What is printed at each stop, by its number.
    displays: BTreeMap<u64, String>,
    /// What an empty line does.
    repeat: String,
    is_done: bool,
}

/// Everything that the REPL prints may hold text from the target.
fn say(text: impl AsRef<str>) {
    print_styled(&harmless(text.as_ref()));
}

fn print_styled(text: &str) {
    _ = writeln!(std::io::stdout(), "{text}");
}

impl Repl {
    fn new(buckets: Buckets, options: ReplayOptions, interrupted: Arc<AtomicBool>) -> Self {
        let (session, level, listed, history, displays, repeat, is_done) = Default::default();
        Self { session, buckets, options, interrupted, level, listed, history, displays, repeat, is_done }
    }

    /// `path` is a log, or a folder of findings.
    pub fn open(path: &Path, options: ReplayOptions, interrupted: Arc<AtomicBool>) -> anyhow::Result<Self> {
        let buckets = Buckets::read(path)?;
        let only = buckets.only().map(Path::to_owned);
        let mut repl = Self::new(buckets, options, interrupted);
        if only.as_deref() != Some(path) {
            buckets::list(&mut repl, "")?;
        }
        only.map_or(Ok(()), |log| repl.start(&log))?;
        Ok(repl)
    }

    /// On a session whose long moves stop when `interrupted` is set.
    pub fn on(session: Session, interrupted: Arc<AtomicBool>) -> anyhow::Result<Self> {
        let mut repl = Self::new(Buckets::default(), session.options.clone(), interrupted);
        repl.session = Some(session);
        repl.introduce()?;
        Ok(repl)
    }

    fn start(&mut self, log: &Path) -> Outcome {
        let interrupted = self.interrupted.clone();
        let session = Session::open(log, &self.options, Rc::new(move || !interrupted.load(Ordering::Relaxed)))?;
        for (label, text) in describe_call(&session.log) {
            print_styled(&format!("{} {}", style(format!("{label:>12}")).green().bold(), harmless(&text)));
        }
        self.session = Some(session);
        self.introduce()
    }

    /// Says how the run ends, and where it stands.
    fn introduce(&mut self) -> Outcome {
        let session = self.session()?;
        say(format!("\nAfter {} instructions {}.", session.timeline.length(), session.whole_ending()));
        session.notices.iter().for_each(|notice| say(format!("Note: {notice}.")));
        let start = if session.is_whole() { "first instruction" } else { "entry" };
        say(format!(
            "Stopped at its {start}. `continue` runs to the end, `why` explains a crash, `help` lists the rest.\n"
        ));
        self.show_place()
    }

    fn session(&mut self) -> anyhow::Result<&mut Session> {
        self.session.as_mut().context("no finding is open; `buckets` lists them, and `open NUMBER` opens one")
    }

    /// Runs `look` with the names of the selected level.
    fn in_scope<T>(&self, look: impl FnOnce(&Scope) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let session = self.session.as_ref().context("no finding is open; `open NUMBER` opens one")?;
        session
            .in_scope(self.level, |scope| look(&Scope { history: &self.history, level: scope.level.clone(), ..*scope }))
    }

    fn execute(&mut self, line: &str) {
        self.interrupted.store(false, Ordering::Relaxed);
        if let Err(error) = commands::execute(self, line) {
            _ = writeln!(
                std::io::stderr(),
                "{}: {}",
                style("error").red().bold().for_stderr(),
                harmless(&error.to_string())
            );
        }
    }

    /// Reads and carries out commands until the input ends.
    pub fn run(self) -> Outcome {
        if std::io::stdin().is_terminal() { self.converse() } else { self.follow_script() }
    }

    fn follow_script(mut self) -> Outcome {
        for line in std::io::stdin().lock().split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim().to_owned();
            if !line.is_empty() && !line.starts_with('#') {
                // A script whose output is lost has not done its job, unless its reader has only seen enough.
                match writeln!(std::io::stdout(), "(retake) {}", harmless(&line)) {
                    Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                        anyhow::bail!("cannot write to standard output: {cause}")
                    }
                    _ => {}
                }
                self.execute(&line);
            }
            if self.is_done {
                break;
            }
        }
        Ok(())
    }

    fn converse(self) -> Outcome {
        let config =
            rustyline::Config::builder().completion_type(rustyline::CompletionType::List).auto_add_history(true);
        let mut editor = rustyline::Editor::with_config(config.build())?;
        let history = history_file();
        editor.set_helper(Some(self));
        // History is a convenience, so a home folder that cannot be written is no error.
        _ = history.as_ref().map(|path| editor.load_history(path));
        loop {
            let line = match editor.readline("(retake) ") {
                Ok(line) => line,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(ReadlineError::Io(error)) if error.kind() != std::io::ErrorKind::InvalidData => {
                    return Err(error.into());
                }
                Err(ReadlineError::Errno(error)) => return Err(error.into()),
                Err(_) => continue,
            };
            _ = history.as_ref().map(|path| editor.append_history(path));
            let repl: &mut Self = editor.helper_mut().expect("it was set above");
            let line = if line.trim().is_empty() { repl.repeat.clone() } else { line };
            repl.execute(line.trim());
            if repl.is_done {
                return Ok(());
            }
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(state.join("retake")).ok()?;
    Some(state.join("retake/history"))
}
