//! `retake gdb`

use std::ffi::OsString;
use std::process::Command;

use anyhow::anyhow;
use retake_debugger::server::serve;

use super::debug;
use super::serve::PrivateSocket;
use crate::Status;
use crate::interrupt::Interrupt;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: debug::Arguments,
    /// Further arguments for gdb, such as -tui
    #[arg(last = true, value_name = "GDB_ARGS")]
    rest: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut session = arguments.target.open_session(|| true)?;
    let socket = PrivateSocket::bind(None)?;
    let _ignored = Interrupt::ignore()?;
    let mut command = Command::new("gdb");
    command.args(["-q", "-iex", "set sysroot /", "-ex", &format!("target remote {}", socket.path.display())]);
    let started = command.arg(session.program()).args(&arguments.rest).spawn();
    let mut gdb = started.map_err(|cause| anyhow!("cannot start gdb: {cause}; install it, or use `retake debug`"))?;
    let wire = socket.accept(|| matches!(gdb.try_wait(), Ok(None)))?;
    let served = wire.map_or(Ok(()), |wire| serve(&mut session, wire));
    let status = gdb.wait()?;
    served.map(|()| if status.success() { Status::NothingFound } else { Status::Failed })
}
