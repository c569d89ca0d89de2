//! Which of a call's values are worth mutating.

use rand::RngExt;
use retake_contract::{Form, Model, Slot, SlotKind};

use retake_formats::random::Random;

/// Picks slots to mutate, favouring those whose changes have been seen to change the path.
pub struct SlotChooser {
    base: Vec<f32>,
    /// For each slot, how often it alone was mutated, and how often that changed the path.
    record: Vec<(f32, f32)>,
    /// Running sums of the weights.
    sums: Vec<f32>,
}

impl SlotChooser {
    pub fn new(model: &Model) -> Self {
        let weight = |slot: &Slot| {
            let own = match &slot.kind {
                _ if slot.is_frozen => 0.0,
                SlotKind::Scalar(scalar)
                    if scalar.limits.as_ref().is_some_and(|limits| limits.start() == limits.end()) =>
                {
                    0.0
                }
                SlotKind::Buffer(_) if matches!(slot.place.form, Form::Stream(_)) => 48.0,
                SlotKind::Buffer(buffer) if buffer.is_blanked || buffer.names_stream => 2.0,
                SlotKind::Buffer(buffer) if buffer.bounds.min < buffer.bounds.max => 16.0,
                SlotKind::Buffer(buffer) => 2.0 + (buffer.original.len() as f32).sqrt().min(12.0),
                SlotKind::Array(array) if array.bounds.min < array.bounds.max => 6.0,
                SlotKind::Array(_) => 0.0,
                SlotKind::Scalar(_) => 3.0,
                SlotKind::Breach(_) => 0.5,
            };
            // An element's fields share what one field would get, so that a long array does not drown the rest.
            let position = slot.within.iter().map(|&(_, index)| 1.0 + index as f32 / 2.0).product::<f32>();
            own / position / (1.0 + slot.depth as f32 / 4.0)
        };
        let mut chooser = Self {
            base: model.slots.iter().map(weight).collect(),
            record: vec![(0.0, 0.0); model.slots.len()],
            sums: Vec::new(),
        };
        chooser.refresh();
        chooser
    }

    pub fn is_empty(&self) -> bool {
        self.sums.last().is_none_or(|&total| total == 0.0)
    }

    pub fn note(&mut self, slot: usize, changed_path: bool) {
        /// Old experience fades, since a value may come to matter deeper in the function.
        const MEMORY: f32 = 4096.0;
        let (tries, changes) = &mut self.record[slot];
        (*tries, *changes) = (*tries + 1.0, *changes + f32::from(u8::from(changed_path)));
        if *tries > MEMORY {
            (*tries, *changes) = (*tries / 2.0, *changes / 2.0);
        }
    }

    pub fn refresh(&mut self) {
        /// A value such as an index can crash a call without ever changing its path.
        const FLOOR: f32 = 0.1;
        let mut total = 0.0;
        let weights = self
            .base
            .iter()
            .zip(&self.record)
            .map(|(base, (tries, changes))| base * (FLOOR + (changes + 4.0) / (tries + 8.0)));
        self.sums.clear();
        self.sums.extend(weights.map(|weight| {
            total += weight;
            total
        }));
    }

    pub fn pick(&self, random: &mut Random) -> usize {
        let point = random.random::<f32>() * self.sums[self.sums.len() - 1];
        self.sums.partition_point(|&sum| sum <= point).min(self.sums.len() - 1)
    }
}
