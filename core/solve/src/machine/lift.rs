//! Asks Ghidra's specification of x86-64 what an instruction does.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use libsla::{
    Address, AddressSpaceType, GhidraSleigh, InstructionLoader, OpCode, PcodeInstruction, PseudoOp, Sleigh, VarnodeData,
};
use retake_process::remote::Registers;
use retake_trace::flow::action::FLAGS;
use rustc_hash::FxHashMap;
use sleigh_config::processor_x86::{PSPEC_X86_64, SLA_X86_64};

use super::state::FLAG_COUNT;

/// An instruction works on a row of cells, one for each byte. Its operand in memory has the first ones.
pub const OPERAND_CELLS: usize = 64;

/// What a step reads or writes.
#[derive(Clone)]
pub enum Var {
    /// A value, and its size in bytes.
    Constant(u64, usize),
    Cells(Range<usize>),
}

impl Var {
    pub fn bits(&self) -> u32 {
        8 * match self {
            Self::Constant(_, bytes) => *bytes,
            Self::Cells(cells) => cells.len(),
        } as u32
    }
}

/// One operation of p-code.
pub enum Step {
    Assign {
        code: OpCode,
        inputs: Vec<Var>,
        output: Range<usize>,
    },
    /// Skips forwards to the step of this index. The one past the last stands for any other instruction.
    Skip {
        condition: Var,
        to: usize,
    },
}

/// A register that an instruction uses.
pub struct Used {
    /// As `FLAGS` explains.
    pub number: usize,
    pub cells: Range<usize>,
    pub is_written: bool,
}

/// What one instruction does.
#[derive(Default)]
pub struct Lifted {
    pub steps: Vec<Step>,
    pub registers: Vec<Used>,
    pub cell_count: usize,
    /// How many bytes of its operand in memory it writes.
    pub stored_bytes: usize,
}

/// Lifts instructions, each only once.
pub struct Lifter {
    sleigh: GhidraSleigh,
    /// Ghidra's registers that have formulas here, with their numbers and the offsets in those.
    registers: Vec<(Range<u64>, usize, usize)>,
    known: FxHashMap<Vec<u8>, Option<Rc<Lifted>>>,
}

/// The same instruction at any address.
struct Anywhere<'a>(&'a [u8]);

impl InstructionLoader for Anywhere<'_> {
    fn load_instruction_bytes(&self, wanted: &VarnodeData) -> Result<Vec<u8>, String> {
        Ok(self.0.iter().copied().chain(std::iter::repeat(0)).take(wanted.size).collect())
    }
}

impl Lifter {
    pub fn new() -> libsla::Result<Self> {
        /// The library's parser has global variables.
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        let sleigh = GhidraSleigh::builder().processor_spec(PSPEC_X86_64)?.build(SLA_X86_64)?;
        let general = (0..16).map(|number| (Registers::NAMES[number].to_uppercase(), number, 0));
        let vectors = (0..16).map(|number| (format!("XMM{number}"), 16 + number, 0));
        let flags =
            ["OF", "SF", "ZF", "AF", "CF", "PF"].into_iter().zip(0..).map(|(name, at)| (name.into(), FLAGS, at));
        let locate =
            |(name, number, at): (String, usize, usize)| Ok((sleigh.register_from_name(name)?.range(), number, at));
        let registers = general.chain(vectors).chain(flags).map(locate).collect::<libsla::Result<_>>()?;
        Ok(Self { sleigh, registers, known: FxHashMap::default() })
    }

    /// `None` if Ghidra has no meaning for it, or one with a loop.
    pub fn lift(&mut self, bytes: &[u8]) -> Option<Rc<Lifted>> {
        if let Some(known) = self.known.get(bytes) {
            return known.clone();
        }
        // The library remembers what it has seen at each address, so each instruction gets a new one. No address in the
        // p-code is used: the trace has the real ones.
        let address = Address::new(self.sleigh.default_code_space(), (1 << 32) + 16 * self.known.len() as u64);
        let pcode = self.sleigh.disassemble_pcode(&Anywhere(bytes), address).ok();
        let lifted = pcode.and_then(|pcode| self.translate(&pcode.instructions)).map(Rc::new);
        self.known.entry(bytes.into()).or_insert(lifted).clone()
    }

    fn translate(&self, pcode: &[PcodeInstruction]) -> Option<Lifted> {
        let mut layout = Layout {
            lifter: self,
            lifted: Lifted { cell_count: OPERAND_CELLS, ..Lifted::default() },
            others: Vec::new(),
        };
        // A wide temporary may be written in parts before it is read whole.
        let mut all: Vec<_> = pcode.iter().flat_map(|step| step.inputs.iter().chain(&step.output)).collect();
        all.sort_by_key(|node| std::cmp::Reverse(node.size));
        all.into_iter().for_each(|node| _ = layout.var(node));
        for (index, PcodeInstruction { op_code, inputs, output, .. }) in pcode.iter().enumerate() {
            let step = match (*op_code, &inputs[..]) {
                (OpCode::Branch | OpCode::BranchConditional, [target, condition @ ..]) => {
                    let is_inner = target.address.address_space.is_constant();
                    let distance = usize::try_from(target.address.offset as i32).ok().filter(|&steps| steps > 0);
                    let to = if is_inner { index + distance? } else { pcode.len() };
                    Step::Skip { condition: condition.first().map_or(Var::Constant(1, 1), |node| layout.var(node)), to }
                }
                (OpCode::Load, _) => {
                    let inputs = vec![Var::Cells(0..output.as_ref()?.size.min(OPERAND_CELLS))];
                    Step::Assign { code: OpCode::Copy, inputs, output: layout.output(output.as_ref()?)? }
                }
                (OpCode::Store, [_, _, value]) => {
                    layout.lifted.stored_bytes = value.size.min(OPERAND_CELLS);
                    Step::Assign {
                        code: OpCode::Copy,
                        inputs: vec![layout.var(value)],
                        output: 0..layout.lifted.stored_bytes,
                    }
                }
                (OpCode::Pseudo(PseudoOp::CallOther), _) => return None,
                (code, _) => {
                    let inputs = inputs.iter().map(|node| layout.var(node)).collect();
                    Step::Assign { code, inputs, output: layout.output(output.as_ref()?)? }
                }
            };
            layout.lifted.steps.push(step);
        }
        Some(layout.lifted)
    }
}

/// Gives out the cells of one instruction.
struct Layout<'a> {
    lifter: &'a Lifter,
    lifted: Lifted,
    /// Temporaries, and registers that have no formulas here, each with its first cell.
    others: Vec<(VarnodeData, usize)>,
}

fn contains(whole: &Range<u64>, part: &Range<u64>) -> bool {
    whole.start <= part.start && part.end <= whole.end
}

impl Layout<'_> {
    fn allocate(&mut self, count: usize) -> Range<usize> {
        self.lifted.cell_count += count;
        self.lifted.cell_count - count..self.lifted.cell_count
    }

    fn var(&mut self, node: &VarnodeData) -> Var {
        let space = &node.address.address_space;
        let start = match (space.space_type, space.name.as_ref()) {
            (AddressSpaceType::Constant, _) => return Var::Constant(node.address.offset, node.size),
            (_, "ram") => return Var::Cells(0..node.size.min(OPERAND_CELLS)),
            (_, "register") if let Some(start) = self.in_register(&node.range()) => start,
            _ => {
                let is_around = |(other, _): &&(VarnodeData, usize)| {
                    other.address.address_space == *space && contains(&other.range(), &node.range())
                };
                match self.others.iter().find(is_around) {
                    Some((other, start)) => start + (node.address.offset - other.address.offset) as usize,
                    None => {
                        let start = self.allocate(node.size).start;
                        self.others.push((node.clone(), start));
                        start
                    }
                }
            }
        };
        Var::Cells(start..start + node.size)
    }

    /// The first cell of a part of a register.
    fn in_register(&mut self, part: &Range<u64>) -> Option<usize> {
        let (whole, number, offset) = self.lifter.registers.iter().find(|(whole, ..)| contains(whole, part))?;
        if self.lifted.registers.iter().all(|used| used.number != *number) {
            let cells = self.allocate(if *number == FLAGS { FLAG_COUNT } else { whole.clone().count() });
            self.lifted.registers.push(Used { number: *number, cells, is_written: false });
        }
        let used = self.lifted.registers.iter().find(|used| used.number == *number)?;
        Some(used.cells.start + offset + (part.start - whole.start) as usize)
    }

    fn output(&mut self, node: &VarnodeData) -> Option<Range<usize>> {
        let Var::Cells(cells) = self.var(node) else { return None };
        if cells.start < OPERAND_CELLS {
            self.lifted.stored_bytes = cells.len();
        }
        self.lifted.registers.iter_mut().for_each(|used| used.is_written |= used.cells.contains(&cells.start));
        Some(cells)
    }
}
