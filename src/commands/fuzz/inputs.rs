//! Reads the first inputs for `--input`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use retake_dedup::input::{Kind, walk};

use crate::commands::learn;
use crate::terminal::quoted;

const MAX_SEED_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// Returns a name for the file at `@@`, since some programs go by its ending, and the inputs. What `retake learn`
/// has left in the output folder is added.
pub fn read(given: &[OsString], out: &Path) -> anyhow::Result<(String, Vec<Vec<u8>>)> {
    let mut roots: Vec<PathBuf> = given.iter().filter(|path| !path.is_empty()).map(PathBuf::from).collect();
    for root in &roots {
        root.metadata().map_err(|cause| {
            anyhow!("cannot read {}: {cause}; --input takes a file or a folder of files", quoted(root))
        })?;
    }
    roots.extend(Some(out.join(learn::VALID)).filter(|path| path.is_dir()));
    let files: Vec<_> = walk(&roots, Kind::Inputs).into_iter().filter_map(|entry| entry.file.ok()).collect();
    let (mut inputs, mut total) = (Vec::new(), 0);
    for file in &files {
        let size = file.metadata()?.len();
        total += size;
        ensure!(
            size <= MAX_SEED_BYTES && total <= MAX_TOTAL_BYTES,
            "{} is past the limit of 16 MiB for one input and 1 GiB for all; use smaller ones",
            quoted(file)
        );
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut std::io::Read::take(std::fs::File::open(file)?, MAX_SEED_BYTES), &mut bytes)?;
        inputs.push(bytes);
    }
    let ending = files
        .iter()
        .find_map(|file| file.extension()?.to_str())
        .filter(|ending| ending.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    inputs.extend(inputs.is_empty().then(Vec::new));
    Ok((ending.map_or("input".into(), |ending| format!("input.{ending}")), inputs))
}
