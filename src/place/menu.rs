//! The devices that a rank chooses among, by its list and its options.

use std::rc::Rc;

use super::offer::{Offer, Spot, Terms};
use super::options::{PickOptions, Policy};
use super::scene::Scene;
use super::{kokkos, lookup};
use crate::model::{Choice, Chosen, CpuSet, Device, Error, Result};
use crate::text::counted;

#[derive(Clone)]
pub(super) struct Menu<'a> {
    /// At least one. A map may repeat one.
    pub devices: Vec<&'a Device>,
    /// The same devices, as a plan knows them.
    pub spots: Rc<[Spot]>,
    pub terms: Terms,
}

impl<'a> Menu<'a> {
    pub(super) fn new(scene: &'a Scene, options: &PickOptions) -> Result<Self> {
        let is_map = options.devices.is_some() || options.policy == Policy::Kokkos;
        let terms = Terms { policy: options.policy, count: options.count(), is_map, may_share: options.share };
        let (mut devices, mut spots, mut distinct) = (Vec::new(), Vec::new(), 0);
        let mut seen = Chosen::among(scene.devices.len());
        for ordinal in ordinals(scene, options)? {
            let is_new = seen.insert(Choice::whole(ordinal));
            distinct += usize::from(is_new);
            // Only a policy that goes by position gives a repeat any meaning.
            if is_new || !matches!(terms.policy, Policy::Closest | Policy::Spread) {
                devices.push(&scene.devices[ordinal]);
                spots.push(spot(scene, &scene.devices[ordinal], false));
            }
            if is_new && terms.count == 1 && !terms.may_share {
                for tile in scene.tiles.iter().filter(|tile| tile.ordinal() == ordinal) {
                    devices.push(tile);
                    spots.push(spot(scene, tile, true));
                }
            }
        }
        if !(1..=distinct).contains(&terms.count) {
            let (count, offered) = (terms.count, counted(distinct, "device"));
            return Err(Error::argument(format!(
                "a rank cannot have {count} devices: it has {offered} to choose from"
            )));
        }
        Ok(Self { devices, spots: spots.into(), terms })
    }

    /// Just the entries at `positions`, none of which is in reserve any more.
    pub(super) fn only(&self, positions: &[usize]) -> Self {
        Self {
            devices: positions.iter().map(|&at| self.devices[at]).collect(),
            spots: positions.iter().map(|&at| Spot { is_reserve: false, ..self.spots[at].clone() }).collect(),
            terms: self.terms,
        }
    }

    fn those(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        self.only(&(0..self.devices.len()).filter(|&at| is_kept(at)).collect::<Vec<_>>())
    }

    /// Without the tiles that are in reserve.
    pub(super) fn cards(&self) -> Self {
        self.those(|at| !self.spots[at].is_reserve)
    }

    /// With its tiles in the place of each card that has some.
    pub(super) fn tiles(&self) -> Self {
        let is_split = |card: &Device| {
            self.devices
                .iter()
                .zip(&*self.spots)
                .any(|(tile, spot)| spot.is_reserve && tile.ordinal() == card.ordinal())
        };
        self.those(|at| self.spots[at].is_reserve || !is_split(self.devices[at]))
    }

    /// How many different devices it has.
    pub(super) fn distinct(&self) -> usize {
        let mut keys: Vec<&str> = self.spots.iter().map(|spot| spot.key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.len()
    }

    pub(super) fn offer(&self, scene: &Scene, affinity: CpuSet) -> Offer {
        Offer { spots: self.spots.clone(), terms: self.terms, affinity, allowance: scene.process.allowance.clone() }
    }
}

/// At least one, perhaps with repeats.
fn ordinals(scene: &Scene, options: &PickOptions) -> Result<Vec<usize>> {
    match (&options.devices, options.policy) {
        (Some(_), Policy::Kokkos) => {
            Err(Error::argument(format!("the kokkos policy takes its devices from {}", kokkos::VISIBLE)))
        }
        (None, Policy::Kokkos) if options.count() > 1 => Err(Error::argument("Kokkos uses one device for each rank")),
        (None, Policy::Kokkos) => kokkos::candidates(scene.env, scene.devices.len()),
        (Some(selectors), _) if selectors.is_empty() => {
            Err(Error::argument("the list of devices to pick from is empty"))
        }
        (Some(selectors), _) => {
            selectors.iter().map(|selector| Ok(lookup::by_selector(&scene.devices, selector)?.ordinal())).collect()
        }
        (None, _) => Ok((0..scene.devices.len()).collect()),
    }
}

fn spot(scene: &Scene, device: &Device, is_reserve: bool) -> Spot {
    Spot { key: key(device), index: device.index(), part: device.part(), home: scene.home(device), is_reserve }
}

/// Nothing but its ordinal tells a device with no key from another.
pub(super) fn key(device: &Device) -> String {
    device.key().map_or_else(|| format!("ordinal-{}", device.ordinal()), str::to_owned)
}
