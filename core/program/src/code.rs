//! What the machine code of a function shows: its blocks, its constants, and where a jump can be patched in.

use std::collections::BTreeSet;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use crate::{FileAddr, Function, Module};

/// The size of `jmp rel32`.
pub const JUMP_BYTES: u64 = 5;

/// The instructions in these bytes, which start at `address`, up to the first that is invalid.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().take_while(|found| !found.is_invalid())
}

/// Those of a function, as its file has them.
pub fn instructions<'a>(module: &'a Module, function: &'a Function) -> impl Iterator<Item = Instruction> + 'a {
    function.ranges.iter().flat_map(|range| {
        let bytes = module.bytes_at(range.start).unwrap_or_default();
        decode(&bytes[..bytes.len().min((range.end - range.start) as usize)], range.start.0)
    })
}

fn jump_target(instruction: &Instruction) -> Option<FileAddr> {
    matches!(instruction.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch)
        .then(|| FileAddr(instruction.near_branch_target()))
}

/// Whether the function calls this address directly.
pub fn calls(module: &Module, function: &Function, callee: FileAddr) -> bool {
    callees(module, function).any(|address| address == callee)
}

/// An address that the instruction takes as a value.
pub fn mention(instruction: &Instruction) -> Option<FileAddr> {
    if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
        Some(FileAddr(instruction.ip_rel_memory_address()))
    } else {
        instruction.try_immediate(1).ok().map(FileAddr)
    }
}

/// The addresses that the function takes as values, its own aside.
pub fn mentions<'a>(module: &'a Module, function: &'a Function) -> impl Iterator<Item = FileAddr> + 'a {
    instructions(module, function)
        .filter_map(|found| mention(&found))
        .filter(|&address| Some(address) != function.entry())
}

/// The addresses that the function calls directly.
pub fn callees<'a>(module: &'a Module, function: &'a Function) -> impl Iterator<Item = FileAddr> + 'a {
    instructions(module, function).filter(Instruction::is_call_near).map(|call| FileAddr(call.near_branch_target()))
}

/// Whether this is the call that the compiler makes for an index outside its array.
pub fn reports_index(module: &Module, call: &Instruction) -> bool {
    calls_one_of(module, call, &["__ubsan_handle_out_of_bounds", "__retake_out_of_bounds"])
}

fn calls_one_of(module: &Module, call: &Instruction, starts: &[&str]) -> bool {
    call.mnemonic() == Mnemonic::Call
        && module.callee(call).is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

/// The first instructions from `start` on, through jumps and over calls, up to one that decides where to go.
pub fn straight_from(module: &Module, start: FileAddr) -> impl Iterator<Item = Instruction> {
    /// No way from a check to its report is longer, nor one from a branch to the count of its block.
    const REACH: usize = 12;
    let at = |address: u64| decode(module.bytes_at(FileAddr(address))?, address).next();
    let next = move |found: &Instruction| match found.flow_control() {
        FlowControl::Next | FlowControl::Call => at(found.next_ip()),
        FlowControl::UnconditionalBranch => at(found.near_branch_target()),
        _ => None,
    };
    std::iter::successors(at(start.0), next).take(REACH)
}

fn guards(module: &Module, branch: FileAddr, is_report: impl Fn(&Instruction) -> bool) -> bool {
    let branch = straight_from(module, branch).next();
    branch.filter(|found| found.flow_control() == FlowControl::ConditionalBranch).is_some_and(|found| {
        let ways = [found.next_ip(), found.near_branch_target()].into_iter();
        ways.flat_map(|way| straight_from(module, FileAddr(way))).any(|found| is_report(&found))
    })
}

/// Whether the branch at this address is the compiler's check of an index, and so no decision of the program's.
pub fn checks_index(module: &Module, branch: FileAddr) -> bool {
    guards(module, branch, |call| reports_index(module, call))
}

/// Whether it is ASan's check of an access.
pub fn checks_access(module: &Module, branch: FileAddr) -> bool {
    guards(module, branch, |call| calls_one_of(module, call, &["__asan_report_"]))
}

/// Whether this is the call with which `retake cc` counts a block.
pub fn counts_block(module: &Module, call: &Instruction) -> bool {
    let is_of_own_hook = call.is_call_near() && module.hooks == Some(FileAddr(call.near_branch_target()));
    is_of_own_hook || calls_one_of(module, call, &["__sanitizer_cov_trace_pc"])
}

/// Whether the code that a call returns to may read its result.
pub fn may_read_result(module: &Module, site: FileAddr) -> bool {
    let mut factory = InstructionInfoFactory::new();
    for found in decode(module.bytes_at(site).unwrap_or_default(), site.0) {
        let used = factory.info(&found).used_registers().iter();
        let accesses: Vec<_> = used.filter(|used| used.register().full_register() == Register::RAX).collect();
        if !accesses.is_empty() {
            return accesses.iter().any(|used| used.access() != OpAccess::Write);
        } else if found.flow_control() != FlowControl::Next {
            return found.mnemonic() != Mnemonic::Call;
        }
    }
    true
}

/// Whether no way leads out of the function but through a call, as with one that aborts.
pub(crate) fn never_returns(module: &Module, function: &Function) -> bool {
    let is_own = |address: FileAddr| function.ranges.iter().any(|range| range.contains(&address));
    let leaves = |found: Instruction| {
        matches!(found.flow_control(), FlowControl::Return | FlowControl::IndirectBranch)
            || jump_target(&found).is_some_and(|target| !is_own(target))
    };
    !instructions(module, function).any(leaves)
}

/// Whether the function calls something whose name starts so.
pub fn calls_like(module: &Module, function: &Function, starts: &[&str]) -> bool {
    let mut callees = instructions(module, function).filter_map(|found| module.callee(&found));
    callees.any(|name| starts.iter().any(|start| name.starts_with(start)))
}

/// Whether the function reads or writes through a pointer, which ASan would have checked.
pub fn follows_pointers(module: &Module, function: &Function) -> bool {
    use iced_x86::Register::{None, RBP, RIP, RSP};
    instructions(module, function).any(|found| {
        !matches!(found.memory_base(), None | RBP | RSP | RIP)
            && !matches!(found.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
    })
}

/// Whether the first five bytes can be replaced: they are the function's own, and nothing in it jumps among them.
pub fn has_room_for_jump(module: &Module, function: &Function) -> bool {
    let Some(first) = function.ranges.first() else { return false };
    let bytes = module.bytes_at(first.start).unwrap_or_default();
    let mut replaced = decode(bytes, first.start.0).take_while(|found| FileAddr(found.ip()) - first.start < JUMP_BYTES);
    let is_padding = |found: &Instruction| matches!(found.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
    !bytes.is_empty()
        && replaced.all(|found| FileAddr(found.ip()) < first.end || is_padding(&found))
        && !instructions(module, function)
            .filter_map(|found| jump_target(&found))
            .any(|target| target - first.start < JUMP_BYTES)
}

/// The first address of each basic block.
pub fn block_starts(module: &Module, function: &Function) -> Vec<FileAddr> {
    let mut starts = BTreeSet::from_iter(function.entry());
    let mut boundaries = BTreeSet::new();
    let mut after_branch = false;
    for instruction in instructions(module, function) {
        if instruction.mnemonic() == Mnemonic::Int3 {
            continue;
        }
        boundaries.insert(FileAddr(instruction.ip()));
        starts.extend(jump_target(&instruction));
        // What follows a jump is a block even when only a jump table leads to it, but not before the padding ends.
        if after_branch {
            starts.insert(FileAddr(instruction.ip()));
        }
        after_branch = match instruction.flow_control() {
            FlowControl::Next => after_branch && instruction.mnemonic() == Mnemonic::Nop,
            FlowControl::Call | FlowControl::IndirectCall => false,
            _ => true,
        };
    }
    starts.intersection(&boundaries).copied().collect()
}

/// The blocks and constants of all functions that a module's debug info describes.
#[derive(Default)]
pub struct Survey {
    /// Sorted.
    pub blocks: Vec<FileAddr>,
    /// What those functions may compare with.
    pub constants: Constants,
}

impl Survey {
    pub(crate) fn of(module: &Module) -> Self {
        let mut survey = Self::default();
        for function in module.user_debug_info().iter().flat_map(|debug| &debug.functions) {
            survey.blocks.extend(block_starts(module, function));
            survey.constants.add(module, function);
        }
        survey.blocks.sort_unstable();
        survey.blocks.dedup();
        survey
    }
}

/// What a function may compare its input with: the only such knowledge for code without comparison callbacks.
#[derive(Default)]
pub struct Constants {
    /// Immediate operands.
    pub numbers: BTreeSet<i64>,
    /// Short texts that the code points to.
    pub strings: BTreeSet<Vec<u8>>,
}

impl Constants {
    /// Takes in those of one function.
    pub fn add(&mut self, module: &Module, function: &Function) {
        const STRING_LENGTHS: std::ops::RangeInclusive<usize> = 2..=32;
        for instruction in instructions(module, function) {
            let immediate = instruction.try_immediate(1).ok();
            match instruction.mnemonic() {
                Mnemonic::Cmp => self.numbers.extend(immediate.map(|value| value as i64)),
                Mnemonic::Mov if instruction.op1_kind() == OpKind::Immediate64 => {
                    self.numbers.extend(immediate.map(|value| value as i64));
                }
                Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Mov if instruction.op0_kind() == OpKind::Register => {
                    self.numbers.extend(immediate.filter(|&value| value > 0xff).map(|value| value as i64));
                }
                _ => {}
            }
            let address = match instruction.mnemonic() {
                Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
                Mnemonic::Mov => immediate.filter(|&value| value > 0xffff),
                _ => None,
            };
            let bytes = address.and_then(|address| module.bytes_at(FileAddr(address))).unwrap_or_default();
            let length = bytes.iter().take(64).take_while(|byte| byte.is_ascii_graphic() || **byte == b' ').count();
            if STRING_LENGTHS.contains(&length) && bytes.get(length) == Some(&0) {
                self.strings.insert(bytes[..length].to_vec());
            }
        }
    }
}
