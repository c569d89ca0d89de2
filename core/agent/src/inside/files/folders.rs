//! What a folder holds once the call's changes are laid over it.

use super::overlay::{self, Change};
use super::path::{Path, below};
use super::walk::{self, Node, Owner};
use super::{FOLDER, LINK, REGULAR};
use crate::memory;
use crate::sys::{self, address_of, address_of_mut};

/// The names in the folder that the overlay knows of, some more than once.
fn overlaid_names(folder: &Path) -> impl Iterator<Item = &'static [u8]> {
    let changed = overlay::changes().filter(|(_, change)| !matches!(change, Change::Listed(_))).map(|(path, _)| path);
    let paths = changed.chain(overlay::views().map(|(path, _)| path));
    paths.filter_map(|path| below(path, folder.text())).filter(|name| !name.contains(&b'/'))
}

/// Whether the kernel's own listing would be wrong.
pub fn differs(folder: &Path, node: &Node) -> bool {
    node.owner == Owner::Past || overlaid_names(folder).next().is_some()
}

fn each_real_name(folder: &Node, mut visit: impl FnMut(&[u8])) {
    const LENGTH_OFFSET: u64 = 16;
    const NAME_OFFSET: u64 = 19;
    let Ok(descriptor) = sys::checked(sys::call(sys::OPEN, [folder.real.address()])) else { return };
    let mut records = [0u8; 2048];
    while let size @ 1.. = sys::call(sys::GETDENTS, [descriptor, address_of_mut(&mut records), records.len() as u64]) {
        let mut record = address_of(&records);
        while record < address_of(&records) + size as u64 {
            match memory::string(record + NAME_OFFSET, 256) {
                b"." | b".." => {}
                name => visit(name),
            }
            record += u64::from(memory::read::<u16>(record + LENGTH_OFFSET));
        }
    }
    sys::call(sys::CLOSE, [descriptor]);
}

/// Visits each name with the kind of what it stands for, some more than once.
pub fn each_name(folder: &Path, node: &Node, mut visit: impl FnMut(&[u8], u64)) {
    let is_real = node.owner == Owner::User;
    let mut visit_if_there = |name: &[u8]| {
        let mut path = folder.clone();
        path.push_name(name);
        if let Ok(Some(child)) = walk::look(&path, is_real) {
            visit(name, child.status.kind());
        }
    };
    overlaid_names(folder).for_each(&mut visit_if_there);
    if is_real {
        each_real_name(node, visit_if_there);
    }
}

/// Makes a folder with an empty thing of the right kind for each name, which the call can read in place of its own.
pub fn listing(folder: &Path, node: &Node) -> Option<Path> {
    let number = overlay::fresh_number();
    let listing = overlay::scratch_file(number);
    sys::call(sys::MKDIR, [listing.address(), 0o700]);
    each_name(folder, node, |name, kind| {
        let mut path = listing.clone();
        path.push_name(name);
        match kind {
            FOLDER => sys::call(sys::MKDIR, [path.address(), 0o700]),
            LINK => sys::call(sys::SYMLINK, [address_of(c"."), path.address()]),
            _ => sys::call(sys::MKNOD, [path.address(), REGULAR | 0o600]),
        };
    });
    overlay::record(folder.text(), Change::Listed(number)).then_some(listing)
}
