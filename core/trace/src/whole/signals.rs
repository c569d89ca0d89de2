//! Gives the recorded program its signals, each at a counted position.

use retake_process::remote::{Disposition, SignalInfo, signal_bit};

use super::family::CRASH_SIGNALS;
use super::recorder::{Recorder, Step, Suspect};
use crate::step::cache::{SPARE_STUB, TRAP_STUB};
use crate::step::outside::{ended_by, enter_handler, step_natively};
use crate::step::remapping::contents;
use crate::step::{Effect, End, Event, accesses, is_plain};

impl Recorder<'_> {
    /// A signal that the current thread has been sent, and has not blocked.
    pub fn take_signal(&mut self) -> Option<SignalInfo> {
        let thread = self.thread();
        let index = thread.tracee.pending.iter().position(|signal| thread.mask & signal_bit(signal.number()) == 0)?;
        Some(thread.tracee.pending.remove(index))
    }

    pub fn deliver(&mut self, signal: SignalInfo) -> Step {
        let effect = Effect::new(Event::Signal(Box::new(signal)), self.tracee().registers);
        self.deliver_as(signal, effect)
    }

    /// The handler of a program's own `int3` returns to the instruction after it.
    pub fn deliver_trap(&mut self) -> Step {
        let effect = Effect::new(Event::Instruction, self.tracee().registers);
        self.tracee().registers.rip += 1;
        self.deliver_as(SignalInfo::new(libc::SIGTRAP, libc::SI_KERNEL), effect)
    }

    fn deliver_as(&mut self, signal: SignalInfo, effect: Effect) -> Step {
        let (tracee, stepper, _) = self.parts();
        if tracee.disposition(signal.number())? == Disposition::Harmless
            && effect.event != Event::Instruction
            && !signal.is_fault()
        {
            return Ok(self.thread().restore_mask()?);
        }
        // Only a thread that has stopped at a signal can be given one.
        let registers = tracee.registers;
        tracee.keep_signals_out()?;
        stepper.run_natively(tracee, TRAP_STUB)??;
        tracee.registers = registers;
        self.thread().restore_mask()?;
        self.enter_handler(signal, effect)
    }

    /// For a thread that has stopped at a signal.
    pub fn enter_handler(&mut self, signal: SignalInfo, mut effect: Effect) -> Step {
        let (number, thread) = (self.current, self.thread());
        let position = thread.tracee.position;
        enter_handler(&mut thread.tracee, signal, &mut effect)??;
        thread.mask = thread.tracee.signal_mask()?;
        let handler = Some((number, thread.tracee.registers.rsp));
        // A fault in a handler, or the `abort` that ends it, is only a consequence.
        if CRASH_SIGNALS.contains(&signal.number())
            && self.suspect.as_ref().is_none_or(|known| known.handler.is_none() && signal.is_fault())
        {
            self.suspect = Some(Suspect { is_fatal: false, position, end: ended_by(signal), signal, handler });
        }
        Ok(self.add(effect)?)
    }

    /// Forgets a signal whose handler the current thread has left, by a return or a jump.
    pub fn acquit(&mut self, is_returning: bool) {
        /// A handler's own frames are not this far below the kernel's.
        const HANDLER_STACK: u64 = 256 << 10;
        let (current, stack) = (self.current, self.tracee().registers.rsp);
        let has_left = |(thread, frame): (u32, u64)| {
            thread == current && (is_returning || !(frame.saturating_sub(HANDLER_STACK)..frame).contains(&stack))
        };
        self.suspect.take_if(|suspect| suspect.handler.is_some_and(has_left));
    }

    /// Runs one instruction that has faulted on shared memory, and records all that it has used.
    pub fn use_shared_memory(&mut self) -> Step {
        const UNKNOWN: End = End::Cut("it uses shared memory by an instruction that retake cannot record");
        let (tracee, stepper, shared) = self.parts();
        let before = tracee.registers;
        let (instruction, bytes) = stepper.cache.decode(tracee, before.rip).ok_or(UNKNOWN)?;
        let used = accesses(&instruction, before).ok_or(UNKNOWN)?;
        shared.set_closed(tracee, false)?;
        tracee.keep_signals_out()?;
        let outcome = if instruction.is_string_instruction() {
            // A single step would make only one of its rounds.
            stepper.cache.put(SPARE_STUB, &[&bytes[..], &[0xcc]].concat());
            stepper.run_natively(tracee, SPARE_STUB)?.map(|()| tracee.registers.rip = instruction.next_ip())
        } else {
            step_natively(tracee, None)?
        };
        if outcome.is_err() {
            tracee.registers = before;
            let fault = tracee.fault;
            return self.deliver(fault);
        }
        let mut effect = Effect::new(Event::SharedAccess, before);
        for access in used.iter().filter(|access| access.writes || shared.has(access.addresses.start)) {
            let (address, length) = (access.addresses.start, access.addresses.end - access.addresses.start);
            let (address, mut bytes) = contents(tracee, address, length.min(1 << 30))?;
            bytes.truncate(length as usize);
            bytes.shrink_to_fit();
            if access.writes { &mut effect.writes } else { &mut effect.refreshed }.push((address, bytes));
        }
        effect.extended_state = (!is_plain(&instruction)).then(|| tracee.extended_state()).transpose()?;
        self.thread().restore_mask()?;
        self.add(effect)?;
        // What it waits for may be up to a child that waits for retake.
        self.hear().map(drop)
    }
}
