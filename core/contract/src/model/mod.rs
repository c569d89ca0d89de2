//! What can be changed in one call, and the contracts that say how far.

mod describe;
mod expand;
mod mutant;
mod place;
mod restraint;
mod steering;

use std::ops::{Range, RangeInclusive};

pub use expand::*;
pub use mutant::*;
pub use place::{Form, Place};
pub use restraint::Restraint;
use retake_log::{Number, Observed, ScalarKind, ScalarType, Stream, ValuePath, float_number, number_float};

pub use steering::*;

/// The values of one call. Slots are ordered so that a block comes before whatever is inside it.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// What can be changed.
    pub slots: Vec<Slot>,
    /// What the call reads from elsewhere than its arguments.
    pub streams: Vec<Stream>,
    /// A `Breach::Null` for each pointer, which joins the slots when contracts are lifted.
    pub pointers: Vec<Slot>,
    /// Values that are never changed, each with the reason.
    pub untouched: Vec<(ValuePath, String)>,
    /// The memory that the arguments lead to.
    pub regions: Vec<Region>,
    /// Whether some argument is NULL.
    pub has_null: bool,
    /// Whether some argument's type is not known, so that a number may be what tells it.
    pub has_untyped: bool,
}

/// A block as the test has passed it.
#[derive(Clone, Debug)]
pub struct Region {
    /// That of the pointer to it.
    pub path: ValuePath,
    /// Where it is.
    pub addresses: Range<u64>,
    /// Whether the library keeps its state in it, wherever the caller has put it.
    pub is_state: bool,
    /// Whether it is a struct with less room than its type, whose true size the library has been told before.
    pub is_cut_short: bool,
    /// Whether the library answers for its size.
    pub is_librarys: bool,
}

/// Why retake believes in a buffer's contract.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// It has none but its size.
    #[default]
    None,
    /// It fits, but the call never reads far enough to tell.
    Guessed,
    /// A size stands beside it, and is exactly its own.
    Matched,
    /// The call reads no further than it says, also when it says less.
    Proven,
    /// Another call of the function has proven it.
    ProvenElsewhere,
    /// retake.toml says so.
    Stated,
}

/// A value that can be changed.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Where it is.
    pub place: Place,
    /// What it is.
    pub kind: SlotKind,
    /// The arrays on the way here, each with the element that must exist.
    pub within: Vec<(usize, usize)>,
    /// A read-only block that must be copied before this can be written.
    pub needs_copy: Option<usize>,
    /// How many pointers lie between the arguments and this.
    pub depth: usize,
    /// Whether it is inside a struct, whose members may have rules among them.
    pub is_member: bool,
    /// Set once changing it has turned out to break a rule.
    pub is_frozen: bool,
}

/// The kinds of value that can be changed.
#[derive(Clone, Debug)]
pub enum SlotKind {
    /// A number.
    Scalar(Scalar),
    /// Numbers or characters in a row.
    Buffer(Buffer),
    /// Structs or pointers in a row.
    Array(Array),
    /// Exists only under `--break-contracts`, or for a pointer that may be NULL.
    Breach(Breach),
}

/// A number that can be changed.
#[derive(Clone, Debug)]
pub struct Scalar {
    /// How it is stored.
    pub ty: ScalarType,
    /// What the test has passed.
    pub original: Number,
    /// What it stays within.
    pub limits: Option<RangeInclusive<Number>>,
    /// The buffer or array whose size this never exceeds.
    pub at_most: Option<usize>,
    /// If there are any, it is one of these.
    pub choices: Vec<Number>,
}

/// An integer that states the size of a block.
#[derive(Clone, Debug)]
pub struct Length {
    /// Where it is.
    pub place: Place,
    /// How it is stored.
    pub ty: ScalarType,
    /// What the test has passed.
    pub original: Number,
    /// What one element adds to it: 1, or its size if the length counts bytes or bits.
    pub per_element: usize,
    /// What it counts beyond the contents: 1 if it includes a terminator.
    pub extra: usize,
    /// So many of the elements are not counted.
    pub spare: usize,
}

/// Another pointer into a block, which moves when the block does.
#[derive(Clone, Debug)]
pub struct Cursor {
    /// Where the pointer is.
    pub place: Place,
    /// Where in the block it points.
    pub position: Position,
}

/// A place in a block whose size changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    /// So many elements from the start, but never past the end.
    At(usize),
    /// Just past the contents.
    End,
    /// At the last element.
    Last,
    /// Just past all the room.
    Capacity,
}

/// What ties the size of a buffer or array to other values.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// The fewest elements.
    pub min: usize,
    /// The most.
    pub max: usize,
    /// The integers that say how much is in use.
    pub lengths: Vec<Length>,
    /// Those that say how much room there is.
    pub capacities: Vec<Length>,
    /// The other pointers into it.
    pub cursors: Vec<Cursor>,
    /// Why retake believes all this.
    pub evidence: Evidence,
}

/// A run of numbers or characters. All its counts are in elements.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The type of an element.
    pub element: ScalarType,
    /// Without the terminator.
    pub original: Vec<u8>,
    /// What its size is tied to.
    pub bounds: Bounds,
    /// Whether it is a C string, which has no zero inside.
    pub is_string: bool,
    /// Zero elements that always follow the contents: a terminator, or room to append.
    pub zeros: usize,
    /// The block never holds fewer elements than this.
    pub room: usize,
    /// What it holds is a multiple of this.
    pub step: usize,
    /// Whether edits overwrite it where it lies, instead of making a new block.
    pub in_place: bool,
    /// Inputs that it must grow with, for lack of a length of its own.
    pub follows: Vec<usize>,
    /// The numbers whose product it shrinks with, as pixels do with a width and a height.
    pub dimensions: Vec<usize>,
    /// How many elements its object really has from here on, if known.
    pub extent: Option<usize>,
    /// Whether the test's own memory can be written.
    pub writable: bool,
    /// Whether `original` is zeros in place of what looks like uninitialised memory.
    pub is_blanked: bool,
    /// Whether the pointer is not to the start of its object, so that the call may look before it.
    pub is_interior: bool,
    /// Whether it is only the path of one of the streams.
    pub names_stream: bool,
    /// Whether something private in `original` has been written over.
    pub is_masked: bool,
    /// Whether only retake's own limit bounds its size.
    pub is_unbounded: bool,
    /// Whether every mutant gives it new contents.
    pub is_always_edited: bool,
    /// What it always starts with.
    pub prefix: Vec<u8>,
}

/// A block of structs or pointers, whose elements have slots of their own.
#[derive(Clone, Debug)]
pub struct Array {
    /// The size of an element.
    pub element_bytes: usize,
    /// How many the test has passed.
    pub original: usize,
    /// What that number is tied to.
    pub bounds: Bounds,
    /// Whether an element of zeros follows the last.
    pub null_ended: bool,
}

/// An edit that breaks a contract on purpose.
#[derive(Clone, Debug)]
pub enum Breach {
    /// Passes NULL for a pointer.
    Null {
        /// Whether the user has said that the function takes NULL, so that this breaks nothing.
        is_allowed: bool,
    },
    /// Takes the terminator from the string in this slot.
    Unterminated(usize),
    /// Frees a number from its contract.
    Free {
        /// How it is stored.
        ty: ScalarType,
        /// What the test has passed.
        original: Number,
        /// The contract.
        rule: Rule,
    },
}

/// What a number has to satisfy.
#[derive(Clone, Debug)]
pub enum Rule {
    /// It is no more than the size of the block in this slot, in its own units.
    Fits {
        /// The index of that slot.
        slot: usize,
        /// See [`Length::per_element`].
        per_element: usize,
        /// See [`Length::extra`].
        extra: usize,
    },
    /// It is in this range.
    Within(RangeInclusive<Number>),
    /// It is one of its type's enumerators, or 0 or 1.
    OfItsType,
}

impl Scalar {
    /// The nearest value that its contracts allow.
    pub fn fitted(&self, number: Number) -> Number {
        let number = match (&self.limits, self.ty.wrap(number)) {
            (Some(limits), number) if self.ty.kind == ScalarKind::Float => {
                float_number(number_float(number).max(number_float(*limits.start())).min(number_float(*limits.end())))
            }
            (Some(limits), number) => number.clamp(*limits.start(), *limits.end()),
            (None, number) => number,
        };
        match &self.choices[..] {
            [] if self.ty.allows(number) => number,
            [] => self.original,
            choices if choices.contains(&number) => number,
            choices => choices[number as usize % choices.len()],
        }
    }
}

impl Buffer {
    /// An empty one, of no size.
    pub fn of(element: ScalarType) -> Self {
        Self {
            element,
            original: Vec::new(),
            bounds: Bounds::default(),
            is_string: false,
            zeros: 0,
            room: 0,
            step: 1,
            in_place: false,
            follows: Vec::new(),
            dimensions: Vec::new(),
            extent: None,
            writable: true,
            is_blanked: false,
            is_masked: false,
            is_interior: false,
            names_stream: false,
            is_unbounded: false,
            is_always_edited: false,
            prefix: Vec::new(),
        }
    }

    /// How many elements the test has passed.
    pub fn original_count(&self) -> usize {
        self.original.len() / self.element.bytes
    }

    /// How many elements the block has when it holds `count`.
    pub fn block_count(&self, count: usize) -> usize {
        let needed = (count + self.zeros).next_multiple_of(self.step);
        // Code that masks an index with its capacity relies on a power of two.
        let masked = !self.bounds.capacities.is_empty() && self.room.is_power_of_two();
        if masked && needed > self.room { needed.next_power_of_two() } else { needed.max(self.room) }
    }
}

impl Slot {
    /// `None` for anything but a buffer.
    pub fn buffer(&self) -> Option<&Buffer> {
        if let SlotKind::Buffer(buffer) = &self.kind { Some(buffer) } else { None }
    }

    /// See `bounds`.
    pub fn bounds_mut(&mut self) -> Option<&mut Bounds> {
        match &mut self.kind {
            SlotKind::Buffer(Buffer { bounds, .. }) | SlotKind::Array(Array { bounds, .. }) => Some(bounds),
            _ => None,
        }
    }

    /// `None` for anything but a buffer or an array.
    pub fn bounds(&self) -> Option<&Bounds> {
        match &self.kind {
            SlotKind::Buffer(Buffer { bounds, .. }) | SlotKind::Array(Array { bounds, .. }) => Some(bounds),
            _ => None,
        }
    }

    /// How many elements the test has passed; 0 for what is no block.
    pub fn original_count(&self) -> usize {
        match &self.kind {
            SlotKind::Buffer(buffer) => buffer.original_count(),
            SlotKind::Array(array) => array.original,
            _ => 0,
        }
    }
}

impl Model {
    /// A whole program's one value: its input, of up to so many bytes.
    pub fn of_input(most_bytes: usize) -> Self {
        let mut model = Self::default();
        model.add_stream(Stream::Input, Vec::new(), most_bytes);
        model
    }

    /// Gives a stream a slot, after all others.
    pub fn add_stream(&mut self, stream: Stream, original: Vec<u8>, most_bytes: usize) {
        if let Stream::File { named_by: Some(argument), .. } = &stream {
            for slot in self.slots.iter_mut().filter(|slot| slot.place.path == *argument) {
                if let SlotKind::Buffer(buffer) = &mut slot.kind {
                    buffer.names_stream = true;
                }
            }
        }
        let bounds = Bounds { max: most_bytes.max(original.len()), evidence: Evidence::Proven, ..Bounds::default() };
        let buffer = Buffer {
            bounds,
            original,
            is_unbounded: true,
            is_always_edited: stream == Stream::Input,
            ..Buffer::of(ScalarType::BYTE)
        };
        let place = Place {
            path: ValuePath::parameter(&stream.to_string()),
            offsets: Vec::new(),
            form: Form::Stream(self.streams.len() as u8),
        };
        self.slots.push(Slot {
            place,
            kind: SlotKind::Buffer(buffer),
            within: Vec::new(),
            needs_copy: None,
            depth: 0,
            is_member: false,
            is_frozen: false,
        });
        self.streams.push(stream);
    }

    /// What a log keeps of a slot's value and of its lengths, to know the call again.
    pub fn observe(&self, slot: usize) -> Vec<(ValuePath, Observed)> {
        let Slot { place, kind, .. } = &self.slots[slot];
        let own = match kind {
            SlotKind::Scalar(scalar) => Some(Observed::Number(scalar.ty.to_json(scalar.original))),
            SlotKind::Buffer(buffer)
                if buffer.is_blanked || buffer.is_masked || matches!(place.form, Form::Stream(_)) =>
            {
                None
            }
            SlotKind::Buffer(buffer) => {
                let terminator = vec![0; if buffer.is_string { buffer.element.bytes } else { 0 }];
                Some(Observed::contents(&[&buffer.original[..], &terminator].concat()))
            }
            SlotKind::Array(_) | SlotKind::Breach(_) => None,
        };
        let lengths = self.slots[slot].bounds().into_iter().flat_map(|bounds| &bounds.lengths);
        let lengths =
            lengths.map(|length| (length.place.path.clone(), Observed::Number(length.ty.to_json(length.original))));
        own.map(|own| (place.path.clone(), own)).into_iter().chain(lengths).collect()
    }
}
