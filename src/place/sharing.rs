//! Whether ranks share a device.

use super::launcher::Ranks;
use crate::model::{Card, Code, Device, Error, ErrorKind, Node, Note, Result, Vendor};
use crate::text::counted;

/// Whether two [keys](Device::key) from one host are the same device, or a card and a part of it.
///
/// ```
/// assert!(visdev::keys_collide("0000:18:00.0", "0000:18:00.0/1"));
/// assert!(!visdev::keys_collide("0000:18:00.0/0", "0000:18:00.0/1"));
/// ```
pub fn keys_collide(one: &str, other: &str) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    longer.strip_prefix(shorter).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// How many devices of the kind that `visible` holds the whole node has. Where the runtime `counts_cards`, and no
/// mask has split one, a card is one device however many tiles it has.
pub(crate) fn node_devices(node: &Node, vendor: Option<Vendor>, visible: &[Device], counts_cards: bool) -> usize {
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let is_whole = |device: &Device| {
        let tiles = device.unit.card(node).map_or(0, |card| node.cards[card].parts.len());
        device.part().is_none() && device.tiles().len() == tiles
    };
    let count =
        if counts_cards && visible.iter().all(is_whole) { cards.len() } else { cards.iter().map(Card::devices).sum() };
    count.max(visible.len())
}

/// Refuses where sharing is certain. Where devices are hidden, the scheduler may have given each rank its own.
pub(super) fn check(ranks: Ranks, candidates: &[usize], node_devices: usize) -> Result<Option<Note>> {
    let mut distinct = candidates.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let at_least = ranks.local_size.unwrap_or(ranks.local_rank.saturating_add(1)) as usize;
    if at_least <= distinct.len() {
        return Ok(None);
    }
    let ranks = format!("{}{at_least} ranks", if ranks.local_size.is_some() { "" } else { "at least " });
    if at_least > node_devices {
        let devices = counted(node_devices, "device");
        let message = format!("{ranks} would share this node's {devices}; run fewer, or ask to share");
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let message = format!(
        "this node has {ranks} and this one sees {}, so they share unless each was given its own; `visdev check` tells",
        counted(distinct.len(), "device")
    );
    Ok(Some(Note::info(Code::MAY_SHARE, message)))
}

/// Checks the keys that one node's ranks have picked, by local rank. An empty key is that of a rank with no device.
#[cfg(feature = "capi")]
pub(crate) fn check_keys(keys: &[&str], may_share: bool) -> Result<()> {
    let refusal = |message| Err(Error::new(ErrorKind::Refused, message));
    if let Some(rank) = keys.iter().position(|key| key.is_empty()) {
        return refusal(format!("local rank {rank} got no device"));
    }
    // A card sorts just before its parts.
    let mut ranks: Vec<usize> = (0..keys.len()).collect();
    ranks.sort_by_key(|&rank| keys[rank]);
    match ranks.windows(2).find(|pair| keys_collide(keys[pair[0]], keys[pair[1]])) {
        Some(&[one, other]) if !may_share => {
            refusal(format!("local ranks {one} and {other} share {}", crate::text::quoted(keys[one])))
        }
        _ => Ok(()),
    }
}
