//! Render nodes, and the links that name their cards.

use crate::model::PciAddress;

pub(crate) const FOLDER: &str = "/dev/dri";
pub(crate) const BY_PATH: &str = "/dev/dri/by-path";

pub(crate) fn render_node(minor: u32) -> String {
    format!("/dev/dri/renderD{minor}")
}

/// The address in a name such as `pci-0000:18:00.0-render`.
pub(crate) fn render_link_address(name: &str) -> Option<PciAddress> {
    PciAddress::parse(name.strip_suffix("-render")?.rsplit('-').next()?)
}
