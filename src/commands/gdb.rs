//! `retake gdb`

use std::ffi::OsString;
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use anyhow::anyhow;
use retake_debugger::server::{GDB_COMMANDS, serve};

use super::serve::PrivateSocket;
use super::target::{Opened, Streams, Target, return_to_terminal};
use crate::Status;
use crate::interrupt::Interrupt;

#[derive(clap::Args)]
#[command(after_help = "After a log, what follows `--` is for gdb.")]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Have gdb run this command; may be repeated
    #[arg(long = "ex", value_name = "COMMAND")]
    commands: Vec<OsString>,
    /// Give gdb this argument, such as -tui; may be repeated
    #[arg(long = "gdb", value_name = "ARG", allow_hyphen_values = true)]
    for_gdb: Vec<OsString>,
}

pub fn run(Arguments { target, commands, for_gdb }: &Arguments) -> anyhow::Result<Status> {
    let interrupted = Interrupt::note()?;
    let Opened { mut session, has_read_stdin } =
        target.open_and_tell(Streams::Shared, Rc::new(move || !interrupted.load(Ordering::Relaxed)))?;
    has_read_stdin.then(return_to_terminal);
    let socket = PrivateSocket::bind(None)?;
    let script = socket.path.with_file_name("commands.gdb");
    std::fs::write(&script, GDB_COMMANDS)?;
    let mut command = Command::new("gdb");
    command.args(["-q", "-ix"]).arg(script).args(["-ex", &format!("target remote {}", socket.path.display())]);
    command
        .args(commands.iter().flat_map(|text| ["-ex".as_ref(), text.as_os_str()]))
        .arg(session.program())
        .args(for_gdb);
    let started = command.args(target.command.iter().filter(|_| target.log().is_some())).spawn();
    let mut gdb = started.map_err(|cause| anyhow!("cannot start gdb: {cause}; install it, or use `retake debug`"))?;
    let wire = socket.accept(|| matches!(gdb.try_wait(), Ok(None)))?;
    let served = wire.map_or(Ok(()), |wire| serve(&mut session, wire));
    let status = gdb.wait()?;
    served.map(|()| if status.success() { Status::NothingFound } else { Status::Failed })
}
