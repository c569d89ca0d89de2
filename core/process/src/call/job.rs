//! What the snapshots of one thread share.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::Arena;
use crate::Result;
use crate::intercept::Host;
use crate::remote::Modules;

/// What the snapshots of one thread share. Only one of them runs at a time, and they may outlive the real run.
pub struct Job {
    /// The memory through which cases go in and results come out.
    pub arena: Arena,
    /// The real run that they are copies of.
    pub host: Arc<Host>,
    pub(super) modules: Modules,
    scratch: PathBuf,
}

impl Job {
    /// `modules` are those that this thread has read.
    pub fn new(host: Arc<Host>, modules: Modules) -> Result<Rc<Self>> {
        // The kernel names open files by their real paths, and the agent must know its own among them.
        let scratch = tempfile::tempdir_in(host.scratch())?.keep().canonicalize()?;
        Ok(Rc::new(Self { arena: Arena::new()?, host, modules, scratch }))
    }

    /// Where the files go that its calls make or change.
    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// For what the agent could not remove itself.
    pub(super) fn empty_scratch(&self) -> Result<()> {
        self.arena.shared().batch.scratch_files.set(0);
        for entry in std::fs::read_dir(&self.scratch)? {
            let path = entry?.path();
            std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path))?;
        }
        Ok(())
    }
}
