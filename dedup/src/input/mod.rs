//! Finds reports in files, folders and streams. Nothing here writes.

mod casrep;
mod lines;
mod walk;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

pub use walk::{Entry, Kind, walk};

use crate::Report;

/// The name of the explanation in the folder of one of retake's findings.
pub const EXPLANATION_FILE: &str = "explanation.txt";

/// Why a file gave no report.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Skip {
    #[error("it is empty")]
    Empty,
    #[error("it has no sanitizer report or backtrace")]
    NoReport,
    #[error("it is binary data with no report; to run inputs, end the command with `-- PROGRAM @@`")]
    Binary,
    #[error("it is a core file, which can be read only by its name")]
    CoreFile,
    #[error("it is not a valid CASR report: {0}")]
    Casrep(serde_json::Error),
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

/// Calls `found` for each report in a file.
pub fn read_file(path: &Path, found: &mut dyn FnMut(Report)) -> Result<(), Skip> {
    let file = File::open(path)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("casrep")) {
        return read_stream(casrep::text(file)?.as_bytes(), found);
    }
    read_stream(file, found)
}

/// The same for any stream.
pub fn read_stream(stream: impl Read, found: &mut dyn FnMut(Report)) -> Result<(), Skip> {
    let mut stream = BufReader::new(stream);
    // Its memory may hold any text, reports too. These are the first bytes of any ELF file, and the type of a core.
    if matches!(stream.fill_buf()?.first_chunk::<18>(), Some([0x7f, b'E', b'L', b'F', .., 4, 0])) {
        return Err(Skip::CoreFile);
    }
    // Windows shells save redirected output as UTF-16.
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(stream);
    let mut parser = crate::Parser::default();
    let mut count = 0;
    let mut hand_on = |report| {
        count += 1;
        found(report);
    };
    let summary = lines::for_each(BufReader::new(decoded), |line| {
        parser.line(line);
        parser.take().into_iter().for_each(&mut hand_on);
    });
    parser.finish().into_iter().for_each(&mut hand_on);
    match summary? {
        _ if count > 0 => Ok(()),
        lines::Summary { is_empty: true, .. } => Err(Skip::Empty),
        lines::Summary { starts_binary: true, .. } => Err(Skip::Binary),
        _ => Err(Skip::NoReport),
    }
}
