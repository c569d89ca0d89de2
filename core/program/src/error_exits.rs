//! Finds a function's own error exits: branches of which one way leads only to an error result or an error handler.

use std::collections::{BTreeMap, HashMap, HashSet};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::error_manager::Trail;
use crate::{DebugInfo, Function, Module, Type, code};

/// Clean-up code is shorter than this, even with a sanitizer's checks, and decides fewer things.
const MOST_STEPS: usize = 800;
const MOST_FORKS: usize = 12;
const PARAMETERS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// They end the program over a broken invariant, which is no error that a caller could handle.
const IMPOSSIBLE: [&str; 5] = ["abort", "__assert", "__stack_chk_fail", "__asan_report", "__ubsan"];

/// A conditional branch, of which one way leads only to an error.
pub struct ErrorExit {
    /// The instruction.
    pub branch: Instruction,
    /// Where that way starts, in the file.
    pub to_error: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    Constant(i64),
    Parameter,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Register(Register),
    Stack(Register, u64),
    /// Holds `Parameter` after a comparison of nothing but parameters and constants.
    Flags,
}

type State = BTreeMap<Place, Known>;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Error,
    Other,
    Impossible,
}

fn place(instruction: &Instruction, operand: u32) -> Option<Place> {
    let is_on_stack = matches!(instruction.memory_base(), Register::RBP | Register::RSP)
        && instruction.memory_index() == Register::None;
    match instruction.op_kind(operand) {
        OpKind::Register => Some(Place::Register(instruction.op_register(operand).full_register())),
        OpKind::Memory if is_on_stack => {
            Some(Place::Stack(instruction.memory_base(), instruction.memory_displacement64()))
        }
        _ => None,
    }
}

fn apply(instruction: &Instruction, state: &mut State) {
    let known = |operand| {
        let constant = instruction.try_immediate(operand).ok().map(|value| Known::Constant(value as i32 as i64));
        constant.or_else(|| state.get(&place(instruction, operand)?).copied())
    };
    let target = place(instruction, 0);
    let operands = (instruction.op_count() == 2).then(|| [known(0), known(1)]);
    let result = match (instruction.mnemonic(), operands) {
        (Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Movzx | Mnemonic::Movsx, Some([_, source])) => target.zip(source),
        (Mnemonic::Xor, _) if target.is_some() && target == place(instruction, 1) => {
            target.zip(Some(Known::Constant(0)))
        }
        (Mnemonic::Or, Some([_, all @ Some(Known::Constant(-1))])) => target.zip(all),
        (Mnemonic::Cmp | Mnemonic::Test, Some([Some(_), Some(_)])) => Some((Place::Flags, Known::Parameter)),
        _ => None,
    };
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let writes =
        |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess);
    let written =
        info.used_registers().iter().filter(|used| writes(used.access())).map(|used| used.register().full_register());
    let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
    let clobbered = PARAMETERS.into_iter().chain([Register::RAX, Register::R10, Register::R11]).filter(|_| is_call);
    let flags = (is_call || instruction.rflags_modified() != 0).then_some(Place::Flags);
    for lost in
        written.chain(clobbered).map(Place::Register).chain(target.filter(|_| writes(info.op0_access()))).chain(flags)
    {
        state.remove(&lost);
    }
    state.extend(result);
}

struct Analysis<'a> {
    module: &'a Module,
    code: BTreeMap<u64, Instruction>,
    is_error: &'a dyn Fn(i64) -> bool,
}

impl Analysis<'_> {
    fn successors(&self, instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
        let next = Some(instruction.next_ip());
        let target = Some(instruction.near_branch_target());
        let ways = match instruction.flow_control() {
            FlowControl::Call | FlowControl::IndirectCall if self.fate_of_call(instruction).is_some() => [None, None],
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => [next, None],
            FlowControl::ConditionalBranch => [next, target],
            FlowControl::UnconditionalBranch => [target, None],
            _ => [None, None],
        };
        ways.into_iter().flatten()
    }

    fn fate_of_call(&self, call: &Instruction) -> Option<Fate> {
        let name = self.module.callee(call)?;
        let name = name.to_lowercase();
        let words = ["err", "error", "fail", "fatal", "die", "panic", "longjmp", "throw", "croak"];
        if IMPOSSIBLE.iter().any(|start| name.starts_with(start)) {
            return Some(Fate::Impossible);
        }
        let is_handler = name.split('_').any(|word| words.contains(&word))
            && !name.split('_').any(|word| matches!(word, "get" | "is" | "has" | "clear" | "init" | "string" | "std"));
        is_handler.then_some(Fate::Error)
    }

    /// Most branches of a sanitized function only guard a report, which comes within a few steps and one more branch.
    /// Returns the way on.
    fn past_sanitizer(&self, branch: &Instruction) -> Option<u64> {
        const STEPS: usize = 12;
        let first_turn = |way: u64| {
            self.code
                .range(way..)
                .map(|(_, found)| found)
                .take(STEPS)
                .find(|found| found.flow_control() != FlowControl::Next)
        };
        let is_report = |turn: &Instruction| turn.is_call_near() && self.fate_of_call(turn) == Some(Fate::Impossible);
        let reports = |way: u64, other: u64| {
            first_turn(way).is_some_and(|turn| {
                let ways = [turn.near_branch_target(), turn.next_ip()];
                let leads_to_report = |way: u64| first_turn(way).is_some_and(is_report);
                let rejoins =
                    |way: u64| way == other || first_turn(way).is_some_and(|turn| turn.near_branch_target() == other);
                is_report(turn)
                    || (turn.is_jcc_short_or_near()
                        && ways.into_iter().any(leads_to_report)
                        && ways.into_iter().any(rejoins))
            })
        };
        let ways = [branch.near_branch_target(), branch.next_ip()];
        (0..2).find(|&way| reports(ways[way], ways[1 - way])).map(|way| ways[1 - way])
    }

    /// What holds before each instruction, on every way to it. A jump table's cases start with nothing.
    fn states(&self, entry: u64) -> HashMap<u64, State> {
        let mut states = HashMap::from([(
            entry,
            State::from(PARAMETERS.map(|register| (Place::Register(register), Known::Parameter))),
        )]);
        for &root in std::iter::once(&entry).chain(self.code.keys()) {
            let mut pending = Vec::from_iter(
                (root == entry || !states.contains_key(&root) && self.code[&root].mnemonic() != Mnemonic::Nop)
                    .then_some(root),
            );
            while let Some(instruction) = pending.pop().and_then(|address| self.code.get(&address)) {
                let mut state = states.entry(instruction.ip()).or_default().clone();
                apply(instruction, &mut state);
                for next in self.successors(instruction).filter(|next| self.code.contains_key(next)) {
                    let before = states.get(&next).map(State::len);
                    let merged = states.entry(next).or_insert_with(|| state.clone());
                    merged.retain(|place, known| state.get(place) == Some(known));
                    pending.extend((before != Some(merged.len())).then_some(next));
                }
            }
        }
        states
    }

    fn fate(&self, start: u64, state: &State) -> Fate {
        let (mut state, mut forks) = (state.clone(), 0);
        state.retain(|_, known| *known != Known::Parameter);
        let mut pending = vec![(start, state, Trail::default())];
        let mut seen = HashSet::new();
        let mut fate = Fate::Impossible;
        while let Some((address, mut state, mut trail)) = pending.pop() {
            let result = |state: &State| {
                if let Some(&Known::Constant(value)) = state.get(&Place::Register(Register::RAX)) {
                    Some(value)
                } else {
                    None
                }
            };
            let constants: Vec<_> = state
                .values()
                .map(|known| if let Known::Constant(value) = known { Some(*value) } else { None })
                .collect();
            if !seen.insert((address, constants)) {
                continue;
            }
            let Some(instruction) = self.code.get(&address).filter(|_| seen.len() < MOST_STEPS && forks < MOST_FORKS)
            else {
                return Fate::Other;
            };
            let ending = match instruction.flow_control() {
                FlowControl::Return => {
                    Some(if result(&state).is_some_and(self.is_error) { Fate::Error } else { Fate::Other })
                }
                FlowControl::IndirectBranch | FlowControl::IndirectCall if trail.is_reported_by(instruction) => {
                    Some(Fate::Error)
                }
                FlowControl::IndirectBranch => self.fate_of_call(instruction).or(Some(Fate::Other)),
                FlowControl::Call | FlowControl::IndirectCall => self.fate_of_call(instruction),
                _ => None,
            };
            match ending {
                Some(Fate::Other) => return Fate::Other,
                Some(Fate::Error) => fate = Fate::Error,
                _ => {
                    apply(instruction, &mut state);
                    trail.follow(instruction);
                    let only = instruction.is_jcc_short_or_near().then(|| self.past_sanitizer(instruction)).flatten();
                    let ways: Vec<_> =
                        self.successors(instruction).filter(|&way| only.is_none_or(|only| only == way)).collect();
                    forks += ways.len().saturating_sub(1);
                    let copies = std::iter::repeat_n((state, trail), ways.len());
                    pending.extend(ways.into_iter().zip(copies).map(|(next, (state, trail))| (next, state, trail)));
                }
            }
        }
        fate
    }
}

/// In the order of their addresses. Checks of the function's own parameters are left out: a caller that passes good
/// ones never sees them fail.
pub fn error_exits(module: &Module, debug: &DebugInfo, function: &Function) -> Vec<ErrorExit> {
    let code: BTreeMap<_, _> = code::instructions(module, function).map(|found| (found.ip(), found)).collect();
    // Without types, 0 is as likely to mean success, except from a function that allocates.
    let allocates =
        || code.values().filter_map(|found| module.callee(found)).any(|name| matches!(name, "malloc" | "calloc"));
    let (zero_is_error, may_be_negative) = match debug.types.plain(function.result) {
        _ if debug.units.is_empty() => (allocates(), true),
        Type::Pointer(_) => (true, false),
        result => (false, !matches!(result, Type::Void)),
    };
    let analysis =
        Analysis { module, code, is_error: &|value| (value == 0 && zero_is_error) || (value < 0 && may_be_negative) };
    let states = analysis.states(function.entry().unwrap_or_default().0);
    let exit = |branch: &Instruction| {
        let state = states
            .get(&branch.ip())
            .filter(|state| branch.is_jcc_short_or_near() && !state.contains_key(&Place::Flags))?;
        let ways = [branch.near_branch_target(), branch.next_ip()];
        if analysis.past_sanitizer(branch).is_some() {
            return None;
        }
        match ways.map(|way| analysis.fate(way, state)) {
            [Fate::Error, Fate::Other] => Some(ErrorExit { branch: *branch, to_error: ways[0] }),
            [Fate::Other, Fate::Error] => Some(ErrorExit { branch: *branch, to_error: ways[1] }),
            _ => None,
        }
    };
    analysis.code.values().filter_map(exit).collect()
}
