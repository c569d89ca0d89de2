//! A libFuzzer harness as the command, and its inputs as plain files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use retake_log::storage::{content_name, write_atomically};
use retake_log::{Change, Elements, Log};
use retake_process::launch::find_program;
use retake_program::{HARNESS_ENTRY, Module};
use retake_replay::logs_in;

use crate::terminal::{self, counted, quoted};

/// A harness's command line, read as libFuzzer would.
pub struct Harness {
    /// The program, and the options that start with a dash.
    pub command: Vec<OsString>,
    pub corpora: Vec<PathBuf>,
}

impl Harness {
    /// `None` unless `retake cc -fsanitize=fuzzer` has built the program.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let (program, arguments) = command.split_first()?;
        Module::open(&find_program(program, Path::new(".")).ok()?).ok()?.symbol(HARNESS_ENTRY)?;
        let (options, corpora): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|word| word.as_encoded_bytes().starts_with(b"-"));
        let command = [program.clone()].into_iter().chain(options).collect();
        Some(Self { command, corpora: corpora.into_iter().map(PathBuf::from).collect() })
    }

    /// The value of one of libFuzzer's options, such as `-dict=`.
    pub fn option(&self, start: &str) -> Option<&str> {
        self.command.iter().rev().find_map(|word| word.to_str()?.strip_prefix(start))
    }
}

/// The input of a harness or of a whole program.
fn input_of(log: &Log) -> Option<Vec<u8>> {
    if log.call.function() != HARNESS_ENTRY {
        return log.input().map(<[u8]>::to_vec);
    }
    match log.value_edits().next().map(|edit| &edit.change) {
        Some(Change::Replace { data: Elements::Bytes(data), .. }) => Some(data.0.clone()),
        None => Some(b"\n".into()),
        _ => None,
    }
}

/// Adds the inputs of an output folder to `corpus` and `crashes` in another.
pub fn write_inputs(out: &Path, to: &Path) -> anyhow::Result<()> {
    for (part, name) in [("corpus", "corpus"), ("findings", "crashes")] {
        let (folder, mut count) = (to.join(name), 0);
        let failed = |cause| anyhow!("cannot write to {}: {cause}", quoted(&folder));
        std::fs::create_dir_all(&folder).map_err(failed)?;
        for input in logs_in(&out.join(part)).iter().filter_map(|path| input_of(&Log::read(path).ok()?)) {
            write_atomically(&folder.join(content_name(&input)), &input).map_err(failed)?;
            count += 1;
        }
        terminal::status("Wrote", &format!("{} to {}", counted(count, "input"), quoted(&folder)));
    }
    Ok(())
}
