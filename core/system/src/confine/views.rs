//! Paths that mean another file to edited calls than to the real run.

use std::path::{Path, PathBuf};

use retake_agent::protocol::{self, MAX_VIEWS};
use retake_log::storage::content_name;

use crate::Result;
use crate::remote::Link;
use crate::remote::areas::setup_field;

/// A larger file is seldom one that a test makes and removes.
const MAX_PINNED_BYTES: u64 = 16 << 20;
const SYSTEM_FOLDERS: [&str; 8] = ["/usr", "/lib", "/lib64", "/etc", "/proc", "/sys", "/run", "/bin"];

/// A path, and what stands there.
#[derive(Clone)]
pub struct View {
    path: PathBuf,
    /// Empty if nothing does.
    real: PathBuf,
    is_private: bool,
}

impl View {
    /// Of a file that the process has open under a descriptor of retake's.
    pub fn of_descriptor(path: PathBuf, descriptor: u64, is_private: bool) -> Self {
        Self { path, real: format!("/proc/self/fd/{descriptor}").into(), is_private }
    }

    /// The file that stands at this path, if this view is of that and has one.
    pub fn stands_for(&self, path: &Path) -> Option<&Path> {
        Some(&*self.real).filter(|real| self.path == path && !real.as_os_str().is_empty())
    }

    /// Keeps a file as it is now, or missing, whatever the real run does to it later. The copy goes into `store`.
    pub fn pin(path: &Path, store: &Path) -> Option<Self> {
        let real = match path.symlink_metadata() {
            _ if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) => return None,
            Err(_) => PathBuf::new(),
            Ok(file) if file.is_file() && file.len() <= MAX_PINNED_BYTES => {
                let contents = std::fs::read(path).ok()?;
                let copy =
                    store.join(format!("pinned-{}-{:?}", content_name(&contents), file.permissions().readonly()));
                if !copy.exists() {
                    std::fs::copy(path, &copy).ok()?;
                }
                copy
            }
            Ok(_) => return None,
        };
        Some(Self { path: path.into(), real, is_private: false })
    }
}

/// A path that is too long stays empty, which the agent takes for none.
pub(super) fn terminated(path: &Path) -> [u8; 1024] {
    let mut field = [0; 1024];
    let path = path.as_os_str().as_encoded_bytes();
    if path.len() < field.len() {
        field[..path.len()].copy_from_slice(path);
    }
    field
}

/// Of two views of one path, the first counts.
pub fn show_views(link: &Link, views: &[View]) -> Result<()> {
    let lower = |view: &View| protocol::View {
        path: terminated(&view.path),
        real: terminated(&view.real),
        is_private: view.is_private.into(),
    };
    let lowered = views.iter().map(lower).filter(|view| view.path[0] != 0).take(MAX_VIEWS);
    link.write_list(setup_field!(files.views), &lowered.collect::<Vec<_>>())
}
