//! System calls, all made from one instruction that the seccomp filter lets through.

use core::arch::global_asm;

pub const READ: u64 = 0;
pub const OPEN: u64 = 2;
pub const CLOSE: u64 = 3;
pub const STAT: u64 = 4;
pub const LSTAT: u64 = 6;
pub const LSEEK: u64 = 8;
pub const MPROTECT: u64 = 10;
pub const MUNMAP: u64 = 11;
pub const BRK: u64 = 12;
pub const SIGACTION: u64 = 13;
pub const SIGPROCMASK: u64 = 14;
pub const PWRITE: u64 = 18;
pub const ACCESS: u64 = 21;
pub const MADVISE: u64 = 28;
pub const DUP: u64 = 32;
pub const PAUSE: u64 = 34;
pub const GETPID: u64 = 39;
pub const SENDFILE: u64 = 40;
pub const SOCKET: u64 = 41;
pub const CONNECT: u64 = 42;
pub const SENDTO: u64 = 44;
pub const CLONE: u64 = 56;
pub const WAIT4: u64 = 61;
pub const FCNTL: u64 = 72;
pub const TRUNCATE: u64 = 76;
pub const FTRUNCATE: u64 = 77;
pub const MKDIR: u64 = 83;
pub const RMDIR: u64 = 84;
pub const CREAT: u64 = 85;
pub const UNLINK: u64 = 87;
pub const SYMLINK: u64 = 88;
pub const READLINK: u64 = 89;
pub const FCHMOD: u64 = 91;
pub const SIGALTSTACK: u64 = 131;
pub const MKNOD: u64 = 133;
pub const PRCTL: u64 = 157;
pub const SETRLIMIT: u64 = 160;
pub const GETDENTS: u64 = 217;
pub const EXIT_GROUP: u64 = 231;
pub const TGKILL: u64 = 234;
pub const OPENAT: u64 = 257;
pub const MKNODAT: u64 = 259;
pub const UNLINKAT: u64 = 263;
pub const LINKAT: u64 = 265;
pub const READLINKAT: u64 = 267;
pub const UTIMENSAT: u64 = 280;
pub const DUP3: u64 = 292;

pub const EPERM: i64 = -1;
pub const ENOENT: i64 = -2;
pub const EINTR: i64 = -4;
pub const EBADF: i64 = -9;
pub const ENOMEM: i64 = -12;
pub const EACCES: i64 = -13;
pub const EFAULT: i64 = -14;
pub const EEXIST: i64 = -17;
pub const EXDEV: i64 = -18;
pub const ENOTDIR: i64 = -20;
pub const EISDIR: i64 = -21;
pub const EINVAL: i64 = -22;
pub const ENOTTY: i64 = -25;
pub const ENOSPC: i64 = -28;
pub const ERANGE: i64 = -34;
pub const ENAMETOOLONG: i64 = -36;
pub const ENOSYS: i64 = -38;
pub const ENOTEMPTY: i64 = -39;
pub const ELOOP: i64 = -40;

pub const PROT_READ: u64 = 1;
pub const PROT_WRITE: u64 = 2;

global_asm!(
    ".globl retake_syscall, retake_gate",
    ".hidden retake_syscall, retake_gate",
    "retake_syscall:",
    ".cfi_startproc",
    "mov rax, rdi",
    "mov rdi, [rsi]",
    "mov rdx, [rsi + 16]",
    "mov r10, [rsi + 24]",
    "mov r8, [rsi + 32]",
    "mov r9, [rsi + 40]",
    "mov rsi, [rsi + 8]",
    "syscall",
    "retake_gate:",
    "ret",
    ".cfi_endproc",
);

unsafe extern "C" {
    fn retake_syscall(number: u64, arguments: &[u64; 6]) -> i64;
}

/// Returns the kernel's result: a negative error number on failure.
pub fn call<const N: usize>(number: u64, given: [u64; N]) -> i64 {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    // SAFETY: the kernel checks addresses. Callers pass only their own buffers, or memory of the target, to which
    // the agent holds no references.
    unsafe { retake_syscall(number, &arguments) }
}

/// Tells a failure from a result.
pub fn checked(result: i64) -> Result<u64, i64> {
    u64::try_from(result).map_err(|_| result)
}

/// Like `call`, but starts again when one of the program's signals interrupts it.
pub fn call_whole<const N: usize>(number: u64, given: [u64; N]) -> i64 {
    loop {
        let result = call(number, given);
        if result != EINTR {
            return result;
        }
    }
}

pub fn exit(status: u64) -> ! {
    loop {
        call(EXIT_GROUP, [status]);
    }
}

/// Forks a child that sends no SIGCHLD, and that the program's own `wait` does not see.
pub fn fork() -> i64 {
    call(CLONE, [0])
}

pub fn die_with_parent() {
    const SET_DEATH_SIGNAL: u64 = 1;
    const KILL: u64 = 9;
    call(PRCTL, [SET_DEATH_SIGNAL, KILL]);
}

pub fn wait(child: i64) {
    const ALL_CHILDREN: u64 = 0x4000_0000;
    call_whole(WAIT4, [child as u64, 0, ALL_CHILDREN]);
}

pub fn address_of<T: ?Sized>(value: &T) -> u64 {
    (value as *const T).cast::<u8>() as u64
}

pub fn address_of_mut<T: ?Sized>(value: &mut T) -> u64 {
    (value as *mut T).cast::<u8>() as u64
}
