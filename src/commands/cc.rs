//! `retake cc`

use std::ffi::OsString;

use anyhow::{Context, ensure};
use retake_process::compiler::Compiler;

pub fn compiler() -> anyhow::Result<Compiler> {
    let named = std::env::var("RETAKE_CC").ok().filter(|name| !name.trim().is_empty());
    let words =
        shell_words::split(named.as_deref().unwrap_or("cc")).context("RETAKE_CC has a quote that is not closed")?;
    let is_retake = words.first().is_none_or(|name| name.rsplit('/').next() == Some("retake"));
    ensure!(!is_retake, "RETAKE_CC must name the real compiler, such as gcc or clang");
    Ok(Compiler(words))
}

/// Returns the compiler's exit status.
pub fn run(arguments: &[OsString]) -> anyhow::Result<u8> {
    let status =
        compiler()?.run(arguments).map_err(|error| anyhow::anyhow!("{error}; set RETAKE_CC to gcc or clang"))?;
    Ok(status.code().unwrap_or(1) as u8)
}
