//! The system calls that take a path. Each gets the result that it would really have, and changes only private copies.

use super::overlay::{self, Change};
use super::path::{Path, below};
use super::walk::{self, Found, Node, Owner};
use super::{CURRENT_FOLDER, FOLDER, KIND_BITS, LINK, NO_FOLLOW, PIPE, REGULAR, descriptors, folders};
use crate::protocol::*;
use crate::sys::{self, address_of};
use crate::syscalls::{Syscall, require_fork};
use crate::{memory, pages};

type Outcome<T = i64> = Result<T, i64>;

const WRITE_ACCESS: u64 = 0o3;
const CREATE: u64 = 0o100;
const EXCLUSIVE: u64 = 0o200;
const TRUNCATE: u64 = 0o1000;
const OPEN_NO_FOLLOW: u64 = 0o400000;
const UNNAMED: u64 = 0o20000000;
const EMPTY_PATH: u64 = 0x1000;

impl Syscall {
    /// Finds what its first or its second path names.
    fn find(&self, which: usize, follows: bool) -> Outcome<Found> {
        let index = usize::from(self.rule().paths[which]);
        let folder = if self.rule().takes_folders != 0 { self.arguments[index - 1] } else { CURRENT_FOLDER };
        walk::find(folder, self.arguments[index], follows)
    }

    fn flags(&self) -> u64 {
        self.arguments.get(usize::from(self.rule().flags)).copied().unwrap_or(0)
    }

    fn follows_link(&self) -> bool {
        self.rule().follows_link != 0 && self.flags() & NO_FOLLOW == 0
    }

    /// Whether it names an open file, and no path.
    fn is_on_descriptor(&self) -> bool {
        let path = self.arguments[usize::from(self.rule().paths[0])];
        self.rule().takes_folders != 0
            && (path == 0 || (self.flags() & EMPTY_PATH != 0 && memory::read::<u8>(path) == 0))
    }

    /// Makes the call with `real` in place of its first path.
    fn pass_on(&self, real: &Path) -> i64 {
        let mut arguments = self.arguments;
        arguments[usize::from(self.rule().paths[0])] = real.address();
        sys::call(self.number, arguments)
    }

    /// Makes the call on a node. Where that is behind a link of retake's own, the link is followed.
    fn pass_on_node(&self, node: &Node) -> i64 {
        let mut call = Self { ..*self };
        if node.is_indirect {
            match self.number {
                sys::LSTAT => call.number = sys::STAT,
                sys::READLINK | sys::READLINKAT => return sys::EINVAL,
                _ => call
                    .arguments
                    .get_mut(usize::from(self.rule().flags))
                    .into_iter()
                    .for_each(|flags| *flags &= !NO_FOLLOW),
            }
        }
        call.pass_on(&node.real)
    }

    fn record(&self, path: &[u8], change: Change) -> Outcome<()> {
        if overlay::record(path, change) { Ok(()) } else { Err(self.refuse(sys::ENOSPC)) }
    }

    /// Makes something new with `make`, which is given where it really goes.
    fn create(&self, found: &Found, make: impl FnOnce(&Path) -> i64) -> Outcome {
        require_writable_folder(found)?;
        let number = overlay::fresh_number();
        self.record(found.path.text(), Change::Own(number))?;
        Ok(make(&overlay::scratch_file(number)))
    }

    /// A copy in the scratch folder, under no name yet.
    fn copy(&self, node: &Node, keeps_contents: bool) -> Outcome<u32> {
        let number = overlay::fresh_number();
        let copy = overlay::scratch_file(number);
        match node.status.kind() {
            LINK => _ = sys::checked(sys::call(sys::SYMLINK, [node.real.read_link()?.address(), copy.address()]))?,
            REGULAR if !keeps_contents || node.status.size() <= MAX_FILE_BYTES => {
                let to =
                    sys::checked(sys::call(sys::CREAT, [copy.address(), 0o600])).map_err(|error| self.refuse(error))?;
                if keeps_contents && let Ok(from) = sys::checked(sys::call(sys::OPEN, [node.real.address()])) {
                    sys::call(sys::SENDFILE, [to, from, 0, node.status.size()]);
                    sys::call(sys::CLOSE, [from]);
                }
                sys::call(sys::FCHMOD, [to, node.status.permissions()]);
                sys::call(sys::UTIMENSAT, [to, 0, address_of(node.status.times())]);
                sys::call(sys::CLOSE, [to]);
            }
            _ => return Err(self.refuse(sys::EACCES)),
        }
        Ok(number)
    }

    /// The node itself if the call may change it, and else a copy that takes its place.
    fn private(&self, path: &Path, node: Node, keeps_contents: bool) -> Outcome<Node> {
        if node.owner != Owner::User {
            return Ok(node);
        }
        let number = self.copy(&node, keeps_contents)?;
        self.record(path.text(), Change::Own(number))?;
        Node::own(number)
    }

    /// The scratch folder's number for a node that is to get another name.
    fn number_of(&self, path: &Path, node: &Node) -> Outcome<u32> {
        if let Owner::Call(number) = node.owner {
            return Ok(number);
        }
        let number = self.copy(node, true)?;
        self.record(path.text(), Change::Own(number)).map(|()| number)
    }
}

fn require_writable(real: &Path) -> Outcome<()> {
    const MAY_WRITE: u64 = 2;
    sys::checked(sys::call(sys::ACCESS, [real.address(), MAY_WRITE])).map(drop)
}

fn require_writable_folder(found: &Found) -> Outcome<()> {
    let mut folder = found.path.clone();
    folder.pop_name();
    folder.push(b"/");
    if found.has_real_folder { require_writable(&folder) } else { Ok(()) }
}

fn require_empty(path: &Path, folder: &Node) -> Outcome<()> {
    let mut outcome = Ok(());
    folders::each_name(path, folder, |_, _| outcome = Err(sys::ENOTEMPTY));
    outcome
}

/// `stat`, `access`, `readlink` and their kin.
pub fn read(syscall: &Syscall) -> Outcome {
    if overlay::is_transparent() || syscall.is_on_descriptor() {
        return Ok(syscall.pass());
    }
    Ok(syscall.pass_on_node(&syscall.find(0, syscall.follows_link())?.node.ok_or(sys::ENOENT)?))
}

pub fn open(syscall: &Syscall) -> Outcome {
    const NO_TERMINAL: u64 = 0o400;
    const ONLY_PATH: u64 = 0o10000000;
    let [flags, mode] = match (syscall.number, syscall.arguments) {
        (sys::OPENAT, [_, _, flags, mode, ..]) => [flags, mode],
        (sys::CREAT, [_, mode, ..]) => [1 | CREATE | TRUNCATE, mode],
        (_, [_, flags, mode, ..]) => [flags, mode],
    };
    descriptors::require_room();
    let open =
        |real: &Path, flags: u64| descriptors::adopt(sys::call(sys::OPEN, [real.address(), flags | NO_TERMINAL, mode]));
    let is_exclusive = flags & (CREATE | EXCLUSIVE) == CREATE | EXCLUSIVE;
    // O_TRUNC truncates even when opening to read.
    let writes = flags & (WRITE_ACCESS | TRUNCATE) != 0;
    let found = syscall.find(0, flags & OPEN_NO_FOLLOW == 0 && !is_exclusive)?;
    let node = match found.node {
        None if flags & CREATE != 0 => return syscall.create(&found, |real| open(real, flags)),
        None => return Err(sys::ENOENT),
        Some(_) if is_exclusive => return Err(sys::EEXIST),
        Some(node) => node,
    };
    let flags = flags & !CREATE & if node.is_indirect { !OPEN_NO_FOLLOW } else { u64::MAX };
    Ok(match node.status.kind() {
        FOLDER if flags & UNNAMED != 0 => open(&Path::new(overlay::scratch_folder()), flags),
        FOLDER if writes => sys::EISDIR,
        FOLDER => open(&readable_folder(syscall, &found.path, node)?, flags),
        // Without O_PATH, the kernel refuses a link that is not followed.
        LINK => open(&node.real, flags),
        _ if node.owner == Owner::Descriptor => {
            if writes {
                descriptors::note_inherited_use();
            }
            open(&node.real, flags)
        }
        _ if node.owner != Owner::User || node.status.is_stateless_device() || flags & ONLY_PATH != 0 => {
            open(&node.real, flags)
        }
        REGULAR if writes => {
            require_writable(&node.real)?;
            open(&syscall.private(&found.path, node, flags & TRUNCATE == 0)?.real, flags)
        }
        REGULAR => open(&node.real, flags),
        // Reading a pipe or a terminal would take data from someone else.
        _ => syscall.refuse(sys::EACCES),
    })
}

fn readable_folder(syscall: &Syscall, path: &Path, node: Node) -> Outcome<Path> {
    if folders::differs(path, &node) {
        folders::listing(path, &node).ok_or_else(|| syscall.refuse(sys::ENOSPC))
    } else {
        Ok(node.real)
    }
}

pub fn enter_folder(syscall: &Syscall) -> Outcome {
    require_fork();
    let found = syscall.find(0, true)?;
    let node = found.node.ok_or(sys::ENOENT)?;
    let real = if node.owner == Owner::Past { readable_folder(syscall, &found.path, node)? } else { node.real };
    Ok(syscall.pass_on(&real))
}

pub fn current_folder(syscall: &Syscall) -> Outcome {
    let [room, size, ..] = syscall.arguments;
    let path = walk::path_of(CURRENT_FOLDER)?;
    let length = path.text().len() as u64 + 1;
    if path.text().is_empty() || room == 0 {
        return Ok(syscall.pass());
    }
    if length > size {
        return Err(sys::ERANGE);
    }
    pages::open_for_kernel(room, length);
    memory::copy(room, path.address(), length);
    Ok(length as i64)
}

/// `mkdir`, `symlink` and `mknod`.
pub fn make(syscall: &Syscall) -> Outcome {
    let kind = syscall.arguments[usize::from(syscall.rule().paths[0]) + 1] & KIND_BITS;
    if matches!(syscall.number, sys::MKNOD | sys::MKNODAT) && !matches!(kind, 0 | REGULAR | PIPE) {
        return Err(syscall.refuse(sys::EPERM));
    }
    match syscall.find(0, false)? {
        Found { node: Some(_), .. } => Err(sys::EEXIST),
        found => syscall.create(&found, |real| syscall.pass_on(real)),
    }
}

/// `unlink` and `rmdir`. A private file stays in the scratch folder, where only its descriptors lead to it.
pub fn remove(syscall: &Syscall) -> Outcome {
    const REMOVE_FOLDER: u64 = 0x200;
    let found = syscall.find(0, false)?;
    let node = found.node.as_ref().ok_or(sys::ENOENT)?;
    require_writable_folder(&found)?;
    match (syscall.number == sys::RMDIR || syscall.flags() & REMOVE_FOLDER != 0, node.status.kind() == FOLDER) {
        (true, true) => require_empty(&found.path, node)?,
        (true, false) => return Err(sys::ENOTDIR),
        (false, true) => return Err(sys::EISDIR),
        (false, false) => {}
    }
    if let Owner::Call(_) = node.owner {
        sys::call(sys::UNLINK, [node.real.address()]);
    }
    syscall.record(found.path.text(), Change::Removed).map(|()| 0)
}

pub fn rename(syscall: &Syscall) -> Outcome {
    const NO_REPLACE: u64 = 1;
    const EXCHANGE: u64 = 2;
    let (old, new) = (syscall.find(0, false)?, syscall.find(1, false)?);
    let node = old.node.as_ref().ok_or(sys::ENOENT)?;
    let is_folder = node.status.kind() == FOLDER;
    require_writable_folder(&old).and(require_writable_folder(&new))?;
    let mut left_behind = Change::Removed;
    match (&new.node, syscall.flags() as u32 as u64) {
        (Some(_), NO_REPLACE) => return Err(sys::EEXIST),
        (Some(_), _) if old.path.text() == new.path.text() => return Ok(0),
        _ if below(new.path.text(), old.path.text()).is_some() => return Err(sys::EINVAL),
        (Some(other), EXCHANGE) if !is_folder && other.status.kind() != FOLDER => {
            left_behind = Change::Own(syscall.number_of(&new.path, other)?);
        }
        (None, EXCHANGE) => return Err(sys::ENOENT),
        (Some(other), 0) if other.status.kind() == FOLDER && is_folder => require_empty(&new.path, other)?,
        (Some(other), 0) if other.status.kind() == FOLDER => return Err(sys::EISDIR),
        (Some(_), 0) if is_folder => return Err(sys::ENOTDIR),
        (_, 0 | NO_REPLACE) => {}
        _ => return Err(syscall.refuse(sys::EINVAL)),
    }
    // A real folder cannot be copied, so `number_of` refuses it. All that is in the call's own is in the overlay.
    let number = syscall.number_of(&old.path, node)?;
    for (path, change) in overlay::changes().filter(|&(path, change)| overlay::change_at(path) == Some(change)) {
        if let Some(rest) = below(path, old.path.text()) {
            let mut moved = new.path.clone();
            moved.push_name(rest);
            syscall.record(moved.text(), change)?;
            syscall.record(path, Change::Removed)?;
        }
    }
    syscall.record(old.path.text(), left_behind)?;
    syscall.record(new.path.text(), Change::Own(number)).map(|()| 0)
}

pub fn link(syscall: &Syscall) -> Outcome {
    const FOLLOW: u64 = 0x400;
    let old = if syscall.is_on_descriptor() {
        walk::find(CURRENT_FOLDER, Path::of_descriptor(syscall.arguments[0]).address(), true)?
    } else {
        syscall.find(0, syscall.flags() & FOLLOW != 0)?
    };
    let new = syscall.find(1, false)?;
    let node = match (old.node, &new.node) {
        (None, _) => return Err(sys::ENOENT),
        (_, Some(_)) => return Err(sys::EEXIST),
        (Some(node), _) if node.status.kind() == FOLDER => return Err(sys::EPERM),
        (Some(node), _) => syscall.private(&old.path, node, true)?,
    };
    let flags = if node.is_indirect { FOLLOW } else { 0 };
    syscall.create(&new, |real| {
        let link = |from: &Path, flags| {
            sys::call(sys::LINKAT, [CURRENT_FOLDER, from.address(), CURRENT_FOLDER, real.address(), flags])
        };
        match link(&node.real, flags) {
            // The copy of an inherited file lives in memory, where nothing can be linked to it.
            sys::EXDEV => {
                syscall.copy(&node, true).map_or_else(|error| error, |copy| link(&overlay::scratch_file(copy), 0))
            }
            result => result,
        }
    })
}

/// `chmod`, `chown`, `truncate`, `utimensat` and their kin.
pub fn change(syscall: &Syscall) -> Outcome {
    if syscall.is_on_descriptor() {
        return change_open_file(syscall);
    }
    let found = syscall.find(0, syscall.follows_link())?;
    let node = found.node.ok_or(sys::ENOENT)?;
    if syscall.number == sys::TRUNCATE {
        require_writable(&node.real)?;
    } else if matches!(node.owner, Owner::User | Owner::Past) && !matches!(node.status.kind(), REGULAR | LINK) {
        return Ok(0);
    }
    descriptors::note_inherited_use();
    Ok(syscall.pass_on_node(&syscall.private(&found.path, node, true)?))
}

/// `fchmod` and its kin work on a descriptor that is open only for reading, which may be that of a real file.
pub fn change_open_file(syscall: &Syscall) -> Outcome {
    let link = Path::of_descriptor(syscall.arguments[0]);
    if walk::is_private(link.read_link().map_err(|_| sys::EBADF)?.text()) {
        return Ok(descriptors::pass(syscall));
    }
    let Found { path, node: Some(node), .. } = walk::find(CURRENT_FOLDER, link.address(), true)? else { return Ok(0) };
    if node.status.kind() != REGULAR {
        return Ok(0);
    }
    let copy = sys::checked(sys::call(sys::OPEN, [syscall.private(&path, node, true)?.real.address()]))?;
    let mut arguments = syscall.arguments;
    arguments[0] = copy;
    let result = sys::call(syscall.number, arguments);
    sys::call(sys::CLOSE, [copy]);
    Ok(result)
}
