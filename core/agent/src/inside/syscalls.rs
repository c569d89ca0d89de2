//! Answers the system calls that the seccomp filter traps, by the controller's table of rules.

use core::sync::atomic::Ordering::Relaxed;

use crate::files::{descriptors, paths, sockets};
use crate::protocol::*;
use crate::signals::{self, Context};
use crate::state::{private, rewinding, setup, update_result};
use crate::{call, handlers, mappings, memory, pages, sys};

/// Linux 5.1 went on counting from here.
const FIRST_RECENT_SYSCALL: u64 = 424;

pub struct Syscall {
    pub number: u64,
    pub arguments: [u64; 6],
}

impl Syscall {
    pub fn rule(&self) -> &'static SyscallRule {
        &setup().rules[self.number as usize % MAX_SYSCALLS]
    }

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
    let Some(rule) = setup().rules.get(syscall.number as usize) else { return sys::ENOSYS };
    let settled = |outcome: Result<i64, i64>| outcome.unwrap_or_else(|error| error);
    if let Some(&output) = arguments.get(usize::from(rule.output)) {
        let size = arguments.get(usize::from(rule.output_size)).copied().unwrap_or(SyscallRule::STRUCT_BYTES);
        pages::open_for_kernel(output, size);
    }
    // read, pread, readv, preadv and preadv2
    if matches!(syscall.number, 0 | 17 | 19 | 295 | 327) {
        descriptors::note_reading_of((arguments[0] as u32).into(), LookedUp::READ);
    }
    match rule.action {
        // Programs expect older kernels to lack the newer calls, so what follows from that is their own doing.
        Action::Unknown if syscall.number >= FIRST_RECENT_SYSCALL => sys::ENOSYS,
        Action::Unknown => syscall.refuse(sys::ENOSYS),
        Action::Refuse => syscall.refuse(sys::EPERM),
        Action::Pass => syscall.pass(),
        Action::Skip => 0,
        Action::ForkOnly => syscall.pass_if_forked(),
        Action::UseDescriptor => descriptors::pass(&syscall),
        Action::ReadVector => {
            for index in 0..arguments[2].min(1024) {
                let [base, length] = memory::read(arguments[1] + 16 * index);
                pages::open_for_kernel(base, length);
            }
            descriptors::pass(&syscall)
        }
        Action::MakeDescriptor => descriptors::make(&syscall),
        Action::MakePair => descriptors::make_pair(&syscall),
        Action::Duplicate => descriptors::duplicate(&syscall),
        Action::Close => descriptors::close_one(&syscall),
        Action::CloseRange => descriptors::close_range(&syscall),
        Action::Ioctl => descriptors::ioctl(&syscall),
        Action::Fcntl => descriptors::fcntl(&syscall),
        Action::Open => settled(paths::open(&syscall)),
        Action::ReadPath => settled(paths::read(&syscall)),
        Action::MakePath => settled(paths::make(&syscall)),
        Action::RemovePath => settled(paths::remove(&syscall)),
        Action::Rename => settled(paths::rename(&syscall)),
        Action::Link => settled(paths::link(&syscall)),
        Action::ChangePath => settled(paths::change(&syscall)),
        Action::ChangeOpenFile => settled(paths::change_open_file(&syscall)),
        Action::EnterFolder => settled(paths::enter_folder(&syscall)),
        Action::CurrentFolder => settled(paths::current_folder(&syscall)),
        Action::Socket => sockets::make(&syscall),
        Action::Connect => sockets::connect(&syscall),
        Action::Send => sockets::send(&syscall),
        Action::Receive => sockets::receive(&syscall),
        Action::Prctl => control_process(&syscall),
        Action::Map => mappings::map(&syscall),
        Action::Unmap => mappings::unmap(&syscall),
        Action::Remap => mappings::remap(&syscall),
        Action::Break => mappings::move_break(&syscall),
        Action::Protect => mappings::change_own(&syscall),
        Action::Advise => mappings::advise(&syscall),
        Action::SignalMask => change_mask(arguments, context),
        Action::SignalHandler if signals::is_own(arguments[0]) => handlers::change(arguments),
        Action::SignalHandler => change_action(syscall),
        // ASan asks before every function that does not return. The agent's stack is none of its business.
        Action::SignalStack if arguments[0] == 0 && arguments[1] != 0 => deny_signal_stack(arguments[1]),
        Action::SignalStack => syscall.pass_if_forked(),
        Action::Limits => limit(&syscall),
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

fn deny_signal_stack(old: u64) -> i64 {
    const DISABLED: u64 = 2;
    memory::write(old, [0, DISABLED, 0]);
    0
}

// A trap costs as much as a small call. So in a worker these take the place of the C library's busiest wrappers.

/// Where the stubs in front of those look.
#[unsafe(no_mangle)]
extern "C" fn retake_worker_switch() -> u64 {
    private().is_worker.as_ptr() as u64
}

#[unsafe(no_mangle)]
extern "C" fn retake_read(descriptor: u32, buffer: u64, length: u64) -> i64 {
    pages::open_for_kernel(buffer, length);
    descriptors::note_reading_of(descriptor.into(), LookedUp::READ);
    let result =
        descriptors::pass(&Syscall { number: sys::READ, arguments: [descriptor.into(), buffer, length, 0, 0, 0] });
    if result < 0 {
        memory::write(call::__errno_location(), -result as i32);
    }
    result.max(-1)
}

#[unsafe(no_mangle)]
extern "C" fn retake_sigaltstack(new: u64, old: u64) -> i64 {
    if new != 0 || old == 0 {
        require_fork();
    }
    deny_signal_stack(old)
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
        signals::raise(signal, context);
        return 0;
    }
    syscall.pass_if_forked()
}

/// `setrlimit` and `prlimit`.
fn limit(syscall: &Syscall) -> i64 {
    const FILE_SIZE: u64 = 1;
    const CORE_SIZE: u64 = 4;
    let (process, resource, new) = match (syscall.number, syscall.arguments) {
        (sys::SETRLIMIT, [resource, new, ..]) => (0, resource, new),
        (_, [process, resource, new, ..]) => (process, resource, new),
    };
    match resource {
        _ if new == 0 => syscall.pass(),
        _ if process != 0 => syscall.refuse(sys::EPERM),
        // These two limits are part of the confinement.
        CORE_SIZE => 0,
        FILE_SIZE if memory::read::<u64>(new) > MAX_FILE_BYTES => 0,
        _ => syscall.pass_if_forked(),
    }
}

fn control_process(syscall: &Syscall) -> i64 {
    const SET_NAME: u64 = 15;
    /// The signal at the parent's death, being dumpable, the name, seccomp, capabilities, timer slack, new privileges.
    const QUESTIONS: [u64; 7] = [2, 3, 16, 21, 23, 30, 39];
    match syscall.arguments[0] {
        SET_NAME => syscall.pass_if_forked(),
        option if QUESTIONS.contains(&option) => {
            pages::open_for_kernel(if matches!(option, 2 | 16) { syscall.arguments[1] } else { 0 }, 16);
            syscall.pass()
        }
        // No other setting changes what the call's own code does.
        _ => 0,
    }
}
