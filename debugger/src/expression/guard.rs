//! Turns a breakpoint's condition into a guard, which the program works out itself at full speed.

use std::cell::RefCell;

use retake_log::ScalarKind;
use retake_process::remote::Loaded;
use retake_program::{Bias, FrameState, Storage};
use retake_trace::step::{Guard, Operator};

use super::evaluate::INT;
use super::{Expression, Scope, Shape, Ty, Value};
use crate::points::described;

/// A frame in which each register holds a mark, so that a variable's address shows which register it depends on.
struct Marked {
    bias: Bias,
    frame_address: Option<u64>,
    /// The addresses of the words that have been read. Each has got a mark too, numbered after the registers.
    loads: RefCell<Vec<u64>>,
}

const REGISTERS: usize = 16;

/// No two cubes add up to a third, so a sum of marks is none.
fn mark(number: usize) -> u64 {
    (number as u64 + 1).pow(3) << 48
}

impl Marked {
    /// How to compute an address that depends on a mark.
    fn guard(&self, address: u64) -> Option<Guard> {
        let (loads, offset) = (self.loads.borrow(), |number| address.wrapping_sub(mark(number)));
        let number = (0..REGISTERS + loads.len()).find(|&number| i32::try_from(offset(number) as i64).is_ok())?;
        let base = match number.checked_sub(REGISTERS) {
            None => Guard::Register(number),
            Some(load) => Guard::Load(Box::new(self.guard(loads[load])?), 8),
        };
        Some(base.with(Operator::Add, Guard::Constant(offset(number))))
    }
}

impl FrameState for Marked {
    fn register(&self, number: u16) -> Option<u128> {
        (number < 16).then(|| mark(number.into()).into())
    }

    fn read(&self, address: u64, length: usize) -> Vec<u8> {
        const MOST_LOADS: usize = 20;
        let mut loads = self.loads.borrow_mut();
        let index = loads.iter().position(|&known| known == address).unwrap_or(loads.len());
        if length != 8 || index == MOST_LOADS {
            return Vec::new();
        }
        if index == loads.len() {
            loads.push(address);
        }
        mark(REGISTERS + index).to_le_bytes().into()
    }

    fn frame_address(&self) -> Option<u64> {
        self.frame_address
    }

    fn bias(&self) -> Bias {
        self.bias
    }
}

/// A value, or with `is_place` the address of one.
struct Term {
    guard: Guard,
    ty: Ty,
    is_place: bool,
}

struct Compiler<'a> {
    scope: &'a Scope<'a>,
    loaded: &'a Loaded,
    frame: Marked,
    locals: Vec<retake_program::Variable>,
}

impl Scope<'_> {
    /// `None` for what a guard cannot do, such as floats and values that the debug info computes.
    pub fn guard(&self, condition: &Expression, address: u64) -> Option<Guard> {
        let loaded = self.space.module_at(address)?;
        let at = loaded.file_address(address);
        let mut frame = Marked { bias: loaded.bias, frame_address: None, loads: RefCell::default() };
        frame.frame_address = loaded.module.caller(at, &frame).map(|caller| caller.frame_address);
        let levels = loaded.module.user_debug_info()?.variables_at(loaded.function_at(address)?, at, &frame);
        let scope = &Scope::new(self.tracee, self.space, None);
        let compiler = Compiler { scope, loaded, frame, locals: levels.into_iter().next()? };
        compiler.necessary(condition).filter(Guard::fits)
    }
}

/// Its bytes, and whether it has a sign.
fn width(ty: &Ty) -> Option<(u8, bool)> {
    match ty.shape() {
        Shape::Pointer(_) => Some((8, false)),
        Shape::Scalar(scalar) if scalar.bytes <= 8 => match scalar.kind {
            ScalarKind::Signed => Some((scalar.bytes as u8, true)),
            ScalarKind::Unsigned | ScalarKind::Bool => Some((scalar.bytes as u8, false)),
            ScalarKind::Float => None,
            _ => Some((scalar.bytes as u8, scalar.wrap(-1) < 0)),
        },
        _ => None,
    }
}

impl Term {
    fn of(guard: Guard, ty: Ty) -> Option<Self> {
        let (bytes, is_signed) = width(&ty)?;
        Some(Self {
            guard: if bytes == 8 { guard } else { guard.narrowed(8 * u64::from(bytes), is_signed) },
            ty,
            is_place: false,
        })
    }

    fn at(guard: Guard, ty: Ty) -> Self {
        Self { guard, ty, is_place: true }
    }

    fn truth(guard: Guard) -> Self {
        Self { guard, ty: INT, is_place: false }
    }

    fn loaded(self) -> Option<Self> {
        match self.ty.shape() {
            _ if !self.is_place => Some(self),
            Shape::Array(element, _) => Self::of(self.guard, Ty::Pointer(Box::new(element))),
            _ => Self::of(Guard::Load(Box::new(self.guard), width(&self.ty)?.0), self.ty),
        }
    }

    fn pointee(self) -> Option<Self> {
        let pointer = self.loaded()?;
        if let Shape::Pointer(target) = pointer.ty.shape() { Some(Self::at(pointer.guard, target)) } else { None }
    }
}

impl Compiler<'_> {
    /// Of two things that must both hold, one is better than none.
    fn necessary(&self, condition: &Expression) -> Option<Guard> {
        self.value(condition).map(|whole| whole.guard).or_else(|| match condition {
            Expression::Binary("&&", parts) => parts.iter().find_map(|part| self.necessary(part)),
            _ => None,
        })
    }

    fn value(&self, expression: &Expression) -> Option<Term> {
        self.term(expression)?.loaded()
    }

    fn constant(&self, value: Value) -> Option<Term> {
        match value.storage {
            Storage::Memory(address) => Some(Term::at(Guard::Constant(address), value.ty)),
            Storage::Bytes(_) => Term::of(Guard::Constant(self.scope.number(&value).ok()? as u64), value.ty),
            _ => None,
        }
    }

    fn name(&self, name: &str) -> Option<Term> {
        let Some(local) = self.locals.iter().rfind(|local| local.name == name) else {
            let namesakes = |of: fn(&retake_program::DebugInfo) -> &[retake_program::Global]| {
                described(self.scope.space)
                    .flat_map(|(_, debug)| of(debug))
                    .filter(|global| global.name == name)
                    .count()
            };
            let is_plain = namesakes(|debug| &debug.globals) <= 1 && namesakes(|debug| &debug.thread_locals) == 0;
            return self.constant(self.scope.lookup(name).ok().filter(|_| is_plain)?);
        };
        let ty = Ty::Declared(self.loaded.module.clone(), local.ty);
        match local.storage {
            Storage::Register(number @ 0..16) => Term::of(Guard::Register(number.into()), ty),
            Storage::Memory(address) if self.loaded.addresses.contains(&address) => {
                Some(Term::at(Guard::Constant(address), ty))
            }
            Storage::Memory(address) => Some(Term::at(self.frame.guard(address)?, ty)),
            _ => None,
        }
    }

    fn term(&self, expression: &Expression) -> Option<Term> {
        match expression {
            Expression::Integer(_) | Expression::Character(_) => self.constant(self.scope.evaluate(expression).ok()?),
            Expression::Name(name) => self.name(name),
            Expression::Member(whole, name) => {
                let whole = self.term(whole)?;
                let whole = if matches!(whole.ty.shape(), Shape::Record(_)) { whole } else { whole.pointee()? };
                let members = self.scope.members(&Value::new(whole.ty, Storage::Memory(0)), 0);
                let (_, member) = members.into_iter().find(|(own, member)| own == name && member.bits.is_none())?;
                Some(Term::at(whole.guard.with(Operator::Add, Guard::Constant(member.address().ok()?)), member.ty))
            }
            Expression::Cast(name, operand) => Term::of(self.value(operand)?.guard, self.scope.resolve(name).ok()?),
            Expression::Unary("*", operand) => self.term(operand)?.pointee(),
            Expression::Unary("!", operand) => Some(Term::truth(self.value(operand)?.guard.negated())),
            Expression::Unary("-", operand) => binary("-", Term::truth(Guard::Constant(0)), self.value(operand)?),
            Expression::Binary(mark, operands) => binary(mark, self.value(&operands[0])?, self.value(&operands[1])?),
            _ => None,
        }
    }
}

fn binary(mark: &str, left: Term, right: Term) -> Option<Term> {
    let choice = |parts| Some(Term::truth(Guard::Choice(Box::new(parts))));
    match (mark, left.ty.shape(), right.ty.shape()) {
        ("&&", ..) => return choice([left.guard, right.guard.negated().negated(), Guard::Constant(0)]),
        ("||", ..) => return choice([left.guard, Guard::Constant(1), right.guard.negated().negated()]),
        ("[", Shape::Pointer(element), _) => {
            let offset = right.guard.with(Operator::Multiply, Guard::Constant(element.size()?));
            return Some(Term::at(left.guard.with(Operator::Add, offset), element));
        }
        ("+" | "-", Shape::Pointer(_), _) | ("+" | "-", _, Shape::Pointer(_)) => return None,
        _ => {}
    }
    let ty = Ty::common(&left.ty, &right.ty);
    let (_, is_signed) = width(&ty)?;
    let (left, right) = (Term::of(left.guard, ty.clone())?.guard, Term::of(right.guard, ty.clone())?.guard);
    let less = Operator::Less { is_signed };
    let operator = match mark {
        "==" => return Some(Term::truth(left.with(Operator::Equal, right))),
        "!=" => return Some(Term::truth(left.with(Operator::Equal, right).negated())),
        "<" => return Some(Term::truth(left.with(less, right))),
        ">" => return Some(Term::truth(right.with(less, left))),
        "<=" => return Some(Term::truth(right.with(less, left).negated())),
        ">=" => return Some(Term::truth(left.with(less, right).negated())),
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide { is_signed },
        "%" => Operator::Remainder { is_signed },
        "<<" => Operator::ShiftLeft,
        ">>" => Operator::ShiftRight { is_signed },
        "&" => Operator::And,
        "|" => Operator::Or,
        "^" => Operator::Xor,
        _ => return None,
    };
    Term::of(left.with(operator, right), ty)
}
