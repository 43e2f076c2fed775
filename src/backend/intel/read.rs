//! Intel's GPUs, found as compute-runtime's `Drm::discoverDevices` finds them.

use super::BACKEND;
use super::card::CardFiles;
use super::search::{self, Search, is_behind_vmd};
use super::serial::Telemetry;
use super::variables::MASK;
use crate::files::{LOCAL, Reader, pci};
use crate::model::{Access, Code, Doubt, Gpu, IntelGpu, Node, Vendor};
use crate::sort::CompactSort;

pub(super) fn read(reader: &mut Reader, node: &mut Node) {
    let search = Search::read(reader, &mut node.doubts);
    let has_links = matches!(search, Search::Links(_));
    let mut found = Vec::new();
    let mut telemetry = Telemetry::default();
    for at in node.card_range(Vendor::Intel) {
        let card = &mut node.cards[at];
        card.excluded = has_links && is_behind_vmd(card.pci);
        let mut files = CardFiles::new(reader, &mut node.doubts, card);
        let attempt = search.attempt(card.pci, &mut files);
        let (turn, device_node) = attempt.map(|attempt| (attempt.turn, attempt.path)).unzip();
        let gpu = files.read(device_node, &mut telemetry);
        if let Some(IntelGpu { tiles: tiles @ 2.., .. }) = gpu.intel {
            card.parts = (0..tiles).collect();
        }
        found.push((turn, gpu));
    }
    found.compact_sort_by_key(|(turn, _)| *turn);
    node.gpus = found.into_iter().map(|(_, gpu)| gpu).collect();
    node.doubts.extend(unlisted_card(reader, node, &search));

    // A missing node is the sign of a container.
    if has_links && node.gpus.iter().any(|gpu| gpu.access == Access::Absent) {
        let is_granted = |pci| node.gpu(Some(pci), None).is_some_and(Gpu::is_granted);
        let mut links = search.links().iter().filter(|&&(pci, _)| is_granted(pci));
        let doubt = links.find_map(|(_, attempt)| search::misleading_link(reader, &attempt.path));
        node.doubts.extend(doubt);
    }

    node.is_in_listed_order = has_links;
    if node.gpus.iter().any(Gpu::is_granted) {
        let mask_file = mask_file(reader);
        node.has_mask_file = mask_file.is_some();
        node.doubts.extend(mask_file.into_iter().chain(legacy_driver(reader)));
    }
}

/// A render node whose card is Intel's must be in the drivers' folders.
fn unlisted_card(reader: &mut Reader, node: &Node, search: &Search) -> Option<Doubt> {
    for &(pci, _) in search.links() {
        let is_listed = node.vendors.iter().any(|&vendor| node.card(vendor, pci).is_some());
        if !is_listed && pci::driver(reader, pci).is_some_and(|driver| BACKEND.drivers.contains(&driver.as_str())) {
            let message = format!("{pci} has a render node, but its driver does not list it");
            return Some(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
        }
    }
    None
}

/// Even an empty one is read in place of the environment.
fn mask_file(reader: &mut Reader) -> Option<Doubt> {
    let file = ["neo.config", "igdrcl.config"].into_iter().find(|file| reader.exists(&format!("{LOCAL}{file}")))?;
    let message = format!("Level Zero reads the working directory's {file} in place of {MASK}");
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message))
}

fn legacy_driver(reader: &mut Reader) -> Option<Doubt> {
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let mut paths = folders.into_iter().map(|folder| format!("{folder}/libze_intel_gpu_legacy1.so.1"));
    let path = paths.find(|path| reader.exists(path))?;
    let message = format!("{path} is installed, and each Level Zero driver applies the mask to its own cards");
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message))
}
