//! Runs a tracee through the counting copies, and turns each stop there into a state of the program.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use retake_process::remote::Registers;
use retake_process::{Error, Result};

use super::cache::*;
use super::trace::MAX_TRACE;
use super::tracee::Heeding;
use super::{Detail, End, Footprint, Halt, Operands, Stepper, Tracee, Traps, Watch, WatchKind};

/// A marked branch that has run.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    /// The position of the branch itself.
    pub position: u64,
    /// Its address.
    pub from: u64,
    /// Where it has led.
    pub to: u64,
}

/// One stay in the copies.
struct Flight {
    /// The position at the start of the current trace, plus `LEFT`.
    origin: i64,
    /// Sites whose traps differ from the breakpoints for now.
    changed: Vec<usize>,
    hit: Option<Watch>,
    is_interrupted: bool,
}

impl Flight {
    fn position(&self, left: u64, index: u8) -> u64 {
        (self.origin.wrapping_sub(left as i64) + i64::from(index)) as u64
    }
}

impl Stepper {
    /// Runs up to the position `limit`. A breakpoint at the first instruction is ignored.
    pub fn run(&mut self, tracee: &mut Tracee, limit: u64, traps: &Traps) -> Result<Halt> {
        if Watch::fit(&traps.watches) {
            self.run_in_copies(tracee, limit, traps)
        } else {
            self.run_with_wide_watches(tracee, limit, traps)
        }
    }

    pub(super) fn run_in_copies(&mut self, tracee: &mut Tracee, limit: u64, traps: &Traps) -> Result<Halt> {
        let first = tracee.position;
        self.cache.arm(traps);
        loop {
            self.cache.prepare_for(tracee)?;
            let address = tracee.registers.rip;
            let is_first = tracee.position == first;
            let is_breakpoint = traps.breakpoints.contains(&address);
            if is_breakpoint && !is_first {
                return Ok(Halt::Breakpoint);
            }
            if tracee.position >= limit {
                return Ok(Halt::Limit);
            }
            if let Some(end) = self.cache.end_at(address) {
                return Ok(Halt::End(end.clone()));
            }
            let Some(site) = self.cache.entry(tracee, address) else { return Ok(Halt::Outside) };
            tracee.set_watches(&traps.watches)?;
            let mut flight =
                self.take_off(site, tracee.position, if is_breakpoint { 1 } else { limit - tracee.position });
            let outcome = tracee.start_at(self.cache.sites[site].body).and_then(|()| self.follow(tracee, &mut flight));
            self.read_log(&flight);
            flight.changed.iter().for_each(|&site| self.cache.settle(site));
            match (outcome?, flight.hit) {
                (Some(end), _) => return Ok(Halt::End(end)),
                (None, Some(watch)) => return Ok(Halt::Watch(watch)),
                (None, None) if flight.is_interrupted => return Ok(Halt::Limit),
                (None, None) => {}
            }
        }
    }

    fn take_off(&mut self, site: usize, position: u64, most: u64) -> Flight {
        /// Each process pays a fault for each page of the log that it touches, which is more than a stop costs.
        const MOST_WITH_VALUES: u64 = 8192;
        let most = most.min(match self.cache.detail {
            Some(Detail::Values) => MOST_WITH_VALUES,
            None if self.cache.marked.is_empty() => 1 << 48,
            // Every instruction might be a marked branch.
            _ => LOG_ENTRIES * LOG_ENTRY_BYTES / Detail::Addresses.entry_bytes(),
        });
        self.cache.set_word(LOG_END, LOG);
        let left = most as i64 - MAX_TRACE as i64 - 1;
        let origin = position as i64 - i64::from(self.cache.sites[site].index) + left;
        let mut flight = Flight { origin, changed: vec![site], hit: None, is_interrupted: false };
        self.cache.set_word(LEFT, left as u64);
        self.cache.set_trap(site, false);
        if left < 0 {
            self.stop_within_trace(site, most as usize, &mut flight);
        }
        flight
    }

    /// Makes the tracee stop `count` instructions after `site`, or as it leaves that trace if that is sooner.
    fn stop_within_trace(&mut self, site: usize, count: usize, flight: &mut Flight) {
        flight.origin += -1 - self.cache.word(LEFT) as i64;
        self.cache.set_word(LEFT, u64::MAX);
        let Site { index, trace_length, .. } = self.cache.sites[site];
        if usize::from(index) + count < usize::from(trace_length) {
            self.cache.set_trap(site + count, true);
            flight.changed.push(site + count);
        }
    }

    /// Waits until the tracee is between two of the program's instructions.
    fn follow(&mut self, tracee: &mut Tracee, flight: &mut Flight) -> Result<Option<End>> {
        loop {
            let signal = tracee.wait()?;
            let info = tracee.signal_info()?;
            let (code, address) = (info.code(), info.address());
            tracee.load_registers()?;
            let at = tracee.registers.rip;
            match signal {
                Signal::SIGTRAP if code == libc::TRAP_HWBKPT => self.note_watch(tracee, flight)?,
                Signal::SIGTRAP if code == libc::SI_KERNEL => return self.land(tracee, flight, at - 1).map(|()| None),
                Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGILL | Signal::SIGFPE if code > 0 => {
                    let site = &self.cache.sites[self.cache.site_at(at).ok_or(Error::Strayed)?];
                    if let Some(holds) = site.guard_holds.filter(|_| at < site.body) {
                        tracee.start_at(holds)?;
                        continue;
                    }
                    if let Some(number) = site.borrowed.and_then(Registers::number) {
                        *tracee.registers.general_mut()[number] = self.cache.word(SPILL);
                    }
                    (tracee.registers.rip, tracee.position) =
                        (site.original, flight.position(self.cache.word(LEFT), site.index));
                    let address = if address == at { site.original } else { address };
                    tracee.fault = info;
                    tracee.fault.0[2] = address;
                    return Ok(Some(End::Signal { signal, address }));
                }
                _ => {
                    tracee.note_signal()?;
                    tracee.keep_signals_out()?;
                    let is_heeded = tracee.heeds == Heeding::All
                        || (tracee.heeds == Heeding::AllButTimers && !info.is_from_timer());
                    let site = self.cache.site_at(at).map(|site| &self.cache.sites[site]);
                    if is_heeded && site.is_some_and(|site| site.copy.start == at && site.can_enter) {
                        flight.is_interrupted = true;
                        return self.land(tracee, flight, at).map(|()| None);
                    }
                }
            }
            tracee.go_on(None)?;
        }
    }

    /// The processor stops after the access, which may be in the middle of an instruction's copy.
    fn note_watch(&mut self, tracee: &mut Tracee, flight: &mut Flight) -> Result<()> {
        let site = self.cache.site_at(tracee.registers.rip - 1).ok_or(Error::Strayed)?;
        let accesses = self.accesses_at(tracee, self.cache.sites[site].original);
        let reads = || accesses.iter().flatten().any(|access| access.reads);
        if let Some(watch) = tracee.hit_watches()?.into_iter().find(|watch| watch.kind != WatchKind::Read || reads()) {
            flight.hit.get_or_insert(watch);
            self.stop_within_trace(site, 1, flight);
        }
        Ok(())
    }

    fn land(&mut self, tracee: &mut Tracee, flight: &Flight, trap: u64) -> Result<()> {
        let left = self.cache.word(LEFT);
        let Some(&exit) = self.cache.exits.get(&trap) else {
            let site = &self.cache.sites[self.cache.site_at(trap).ok_or(Error::Strayed)?];
            (tracee.registers.rip, tracee.position) = (site.original, flight.position(left, site.index));
            return Ok(());
        };
        let (target, link) = match exit {
            Exit::To { target, link } => (target, link),
            Exit::Indirect => (self.cache.word(TARGET), None),
        };
        (tracee.registers.rip, tracee.registers.rcx, tracee.position) =
            (target, self.cache.word(SPILL), flight.position(left, 0));
        if left as i64 >= 0 {
            self.cache.link(tracee, target, link);
        }
        Ok(())
    }

    fn read_log(&mut self, flight: &Flight) {
        let end = self.cache.word(LOG_END).clamp(LOG, LOG + LOG_ENTRY_BYTES * LOG_ENTRIES);
        if let Some(detail) = self.cache.detail {
            let Some((footprints, operands)) = &mut self.collected else { return };
            for entry in (LOG..end).step_by(detail.entry_bytes() as usize) {
                let word = |index: u8| self.cache.word(entry + 8 * u64::from(index));
                let [left, address, operand, stack, count] = [0, 1, 2, 3, 4].map(word);
                footprints.push(Footprint { position: flight.position(left, 0), address, operand, stack, count });
                if detail == Detail::Values {
                    operands.push(Operands::read(word));
                }
            }
            return;
        }
        self.branches.extend((LOG..end).step_by(LOG_ENTRY_BYTES as usize).map(|entry| Branch {
            position: flight.position(self.cache.word(entry + 8), 0).wrapping_sub(1),
            from: self.cache.word(entry + 16),
            to: self.cache.word(entry),
        }));
    }

    /// From now on, runs note the outcome of each of these branches.
    pub fn mark_branches(&mut self, addresses: BTreeSet<u64>) {
        self.cache.marked = addresses;
        self.cache.forget();
        self.branches.clear();
    }

    /// Sets what runs log of every instruction from now on. A change makes all code be translated again.
    pub(crate) fn set_detail(&mut self, detail: Option<Detail>) {
        if std::mem::replace(&mut self.cache.detail, detail) != detail {
            self.cache.forget();
        }
    }

    /// The marked branches that have run since this was last asked.
    pub fn take_branches(&mut self) -> Vec<Branch> {
        std::mem::take(&mut self.branches)
    }
}
