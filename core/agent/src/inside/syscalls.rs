//! Answers the system calls that the seccomp filter traps, by the controller's table of rules.

use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::signals::{self, Context};
use crate::state::{private, rewinding, setup, update_result};
use crate::{call, files, mappings, memory, pages, sys};

pub struct Syscall {
    pub number: u64,
    pub arguments: [u64; 6],
}

impl Syscall {
    pub fn pass(&self) -> i64 {
        sys::call(self.number, self.arguments)
    }

    /// Passes a call that only throwing the process away takes back.
    pub fn pass_if_forked(&self) -> i64 {
        require_fork();
        self.pass()
    }

    /// Fails the call, and notes that whatever follows may be retake's doing.
    pub fn refuse(&self, error: i64) -> i64 {
        update_result(|result| {
            if result.refused == 0 {
                result.refused = self.number as u16 + 1;
            }
        });
        error
    }
}

pub fn require_fork() {
    if rewinding() {
        call::end(ending::NEEDS_FORK);
    }
}

pub fn handle(context: &mut Context) -> i64 {
    let arguments = [context.rdi, context.rsi, context.rdx, context.r10, context.r8, context.r9];
    let syscall = Syscall { number: context.rax, arguments };
    let Some(rule) = setup().rules.get(syscall.number as usize) else { return syscall.refuse(sys::EPERM) };
    if let Some(&output) = arguments.get(usize::from(rule.output)) {
        let size = arguments.get(usize::from(rule.output_size)).copied().unwrap_or(SyscallRule::STRUCT_BYTES);
        pages::open_for_kernel(output, size);
    }
    if !matches!(rule.action, Action::Exit | Action::Map | Action::Break)
        && files::would_notice_closing(&syscall, matches!(rule.action, Action::Open))
    {
        require_fork();
    }
    match rule.action {
        Action::Refuse => syscall.refuse(sys::EPERM),
        Action::Pass => syscall.pass(),
        Action::Skip => 0,
        Action::ForkOnly => syscall.pass_if_forked(),
        Action::UseDescriptor => files::use_descriptor(&syscall),
        Action::ReadVector => {
            for index in 0..arguments[2].min(1024) {
                let [base, length] = memory::read(arguments[1] + 16 * index);
                pages::open_for_kernel(base, length);
            }
            files::use_descriptor(&syscall)
        }
        Action::Open => files::open(&syscall),
        Action::Close => files::close(&syscall),
        Action::ReadPath => files::with_paths(&syscall, rule.paths, false),
        Action::ChangePath => files::with_paths(&syscall, rule.paths, true),
        Action::Ioctl => files::ioctl(&syscall),
        Action::Fcntl => files::fcntl(&syscall),
        Action::Map => mappings::map(&syscall),
        Action::Unmap => mappings::unmap(&syscall),
        Action::Remap => mappings::remap(&syscall),
        Action::Break => mappings::move_break(&syscall),
        Action::Protect => mappings::change_own(&syscall),
        Action::Advise => mappings::advise(&syscall),
        Action::SignalMask => change_mask(arguments, context),
        Action::SignalHandler if signals::is_own(arguments[0]) => {
            if arguments[2] != 0 {
                memory::write(arguments[2], [0u64; 4]);
            }
            0
        }
        Action::SignalHandler => change_action(syscall),
        // ASan asks before every function that does not return. The agent's stack is none of its business.
        Action::SignalStack if arguments[0] == 0 && arguments[1] != 0 => {
            const DISABLED: u64 = 2;
            memory::write(arguments[1], [0, DISABLED, 0]);
            0
        }
        Action::SignalStack => syscall.pass_if_forked(),
        Action::Limits if arguments[2] == 0 => syscall.pass(),
        Action::Limits => syscall.refuse(sys::EPERM),
        Action::Clone => {
            const THREAD: u64 = 0x10000;
            // After a fork, the filter lets new threads through. New processes are always refused.
            if arguments[0] & THREAD != 0 {
                require_fork();
            }
            syscall.refuse(sys::EPERM)
        }
        Action::Kill => kill(&syscall, context),
        Action::Exit if private().in_call.load(Relaxed) => call::retake_exit(arguments[0] as u8),
        Action::Exit => syscall.pass(),
    }
}

/// Returning from the handler installs the context's mask. The agent's signals stay open, or a trap would kill.
fn change_mask([how, new, old, ..]: [u64; 6], context: &mut Context) -> i64 {
    let before = context.mask;
    if new != 0 {
        let given: u64 = memory::read(new);
        let wanted = match how {
            0 => before | given,
            1 => before & !given,
            _ => given,
        };
        context.mask = wanted & !signals::own_mask();
        private().mask_changed.set(private().mask_changed.get() | (context.mask != before));
    }
    if old != 0 {
        memory::write(old, before);
    }
    0
}

/// The program's handlers must not block the agent's signals either.
fn change_action(mut syscall: Syscall) -> i64 {
    let mut action = [0u64; 4];
    if syscall.arguments[1] != 0 {
        action = memory::read(syscall.arguments[1]);
        action[3] &= !signals::own_mask();
        syscall.arguments[1] = sys::address_of(&action);
    }
    if rewinding() && syscall.arguments[1] != 0 {
        signals::save_action(syscall.arguments[0]);
    }
    pages::open_for_kernel(syscall.arguments[2], size_of_val(&action) as u64);
    let result = syscall.pass();
    core::hint::black_box(&action);
    result
}

fn kill(syscall: &Syscall, context: &mut Context) -> i64 {
    let signal = syscall.arguments[if syscall.number == sys::TGKILL { 2 } else { 1 }] & 0xff;
    if i64::from(syscall.arguments[0] as i32) != sys::call(sys::GETPID, []) {
        return syscall.refuse(sys::EPERM);
    }
    if signals::is_own(signal) {
        signals::crash(signal, 0, context);
    }
    syscall.pass_if_forked()
}
