//! Memory that more than the program's own instructions can change: another view of the same file, or a child.
//!
//! Such a mapping is closed while the program runs. Each instruction that faults there is run on its own, and what it
//! has read and written is recorded, so a replay needs no shared memory at all.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use retake_agent::protocol::PAGE;
use retake_process::Result;
use retake_process::remote::read_mappings;

use crate::step::Tracee;
use crate::step::cache::{BASE, TABLE};

#[derive(Clone)]
struct View {
    addresses: Range<u64>,
    protection: u64,
    /// The device and the inode of its file.
    file: Option<(u64, u64)>,
    /// One view that nothing else uses is as good as private memory, and far quicker.
    is_contested: bool,
}

/// The shared mappings of the recorded process.
#[derive(Default)]
pub struct SharedMemory {
    views: Vec<View>,
    is_closed: bool,
}

fn file_of(tracee: &Tracee, descriptor: u64) -> Option<(u64, u64)> {
    let facts = std::fs::metadata(format!("/proc/{}/fd/{}", tracee.pid, descriptor as i32)).ok()?;
    Some((facts.dev(), facts.ino()))
}

impl SharedMemory {
    /// For a process that has them from its parent.
    pub fn inherited(tracee: &Tracee) -> Result<Self> {
        let mappings = read_mappings(tracee.pid)?.into_iter();
        let own = mappings.filter(|mapping| mapping.shared && ![BASE, TABLE].contains(&mapping.addresses.start));
        let views = own.map(|mapping| View {
            is_contested: mapping.allows(libc::PROT_WRITE),
            addresses: mapping.addresses,
            protection: mapping.protection as u64,
            file: None,
        });
        Ok(Self { views: views.collect(), is_closed: false })
    }

    /// Each with its protection.
    pub fn all(&self) -> impl Iterator<Item = (&Range<u64>, u64)> {
        self.views.iter().map(|view| (&view.addresses, view.protection))
    }

    /// Whether the address is in any of them.
    pub fn has(&self, address: u64) -> bool {
        self.views.iter().any(|view| view.addresses.contains(&address))
    }

    /// Whether a fault at this address may be retake's doing.
    pub fn guards(&self, address: u64) -> bool {
        self.views.iter().any(|view| view.is_contested && view.addresses.contains(&address))
    }

    /// They are closed for the program's instructions, and open for the kernel.
    pub fn set_closed(&mut self, tracee: &mut Tracee, is_closed: bool) -> Result<()> {
        if std::mem::replace(&mut self.is_closed, is_closed) != is_closed {
            for View { addresses, protection, .. } in self.views.iter().filter(|view| view.is_contested) {
                let protection = if is_closed { 0 } else { *protection };
                tracee.inject(libc::SYS_mprotect, &[addresses.start, addresses.end - addresses.start, protection])?;
            }
        }
        Ok(())
    }

    /// Takes these addresses out of the views, and returns the parts that were there.
    fn cut(&mut self, start: u64, length: u64) -> Vec<View> {
        let end = start.saturating_add(length.next_multiple_of(PAGE));
        let hit: Vec<_> =
            self.views.extract_if(.., |view| view.addresses.start < end && start < view.addresses.end).collect();
        let part = |view: &View, addresses| View { addresses, ..view.clone() };
        let rests =
            hit.iter().flat_map(|view| [part(view, view.addresses.start..start), part(view, end..view.addresses.end)]);
        self.views.extend(rests.filter(|view| !view.addresses.is_empty()));
        hit.iter().map(|view| part(view, view.addresses.start.max(start)..view.addresses.end.min(end))).collect()
    }

    /// Returns whether there is any view of it.
    fn contest(&mut self, file: Option<(u64, u64)>) -> bool {
        let views = self.views.iter_mut().filter(|view| file.is_some() && view.file == file);
        views.map(|view| view.is_contested = true).count() > 0
    }

    /// Follows a system call that has succeeded. They are open then.
    #[expect(non_upper_case_globals, reason = "libc names the numbers so")]
    pub fn follow(&mut self, tracee: &Tracee, (number, arguments): (i64, [u64; 6]), result: u64) {
        use libc::*;
        let [first, second, third, flags, descriptor, _] = arguments;
        let span = |length: u64| result..result + length.next_multiple_of(PAGE);
        match number {
            SYS_mmap => {
                self.cut(result, second);
                if flags & MAP_SHARED as u64 != 0 {
                    let file = file_of(tracee, descriptor).filter(|_| flags & MAP_ANONYMOUS as u64 == 0);
                    let is_contested = self.contest(file);
                    self.views.push(View { addresses: span(second), protection: third, file, is_contested });
                }
            }
            SYS_munmap => _ = self.cut(first, second),
            SYS_mprotect => {
                let changed = self.cut(first, second);
                self.views.extend(changed.into_iter().map(|view| View { protection: third, ..view }));
            }
            SYS_mremap => {
                let moved = self.cut(first, second).pop();
                self.views.extend(moved.map(|view| View {
                    addresses: span(third),
                    is_contested: view.is_contested || view.file.is_some(),
                    ..view
                }));
            }
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_ftruncate | SYS_fallocate
                if self.views.iter().any(|view| view.file.is_some() && !view.is_contested) =>
            {
                self.contest(file_of(tracee, first));
            }
            _ => {}
        }
    }

    /// A System V segment is there to be shared.
    pub fn add_segment(&mut self, addresses: Range<u64>, protection: u64) {
        self.views.push(View { addresses, protection, file: None, is_contested: true });
    }

    /// A child has got all of them. The system's own read-only caches are not what it would write to.
    pub fn share_with_child(&mut self) {
        let is_writable = |view: &&mut View| view.protection & libc::PROT_WRITE as u64 != 0;
        self.views.iter_mut().filter(is_writable).for_each(|view| view.is_contested = true);
    }
}
