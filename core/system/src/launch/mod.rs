//! Starts a program with the agent preloaded.

mod environment;
mod group;
pub mod hook;
mod inject;
mod libraries;
mod setting;
pub mod streams;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

pub use environment::variables_of;
use environment::{ASAN_OPTIONS, asan_options, shared_asan_folder};
pub use environment::{restart_with_asan_options, words_of};
pub use group::Group;
pub use hook::IMPORT_PREFIX;
pub use libraries::{installed_library, libraries_of};
use nix::sys::personality::{self, Persona};
use nix::unistd::Pid;
use retake_agent::protocol::SOCKET_VARIABLE;
use retake_log::{Bytes, Start};
use retake_program::Module;
pub use setting::{INPUT_PLACEHOLDER, SCRATCH_PLACEHOLDER, Setting};
pub use streams::{Input, OutputTail};

use crate::launch::streams::InputRecord;
use crate::remote::{AGENT_NAME, HOOK_FILE_PREFIX, Modules, memory_file};
use crate::{Error, Result};

/// What a command is run for.
#[derive(Clone, PartialEq)]
pub enum Purpose {
    /// To take seeds from its calls.
    Fuzz,
    /// Runs that only note the lines which they reach.
    Cover,
    /// To make a log's call once.
    Replay,
    /// A replay that is stepped through.
    Debug,
    /// A replay beneath another tool, which is given the program's command line and keeps the terminal.
    Under(Vec<OsString>),
}

/// How to run a command, and what for.
pub struct Launch {
    /// Its `stdin` is not used; `input` is.
    pub start: Start,
    /// The root of the project, above which logs name nothing.
    pub root: PathBuf,
    /// Where its standard input comes from.
    pub input: Input,
    /// What it is run for.
    pub purpose: Purpose,
    /// What holds for its edited calls.
    pub setting: Setting,
}

/// A command that is running.
pub struct Launched {
    child: Child,
    /// The file that was started.
    pub program: PathBuf,
    module: Option<std::rc::Rc<Module>>,
    /// Tells how much of its standard input it has read.
    pub input: InputRecord,
    /// Standard output and error, unless a tool has the terminal.
    pub output: Option<[OutputTail; 2]>,
    _agent: File,
}

/// Finds a program as a shell in `folder` would.
pub fn find_program(name: &OsStr, folder: &Path) -> Result<PathBuf> {
    which::which_in(name, std::env::var_os("PATH"), folder).or_else(|_| {
        // Someone who leaves out the `./` still means the file that is there.
        which::which_in(Path::new(".").join(name), None::<&str>, folder).map_err(|_| {
            if folder.join(name).exists() { Error::NotExecutable(name.into()) } else { Error::NoProgram(name.into()) }
        })
    })
}

/// Slashes give the path one length in every run, and so the stack one address.
fn path_of(file: &File) -> String {
    format!("/proc/{:/>7}/fd/{:/>7}", std::process::id(), file.as_raw_fd())
}

/// `None` for a script.
fn check_program(path: &Path, modules: &Modules) -> Result<Option<std::rc::Rc<Module>>> {
    let mut start = [0; 2];
    if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!" {
        return Ok(None);
    }
    Ok(Some(modules.open(path)?))
}

impl Launch {
    fn folder(&self) -> &Path {
        self.start.folder.path()
    }

    fn program(&self) -> Result<PathBuf> {
        let name = self.start.command.first().ok_or_else(|| Error::NoProgram("".into()))?;
        find_program(name.path().as_os_str(), self.folder())
    }

    /// The command with its arguments and its variables, but with no agent and no streams.
    pub fn plain_command(&self, group: &Group) -> Result<Command> {
        let program = self.program()?;
        let mut command = match &self.purpose {
            Purpose::Under(tool) => {
                let mut command = Command::new(&tool[0]);
                command.args(&tool[1..]).arg(&program);
                command
            }
            _ => {
                let mut command = Command::new(&program);
                command.arg0(self.start.command[0].path());
                command
            }
        };
        let own = group.folder().join("tmp");
        let input_path = self.input_path(group);
        std::fs::create_dir(&own)?;
        input_path.iter().try_for_each(|path| std::fs::write(path, []))?;
        for word in &self.start.command[1..] {
            let mut word = word.clone();
            word.replace(SCRATCH_PLACEHOLDER.as_bytes(), &Bytes::of(&own).0);
            input_path.iter().for_each(|path| word.replace(INPUT_PLACEHOLDER.as_bytes(), &Bytes::of(path).0));
            command.arg(word.path());
        }
        command
            .current_dir(self.folder())
            .envs(self.start.environment.iter().map(|(name, value)| (name, value.path())));
        self.append(&mut command, ASAN_OPTIONS, asan_options(&self.purpose).as_ref());
        self.append(&mut command, "LSAN_OPTIONS", "detect_leaks=0".as_ref());
        Ok(command)
    }

    /// Adds to a variable that holds a list, after what the user has put there.
    fn append(&self, command: &mut Command, variable: &str, value: &OsStr) {
        let named = self.start.environment.get(variable).map(|value| value.path().into());
        let before = named.or_else(|| std::env::var_os(variable)).filter(|before| !before.is_empty());
        command.env(
            variable,
            before.iter().map(OsString::as_os_str).chain([value]).collect::<Vec<_>>().join(":".as_ref()),
        );
    }

    /// The command with the agent preloaded, but with no streams. The agent's file must outlive its start.
    pub fn command_with_agent(&self, group: &Group, socket: &str, module: Option<&Module>) -> Result<(Command, File)> {
        let mut command = self.plain_command(group)?;
        let agent = memory_file(AGENT_NAME, retake_agent::LIBRARY)?;
        let mut preloaded = OsString::from(path_of(&agent));
        for (number, (function, source)) in self.setting.hooks.iter().enumerate() {
            let path = group.folder().join(format!("{}{number}.so", HOOK_FILE_PREFIX));
            hook::compile(function, source, self.folder(), &path)?;
            preloaded.extend([":".as_ref(), path.as_os_str()]);
        }
        self.append(&mut command, "LD_PRELOAD", &preloaded);
        if let Some(folder) = module.and_then(shared_asan_folder) {
            self.append(&mut command, "LD_LIBRARY_PATH", folder.as_ref());
        }
        // A symbol bound lazily would be bound again after every rewind.
        command.env("LD_BIND_NOW", "1").env(SOCKET_VARIABLE, socket);
        Ok((command, agent))
    }

    /// Starts the command with the agent in it, which reports to `socket`.
    pub fn spawn(&self, group: &Group, socket: &str, modules: &Modules) -> Result<Launched> {
        let program = self.program()?;
        let module = check_program(&program, modules)?;
        let is_static = module.as_ref().is_some_and(|module| !module.is_dynamic);
        if is_static && (self.start.input_name.is_none() || matches!(self.purpose, Purpose::Under(_))) {
            return Err(Error::Static(program));
        }
        let (mut command, agent) = self.command_with_agent(group, socket, module.as_deref())?;

        let (input, stdin) = InputRecord::new(&self.input, self.setting.has_faults())?;
        let mut output = None;
        let under_tool = matches!(self.purpose, Purpose::Under(_));
        if !under_tool {
            let (out, stdout) = OutputTail::new()?;
            let (err, stderr) = OutputTail::new()?;
            command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(group.id().as_raw());
            output = Some([out, err]);
        }
        let prepare = move || {
            if is_static {
                nix::sys::ptrace::traceme()?;
            }
            // Containers may forbid this. Nothing depends on it but the sameness of addresses between runs.
            _ = personality::get().and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
            Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?)
        };
        // SAFETY: the closure only makes system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        let child = child.map_err(|cause| Error::CannotStart { program: command.get_program().into(), cause })?;
        let agent_path = path_of(&agent);
        let launched =
            Launched { child, program: self.start.command[0].path().into(), module, input, output, _agent: agent };
        if is_static {
            inject::load_agent(Pid::from_raw(launched.child.id() as i32), &modules.agent, &agent_path)?;
        }
        Ok(launched)
    }

    /// The file that `@@` stands for, if the input is edited.
    pub fn input_path(&self, group: &Group) -> Option<PathBuf> {
        Some(group.folder().join(format!("the-{}", self.start.input_name.as_ref()?)))
    }

    /// Whether `@@` is among the arguments.
    pub fn reads_file(&self) -> bool {
        self.start.command.iter().any(|word| String::from_utf8_lossy(&word.0).contains(INPUT_PLACEHOLDER))
    }
}

impl Launched {
    /// Whether this process runs the very program that was started.
    pub fn is(&self, pid: Pid, program: &std::rc::Rc<Module>) -> bool {
        pid.as_raw() as u32 == self.child.id()
            && self.module.as_ref().is_some_and(|module| std::rc::Rc::ptr_eq(module, program))
    }

    /// How the program ended, once whatever it left in the background has closed its output too.
    pub fn ending(&mut self) -> Result<Option<ExitStatus>> {
        let closed = self.output.iter().flatten().all(OutputTail::is_closed);
        Ok(self.child.try_wait()?.filter(|_| closed))
    }

    /// Waits for its end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        // The program may have left the group.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
