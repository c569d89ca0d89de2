//! A tracee's registers, and their names in the other numberings.

use iced_x86::Register;
use retake_program::FrameRegisters;

/// As `fxsave` writes them.
pub type FloatRegisters = [u8; 512];

/// The general registers, as `ptrace` has them.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Registers(pub libc::user_regs_struct);

impl std::ops::Deref for Registers {
    type Target = libc::user_regs_struct;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl std::ops::DerefMut for Registers {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Registers {
    /// In DWARF's order.
    pub const NAMES: [&str; 17] = [
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
        "rip",
    ];

    /// DWARF's number for a general register or any part of one.
    pub fn number(register: Register) -> Option<usize> {
        register.is_gpr().then(|| {
            let number = register.full_register().number();
            [0, 2, 1, 3, 7, 6, 4, 5].get(number).copied().unwrap_or(number)
        })
    }

    /// In DWARF's order.
    pub fn general_mut(&mut self) -> [&mut u64; 17] {
        let libc::user_regs_struct {
            rax,
            rdx,
            rcx,
            rbx,
            rsi,
            rdi,
            rbp,
            rsp,
            r8,
            r9,
            r10,
            r11,
            r12,
            r13,
            r14,
            r15,
            rip,
            ..
        } = &mut self.0;
        [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip]
    }

    /// In DWARF's order.
    pub fn general(mut self) -> [u64; 17] {
        self.general_mut().map(|value| *value)
    }

    /// As those of an innermost frame.
    pub fn for_unwinding(self) -> FrameRegisters {
        self.general().map(Some)
    }

    /// What a register adds to an address; for a segment, its base.
    pub fn in_address(self, register: Register) -> Option<u64> {
        match register {
            Register::FS => Some(self.fs_base),
            Register::GS => Some(self.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ => Some(self.general()[Self::number(register)?] & (u64::MAX >> (64 - 8 * register.size()))),
        }
    }

    /// The six that the kernel reads.
    pub fn arguments_of_syscall(&self) -> [u64; 6] {
        [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9]
    }

    /// Sets the number and the arguments. Those that are not given are 0.
    pub fn set_syscall(&mut self, number: i64, given: &[u64]) {
        let libc::user_regs_struct { rax, rdi, rsi, rdx, r10, r8, r9, .. } = &mut self.0;
        *rax = number as u64;
        [rdi, rsi, rdx, r10, r8, r9]
            .into_iter()
            .zip(given.iter().chain(&[0; 6]))
            .for_each(|(slot, value)| *slot = *value);
    }
}
