//! What becomes of each system call of a mutated call. Whatever is not listed is refused.

use libc::*;
use retake_agent::protocol::{Action, MAX_SYSCALLS, SyscallRule};

const NONE: u8 = SyscallRule::NONE;

/// They change nothing and write no memory.
const HARMLESS: &[c_long] = &[
    SYS_rt_sigreturn,
    SYS_restart_syscall,
    SYS_futex,
    SYS_sched_yield,
    SYS_pause,
    SYS_getpid,
    SYS_gettid,
    SYS_getppid,
    SYS_getpgrp,
    SYS_getpgid,
    SYS_getsid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getpriority,
    SYS_fadvise64,
    SYS_membarrier,
    SYS_wait4,
    SYS_sched_get_priority_max,
    SYS_sched_get_priority_min,
    SYS_sched_getscheduler,
];

/// They only wait, or have an effect that no call can see.
const SKIPPED: &[c_long] = &[
    SYS_nanosleep,
    SYS_clock_nanosleep,
    SYS_fsync,
    SYS_fdatasync,
    SYS_msync,
    SYS_sync,
    SYS_flock,
    SYS_mlock,
    SYS_munlock,
    SYS_mlock2,
    SYS_prctl,
];

/// They change the process, or files that are private to it, and nothing else.
const FORK_ONLY: &[c_long] = &[
    SYS_dup,
    SYS_dup2,
    SYS_dup3,
    SYS_pipe,
    SYS_pipe2,
    SYS_eventfd2,
    SYS_memfd_create,
    SYS_epoll_create,
    SYS_epoll_create1,
    SYS_epoll_ctl,
    SYS_epoll_wait,
    SYS_epoll_pwait,
    SYS_poll,
    SYS_ppoll,
    SYS_select,
    SYS_pselect6,
    SYS_chdir,
    SYS_fchdir,
    SYS_umask,
    SYS_alarm,
    SYS_setitimer,
    SYS_getitimer,
    SYS_timerfd_create,
    SYS_timerfd_settime,
    SYS_ftruncate,
    SYS_fallocate,
    SYS_sendfile,
    SYS_copy_file_range,
    SYS_set_robust_list,
    SYS_set_tid_address,
    SYS_rseq,
    SYS_rt_sigpending,
    SYS_rt_sigtimedwait,
    SYS_arch_prctl,
    SYS_exit,
    SYS_mincore,
    SYS_getresuid,
    SYS_getresgid,
    SYS_getgroups,
    SYS_getcpu,
    SYS_sched_getparam,
];

/// Number, action, the arguments that are paths as bits, the argument that the kernel writes to, and that with its size.
const DETAILED: &[(c_long, Action, u8, u8, u8)] = &[
    (SYS_fstat, Action::Pass, 0, 1, NONE),
    (SYS_fstatfs, Action::Pass, 0, 1, NONE),
    (SYS_pread64, Action::Pass, 0, 1, 2),
    (SYS_getrandom, Action::Pass, 0, 0, 1),
    (SYS_getcwd, Action::Pass, 0, 0, 1),
    (SYS_uname, Action::Pass, 0, 0, NONE),
    (SYS_sysinfo, Action::Pass, 0, 0, NONE),
    (SYS_times, Action::Pass, 0, 0, NONE),
    (SYS_time, Action::Pass, 0, 0, NONE),
    (SYS_gettimeofday, Action::Pass, 0, 0, NONE),
    (SYS_clock_gettime, Action::Pass, 0, 1, NONE),
    (SYS_clock_getres, Action::Pass, 0, 1, NONE),
    (SYS_getrusage, Action::Pass, 0, 1, NONE),
    (SYS_getrlimit, Action::Pass, 0, 1, NONE),
    (SYS_sched_getaffinity, Action::Pass, 0, 2, 1),
    (SYS_read, Action::UseDescriptor, 0, 1, 2),
    (SYS_getdents64, Action::UseDescriptor, 0, 1, 2),
    (SYS_lseek, Action::UseDescriptor, 0, NONE, NONE),
    (SYS_write, Action::UseDescriptor, 0, NONE, NONE),
    (SYS_writev, Action::UseDescriptor, 0, NONE, NONE),
    (SYS_pwrite64, Action::UseDescriptor, 0, NONE, NONE),
    (SYS_pwritev, Action::UseDescriptor, 0, NONE, NONE),
    (SYS_readv, Action::ReadVector, 0, NONE, NONE),
    (SYS_preadv, Action::ReadVector, 0, NONE, NONE),
    (SYS_open, Action::Open, 0, NONE, NONE),
    (SYS_openat, Action::Open, 0, NONE, NONE),
    (SYS_creat, Action::Open, 0, NONE, NONE),
    (SYS_close, Action::Close, 0, NONE, NONE),
    (SYS_stat, Action::ReadPath, 0b1, 1, NONE),
    (SYS_lstat, Action::ReadPath, 0b1, 1, NONE),
    (SYS_statfs, Action::ReadPath, 0b1, 1, NONE),
    (SYS_newfstatat, Action::ReadPath, 0b10, 2, NONE),
    (SYS_statx, Action::ReadPath, 0b10, 4, NONE),
    (SYS_access, Action::ReadPath, 0b1, NONE, NONE),
    (SYS_faccessat, Action::ReadPath, 0b10, NONE, NONE),
    (SYS_faccessat2, Action::ReadPath, 0b10, NONE, NONE),
    (SYS_readlink, Action::ReadPath, 0b1, 1, 2),
    (SYS_readlinkat, Action::ReadPath, 0b10, 2, 3),
    (SYS_unlink, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_unlinkat, Action::ChangePath, 0b10, NONE, NONE),
    (SYS_mkdir, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_mkdirat, Action::ChangePath, 0b10, NONE, NONE),
    (SYS_rmdir, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_truncate, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_chmod, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_fchmodat, Action::ChangePath, 0b10, NONE, NONE),
    (SYS_chown, Action::ChangePath, 0b1, NONE, NONE),
    (SYS_utimensat, Action::ChangePath, 0b10, NONE, NONE),
    (SYS_rename, Action::ChangePath, 0b11, NONE, NONE),
    (SYS_renameat, Action::ChangePath, 0b1010, NONE, NONE),
    (SYS_renameat2, Action::ChangePath, 0b1010, NONE, NONE),
    (SYS_ioctl, Action::Ioctl, 0, NONE, NONE),
    (SYS_fcntl, Action::Fcntl, 0, NONE, NONE),
    (SYS_mmap, Action::Map, 0, NONE, NONE),
    (SYS_munmap, Action::Unmap, 0, NONE, NONE),
    (SYS_mremap, Action::Remap, 0, NONE, NONE),
    (SYS_brk, Action::Break, 0, NONE, NONE),
    (SYS_mprotect, Action::Protect, 0, NONE, NONE),
    (SYS_madvise, Action::Advise, 0, NONE, NONE),
    (SYS_rt_sigprocmask, Action::SignalMask, 0, NONE, NONE),
    (SYS_rt_sigaction, Action::SignalHandler, 0, NONE, NONE),
    (SYS_sigaltstack, Action::SignalStack, 0, NONE, NONE),
    (SYS_prlimit64, Action::Limits, 0, 3, NONE),
    (SYS_kill, Action::Kill, 0, NONE, NONE),
    (SYS_tkill, Action::Kill, 0, NONE, NONE),
    (SYS_tgkill, Action::Kill, 0, NONE, NONE),
    (SYS_exit_group, Action::Exit, 0, NONE, NONE),
    (SYS_clone, Action::Clone, 0, NONE, NONE),
];

pub fn table() -> [SyscallRule; MAX_SYSCALLS] {
    let plain = |action| SyscallRule { action, paths: 0, output: NONE, output_size: NONE };
    let mut table = [plain(Action::Refuse); MAX_SYSCALLS];
    for (numbers, action) in [(HARMLESS, Action::Pass), (SKIPPED, Action::Skip), (FORK_ONLY, Action::ForkOnly)] {
        numbers.iter().for_each(|&number| table[number as usize] = plain(action));
    }
    for &(number, action, paths, output, output_size) in DETAILED {
        table[number as usize] = SyscallRule { action, paths, output, output_size };
    }
    table
}

/// What a call was kept from doing, to complete "it was not allowed to …".
pub fn describe(number: c_long) -> String {
    let action = table().get(number as usize).map(|rule| rule.action);
    let deed = match action {
        Some(Action::Open) => "write to a file or open a device",
        Some(Action::ChangePath) => "change a file",
        Some(Action::Map | Action::Remap | Action::Break) => "use more memory",
        Some(Action::Kill) => "signal another process",
        _ if [SYS_clone, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat].contains(&number) => "start a process",
        _ if (SYS_socket..=SYS_getsockopt).contains(&number) => "use a socket",
        _ => return format!("make system call {number}"),
    };
    deed.to_owned()
}
