//! Works out which devices a rank may choose from.
//!
//! [`select_devices`] starts from the visible devices, and applies `--devices`, Kokkos's variables and the job's
//! allocation. [`EligibleDevices`] then removes repeats and adds the fallback tiles. Its candidates go into the rank's
//! offer.

use std::rc::Rc;

use crate::advice::allocation::Allocation;
use crate::model::{Device, Env, Error, ErrorKind, Key, Result, Selector, limits, lookup};
use crate::place::index::{CandidateIndex, IndexVec, Position};
use crate::place::kokkos;
use crate::place::offer::{self, Candidate};
use crate::place::options::{PickOptions, Policy};
use crate::text::count_of;

/// Devices that are not in the list, but that a new mask could show.
#[derive(Default)]
pub(crate) struct UnlistedDevices {
    /// The tiles of Intel cards that the list shows whole. Each tile has its card's ordinal.
    pub tiles: Vec<Device>,
    /// The MIG instances that a driver before R570 leaves unused. Their ordinals follow those of the list.
    pub spare_instances: Vec<Device>,
}

impl UnlistedDevices {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Device> {
        self.tiles.iter().chain(&self.spare_instances)
    }
}

/// The devices that one rank may take.
pub(in crate::place) struct EligibleDevices {
    /// Each device once, in the order of `candidates`. A card's fallback tiles follow the card.
    pub devices: Vec<Device>,
    /// The entries of `devices`, in the form that an offer has.
    pub candidates: Rc<[Candidate]>,
    /// The devices in the user's order and with the user's repeats. `--devices 2,2,3,3` gives `[0, 0, 1, 1]`. Without a
    /// device map, this has each primary candidate once.
    pub device_map: Vec<CandidateIndex>,
}

impl EligibleDevices {
    /// Returns the empty set, for a rank that takes no device.
    pub(super) fn none() -> Self {
        Self { devices: Vec::new(), candidates: Rc::new([]), device_map: Vec::new() }
    }

    /// `selected` has the devices in the user's order, perhaps with repeats. Those of `fallback_tiles` that belong to a
    /// selected card are added after the card, unless they are selected themselves.
    pub(super) fn new(selected: &[&Device], fallback_tiles: &[Device]) -> Self {
        let is_selected = |tile: &Device| selected.iter().any(|device| device.key() == tile.key());
        let mut devices: IndexVec<CandidateIndex, &Device> = IndexVec::new();
        let mut candidates = Vec::new();
        let mut device_map = Vec::new();
        for &device in selected {
            if let Some(repeated) = devices.iter().position(|&earlier| std::ptr::eq(earlier, device)) {
                device_map.push(CandidateIndex::new(repeated));
                continue;
            }
            device_map.push(devices.push(device));
            candidates.push(Candidate::new(device));
            for tile in fallback_tiles {
                let is_tile = tile.ordinal() == device.ordinal() && !device.tiles().is_empty();
                if (is_tile || is_virtual_function_of(tile, device)) && !is_selected(tile) {
                    devices.push(tile);
                    candidates.push(Candidate { is_fallback_tile: true, ..Candidate::new(tile) });
                }
            }
        }
        Self { devices: devices.into_iter().cloned().collect(), candidates: candidates.into(), device_map }
    }

    /// Returns the number of devices if no fallback tile is used. Six cards with two fallback tiles each count as 6.
    pub(in crate::place) fn primary_count(&self) -> usize {
        offer::primary_count(&self.candidates)
    }

    /// Returns the number of devices if all fallback tiles are used. Six cards with two fallback tiles each count as
    /// 12.
    pub(in crate::place) fn count_by_tiles(&self) -> usize {
        let is_card_with_tiles = |pair: &&[Candidate]| !pair[0].is_fallback_tile && pair[1].is_fallback_tile;
        self.candidates.len() - self.candidates.windows(2).filter(is_card_with_tiles).count()
    }

    pub(in crate::place) fn find(&self, key: &Key) -> Option<&Device> {
        Some(&self.devices[self.candidates.iter().position(|device| device.key == *key)?])
    }

    /// Returns only the given candidates, each followed by its fallback tiles.
    pub(super) fn subset(&self, indices: &[CandidateIndex]) -> Rc<[Candidate]> {
        let with_tiles = |&index: &CandidateIndex| {
            let tiles = self.candidates[index.get() + 1..].iter().take_while(|tile| tile.is_fallback_tile);
            std::iter::once(&self.candidates[index]).chain(tiles).cloned()
        };
        indices.iter().flat_map(with_tiles).collect()
    }
}

/// Returns whether `device` is an SR-IOV virtual function of `card`.
fn is_virtual_function_of(device: &Device, card: &Device) -> bool {
    device.info.physical_function.is_some() && device.info.physical_function == card.info.pci && card.part().is_none()
}

/// Removes from `devices`, and returns, the SR-IOV virtual functions whose cards are in `devices` too. The caller uses
/// those functions as fallback tiles.
pub(super) fn take_virtual_functions(devices: &mut Vec<&Device>) -> Vec<Device> {
    let (functions, others): (Vec<&Device>, _) =
        devices.iter().partition(|device| devices.iter().any(|card| is_virtual_function_of(device, card)));
    *devices = others;
    functions.into_iter().cloned().collect()
}

/// Returns the devices that the options select and that the job may use: at least one, and perhaps with repeats.
///
/// `by_ordinal` has the devices that the rank can see. A selector may also name one of `tiles`.
pub(super) fn select_devices<'a>(
    env: &Env,
    options: &PickOptions,
    allocation: Option<&Allocation>,
    by_ordinal: &'a [Device],
    tiles: &'a [Device],
) -> Result<Vec<&'a Device>> {
    if options.policy == Some(Policy::Kokkos) {
        if options.devices.is_some() {
            return Err(Error::argument(format!(
                "the kokkos policy takes its devices from {}; leave out --devices",
                kokkos::VISIBLE
            )));
        }
        // Kokkos counts in the whole list, no matter which job its GPUs belong to. The allocation is checked later.
        let ordinals = kokkos::visible_ordinals(env, by_ordinal.len())?;
        return Ok(ordinals.into_iter().map(|ordinal| &by_ordinal[ordinal]).collect());
    }

    let mut devices = Vec::new();
    match &options.devices {
        Some(selectors) if selectors.is_empty() => {
            return Err(Error::argument("the list of devices to pick from is empty"));
        }
        Some(selectors) => {
            for selector in selectors {
                devices.extend(matching_devices(selector, by_ordinal, tiles)?);
                devices.truncate(limits::SELECTED_DEVICES);
            }
        }
        None => devices.extend(by_ordinal),
    }
    if let Some(allocation) = allocation {
        devices.retain(|device| allocation.contains(&device.info));
        if devices.is_empty() {
            return Err(outside_allocation_error(allocation));
        }
    }
    // An integrated GPU is used only if the user names it, or if there is no discrete GPU.
    if options.devices.is_none() && devices.iter().any(|device| !device.is_integrated()) {
        devices.retain(|device| !device.is_integrated());
    }
    Ok(devices)
}

/// Returns the visible devices that a selector matches. If there is none, tries the tiles, which have no ordinals of
/// their own.
fn matching_devices<'a>(selector: &Selector, by_ordinal: &'a [Device], tiles: &'a [Device]) -> Result<Vec<&'a Device>> {
    match lookup::all_by_selector(by_ordinal, selector) {
        Err(error) if error.kind() == ErrorKind::NotFound && !selector.is_ordinal() => {
            lookup::all_by_selector(tiles, selector).or(Err(error))
        }
        result => result,
    }
}

/// Returns the refusal of a rank that could only take GPUs of other jobs.
pub(super) fn outside_allocation_error(allocation: &Allocation) -> Error {
    let message = format!(
        "{} allocates {} to this job, but this rank can choose only from other GPUs\ncorrect the mask or \
         --devices; `visdev explain` shows the job's own mask",
        allocation.variable,
        count_of(allocation.devices.len(), "GPU")
    );
    Error::new(ErrorKind::Refused, message)
}
