//! Keeps mutated calls from doing harm, in three layers that need no privilege: private copies of what the process
//! shares, a seccomp filter that hands system calls to the agent, and Landlock behind that.

mod descriptors;
pub mod filter;
mod read_ahead;
pub mod rules;
mod twins;
mod views;
pub mod whole_program;

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

pub use descriptors::Inheritance;
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules};
pub use read_ahead::stdio_position;
use retake_agent::protocol::*;
pub use twins::{EditedFile, Streams, Twins};
pub use views::{View, show_views};
use zerocopy::IntoBytes;

use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, Mapping};
use crate::{Error, Result};

const MAX_SHARED_MAPPING_BYTES: u64 = 4 << 30;

/// Gives the process its own twins of its descriptors, and `scratch` for the files that it changes.
pub fn privatize_files(link: &Link, inheritance: &Inheritance, streams: Streams, scratch: &Path) -> Result<Twins> {
    link.write(setup_field!(files.scratch), &views::terminated(scratch))?;
    inheritance.install(link, streams)
}

/// Puts private memory in the place of all that the process shares with others.
pub fn privatize_mappings(link: &Link, space: &AddressSpace) -> Result<()> {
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
    let copy = link.map_memory(size)?;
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
    let limit = link.value::<u64>(scratch)?.min(most);
    link.write(scratch, &limit.to_le_bytes())?;
    link.syscall("set a limit", libc::SYS_setrlimit, &[resource.into(), scratch])?;
    Ok(limit)
}

/// After this, the process can make a harmful system call only through the agent.
pub fn restrict(link: &Link, space: &AddressSpace, scratch: &Path, profile: filter::Profile) -> Result<()> {
    link.write(setup_field!(rules), rules::table().as_bytes())?;
    lower_limit(link, libc::RLIMIT_CORE, 0)?;
    lower_limit(link, libc::RLIMIT_FSIZE, MAX_FILE_BYTES)?;
    link.syscall("give up privileges", libc::SYS_prctl, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
    if let Some(ruleset) = landlock_ruleset(scratch)? {
        let descriptor = link.give_parked(ruleset.as_fd())?;
        link.syscall("apply Landlock", libc::SYS_landlock_restrict_self, &[descriptor])?;
        link.syscall("apply Landlock", libc::SYS_close, &[descriptor])?;
    }
    filter::install(link, space, profile)
}

/// Whether the kernel can keep a process from writing to files.
pub fn has_landlock() -> bool {
    landlock_ruleset(Path::new("/dev/null")).is_ok_and(|ruleset| ruleset.is_some())
}

/// `None` if the kernel has no Landlock. The agent's own refusals then stand alone.
fn landlock_ruleset(scratch: &Path) -> Result<Option<OwnedFd>> {
    let writing = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default().handle_access(writing)?.scope(Scope::Signal)?.create()?;
    let devices = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"].map(Path::new);
    Ok(ruleset.add_rules(path_beneath_rules(devices.into_iter().chain([scratch]), writing))?.into())
}
