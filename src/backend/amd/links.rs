//! XGMI links, from the `io_links` of each KFD node.

use super::KFD_NODES;
use crate::backend::LinksByDevice;
use crate::files::Reader;
use crate::model::{DeviceInfo, Link, LinkKind};
use crate::text::parse_decimal;

const XGMI: u64 = 11;
/// Every pair in a hive has an entry, and one that is routed over other GPUs weighs a multiple of this.
const ONE_HOP: u64 = 15;

/// Each device's links to the others, or `None` where the files do not tell.
pub(super) fn links(reader: &mut Reader, devices: &[&DeviceInfo]) -> LinksByDevice {
    let kfd_nodes: Vec<Option<u32>> = devices.iter().map(|device| device.kfd_node).collect();
    kfd_nodes.iter().map(|&own| links_of(reader, own?, &kfd_nodes)).collect()
}

/// `peers` has the KFD node at each ordinal. Some GPUs reach their CPU by XGMI too, and that is no peer.
fn links_of(reader: &mut Reader, own: u32, peers: &[Option<u32>]) -> Option<Vec<Link>> {
    let folder = format!("{KFD_NODES}/{own}/io_links");
    let mut by_peer = vec![None; peers.len()];
    for number in reader.numbered(&folder, "").ok()? {
        let text = reader.text(&format!("{folder}/{number}/properties")).ok()?;
        let field = |name| parse_decimal::<u64>(text.lines().find_map(|line| line.strip_prefix(name))?);
        if field("type ")? != XGMI {
            continue;
        }
        let (to, weight) = (field("node_to ")?, field("weight ")?);
        let is_routed = weight > ONE_HOP && weight % ONE_HOP == 0;
        if let Some(peer) = peers.iter().position(|peer| peer.map(u64::from) == Some(to)).filter(|_| !is_routed) {
            // The kernel assumes one speed for every link, so only the ratio can be trusted.
            let count = field("max_bandwidth ")?.checked_div(field("min_bandwidth ")?);
            let count = count.and_then(|count| count.try_into().ok()).filter(|&count| count > 0);
            by_peer[peer] = Some(Link { peer, kind: LinkKind::Xgmi, count, is_switched: false });
        }
    }
    Some(by_peer.into_iter().flatten().collect())
}
