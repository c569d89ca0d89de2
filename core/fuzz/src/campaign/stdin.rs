//! Completes logs with the standard input that their program has read.

use std::sync::Arc;

use retake_log::{Bytes, Log, Stdin};
use retake_process::intercept::{Program, RealRun};
use retake_replay::OutputFolder;

use crate::error::Error;
use crate::search::Draft;

fn complete(mut log: Log, stdin: Stdin, concealed: &[String]) -> Log {
    log.start.stdin = stdin;
    log.start.concealed.extend_from_slice(concealed);
    log.start.concealed.sort();
    log.start.concealed.dedup();
    log
}

/// A log that holds all of it. Edited calls have read as far as the offset `furthest`.
pub fn with_own_stdin(draft: Draft, run: &RealRun, furthest: u64) -> Result<Log, Error> {
    let (bytes, concealed) = draft.program.privacy.conceal_stdin(run.input(furthest)?);
    Ok(complete(draft.log, Stdin::Bytes(Bytes(bytes)), &concealed))
}

/// The standard input as the last log of the corpus has it, which the next will mostly have too.
pub struct SharedStdin {
    length: usize,
    program: Arc<Program>,
    stdin: Stdin,
    concealed: Vec<String>,
}

/// A log that names a file of the output folder for it, if it is long.
pub fn with_shared_stdin(
    draft: Draft,
    run: &RealRun,
    furthest: u64,
    folder: &OutputFolder,
    last: &mut Option<SharedStdin>,
) -> Result<Log, Error> {
    let length = run.input_length(furthest)?;
    let shared = match last.take().filter(|last| last.length == length && Arc::ptr_eq(&last.program, &draft.program)) {
        Some(shared) => shared,
        None => {
            let (bytes, concealed) = draft.program.privacy.conceal_stdin(run.input(furthest)?);
            SharedStdin { length, program: draft.program, stdin: folder.share_stdin(&bytes)?, concealed }
        }
    };
    let shared = last.insert(shared);
    Ok(complete(draft.log, shared.stdin.clone(), &shared.concealed))
}
