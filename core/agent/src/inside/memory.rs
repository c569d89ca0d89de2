//! Access to the target's memory, and the routines that compiled Rust expects from libc.
//!
//! These take any address and are not `unsafe fn`s, because no caller could do anything about the precondition: the
//! addresses come from the target, which is C and may already have overwritten whatever it likes, the agent included.
//! Memory safety is therefore kept one level up. A bad address faults, which the signal handler reports as the end of
//! the call; the process is a throwaway copy; and the controller trusts nothing that it reads from there.

use core::arch::{asm, global_asm};

// Short copies avoid `rep movsb`, whose start-up costs more than they do.
global_asm!(
    ".globl memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".hidden memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    "memcpy:",
    ".cfi_startproc",
    "mov rax, rdi",
    "cmp rdx, 512",
    "ja 5f",
    "cmp rdx, 16",
    "jb 3f",
    "2: movups xmm0, [rsi + rdx - 16]",
    "movups [rdi + rdx - 16], xmm0",
    "sub rdx, 16",
    "cmp rdx, 16",
    "ja 2b",
    "movups xmm0, [rsi]",
    "movups [rdi], xmm0",
    "ret",
    "3: cmp rdx, 8",
    "jb 4f",
    "mov rcx, [rsi]",
    "mov [rdi], rcx",
    "mov rcx, [rsi + rdx - 8]",
    "mov [rdi + rdx - 8], rcx",
    "ret",
    "4: sub rdx, 1",
    "jb 6f",
    "mov cl, [rsi + rdx]",
    "mov [rdi + rdx], cl",
    "jmp 4b",
    "5: mov rcx, rdx",
    "rep movsb",
    "6: ret",
    "memmove:",
    "mov rax, rdi",
    "cmp rdi, rsi",
    "ja 4b",
    "jmp 5b",
    "memset:",
    "mov r8, rdi",
    "mov eax, esi",
    "mov rcx, rdx",
    "cmp rdx, 16",
    "jb 22f",
    "cmp rdx, 512",
    "ja 25f",
    "movzx eax, al",
    "imul eax, eax, 0x01010101",
    "movd xmm0, eax",
    "pshufd xmm0, xmm0, 0",
    "24: movups [rdi + rcx - 16], xmm0",
    "sub rcx, 16",
    "cmp rcx, 16",
    "ja 24b",
    "movups [rdi], xmm0",
    "jmp 23f",
    "25: rep stosb",
    "22: sub rcx, 1",
    "jb 23f",
    "mov [rdi + rcx], al",
    "jmp 22b",
    "23: mov rax, r8",
    "ret",
    "memcmp:",
    "bcmp:",
    "xor eax, eax",
    "xor r8d, r8d",
    "7: cmp r8, rdx",
    "je 8f",
    "movzx eax, byte ptr [rdi + r8]",
    "movzx ecx, byte ptr [rsi + r8]",
    "inc r8",
    "sub eax, ecx",
    "jz 7b",
    "8: ret",
    "strlen:",
    "mov rax, -1",
    "9: inc rax",
    "cmp byte ptr [rdi + rax], 0",
    "jne 9b",
    // The precompiled core library names a personality routine, which nothing calls when panics abort.
    "rust_eh_personality:",
    "ret",
    ".cfi_endproc",
);

/// Stops the compiler from keeping the agent's state in registers across an access whose fault handler changes it.
fn barrier() {
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
}

pub fn read<T: Copy>(address: u64) -> T {
    // SAFETY: `T` is plain data wherever this is called, and a bad address ends the call.
    unsafe { (address as *const T).read_unaligned() }
}

pub fn write<T: Copy>(address: u64, value: T) {
    // SAFETY: the agent holds no references to the target's memory, and a bad address ends the call.
    unsafe { (address as *mut T).write_unaligned(value) };
    barrier();
}

pub fn copy(to: u64, from: u64, length: u64) {
    // SAFETY: as for `write`; callers copy between different blocks.
    unsafe { core::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, length as usize) };
    barrier();
}

pub fn fill(to: u64, byte: u8, length: u64) {
    // SAFETY: as for `write`.
    unsafe { core::ptr::write_bytes(to as *mut u8, byte, length as usize) };
    barrier();
}

/// Writes a byte without changing it.
pub fn touch(address: u64) {
    // SAFETY: the value stays as it is.
    unsafe { asm!("or byte ptr [{}], 0", in(reg) address, options(nostack)) };
}

/// The bytes at `address` up to a NUL, but no more than `limit`.
pub fn string(address: u64, limit: usize) -> &'static [u8] {
    let length = (0..limit).find(|&index| read::<u8>(address + index as u64) == 0).unwrap_or(limit);
    bytes(address, length)
}

pub fn bytes(address: u64, length: usize) -> &'static [u8] {
    if length == 0 {
        return &[];
    }
    // SAFETY: callers drop the slice before the target runs again.
    unsafe { core::slice::from_raw_parts(address as *const u8, length) }
}
