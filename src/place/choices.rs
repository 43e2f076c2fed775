//! The devices that a rank chooses among, by its list and its options.

use std::rc::Rc;

use super::kokkos;
use super::offer::{self, Candidate};
use super::options::{PickOptions, Policy};
use crate::backend;
use crate::backend::Context;
use crate::model::{Device, Error, ErrorKind, Key, Result, Selector, limits, lookup};
use crate::text::escaped;

pub(super) struct Choices {
    /// Each once. The tiles that are in reserve follow their card.
    pub devices: Vec<Device>,
    /// The same, as a plan knows them.
    pub candidates: Rc<[Candidate]>,
    /// Positions in those, in the order that the user gave, who may have repeated some.
    pub map: Vec<usize>,
}

impl Choices {
    pub(super) fn none() -> Self {
        Self { devices: Vec::new(), candidates: Rc::new([]), map: Vec::new() }
    }

    /// `seen` are the devices by ordinal, and `tiles` those that a mask could cut them into, each with the ordinal of
    /// its card. A selector may name a tile, and with `has_reserve` a card's tiles may be dealt out in its place.
    pub(super) fn new(
        context: Context,
        options: &PickOptions,
        seen: &[Device],
        tiles: &[Device],
        has_reserve: bool,
    ) -> Result<Self> {
        let named = named(context, options, seen, tiles)?;
        let is_named = |tile: &Device| named.iter().any(|device| device.key() == tile.key());
        let (mut devices, mut candidates, mut map) = (Vec::<&Device>::new(), Vec::new(), Vec::new());
        for &device in &named {
            let known = devices.iter().position(|&known| std::ptr::eq(known, device));
            map.push(known.unwrap_or(devices.len()));
            if known.is_none() {
                let is_its_own = |tile: &&Device| tile.ordinal() == device.ordinal() && !device.tiles().is_empty();
                let reserve = tiles.iter().filter(|tile| has_reserve && is_its_own(tile) && !is_named(tile));
                for (device, is_reserve) in [(device, false)].into_iter().chain(reserve.map(|tile| (tile, true))) {
                    let model = escaped(device.name().unwrap_or_default()).replace(';', ",");
                    candidates.push(Candidate { key: Key::of(device), pci: device.info.pci, model, is_reserve });
                    devices.push(device);
                }
            }
        }
        Ok(Self { devices: devices.into_iter().cloned().collect(), candidates: candidates.into(), map })
    }

    /// How many different devices it has, with each card whole.
    pub(super) fn whole(&self) -> usize {
        offer::whole(&self.candidates)
    }

    /// How many it has once the tiles in reserve are dealt out.
    pub(super) fn by_tiles(&self) -> usize {
        let split = self.candidates.windows(2).filter(|pair| !pair[0].is_reserve && pair[1].is_reserve).count();
        self.candidates.len() - split
    }

    pub(super) fn device(&self, key: &Key) -> Option<&Device> {
        Some(&self.devices[self.candidates.iter().position(|device| device.key == *key)?])
    }

    /// Just the devices at `positions`, with their tiles in reserve.
    pub(super) fn only(&self, positions: &[usize]) -> Rc<[Candidate]> {
        let with_tiles = |&at: &usize| {
            let tiles = self.candidates[at + 1..].iter().take_while(|tile| tile.is_reserve);
            [&self.candidates[at]].into_iter().chain(tiles).cloned()
        };
        positions.iter().flat_map(with_tiles).collect()
    }
}

/// At least one, perhaps with repeats.
fn named<'a>(
    context: Context,
    options: &PickOptions,
    seen: &'a [Device],
    tiles: &'a [Device],
) -> Result<Vec<&'a Device>> {
    let is_kokkos = options.policy == Some(Policy::Kokkos);
    match &options.devices {
        Some(_) if is_kokkos => {
            Err(Error::argument(format!("the kokkos policy takes its devices from {}", kokkos::VISIBLE)))
        }
        None if is_kokkos => Ok(kokkos::candidates(context.env, seen.len())?.into_iter().map(|at| &seen[at]).collect()),
        Some(selectors) if selectors.is_empty() => Err(Error::argument("the list of devices to pick from is empty")),
        Some(selectors) => {
            let mut devices = Vec::new();
            for selector in selectors {
                devices.extend(selected(selector, seen, tiles)?);
                devices.truncate(limits::SELECTION);
            }
            Ok(devices)
        }
        None => {
            // A privileged container can open the GPUs of others.
            let allotted = backend::allotted_uuids(context.env);
            let own = if_any(seen.iter().collect(), |device| device.info.uuid.is_some_and(|it| allotted.contains(&it)));
            Ok(if_any(own, |device| !device.is_integrated()))
        }
    }
}

/// Those of the devices that pass `test`, or all if none does.
fn if_any(mut devices: Vec<&Device>, test: impl Fn(&Device) -> bool) -> Vec<&Device> {
    if devices.iter().any(|device| test(device)) {
        devices.retain(|device| test(device));
    }
    devices
}

fn selected<'a>(selector: &Selector, seen: &'a [Device], tiles: &'a [Device]) -> Result<Vec<&'a Device>> {
    lookup::for_map(seen, selector).or_else(|error| {
        let may_be_tile = error.kind() == ErrorKind::NotFound && !selector.is_ordinal();
        if may_be_tile { lookup::for_map(tiles, selector).or(Err(error)) } else { Err(error) }
    })
}
