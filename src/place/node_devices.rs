//! Counts the devices of the whole node, including those that a rank cannot see.
//!
//! A rank that has exchanged no offers uses this count to decide whether it sees the whole node (`placement.rs`), and
//! whether the node has more ranks than devices (`sharing.rs`). `Pick::node_devices` returns the count to users.

use crate::backend::Context;
use crate::model::{Card, Device};

/// Returns how many devices the whole node has, including hidden ones, counted as the devices in `visible` are.
///
/// A card with tiles counts as one device if the runtime shows whole cards and no mask has split one, unless `by_tiles`
/// is set. An integrated GPU does not count if the node has a discrete GPU.
pub(super) fn count_node_devices(context: Context, visible: &[Device], by_tiles: bool) -> usize {
    let Context { backend, node, prediction, .. } = context;
    let is_whole_card = |device: &Device| {
        let tiles = device.info.card_position(node).map_or(0, |card| node.cards[card].parts.len());
        device.part().is_none() && device.tiles().len() == tiles
    };
    let counts_cards = prediction.mask_counts_cards && !by_tiles && visible.iter().all(is_whole_card);
    let devices_on = |card: &Card| if counts_cards { 1 } else { card.device_count() };
    let cards = backend.vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let all = cards.iter().map(devices_on).sum::<usize>().max(visible.len());
    let integrated = cards.iter().filter(|card| node.is_integrated(card)).count();
    if integrated < all { all - integrated } else { all }
}
