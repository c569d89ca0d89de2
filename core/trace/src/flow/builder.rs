//! Builds the graph from the instructions and effects of a stretch, in their order.

use std::ops::Range;
use std::rc::Rc;

use retake_process::remote::{AddressSpace, shadow_of};
use retake_program::code::decode;
use rustc_hash::FxHashMap;

use super::action::{Action, FLAGS, Place};
use super::shadow::Shadow;
use super::shape::{Allocator, Shape, allocators};
use super::{Decision, Deed, Delivery, Flow, Id, Node, Origin, Source};
use crate::step::{Effect, Event, Footprint, Tracee};
use crate::timeline::Timeline;

const LARGEST_STACK: u64 = 8 << 20;

/// For each byte of each register.
pub type RegisterIds = Box<[[Id; 64]; FLAGS + 1]>;

/// A call from the user's code into a library, which has not returned.
#[derive(Clone)]
struct LibraryCall {
    /// As yet only a plan: most calls need none.
    node: Node,
    makes_frame: bool,
    id: Option<Id>,
    stack: u64,
}

pub struct Builder {
    pub flow: Flow,
    space: Rc<AddressSpace>,
    allocators: Vec<(u64, Allocator)>,
    /// Where ASan keeps its shadow, if it is there.
    sanitizers: Range<u64>,
    shapes: Vec<Rc<Shape>>,
    shape_at: FxHashMap<u64, u32>,
    /// The instruction that is being taken, and the one before it if that is a call or a jump of the user's.
    now: Node,
    caller: Option<Node>,
    calls: Vec<LibraryCall>,
    thread: u32,
    other_threads: FxHashMap<u32, (RegisterIds, Vec<LibraryCall>)>,
    /// The registers of the code that handlers have interrupted.
    interrupted: Vec<RegisterIds>,
    /// Where each descriptor stands in its file.
    offsets: FxHashMap<i32, u64>,
    next_position: u64,
    inputs: Vec<Id>,
}

fn no_registers() -> RegisterIds {
    Box::new([[Id::CONSTANT; 64]; FLAGS + 1])
}

impl Builder {
    /// `first` is a copy of the process where the timeline stands.
    pub fn new(first: Tracee, timeline: &Timeline) -> Self {
        let (space, start) = (timeline.space(), timeline.position());
        let (values, mut memory, mut registers) = (first.registers.general(), Shadow::new(first), no_registers());
        let first_values = memory.add_source(Source { origin: Origin::Register, offset: 0 }, 16);
        for ((register, id), value) in registers.iter_mut().zip(first_values).zip(values) {
            register.fill(id);
            memory.note_if_pointer(id, value);
        }
        let (decisions, nodes, deliveries, addresses) = Default::default();
        let (shapes, shape_at, caller, calls, other_threads, interrupted, offsets, inputs) = Default::default();
        let mut builder = Self {
            flow: Flow { start, decisions, nodes, deliveries, addresses, memory, registers },
            allocators: allocators(&space),
            sanitizers: if space.has_asan() { shadow_of(0)..shadow_of(1 << 47) } else { 0..0 },
            now: Node {
                offset: 0,
                instruction: 0,
                inputs: Default::default(),
                deed: Deed::Inner,
                is_pointer: false,
                is_arithmetic: false,
                is_truth: false,
                is_state: false,
            },
            thread: timeline.running_thread(),
            next_position: start,
            space,
            shapes,
            shape_at,
            caller,
            calls,
            other_threads,
            interrupted,
            offsets,
            inputs,
        };
        timeline.effects(..start).for_each(|(_, effect)| _ = builder.note_offset(effect));
        builder
    }

    /// Takes in all that has happened up to where the timeline stands.
    pub fn take(&mut self, timeline: &Timeline, footprints: &[Footprint]) {
        for footprint in footprints {
            if footprint.position > self.next_position {
                timeline
                    .effects(self.next_position..footprint.position)
                    .for_each(|(at, effect)| self.effect(at, effect));
            }
            self.next_position = footprint.position + 1;
            let index = self
                .shape_at
                .get(&footprint.address)
                .copied()
                .unwrap_or_else(|| self.add_shape(timeline, footprint.address));
            (self.now.offset, self.now.instruction) = ((footprint.position - self.flow.start) as u32, index);
            self.instruction(&self.shapes[index as usize].clone(), footprint);
        }
        let end = timeline.position().max(self.next_position);
        timeline.effects(self.next_position..end).for_each(|(at, effect)| self.effect(at, effect));
        self.next_position = end;
    }

    fn add_shape(&mut self, timeline: &Timeline, address: u64) -> u32 {
        let in_file =
            self.space.module_at(address).and_then(|loaded| loaded.module.bytes_at(loaded.file_address(address)));
        let instruction = match in_file {
            Some(bytes) => decode(bytes, address).next(),
            None => decode(&timeline.tracee().memory().read(address, 15), address).next(),
        };
        let shape = Shape::of(instruction, address, &self.space, &self.allocators);
        self.flow.addresses.push(shape.address);
        self.shapes.push(Rc::new(shape));
        *self.shape_at.entry(address).or_insert(self.shapes.len() as u32 - 1)
    }

    /// For a read, where its first byte is from.
    fn note_offset(&mut self, effect: &Effect) -> Option<Source> {
        let (Event::Syscall(number), registers) = (&effect.event, &effect.registers) else { return None };
        let (descriptor, result) = (registers.rdi as i32, Some(registers.rax).filter(|&result| result as i64 >= 0)?);
        let offset = match *number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom => {
                let offset = self.offsets.entry(descriptor).or_default();
                std::mem::replace(offset, *offset + result)
            }
            libc::SYS_pread64 => registers.r10,
            libc::SYS_lseek | libc::SYS_close => return self.offsets.insert(descriptor, result).and(None),
            _ => return None,
        };
        Some(Source { origin: Origin::Descriptor(descriptor), offset })
    }

    fn effect(&mut self, position: u64, effect: &Effect) {
        let mut source = self.note_offset(effect);
        let first_delivered = effect.writes.len() - effect.delivered().len();
        for (index, (address, bytes)) in effect.writes.iter().enumerate() {
            let ids: Vec<_> = match source.as_mut().filter(|_| index >= first_delivered) {
                Some(source) => {
                    let (first, length) = (*source, bytes.len() as u64);
                    source.offset += length;
                    self.flow.deliveries.push(Delivery { first, length, position: position + 1, address: *address });
                    self.flow.memory.add_source(first, bytes.len()).collect()
                }
                None => vec![self.library_call(); bytes.len()],
            };
            self.flow.memory.write(*address, &ids);
        }
        match effect.event {
            Event::Signal(_) => self.interrupted.push(self.flow.registers.clone()),
            Event::Syscall(libc::SYS_rt_sigreturn) => {
                self.flow.registers = self.interrupted.pop().unwrap_or_else(no_registers)
            }
            Event::Switch { to, .. } => {
                let (registers, calls) = self.other_threads.remove(&to).unwrap_or_else(|| (no_registers(), Vec::new()));
                let left =
                    (std::mem::replace(&mut self.flow.registers, registers), std::mem::replace(&mut self.calls, calls));
                self.other_threads.insert(std::mem::replace(&mut self.thread, to), left);
            }
            Event::SharedAccess => {}
            Event::Syscall(_) | Event::Instruction => self.flow.registers[0] = [self.library_call(); 64],
        }
    }

    fn add(&mut self, node: Node) -> Id {
        self.flow.nodes.push(node);
        Id(Id::FIRST_NODE + self.flow.nodes.len() as u32 - 1)
    }

    /// What stands for a value that a library has made from nothing.
    fn library_call(&mut self) -> Id {
        let Some(LibraryCall { node, id, .. }) = self.calls.last().cloned() else { return Id::CONSTANT };
        let id = id.unwrap_or_else(|| self.add(node));
        self.calls.last_mut().into_iter().for_each(|call| call.id = Some(id));
        id
    }

    /// If a library writes a value that has not been in memory before, that counts as a write by the user's call.
    fn filling(&self, value: Id, footprint: &Footprint) -> Option<Node> {
        let call = self.calls.last().filter(|call| call.node.deed == Deed::Called)?;
        let is_new = value == Id::CONSTANT || self.flow.node(value).is_some_and(|node| node.deed == Deed::Computed);
        let is_own_frame = (footprint.stack.saturating_sub(128)..call.stack).contains(&footprint.operand);
        let node = Node {
            offset: self.now.offset,
            deed: Deed::Stored,
            inputs: [value, Id::CONSTANT, Id::CONSTANT],
            ..call.node
        };
        (is_new && !is_own_frame && !self.sanitizers.contains(&footprint.operand)).then_some(node)
    }

    /// Notes when the user's code calls a library, and when that returns.
    fn follow_calls(&mut self, shape: &Shape, footprint: &Footprint) {
        let caller = std::mem::replace(&mut self.caller, (shape.is_users && shape.calls).then_some(self.now));
        if shape.is_users {
            let is_string = matches!(shape.action, Action::String { .. });
            while !is_string && let Some(call) = self.calls.pop_if(|call| call.stack < footprint.stack) {
                if call.makes_frame {
                    self.flow.registers[0] = [Id::ADDRESS; 64];
                } else if call.node.deed == Deed::Allocated {
                    self.flow.registers[0] = [call.id.unwrap_or_else(|| self.add(call.node)); 64];
                }
            }
            return;
        }
        self.calls.extend(caller.map(|node| LibraryCall {
            node: Node { deed: Deed::Called, ..node },
            makes_frame: false,
            id: None,
            stack: footprint.stack,
        }));
        if let (Some(allocator), Some(call)) = (shape.allocator, self.calls.last_mut())
            && call.stack == footprint.stack
        {
            let Allocator::Block(sizes) = allocator else {
                call.makes_frame = true;
                return;
            };
            (call.node.deed, call.node.is_pointer, call.id) = (Deed::Allocated, true, None);
            call.node.inputs.iter_mut().zip(sizes).for_each(|(input, &number)| *input = self.flow.registers[number][0]);
        }
    }

    fn address(place: Place, footprint: &Footprint) -> Option<(u64, usize)> {
        match place {
            Place::Operand(bytes) => Some((footprint.operand, bytes)),
            Place::Stack(offset) => Some((footprint.stack.wrapping_add_signed(offset), 8)),
            _ => None,
        }
    }

    /// Returns how many bytes it has.
    fn read(&mut self, place: Place, footprint: &Footprint, ids: &mut [Id; 64]) -> usize {
        match (place, Self::address(place, footprint)) {
            (Place::Register { number, offset, bytes }, _) => {
                ids[..bytes].copy_from_slice(&self.flow.registers[number][offset..offset + bytes]);
                bytes
            }
            (_, Some((address, bytes))) => {
                match self.sanitizers.contains(&address) {
                    // A sanitizer's own functions return values that the program needs.
                    true => ids[..bytes].fill(if self.shapes[self.now.instruction as usize].is_users {
                        Id::SANITIZERS
                    } else {
                        Id::CONSTANT
                    }),
                    false => self.flow.memory.read(address, &mut ids[..bytes]),
                }
                bytes
            }
            _ => {
                ids[..8].fill(Id::ADDRESS);
                8
            }
        }
    }

    fn write(&mut self, place: Place, footprint: &Footprint, ids: &[Id; 64]) {
        match (place, Self::address(place, footprint)) {
            (Place::Register { number, offset, bytes }, _) => {
                self.flow.registers[number][offset..offset + bytes].copy_from_slice(&ids[..bytes])
            }
            (_, Some((address, bytes))) if !self.sanitizers.contains(&address) => {
                self.flow.memory.write(address, &ids[..bytes])
            }
            _ => {}
        }
    }

    fn add_inputs(&mut self, ids: &[Id]) {
        for &id in ids {
            if id != Id::CONSTANT && !self.inputs.contains(&id) {
                self.inputs.push(id);
            }
        }
    }

    /// One value from all of `inputs`.
    fn join(&mut self, deed: Deed) -> Id {
        // A library saves and restores registers in which a check has left something.
        if deed == Deed::Inner {
            self.inputs.retain(|&id| id != Id::SANITIZERS);
        }
        let is_pointer = self.inputs.iter().filter(|&&id| self.flow.is_pointer(id)).count() == 1;
        let id = match self.inputs[..] {
            _ if self.inputs.contains(&Id::SANITIZERS) => Id::SANITIZERS,
            [] if deed == Deed::Inner => Id::CONSTANT,
            [only] if deed == Deed::Inner || (only == Id::ADDRESS && deed == Deed::Computed) => only,
            _ => loop {
                let (mut inputs, rest) = ([Id::CONSTANT; 3], self.inputs.len().saturating_sub(3));
                inputs.iter_mut().zip(self.inputs.drain(rest..)).for_each(|(input, id)| *input = id);
                let id =
                    self.add(Node { inputs, deed: if rest == 0 { deed } else { Deed::Inner }, is_pointer, ..self.now });
                if rest == 0 {
                    break id;
                }
                self.inputs.push(id);
            },
        };
        self.inputs.clear();
        id
    }

    fn instruction(&mut self, shape: &Shape, footprint: &Footprint) {
        (self.now.is_arithmetic, self.now.is_truth) = match &shape.action {
            Action::Compute { reads, .. } => (true, matches!(reads[..], [Place::Register { number: FLAGS, .. }])),
            _ => (false, false),
        };
        self.now.is_state = footprint.operand.abs_diff(footprint.stack) > LARGEST_STACK;
        self.follow_calls(shape, footprint);
        let mut ids = [Id::CONSTANT; 64];
        match shape.action {
            Action::Nothing => {}
            Action::Copy { from, to } => {
                let bytes = self.read(from, footprint, &mut ids);
                match to {
                    // A struct that is copied whole keeps its members apart.
                    Place::Operand(size) if shape.is_users && size <= 8 => {
                        self.add_inputs(&ids[..bytes.min(size)]);
                        ids = [self.join(Deed::Stored); 64];
                    }
                    Place::Operand(size)
                        if !shape.is_users
                            && let Some(node) = self.filling(ids[0], footprint) =>
                    {
                        let (first, id) = (ids[0], self.add(node));
                        ids[..size].iter_mut().filter(|own| **own == first).for_each(|own| *own = id);
                    }
                    _ => {}
                }
                self.write(to, footprint, &ids);
            }
            Action::Compute { ref reads, ref writes } => {
                // ASan's allocator computes much, and none of it is of interest.
                let is_in_allocator =
                    !shape.is_users && self.calls.last().is_some_and(|call| call.node.deed == Deed::Allocated);
                for &place in reads.iter().filter(|_| !is_in_allocator) {
                    let bytes = self.read(place, footprint, &mut ids);
                    self.add_inputs(&ids[..bytes]);
                }
                let deed = match writes.iter().any(|place| matches!(place, Place::Operand(_))) {
                    _ if !shape.is_users => Deed::Inner,
                    true => Deed::Stored,
                    false => Deed::Computed,
                };
                let ids = [self.join(deed); 64];
                writes.iter().for_each(|&place| self.write(place, footprint, &ids));
            }
            Action::Branch { is_equality } => {
                let on = self.flow.registers[FLAGS][0];
                self.flow.decisions.extend((shape.is_users && on != Id::SANITIZERS).then_some(Decision {
                    on,
                    is_equality,
                    stack: footprint.stack,
                }));
            }
            Action::String { has_source, bytes, repeats } => {
                /// More would only fill memory with ids that nobody asks for.
                const LONGEST: u64 = 1 << 20;
                let (from, to) = (footprint.operand, footprint.stack);
                let filler = if shape.is_users { self.join(Deed::Stored) } else { self.library_call() };
                let mut ids =
                    vec![filler; bytes.saturating_mul(if repeats { footprint.count } else { 1 }).min(LONGEST) as usize];
                if !self.sanitizers.contains(&to) {
                    has_source.then(|| self.flow.memory.read(from, &mut ids));
                    self.flow.memory.write(to, &ids);
                }
            }
        }
    }
}
