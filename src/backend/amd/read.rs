//! AMD's GPUs, from the KFD topology, in the order in which libhsakmt takes them.
//!
//! That is the order of the nodes' numbers. Neither the PCI address nor the render minor plays a part in it.

use super::architecture::Architecture;
use super::partitions::card_at;
use super::properties::{KfdNode, Properties};
use super::{DRIVER, KFD, KFD_NODES, partitions, properties};
use crate::backend::DriverState;
use crate::files::{ReadError, Reader, pci};
use crate::model::{Access, AmdGpu, Blocker, Code, Doubt, Gpu, Node, Note, Startup, Uuid, Vendor, limits};

/// Ends the walk where every path is refused, whether it exists or not.
const MOST_DENIED: u32 = 4096;

pub(super) fn detect(reader: &mut Reader, driver_state: DriverState) -> bool {
    match driver_state {
        // The module is often loaded where there is no card.
        DriverState::IdleDriver => false,
        DriverState::NoDriver => reader.exists(KFD_NODES),
        DriverState::NoVendor => reader.exists(KFD) && !reader.exists(&format!("{}/{DRIVER}", pci::DRIVERS)),
    }
}

pub(super) fn read(reader: &mut Reader, node: &mut Node) {
    if let Err(error) = reader.usable(KFD) {
        block(node, KFD, error);
        // A kernel without KFD has neither the device nor the topology.
        if error == ReadError::Missing && !reader.exists(KFD_NODES) {
            return;
        }
    }
    node.gpus.reserve(node.cards_of(Vendor::Amd).len());
    let unread = walk(reader, node);
    partitions::find(reader, node, unread);
}

/// Adds the GPU of each KFD node in turn, and returns how many nodes could not be read.
fn walk(reader: &mut Reader, node: &mut Node) -> usize {
    let mut unread = 0;
    for number in 0..limits::FOLDER as u32 {
        let path = [KFD_NODES, "/", &number.to_string(), "/properties"].concat();
        match reader.text(&path).and_then(|text| properties::parse(&text).ok_or(ReadError::Garbled)) {
            Ok(KfdNode::Cpu) => {}
            Ok(KfdNode::Gpu(properties)) => add_gpu(reader, node, number, &properties),
            // A device cgroup leaves the folder, but refuses the read.
            Err(ReadError::Denied) if number < MOST_DENIED => node.gpus.push(Gpu::new(None, Access::Denied)),
            Err(ReadError::Missing) if is_past_the_last(reader, number) => break,
            Err(error) => {
                node.doubts.push(error.unknown(&path));
                unread += 1;
                if error == ReadError::Denied || !has_folder(reader, number + 1) {
                    break;
                }
            }
        }
    }
    unread
}

/// A missing file is not the end if its own folder or the next is there. Every machine has a node 0, for its first CPU.
fn is_past_the_last(reader: &mut Reader, number: u32) -> bool {
    number > 0 && !has_folder(reader, number + 1) && !has_folder(reader, number)
}

fn has_folder(reader: &mut Reader, number: u32) -> bool {
    reader.exists(&format!("{KFD_NODES}/{number}"))
}

fn block(node: &mut Node, path: &str, error: ReadError) {
    let (code, cause) = match error {
        ReadError::Missing => (Code::MISSING_DEVICE_NODE, format!("{path} is missing")),
        ReadError::Forbidden => {
            (Code::PERMISSION_DENIED, format!("this user may not use {path} (is it in that file's group?)"))
        }
        ReadError::Denied => (Code::PERMISSION_DENIED, format!("this process may not use {path}")),
        ReadError::Unreadable | ReadError::TooLarge | ReadError::Garbled => return,
    };
    let note = Note::error(code, format!("{cause}, so ROCr cannot start on any GPU"));
    node.blocker.get_or_insert(Blocker { note, startup: Startup::Fails });
}

fn add_gpu(reader: &mut Reader, node: &mut Node, kfd_node: u32, properties: &Properties) {
    let &Properties { location, render_minor, unique_id, product, architecture } = properties;
    let device_node = pci::render_node(render_minor.into());
    let access = reader.access(&device_node).unwrap_or(Access::Granted);
    // A cgroup or a missing node drops one GPU, but any other refusal fails hsa_init for all.
    if access == Access::Forbidden {
        block(node, &device_node, ReadError::Forbidden);
    }
    if render_minor > 255 && access == Access::Granted && node.are_gpus_known() {
        let message = format!("ROCr may refuse to start, since {device_node} is numbered above 255");
        node.doubts.push(Doubt::unknown(Code::UNKNOWN_PRODUCT, message));
    }
    let name = match node.gpus.last() {
        Some(last) if Architecture::of(last) == Some(architecture) => last.name.clone(),
        _ => architecture.is_stated().then(|| format!("AMD {architecture}").into()),
    };
    node.gpus.push(Gpu {
        uuid: Uuid::from_number(unique_id),
        name,
        product,
        device_node: Some(device_node.into()),
        is_integrated: architecture.is_desktop_apu(),
        amd: Some(AmdGpu { kfd_node, location, gfx_version: architecture.0 }),
        ..Gpu::new(Some(card_at(node, location)), access)
    });
}
