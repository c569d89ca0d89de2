//! Keeps mutated calls from doing harm, in three layers that need no privilege: private copies of what the process
//! shares, a seccomp filter that hands system calls to the agent, and Landlock behind that.

mod descriptors;
pub mod filter;
pub mod rules;
pub mod whole_program;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

pub use descriptors::privatize as privatize_descriptors;
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};
use retake_agent::protocol::*;
use zerocopy::IntoBytes;

use crate::call::Job;
use crate::launch::Purpose;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, Mapping};
use crate::{Error, Result};

/// The most that a call can write to one private or temporary file.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_SHARED_MAPPING_BYTES: u64 = 4 << 30;

/// Cuts every tie through which the process could change something outside itself without a path.
pub fn privatize(link: &Link, space: &AddressSpace, job: &Job, output: Option<[BorrowedFd; 2]>) -> Result<()> {
    privatize_descriptors(link, job, output)?;
    space.mappings.iter().filter(|mapping| mapping.shared).try_for_each(|mapping| privatize_mapping(link, mapping))
}

/// A read-only mapping is copied too, since a call could make it writable, and the program goes on changing it.
fn privatize_mapping(link: &Link, mapping: &Mapping) -> Result<()> {
    const ACTION: &str = "copy a shared mapping";
    const CHUNK: u64 = 1 << 20;
    let start = mapping.addresses.start;
    let size = mapping.size();
    if size > MAX_SHARED_MAPPING_BYTES {
        return Err(Error::TooLarge(format!("a shared mapping of {} MiB", size >> 20)));
    }
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let copy = link.syscall(ACTION, libc::SYS_mmap, &[0, size, protection as u64, flags as u64, u64::MAX, 0])?;
    for offset in (0..size).step_by(CHUNK as usize) {
        let bytes = link.memory().read(start + offset, CHUNK.min(size - offset) as usize);
        if bytes.iter().any(|&byte| byte != 0) {
            link.write(copy + offset, &bytes)?;
        }
    }
    link.syscall(ACTION, libc::SYS_mprotect, &[copy, size, mapping.protection as u64])?;
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64;
    link.syscall(ACTION, libc::SYS_mremap, &[copy, size, size, flags, start]).map(drop)
}

/// Lowers a resource limit to `most` if it is higher, and returns it.
pub fn lower_limit(link: &Link, resource: u32, most: u64) -> Result<u64> {
    let scratch = setup_field!(scratch);
    link.syscall("read a limit", libc::SYS_getrlimit, &[resource.into(), scratch])?;
    let limit = link.memory().word(scratch).ok_or(Error::Gone)?.min(most);
    link.write(scratch, &limit.to_le_bytes())?;
    link.syscall("set a limit", libc::SYS_setrlimit, &[resource.into(), scratch])?;
    Ok(limit)
}

pub fn name_folders(link: &Link, job: &Job) -> Result<()> {
    let temporary = [Path::new("/tmp"), Path::new("/var/tmp"), &std::env::temp_dir()].map(terminated);
    let [scratch, own, input] =
        [&job.scratch, &job.folder.join("tmp"), &job.input.clone().unwrap_or_default()].map(|path| terminated(path));
    link.write(setup_field!(folders), Folders { temporary, scratch, own, input }.as_bytes())
}

/// After this, the process can make a harmful system call only through the agent.
pub fn restrict(link: &Link, space: &AddressSpace, shared: &Job) -> Result<()> {
    let scratch = shared.folder.join("scratch");
    name_folders(link, shared)?;
    link.write(setup_field!(rules), rules::table().as_bytes())?;
    lower_limit(link, libc::RLIMIT_CORE, 0)?;
    lower_limit(link, libc::RLIMIT_FSIZE, MAX_FILE_BYTES)?;
    link.syscall("give up privileges", libc::SYS_prctl, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
    if let Some(ruleset) = landlock_ruleset(&scratch)? {
        let descriptor = link.give_parked(ruleset.as_fd())?;
        link.syscall("apply Landlock", libc::SYS_landlock_restrict_self, &[descriptor])?;
        link.syscall("apply Landlock", libc::SYS_close, &[descriptor])?;
    }
    let profile =
        if matches!(shared.purpose, Purpose::Under(_)) { filter::Profile::Watched } else { filter::Profile::Forked };
    filter::install(link, space, profile)
}

/// A path that is too long stays empty, which the agent takes for none.
fn terminated(path: &Path) -> [u8; 1024] {
    let mut field = [0; 1024];
    let path = path.components().as_path().as_os_str().as_encoded_bytes();
    if path.len() < field.len() {
        field[..path.len()].copy_from_slice(path);
    }
    field
}

pub fn has_landlock() -> bool {
    landlock_ruleset(Path::new("/dev/null")).is_ok_and(|ruleset| ruleset.is_some())
}

/// `None` if the kernel has no Landlock. The agent's own refusals then stand alone.
fn landlock_ruleset(scratch: &Path) -> Result<Option<OwnedFd>> {
    let writing = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default().handle_access(writing)?.scope(Scope::Signal)?.create()?;
    Ok(ruleset.add_rules(path_beneath_rules([scratch, Path::new("/dev/null")], writing))?.into())
}
