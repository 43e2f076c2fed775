//! Reads AMD's GPUs, and the XGMI links between them, from the KFD nodes in sysfs.
//!
//! A query calls [`read`] to fill in the `Node` if amdgpu lists a card, or else if [`detect`] finds a sign of a GPU.
//! The GPUs are added in the order of their KFD nodes' numbers, which is the order that ROCr uses (in its library
//! libhsakmt). Neither the PCI address nor the number of the render node affects that order.
//!
//! A file that cannot be read is not an error. The problem is added to `node.doubts`: as `Doubt::unknown` if only a
//! probe can now tell the list, and as `Doubt::assumed` if a default is very likely right. A problem that keeps ROCr
//! from using any GPU goes in `node.blocker`. The `Reader` itself reports system errors, such as `EMFILE`.

use super::architecture::Architecture;
use super::names::{DRIVER, KFD_DEVICE, KFD_NODES};
use super::partitions;
use crate::backend::{DriverState, LinksByDevice};
use crate::files::{ReadError, Reader, pci};
use crate::model::{
    Access, AmdGpu, Blocker, Code, DeviceInfo, Doubt, Gpu, Link, LinkKind, Node, Note, PciAddress, Startup, Uuid,
    Vendor, limits,
};
use crate::text::parse_decimal;

/// The number of the KFD node from which a refused read no longer counts as a denied GPU. This limit ends the search on
/// a system that refuses every path, whether or not the path exists.
const MAX_DENIED_KFD_NODES: u32 = 4096;

/// The first render node is /dev/dri/renderD128.
const FIRST_RENDER_MINOR: u16 = 128;
/// ROCr may refuse to start if a render node has a higher number than this.
const LAST_SAFE_RENDER_MINOR: u16 = 255;

/// Returns whether there is a sign of an AMD GPU, although /sys/bus/pci/drivers/amdgpu lists no card.
pub(super) fn detect(reader: &mut Reader, driver_state: DriverState) -> bool {
    match driver_state {
        // The kernel module is often loaded on nodes with no card, so the module alone is no sign.
        DriverState::IdleDriver => false,
        DriverState::NoDriver => reader.exists(KFD_NODES),
        DriverState::NoVendor => reader.exists(KFD_DEVICE) && !reader.exists(&format!("{}/{DRIVER}", pci::DRIVERS)),
    }
}

/// Adds one `Gpu` to `node.gpus` for each whole card and each partition, including those that this process may not use.
pub(super) fn read(reader: &mut Reader, node: &mut Node) {
    if let Err(error) = reader.check_access(KFD_DEVICE) {
        set_blocker(node, KFD_DEVICE, error);
        // A kernel without KFD has neither the device nor the KFD nodes.
        if error == ReadError::Missing && !reader.exists(KFD_NODES) {
            return;
        }
    }
    node.gpus.reserve(node.cards_of(Vendor::Amd).len());
    let unreadable_count = read_kfd_nodes(reader, node);
    partitions::assign_parts(reader, node, unreadable_count);
}

/// Reads the KFD nodes 0, 1, 2 and so on, and adds their GPUs to `node`. Returns how many KFD nodes failed with an
/// error.
fn read_kfd_nodes(reader: &mut Reader, node: &mut Node) -> usize {
    let mut unreadable_count = 0;
    for number in 0..limits::DIRECTORY_ENTRIES as u32 {
        let path = [KFD_NODES, "/", &number.to_string(), "/properties"].concat();
        match reader.read_text(&path).and_then(|text| KfdNode::parse(&text).ok_or(ReadError::Garbled)) {
            Ok(KfdNode::Cpu) => {}
            Ok(KfdNode::Gpu(properties)) => add_gpu(reader, node, number, &properties),
            // When a device cgroup denies a GPU, the directory of the KFD node remains, but the read is refused.
            Err(ReadError::Denied) if number < MAX_DENIED_KFD_NODES => node.gpus.push(Gpu::new(None, Access::Denied)),
            Err(ReadError::Missing) if is_past_last_kfd_node(reader, number) => break,
            Err(error) => {
                node.doubts.push(error.to_unknown_doubt(&path));
                unreadable_count += 1;
                if error == ReadError::Denied || !kfd_node_exists(reader, number + 1) {
                    break;
                }
            }
        }
    }
    unreadable_count
}

/// Returns whether a missing `properties` file is the normal end of the KFD nodes, and not a gap among them. KFD node 0
/// is never the end, since every machine has that KFD node for its first CPU.
fn is_past_last_kfd_node(reader: &mut Reader, number: u32) -> bool {
    number > 0 && !kfd_node_exists(reader, number + 1) && !kfd_node_exists(reader, number)
}

fn kfd_node_exists(reader: &mut Reader, number: u32) -> bool {
    reader.exists(&format!("{KFD_NODES}/{number}"))
}

/// Records that ROCr cannot start because the device at `path` is missing or refused. Any other `error` is ignored, and
/// only the first blocker is kept.
fn set_blocker(node: &mut Node, path: &str, error: ReadError) {
    let (code, cause) = match error {
        ReadError::Missing => (Code::MISSING_DEVICE_NODE, format!("{path} is missing")),
        ReadError::Forbidden => {
            (Code::PERMISSION_DENIED, format!("this user may not use {path} (is the user in that file's group?)"))
        }
        ReadError::Denied => (Code::PERMISSION_DENIED, format!("this process may not use {path}")),
        ReadError::Unreadable | ReadError::TooLarge | ReadError::Garbled => return,
    };
    let note = Note::error(code, format!("{cause}, so ROCr cannot start on any GPU"));
    node.blocker.get_or_insert(Blocker { note, startup: Startup::Fails });
}

/// Checks this process's access to the GPU of one KFD node, and adds the GPU to `node.gpus`.
fn add_gpu(reader: &mut Reader, node: &mut Node, kfd_node: u32, properties: &GpuProperties) {
    let &GpuProperties { location, render_minor, unique_id, device_id, architecture } = properties;
    let device_node = pci::render_node_path(render_minor.into());
    let access = reader.access(&device_node).unwrap_or(Access::Granted);
    // ROCr skips a GPU whose render node is missing or denied by a device cgroup. But if the file's permissions forbid
    // access, `hsa_init` fails for all the GPUs.
    if access == Access::Forbidden {
        set_blocker(node, &device_node, ReadError::Forbidden);
    }
    if render_minor > LAST_SAFE_RENDER_MINOR && access == Access::Granted && node.files_show_all_gpus() {
        let message = format!("ROCr may refuse to start, since {device_node} is numbered above 255");
        node.doubts.push(Doubt::unknown(Code::UNKNOWN_PRODUCT, message));
    }
    // The name, such as `AMD gfx90a`, is a fallback for the card's product name. Like GPUs share one copy of the
    // string.
    let name = match node.gpus.last() {
        Some(previous) if Architecture::from_gpu(previous) == Some(architecture) => previous.name.clone(),
        _ => architecture.is_reported().then(|| format!("AMD {architecture}").into()),
    };
    node.gpus.push(Gpu {
        uuid: Uuid::from_amd_id(unique_id),
        name,
        pci_device_id: device_id,
        device_node: Some(device_node.into()),
        is_integrated: architecture.is_integrated(),
        amd: Some(AmdGpu { kfd_node, reported_address: location, gfx_version: architecture.0 }),
        ..Gpu::new(Some(partitions::card_address(node, location)), access)
    });
}

// The `properties` file of a KFD node.

/// What a KFD node stands for. A KFD node with no SIMD units is a CPU.
enum KfdNode {
    Cpu,
    Gpu(GpuProperties),
}

/// The fields that visdev uses from a GPU's `properties` file.
struct GpuProperties {
    /// The card's PCI address, with the partition's number in place of the PCI function. See `partitions.rs`.
    location: PciAddress,
    /// The N of /dev/dri/renderDN.
    render_minor: u16,
    /// The number from which the GPU's UUID is made, or 0 if the GPU has none.
    unique_id: u64,
    /// The PCI device id.
    device_id: u16,
    architecture: Architecture,
}

impl KfdNode {
    /// Parses a `properties` file, whose lines each hold a name and a decimal number, as in `drm_render_minor 128`.
    /// Returns `None` if the text is malformed or cut short.
    fn parse(text: &str) -> Option<Self> {
        let [mut simd_count, mut domain, mut location_id, mut render_minor] = [None; 4];
        let [mut unique_id, mut device_id, mut gfx_version, mut cpu_clock] = [None; 4];
        for line in text.as_bytes().split(|&byte| byte == b'\n') {
            // The line is split before its final digits, so `name` includes the space.
            let (name, digits) = line.split_at(line.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
            let field = match name {
                b"simd_count " if digits == b"0" => return Some(Self::Cpu),
                b"simd_count " => &mut simd_count,
                b"domain " => &mut domain,
                b"location_id " => &mut location_id,
                b"drm_render_minor " => &mut render_minor,
                b"unique_id " => &mut unique_id,
                b"device_id " => &mut device_id,
                b"gfx_target_version " => &mut gfx_version,
                b"max_engine_clk_ccompute " => &mut cpu_clock,
                // Any other property is skipped. Its number may be negative.
                [.., b' ' | b'-'] if !digits.is_empty() => continue,
                _ => return None,
            };
            *field = Some(std::str::from_utf8(digits).ok()?.parse::<u64>().ok()?);
        }
        // `max_engine_clk_ccompute` and `unique_id` come last, so a file that has neither was cut short.
        let is_truncated = unique_id.is_none() && cpu_clock.is_none();
        if simd_count.is_none() || is_truncated {
            return None;
        }
        // Old kernels lack the domain, the unique id and the architecture, which then count as 0.
        Some(Self::Gpu(GpuProperties {
            location: unpack_location(domain.unwrap_or(0).try_into().ok()?, location_id?.try_into().ok()?),
            render_minor: render_minor?.try_into().ok().filter(|&minor| minor >= FIRST_RENDER_MINOR)?,
            unique_id: unique_id.unwrap_or(0),
            device_id: device_id?.try_into().ok()?,
            architecture: Architecture(gfx_version.unwrap_or(0).try_into().ok()?),
        }))
    }
}

/// Decodes a location as KFD and ROCr report it: 8 bits of bus, 5 of device and 3 of function. 0xc101 is `c1:00.1`.
pub(super) fn unpack_location(domain: u32, location_id: u16) -> PciAddress {
    let [bus, device_and_function] = location_id.to_be_bytes();
    PciAddress { domain, bus, device: device_and_function >> 3, function: device_and_function & 7 }
}

// XGMI links.

/// The `type` of an XGMI link in KFD's `io_links`.
const LINK_TYPE_XGMI: u64 = 11;
/// The `weight` of one XGMI hop. KFD lists a link for every pair of GPUs that XGMI connects, even through other GPUs.
/// The weight of such an indirect link is a multiple of this number: 30 for two hops.
const WEIGHT_PER_HOP: u64 = 15;

/// Returns each device's direct XGMI links to the other `devices`, or `None` for a device whose links cannot be read.
pub(super) fn read_links(reader: &mut Reader, devices: &[&DeviceInfo]) -> LinksByDevice {
    let kfd_nodes: Vec<Option<u32>> = devices.iter().map(|device| device.kfd_node).collect();
    kfd_nodes.iter().map(|&kfd_node| read_links_from(reader, kfd_node?, &kfd_nodes)).collect()
}

/// Reads the direct XGMI links from `kfd_node` to the KFD nodes in `peers`. Each link names its peer by position in
/// `peers`, and the links are returned in that order.
fn read_links_from(reader: &mut Reader, kfd_node: u32, peers: &[Option<u32>]) -> Option<Vec<Link>> {
    let directory = format!("{KFD_NODES}/{kfd_node}/io_links");
    let mut link_by_peer = vec![None; peers.len()];
    for number in reader.list_numbers(&directory, "").ok()? {
        let text = reader.read_text(&format!("{directory}/{number}/properties")).ok()?;
        let property = |name| parse_decimal::<u64>(text.lines().find_map(|line| line.strip_prefix(name))?);
        if property("type ")? != LINK_TYPE_XGMI {
            continue;
        }
        let far_end = property("node_to ")?;
        let weight = property("weight ")?;
        let is_indirect = weight > WEIGHT_PER_HOP && weight % WEIGHT_PER_HOP == 0;
        if is_indirect {
            continue;
        }
        // The far end may be a GPU that is not among the peers, or a CPU: some GPUs reach their CPU by XGMI too.
        let Some(peer) = peers.iter().position(|peer| peer.map(u64::from) == Some(far_end)) else { continue };
        // The kernel assumes the same speed for every link, so the bandwidths themselves cannot be trusted. Their ratio
        // is the number of parallel links.
        let ratio = property("max_bandwidth ")?.checked_div(property("min_bandwidth ")?);
        let count = ratio.and_then(|ratio| ratio.try_into().ok()).filter(|&count| count > 0);
        link_by_peer[peer] = Some(Link { peer, kind: LinkKind::Xgmi, count, is_switched: false });
    }
    Some(link_by_peer.into_iter().flatten().collect())
}
