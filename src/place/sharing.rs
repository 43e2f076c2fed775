//! What a rank can tell, by itself, about sharing a device and about wasting one.

use super::launcher::{Launcher, Ranks};
use super::menu::Menu;
use super::options::PickOptions;
use super::ranks::Rank;
use super::scene::Scene;
use super::slurm;
use crate::model::{Code, Device, Error, ErrorKind, Note, Result};
use crate::text::{counted, quoted};

/// A node's ranks, against the devices that they have.
pub(super) struct Crowd<'a> {
    /// Of cards, or of their tiles if the ranks would surely share cards and need not share tiles.
    pub menu: Menu<'a>,
    /// How many such devices the node has.
    pub node_devices: usize,
    /// How many the ranks take, at least.
    needed: usize,
    is_split: bool,
}

impl<'a> Crowd<'a> {
    pub(super) fn new(scene: &Scene, menu: &Menu<'a>, rank: &Rank) -> Self {
        let needed = rank.at_least() * menu.terms.count;
        let cards = Self { menu: menu.cards(), node_devices: scene.node_devices(), needed, is_split: false };
        // With no local size, the lower ranks have taken whole cards.
        if rank.size.is_none() || cards.menu.devices.len() == menu.devices.len() || !cards.is_sure_to_share(scene) {
            return cards;
        }
        let tiles = Self { menu: menu.tiles(), node_devices: scene.node_tiles(), needed, is_split: true };
        if tiles.is_sure_to_share(scene) { cards } else { tiles }
    }

    /// Whether the ranks outnumber this one's devices, and must not share, so that others must have other devices.
    pub(super) fn may_have_others(&self) -> bool {
        self.needed > self.menu.distinct() && !self.menu.terms.may_share
    }

    fn is_sure_to_share(&self, scene: &Scene) -> bool {
        self.may_have_others() && self.needed > self.granted(scene).unwrap_or(usize::MAX).min(self.node_devices)
    }

    /// How many devices Slurm has given the step here. Where it counts cards, each may be several devices.
    fn granted(&self, scene: &Scene) -> Option<usize> {
        Some(slurm::gpus_on_node(scene.env)? * devices_on_a_card(scene, self.menu.devices[0]))
    }

    /// Refuses where the whole node has too few devices. Where some are hidden, the scheduler may have given each rank
    /// its own.
    pub(super) fn verdict(&self, scene: &Scene, rank: &Rank) -> Result<Option<Note>> {
        if !self.may_have_others() {
            return Ok(None);
        }
        let bound = if rank.ranks.local_size.is_some() { "" } else { "at least " };
        let each = match self.menu.terms.count {
            1 => String::new(),
            count => format!(" of {count} devices each"),
        };
        let ranks = format!("{bound}{} ranks{each}", rank.at_least());
        if self.needed > self.node_devices {
            let clause = format!("{ranks} would share this node's {}", counted(self.node_devices, "device"));
            // Version 1.0 did not know DeepSpeed and so started such a job, and what it started must still start.
            if rank.ranks.launcher == Some(Launcher::DeepSpeed) {
                return Ok(Some(Note::warning(Code::MAY_SHARE, clause)));
            }
            return Err(refusal(&clause));
        }
        if let Some(granted) = self.granted(scene).filter(|&granted| granted < self.needed) {
            let message = format!(
                "{ranks} will share the {} that Slurm gave them on this node; ask for more, or pass --share",
                counted(granted, "device")
            );
            return Ok(Some(Note::warning(Code::MAY_SHARE, message).about(slurm::GPUS_ON_NODE)));
        }
        let seen = counted(self.menu.distinct(), if self.is_split { "tile" } else { "device" });
        let message = format!("this node has {ranks} and this one sees {seen}");
        Ok(Some(if self.is_split {
            Note::warning(
                Code::MAY_SHARE,
                format!("{message}, so it guesses which is free; `--meet always` makes sure"),
            )
        } else {
            Note::info(
                Code::MAY_SHARE,
                format!("{message}, so they share unless each was given its own; `visdev check` tells"),
            )
        }))
    }
}

/// Schedulers count the instances that have UUIDs of their own singly, but may count a card of tiles as one.
fn devices_on_a_card(scene: &Scene, device: &Device) -> usize {
    let is_tile = device.part().is_some() && device.unit.instance.is_none();
    device.unit.card(scene.node).filter(|_| is_tile).map_or(1, |card| scene.node.cards[card].devices().max(1))
}

pub(super) fn clause(one: usize, other: usize, key: &str) -> String {
    format!("local ranks {one} and {other} share {}", quoted(key))
}

pub(super) fn refusal(clause: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("{clause}; run fewer, or ask to share"))
}

/// The warning for a binding that hides devices which Slurm gave this rank alone, where no option has asked for that.
pub(super) fn dropped(scene: &Scene, ranks: Ranks, options: &PickOptions) -> Option<Note> {
    let (seen, size) = (scene.devices.len(), ranks.local_size? as usize);
    if options.devices.is_some() || options.devices_per_rank.is_some() || seen == 1 {
        return None;
    }
    let on_node = slurm::gpus_on_node(scene.env);
    let given = match slurm::gpus_per_task(scene.env) {
        // Another launcher's ranks divide what one task was given.
        Some(per_task) if ranks.launcher != Some(Launcher::Slurm) => per_task.min(seen / size),
        Some(per_task) => per_task.min(seen),
        None if ranks.launcher == Some(Launcher::Slurm) && on_node? >= size * seen => seen,
        None => 1,
    };
    let message = format!("Slurm gave this rank {given} devices, and it keeps one; pass --devices-per-rank {given}");
    (given > 1).then(|| Note::warning(Code::DEVICES_DROPPED, message))
}

/// Checks the keys that one node's ranks have picked, by local rank. An empty key is that of a rank with no device.
#[cfg(feature = "capi")]
pub(crate) fn check_keys(keys: &[&str], may_share: bool) -> Result<()> {
    if let Some(rank) = keys.iter().position(|key| key.is_empty()) {
        return Err(Error::new(ErrorKind::Refused, format!("local rank {rank} got no device")));
    }
    match super::offer::first_collision(keys.iter().copied().zip(0..).collect()) {
        Some((one, other, key)) if !may_share => Err(Error::new(ErrorKind::Refused, clause(one, other, key))),
        _ => Ok(()),
    }
}
