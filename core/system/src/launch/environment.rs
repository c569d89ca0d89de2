//! What a target's environment needs, and how to get it back when a test suite has replaced it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use procfs::process::Process;
use retake_agent::protocol::{PAGE, command};
use retake_program::Module;
use zerocopy::IntoBytes;

use super::Purpose;
use crate::Result;
use crate::remote::Link;

pub(super) const ASAN_OPTIONS: &str = "ASAN_OPTIONS";

pub(super) fn asan_options(purpose: &Purpose) -> String {
    let always = [
        "verify_asan_link_order=0",
        "detect_leaks=0",
        "allocator_may_return_null=1",
        "halt_on_error=1",
        "abort_on_error=0",
        // retake symbolises reports itself; a confined call cannot start a symboliser.
        "symbolize=0",
        "log_path=stderr",
        "color=never",
        "print_legend=0",
        // Otherwise ASan clears shadow memory by mapping it anew, which drops the protection that rewinding needs.
        "clear_shadow_mmap_threshold=1099511627776",
        "allocator_release_to_os_interval_ms=-1",
    ];
    // The search needs only enough of each stack to tell one bug from another. Both have one length, so that the
    // program's stack has one address.
    let stacks = if *purpose == Purpose::Fuzz { "malloc_context_size=08" } else { "malloc_context_size=30" };
    format!("{}:{stacks}", always.join(":"))
}

/// clang leaves its shared ASan where the loader does not look, unless the program has a run path to it.
pub(super) fn shared_asan_folder(module: &Module) -> Option<PathBuf> {
    let needs = module.needs();
    let library = needs.libraries.iter().find(|name| name.as_bytes().starts_with(b"libclang_rt.asan"))?;
    if needs.run_path.iter().any(|folder| folder.join(library).exists()) {
        return None;
    }
    // Each version of clang has a runtime of its own.
    let comment = String::from_utf8_lossy(module.section(".comment").map_or(&[][..], |(_, text)| text)).into_owned();
    let version = comment.split("clang version ").nth(1).and_then(|rest| rest.split('.').next());
    let ask =
        |compiler: String| Command::new(compiler).arg(format!("-print-file-name={}", library.display())).output().ok();
    let printed = version.and_then(|version| ask(format!("clang-{version}"))).or_else(|| ask("clang".into()))?.stdout;
    Path::new(OsStr::from_bytes(printed.trim_ascii()))
        .parent()
        .filter(|folder| folder.is_absolute())
        .map(Path::to_owned)
}

/// The variables that a process was started with, in their order.
pub fn variables_of(link: &Link) -> Vec<(OsString, OsString)> {
    let split = |entry: Vec<u8>| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    words_of(link, "environ").into_iter().filter_map(split).collect()
}

/// The words of `cmdline` or `environ`. procfs would drop the empty ones, and those that are no UTF-8.
pub fn words_of(link: &Link, file: &str) -> Vec<Vec<u8>> {
    let text = std::fs::read(format!("/proc/{}/{file}", link.pid)).unwrap_or_default();
    text.strip_suffix(b"\0").into_iter().flat_map(|text| text.split(|&byte| byte == 0)).map(Vec::from).collect()
}

/// ASan reads its options from the kernel's copy of the environment, which only a new start can change. Returns whether
/// the process, which has only just started, is starting again with retake's options after its own.
pub fn restart_with_asan_options(link: &Link, purpose: &Purpose) -> Result<bool> {
    let ours = asan_options(purpose);
    let mut variables = variables_of(link);
    let theirs =
        variables.iter().find(|(name, _)| name == ASAN_OPTIONS).map(|(_, value)| value.clone()).unwrap_or_default();
    if theirs.as_bytes().ends_with(ours.as_bytes()) {
        return Ok(false);
    }
    variables.retain(|(name, _)| name != ASAN_OPTIONS);
    variables.push((ASAN_OPTIONS.into(), [theirs, ours.into()].join(":".as_ref())));
    let program = Process::new(link.pid.as_raw()).and_then(|process| process.exe()).map_err(|_| link.gone())?;
    let entry = |(name, value): &(OsString, OsString)| [name.as_bytes(), b"=", value.as_bytes()].concat();
    let lists =
        [vec![program.as_os_str().as_bytes().into()], words_of(link, "cmdline"), variables.iter().map(entry).collect()];

    let size = lists.iter().flatten().map(|word| word.len() as u64 + 9).sum::<u64>() + PAGE;
    let block = link.map_memory(size)?;
    let mut bytes = Vec::new();
    let mut add = |part: &[u8]| {
        bytes.extend_from_slice(part);
        block + (bytes.len() - part.len()) as u64
    };
    let pointers =
        lists.map(|list| list.iter().map(|word| add(&[word, &b"\0"[..]].concat())).chain([0]).collect::<Vec<_>>());
    let [arguments, environment] = [1, 2].map(|list| add(pointers[list].as_bytes()));
    link.write(block, &bytes)?;
    link.send(command::SYSCALL, &[libc::SYS_execve as u64, pointers[0][0], arguments, environment]).map(|()| true)
}
