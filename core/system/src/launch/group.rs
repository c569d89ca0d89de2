//! A process group and a temporary folder that are cleaned up however retake ends.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Error, Result};

/// The group's leader waits for its input to close, which the kernel sees to even after SIGKILL.
const WARDEN: &str = r#"trap '' HUP INT QUIT TERM USR1 USR2; read -r _; rm -rf -- "$1"; kill -KILL 0"#;

const FOLDER_PREFIX: &str = "retake-run-";

/// The warden cannot clean up if it is killed too, as when a container or a CI job is stopped.
fn clear_leftovers() {
    for entry in std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let is_own =
            || entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == nix::unistd::geteuid().as_raw());
        // A run makes its scratch folder only once it holds the lock.
        let is_abandoned = || {
            entry.path().join("scratch").exists()
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        };
        if entry.file_name().as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes()) && is_own() && is_abandoned() {
            _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

/// A process group and a temporary folder that are cleaned up however retake ends.
pub struct Group {
    warden: Child,
    folder: TempDir,
    /// Held on the folder, so that a later run can tell one that a killed run has left.
    _lock: File,
}

impl Group {
    /// Starts one, with no member but its keeper.
    pub fn new() -> Result<Self> {
        // Snapshots are orphans by design, and must become this process's children.
        nix::sys::prctl::set_child_subreaper(true)?;
        // Each kept call costs each job a few descriptors.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(1 << 16).max(soft), hard);
        static CLEARED: std::sync::Once = std::sync::Once::new();
        CLEARED.call_once(clear_leftovers);
        let folder =
            tempfile::Builder::new().prefix(FOLDER_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(folder.path())?;
        _ = lock.lock();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WARDEN, "retake-warden"]).arg(folder.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let warden = command.spawn().map_err(|cause| Error::CannotStart { program: "/bin/sh".into(), cause })?;
        let group = Self { warden, folder, _lock: lock };
        std::fs::create_dir(group.scratch())?;
        Ok(group)
    }

    /// The id of the process group.
    pub fn id(&self) -> Pid {
        Pid::from_raw(self.warden.id() as i32)
    }

    /// Its private temporary folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where the temporary files of mutated calls go.
    pub fn scratch(&self) -> PathBuf {
        self.folder().join("scratch")
    }

    /// A name for its socket, of one length in every run.
    pub fn socket_name(&self) -> String {
        format!("{:0>7}-{}", std::process::id(), self.folder().file_name().unwrap_or_default().display())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = killpg(self.id(), Signal::SIGKILL);
        while waitpid(Pid::from_raw(-self.id().as_raw()), Some(WaitPidFlag::__WALL)).is_ok() {}
    }
}
