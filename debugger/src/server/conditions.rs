//! Turns gdb's bytecode for a breakpoint's condition into a guard. See "Agent Expressions" in gdb's manual.

use retake_trace::step::{Guard, Operator};

use super::registers::dwarf_number;

/// Each branch doubles the ways through the code.
const MOST_STEPS: u32 = 2000;

/// For conditions as a `Z0` packet has them, of which any one must hold. `None` if gdb must work one out itself.
pub fn guard_of(conditions: &str, address: u64) -> Option<Guard> {
    let guards = conditions.split('X').skip(1).map(|condition| {
        let digits = condition.split_once(',')?.1.trim_end_matches(';').as_bytes();
        let byte = |pair: &[u8]| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok();
        let code: Vec<u8> = digits.chunks(2).map(byte).collect::<Option<_>>()?;
        Bytecode { code: &code, address, steps: 0 }.follow(0, Vec::new())
    });
    guards.reduce(|left, right| Some(left?.with(Operator::Or, right?)))?.filter(Guard::fits)
}

struct Bytecode<'a> {
    code: &'a [u8],
    /// That of the breakpoint.
    address: u64,
    steps: u32,
}

fn operator(opcode: u8) -> Option<Operator> {
    Some(match opcode {
        0x02 => Operator::Add,
        0x03 => Operator::Subtract,
        0x04 => Operator::Multiply,
        0x05 | 0x06 => Operator::Divide { is_signed: opcode == 0x05 },
        0x07 | 0x08 => Operator::Remainder { is_signed: opcode == 0x07 },
        0x09 => Operator::ShiftLeft,
        0x0a | 0x0b => Operator::ShiftRight { is_signed: opcode == 0x0a },
        0x0f => Operator::And,
        0x10 => Operator::Or,
        0x11 => Operator::Xor,
        0x13 => Operator::Equal,
        0x14 | 0x15 => Operator::Less { is_signed: opcode == 0x14 },
        _ => return None,
    })
}

impl Bytecode<'_> {
    fn operand(&self, at: &mut usize, bytes: usize) -> Option<u64> {
        *at += bytes;
        Some(self.code.get(*at - bytes..*at)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The result of running from `at` with this stack.
    fn follow(&mut self, mut at: usize, mut stack: Vec<Guard>) -> Option<Guard> {
        loop {
            self.steps = Some(self.steps + 1).filter(|&steps| steps < MOST_STEPS)?;
            let opcode = self.operand(&mut at, 1)? as u8;
            let top = match opcode {
                _ if let Some(operator) = operator(opcode) => {
                    let right = stack.pop()?;
                    stack.pop()?.with(operator, right)
                }
                // log_not, bit_not, ext and zero_ext, ref8 to ref64
                0x0e => stack.pop()?.negated(),
                0x12 => stack.pop()?.with(Operator::Xor, Guard::Constant(u64::MAX)),
                0x16 | 0x2a => stack.pop()?.narrowed(self.operand(&mut at, 1)?, opcode == 0x16),
                0x17..=0x1a => Guard::Load(Box::new(stack.pop()?), 1 << (opcode - 0x17)),
                // if_goto, goto
                0x20 => {
                    let (target, test) = (self.operand(&mut at, 2)? as usize, stack.pop()?);
                    return Some(Guard::Choice(Box::new([
                        test,
                        self.follow(target, stack.clone())?,
                        self.follow(at, stack)?,
                    ])));
                }
                0x21 => return self.operand(&mut at, 2).and_then(|target| self.follow(target as usize, stack)),
                // const8 to const64, reg, end
                0x22..=0x25 => Guard::Constant(self.operand(&mut at, 1 << (opcode - 0x22))?),
                0x26 => match dwarf_number(self.operand(&mut at, 2)? as usize)? {
                    retake_program::PROGRAM_COUNTER => Guard::Constant(self.address),
                    number => Guard::Register(number),
                },
                0x27 => return stack.pop(),
                // dup, pop, swap
                0x28 => stack.last()?.clone(),
                0x29 => {
                    stack.pop()?;
                    continue;
                }
                0x2b => stack.remove(stack.len().checked_sub(2)?),
                _ => return None,
            };
            stack.push(Some(top).filter(Guard::fits)?);
        }
    }
}
