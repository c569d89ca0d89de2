//! `retake cc` and `retake c++`

use std::ffi::OsString;

use anyhow::{Context, anyhow, ensure};
use retake_cc::Compiler;

pub struct Language {
    variable: &'static str,
    default: &'static str,
    examples: &'static str,
}

pub const C: Language = Language { variable: "RETAKE_CC", default: "cc", examples: "gcc or clang" };
pub const CXX: Language = Language { variable: "RETAKE_CXX", default: "c++", examples: "g++ or clang++" };

pub fn compiler(Language { variable, default, examples }: &Language) -> anyhow::Result<Compiler> {
    let named = std::env::var(variable).ok().filter(|name| !name.trim().is_empty());
    let words = shell_words::split(named.as_deref().unwrap_or(default))
        .with_context(|| format!("{variable} has a quote that is not closed"))?;
    let is_retake = words.first().is_none_or(|name| name.rsplit('/').next() == Some("retake"));
    ensure!(!is_retake, "{variable} must name the real compiler, such as {examples}");
    Ok(Compiler(words))
}

/// Returns the compiler's exit status.
pub fn run(language: &Language, arguments: &[OsString]) -> anyhow::Result<u8> {
    let explain = |error| anyhow!("{error}; set {} to {}", language.variable, language.examples);
    Ok(compiler(language)?.run(arguments).map_err(explain)?.code().unwrap_or(1) as u8)
}
