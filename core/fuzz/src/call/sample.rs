//! What one observed call offers to calls that are inserted elsewhere: its plain arguments, and its objects.

use retake_contract::observed::{Callee, Graph, Knowledge, Node, Role, SeenCall};
use retake_contract::{Model, SlotKind};
use retake_log::{Argument, Number, ScalarKind};

/// What can be passed for one parameter.
#[derive(Clone, Debug)]
pub enum Filling {
    Null,
    /// A number, and whether others may be tried.
    Number(Number, bool),
    /// So many for each byte of the block at this position, and so many more.
    Length {
        of: usize,
        per_bytes: [usize; 2],
        extra: usize,
    },
    /// Contents, zeros after them, and whether the contents may be changed.
    Block {
        data: Vec<u8>,
        zeros: usize,
        is_free: bool,
    },
    /// An object at hand. If it is known, whether the library has made it.
    Object(Option<bool>),
    /// Nothing that retake can make will do.
    Unknown,
}

/// The arguments of one call of a function.
#[derive(Clone, Debug)]
pub struct Sample(pub Vec<Filling>);

/// A larger block would make every inserted call slow.
const MOST_BYTES: usize = 4096;

impl Sample {
    /// As a test has made it.
    pub fn of(graph: &Graph, model: &Model) -> Self {
        let mut fillings = vec![Filling::Unknown; graph.parameters.len()];
        for (index, (place, node)) in graph.parameters.iter().enumerate() {
            let slot =
                model.slots.iter().find(|slot| slot.place == *place && !matches!(slot.kind, SlotKind::Breach(_)));
            match (node, slot.and_then(|slot| slot.buffer())) {
                (Node::Null, _) => fillings[index] = Filling::Null,
                (Node::Number { value, .. }, _) if matches!(fillings[index], Filling::Unknown) => {
                    let is_free = slot.is_some_and(|slot| matches!(&slot.kind, SlotKind::Scalar(scalar) if scalar.limits.is_none() && scalar.choices.is_empty()));
                    fillings[index] = Filling::Number(*value, is_free);
                }
                (_, Some(buffer))
                    if buffer.original.len() <= MOST_BYTES
                        && buffer.bounds.cursors.is_empty()
                        && buffer.bounds.capacities.is_empty() =>
                {
                    let size = buffer.element.bytes;
                    let position = |length: &retake_contract::Length| {
                        graph.parameters.iter().position(|(own, _)| *own == length.place)
                    };
                    let Some(positions) = buffer.bounds.lengths.iter().map(position).collect::<Option<Vec<_>>>() else {
                        continue;
                    };
                    for (position, length) in positions.into_iter().zip(&buffer.bounds.lengths) {
                        fillings[position] =
                            Filling::Length { of: index, per_bytes: [length.per_element, size], extra: length.extra };
                    }
                    let whole = buffer.block_count(buffer.original_count()).max(if buffer.in_place {
                        buffer.extent.unwrap_or(0)
                    } else {
                        0
                    });
                    let is_free =
                        size == 1 && buffer.bounds.min < buffer.bounds.max && buffer.room == 0 && !buffer.is_blanked;
                    fillings[index] = Filling::Block {
                        data: buffer.original.clone(),
                        zeros: (whole * size - buffer.original.len()).min(1 << 16),
                        is_free,
                    };
                }
                (Node::Opaque(_), _) => fillings[index] = Filling::Object(Some(true)),
                (Node::Block(block), None) => {
                    let block = &graph.blocks[*block];
                    let is_array = slot.is_some_and(|slot| slot.original_count() > 1)
                        || (block.extent.exact && block.extent.at_start && block.count() > 1 && !block.is_librarys);
                    if !is_array {
                        fillings[index] = Filling::Object(Some(block.is_librarys));
                    }
                }
                _ => {}
            }
        }
        Self(fillings)
    }

    /// By its types alone, for a function that no test calls.
    pub fn guessed(callee: &Callee) -> Self {
        const ROOM: usize = 256;
        let is_length = |role: &Role| matches!(role, Role::Number(ty) if ty.is_integer() && ty.bytes == 8);
        // An `int` after text may be a length too. If it is not, the length is as good a value as any.
        let may_be_length = |role: &Role| matches!(role, Role::Number(ty) if ty.is_integer() && ty.bytes >= 4 && !matches!(ty.kind, ScalarKind::Enum { .. }));
        let mut fillings = Vec::new();
        for (index, (_, role)) in callee.parameters.iter().enumerate() {
            let follows_block = matches!(fillings.last(), Some(Filling::Block { is_free: true, .. }));
            fillings.push(match role {
                _ if follows_block && may_be_length(role) => {
                    Filling::Length { of: index - 1, per_bytes: [1, 1], extra: 0 }
                }
                Role::Number(_) => Filling::Number(0, true),
                Role::Data { is_const: true, is_text: true, element_bytes: 1 } => {
                    Filling::Block { data: b"a".into(), zeros: 1, is_free: true }
                }
                // Nothing is known of the size and the form of other data, unless a length follows.
                Role::Data { element_bytes: 0 | 1, .. }
                    if callee.parameters.get(index + 1).is_some_and(|(_, next)| is_length(next)) =>
                {
                    Filling::Block { data: vec![0; ROOM], zeros: 1, is_free: true }
                }
                Role::Data { element_bytes: 2..=8, is_const: false, .. } => {
                    Filling::Block { data: Vec::new(), zeros: ROOM, is_free: false }
                }
                _ => Filling::Object(None),
            });
        }
        Self(fillings)
    }
}

/// A struct that a call is passed or returns.
#[derive(Clone, Debug)]
pub struct Object {
    /// How a call edit names it.
    pub argument: Argument,
    pub type_name: String,
    /// Whether it has been set up before the call, and whether it is still in use after it.
    pub is_alive: [bool; 2],
    /// Whether the library has allocated it. Its end then shows, since it is freed.
    pub is_librarys: bool,
}

impl Object {
    /// `calls` start with the graph's own.
    pub fn all_of(graph: &Graph, calls: &[SeenCall], knowledge: &Knowledge) -> Vec<Self> {
        let Some((own, later)) = calls.split_first() else { return Vec::new() };
        let is_used_later = |address: u64| {
            let next = later.iter().find(|call| call.objects().any(|(argument, _)| argument.word == address));
            next.is_some_and(|call| !knowledge.is_starter(&call.callee.name))
        };
        let passed = own.objects().map(|(argument, type_name)| {
            let (place, node) = &graph.parameters[argument.parameter];
            let block = if let Node::Block(index) = node { Some(&graph.blocks[*index]) } else { None };
            let is_librarys = block.is_none_or(|block| block.is_librarys);
            let was_set_up = is_librarys
                || (block.is_some_and(|block| block.was_passed_before) && !knowledge.is_starter(&graph.function));
            Self {
                argument: Argument::Same(place.path.clone()),
                type_name: type_name.into(),
                is_alive: [was_set_up, is_used_later(argument.word)],
                is_librarys,
            }
        });
        let returned = match &own.callee.result {
            Some(Role::Object(name)) => Some(Self {
                argument: Argument::Result(0),
                type_name: name.clone(),
                is_alive: [false, true],
                is_librarys: true,
            }),
            _ => None,
        };
        passed.chain(returned).collect()
    }
}
