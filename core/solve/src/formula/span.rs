//! The values that a term can have, as far as its own shape tells.

use super::{Op, Sign, Term, Terms, mask, signed};

/// `first`, and `steps` more values, each `stride` above the one before. They may wrap around.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: u128,
    pub stride: u128,
    pub steps: u128,
}

impl Span {
    fn up_to(most: u128) -> Self {
        Self { first: 0, stride: 1, steps: most }
    }

    /// `None` if the values wrap around in so many bits.
    pub fn last(self, bits: u32) -> Option<u128> {
        self.stride.checked_mul(self.steps)?.checked_add(self.first).filter(|&last| last <= mask(bits))
    }

    fn scaled(self, factor: u128, bits: u32) -> Option<Self> {
        let stride = self.stride.checked_mul(factor).filter(|&stride| stride <= mask(bits) / 2)?;
        Some(Self { first: self.first.wrapping_mul(factor) & mask(bits), stride, ..self })
    }
}

impl Terms {
    pub fn span(&self, term: Term) -> Span {
        /// An index is bounded by its last few operations, if at all.
        const DEPTH: u32 = 10;
        self.span_to_depth(term, DEPTH)
    }

    fn span_to_depth(&self, term: Term, depth: u32) -> Span {
        depth
            .checked_sub(1)
            .and_then(|depth| self.narrow_span(term, depth))
            .unwrap_or(Span::up_to(mask(self[term].bits)))
    }

    /// `None` if it can be anything.
    fn narrow_span(&self, term: Term, depth: u32) -> Option<Span> {
        let node = self[term];
        let ([a, b, _], bits) = (node.operands, node.bits);
        let span = |operand: Term| self.span_to_depth(operand, depth);
        let most = |operand: Term| span(operand).last(self[operand].bits).unwrap_or(mask(self[operand].bits));
        let shift = || self.as_constant(b).filter(|&count| count < bits.into());
        Some(match node.op {
            Op::Constant => Span { first: node.value, stride: 1, steps: 0 },
            Op::Add if let Some(value) = self.as_constant(b) => {
                let inner = span(a);
                Span { first: inner.first.wrapping_add(value) & mask(bits), ..inner }
            }
            Op::Add => {
                let (a, b) = (span(a), span(b));
                let stride = if a.stride == b.stride { a.stride } else { 1 };
                let steps =
                    a.steps.checked_mul(a.stride / stride)?.checked_add(b.steps.checked_mul(b.stride / stride)?)?;
                Span { first: a.first.wrapping_add(b.first) & mask(bits), stride, steps }
            }
            Op::Multiply if let Some(factor) = self.as_constant(b) => span(a).scaled(factor, bits)?,
            Op::Multiply => Span::up_to(most(a).checked_mul(most(b)).filter(|&most| most <= mask(bits))?),
            Op::ShiftLeft => span(a).scaled(1 << shift()?, bits)?,
            Op::ShiftRight(Sign::Unsigned) => Span::up_to(most(a) >> shift()?),
            Op::ShiftRight(Sign::Signed) if most(a) <= mask(bits) / 2 => Span::up_to(most(a) >> shift()?),
            Op::And => Span::up_to(most(a).min(most(b))),
            Op::Or | Op::Xor => Span::up_to(u128::MAX.unbounded_shr((most(a) | most(b)).leading_zeros())),
            Op::Remainder(Sign::Unsigned) => Span::up_to(most(b).checked_sub(1)?),
            Op::Extract(0) => Some(span(a)).filter(|inner| inner.last(bits).is_some())?,
            Op::Extend(sign) => {
                let (inner, narrow) = (span(a), self[a].bits);
                let largest = if sign == Sign::Signed { mask(narrow) / 2 } else { mask(narrow) };
                let least = if sign == Sign::Signed { signed(largest + 1, narrow) as u128 & mask(bits) } else { 0 };
                let is_kept = inner.last(narrow).is_some_and(|last| last <= largest);
                if is_kept { inner } else { Span { first: least, stride: 1, steps: mask(narrow) } }
            }
            Op::Lookup(table) => Span::up_to((*self.tables[table as usize].entries.iter().max()?).into()),
            _ => return None,
        })
    }
}
