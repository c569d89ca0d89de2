//! Notes which lines a real run reaches, in every process that it starts. It changes nothing that the run can see, so
//! it works from outside, with one breakpoint on each line.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use retake_process::launch::{Group, Launch};
use retake_process::remote::{AddressSpace, Loaded, Memory, Modules, Status, Until, memory_file, resume, wait_for};
use retake_process::{Error, Result};
use retake_program::FileAddr;
use retake_program::Module;

const INT3: u8 = 0xcc;
/// The loader calls this empty function whenever libraries come or go.
const LOADER_SIGNAL: &str = "_dl_debug_state";

/// The user's modules that a run has loaded, by their paths, each with the addresses of the lines that it has reached.
pub type ReachedLines = HashMap<PathBuf, (Rc<Module>, HashSet<FileAddr>)>;

struct Watcher<'a> {
    modules: &'a Modules,
    reached: ReachedLines,
    /// For each thread, what its process has mapped, as last read.
    spaces: HashMap<Pid, Rc<AddressSpace>>,
    /// Threads whose first stop, which is the tracer's doing, has been seen.
    known: HashSet<Pid>,
}

/// Runs the command for real, until it ends or `go_on` says no.
pub fn reached_lines(
    launch: &Launch,
    stdin: &[u8],
    modules: &Modules,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<ReachedLines> {
    let group = Group::new()?;
    let mut command = launch.plain_command(&group)?;
    command
        .stdin(memory_file("retake-stdin", stdin)?)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(group.id().as_raw());
    // SAFETY: the closure only makes a system call.
    let child = unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) }.spawn();
    let first = Pid::from_raw(
        child.map_err(|cause| Error::CannotStart { program: command.get_program().into(), cause })?.id() as i32,
    );
    waitpid(first, None)?;
    let following = Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC;
    ptrace::setoptions(first, following | Options::PTRACE_O_EXITKILL).map_err(Error::CannotTrace)?;
    let mut watcher =
        Watcher { modules, reached: HashMap::new(), spaces: HashMap::new(), known: HashSet::from([first]) };
    watcher.plant(first)?;
    ptrace::cont(first, None)?;

    let mut idle_turns = 0;
    while watcher.known.contains(&first) && go_on() {
        match wait_for(None, false) {
            // Breakpoints come in bursts, so sleeping at once would cost more than the run itself.
            Ok(None) if idle_turns < 2000 => idle_turns += 1,
            Ok(None) => std::thread::sleep(Duration::from_micros(300)),
            Ok(Some((pid, status))) => {
                idle_turns = 0;
                // A process may be killed at any moment.
                _ = watcher.serve(pid, status);
            }
            Err(_) => break,
        }
    }
    watcher.known.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
    Ok(watcher.reached)
}

fn open_memory(pid: Pid) -> Result<File> {
    Ok(File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?)
}

impl Watcher<'_> {
    fn serve(&mut self, pid: Pid, status: Status) -> Result<()> {
        let signal = match status {
            Status::Event(libc::PTRACE_EVENT_EXEC) => {
                self.spaces.remove(&pid);
                _ = self.plant(pid);
                0
            }
            Status::Event(_) | Status::Syscall => 0,
            Status::Signal(libc::SIGSTOP) if self.known.insert(pid) => 0,
            Status::Signal(libc::SIGTRAP) if self.pass_breakpoint(pid).unwrap_or(false) => 0,
            Status::Signal(number) => number,
            Status::Exited(_) | Status::Killed(_) => {
                self.known.remove(&pid);
                self.spaces.remove(&pid);
                return Ok(());
            }
        };
        resume(pid, Until::Signal, signal)
    }

    fn read_space(&mut self, pid: Pid) -> Result<Rc<AddressSpace>> {
        let space = Rc::new(AddressSpace::read(pid, self.modules)?);
        self.spaces.insert(pid, space.clone());
        Ok(space)
    }

    /// Puts a breakpoint on each line that no process has reached yet, in the modules that are new.
    fn plant(&mut self, pid: Pid) -> Result<()> {
        let before = self.spaces.get(&pid).cloned();
        let is_new = |loaded: &&Loaded| {
            before.iter().flat_map(|space| &space.modules).all(|old| old.addresses != loaded.addresses)
        };
        let (space, memory) = (self.read_space(pid)?, open_memory(pid)?);
        if let Some(address) = space.symbols(LOADER_SIGNAL).next() {
            memory.write_all_at(&[INT3], address)?;
        }
        for loaded in space.modules.iter().filter(|loaded| loaded.is_users()).filter(is_new) {
            let (_, reached) =
                self.reached.entry(loaded.module.path.clone()).or_insert((loaded.module.clone(), HashSet::new()));
            let lines: Vec<_> = loaded
                .module
                .line_starts()
                .into_iter()
                .filter(|line| !reached.contains(line))
                .map(|line| loaded.placed(line))
                .collect();
            let Some((&start, &last)) = lines.first().zip(lines.last()) else { continue };
            let mut code = vec![0; (last + 1 - start) as usize];
            memory.read_exact_at(&mut code, start)?;
            lines.iter().for_each(|&line| code[(line - start) as usize] = INT3);
            memory.write_all_at(&code, start)?;
        }
        Ok(())
    }

    /// Returns false if the trap is the program's own.
    fn pass_breakpoint(&mut self, pid: Pid) -> Result<bool> {
        let mut registers = ptrace::getregs(pid)?;
        let address = registers.rip - 1;
        let known = self.spaces.get(&pid).filter(|space| space.module_at(address).is_some()).cloned();
        let space = known.map_or_else(|| self.read_space(pid), Ok)?;
        let Some(loaded) = space
            .module_at(address)
            .filter(|_| ptrace::getsiginfo(pid).is_ok_and(|info| info.si_code == libc::SI_KERNEL))
        else {
            return Ok(false);
        };
        let line = loaded.file_address(address);
        match loaded.module.bytes_at(line).and_then(<[u8]>::first) {
            None | Some(&INT3) => return Ok(false),
            _ if loaded.symbol(LOADER_SIGNAL) == Some(address) => {
                registers.rip = Memory::of(pid).word(registers.rsp).ok_or(Error::Strayed)?;
                registers.rsp += 8;
                _ = self.plant(pid);
            }
            Some(&original) => {
                open_memory(pid)?.write_all_at(&[original], address)?;
                self.reached.entry(loaded.module.path.clone()).and_modify(|(_, reached)| _ = reached.insert(line));
                registers.rip = address;
            }
        }
        Ok(ptrace::setregs(pid, registers).map(|()| true)?)
    }
}
