//! `retake demo`

use std::ffi::OsString;

use anyhow::{Context, ensure};
use clap::Parser;
use retake_replay::Finding;

use super::{cc, fuzz, show};
use crate::{Status, terminal};

pub const SOURCE: &str = include_str!("demo.c");
const SOURCE_PATH: &str = "retake-demo/settings.c";
const BUILD: [&str; 4] = ["-O1", SOURCE_PATH, "-o", "retake-demo/settings"];
const FUZZ: [&str; 12] = [
    "fuzz",
    "-f",
    "parse_setting",
    "-o",
    "retake-demo/retake-out",
    "--seed",
    "1",
    "--time",
    "20s",
    "--stop-on-finding",
    "--",
    BUILD[3],
];

pub fn run() -> anyhow::Result<Status> {
    std::fs::create_dir_all("retake-demo")
        .context("cannot create ./retake-demo; run the demo in a folder that you can write to")?;
    // Someone who has tried a fix on the example keeps it.
    let is_edited = std::fs::read(SOURCE_PATH).is_ok_and(|source| source != SOURCE.as_bytes());
    if !is_edited {
        std::fs::write(SOURCE_PATH, SOURCE).with_context(|| format!("cannot write {SOURCE_PATH}"))?;
    }
    terminal::status("Building", &format!("retake cc {}", BUILD.join(" ")));
    let built = cc::compiler(&cc::C)?.run(&BUILD.map(OsString::from))?;
    ensure!(built.success(), "the example does not build; install gcc, or clang with libclang-rt-dev");

    terminal::status("Starting", &format!("retake {}", FUZZ.join(" ")));
    let arguments = fuzz::Arguments::parse_from(FUZZ);
    match fuzz::fuzz(&arguments)?.0.findings.first() {
        Some((Finding { path: finding, .. }, _)) => {
            terminal::status("Showing", &format!("retake show {}\n", terminal::quoted(finding)));
            show::show(finding)?;
        }
        None => ensure!(is_edited, "the example's bug was not found"),
    }
    Ok(Status::NothingFound)
}
