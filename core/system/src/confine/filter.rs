//! The seccomp filter: it lets through the agent's own system calls and those that need no care, and traps the rest.
//!
//! It is written by hand because it tests the calling instruction's address, which the seccomp crates do not offer.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use retake_agent::protocol::{Action, SyscallRule};
use zerocopy::IntoBytes;

use super::rules;
use crate::Result;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link};

/// From the strictest to the most open.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Profile {
    /// Added in a worker, which must see everything that it has to undo.
    Rewound,
    /// For a process that makes one call and then ends.
    Forked,
    /// Beneath another tool, where each trap would stop a debugger.
    Watched,
}

// Offsets in the kernel's `seccomp_data`.
pub(super) const NUMBER: u32 = 0;
pub(super) const ARCHITECTURE: u32 = 4;
const ADDRESS: u32 = 8;
const ARGUMENTS: u32 = 16;
pub(super) const X86_64: u32 = 0xc000_003e;

pub(super) fn argument(index: u32) -> u32 {
    ARGUMENTS + 8 * index
}

/// One condition on a word of `seccomp_data`.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Is(u32, u32),
    IsNot(u32, u32),
    HasAny(u32, u32),
    HasNone(u32, u32),
}

#[derive(Default)]
pub(super) struct Filter(pub Vec<sock_filter>);

impl Filter {
    /// Returns `verdict` if all tests hold.
    pub(super) fn rule(&mut self, tests: &[Test], verdict: u32) {
        for (index, test) in tests.iter().enumerate() {
            let to_next_rule = (2 * (tests.len() - index) - 1) as u8;
            let (offset, k, jump, jt, jf) = match *test {
                Test::Is(offset, value) => (offset, value, BPF_JEQ, 0, to_next_rule),
                Test::IsNot(offset, value) => (offset, value, BPF_JEQ, to_next_rule, 0),
                Test::HasAny(offset, bits) => (offset, bits, BPF_JSET, 0, to_next_rule),
                Test::HasNone(offset, bits) => (offset, bits, BPF_JSET, to_next_rule, 0),
            };
            self.0.push(sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset });
            self.0.push(sock_filter { code: (BPF_JMP | jump | BPF_K) as u16, jt, jf, k });
        }
        self.0.push(sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: verdict });
    }

    pub(super) fn allow(&mut self, number: c_long, condition: Option<Test>) {
        let tests: Vec<_> = [Test::Is(NUMBER, number as u32)].into_iter().chain(condition).collect();
        self.rule(&tests, libc::SECCOMP_RET_ALLOW);
    }
}

/// The strictest profile under which the kernel may carry out the call directly.
fn needs(rule: &SyscallRule) -> Option<Profile> {
    use Action::*;
    match rule.action {
        Pass if rule.output == SyscallRule::NONE => Some(Profile::Rewound),
        Pass | ForkOnly | UseDescriptor | ReadVector | MakeDescriptor | MakePair | Receive | SignalStack => {
            Some(Profile::Forked)
        }
        ReadPath | CurrentFolder | Close | Duplicate | Map | Unmap | Remap | Break | Protect | Advise | SignalMask
        | SignalHandler | Exit => Some(Profile::Watched),
        _ => None,
    }
}

/// Adds a seccomp filter to a parked process.
pub fn install(link: &Link, space: &AddressSpace, profile: Profile) -> Result<()> {
    let gate = space.agent_symbol("retake_gate")?;

    let not_there = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let mut filter = Filter::default();
    filter.rule(&[Test::IsNot(ARCHITECTURE, X86_64)], not_there);
    filter.rule(&[Test::Is(ADDRESS, gate as u32), Test::Is(ADDRESS + 4, (gate >> 32) as u32)], libc::SECCOMP_RET_ALLOW);
    // Its flags are in memory, out of the filter's sight. glibc falls back to `clone`.
    filter.rule(&[Test::Is(NUMBER, libc::SYS_clone3 as u32)], not_there);
    for descriptor in [1, 2] {
        filter.allow(libc::SYS_write, Some(Test::Is(argument(0), descriptor)));
    }
    for (number, rule) in (0..).zip(&rules::table()) {
        if needs(rule).is_some_and(|needed| profile >= needed) {
            filter.allow(number, None);
        }
    }
    if profile >= Profile::Forked {
        filter.allow(libc::SYS_clone, Some(Test::HasAny(argument(0), libc::CLONE_THREAD as u32)));
    }
    if profile == Profile::Watched {
        let writing = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u32;
        filter.allow(libc::SYS_open, Some(Test::HasNone(argument(1), writing)));
        filter.allow(libc::SYS_openat, Some(Test::HasNone(argument(2), writing)));
        filter.allow(libc::SYS_tgkill, Some(Test::Is(argument(0), link.pid.as_raw() as u32)));
        filter.allow(libc::SYS_ioctl, Some(Test::Is(argument(1), libc::TCGETS as u32)));
    }
    filter.rule(&[], libc::SECCOMP_RET_TRAP);

    // A `sock_fprog` is a count and a pointer, and the instructions follow it here.
    let program = setup_field!(scratch);
    let word = |step: &sock_filter| {
        u64::from(step.code) | u64::from(step.jt) << 16 | u64::from(step.jf) << 24 | u64::from(step.k) << 32
    };
    link.write_list(program + 8, &filter.0.iter().map(word).collect::<Vec<_>>())?;
    link.write(program, [filter.0.len() as u64, program + 16].as_bytes())?;
    // Without this flag, older kernels switch on a slow guard against speculation.
    let arguments = [libc::SECCOMP_SET_MODE_FILTER.into(), libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, program];
    link.syscall("install the seccomp filter", libc::SYS_seccomp, &arguments).map(drop)
}
