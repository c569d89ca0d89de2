//! Notes, on the way, each place at which another input might make a difference.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Walk;
use crate::formula::Term;

/// What might be otherwise.
#[derive(Clone, Copy)]
pub enum Subject {
    /// A conditional jump. It would go to the address if the truth had not its traced value.
    Branch(Term, u64),
    /// The same, for the compiler's check of an index.
    IndexCheck(Term),
    /// The target of an indirect jump or call.
    Target(Term),
    /// An access to memory, with the start and the size of its block if that size depends on the input.
    Access {
        address: Term,
        length: Term,
        block: Option<(u64, Term)>,
    },
    Divisor(Term),
    /// The size of an allocation or a copy.
    Size(Term),
}

/// One execution of an instruction.
#[derive(Clone, Copy)]
pub struct Doubt {
    pub subject: Subject,
    pub address: u64,
    pub position: u64,
    /// So many constraints come before it.
    pub constraints: usize,
    /// The last block that has been counted before it, by the return address of its call of the hook.
    pub block: u64,
}

/// An instruction in a loop is mostly asked the same each time, so only its first and last executions are kept.
pub type Doubts = IndexMap<(u64, std::mem::Discriminant<Subject>, u64), [Doubt; 2], FxBuildHasher>;

impl Walk<'_> {
    pub(super) fn doubt(&mut self, subject: Subject) {
        match subject {
            Subject::Branch(term, variant) => self.add_doubt(subject, &[term], variant),
            Subject::IndexCheck(term) | Subject::Target(term) | Subject::Divisor(term) | Subject::Size(term) => {
                self.add_doubt(subject, &[term], 0)
            }
            Subject::Access { .. } => {}
        }
    }

    /// `argument` tells the accesses of one call apart.
    pub(super) fn doubt_access(&mut self, address: Term, length: Term, argument: usize) {
        let block = self.block_around(self.state.terms[address].value as u64);
        let size = block.map_or(length, |(_, size)| size);
        self.add_doubt(Subject::Access { address, length, block }, &[address, length, size], argument as u64);
    }

    fn add_doubt(&mut self, subject: Subject, terms: &[Term], variant: u64) {
        if self.position < self.first_doubted || terms.iter().all(|&term| self.state.terms.as_constant(term).is_some())
        {
            return;
        }
        let (address, position, block) = (self.address, self.position, self.block);
        let doubt = Doubt { subject, address, position, constraints: self.constraints.len(), block };
        self.doubts.entry((address, std::mem::discriminant(&subject), variant)).or_insert([doubt; 2])[1] = doubt;
    }

    /// The start and the size of the block at this address, if its size depends on the input.
    pub(super) fn block_around(&self, address: u64) -> Option<(u64, Term)> {
        let (&start, &size) = self.blocks.range(..=address).next_back()?;
        (u128::from(address - start) < self.state.terms[size].value).then_some((start, size))
    }
}
