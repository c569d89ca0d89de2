//! The files that `--input` starts from, and those that `retake learn` leaves for it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use retake_contract::config::dictionary;
use retake_dedup::input::{Kind, walk};
use retake_log::storage::{content_name, write_atomically};

use crate::error::Error;
use crate::strategy::learn::Learnt;

/// The dictionary that `retake learn` keeps in the output folder.
pub const LEARNT_TOKENS: &str = "tokens.dict";
const HISTORY: &str = "learning.csv";
const MAX_SEED_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// The part of an output folder that holds the valid inputs that were learnt.
pub fn valid_inputs(out: &Path) -> PathBuf {
    out.join("valid")
}

/// Returns a name for the file at `@@`, since some programs go by its ending, and at least one input. What
/// `retake learn` has left in the output folder is added.
pub fn read_inputs(mut roots: Vec<PathBuf>, out: &Path) -> Result<(String, Vec<Vec<u8>>), Error> {
    for root in &roots {
        root.metadata().map_err(|cause| Error::NoInput { path: root.clone(), cause })?;
    }
    if valid_inputs(out).is_dir() {
        roots.push(valid_inputs(out));
    }
    let files: Vec<_> = walk(&roots, Kind::Inputs).into_iter().filter_map(|entry| entry.file.ok()).collect();
    let (mut inputs, mut total) = (Vec::new(), 0);
    for path in &files {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SEED_BYTES + 1).read_to_end(&mut bytes));
        let size = read.map_err(|cause| Error::NoInput { path: path.clone(), cause })? as u64;
        total += size;
        if size > MAX_SEED_BYTES || total > MAX_TOTAL_BYTES {
            return Err(Error::InputTooLarge(path.clone()));
        }
        inputs.push(bytes);
    }
    if inputs.is_empty() {
        inputs.push(Vec::new());
    }
    let ending = files.iter().find_map(|file| file.extension()?.to_str());
    let ending = ending.filter(|ending| ending.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    Ok((ending.map_or("input".into(), |ending| format!("input.{ending}")), inputs))
}

/// Adds to what an earlier run has learnt. Returns the paths of the valid inputs.
pub fn store_learnt(out: &Path, learnt: &Learnt) -> io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(valid_inputs(out))?;
    let mut tokens = dictionary::read(&out.join(LEARNT_TOKENS)).unwrap_or_default();
    tokens.extend(learnt.tokens.iter().filter(|token| !tokens.contains(token)).cloned().collect::<Vec<_>>());
    write_atomically(&out.join(LEARNT_TOKENS), dictionary::write(&tokens).as_bytes())?;
    let rows = learnt.history.iter().map(|(seconds, executions, edges, tokens, valid)| {
        format!("{seconds:.3},{executions},{edges},{tokens},{valid}\n")
    });
    write_atomically(
        &out.join(HISTORY),
        format!("seconds,executions,edges,tokens,valid\n{}", rows.collect::<String>()).as_bytes(),
    )?;
    let store = |input: &Vec<u8>| {
        let path = valid_inputs(out).join(content_name(input));
        write_atomically(&path, input).map(|()| path)
    };
    learnt.valid.iter().map(store).collect()
}
