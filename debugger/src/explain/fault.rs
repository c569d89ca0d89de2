//! The values that a crash is about.

use iced_x86::{FlowControl, Mnemonic};
use nix::sys::signal::Signal;
use retake_agent::protocol::Registers;
use retake_process::Result;
use retake_program::code::{decode, reports_index};
use retake_trace::step::{End, Traps};
use retake_trace::timeline::{BadAccess, Direction};

use crate::Session;
use crate::machine_code::{Holder, address_inputs, callee, instruction_at, value_inputs};
use crate::view::users_frame;

const RAX: usize = 0;
const RDI: usize = Registers::ARGUMENTS[0];
const RSI: usize = Registers::ARGUMENTS[1];
const RDX: usize = Registers::ARGUMENTS[2];

impl Session {
    /// Goes to the user's instruction that fails. With no holders, it is a decision that has led there.
    pub(super) fn go_to_fault(&mut self) -> Result<Vec<Holder>> {
        self.go_to(i64::MAX)?;
        match (self.timeline.end().clone(), self.timeline.bad_access) {
            (End::Sanitizer, Some(access)) => Ok(self.arguments_behind(access)),
            (End::Signal { signal: Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGFPE, address }, _) => {
                self.fault_inputs(address)
            }
            (End::Hung, _) => Ok(Vec::new()),
            _ => self.back_to_users_code().map(|()| self.bad_index().into_iter().collect()),
        }
    }

    /// At the report of an index outside its array, the index.
    fn bad_index(&self) -> Option<Holder> {
        let (space, address) = (self.timeline.space(), self.timeline.tracee().registers.rip);
        let loaded = space.module_at(address)?;
        let at = loaded.file_address(address);
        let call = decode(loaded.module.bytes_at(at)?, at.0).next()?;
        reports_index(&loaded.module, &call).then_some(Holder::Register(RSI))
    }

    /// At a call of a check or of a library: the pointer that leads to the access, and a size that carries it too far.
    fn arguments_behind(&self, access: BadAccess) -> Vec<Holder> {
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let values = tracee.registers.general();
        let name = instruction_at(tracee, tracee.registers.rip)
            .and_then(|call| callee(tracee, &space, &call))
            .unwrap_or_default();
        if name.starts_with("__asan_report") {
            return vec![Holder::Register(RDI)];
        }
        // A register that is no argument may still hold an address that is nearer.
        let (all, distance) = (Registers::ARGUMENTS, |number: &usize| access.address.wrapping_sub(values[*number]));
        let within = all
            .into_iter()
            .filter(|number| distance(number) <= access.size)
            .take(2)
            .min_by_key(|number| (*number != RDI && *number != RSI, distance(number)));
        let pointer = within.or(all.into_iter().min_by_key(distance)).unwrap_or(RDI);
        let size = (pointer != RDX && values[RDX] == access.size).then_some(RDX);
        size.into_iter().chain([pointer]).map(Holder::Register).collect()
    }

    fn fault_inputs(&mut self, address: u64) -> Result<Vec<Holder>> {
        let is_bad_jump = address == self.timeline.tracee().registers.rip
            && self.timeline.end() != &End::Signal { signal: Signal::SIGFPE, address };
        if is_bad_jump {
            self.timeline.step(Direction::Backwards, &Traps::default())?;
        }
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let Some(instruction) = instruction_at(tracee, tracee.registers.rip) else { return Ok(Vec::new()) };
        if users_frame(tracee, &space).is_some_and(|frame| frame.address != tracee.registers.rip) {
            self.back_to_users_code()?;
            return Ok(self.arguments_behind(BadAccess { address, size: u64::MAX }));
        }
        let mut values = value_inputs(&instruction, tracee.registers);
        Ok(match instruction.mnemonic() {
            Mnemonic::Div | Mnemonic::Idiv => {
                values.retain(|holder| !matches!(holder, Holder::Register(RAX | RDX)));
                values
            }
            _ if is_bad_jump || instruction.flow_control() == FlowControl::Return => values,
            _ => address_inputs(&instruction),
        })
    }
}
