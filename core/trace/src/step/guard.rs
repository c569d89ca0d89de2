//! A breakpoint's condition as code among the counting copies, so that a hit which does not count costs no stop.

use iced_x86::Register;
use retake_process::remote::Registers;

use super::cache::GUARD_SLOTS;
use super::emit::{Emitter, INT3};

/// A computation on 64-bit words. Where it gives 0, a breakpoint does not count. Where it faults, it does.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// This number.
    Constant(u64),
    /// The general register that DWARF gives this number, below 16.
    Register(usize),
    /// So many bytes of memory: 1, 2, 4 or 8.
    Load(Box<Self>, u8),
    /// The two operands, combined.
    Binary(Operator, Box<[Self; 2]>),
    /// The second if the first is not 0, and otherwise the third.
    Choice(Box<[Self; 3]>),
}

/// A way to combine two words. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is its name")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide { is_signed: bool },
    Remainder { is_signed: bool },
    ShiftLeft,
    ShiftRight { is_signed: bool },
    And,
    Or,
    Xor,
    Equal,
    Less { is_signed: bool },
}

/// The registers that the code works with. Their values take the first slots, and the flags the next.
const WORKING: [Register; 3] = [Register::RAX, Register::RCX, Register::RDX];
const FLAGS_SLOT: u64 = 3;
/// A guard has at most so many parts, which also bounds the slots that it needs.
const MOST_PARTS: usize = 200;

fn slot(index: u64) -> u64 {
    GUARD_SLOTS + 8 * index
}

impl Guard {
    /// With another, by an operator.
    pub fn with(self, operator: Operator, right: Self) -> Self {
        Self::Binary(operator, Box::new([self, right]))
    }

    /// 1 where it is 0, and otherwise 0.
    pub fn negated(self) -> Self {
        self.with(Operator::Equal, Self::Constant(0))
    }

    /// Its lowest bits, with zeros or their sign above them.
    pub fn narrowed(self, bits: u64, is_signed: bool) -> Self {
        let spare = || Self::Constant(64u64.saturating_sub(bits));
        self.with(Operator::ShiftLeft, spare()).with(Operator::ShiftRight { is_signed }, spare())
    }

    /// Whether it is small enough to be used.
    pub fn fits(&self) -> bool {
        self.parts() <= MOST_PARTS
    }

    fn parts(&self) -> usize {
        1 + match self {
            Self::Constant(_) | Self::Register(_) => 0,
            Self::Load(address, _) => address.parts(),
            Self::Binary(_, operands) => operands.iter().map(Self::parts).sum(),
            Self::Choice(operands) => operands.iter().map(Self::parts).sum(),
        }
    }

    /// Traps if it holds, and leaves the program's state as it was. Returns where to go on after a fault.
    pub(super) fn emit(&self, code: &mut Emitter) -> u64 {
        (0..).zip(WORKING).for_each(|(index, register)| code.store(slot(index), register));
        // lahf; seto al
        code.raw(&[0x9f, 0x0f, 0x90, 0xc0]);
        code.store(slot(FLAGS_SLOT), Register::RAX);
        self.compute(code, FLAGS_SLOT + 1);
        let fails = jump_if_zero(code);
        let holds = code.here();
        restore(code);
        code.raw(&[INT3]);
        code.land(fails);
        restore(code);
        holds
    }

    /// Into rax, with the slots from `free` on.
    fn compute(&self, code: &mut Emitter, free: u64) {
        match self {
            Self::Constant(value) => code.constant(Register::RAX, *value),
            Self::Register(number) => {
                let is_it = |register: &Register| Registers::number(*register) == Some(*number);
                match (WORKING.iter().position(is_it), Register::values().filter(|all| all.is_gpr64()).find(is_it)) {
                    (Some(index), _) => code.load(Register::RAX, slot(index as u64)),
                    // mov rax, register
                    (None, Some(register)) => {
                        let number = register.number() as u8;
                        code.raw(&[0x48 | number >> 3, 0x8b, 0xc0 | number & 7]);
                    }
                    (None, None) => code.constant(Register::RAX, 0),
                }
            }
            Self::Load(address, bytes) => {
                address.compute(code, free);
                // movzx or mov, from [rax]
                code.raw(match bytes {
                    1 => &[0x0f, 0xb6, 0x00],
                    2 => &[0x0f, 0xb7, 0x00],
                    4 => &[0x8b, 0x00],
                    _ => &[0x48, 0x8b, 0x00],
                });
            }
            Self::Binary(operator, operands) => {
                operands[1].compute(code, free);
                code.store(slot(free), Register::RAX);
                operands[0].compute(code, free + 1);
                code.load(Register::RCX, slot(free));
                code.raw(operator.code());
            }
            Self::Choice(operands) => {
                operands[0].compute(code, free);
                let otherwise = jump_if_zero(code);
                operands[1].compute(code, free);
                let done = code.jump(code.start);
                code.land(otherwise);
                operands[2].compute(code, free);
                code.land(done);
            }
        }
    }
}

fn jump_if_zero(code: &mut Emitter) -> u64 {
    // test rax, rax; jz
    code.relative(&[0x48, 0x85, 0xc0, 0x0f, 0x84], code.start)
}

fn restore(code: &mut Emitter) {
    code.load(Register::RAX, slot(FLAGS_SLOT));
    // add al, 127; sahf
    code.raw(&[0x04, 0x7f, 0x9e]);
    (0..).zip(WORKING).for_each(|(index, register)| code.load(register, slot(index)));
}

impl Operator {
    /// Combines rax and rcx into rax.
    fn code(self) -> &'static [u8] {
        match self {
            Self::Add => &[0x48, 0x01, 0xc8],
            Self::Subtract => &[0x48, 0x29, 0xc8],
            Self::Multiply => &[0x48, 0x0f, 0xaf, 0xc1],
            // cqo or xor edx, edx; idiv or div; and for the remainder, mov rax, rdx
            Self::Divide { is_signed: true } => &[0x48, 0x99, 0x48, 0xf7, 0xf9],
            Self::Divide { is_signed: false } => &[0x31, 0xd2, 0x48, 0xf7, 0xf1],
            Self::Remainder { is_signed: true } => &[0x48, 0x99, 0x48, 0xf7, 0xf9, 0x48, 0x89, 0xd0],
            Self::Remainder { is_signed: false } => &[0x31, 0xd2, 0x48, 0xf7, 0xf1, 0x48, 0x89, 0xd0],
            Self::ShiftLeft => &[0x48, 0xd3, 0xe0],
            Self::ShiftRight { is_signed: true } => &[0x48, 0xd3, 0xf8],
            Self::ShiftRight { is_signed: false } => &[0x48, 0xd3, 0xe8],
            Self::And => &[0x48, 0x21, 0xc8],
            Self::Or => &[0x48, 0x09, 0xc8],
            Self::Xor => &[0x48, 0x31, 0xc8],
            // cmp rax, rcx; sete, setl or setb al; movzx eax, al
            Self::Equal => &[0x48, 0x39, 0xc8, 0x0f, 0x94, 0xc0, 0x0f, 0xb6, 0xc0],
            Self::Less { is_signed: true } => &[0x48, 0x39, 0xc8, 0x0f, 0x9c, 0xc0, 0x0f, 0xb6, 0xc0],
            Self::Less { is_signed: false } => &[0x48, 0x39, 0xc8, 0x0f, 0x92, 0xc0, 0x0f, 0xb6, 0xc0],
        }
    }
}
