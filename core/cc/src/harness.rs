//! `-fsanitize=fuzzer`: links a libFuzzer harness with a `main` of retake's.

use std::ffi::OsString;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Compiler, Result};

/// Takes the requests for libFuzzer out of a command line. Returns whether one was to link it.
pub fn take_requests(arguments: &mut Vec<OsString>) -> bool {
    let mut is_wanted = false;
    arguments.retain_mut(|argument| {
        // OSS-Fuzz's older build scripts name the engine so.
        if argument == "-lFuzzingEngine" {
            is_wanted = true;
            return false;
        }
        let lists = ["-fsanitize=", "-fno-sanitize="].into_iter();
        let Some((option, list)) =
            lists.filter_map(|start| Some((start, argument.to_str()?.strip_prefix(start)?))).next()
        else {
            return true;
        };
        if list.split(',').any(|name| name == "fuzzer") {
            is_wanted = option == "-fsanitize=";
        }
        let others: Vec<_> = list.split(',').filter(|name| !matches!(*name, "fuzzer" | "fuzzer-no-link")).collect();
        let is_left = !others.is_empty();
        *argument = format!("{option}{}", others.join(",")).into();
        is_left
    });
    is_wanted
}

/// Compiles that `main`. Its object file lasts as long as the folder. `None` if the compiler has objected.
pub fn main_object(compiler: &Compiler) -> Result<Option<(TempDir, PathBuf)>> {
    let folder = tempfile::Builder::new().prefix("retake-harness-").tempdir()?;
    let (source, object) = (folder.path().join("retake_harness.c"), folder.path().join("retake_harness.o"));
    std::fs::write(&source, include_str!("harness.c"))?;
    let mut arguments = ["-x", "c", "-c", "-O1", "-w", "-fPIC", "-o"].map(OsString::from).to_vec();
    let hide_folder = format!("-fdebug-prefix-map={}=retake", folder.path().display());
    arguments.extend([object.clone().into(), hide_folder.into(), source.into()]);
    Ok(compiler.run(&arguments)?.success().then_some((folder, object)))
}
