//! A snapshot's three areas of memory, none of which rewinding touches.

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::protocol::*;
use crate::{
    blocks, breakpoints, call, call_edits, checks, coverage, faults, files, follow, handlers, heap, idle_calls, leaks,
    mappings, pages, probes, streams,
};

pub const STACK_BYTES: usize = 256 << 10;

/// How calls are kept apart. Fresh memory is zero, which must be a valid value.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    #[expect(dead_code, reason = "it is what zeroed memory holds")]
    Fork = 0,
    Rewind,
    /// There is only one call, and the controller looks at the process when it ends.
    Once,
}

/// The agent's own working memory. Every field is valid when zeroed.
#[repr(C, align(4096))]
pub struct Private {
    pub call: call::State,
    pub mode: Cell<Mode>,
    /// Whether that is `Rewind`, for the stubs that can only test a byte.
    pub is_worker: Cell<bool>,
    pub socket: Cell<u64>,
    pub in_call: AtomicBool,
    pub result: Cell<CaseResult>,
    /// While the stack is walked, the ending that it is walked for; else 0.
    pub unwinding: Cell<u8>,
    pub first_mask: Cell<u64>,
    pub mask_changed: Cell<bool>,
    pub replaced_actions: Stack<(u64, [u64; 4]), 64>,
    pub follow: follow::State,
    pub call_edits: call_edits::State,
    pub streams: streams::State,
    pub coverage: coverage::State,
    pub descriptors: files::descriptors::State,
    pub overlay: files::overlay::State,
    pub handlers: handlers::State,
    pub faults: faults::State,
    pub leaks: leaks::State,
    pub probes: probes::State,
    pub mappings: mappings::State,
    pub breakpoints: breakpoints::State,
    pub blocks: blocks::State,
    pub checks: checks::State,
    pub heap: heap::State,
    pub idle_calls: idle_calls::State,
    pub stack: [Cell<u8>; STACK_BYTES],
    pub signal_stack: [Cell<u8>; STACK_BYTES],
    pub arguments: [Cell<u8>; MAX_ARGUMENT_BYTES],
    pub pages: pages::State,
}

const _: () = {
    assert!(size_of::<Shared>() as u64 <= SETUP_ADDRESS - SHARED_ADDRESS);
    assert!(size_of::<Setup>() as u64 <= PRIVATE_ADDRESS - SETUP_ADDRESS);
    assert!(size_of::<Private>() as u64 <= HEAP_ADDRESS - PRIVATE_ADDRESS);
};

pub fn shared() -> &'static Shared {
    // SAFETY: the controller maps the area before it parks a snapshot, and only snapshots come here.
    unsafe { &*(SHARED_ADDRESS as *const Shared) }
}

pub fn setup() -> &'static Setup {
    // SAFETY: as for `shared`. The controller writes it only between commands.
    unsafe { &*(SETUP_ADDRESS as *const Setup) }
}

pub fn private() -> &'static Private {
    // SAFETY: as for `shared`.
    unsafe { &*(PRIVATE_ADDRESS as *const Private) }
}

pub fn rewinding() -> bool {
    private().mode.get() == Mode::Rewind
}

pub fn current_case() -> usize {
    shared().batch.next.load(Relaxed) as usize % MAX_CASES
}

pub fn update_result(change: impl FnOnce(&mut CaseResult)) {
    let mut result = private().result.get();
    change(&mut result);
    private().result.set(result);
}

/// A list with a fixed capacity that is valid, and empty, when zeroed.
#[repr(C)]
pub struct Stack<T, const N: usize> {
    count: Cell<usize>,
    items: [Cell<T>; N],
}

impl<T: Copy, const N: usize> Stack<T, N> {
    /// Returns false if there is no room.
    pub fn push(&self, item: T) -> bool {
        let Some(slot) = self.items.get(self.count.get()) else { return false };
        slot.set(item);
        self.count.set(self.count.get() + 1);
        true
    }

    pub fn pop(&self) -> Option<T> {
        self.count.set(self.count.get().checked_sub(1)?);
        Some(self.items[self.count.get()].get())
    }

    pub fn swap_remove(&self, index: usize) {
        if let Some(last) = self.pop() {
            self.items[index].set(last);
        }
    }

    pub fn items(&self) -> &[Cell<T>] {
        &self.items[..self.count.get()]
    }

    pub fn clear(&self) {
        self.count.set(0);
    }

    pub fn room(&self) -> usize {
        N - self.count.get()
    }

    pub fn is_full(&self) -> bool {
        self.count.get() == N
    }
}
