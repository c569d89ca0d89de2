//! Finds a frame's caller, by the call frame information in `.eh_frame`.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext, UnwindSection};

use crate::location::{evaluate, word};
use crate::{FileAddr, FrameState, Module, Storage};

/// DWARF's number for rsp.
pub const STACK_POINTER: usize = 7;
/// DWARF's number for rip.
pub const PROGRAM_COUNTER: usize = 16;
/// rbx, rbp and r12 to r15, which a callee hands back as it got them.
pub const PRESERVED: [usize; 6] = [3, 6, 12, 13, 14, 15];

/// The general registers and the program counter, by DWARF's numbers.
pub type FrameRegisters = [Option<u64>; 17];

/// The frame above another.
pub struct Caller {
    /// The callee's frame address.
    pub frame_address: u64,
    /// As far as they can be restored.
    pub registers: FrameRegisters,
    /// Whether a signal interrupted it, so that its program counter is no return address.
    pub was_interrupted: bool,
}

impl Module {
    /// `address` is the instruction that `frame` is at.
    pub fn caller(&self, FileAddr(address): FileAddr, frame: &dyn FrameState) -> Option<Caller> {
        let (frames_address, frames) = self.section(".eh_frame")?;
        let frames = EhFrame::new(frames, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(frames_address.0);
        let entry = match self.section(".eh_frame_hdr") {
            Some((index_address, index)) => {
                let bases = bases.clone().set_eh_frame_hdr(index_address.0);
                EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?.table()?.fde_for_address(
                    &frames,
                    &bases,
                    address,
                    EhFrame::cie_from_offset,
                )
            }
            // A static program has no index.
            None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
        }
        .ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;
        let compute = |expression: &gimli::UnwindExpression<usize>, first: Option<u64>| {
            let mut evaluation = expression.get(&frames).ok()?.evaluation(entry.cie().encoding());
            first.into_iter().for_each(|value| evaluation.set_initial_value(value));
            if let Storage::Memory(address) = evaluate(evaluation, frame, None, &|_| None)? {
                Some(address)
            } else {
                None
            }
        };
        let current = |number: u16| frame.register(number).map(|value| value as u64);
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => current(register.0)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => compute(expression, None)?,
        };
        let load = |address| Some(frame.read(address, 8)).filter(|bytes| bytes.len() == 8).map(|bytes| word(&bytes));
        let registers = std::array::from_fn(|number| match row.register(gimli::Register(number as u16)) {
            Some(RegisterRule::Offset(offset)) => load(frame_address.wrapping_add_signed(offset)),
            Some(RegisterRule::ValOffset(offset)) => Some(frame_address.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => current(other.0),
            Some(RegisterRule::Expression(expression)) => load(compute(&expression, Some(frame_address))?),
            Some(RegisterRule::ValExpression(expression)) => compute(&expression, Some(frame_address)),
            Some(RegisterRule::SameValue) => current(number as u16),
            None if number == STACK_POINTER => Some(frame_address),
            None if PRESERVED.contains(&number) => current(number as u16),
            _ => None,
        });
        Some(Caller { frame_address, registers, was_interrupted: entry.is_signal_trampoline() })
    }
}
