//! Output in cargo's manner. Text from a target or a log passes through `harmless` on its way out.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::OnceLock;

use console::{Color, style};
pub use retake_log::harmless;

/// Why standard output could not be written to, if that has happened.
static WRITE_FAILURE: OnceLock<ErrorKind> = OnceLock::new();

/// A closed pipe, as behind `| head`, is no error. Any other is kept for [`check_output`].
pub fn print(text: &str) {
    write(format!("{text}\n").as_bytes());
}

/// Like `print`, but with no line break added.
pub fn write(bytes: &[u8]) {
    let mut stdout = std::io::stdout();
    if let Err(cause) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && cause.kind() != ErrorKind::BrokenPipe
    {
        WRITE_FAILURE.get_or_init(|| cause.kind());
    }
}

/// A command whose output was lost has not done its job.
pub fn check_output() -> anyhow::Result<()> {
    WRITE_FAILURE.get().map_or(Ok(()), |cause| Err(anyhow::anyhow!("cannot write to standard output: {cause}")))
}

fn labelled(label: &str, colour: Color, text: &str) -> String {
    format!("{} {}", style(format!("{label:>12}")).fg(colour).bold().for_stderr(), harmless(text))
}

pub fn status_line(label: &str, text: &str) -> String {
    labelled(label, Color::Green, text)
}

pub fn status(label: &str, text: &str) {
    _ = writeln!(std::io::stderr(), "{}", status_line(label, text));
}

pub fn alarm(label: &str, text: &str) {
    _ = writeln!(std::io::stderr(), "{}", labelled(label, Color::Red, text));
}

pub fn warning(text: &str) {
    _ = writeln!(std::io::stderr(), "{}: {}", style("warning").yellow().bold().for_stderr(), harmless(text));
}

pub fn error(text: &str) {
    _ = writeln!(std::io::stderr(), "{}: {}", style("error").red().bold().for_stderr(), harmless(text));
}

/// A path as it would be typed into a shell.
pub fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

/// `1 finding`, `12,000 executions`
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// Writes a file that the user has asked for, and says so.
pub fn save(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    retake_log::storage::write_output(path, contents)
        .map_err(|cause| anyhow::anyhow!("cannot write {}: {}", quoted(path), cause.kind()))?;
    status("Wrote", &quoted(path));
    Ok(())
}
