//! Data flow: for each value at a position, the values that it was made from.
//!
//! One pass over a stretch of the timeline gives a graph. A copy keeps its value's id, byte by byte, so `memcpy` and its
//! kin need no model. Only what the user's code computes or stores gets a node, and what a library makes of two values.

pub mod action;
mod builder;
mod shadow;
mod shape;

use builder::Builder;
use retake_process::Result;
use shadow::{FIRST_SOURCE, Shadow};

use crate::timeline::{Arrival, Timeline};

/// So many instructions before a position are followed. They take some hundred megabytes.
const REACH: u64 = 30_000_000;

/// A value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

impl Id {
    /// One that depends on nothing.
    const CONSTANT: Self = Self(0);
    /// The address of a stack frame or a global.
    const ADDRESS: Self = Self(1);
    /// Anything that comes from a sanitizer's shadow memory.
    const SANITIZERS: Self = Self(2);
    const FIRST_NODE: u32 = 3;
}

/// What has made a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    /// Arithmetic, a comparison or a constant, into a register.
    Computed,
    /// A write to memory.
    Stored,
    /// A call of an allocator. The inputs give the size.
    Allocated,
    /// A call of another library function, which has filled memory.
    Called,
    /// Something within a library, or the joining of bytes.
    Inner,
}

/// The making of a value.
#[derive(Clone, Copy)]
pub struct Node {
    /// Counted from the start of the stretch.
    offset: u32,
    /// An index into `Flow::addresses`.
    instruction: u32,
    inputs: [Id; 3],
    /// What it is.
    pub deed: Deed,
    /// Whether it is an address, or has been computed from one.
    pub is_pointer: bool,
    /// Whether it is worked out, and not only passed on.
    pub is_arithmetic: bool,
    /// Whether it is the outcome of a comparison, as a number.
    pub is_truth: bool,
    /// Whether it is stored outside the stack.
    pub is_state: bool,
}

/// Where bytes have come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Memory, as it was at the start of the stretch. The offset is the address.
    Memory,
    /// A register as it was then. The offset is its number by DWARF.
    Register,
    /// The descriptor that a system call has read. The offset counts from the start of its file.
    Descriptor(i32),
}

/// A byte that has come from outside the stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// From where.
    pub origin: Origin,
    /// See [`Origin`].
    pub offset: u64,
}

/// A conditional branch of the user's.
#[derive(Clone, Copy)]
pub struct Decision {
    /// The comparison that it goes by.
    pub on: Id,
    /// Whether it asks only if two values are equal.
    pub is_equality: bool,
    /// The stack pointer.
    pub stack: u64,
}

/// Bytes that a system call has brought into memory.
struct Delivery {
    first: Source,
    length: u64,
    /// The first at which they are there.
    position: u64,
    address: u64,
}

/// The graph of a stretch.
pub struct Flow {
    /// Its first position.
    pub start: u64,
    /// In their order.
    pub decisions: Vec<Decision>,
    nodes: Vec<Node>,
    deliveries: Vec<Delivery>,
    addresses: Vec<u64>,
    memory: Shadow,
    /// Those of the thread that runs at the end.
    registers: builder::RegisterIds,
}

impl Flow {
    /// Of the stretch that ends at the present position, where it leaves the timeline. `None` if it is interrupted.
    pub fn up_to_here(timeline: &mut Timeline) -> Result<Option<Self>> {
        let end = timeline.position();
        timeline.seek(end.saturating_sub(REACH))?;
        let mut builder = Builder::new(timeline.neighbour()?.tracee, timeline);
        let arrival = timeline.follow_all(end, |timeline, footprints| builder.take(timeline, footprints))?;
        Ok((arrival != Arrival::Interrupted).then_some(builder.flow))
    }

    /// `None` for a constant or a source.
    pub fn node(&self, Id(id): Id) -> Option<&Node> {
        self.nodes.get(id.checked_sub(Id::FIRST_NODE)? as usize)
    }

    /// `None` for a constant or a node.
    pub fn source(&self, id: Id) -> Option<Source> {
        self.memory.source(id)
    }

    /// When a byte of a file has last come into memory, and where.
    pub fn delivery(&self, byte: Source) -> Option<(u64, u64)> {
        self.deliveries.iter().rev().filter(|delivery| delivery.first.origin == byte.origin).find_map(|delivery| {
            let within = byte.offset.checked_sub(delivery.first.offset).filter(|&within| within < delivery.length)?;
            Some((delivery.position, delivery.address + within))
        })
    }

    /// The position of a node's instruction, and its address.
    pub fn place(&self, node: &Node) -> (u64, u64) {
        (self.start + u64::from(node.offset), self.addresses[node.instruction as usize])
    }

    /// Whether it is an address, or has been computed from one.
    pub fn is_pointer(&self, id: Id) -> bool {
        self.node(id).map_or_else(|| id == Id::ADDRESS || self.memory.is_pointer(id), |node| node.is_pointer)
    }

    /// What a general register holds at the end, by DWARF's number.
    pub fn in_register(&self, number: usize) -> Vec<Id> {
        distinct(&self.registers[number][..8])
    }

    /// What memory holds at the end.
    pub fn in_memory(&mut self, address: u64, length: usize) -> Vec<Id> {
        let mut ids = vec![Id::CONSTANT; length];
        self.memory.read(address, &mut ids);
        distinct(&ids)
    }
}

impl Node {
    /// The values that it was made from.
    pub fn inputs(&self) -> impl Iterator<Item = Id> + use<> {
        self.inputs.into_iter().filter(|id| id.0 >= Id::FIRST_NODE)
    }
}

fn distinct(ids: &[Id]) -> Vec<Id> {
    let mut ids: Vec<_> = ids.iter().copied().filter(|id| id.0 >= Id::FIRST_NODE).collect();
    ids.dedup();
    ids
}

const _: () = assert!(4 * REACH < FIRST_SOURCE as u64);
