//! What becomes of each system call of an edited call. To the call, whatever is not listed does not exist.

use libc::*;
use retake_agent::protocol::Action::{self, *};
use retake_agent::protocol::{MAX_SYSCALLS, SyscallRule};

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
    SYS_mlockall,
    SYS_munlockall,
    SYS_syncfs,
    SYS_sync_file_range,
    SYS_readahead,
    SYS_sched_setaffinity,
];

/// They change the process, or files that are private to it, and nothing else.
const FORK_ONLY: &[c_long] = &[
    SYS_epoll_ctl,
    SYS_epoll_pwait2,
    SYS_recvmsg,
    SYS_recvmmsg,
    SYS_getsockopt,
    SYS_getsockname,
    SYS_getpeername,
    SYS_splice,
    SYS_tee,
    SYS_timerfd_gettime,
    SYS_timer_create,
    SYS_timer_settime,
    SYS_timer_gettime,
    SYS_timer_delete,
    SYS_signalfd4,
    SYS_rt_sigsuspend,
    SYS_waitid,
    SYS_fgetxattr,
    SYS_flistxattr,
    SYS_epoll_wait,
    SYS_epoll_pwait,
    SYS_poll,
    SYS_ppoll,
    SYS_select,
    SYS_pselect6,
    SYS_fchdir,
    SYS_umask,
    SYS_alarm,
    SYS_setitimer,
    SYS_getitimer,
    SYS_timerfd_settime,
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

/// They reach outside the process, and a program may be denied them anywhere.
const REFUSED: &[c_long] = &[
    SYS_fork,
    SYS_vfork,
    SYS_execve,
    SYS_execveat,
    SYS_bind,
    SYS_listen,
    SYS_accept,
    SYS_accept4,
    SYS_sendmmsg,
    SYS_ptrace,
    SYS_setuid,
    SYS_setgid,
    SYS_setreuid,
    SYS_setregid,
    SYS_setresuid,
    SYS_setresgid,
    SYS_setgroups,
    SYS_setsid,
    SYS_setpgid,
    SYS_setpriority,
    SYS_chroot,
    SYS_mount,
    SYS_umount2,
    SYS_unshare,
    SYS_rt_sigqueueinfo,
    SYS_pidfd_send_signal,
    SYS_process_vm_writev,
    SYS_settimeofday,
    SYS_clock_settime,
];

/// libc has no name for it yet on every target.
const SYS_FCHMODAT2: c_long = 452;

/// A rule, built up in the words of the table below.
#[derive(Clone, Copy)]
struct Rule(SyscallRule);

const fn is(action: Action) -> Rule {
    Rule(SyscallRule {
        action,
        paths: [NONE; 2],
        takes_folders: 0,
        follows_link: 1,
        flags: NONE,
        output: NONE,
        output_size: NONE,
    })
}

impl Rule {
    /// The kernel writes a struct to where this argument points.
    const fn fills(self, output: u8) -> Self {
        Self(SyscallRule { output, ..self.0 })
    }

    /// The kernel writes to this argument, as much as the next one says.
    const fn fills_sized(self, output: u8) -> Self {
        Self(SyscallRule { output, output_size: output + 1, ..self.0 })
    }

    const fn path(self, argument: u8) -> Self {
        let [first, _] = self.0.paths;
        Self(SyscallRule { paths: if first == NONE { [argument, NONE] } else { [first, argument] }, ..self.0 })
    }

    /// A path that follows a folder's descriptor.
    const fn path_at(self, argument: u8) -> Self {
        Self(SyscallRule { takes_folders: 1, ..self.path(argument).0 })
    }

    const fn flags(self, flags: u8) -> Self {
        Self(SyscallRule { flags, ..self.0 })
    }

    const fn of_link(self) -> Self {
        Self(SyscallRule { follows_link: 0, ..self.0 })
    }
}

const DETAILED: &[(c_long, Rule)] = &[
    (SYS_fstat, is(Pass).fills(1)),
    (SYS_fstatfs, is(Pass).fills(1)),
    (SYS_clock_gettime, is(Pass).fills(1)),
    (SYS_clock_getres, is(Pass).fills(1)),
    (SYS_getrusage, is(Pass).fills(1)),
    (SYS_getrlimit, is(Pass).fills(1)),
    (SYS_uname, is(Pass).fills(0)),
    (SYS_sysinfo, is(Pass).fills(0)),
    (SYS_times, is(Pass).fills(0)),
    (SYS_time, is(Pass).fills(0)),
    (SYS_gettimeofday, is(Pass).fills(0)),
    (SYS_pread64, is(Pass).fills_sized(1)),
    (SYS_getrandom, is(Pass).fills_sized(0)),
    (SYS_read, is(UseDescriptor).fills_sized(1)),
    (SYS_getdents64, is(UseDescriptor).fills_sized(1)),
    (SYS_lseek, is(UseDescriptor)),
    (SYS_write, is(UseDescriptor)),
    (SYS_writev, is(UseDescriptor)),
    (SYS_pwrite64, is(UseDescriptor)),
    (SYS_pwritev, is(UseDescriptor)),
    (SYS_pwritev2, is(UseDescriptor)),
    (SYS_ftruncate, is(UseDescriptor)),
    (SYS_fallocate, is(UseDescriptor)),
    (SYS_shutdown, is(UseDescriptor)),
    (SYS_setsockopt, is(UseDescriptor)),
    (SYS_readv, is(ReadVector)),
    (SYS_preadv, is(ReadVector)),
    (SYS_preadv2, is(ReadVector)),
    (SYS_eventfd2, is(MakeDescriptor)),
    (SYS_memfd_create, is(MakeDescriptor)),
    (SYS_epoll_create, is(MakeDescriptor)),
    (SYS_epoll_create1, is(MakeDescriptor)),
    (SYS_timerfd_create, is(MakeDescriptor)),
    (SYS_pipe, is(MakePair).fills(0)),
    (SYS_pipe2, is(MakePair).fills(0)),
    (SYS_socketpair, is(MakePair).fills(3)),
    (SYS_dup, is(Duplicate)),
    (SYS_dup2, is(Duplicate)),
    (SYS_dup3, is(Duplicate)),
    (SYS_open, is(Open).path(0)),
    (SYS_creat, is(Open).path(0)),
    (SYS_openat, is(Open).path_at(1)),
    (SYS_close, is(Close)),
    (SYS_close_range, is(CloseRange)),
    (SYS_stat, is(ReadPath).path(0).fills(1)),
    (SYS_statfs, is(ReadPath).path(0).fills(1)),
    (SYS_lstat, is(ReadPath).path(0).of_link().fills(1)),
    (SYS_newfstatat, is(ReadPath).path_at(1).flags(3).fills(2)),
    (SYS_statx, is(ReadPath).path_at(1).flags(2).fills(4)),
    (SYS_access, is(ReadPath).path(0)),
    (SYS_faccessat, is(ReadPath).path_at(1)),
    (SYS_faccessat2, is(ReadPath).path_at(1).flags(3)),
    (SYS_readlink, is(ReadPath).path(0).of_link().fills_sized(1)),
    (SYS_llistxattr, is(ReadPath).path(0).of_link().fills_sized(1)),
    (SYS_readlinkat, is(ReadPath).path_at(1).of_link().fills_sized(2)),
    (SYS_getxattr, is(ReadPath).path(0).fills_sized(2)),
    (SYS_lgetxattr, is(ReadPath).path(0).of_link().fills_sized(2)),
    (SYS_listxattr, is(ReadPath).path(0).fills_sized(1)),
    (SYS_mkdir, is(MakePath).path(0)),
    (SYS_mknod, is(MakePath).path(0)),
    (SYS_mkdirat, is(MakePath).path_at(1)),
    (SYS_mknodat, is(MakePath).path_at(1)),
    (SYS_symlink, is(MakePath).path(1)),
    (SYS_symlinkat, is(MakePath).path_at(2)),
    (SYS_unlink, is(RemovePath).path(0)),
    (SYS_rmdir, is(RemovePath).path(0)),
    (SYS_unlinkat, is(RemovePath).path_at(1).flags(2)),
    (SYS_rename, is(Rename).path(0).path(1)),
    (SYS_renameat, is(Rename).path_at(1).path_at(3)),
    (SYS_renameat2, is(Rename).path_at(1).path_at(3).flags(4)),
    (SYS_link, is(Link).path(0).path(1)),
    (SYS_linkat, is(Link).path_at(1).path_at(3).flags(4)),
    (SYS_truncate, is(ChangePath).path(0)),
    (SYS_chmod, is(ChangePath).path(0)),
    (SYS_chown, is(ChangePath).path(0)),
    (SYS_utime, is(ChangePath).path(0)),
    (SYS_utimes, is(ChangePath).path(0)),
    (SYS_setxattr, is(ChangePath).path(0)),
    (SYS_removexattr, is(ChangePath).path(0)),
    (SYS_lchown, is(ChangePath).path(0).of_link()),
    (SYS_fchmodat, is(ChangePath).path_at(1)),
    (SYS_FCHMODAT2, is(ChangePath).path_at(1).flags(3)),
    (SYS_utimensat, is(ChangePath).path_at(1).flags(3)),
    (SYS_fchownat, is(ChangePath).path_at(1).flags(4)),
    (SYS_fchmod, is(ChangeOpenFile)),
    (SYS_fchown, is(ChangeOpenFile)),
    (SYS_fsetxattr, is(ChangeOpenFile)),
    (SYS_fremovexattr, is(ChangeOpenFile)),
    (SYS_chdir, is(EnterFolder).path(0)),
    (SYS_getcwd, is(CurrentFolder).fills_sized(0)),
    (SYS_socket, is(Socket)),
    (SYS_connect, is(Connect)),
    (SYS_sendto, is(Send)),
    (SYS_sendmsg, is(Send)),
    (SYS_recvfrom, is(Receive).fills_sized(1)),
    (SYS_prctl, is(Prctl)),
    (SYS_ioctl, is(Ioctl)),
    (SYS_fcntl, is(Fcntl)),
    (SYS_mmap, is(Map)),
    (SYS_munmap, is(Unmap)),
    (SYS_mremap, is(Remap)),
    (SYS_brk, is(Break)),
    (SYS_mprotect, is(Protect)),
    (SYS_madvise, is(Advise)),
    (SYS_rt_sigprocmask, is(SignalMask)),
    (SYS_rt_sigaction, is(SignalHandler)),
    (SYS_sigaltstack, is(SignalStack)),
    (SYS_prlimit64, is(Limits).fills(3)),
    (SYS_setrlimit, is(Limits)),
    (SYS_kill, is(Kill)),
    (SYS_tkill, is(Kill)),
    (SYS_tgkill, is(Kill)),
    (SYS_exit_group, is(Exit)),
    (SYS_clone, is(Clone)),
    (SYS_sched_getaffinity, Rule(SyscallRule { output_size: 1, ..is(Pass).fills(2).0 })),
];

/// The rule for each number.
pub fn table() -> [SyscallRule; MAX_SYSCALLS] {
    let mut table = [is(Unknown).0; MAX_SYSCALLS];
    for (numbers, action) in [(HARMLESS, Pass), (SKIPPED, Skip), (FORK_ONLY, ForkOnly), (REFUSED, Refuse)] {
        numbers.iter().for_each(|&number| table[number as usize] = is(action).0);
    }
    DETAILED.iter().for_each(|&(number, Rule(rule))| table[number as usize] = rule);
    table
}

/// What a call was kept from doing, to complete "it was not allowed to …".
pub fn describe(number: c_long) -> String {
    let deed = match table().get(number as usize).map(|rule| rule.action) {
        Some(Open) => "open a device, a named pipe or a very large file",
        Some(Rename | Link | MakePath | RemovePath | ChangePath | ChangeOpenFile) => {
            "change a file of which it can have no copy"
        }
        Some(Map | Remap | Break) => "use more memory",
        Some(Kill) => "signal another process",
        _ if [SYS_clone, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat].contains(&number) => "start a process",
        _ if (SYS_socket..=SYS_getsockopt).contains(&number) => "use a socket",
        _ => return format!("make system call {number}"),
    };
    deed.to_owned()
}
