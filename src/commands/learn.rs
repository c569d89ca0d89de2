//! `retake learn`

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use retake_contract::config::dictionary;
use retake_fuzz::learn::{Learnt, learn};
use retake_log::storage::write_atomically;
use retake_process::launch::Setting;
use retake_replay::OutputFolder;
use serde_json::json;

use super::fuzz::Common;
use crate::Status;
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::terminal::{self, counted, harmless, quoted};

/// Within the output folder.
pub const DICTIONARY: &str = "tokens.dict";
pub const VALID: &str = "valid";
const HISTORY: &str = "learning.csv";
const DEFAULT_TIME: Duration = Duration::from_secs(45);

/// Adds to what an earlier run has learnt. Returns the paths of the valid inputs.
fn save(out: &Path, learnt: &Learnt) -> io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(out.join(VALID))?;
    let mut tokens = dictionary::read(&out.join(DICTIONARY)).unwrap_or_default();
    tokens.extend(learnt.tokens.iter().filter(|token| !tokens.contains(token)).cloned().collect::<Vec<_>>());
    write_atomically(&out.join(DICTIONARY), dictionary::write(&tokens).as_bytes())?;
    let rows = learnt.history.iter().map(|(seconds, executions, edges, tokens, valid)| {
        format!("{seconds:.3},{executions},{edges},{tokens},{valid}\n")
    });
    write_atomically(
        &out.join(HISTORY),
        format!("seconds,executions,edges,tokens,valid\n{}", rows.collect::<String>()).as_bytes(),
    )?;
    let store = |input: &Vec<u8>| {
        let path = out.join(VALID).join(retake_log::storage::content_name(input));
        write_atomically(&path, input).map(|()| path)
    };
    learnt.valid.iter().map(store).collect()
}

pub fn run(arguments: &Common) -> anyhow::Result<Status> {
    OutputFolder::open(&arguments.out)?;
    let interrupt = Interrupt::watch()?;
    let started = Instant::now();
    let mut line = ProgressLine::new();
    // Writing the results takes a moment too.
    let time = arguments.time.unwrap_or(DEFAULT_TIME).mul_f64(0.98);
    let learnt = learn(
        &arguments.launch(Some("input".into()), Setting::default())?,
        arguments.timeout,
        arguments.isolation(),
        &mut |progress| {
            let elapsed = started.elapsed();
            if line.is_due(elapsed) {
                let counts = [
                    (progress.executions, "execution"),
                    (progress.edges, "edge"),
                    (progress.corpus as u64, "valid input"),
                ]
                .map(|(count, noun)| counted(count, noun));
                line.update(elapsed, "Learning", &format!("{}, {}s", counts.join(", "), elapsed.as_secs()), |_| {
                    Vec::new()
                });
            }
            elapsed < time && arguments.runs.is_none_or(|runs| progress.executions < runs) && !interrupt.has_come()
        },
    )?;
    drop(line);
    let valid = save(&arguments.out, &learnt)
        .map_err(|cause| anyhow::anyhow!("cannot write to {}: {cause}", quoted(&arguments.out)))?;
    if !learnt.sees_comparisons {
        terminal::warning(
            "only the program's calls of string functions can be seen; build it with `retake cc` to learn more",
        );
    }
    if valid.is_empty() {
        terminal::warning(
            "the program never exited with status 0; `learn` needs a parser of text that reads standard input or the file at @@; for a binary format, give `retake fuzz --input` a sample",
        );
    }
    let tokens: Vec<_> = learnt.tokens.iter().map(|token| String::from_utf8_lossy(token)).collect();
    terminal::print(&if arguments.json {
        json!({
            "tokens": tokens,
            "valid": valid.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "executions": learnt.executions,
        })
        .to_string()
    } else {
        harmless(&tokens.join(" "))
    });
    terminal::status(
        "Finished",
        &format!(
            "{} and {}, in {}",
            counted(tokens.len() as u64, "token"),
            counted(valid.len() as u64, "valid input"),
            quoted(&arguments.out)
        ),
    );
    if !valid.is_empty() {
        terminal::status(
            "Next",
            &format!(
                "retake fuzz --input {} -o {} -- PROGRAM",
                quoted(&arguments.out.join(VALID)),
                quoted(&arguments.out)
            ),
        );
    }
    Ok(Status::NothingFound)
}
