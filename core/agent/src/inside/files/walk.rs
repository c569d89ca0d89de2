//! Follows a path name by name, as the kernel would if the call's changes were real.

use super::overlay::{self, Change};
use super::path::{PATH_BYTES, Path, below};
use super::{CURRENT_FOLDER, FOLDER, LINK, Status};
use crate::memory;
use crate::sys::{self, address_of};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;
const DELETED: &[u8] = b" (deleted)";

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// It must not change.
    User,
    /// The scratch folder's file of this number.
    Call(u32),
    /// A private file that only a descriptor leads to. It may change, but has no name to take away.
    Descriptor,
    /// A folder that was there at the call's entry, and that the real run has removed since.
    Past,
}

/// Something that exists.
pub struct Node {
    /// Where the kernel finds it.
    pub real: Path,
    pub status: Status,
    pub owner: Owner,
    /// Whether `real` is a link of retake's making, which the call must not see as one.
    pub is_indirect: bool,
}

pub struct Found {
    /// Absolute, and with no links, dots or double slashes.
    pub path: Path,
    /// `None` if only its folder exists.
    pub node: Option<Node>,
    /// Whether that folder is a real one.
    pub has_real_folder: bool,
}

impl Node {
    fn at(real: Path, owner: Owner, is_indirect: bool) -> Result<Self, i64> {
        let status = Status::of(if is_indirect { sys::STAT } else { sys::LSTAT }, real.address())?;
        Ok(Self { real, status, owner, is_indirect })
    }

    pub fn own(number: u32) -> Result<Self, i64> {
        Self::at(overlay::scratch_file(number), Owner::Call(number), false)
    }
}

/// Whether the kernel's name for an open file is that of a private one.
pub fn is_private(name: &[u8]) -> bool {
    below(name, overlay::scratch_folder()).is_some()
        || [&b"/memfd:retake-"[..], b"pipe:", b"socket:", b"anon_inode:"].iter().any(|start| name.starts_with(start))
}

/// The path of an open file or folder, as the call knows it.
pub fn path_of(descriptor: u64) -> Result<Path, i64> {
    let link = if descriptor as i32 == CURRENT_FOLDER as i32 {
        Path::new(b"/proc/self/cwd")
    } else {
        Path::of_descriptor(descriptor)
    };
    let real = link.read_link().map_err(|_| sys::EBADF)?;
    let real = real.text().strip_suffix(DELETED).unwrap_or(real.text());
    match overlay::known_as(real).unwrap_or(real) {
        b"/" => Ok(Path::new(b"")),
        path if path.starts_with(b"/") => Ok(Path::new(path)),
        _ => Err(sys::ENOTDIR),
    }
}

/// What stands at a path whose folder is known to exist.
pub fn look(path: &Path, has_real_folder: bool) -> Result<Option<Node>, i64> {
    let view = || overlay::views().find(|(own, _)| *own == path.text()).map(|(_, view)| view);
    let node = match overlay::change_at(path.text()) {
        Some(Change::Own(number)) => Node::own(number),
        Some(_) => return Ok(None),
        None if let Some(view) = view() => {
            let owner = if view.is_private != 0 { Owner::Descriptor } else { Owner::User };
            Node::at(Path::new(memory::string(address_of(&view.real), view.real.len())), owner, true)
        }
        None if has_real_folder => {
            Node::at(if path.text().is_empty() { Path::new(b"/") } else { path.clone() }, Owner::User, false)
        }
        None => Err(sys::ENOENT),
    };
    match node {
        Err(sys::ENOENT) if overlay::views().any(|(own, _)| below(own, path.text()).is_some()) => {
            Node::at(Path::new(overlay::scratch_folder()), Owner::Past, false).map(Some)
        }
        Err(sys::ENOENT) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Whether the path is one of this process's in `/proc/PID/fd`.
fn is_own_descriptor(path: &Path) -> bool {
    let mut folder = Path::numbered(b"/proc", sys::call(sys::GETPID, []) as u64);
    folder.push_name(b"fd");
    below(path.text(), folder.text()).is_some()
}

/// `follows` says whether a link at the very end is followed.
pub fn find(folder: u64, address: u64, follows: bool) -> Result<Found, i64> {
    let given = if address == 0 { return Err(sys::EFAULT) } else { memory::string(address, PATH_BYTES) };
    let mut rest = match given {
        [] => return Err(sys::ENOENT),
        [b'/', ..] => Path::new(b""),
        _ => path_of(folder)?,
    };
    rest.push_name(given);
    for _ in 0..MOST_LINKS {
        match walk(&rest, follows)? {
            Ok(found) => {
                overlay::note(found.path.text());
                return Ok(found);
            }
            Err(rewritten) => rest = rewritten,
        }
    }
    Err(sys::ELOOP)
}

/// Goes as far as the first link. The inner error is the path with that link spelt out.
fn walk(whole: &Path, follows: bool) -> Result<Result<Found, Path>, i64> {
    if whole.is_too_long() {
        return Err(sys::ENAMETOOLONG);
    }
    let mut path = Path::new(b"");
    let mut has_real_folder = true;
    let mut rest = whole.text();
    loop {
        let start = rest.iter().take_while(|&&byte| byte == b'/').count();
        let name = rest[start..].split(|&byte| byte == b'/').next().unwrap_or_default();
        rest = &rest[start + name.len()..];
        match name {
            b"" | b"." => {}
            b".." => {
                path.pop_name();
                path.push(b"/");
                path.push(rest);
                return walk(&path, follows);
            }
            _ => path.push_name(name),
        }
        let is_last = rest.iter().all(|&byte| byte == b'/');
        let node = match look(&path, has_real_folder)? {
            None if is_last => return Ok(Ok(Found { path, node: None, has_real_folder })),
            None => return Err(sys::ENOENT),
            Some(node) => node,
        };
        if node.status.kind() == LINK && (follows || !rest.is_empty()) {
            let target = node.real.read_link()?;
            let has_no_path = is_private(target.text()) || target.text().ends_with(DELETED);
            if is_last && has_no_path && is_own_descriptor(&path) {
                let owner = if is_private(target.text()) { Owner::Descriptor } else { Owner::User };
                return Ok(Ok(Found { node: Some(Node::at(path.clone(), owner, true)?), path, has_real_folder }));
            }
            let target = overlay::known_as(target.text()).unwrap_or(target.text());
            if target.starts_with(b"/") {
                path.truncate(0)
            } else {
                path.pop_name()
            }
            path.push_name(target);
            path.push(rest);
            return Ok(Err(path));
        }
        if node.status.kind() != FOLDER && !rest.is_empty() {
            return Err(sys::ENOTDIR);
        }
        if is_last {
            return Ok(Ok(Found { path, node: Some(node), has_real_folder }));
        }
        has_real_folder = node.owner == Owner::User;
    }
}
