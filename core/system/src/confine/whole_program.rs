//! Confines a program from its first instruction, with no agent in it: for running it on someone else's inputs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use libc::*;
use nix::errno::Errno;
use retake_agent::protocol::Action;

use super::filter::{ARCHITECTURE, Filter, NUMBER, Test, X86_64, argument};
use super::{landlock_ruleset, rules};

/// What a program needs beyond a mutated call: to start, to start others, and for LeakSanitizer to list its threads.
const ALSO_ALLOWED: &[c_long] = &[SYS_execve, SYS_fork, SYS_vfork, SYS_personality, SYS_setrlimit, SYS_getdents];

/// The size that a file may grow to. A copy of retake that traces the program needs 280 MiB for its translated code.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// The version of Landlock that first guards truncation, and that first guards signals.
const GUARDS_FILES: c_long = 3;
const GUARDS_SIGNALS: c_long = 6;

fn filter(landlock: c_long) -> Filter {
    let mut filter = Filter::default();
    filter.rule(&[Test::IsNot(ARCHITECTURE, X86_64)], SECCOMP_RET_ERRNO | ENOSYS as u32);
    filter.rule(&[Test::Is(NUMBER, SYS_clone3 as u32)], SECCOMP_RET_ERRNO | ENOSYS as u32);
    // Landlock keeps these two to the run's own processes.
    let tracing = [SYS_ptrace, SYS_process_vm_readv].iter().filter(|_| landlock > 0);
    ALSO_ALLOWED.iter().chain(tracing).for_each(|&number| filter.allow(number, None));
    let reading = |index| Some(Test::HasNone(argument(index), (O_ACCMODE | O_CREAT | O_TRUNC) as u32));
    for (number, rule) in (0..).zip(&rules::table()) {
        match rule.action {
            Action::Refuse | Action::Unknown | Action::Socket | Action::Connect => {}
            // Landlock does not guard permissions, owners and times.
            Action::ChangePath | Action::ChangeOpenFile if number != SYS_truncate => {}
            Action::Send if number == SYS_sendto => filter.rule(
                &[Test::Is(NUMBER, number as u32), Test::Is(argument(4), 0), Test::Is(argument(4) + 4, 0)],
                SECCOMP_RET_ALLOW,
            ),
            Action::Send => {}
            Action::Open if landlock < GUARDS_FILES && number != SYS_creat => {
                filter.allow(number, reading(if number == SYS_open { 1 } else { 2 }))
            }
            Action::Open
            | Action::ChangePath
            | Action::MakePath
            | Action::RemovePath
            | Action::Rename
            | Action::Link
                if landlock < GUARDS_FILES => {}
            // `abort` needs this one, and it takes a thread's id that nothing would guess.
            Action::Kill if landlock < GUARDS_SIGNALS && number != SYS_tgkill => {}
            Action::Ioctl => filter.allow(number, Some(Test::Is(argument(1), TCGETS as u32))),
            Action::Limits => filter.allow(number, Some(Test::Is(argument(0), 0))),
            _ => filter.allow(number, None),
        }
    }
    for (number, _) in (0..).zip(&rules::table()).filter(|(_, rule)| rule.action != Action::Unknown) {
        filter.rule(&[Test::Is(NUMBER, number)], SECCOMP_RET_ERRNO | EPERM as u32);
    }
    filter.rule(&[], SECCOMP_RET_ERRNO | ENOSYS as u32);
    filter
}

/// The program may then write only below `scratch`. With `traced`, it starts stopped under `ptrace`.
pub fn confine_command(command: &mut Command, scratch: &Path, traced: bool) -> crate::Result<()> {
    const ASK_VERSION: c_long = 1;
    // SAFETY: with this flag it reads no memory.
    let version = unsafe { syscall(SYS_landlock_create_ruleset, 0, 0, ASK_VERSION) };
    let ruleset: Option<OwnedFd> = landlock_ruleset(scratch)?;
    let mut filter = filter(version).0;
    let restrict = move || {
        use nix::sys::resource::{Resource, setrlimit};
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        _ = setrlimit(Resource::RLIMIT_FSIZE, MAX_FILE_BYTES, MAX_FILE_BYTES);
        // Old sanitizers fail at random under some layouts.
        _ = nix::sys::personality::set(nix::sys::personality::Persona::ADDR_NO_RANDOMIZE);
        nix::sys::prctl::set_no_new_privs()?;
        if traced {
            nix::sys::ptrace::traceme()?;
        }
        let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the ruleset is open, and the program points to its whole filter.
        unsafe {
            ruleset.iter().try_for_each(|ruleset| {
                Errno::result(syscall(SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)).map(drop)
            })?;
            Errno::result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &raw const program))?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}
