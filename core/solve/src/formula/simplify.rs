//! Keeps terms small. Values are stored byte by byte, so most of this puts them together again.

use super::{Node, Op, Sign, Term, Terms, mask};

impl Terms {
    /// A simpler term that is always equal, if there is one.
    pub(super) fn simplified(&mut self, op: Op, bits: u32, [a, b, c]: [Term; 3]) -> Option<Term> {
        match op {
            Op::Extract(low) => self.simplified_extract(a, low, bits),
            Op::Concat => self.simplified_concat(a, b, bits),
            Op::Extend(sign) => match self[a].op {
                Op::Extend(inner) if inner == sign || inner == Sign::Unsigned => {
                    Some(self.resize(self[a].operands[0], inner, bits))
                }
                _ => None,
            },
            Op::Choose if b == c => Some(b),
            Op::Choose => self.as_constant(a).map(|truth| if truth == 1 { b } else { c }),
            Op::CountOnes | Op::Lookup(_) => None,
            _ => self.simplified_binary(op, a, b, bits),
        }
    }

    fn simplified_binary(&mut self, op: Op, a: Term, b: Term, bits: u32) -> Option<Term> {
        let Node { op: inner, operands: [x, y, _], .. } = self[a];
        Some(match (op, self.as_constant(b)) {
            (Op::And | Op::Or, _) if a == b => a,
            (Op::Xor | Op::Subtract | Op::Less(_), _) if a == b => self.constant(0u8, bits),
            (Op::Equal, _) if a == b => self.constant(1u8, 1),
            (Op::Add | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight(_), Some(0)) | (Op::Multiply, Some(1)) => a,
            (Op::And | Op::Multiply, Some(0)) => b,
            (Op::And, Some(all)) if all == mask(bits) => a,
            (Op::Or, Some(all)) if all == mask(bits) => b,
            (Op::Subtract, Some(value)) => self.with(Op::Add, a, value.wrapping_neg()),
            (Op::Add | Op::Xor, Some(_)) if inner == op && self[y].op == Op::Constant => {
                let both = self.binary(op, y, b);
                self.binary(op, x, both)
            }
            (Op::Equal, Some(1)) if self[a].bits == 1 => a,
            (Op::Equal, Some(0)) if self[a].bits == 1 => self.not(a),
            (Op::Equal, Some(0)) if matches!(inner, Op::Subtract | Op::Xor) => self.binary(Op::Equal, x, y),
            (Op::Equal, Some(value)) if inner == Op::Extend(Sign::Unsigned) => {
                if value > mask(self[x].bits) {
                    self.constant(0u8, 1)
                } else {
                    self.with(Op::Equal, x, value)
                }
            }
            _ => return None,
        })
    }

    fn simplified_extract(&mut self, term: Term, low: u32, bits: u32) -> Option<Term> {
        let Node { op, operands: [x, y, _], bits: whole, .. } = self[term];
        Some(match op {
            _ if bits == whole => term,
            Op::Extract(inner) => self.extract(x, inner + low, bits),
            Op::Extend(_) if low + bits <= self[x].bits => self.extract(x, low, bits),
            Op::Extend(sign) if low == 0 => self.resize(x, sign, bits),
            Op::Extend(Sign::Unsigned) if low >= self[x].bits => self.constant(0u8, bits),
            Op::Concat if low + bits <= self[y].bits => self.extract(y, low, bits),
            Op::Concat if low >= self[y].bits => self.extract(x, low - self[y].bits, bits),
            _ => return None,
        })
    }

    fn simplified_concat(&mut self, high: Term, low: Term, bits: u32) -> Option<Term> {
        match (self[high], self[low]) {
            (Node { op: Op::Constant, value: 0, .. }, _) => Some(self.resize(low, Sign::Unsigned, bits)),
            (upper, lower @ Node { op: Op::Extract(start), .. })
                if upper.op == Op::Extract(start + lower.bits) && upper.operands == lower.operands =>
            {
                Some(self.extract(lower.operands[0], start, bits))
            }
            _ => None,
        }
    }
}
