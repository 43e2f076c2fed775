//! From the kernel's files to a [`Node`].

use super::inventory::Inventory;
use crate::backend;
use crate::files::{Reader, pci};
use crate::model::{Card, Device, DeviceInfo, Doubt, Env, Location, Node, Runtime, Vendor};

/// Reads what `runtime` needs. `Auto` is resolved by the hardware, and stays `Auto` where there is no sign of a GPU.
pub(super) fn read(reader: &mut Reader, inventory: &Inventory, runtime: Runtime, env: &Env) -> (Runtime, Node) {
    if runtime == Runtime::Auto {
        for (at, &vendor) in inventory.vendors.iter().enumerate() {
            let runtime = backend::main_runtime(vendor);
            let node = read_vendor(reader, inventory, runtime, env);
            let may_do_better = |&later: &Vendor| (backend::for_vendor(later).has_discrete_gpu)(&node);
            let may_be_discrete = node.had_io_error || (backend::for_vendor(vendor).has_discrete_gpu)(&node);
            if may_be_discrete || !inventory.vendors[at + 1..].iter().any(may_do_better) {
                return (runtime, node);
            }
        }
    }
    (runtime, read_vendor(reader, inventory, runtime, env))
}

/// Only the runtime's own vendor is read, since another's files can take a lock in its driver.
fn read_vendor(reader: &mut Reader, inventory: &Inventory, runtime: Runtime, env: &Env) -> Node {
    let backend = backend::for_runtime(runtime);
    let mut node = inventory.node_for(reader, backend.vendor);
    if backend.vendor.is_none_or(|vendor| inventory.vendors.contains(&vendor)) {
        (backend.read)(reader, &mut node, env);
    }
    for gpu in &mut node.gpus {
        gpu.physical_function = gpu.pci.and_then(|function| pci::physical_function(reader, function));
    }
    node.had_io_error |= reader.doubt_io_errors(&mut node.doubts);
    node
}

/// The visible devices, with the NUMA node, CPUs and name of each one's card, which are read once.
pub(super) fn locate(
    reader: &mut Reader,
    node: &mut Node,
    visible: &[DeviceInfo],
    doubts: &mut Vec<Doubt>,
) -> Vec<Device> {
    let mut devices = Vec::with_capacity(visible.len());
    for (ordinal, device) in visible.iter().enumerate() {
        let Some(at) = device.card(node) else {
            devices.push(Device::new(ordinal, device.clone(), Location::UNKNOWN));
            continue;
        };
        if let Card { vendor, pci, location: None, .. } = node.cards[at] {
            let location = pci::locate(reader, pci, node.locations(), doubts);
            let name_file = backend::for_vendor(vendor).name_file;
            node.cards[at].name = name_file.and_then(|file| pci::product_name(reader, pci, file, doubts));
            node.cards[at].location = Some(location);
        }
        let card = &node.cards[at];
        // The card's own product name says more than an architecture does.
        let device = DeviceInfo { name: card.name.clone().or(device.name.clone()), ..device.clone() };
        devices.push(Device::new(ordinal, device, card.location.as_ref().unwrap_or(Location::UNKNOWN)));
    }
    devices
}
