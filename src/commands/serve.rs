//! `retake serve`

use std::cell::Cell;
use std::fs::Permissions;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use retake_debugger::Session;
use retake_debugger::server::{Wire, serve};
use tempfile::TempDir;

use super::target::{Streams, Target};
use crate::Status;
use crate::interrupt::Interrupt;
use crate::terminal::{self, quoted};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Talk on standard input and output, for `target remote | retake serve --stdio LOG`
    #[arg(long, group = "transport")]
    stdio: bool,
    /// Listen on this Unix socket [default: one in a private folder]
    #[arg(long, value_name = "PATH", group = "transport")]
    socket: Option<PathBuf>,
    /// Listen on TCP; a bare port means loopback. Whoever connects can read your files
    #[arg(long, value_name = "[HOST:]PORT", group = "transport")]
    listen: Option<String>,
}

/// A socket that only its owner can reach. It is removed when this is dropped.
pub struct PrivateSocket {
    listener: UnixListener,
    pub path: PathBuf,
    _folder: TempDir,
}

impl PrivateSocket {
    pub fn bind(wanted: Option<&Path>) -> anyhow::Result<Self> {
        let bind = || {
            let parent =
                wanted.and_then(Path::parent).map_or_else(std::env::temp_dir, |parent| Path::new(".").join(parent));
            let folder = tempfile::Builder::new()
                .prefix("retake-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let mut path = folder.path().join("gdb");
            let listener = UnixListener::bind(&path)?;
            // It gets its public name only once its permissions are set.
            std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            if let Some(wanted) = wanted {
                std::fs::hard_link(std::mem::replace(&mut path, wanted.to_owned()), wanted)?;
            }
            listener.set_nonblocking(true)?;
            io::Result::Ok(Self { listener, path, _folder: folder })
        };
        bind().map_err(|cause| {
            anyhow!(
                "cannot listen on {}: {cause}; choose another with --socket",
                wanted.map_or("a socket".into(), quoted)
            )
        })
    }

    /// `None` if `go_on` says no first.
    pub fn accept(&self, go_on: impl FnMut() -> bool) -> io::Result<Option<Wire>> {
        wait_for(|| self.listener.accept().and_then(|(stream, _)| Wire::new(&stream, &stream)), go_on)
    }
}

impl Drop for PrivateSocket {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

fn wait_for(accept: impl Fn() -> io::Result<Wire>, mut go_on: impl FnMut() -> bool) -> io::Result<Option<Wire>> {
    while go_on() {
        match accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(10)),
            outcome => return outcome.map(Some),
        }
    }
    Ok(None)
}

/// gdb gives up after two silent seconds, which a long call takes to record. It skips anything outside a packet.
fn keep_gdb_waiting() -> impl Fn() -> bool {
    let last = Cell::new(Instant::now());
    move || {
        let is_due = last.get().elapsed() > Duration::from_millis(300);
        if is_due {
            last.set(Instant::now());
        }
        !is_due || io::stdout().write_all(b"\n").is_ok()
    }
}

fn announce(session: &Session, gdb: &str, lldb: &str) {
    let program = quoted(&session.program());
    let [gdb, lldb] =
        [format!("target remote {gdb}"), lldb.to_owned()].map(|command| shell_words::quote(&command).into_owned());
    terminal::status(
        "Listening",
        &format!("gdb {program} -iex 'set sysroot /' -ex {gdb}\n{:13}lldb {program} -o {lldb}", ""),
    );
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    arguments.target.refuse_both()?;
    let mut session = if arguments.stdio {
        arguments.target.open_and_tell(Streams::Retakes, Rc::new(keep_gdb_waiting()))
    } else {
        arguments.target.open_and_tell(Streams::Shared, Rc::new(|| true))
    }?
    .session;
    let interrupt = if arguments.stdio { Interrupt::ignore()? } else { Interrupt::watch()? };
    let mut socket = None;
    let wire = if arguments.stdio {
        Some(Wire::new(io::stdin(), io::stdout())?)
    } else if let Some(address) = &arguments.listen {
        let listener = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        let listener =
            listener.map_err(|cause| anyhow!("cannot listen on {address}: {cause}; give a free port, or HOST:PORT"))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        announce(&session, &address.to_string(), &format!("gdb-remote {address}"));
        let accept = || {
            listener
                .accept()
                .and_then(|(stream, _)| stream.set_nodelay(true).and_then(|()| Wire::new(&stream, &stream)))
        };
        wait_for(accept, || !interrupt.has_come())?
    } else {
        let socket = socket.insert(PrivateSocket::bind(arguments.socket.as_deref())?);
        let path = std::path::absolute(&socket.path)?.display().to_string();
        announce(&session, &path, &format!("process connect -p gdb-remote unix-connect://{path}"));
        socket.accept(|| !interrupt.has_come())?
    };
    drop(socket);
    // While it waits for the debugger's next packet, one signal should be enough to end it.
    interrupt.make_next_final();
    wire.map_or(Ok(()), |wire| serve(&mut session, wire))?;
    Ok(Status::NothingFound)
}
