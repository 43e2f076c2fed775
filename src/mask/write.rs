//! Builds the text of a mask, for a fix or for a normal form. `advice/mod.rs` explains both.

use std::fmt::Display;

use crate::model::{Code, DeviceInfo, Error, MaskTarget, Note, Runtime, Uuid};
use crate::text::join;

/// The mask that hides every GPU in every runtime. An empty value would not do, since some runtimes ignore it.
pub(crate) const NO_DEVICE: &str = "-1";

/// A request for a normal form: the devices that the new mask must show, and how the mask may name them.
#[derive(Clone)]
pub(crate) struct MaskRequest<'a> {
    pub runtime: Runtime,
    /// The devices to show, in the requested order.
    pub devices: Vec<&'a DeviceInfo>,
    /// Whether the caller asked for UUIDs. If not, the mask has numbers wherever numbers are safe.
    pub prefers_uuids: bool,
    /// The runtime whose mask to write, if the caller has chosen one of AMD's two: ROCr, or HIP, which runs on top
    /// of ROCr. The other vendors' back ends ignore this field.
    pub layer: Option<Runtime>,
    /// Whether the mask is for a rank's binding, and not for `visdev env` or a fix. A binding keeps
    /// `HIP_VISIBLE_DEVICES` if the user has set it, because a program such as Ray needs that variable.
    pub is_binding: bool,
    /// All the devices that the real runtime listed under the current masks. `None` if the list is only predicted.
    pub probed: Option<Vec<DeviceInfo>>,
    /// Whether the runtime is known to number the devices as visdev does from the kernel's files. If not, as under MIG,
    /// a number in the mask could select another device than the requested one.
    pub trusts_numbers: bool,
    /// Whether the masks that are set now do not give the current list, as when they were changed after the runtime had
    /// started. The normal form must then keep none of those masks.
    pub are_masks_stale: bool,
}

impl MaskRequest<'_> {
    /// Returns whether to name a device by its UUID even where a number would do. Stale masks call for UUIDs, because
    /// the cause may be a missing GPU, which shifts the numbers of the later GPUs.
    pub(crate) fn uses_uuids(&self) -> bool {
        self.prefers_uuids || self.are_masks_stale
    }

    /// Returns the position of `device` in `numbered`, the devices that the mask's numbers count. Returns `None` if the
    /// device is not there, or if numbers cannot be trusted.
    pub(crate) fn trusted_number(&self, device: &DeviceInfo, numbered: &[DeviceInfo]) -> Option<usize> {
        if !self.trusts_numbers {
            return None;
        }
        numbered.iter().position(|known| known.identity() == device.identity())
    }

    /// Returns the error for a device that neither a number nor a UUID is sure to name.
    pub(crate) fn cannot_name_error(&self, device: &DeviceInfo) -> Error {
        Error::unsupported(format!(
            "cannot write a mask for {} that reliably selects {device} on this node",
            self.runtime.display_name()
        ))
    }

    /// Returns the warning that the mask holds numbers for the given `reason`. Returns `None` if the caller did not ask
    /// for UUIDs, or asked for no device.
    pub(crate) fn uuids_not_used_note(&self, reason: &str) -> Option<Note> {
        let expects_uuids = self.prefers_uuids && !self.devices.is_empty();
        expects_uuids
            .then(|| Note::warning(Code::UUID_NOT_USED, format!("{reason}, so the mask uses numbers instead of UUIDs")))
    }
}

/// Joins `entries` with commas. Returns [`NO_DEVICE`] if there is no entry.
pub(crate) fn format_mask<T: Display>(entries: impl IntoIterator<Item = T>) -> String {
    let mask = join(entries, ",");
    if mask.is_empty() { NO_DEVICE.into() } else { mask }
}

/// Returns the mask that keeps all of `count` devices in their order, such as `0,1,2`.
pub(crate) fn identity_mask(count: usize) -> String {
    format_mask(0..count)
}

/// Returns whether `targets` are all of `count` devices, whole and in their order, so that a mask would change nothing.
pub(crate) fn is_every_device(targets: &[MaskTarget], count: usize) -> bool {
    targets.iter().copied().eq((0..count).map(MaskTarget::whole))
}

/// Returns whether `device` is `other` itself, or is a part of the whole card `other`.
pub(crate) fn is_same_or_part_of(device: &DeviceInfo, other: &DeviceInfo) -> bool {
    other.pci == device.pci && (other.part == device.part || other.part.is_none())
}

/// Returns the UUID of `device`, unless several of `all` share that UUID, as the partitions of one card can.
pub(crate) fn unique_uuid(all: &[DeviceInfo], device: &DeviceInfo) -> Option<Uuid> {
    let count = all.iter().filter(|other| other.uuid == device.uuid).count();
    if count <= 1 { device.uuid } else { None }
}

/// Returns a mask of `uuids` that is at most `max_length` bytes long.
///
/// If the whole UUIDs do not fit, all of them are shortened to one length. For example, eight UUIDs of 40 bytes need
/// 327 bytes with their commas, so a limit of 255 shortens each to 31 bytes. Returns `None` if a shortened UUID would
/// have fewer than 8 digits, or would also match another of `uuids` or another of the devices in `others`.
pub(crate) fn uuid_mask(uuids: &[Uuid], others: &[DeviceInfo], max_length: usize) -> Option<String> {
    const LABEL_LENGTH: usize = "GPU-".len();
    const MIN_LENGTH: usize = LABEL_LENGTH + 8;
    let whole = format_mask(uuids);
    if whole.len() <= max_length {
        return Some(whole);
    }
    // Every UUID but the last is followed by a comma.
    let length = ((max_length + 1) / uuids.len()).checked_sub(1)?;
    if length < MIN_LENGTH {
        return None;
    }
    let shorten =
        |uuid: &Uuid| uuid.to_string().chars().take(length).collect::<String>().trim_end_matches('-').to_owned();
    let all: Vec<Uuid> = uuids.iter().copied().chain(others.iter().filter_map(|device| device.uuid)).collect();
    let shortened: Vec<String> = all.iter().map(shorten).collect();
    let digits = |position: usize| &shortened[position][LABEL_LENGTH..];
    for position in 0..uuids.len() {
        if (0..all.len()).any(|other| all[other] != all[position] && digits(other) == digits(position)) {
            return None;
        }
    }
    Some(format_mask(&shortened[..uuids.len()]))
}
