//! MIG instances: which one an entry names, and which a driver before R570 leaves unused, as it gives a process only one.

use super::mask;
use crate::backend::Context;
use crate::model::{DeviceInfo, Node, Uuid, Vendor};
use crate::probe::{Listing, Reply};
use crate::text::parse_decimal;

/// As `cuDriverGetVersion` gives them.
pub(super) const R550: u32 = 12040;
pub(super) const R570: u32 = 12080;

/// Whether some driver takes the entry for this device: by its own UUID, or as `[MIG-]GPU-card[/part[/instance]]`.
pub(super) fn names(node: &Node, entry: &[u8], device: &DeviceInfo) -> bool {
    let text = String::from_utf8_lossy(entry).to_ascii_lowercase();
    let mut fields = text.trim_start_matches("mig-").trim_start_matches("gpu-").split('/');
    let typed = fields.next().unwrap_or_default().replace('-', "");
    let digits: String = typed.chars().take_while(char::is_ascii_hexdigit).take(mask::UUID_DIGITS).collect();
    let card = node.gpus.iter().find(|gpu| gpu.pci == device.pci).and_then(|gpu| gpu.uuid);
    let fits = |(typed, known): (&str, Option<u32>)| known.is_none() || parse_decimal(typed) == known;
    let is_own = device.uuid.is_some_and(|uuid| uuid.bytes_in_hex().starts_with(&digits));
    let is_on_card = device.is_mig_instance() && card.is_none_or(|uuid| uuid.bytes_in_hex().starts_with(&digits));
    is_own || is_on_card && fields.zip([device.part, device.instance]).all(fits)
}

/// Those of NVML's other instances that the mask allows, in its order.
pub(super) fn spares(context: Context, reply: &Reply) -> Vec<DeviceInfo> {
    let Reply::Listed(Listing { devices, unused, version: Some(..R570), .. }) = reply else { return Vec::new() };
    let shown = match &devices[..] {
        [only] if only.is_mig_instance() => only,
        _ => return Vec::new(),
    };
    let node = context.node;
    let mut devices: Vec<DeviceInfo> = Vec::new();
    match context.prediction.stages.first() {
        None => devices.extend_from_slice(unused),
        Some(stage) if mask::is_by_uuid(&stage.value) => {
            for entry in stage.tokens().iter().map(|token| stage.text(token)) {
                let is_an_instances = |device: &&DeviceInfo| is_meant(context, entry, device);
                // Without NVML, an entry's own UUID is all that is known of it.
                let named =
                    if shown.part.is_some() { unused.iter().find(is_an_instances).cloned() } else { by_uuid(entry) };
                devices.extend(
                    named.filter(|new| [shown].into_iter().chain(&devices).all(|known| known.uuid != new.uuid)),
                );
            }
        }
        // Each of these drivers numbers the instances in its own way.
        Some(_) => {}
    }
    for device in &mut devices {
        device.index = device.pci.and_then(|pci| node.index(Vendor::Nvidia, pci));
        if let Some(gpu) = node.gpu(device.pci, None) {
            device.copy_kernel_details(gpu);
        }
    }
    devices
}

/// An entry for a whole card stands for no particular instance of it.
fn is_meant(context: Context, entry: &[u8], device: &DeviceInfo) -> bool {
    let is_own = device.uuid.is_some_and(|uuid| uuid.to_string().as_bytes().eq_ignore_ascii_case(entry));
    is_own || entry.contains(&b'/') && names(context.node, entry, device)
}

fn by_uuid(entry: &[u8]) -> Option<DeviceInfo> {
    let uuid = Uuid::parse(std::str::from_utf8(entry).ok()?);
    Some(DeviceInfo { vendor: Some(Vendor::Nvidia), uuid, ..DeviceInfo::default() }).filter(DeviceInfo::is_mig_instance)
}

/// Whether a GPU with this name can be put into MIG mode: the A30, the RTX PRO cards, and the data centre GPUs from the
/// A100 on, with names such as `H20`, `GH200` and `B300`. `PG506-232` is how some drivers name an A100.
pub(crate) fn may_support_mig(model: &str) -> bool {
    let is_data_centre_name = |word: &str| {
        let (letters, rest) = word.split_at(word.find(|letter: char| letter.is_ascii_digit()).unwrap_or(word.len()));
        let digits = rest.trim_end_matches(char::is_alphabetic);
        match letters {
            "A" => matches!(digits, "30" | "100" | "800"),
            "H" | "GH" | "B" | "GB" | "R" | "GR" | "VR" | "PG" => (2..=3).contains(&digits.len()),
            _ => false,
        }
    };
    model.contains("RTX PRO") || model.contains("Graphics Device") || model.split([' ', '-']).any(is_data_centre_name)
}
