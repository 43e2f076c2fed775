//! The devices that a rank chooses among, by its list and its options.

use std::rc::Rc;

use super::kokkos;
use super::offer::{self, Candidate};
use super::options::{PickOptions, Policy};
use crate::advice::allocation::Allocation;
use crate::model::{Device, Env, Error, ErrorKind, Key, Result, Selector, limits, lookup};
use crate::text::count_of;

/// Devices that are not in the list, but that a new mask could show.
#[derive(Default)]
pub(crate) struct Unlisted {
    /// The tiles of Intel cards that the list shows whole. Each tile has its card's ordinal.
    pub tiles: Vec<Device>,
    /// The MIG instances that a driver before R570 leaves unused. Their ordinals follow those of the list.
    pub spare_instances: Vec<Device>,
}

impl Unlisted {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Device> {
        self.tiles.iter().chain(&self.spare_instances)
    }
}

/// The devices that one rank may take.
pub(super) struct Choices {
    /// Each device once. A card's fallback tiles follow the card.
    pub devices: Vec<Device>,
    /// The same devices, in the form that an offer has.
    pub candidates: Rc<[Candidate]>,
    /// Positions in `devices`, in the order that the user gave. `--devices 0,0,1,1` gives `[0, 0, 1, 1]`.
    pub map: Vec<usize>,
}

impl Choices {
    pub(super) fn none() -> Self {
        Self { devices: Vec::new(), candidates: Rc::new([]), map: Vec::new() }
    }

    /// `named` are the devices in the user's order, perhaps with repeats. Those of `fallback_tiles` that belong to one of
    /// these cards may be used in the card's place.
    pub(super) fn new(named: &[&Device], fallback_tiles: &[Device]) -> Self {
        let is_named = |tile: &Device| named.iter().any(|device| device.key() == tile.key());
        let (mut devices, mut candidates, mut map) = (Vec::<&Device>::new(), Vec::new(), Vec::new());
        for &device in named {
            let known = devices.iter().position(|&known| std::ptr::eq(known, device));
            map.push(known.unwrap_or(devices.len()));
            if known.is_some() {
                continue;
            }
            devices.push(device);
            candidates.push(Candidate::new(device, false));
            let is_on_card = |tile: &&Device| {
                tile.ordinal() == device.ordinal() && !device.tiles().is_empty() || is_function_of(tile, device)
            };
            for tile in fallback_tiles.iter().filter(is_on_card).filter(|tile| !is_named(tile)) {
                devices.push(tile);
                candidates.push(Candidate::new(tile, true));
            }
        }
        Self { devices: devices.into_iter().cloned().collect(), candidates: candidates.into(), map }
    }

    /// The number of different devices, with each card whole.
    pub(super) fn card_count(&self) -> usize {
        offer::card_count(&self.candidates)
    }

    /// The number of devices if every card with fallback tiles is used tile by tile.
    pub(super) fn by_tiles(&self) -> usize {
        let split =
            self.candidates.windows(2).filter(|pair| !pair[0].is_fallback_tile && pair[1].is_fallback_tile).count();
        self.candidates.len() - split
    }

    pub(super) fn device(&self, key: &Key) -> Option<&Device> {
        Some(&self.devices[self.candidates.iter().position(|device| device.key == *key)?])
    }

    /// Just the devices at `positions`, with their fallback tiles.
    pub(super) fn only(&self, positions: &[usize]) -> Rc<[Candidate]> {
        let with_tiles = |&at: &usize| {
            let tiles = self.candidates[at + 1..].iter().take_while(|tile| tile.is_fallback_tile);
            [&self.candidates[at]].into_iter().chain(tiles).cloned()
        };
        positions.iter().flat_map(with_tiles).collect()
    }
}

/// Whether `device` is an SR-IOV virtual function of `card`.
fn is_function_of(device: &Device, card: &Device) -> bool {
    device.info.physical_function.is_some() && device.info.physical_function == card.info.pci && card.part().is_none()
}

/// Takes the SR-IOV virtual functions whose cards are among `devices` too out of it. Like tiles, they are used only if
/// the ranks outnumber the cards.
pub(super) fn take_virtual_functions(devices: &mut Vec<&Device>) -> Vec<Device> {
    let (functions, others): (Vec<&Device>, _) =
        devices.iter().partition(|device| devices.iter().any(|card| is_function_of(device, card)));
    *devices = others;
    functions.into_iter().cloned().collect()
}

/// The devices that the options name and that the job may use: at least one, and perhaps with repeats. `seen` are the
/// devices by ordinal, and a selector may also name one of `tiles`.
pub(super) fn named<'a>(
    env: &Env,
    options: &PickOptions,
    allocation: Option<&Allocation>,
    seen: &'a [Device],
    tiles: &'a [Device],
) -> Result<Vec<&'a Device>> {
    let is_kokkos = options.policy == Some(Policy::Kokkos);
    let mut devices = match &options.devices {
        Some(_) if is_kokkos => {
            return Err(Error::argument(format!("the kokkos policy takes its devices from {}", kokkos::VISIBLE)));
        }
        // Kokkos counts in the whole list, whoever its GPUs belong to.
        None if is_kokkos => return Ok(kokkos::candidates(env, seen.len())?.into_iter().map(|at| &seen[at]).collect()),
        Some(selectors) if selectors.is_empty() => {
            return Err(Error::argument("the list of devices to pick from is empty"));
        }
        Some(selectors) => {
            let mut devices = Vec::new();
            for selector in selectors {
                devices.extend(selected(selector, seen, tiles)?);
                devices.truncate(limits::SELECTION);
            }
            devices
        }
        None => seen.iter().collect(),
    };
    devices.retain(|device| allocation.is_none_or(|allocation| allocation.contains(&device.info)));
    if let Some(allocation) = allocation.filter(|_| devices.is_empty()) {
        return Err(outside(allocation));
    }
    Ok(if options.devices.is_none() { if_any(devices, |device| !device.is_integrated()) } else { devices })
}

/// The refusal of a rank that could only take GPUs of other jobs.
pub(super) fn outside(allocation: &Allocation) -> Error {
    let message = format!(
        "{} allots {} to this job, but the rank could only take others\ncorrect the mask or --devices; `visdev explain` shows the job's own mask",
        allocation.variable,
        count_of(allocation.devices.len(), "GPU")
    );
    Error::new(ErrorKind::Refused, message)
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
