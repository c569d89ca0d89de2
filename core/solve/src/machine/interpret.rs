//! Runs the p-code of one instruction on formulas.

use libsla::{BoolOp, IntOp, IntSign, OpCode};
use retake_trace::step::Operands;

use super::lift::{Lifted, Step, Var};
use super::state::{Byte, State, join, split};
use crate::formula::{Op, Sign, Term, Terms};

/// What an instruction decides by.
#[derive(Default)]
pub struct Shown {
    /// For a conditional jump, the truth that it is taken.
    pub jumps: Option<Term>,
    pub divisor: Option<Term>,
}

/// `operand` is its operand in memory as it finds that, and `address` is where that is.
pub fn interpret(state: &mut State, lifted: &Lifted, operands: &Operands, operand: &[Byte], address: u64) -> Shown {
    let mut cells = vec![None; lifted.cell_count];
    cells[..operand.len()].copy_from_slice(operand);
    lifted.registers.iter().for_each(|used| state.found_in(used.number, operands, &mut cells[used.cells.clone()]));
    let shown = run(&mut state.terms, &lifted.steps, &mut cells);
    state.keep_formulas(&mut cells);
    for used in lifted.registers.iter().filter(|used| used.is_written) {
        state.write_register(used.number, 0, &cells[used.cells.clone()]);
    }
    state.write_memory(address, &cells[..lifted.stored_bytes]);
    shown
}

fn read(terms: &mut Terms, var: &Var, cells: &[Byte]) -> Option<Term> {
    match var {
        _ if var.bits() > 128 => None,
        Var::Constant(value, _) => Some(terms.constant(*value, var.bits())),
        Var::Cells(range) => join(terms, &cells[range.clone()]),
    }
}

/// A skip within the instruction, as `cmov` has, does not split the path: what it skips is assigned under a condition.
fn run(terms: &mut Terms, steps: &[Step], cells: &mut [Byte]) -> Shown {
    let mut shown = Shown::default();
    let mut is_running = terms.constant(1u8, 1);
    let mut skips: Vec<(usize, Term)> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        for &(_, arrives) in skips.iter().filter(|(to, _)| *to == index) {
            is_running = terms.binary(Op::Or, is_running, arrives);
        }
        match (step, terms.as_constant(is_running)) {
            (_, Some(0)) => {}
            (Step::Skip { condition, to }, _) => {
                let Some(condition) = read(terms, condition, cells) else {
                    cells.fill(None);
                    return shown;
                };
                let holds = terms.differs(condition, 0u8);
                let (is_skipping, stays) = (terms.binary(Op::And, is_running, holds), terms.not(holds));
                skips.push((*to, is_skipping));
                shown.jumps = Some(is_skipping);
                is_running = terms.binary(Op::And, is_running, stays);
            }
            (Step::Assign { code: OpCode::Copy, inputs, output }, Some(_))
                if let [Var::Cells(from)] = &inputs[..]
                    && from.len() == output.len() =>
            {
                cells.copy_within(from.clone(), output.start)
            }
            (Step::Assign { code, inputs, output }, certain) => {
                let inputs: Option<Vec<_>> = inputs.iter().map(|input| read(terms, input, cells)).collect();
                if matches!(code, OpCode::Int(IntOp::Divide(_))) {
                    shown.divisor = inputs.as_ref().map(|inputs| inputs[1]);
                }
                let bits = Some(8 * output.len() as u32).filter(|&bits| bits <= 128);
                let mut result = inputs.zip(bits).and_then(|(inputs, bits)| apply(terms, *code, &inputs, bits));
                if let (None, Some(new), Some(old)) = (certain, result, join(terms, &cells[output.clone()])) {
                    result = Some(terms.choose(is_running, new, old));
                }
                cells[output.clone()].fill(None);
                result.into_iter().for_each(|result| split(result, &mut cells[output.clone()]));
            }
        }
    }
    shown
}

fn sign_of(sign: IntSign) -> Sign {
    if sign == IntSign::Signed { Sign::Signed } else { Sign::Unsigned }
}

/// The result has so many bits. `None` for floating point.
fn apply(terms: &mut Terms, code: OpCode, inputs: &[Term], bits: u32) -> Option<Term> {
    let (a, b) = (*inputs.first()?, *inputs.last()?);
    let result = match code {
        OpCode::Copy => a,
        OpCode::Piece => terms.binary(Op::Concat, a, b),
        OpCode::Subpiece => {
            let low = 8 * terms.as_constant(b)? as u32;
            terms.extract(a, low, terms[a].bits.checked_sub(low).filter(|&left| left > 0)?.min(bits))
        }
        OpCode::Popcount => terms.count_ones(a),
        OpCode::Bool(operator) => {
            let (a, b) = (terms.differs(a, 0u8), terms.differs(b, 0u8));
            bitwise(terms, operator, a, b)
        }
        OpCode::Int(IntOp::Extension(sign)) => terms.resize(a, sign_of(sign), bits),
        OpCode::Int(operator) => integer(terms, operator, a, b)?,
        _ => return None,
    };
    Some(terms.resize(result, Sign::Unsigned, bits))
}

fn bitwise(terms: &mut Terms, operator: BoolOp, a: Term, b: Term) -> Term {
    match operator {
        BoolOp::Negate => terms.not(a),
        BoolOp::And => terms.binary(Op::And, a, b),
        BoolOp::Or => terms.binary(Op::Or, a, b),
        BoolOp::Xor => terms.binary(Op::Xor, a, b),
    }
}

/// The count of a shift may have any width.
fn shift(terms: &mut Terms, op: Op, value: Term, count: Term) -> Term {
    let bits = terms[value].bits;
    let (is_small, all) = (terms.with(Op::Less(Sign::Unsigned), count, bits), terms.constant(bits, bits));
    let resized = terms.resize(count, Sign::Unsigned, bits);
    let count = if terms[count].bits > bits { terms.choose(is_small, resized, all) } else { resized };
    terms.binary(op, value, count)
}

fn integer(terms: &mut Terms, operator: IntOp, a: Term, b: Term) -> Option<Term> {
    let is_negative = |terms: &mut Terms, term: Term| terms.with(Op::Less(Sign::Signed), term, 0u8);
    Some(match operator {
        IntOp::ShiftLeft => shift(terms, Op::ShiftLeft, a, b),
        IntOp::ShiftRight(sign) => shift(terms, Op::ShiftRight(sign_of(sign)), a, b),
        IntOp::Extension(_) => return None,
        _ if terms[a].bits != terms[b].bits => return None,
        IntOp::Add => terms.binary(Op::Add, a, b),
        IntOp::Subtract => terms.binary(Op::Subtract, a, b),
        IntOp::Multiply => terms.binary(Op::Multiply, a, b),
        IntOp::Divide(sign) => terms.binary(Op::Divide(sign_of(sign)), a, b),
        IntOp::Remainder(sign) => terms.binary(Op::Remainder(sign_of(sign)), a, b),
        IntOp::Equal => terms.binary(Op::Equal, a, b),
        IntOp::LessThan(sign) => terms.binary(Op::Less(sign_of(sign)), a, b),
        IntOp::Bitwise(operator) => bitwise(terms, operator, a, b),
        IntOp::Negate => {
            let zero = terms.constant(0u8, terms[a].bits);
            terms.binary(Op::Subtract, zero, a)
        }
        IntOp::NotEqual => {
            let is_equal = terms.binary(Op::Equal, a, b);
            terms.not(is_equal)
        }
        IntOp::LessThanOrEqual(sign) => {
            let is_greater = terms.binary(Op::Less(sign_of(sign)), b, a);
            terms.not(is_greater)
        }
        IntOp::Carry(IntSign::Unsigned) => {
            let sum = terms.binary(Op::Add, a, b);
            terms.binary(Op::Less(Sign::Unsigned), sum, a)
        }
        // A sum with a sign has overflowed if it is less than `a` although `b` is not negative, or the other way round.
        IntOp::Carry(IntSign::Signed) => {
            let sum = terms.binary(Op::Add, a, b);
            let (has_fallen, should_fall) = (terms.binary(Op::Less(Sign::Signed), sum, a), is_negative(terms, b));
            terms.binary(Op::Xor, has_fallen, should_fall)
        }
        IntOp::Borrow => {
            let difference = terms.binary(Op::Subtract, a, b);
            let (seems_less, is_less) = (is_negative(terms, difference), terms.binary(Op::Less(Sign::Signed), a, b));
            terms.binary(Op::Xor, seems_less, is_less)
        }
    })
}
