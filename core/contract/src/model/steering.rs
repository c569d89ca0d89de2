//! What the user says about one function's values, over what retake infers.

use retake_log::{Number, ScalarKind, ScalarType, ValuePath, number_float};

use crate::{Bounds, Breach, Model, Scalar, Slot, SlotKind};

/// What the user says of one function.
#[derive(Clone, Debug)]
pub struct Steering {
    /// The rules for single values.
    pub values: Vec<ValueRule>,
    /// Types whose insides are mutated although they look like the library's own, and the reverse.
    pub open: Vec<String>,
    /// The names of the types whose insides are left alone.
    pub closed: Vec<String>,
    /// The chance that a mutant gets one more mutation, and that a buffer's mutation changes its length.
    pub mutation_rate: f64,
    /// The chance that a buffer's mutation changes its length.
    pub resize_rate: f64,
    /// The largest buffer, in bytes.
    pub max_buffer: Option<usize>,
    /// The dictionary.
    pub tokens: Vec<Vec<u8>>,
    /// Whether callers may call the functions in any order, or only in that of the tests. `None` if nobody has said.
    pub any_order: Option<bool>,
    /// Whether the files and callbacks that it reads from are edited.
    pub streams: bool,
    /// C source.
    pub hook: Option<String>,
}

impl Default for Steering {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            open: Vec::new(),
            closed: Vec::new(),
            mutation_rate: 0.5,
            resize_rate: 0.4,
            max_buffer: None,
            tokens: Vec::new(),
            hook: None,
            any_order: None,
            streams: true,
        }
    }
}

/// What the user says of one value.
#[derive(Clone, Debug, Default)]
pub struct ValueRule {
    /// A path in which `[*]` stands for every element.
    pub pattern: String,
    /// `retake.toml:12`
    pub origin: String,
    /// Whether it never changes.
    pub freeze: bool,
    /// The least and the most that a number may be.
    pub range: Option<[serde_json::Value; 2]>,
    /// If there are any, a number is one of these.
    pub one_of: Vec<serde_json::Value>,
    /// The path of the buffer's length.
    pub length: Option<String>,
    /// The least and the most elements.
    pub size: Option<[usize; 2]>,
    /// What a buffer starts with.
    pub prefix: Option<Prefix>,
    /// Whether a pointer may be NULL.
    pub nullable: bool,
    /// Whether callers may pass any value, so that a crash is never an assumption.
    pub any: bool,
}

/// The start of a buffer that stays.
#[derive(Clone, Debug)]
pub enum Prefix {
    /// These bytes.
    Bytes(Vec<u8>),
    /// So many of the bytes that the program passed.
    Original(usize),
}

/// Whether a path is the pattern, in which `[*]` stands for any index.
pub fn path_fits(pattern: &str, path: &ValuePath) -> bool {
    let path = path.to_string();
    let wanted = pattern.split(['[', ']']);
    let given = path.split(['[', ']']);
    wanted.clone().count() == given.clone().count()
        && wanted.zip(given).all(|(wanted, given)| wanted == given || wanted == "*")
}

impl Steering {
    /// The rule for a value, if there is one.
    pub fn rule(&self, path: &ValuePath) -> Option<&ValueRule> {
        self.values.iter().find(|rule| path_fits(&rule.pattern, path))
    }

    /// Narrows a model. What must be known before the model is made, capture has seen to.
    pub fn apply(&self, model: &mut Model) -> Result<(), String> {
        for slot in &mut model.slots {
            let count = slot.original_count();
            let rule = self.rule(&slot.place.path);
            match &mut slot.kind {
                SlotKind::Scalar(scalar) => rule.map_or(Ok(()), |rule| rule.narrow_scalar(scalar))?,
                SlotKind::Array(array) => self.narrow_bounds(&mut array.bounds, count, rule)?,
                SlotKind::Buffer(buffer) => {
                    if let Some(most) = self.max_buffer.filter(|_| buffer.bounds.min < buffer.bounds.max) {
                        let most = (most / buffer.element.bytes).max(buffer.bounds.min);
                        buffer.bounds.max = if buffer.is_unbounded { most } else { most.min(buffer.bounds.max) };
                    }
                    self.narrow_bounds(&mut buffer.bounds, count, rule)?;
                    buffer.prefix = match rule.and_then(|rule| rule.prefix.as_ref()) {
                        Some(Prefix::Bytes(bytes)) => bytes.clone(),
                        Some(Prefix::Original(length)) => {
                            buffer.original[..buffer.original.len().min(*length)].to_vec()
                        }
                        None => Vec::new(),
                    };
                    buffer.bounds.min = buffer
                        .bounds
                        .min
                        .max(buffer.prefix.len().div_ceil(buffer.element.bytes))
                        .min(buffer.bounds.max);
                    // A hook writes to the buffers, and the program's own may be read-only.
                    buffer.is_always_edited |= !buffer.original.starts_with(&buffer.prefix)
                        || !(buffer.bounds.min..=buffer.bounds.max).contains(&count)
                        || (self.hook.is_some() && !buffer.in_place && slot.depth <= 1);
                }
                SlotKind::Breach(_) => {}
            }
        }
        let nullable =
            model.pointers.extract_if(.., |slot| self.rule(&slot.place.path).is_some_and(|rule| rule.nullable));
        let nullable: Vec<_> =
            nullable.map(|slot| Slot { kind: SlotKind::Breach(Breach::Null { is_allowed: true }), ..slot }).collect();
        model.slots.extend(nullable.into_iter().rev());
        Ok(())
    }

    fn narrow_bounds(&self, bounds: &mut Bounds, count: usize, rule: Option<&ValueRule>) -> Result<(), String> {
        let mut limits: Vec<_> = rule.and_then(|rule| rule.size).into_iter().collect();
        for (length, rule) in bounds.lengths.iter().filter_map(|length| Some((length, self.rule(&length.place.path)?)))
        {
            if !rule.one_of.is_empty() {
                return Err(format!(
                    "{}: `{}` is a length, which takes `range` but not `one_of`",
                    rule.origin, rule.pattern
                ));
            }
            let elements = |number: Number| (number.max(0) as usize).saturating_sub(length.extra) / length.per_element;
            limits.extend(
                rule.numbers(&length.ty, rule.range.iter().flatten())?
                    .first_chunk()
                    .map(|ends: &[Number; 2]| ends.map(elements)),
            );
            limits.extend(rule.freeze.then_some([count; 2]));
        }
        // Operands of comparisons change lengths too, whatever the rate, so only the bounds can forbid it.
        limits.extend((self.resize_rate == 0.0).then_some([count; 2]));
        for [least, most] in limits {
            (bounds.min, bounds.max) = (least.clamp(bounds.min, bounds.max), most.clamp(bounds.min, bounds.max));
        }
        Ok(())
    }
}

impl ValueRule {
    /// Whether it forbids any value. `any` and `nullable` only allow more.
    pub fn narrows(&self) -> bool {
        self.freeze || self.sets_numbers() || self.length.is_some() || self.size.is_some() || self.prefix.is_some()
    }

    /// Whether it says which numbers are allowed.
    pub fn sets_numbers(&self) -> bool {
        self.range.is_some() || !self.one_of.is_empty()
    }

    fn numbers<'a>(
        &self,
        ty: &ScalarType,
        given: impl Iterator<Item = &'a serde_json::Value>,
    ) -> Result<Vec<Number>, String> {
        given
            .map(|json| {
                ty.from_json(json)
                    .ok_or_else(|| format!("{}: the type of `{}` cannot hold {json}", self.origin, self.pattern))
            })
            .collect()
    }

    fn narrow_scalar(&self, scalar: &mut Scalar) -> Result<(), String> {
        scalar.choices = self.numbers(&scalar.ty, self.one_of.iter())?;
        if let [least, most] = self.numbers(&scalar.ty, self.range.iter().flatten())?[..] {
            let is_float = scalar.ty.kind == ScalarKind::Float;
            if if is_float { number_float(least) > number_float(most) } else { least > most } {
                return Err(format!("{}: the range of `{}` ends before it starts", self.origin, self.pattern));
            }
            scalar.limits = Some(least..=most);
        }
        if !scalar.choices.is_empty() {
            scalar.limits = None;
        }
        Ok(())
    }
}
