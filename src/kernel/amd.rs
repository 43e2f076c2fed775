//! AMD's GPUs, from the KFD topology, in the order in which libhsakmt takes them.

use super::files::{Fault, Reader, lines};
use super::pci;
use crate::model::code::Code;
use crate::model::digits::{read_number, with_number};
use crate::model::limits;
use crate::model::node::{Access, AmdFacts, Facts, Gpu, Node, gfx_name};
use crate::model::note::{Doubt, Note};
use crate::model::pci::PciAddress;
use crate::model::text::some_of;
use crate::model::uuid::Uuid;
use crate::model::words::Vendor;

pub(super) const KFD_NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
/// Ends the walk where every path is refused, whether it exists or not.
const MOST_DENIED: u32 = 4096;
const KFD: &str = "/dev/kfd";

/// The lines of a GPU node's `properties` that matter.
struct Properties {
    location: PciAddress,
    render_minor: u16,
    unique_id: u64,
    product: u16,
    gfx: u32,
}

#[inline(never)]
pub(super) fn read(reader: &mut Reader, node: &mut Node) {
    let kfd = reader.usable(KFD);
    // A kernel without KFD has neither the device nor the topology.
    if kfd == Err(Fault::Missing) && !reader.exists(KFD_NODES) {
        return block(node, KFD, Fault::Missing);
    }
    if let Err(fault) = kfd {
        block(node, KFD, fault);
    }
    let bound = node.cards_of(Vendor::Amd).len();
    node.gpus.reserve(bound);
    let mut unread = 0;
    reader.enter(KFD_NODES);
    let prefix = [KFD_NODES, "/"].concat();
    for number in 0..limits::FOLDER as u32 {
        let path = with_number(&prefix, number, "/properties");
        let fault = match reader.ascii(&path).and_then(|text| parse(text).ok_or(Fault::Garbled)) {
            Ok(properties) => {
                properties.iter().for_each(|gpu| add_gpu(reader, node, gpu));
                continue;
            }
            // A device cgroup leaves the folder, but refuses the read.
            Err(Fault::Denied) if number < MOST_DENIED => {
                node.gpus.push(Gpu::hidden(None, Access::Denied));
                continue;
            }
            Err(fault) => fault,
        };
        let mut has_node = |number| reader.exists(&with_number(&prefix, number, ""));
        let has_next = fault != Fault::Denied && has_node(number + 1);
        // Every machine has a node 0, for its first CPU.
        let is_past_the_end = fault == Fault::Missing && number > 0 && !has_next && !has_node(number);
        if !is_past_the_end {
            node.doubts.push(fault.unsettles(&path));
            unread += 1;
        }
        if !has_next {
            break;
        }
    }
    find_partitions(reader, node, bound, unread);
}

fn block(node: &mut Node, path: &str, fault: Fault) {
    let (code, cause) = match fault {
        Fault::Missing => (Code::MissingDeviceNode, format!("{path} is missing")),
        Fault::Forbidden => {
            (Code::PermissionDenied, format!("this user may not use {path} (is it in that file's group?)"))
        }
        _ => (Code::PermissionDenied, format!("this process may not use {path}")),
    };
    node.blocker.get_or_insert(Note::error(code, format!("{cause}, so ROCr cannot start on any GPU")));
}

/// `None` if the text is garbled, and `Some(None)` for a CPU node.
fn parse(text: &[u8]) -> Option<Option<Properties>> {
    let [mut simds, mut domain, mut location, mut minor, mut unique_id, mut product, mut gfx, mut last] = [None; 8];
    for line in lines(text) {
        let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let (name, value) = line.split_at(line.len() - digits);
        let field = match name {
            b"simd_count " if value == b"0" => return Some(None),
            b"simd_count " => &mut simds,
            b"domain " => &mut domain,
            b"location_id " => &mut location,
            b"drm_render_minor " => &mut minor,
            b"unique_id " => &mut unique_id,
            b"device_id " => &mut product,
            b"gfx_target_version " => &mut gfx,
            b"max_engine_clk_ccompute " => &mut last,
            [.., b' ' | b'-'] if digits > 0 => continue,
            _ => return None,
        };
        *field = Some(read_number::<10>(value)?);
    }
    // Old kernels lack some fields, which then count as 0; but all end with the same line.
    simds.and(last.or(unique_id))?;
    Some(Some(Properties {
        location: PciAddress::from_location(domain.unwrap_or(0).try_into().ok()?, location?.try_into().ok()?),
        render_minor: minor?.try_into().ok().filter(|&minor| minor >= 128)?,
        unique_id: unique_id.unwrap_or(0),
        product: product?.try_into().ok()?,
        gfx: gfx.unwrap_or(0).try_into().ok()?,
    }))
}

fn add_gpu(reader: &mut Reader, node: &mut Node, properties: &Properties) {
    let &Properties { location, render_minor, unique_id, product, gfx } = properties;
    let device_node = with_number("/dev/dri/renderD", render_minor.into(), "");
    let access = pci::access(reader.usable(&device_node)).unwrap_or(Access::Forbidden);
    // A cgroup or a missing node drops one GPU, but any other refusal fails hsa_init for all.
    if access == Access::Forbidden {
        block(node, &device_node, Fault::Forbidden);
    }
    if render_minor > 255 && access == Access::Granted && node.is_settled() {
        node.doubts.push(Doubt::unknown(
            Code::UnknownProduct,
            format!("ROCr may refuse to start, since {device_node} is numbered above 255"),
        ));
    }
    // The function bits hold the partition, unless the driver is bound to that very function, as with SR-IOV.
    let pci = if node.card(Vendor::Amd, location).is_some() { location } else { location.first_function() };
    let name = match node.gpus.last() {
        Some(Gpu { facts: Facts::Amd(last), name, .. }) if last.gfx == gfx => name.clone(),
        _ => (gfx != 0).then(|| ["AMD ", &gfx_name(gfx)].concat().into()),
    };
    node.gpus.push(Gpu {
        uuid: Uuid::amd(unique_id),
        name,
        product,
        device_node: Some(device_node),
        facts: Facts::Amd(AmdFacts { location, gfx }),
        ..Gpu::hidden(Some(pci), access)
    });
}

fn partition(gpu: &Gpu) -> Option<(PciAddress, u32)> {
    let (Some(pci), Facts::Amd(facts)) = (gpu.pci, &gpu.facts) else { return None };
    Some((pci, u32::from(facts.location.function - pci.function)))
}

/// Gives partitions their `part`, and checks the nodes against the `bound` cards that the driver lists.
/// `unread` nodes, like denied ones, may be partitions.
fn find_partitions(reader: &mut Reader, node: &mut Node, bound: usize, unread: usize) {
    let seen: Vec<(PciAddress, u32)> = node.gpus.iter().filter_map(partition).collect();
    for &(pci, part) in &seen {
        node.card_mut(Vendor::Amd, pci).add_part(part);
    }
    let span = node.span_of(Vendor::Amd);
    let cards = &mut node.cards[span];
    let denied = node.gpus.len() - seen.len() + unread;
    let unseen: Vec<PciAddress> = cards.iter().filter(|card| card.parts.is_empty()).map(|card| card.pci).collect();
    if cards.iter().map(|card| card.parts.len()).sum::<usize>() < seen.len() {
        node.doubts.push(Doubt::unknown(Code::BadKernelFile, format!("two nodes in {KFD_NODES} have one PCI address")));
    } else if bound > 0 && cards.len() > bound {
        node.doubts.push(Doubt::assumed(
            Code::BadKernelFile,
            "KFD has a GPU that amdgpu does not list, so indices may be off",
        ));
    } else if bound == 0 && denied > unread {
        node.doubts.push(Doubt::assumed(
            Code::BadKernelFile,
            "amdgpu lists no cards, so indices count only the GPUs that are not denied",
        ));
    } else if unseen.len() > denied && node.doubts.is_empty() {
        let message =
            format!("KFD has no node for some of {}, so ROCr is assumed not to support them", some_of(&unseen));
        node.doubts.push(Doubt::assumed(Code::UnknownProduct, message));
    }

    let may_hide_partitions = denied > unseen.len() || bound == 0 && denied > 0;
    let each = ((node.gpus.len() + unread) / cards.len().max(1)).min(limits::PARTS as usize) as u32;
    for card in cards {
        if card.parts == [0] && !(may_hide_partitions && is_partitioned(reader, card.pci, &mut node.doubts)) {
            card.parts.clear();
        } else if may_hide_partitions && each > 1 {
            // The cgroup hides which card has how many, but as a rule all are split alike.
            (0..each).for_each(|part| card.add_part(part));
        }
    }
    for at in 0..node.gpus.len() {
        let is_split = |pci| node.card(Vendor::Amd, pci).is_some_and(|card| !node.cards[card].parts.is_empty());
        node.gpus[at].part = partition(&node.gpus[at]).filter(|&(pci, _)| is_split(pci)).map(|(_, part)| part);
    }
}

/// The only sign of partitioning when a cgroup allows partition 0 alone.
fn is_partitioned(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> bool {
    let path = format!("{}/current_compute_partition", pci::folder(pci));
    match reader.value(&path, |mode| (mode.len() == 3 && mode.ends_with("PX")).then(|| mode != "SPX")) {
        Ok(partitioned) => partitioned,
        Err(fault) => {
            doubts.push(fault.blurs(&path, "that card is assumed to be whole"));
            false
        }
    }
}

/// Whether every GPU is the graphics of a desktop or laptop processor. An MI300A is not.
pub(super) fn has_only_apus(node: &Node) -> bool {
    node.gpus.iter().all(|gpu| {
        matches!(gpu.facts, Facts::Amd(AmdFacts { gfx, .. }) if matches!(gfx,
            70000 | 70003 | 80001 | 80100 | 90002 | 90009 | 90012 | 100103 | 100303 | 100305..=100307 | 110003 | 110500..=110599))
    })
}
