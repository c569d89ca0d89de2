//! The memory that each system call writes to, from the Linux man pages and the x86-64 layouts of its structs.

use libc::*;
use retake_process::remote::Memory;

/// Addresses, each with a length.
type Outputs = Vec<(u64, u64)>;

const SOCKET_ADDRESS_BYTES: u64 = size_of::<sockaddr_storage>() as u64;
/// The kernel's `struct sigaction` has a mask of one word.
const SIGNAL_ACTION_BYTES: u64 = 32;
const MOST_VECTORS: u64 = 1024;

fn one<T>(address: u64) -> (u64, u64) {
    (address, size_of::<T>() as u64)
}

/// The first `total` bytes of the buffers of an array of `iovec`.
fn vectors(memory: Memory, array: u64, count: u64, mut total: u64) -> Outputs {
    let buffers = (0..count.min(MOST_VECTORS)).map_while(|index| memory.value::<[u64; 2]>(array + 16 * index));
    let mut filled = |[base, length]: [u64; 2]| {
        let used = length.min(total);
        total -= used;
        (base, used)
    };
    buffers.map(&mut filled).collect()
}

/// A buffer, and the `socklen_t` in which the kernel says how much it had for it.
fn measured(memory: Memory, buffer: u64, length: u64, most: u64) -> Outputs {
    vec![(buffer, u64::from(memory.value::<u32>(length).unwrap_or(0)).min(most)), one::<socklen_t>(length)]
}

fn message(memory: Memory, header: u64, received: u64) -> Outputs {
    let [name, name_length, array, count, control, control_length] = memory.value(header).unwrap_or([0; 6]);
    let parts = [
        one::<msghdr>(header),
        (name, (name_length as u32).min(SOCKET_ADDRESS_BYTES as u32).into()),
        (control, control_length),
    ];
    parts.into_iter().chain(vectors(memory, array, count, received)).collect()
}

/// What a call writes whether it succeeds or not: mostly the time that is left.
#[expect(non_upper_case_globals, reason = "libc names the numbers so")]
fn always(number: i64, [_, second, third, fourth, fifth, _]: [u64; 6]) -> Outputs {
    match number {
        SYS_nanosleep => vec![one::<timespec>(second)],
        SYS_clock_nanosleep => vec![one::<timespec>(fourth)],
        SYS_ppoll => vec![one::<timespec>(third)],
        SYS_select | SYS_pselect6 => vec![one::<timespec>(fifth)],
        _ => Vec::new(),
    }
}

/// Whether [`outputs`] knows the call. For any other, the memory around its arguments has to be compared.
pub fn is_known(number: i64, arguments: [u64; 6], memory: Memory) -> bool {
    of_success(number, arguments, 0, memory).is_some()
}

/// What a call that has returned `result` has written. A null pointer among them stands for nothing.
pub fn outputs(number: i64, arguments: [u64; 6], result: i64, memory: Memory) -> Outputs {
    // These write to their arguments as they go, so they may have done so before they fail.
    let writes_early = [SYS_poll, SYS_ppoll, SYS_waitid].contains(&number) || result == -i64::from(EFAULT);
    let has_written = !(-4095..0).contains(&result) || writes_early;
    let own = of_success(number, arguments, result.max(0) as u64, memory).filter(|_| has_written);
    own.into_iter()
        .flatten()
        .chain(always(number, arguments))
        .filter(|&(address, length)| address != 0 && length != 0)
        .collect()
}

#[expect(non_upper_case_globals, reason = "libc names the numbers so")]
fn of_success(number: i64, arguments: [u64; 6], result: u64, memory: Memory) -> Option<Outputs> {
    let [first, second, third, fourth, fifth, sixth] = arguments;
    let times = |count: u64, size: usize| count.saturating_mul(size as u64);
    Some(match number {
        SYS_read | SYS_pread64 | SYS_getdents | SYS_getdents64 | SYS_readlink => vec![(second, result)],
        SYS_readlinkat => vec![(third, result)],
        SYS_getcwd | SYS_getrandom => vec![(first, result)],
        SYS_sched_getaffinity => vec![(third, result)],
        SYS_getxattr | SYS_lgetxattr | SYS_fgetxattr => vec![(third, result.min(fourth))],
        SYS_listxattr | SYS_llistxattr | SYS_flistxattr => vec![(second, result.min(third))],
        SYS_readv | SYS_preadv | SYS_preadv2 => vectors(memory, second, third, result),
        SYS_process_vm_readv => vectors(memory, second, third, result),
        SYS_recvfrom => {
            [vec![(second, result.min(third))], measured(memory, fifth, sixth, SOCKET_ADDRESS_BYTES)].concat()
        }
        SYS_recvmsg => message(memory, second, result),
        SYS_recvmmsg | SYS_sendmmsg => {
            let each = (0..result).map(|index| second + times(index, size_of::<mmsghdr>())).flat_map(|header| {
                let length = header + size_of::<msghdr>() as u64;
                let received = memory.value::<u32>(length).unwrap_or(0).into();
                let own = if number == SYS_recvmmsg { message(memory, header, received) } else { Vec::new() };
                own.into_iter().chain([one::<u32>(length)])
            });
            each.chain((number == SYS_recvmmsg).then_some(one::<timespec>(fifth))).collect()
        }
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => {
            measured(memory, second, third, SOCKET_ADDRESS_BYTES)
        }
        SYS_getsockopt => measured(memory, fourth, fifth, u64::MAX),
        SYS_stat | SYS_fstat | SYS_lstat => vec![one::<stat>(second)],
        SYS_newfstatat => vec![one::<stat>(third)],
        SYS_statx => vec![one::<statx>(fifth)],
        SYS_statfs | SYS_fstatfs => vec![one::<statfs>(second)],
        SYS_pipe | SYS_pipe2 => vec![one::<[c_int; 2]>(first)],
        SYS_socketpair => vec![one::<[c_int; 2]>(fourth)],
        SYS_poll | SYS_ppoll => vec![(first, times(second & 0xffff_ffff, size_of::<pollfd>()))],
        SYS_select | SYS_pselect6 => {
            [second, third, fourth].map(|set| (set, (first & 0xffff_ffff).div_ceil(64) * 8)).into()
        }
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => vec![(second, times(result, size_of::<epoll_event>()))],
        SYS_wait4 => vec![one::<c_int>(second), one::<rusage>(fourth)],
        SYS_waitid => vec![one::<siginfo_t>(third), one::<rusage>(fifth)],
        SYS_rt_sigaction => vec![(third, SIGNAL_ACTION_BYTES)],
        SYS_rt_sigprocmask => vec![one::<u64>(third)],
        SYS_rt_sigpending => vec![one::<u64>(first)],
        SYS_rt_sigtimedwait => vec![one::<siginfo_t>(second)],
        SYS_sigaltstack => vec![one::<stack_t>(second)],
        SYS_clock_gettime | SYS_clock_getres => vec![one::<timespec>(second)],
        SYS_gettimeofday => vec![one::<timeval>(first), one::<[c_int; 2]>(second)],
        SYS_time => vec![one::<time_t>(first)],
        SYS_times => vec![one::<tms>(first)],
        SYS_getitimer | SYS_timer_gettime | SYS_timerfd_gettime => vec![one::<itimerspec>(second)],
        SYS_setitimer => vec![one::<itimerval>(third)],
        SYS_timer_settime | SYS_timerfd_settime => vec![one::<itimerspec>(fourth)],
        SYS_timer_create => vec![one::<c_int>(third)],
        SYS_getrusage => vec![one::<rusage>(second)],
        SYS_getrlimit => vec![one::<rlimit>(second)],
        SYS_prlimit64 => vec![one::<rlimit>(fourth)],
        SYS_uname => vec![one::<utsname>(first)],
        SYS_sysinfo => vec![one::<sysinfo>(first)],
        SYS_getgroups => vec![(second, times(result.min(first), size_of::<gid_t>()))],
        SYS_mincore => vec![(third, second.div_ceil(4096))],
        SYS_msgrcv => vec![(second, 8 + result)],
        SYS_mq_timedreceive => vec![(second, result), one::<c_uint>(fourth)],
        SYS_sendfile => vec![one::<off_t>(third)],
        SYS_fcntl if [F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_SETLK, F_SETLKW].contains(&(second as c_int)) => Vec::new(),
        SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_sendto | SYS_sendmsg | SYS_open | SYS_openat
        | SYS_close | SYS_lseek | SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_unlink | SYS_unlinkat
        | SYS_rename | SYS_mkdir | SYS_rmdir | SYS_chdir | SYS_dup | SYS_dup2 | SYS_dup3 | SYS_fsync
        | SYS_fdatasync | SYS_ftruncate | SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise | SYS_brk
        | SYS_futex | SYS_sched_yield | SYS_getpid | SYS_gettid | SYS_kill | SYS_tgkill | SYS_rt_sigreturn
        | SYS_rt_sigsuspend | SYS_pause | SYS_nanosleep | SYS_clock_nanosleep | SYS_set_robust_list
        | SYS_set_tid_address | SYS_connect | SYS_epoll_ctl | SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork
        | SYS_execve => Vec::new(),
        _ => return None,
    })
}
