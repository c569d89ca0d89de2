//! The paths that a call has changed, each with the file in the scratch folder that stands for it now.

use core::cell::Cell;

use super::path::{PATH_BYTES, Path, below};
use crate::memory;
use crate::protocol::*;
use crate::state::{Stack, private, setup, shared, update_result};
use crate::sys::{self, address_of};

const MAX_ENTRIES: usize = 1024;
const MAX_TEXT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Removed,
    /// The path now stands for the scratch folder's file of this number.
    Own(u32),
    /// No change: the scratch folder's subfolder of this number lists what is in the path.
    Listed(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    length: usize,
    change: Change,
}

#[repr(C)]
pub struct State {
    /// Later entries overrule earlier ones.
    entries: Stack<Entry, MAX_ENTRIES>,
    text: [Cell<u8>; MAX_TEXT_BYTES],
}

pub fn scratch_folder() -> &'static [u8] {
    memory::string(address_of(&setup().files.scratch), PATH_BYTES)
}

pub fn scratch_file(number: u32) -> Path {
    Path::numbered(scratch_folder(), number.into())
}

/// A name in the scratch folder that nothing has.
pub fn fresh_number() -> u32 {
    let count = &shared().batch.scratch_files;
    count.replace(count.get() + 1)
}

/// The latest first.
pub fn changes() -> impl Iterator<Item = (&'static [u8], Change)> {
    let state = &private().overlay;
    let read = |entry: Entry| (memory::bytes(address_of(&state.text) + entry.start as u64, entry.length), entry.change);
    state.entries.items().iter().rev().map(Cell::get).map(read)
}

pub fn change_at(path: &[u8]) -> Option<Change> {
    let is_it = |(own, change): &(&[u8], Change)| *own == path && !matches!(change, Change::Listed(_));
    changes().find(is_it).map(|(_, change)| change)
}

/// Returns false if there is no room.
pub fn record(path: &[u8], change: Change) -> bool {
    let state = &private().overlay;
    let start = state.entries.items().last().map_or(0, |last| last.get().start + last.get().length);
    if start + path.len() > MAX_TEXT_BYTES {
        return false;
    }
    memory::copy(address_of(&state.text) + start as u64, address_of(path), path.len() as u64);
    state.entries.push(Entry { start, length: path.len(), change })
}

/// The path by which the call knows something that the kernel knows as `real`.
pub fn known_as(real: &[u8]) -> Option<&'static [u8]> {
    let name = below(real, scratch_folder())?;
    let number: u32 = str::from_utf8(name).ok()?.parse().ok()?;
    let is_it = |(_, change): &(&[u8], Change)| [Change::Own(number), Change::Listed(number)].contains(change);
    changes().find(is_it).map(|(path, _)| path)
}

pub fn views() -> impl Iterator<Item = (&'static [u8], &'static View)> {
    setup().files.views.as_slice().iter().map(|view| (memory::string(address_of(&view.path), view.path.len()), view))
}

/// Whether every path still means what the kernel says.
pub fn is_transparent() -> bool {
    private().overlay.entries.items().is_empty() && setup().files.views.count == 0 && !is_noting()
}

fn is_noting() -> bool {
    shared().looked_up.is_noting.get() != 0
}

/// Tells the controller of a path that the call has looked up, if it wants to know.
pub fn note(path: &[u8]) {
    let LookedUp { length, text, .. } = &shared().looked_up;
    let start = length.get() as usize;
    if let Some(room) = text.get(start..start + path.len() + 1).filter(|_| is_noting()) {
        room.iter().zip(path.iter().chain(&[0])).for_each(|(cell, &byte)| cell.set(byte));
        length.set((start + room.len()) as u32);
    }
}

pub fn undo() {
    const REMOVE_FOLDER: u64 = 0x200;
    private().overlay.entries.clear();
    for number in 0..shared().batch.scratch_files.take() {
        let path = scratch_file(number);
        let remove = |flags| sys::call(sys::UNLINKAT, [super::CURRENT_FOLDER, path.address(), flags]);
        if ![0, sys::ENOENT].contains(&remove(0)) && remove(REMOVE_FOLDER) != 0 {
            update_result(|result| result.left_scratch = 1);
        }
    }
}
