//! Lets a buffer shrink with its rows and columns, so that an overrun of a small grid does not land in spare room.

use retake_contract::{Form, Place, Scalar, SlotKind};

use super::bind::{Binding, Scope};
use super::names::Measure;
use super::{Caution, Walk};

pub struct Grid {
    slot: usize,
    dimensions: Vec<Place>,
}

impl Walk<'_> {
    /// Notes the buffer in `slot` if the product of its measures, times a few channels, is its whole block.
    pub(super) fn note_grid(&mut self, scope: &Scope, index: usize, binding: &Binding, slot: usize) {
        const MOST_CHANNELS: usize = 4;
        let field = &scope.fields[index];
        let Some((address, block)) = scope.blocks[index].as_ref().and_then(|block| Some((block.address?, block)))
        else {
            return;
        };
        let product = binding.ties.iter().fold(1usize, |product, tie| product.saturating_mul(tie.count));
        let are_factors = binding
            .ties
            .iter()
            .all(|tie| matches!(tie.measure, Measure::Dimension | Measure::Length) && tie.per_element == 1);
        let is_whole =
            block.extent.exact && block.extent.at_start && self.model.slots[slot].original_count() == block.count();
        let is_free =
            binding.cursors.is_empty() && field.place.form == Form::Stored && self.caution(field) == Caution::None;
        let fills_it = (1..=MOST_CHANNELS).any(|channels| product.saturating_mul(channels) == block.count());
        if binding.ties.len() > 1 && are_factors && is_whole && is_free && fills_it {
            if let Some(claim) = self.claims.get_mut(&address) {
                claim.moved_by = Some(field.place.path.clone());
            }
            let dimensions = binding.ties.iter().map(|tie| scope.fields[tie.field].place.clone()).collect();
            self.grids.push(Grid { slot, dimensions });
        }
    }

    /// Of several grids, a function may take for granted that they match, so those keep their blocks.
    pub(super) fn bind_lone_grid(&mut self) {
        let [grid] = &self.grids[..] else { return };
        let slots = &mut self.model.slots;
        let is_capped = |kind: &SlotKind| matches!(kind, SlotKind::Scalar(Scalar { limits: Some(limits), original, .. }) if limits.end() == original);
        let slot_of = |place: &Place| {
            let is_unsteered = self.steering.rule(&place.path).is_none();
            slots.iter().position(|slot| slot.place == *place && is_capped(&slot.kind) && is_unsteered)
        };
        let dimensions: Option<Vec<_>> = grid.dimensions.iter().map(slot_of).collect();
        if let (Some(dimensions), SlotKind::Buffer(buffer)) = (dimensions, &mut slots[grid.slot].kind) {
            (buffer.dimensions, buffer.in_place) = (dimensions, false);
        }
    }
}
