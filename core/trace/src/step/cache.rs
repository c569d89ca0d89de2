//! The counting copies of a call's code, in memory that retake and all tracees share. Only one of them runs at a time.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

use iced_x86::{Instruction, Register};
use memmap2::MmapMut;
use retake_agent::protocol::PAGE;
use retake_process::Result;
use retake_process::remote::{Mapping, SYSCALL_BYTES, memory_file, read_mappings};

use super::emit::{Emitter, INT3, distance};
use super::{Detail, End, Guard, Tracee, Traps, WatchKind};

/// Application memory to every sanitizer, just below where the kernel puts a program.
pub const BASE: u64 = 0x5500_0000_0000;
/// How many instructions may still run. An exit from a trace traps once this is negative.
pub const LEFT: u64 = BASE;
/// The program's value of the register that the counting code has borrowed, and of a second one.
pub const SPILL: u64 = BASE + 8;
pub const SECOND_SPILL: u64 = BASE + 16;
/// Where an indirect branch leads.
pub const TARGET: u64 = BASE + 24;
pub const LOG_END: u64 = BASE + 32;
/// Room for the path of a file that a tracee is to open.
pub const PATH: u64 = BASE + 64;
/// Room for what a guard saves and computes.
pub const GUARD_SLOTS: u64 = BASE + PAGE / 2;
/// For each marked branch that has run: its target, `LEFT`, and its address. Or else a `Footprint` of each instruction.
pub const LOG: u64 = BASE + PAGE;
pub const LOG_ENTRY_BYTES: u64 = 24;
pub const LOG_ENTRIES: u64 = 1 << 20;
/// For the low 16 bits of an address, the newest trace that may start there.
pub const TABLE: u64 = LOG + LOG_ENTRY_BYTES * LOG_ENTRIES + PAGE;
pub const TRAP_STUB: u64 = TABLE + (8 << 16);
/// `syscall; int3`
pub const SYSCALL_STUB: u64 = TRAP_STUB + 1;
/// Room for one instruction and a trap.
pub const SPARE_STUB: u64 = TRAP_STUB + 4;
const STUB_BYTES: usize = 32;
const CODE_END: u64 = TRAP_STUB + (256 << 20);

const AREAS: [(Range<u64>, i32); 2] =
    [(BASE..TABLE, libc::PROT_READ | libc::PROT_WRITE), (TABLE..CODE_END, libc::PROT_READ | libc::PROT_EXEC)];

/// The copy of one instruction. Before it, every register holds the program's value.
#[derive(Clone)]
pub struct Site {
    pub original: u64,
    pub copy: Range<u64>,
    /// How many instructions of its trace come before it, and how many there are.
    pub index: u8,
    pub trace_length: u8,
    /// The register that the copy borrows.
    pub borrowed: Option<Register>,
    /// False where the copy relies on the instruction before it.
    pub can_enter: bool,
    pub first_byte: u8,
    /// Where the instruction itself begins, after any guard.
    pub body: u64,
    /// With a guard, the place in it that traps.
    pub guard_holds: Option<u64>,
}

/// A trap on the way out of a trace. The instructions are counted, and rcx is in `SPILL`.
#[derive(Clone, Copy)]
pub enum Exit {
    /// `link` is the jump to point at the target's trace, once there is one.
    To {
        target: u64,
        link: Option<u64>,
    },
    Indirect,
}

pub struct Cache {
    pub file: File,
    map: MmapMut,
    pub gate: u64,
    pub ends: Vec<(u64, End)>,
    /// Branches whose outcomes are logged.
    pub marked: BTreeSet<u64>,
    /// What is logged of every instruction, if anything.
    pub detail: Option<Detail>,
    /// As last read. It is read again for an address that it lacks.
    executable: Vec<Mapping>,
    /// The pages of code that have been read.
    pages: HashMap<u64, Vec<u8>>,
    /// Whether code in writable memory is taken to change. Under the agent, it is only writable for the agent's sake.
    pub expects_new_code: bool,
    pub vdso: Range<u64>,
    epoch: Option<u64>,
    pub free: u64,
    /// Sorted by the address of the copy.
    pub sites: Vec<Site>,
    pub by_original: HashMap<u64, Vec<usize>>,
    /// For the first instruction of each trace, its copy.
    pub traces: HashMap<u64, u64>,
    /// By the address of the `int3`.
    pub exits: HashMap<u64, Exit>,
    /// The guards that are among the copies, and those of them that are in use.
    pub guards: Rc<BTreeMap<u64, Guard>>,
    active_guards: Rc<BTreeMap<u64, Guard>>,
    armed: Rc<BTreeSet<u64>>,
}

impl Cache {
    pub fn new(ends: Vec<(u64, End)>, gate: u64) -> Result<Self> {
        let file = memory_file("retake-steps", &[])?;
        file.set_len(CODE_END - BASE)?;
        // SAFETY: only tracees share the file, and they are stopped whenever this mapping is used.
        let map = unsafe { MmapMut::map_mut(&file) }?;
        Ok(Self {
            file,
            map,
            gate,
            ends,
            marked: BTreeSet::new(),
            detail: None,
            executable: Vec::new(),
            pages: HashMap::new(),
            expects_new_code: false,
            vdso: 0..0,
            epoch: None,
            free: 0,
            sites: Vec::new(),
            by_original: HashMap::new(),
            traces: HashMap::new(),
            exits: HashMap::new(),
            guards: Rc::default(),
            active_guards: Rc::default(),
            armed: Rc::default(),
        })
    }

    /// The arguments of the calls of `mmap` that give it to a process, which has its file under this descriptor.
    pub fn mappings(descriptor: u64) -> [[u64; 6]; 2] {
        let flags = (libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE) as u64;
        AREAS.map(|(area, protection)| {
            [area.start, area.end - area.start, protection as u64, flags, descriptor, area.start - BASE]
        })
    }

    pub fn put(&mut self, address: u64, bytes: &[u8]) {
        self.map[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn word(&self, address: u64) -> u64 {
        self.map[(address - BASE) as usize..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }

    pub fn set_word(&mut self, address: u64, value: u64) {
        self.put(address, &value.to_le_bytes());
    }

    pub fn forget(&mut self) {
        self.epoch = None;
    }

    /// Starts afresh if the copies are of other code than the tracee has, or if room is running out.
    pub fn prepare_for(&mut self, tracee: &Tracee) -> Result<()> {
        const RESERVE: u64 = 1 << 20;
        if self.epoch == Some(tracee.code_epoch) && self.free < CODE_END - RESERVE {
            return Ok(());
        }
        self.read_executable(tracee)?;
        self.pages.clear();
        self.sites.clear();
        self.by_original.clear();
        self.traces.clear();

        let mut code = Emitter { start: TRAP_STUB, bytes: vec![INT3, 0x0f, 0x05, INT3] };
        code.bytes.resize(STUB_BYTES, INT3);
        let miss = code.here();
        code.load(Register::RDX, SECOND_SPILL);
        self.exits = HashMap::from([(code.here(), Exit::Indirect)]);
        code.raw(&[INT3]);
        self.put(TABLE, &miss.to_le_bytes().repeat(1 << 16));
        self.put(code.start, &code.bytes);
        (self.free, self.epoch) = (code.here(), Some(tracee.code_epoch));
        Ok(())
    }

    pub fn read_executable(&mut self, tracee: &Tracee) -> Result<()> {
        self.executable = read_mappings(tracee.pid)?;
        self.executable.retain(|mapping| mapping.allows(libc::PROT_EXEC) && mapping.addresses.start != TABLE);
        let vdso = self.executable.iter().find(|mapping| mapping.name.as_os_str() == "[vdso]");
        self.vdso = vdso.map_or(0..0, |vdso| vdso.addresses.clone());
        Ok(())
    }

    /// Whether any of these addresses is known to be code.
    pub fn has_code_in(&self, addresses: &Range<u64>) -> bool {
        self.executable.iter().any(|code| code.addresses.start < addresses.end && addresses.start < code.addresses.end)
    }

    /// Whether the program can change the code at this address, so that a copy of it is good for one use only.
    pub fn is_fleeting(&self, address: u64) -> bool {
        self.expects_new_code
            && self.executable.iter().any(|code| code.allows(libc::PROT_WRITE) && code.addresses.contains(&address))
    }

    pub fn end_at(&self, address: u64) -> Option<&End> {
        // The agent's only other business during a call is to end it when it leaves by `longjmp`.
        let in_agent = (address == self.gate.wrapping_sub(SYSCALL_BYTES)).then_some(&End::Jumped);
        self.ends.iter().find(|(at, _)| *at == address).map(|(_, end)| end).or(in_agent)
    }

    /// The instruction at `address` and its bytes, if there is executable code there.
    pub fn decode(&mut self, tracee: &Tracee, address: u64) -> Option<(Instruction, Vec<u8>)> {
        const LONGEST_INSTRUCTION: usize = 15;
        let first_byte = address..address.saturating_add(1);
        if !self.has_code_in(&first_byte) {
            self.read_executable(tracee).ok().filter(|()| self.has_code_in(&first_byte))?;
        }
        let (start, offset) = (address / PAGE * PAGE, (address % PAGE) as usize);
        let mut bytes = if self.is_fleeting(address) || offset + LONGEST_INSTRUCTION > PAGE as usize {
            tracee.memory().read(address, LONGEST_INSTRUCTION)
        } else {
            let page = match self.pages.entry(start) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Some(tracee.memory().read(start, PAGE as usize)).filter(|page| !page.is_empty())?)
                }
            };
            page.get(offset..offset + LONGEST_INSTRUCTION)?.to_vec()
        };
        let instruction = retake_program::code::decode(&bytes, address).next()?;
        bytes.truncate(instruction.len());
        Some((instruction, bytes))
    }

    /// The site from which a tracee at `address` goes on. `None` if that instruction cannot be copied.
    pub fn entry(&mut self, tracee: &Tracee, address: u64) -> Option<usize> {
        let known =
            self.by_original.get(&address).and_then(|sites| sites.iter().find(|&&site| self.sites[site].can_enter));
        known.copied().or_else(|| self.translate(tracee, address))
    }

    /// Makes the next exit to `target` go there without a trap.
    pub fn link(&mut self, tracee: &Tracee, target: u64, jump: Option<u64>) {
        if !self.traces.contains_key(&target) && !self.is_fleeting(target) {
            self.translate(tracee, target);
        }
        if let (Some(&copy), Some(field)) = (self.traces.get(&target), jump) {
            self.put(field, &distance(field, copy));
        }
    }

    pub fn site_at(&self, copy: u64) -> Option<usize> {
        self.sites
            .partition_point(|site| site.copy.start <= copy)
            .checked_sub(1)
            .filter(|&site| self.sites[site].copy.contains(&copy))
    }

    pub fn set_trap(&mut self, site: usize, is_set: bool) {
        let Site { copy, first_byte, .. } = &self.sites[site];
        self.map[(copy.start - BASE) as usize] = if is_set { INT3 } else { *first_byte };
    }

    /// Leaves a trap at the site exactly if it is a breakpoint, or else its guard to decide.
    pub fn settle(&mut self, site: usize) {
        let Site { original, ref copy, body, guard_holds, .. } = self.sites[site];
        let is_guarded = guard_holds.is_some() && self.active_guards.contains_key(&original);
        if guard_holds.is_some() {
            // A guard comes after a `nop`, and a jump that may skip it.
            let field = copy.start + 2;
            self.put(field, &if is_guarded { [0; 4] } else { distance(field, body) });
        }
        self.set_trap(site, !is_guarded && self.armed.contains(&original));
    }

    pub fn arm(&mut self, traps: &Traps) {
        // A guard's own reads would count.
        let has_read_watch = traps.watches.iter().any(|watch| watch.kind != WatchKind::Write);
        let guards = if has_read_watch { Rc::default() } else { traps.guards.clone() };
        let mut changed = Vec::new();
        if guards != self.active_guards {
            if guards.iter().any(|(address, guard)| self.guards.get(address) != Some(guard)) {
                self.guards = guards.clone();
                self.forget();
            }
            self.active_guards = guards;
            changed.extend(self.guards.keys());
        }
        if !Rc::ptr_eq(&self.armed, &traps.breakpoints) {
            let before = std::mem::replace(&mut self.armed, traps.breakpoints.clone());
            changed.extend(before.symmetric_difference(&traps.breakpoints));
        }
        for address in changed {
            self.by_original.get(&address).cloned().into_iter().flatten().for_each(|site| self.settle(site));
        }
    }
}
