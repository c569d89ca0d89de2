//! `retake demo`

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, ensure};
use clap::Parser;
use retake_replay::Finding;

use super::target::Target;
use super::{cc, explain, fuzz, show};
use crate::{Status, terminal};

/// A program of one file, whose bug needs only one call. `retake doctor` and the book use it.
pub const SETTINGS: &str = include_str!("settings.c");
const FOLDER: &str = "retake-demo";
const FILES: [(&str, &str); 5] = [
    ("playlist.c", include_str!("playlist.c")),
    ("playlist.h", include_str!("playlist.h")),
    ("test_playlist.c", include_str!("test_playlist.c")),
    ("Makefile", include_str!("Makefile")),
    ("settings.c", SETTINGS),
];
const BUILD: &str = "retake-demo/playlist.c retake-demo/test_playlist.c -o retake-demo/test_playlist";
const FUZZ: &str =
    "fuzz -o retake-demo/retake-out --seed 1 --runs 200000 --stop-on-finding -- retake-demo/test_playlist";

/// Someone who has tried a fix on the example keeps it. Returns whether any file has been edited.
fn write_files() -> anyhow::Result<bool> {
    std::fs::create_dir_all(FOLDER)
        .context("cannot create ./retake-demo; run the demo in a folder that you can write to")?;
    let mut is_edited = false;
    for (name, text) in FILES {
        let path = Path::new(FOLDER).join(name);
        match std::fs::read(&path) {
            Ok(present) => is_edited |= present != text.as_bytes(),
            Err(_) => std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?,
        }
    }
    Ok(is_edited)
}

pub fn run() -> anyhow::Result<Status> {
    let is_edited = write_files()?;
    terminal::status("Building", &format!("retake cc {BUILD}"));
    let built = cc::compiler(&cc::C)?.run(&Vec::from_iter(BUILD.split(' ').map(OsString::from)))?;
    ensure!(built.success(), "the example does not build; install gcc, or clang with libclang-rt-dev");

    terminal::status("Starting", &format!("retake {FUZZ}"));
    match fuzz::fuzz(&fuzz::Arguments::parse_from(FUZZ.split(' ')))?.0.findings.first() {
        Some((Finding { path, .. }, _)) => {
            terminal::status("Showing", &format!("retake show {}\n", terminal::quoted(path)));
            show::show(path)?;
            terminal::status("Explaining", &format!("retake explain {}\n", terminal::quoted(path)));
            // Explaining needs ptrace, which a container may forbid.
            if let Err(error) = explain::explain(&Target::of_log(path), false) {
                terminal::warning(&error.to_string());
            }
        }
        None => ensure!(is_edited, "the example's bug was not found"),
    }
    Ok(Status::NothingFound)
}
