//! Writing a mask.

use std::fmt::Display;

use crate::model::{Code, DeviceInfo, Error, Note, Runtime, Uuid};
use crate::text::join;

/// Hides every GPU in every runtime. An empty value does not.
pub(crate) const NO_DEVICE: &str = "-1";

/// The devices that a normal form is to show, in their order.
#[derive(Clone)]
pub(crate) struct MaskRequest<'a> {
    pub runtime: Runtime,
    pub devices: Vec<&'a DeviceInfo>,
    /// Otherwise the mask has numbers, where they are safe.
    pub prefers_uuids: bool,
    /// Whose mask to write, if the caller has chosen. A back end that has no such layer ignores it.
    pub layer: Option<Runtime>,
    /// It is for a program that is about to start, which may insist on the layer that its user has set.
    pub is_binding: bool,
    /// The whole list, if the runtime itself gave it.
    pub probed: Option<Vec<DeviceInfo>>,
    /// The numbers that the kernel's files give are the runtime's.
    pub trusts_numbers: bool,
    /// The masks that are set do not give the list, as when they were changed after the runtime had started. None of
    /// them may then be kept.
    pub are_masks_stale: bool,
}

impl MaskRequest<'_> {
    /// Whether to name a device by its UUID where a number would do. A list may differ from its masks because a GPU is
    /// missing, which shifts the numbers.
    pub(crate) fn uses_uuids(&self) -> bool {
        self.prefers_uuids || self.are_masks_stale
    }

    /// The device's position in `base`, if a number is sure to name it.
    pub(crate) fn number(&self, device: &DeviceInfo, base: &[DeviceInfo]) -> Option<usize> {
        if self.trusts_numbers { base.iter().position(|known| known.identity() == device.identity()) } else { None }
    }

    pub(crate) fn cannot_name(&self, device: &DeviceInfo) -> Error {
        Error::unsupported(format!("no mask of {} is sure to name {device} on this node", self.runtime.title()))
    }

    /// If UUIDs were asked for, the warning that the mask holds numbers all the same.
    pub(crate) fn numbers_note(&self, why: &str) -> Option<Note> {
        let is_let_down = self.prefers_uuids && !self.devices.is_empty();
        is_let_down.then(|| Note::warning(Code::UUID_NOT_USED, format!("{why}, so the mask holds numbers")))
    }
}

pub(crate) fn mask_of<T: Display>(entries: impl IntoIterator<Item = T>) -> String {
    let mask = join(entries, ",");
    if mask.is_empty() { NO_DEVICE.into() } else { mask }
}

/// The mask that keeps all of `count` devices as they are.
pub(crate) fn first_numbers(count: usize) -> String {
    mask_of(0..count)
}

/// The device's UUID, unless another of `all` has it too, as partitions can.
pub(crate) fn own_uuid(all: &[DeviceInfo], device: &DeviceInfo) -> Option<Uuid> {
    let holders = all.iter().filter(|other| other.uuid == device.uuid).count();
    if holders <= 1 { device.uuid } else { None }
}

/// A mask of at most `longest` bytes. Where whole UUIDs do not fit, all are cut to one length, which must keep their
/// first group and tell each from the rest and from those of `others`.
pub(crate) fn uuid_mask(uuids: &[Uuid], others: &[DeviceInfo], longest: usize) -> Option<String> {
    const PREFIX: usize = "GPU-".len();
    const SHORTEST: usize = PREFIX + 8;
    let whole = mask_of(uuids);
    if whole.len() <= longest {
        return Some(whole);
    }
    let length = ((longest + 1) / uuids.len()).checked_sub(1).filter(|&length| length >= SHORTEST)?;
    let cut = |uuid: &Uuid| uuid.to_string().chars().take(length).collect::<String>().trim_end_matches('-').to_owned();
    let all: Vec<Uuid> = uuids.iter().copied().chain(others.iter().filter_map(|device| device.uuid)).collect();
    let starts: Vec<String> = all.iter().map(cut).collect();
    let is_unique = |at: usize| {
        (0..all.len()).all(|other| all[other] == all[at] || starts[other][PREFIX..] != starts[at][PREFIX..])
    };
    (0..uuids.len()).all(is_unique).then(|| mask_of(&starts[..uuids.len()]))
}
