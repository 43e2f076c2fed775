//! The render nodes that Level Zero's driver tries, and whose they are.

use std::ops::Range;

use super::card::CardFiles;
use crate::files::{ReadError, Reader, number_after, pci};
use crate::model::{Code, Doubt, PciAddress};
use crate::text::escaped;

/// The names that the driver tries where there are no links.
const RENDER_NAMES: Range<u32> = 128..192;

pub(super) enum Search {
    /// If /dev/dri/by-path has any entry, the driver tries its links alone, and a card without one is invisible.
    Links(Vec<(PciAddress, Attempt)>),
    /// Otherwise it goes by each node's device number, since a container can give a node another's name.
    Nodes(Vec<RenderNode>),
}

#[derive(Clone)]
pub(super) struct Attempt {
    /// Its place in the driver's search.
    pub turn: usize,
    pub path: String,
}

pub(super) struct RenderNode {
    /// The N of renderDN.
    name: u32,
    minor: u32,
}

impl Search {
    pub(super) fn read(reader: &mut Reader, doubts: &mut Vec<Doubt>) -> Self {
        let names = match reader.list(pci::BY_PATH) {
            Ok(names) => names,
            Err(ReadError::Missing | ReadError::Unreadable) => Vec::new(),
            Err(error) => {
                doubts.push(error.assumed(pci::BY_PATH, "Level Zero is assumed to do without it"));
                Vec::new()
            }
        };
        if names.is_empty() {
            return Self::Nodes(render_nodes(reader, doubts));
        }
        let mut links = Vec::new();
        for (turn, name) in names.iter().enumerate() {
            let attempt = Attempt { turn, path: format!("{}/{name}", pci::BY_PATH) };
            links.extend(pci::render_link_address(name).map(|pci| (pci, attempt)));
        }
        Self::Links(links)
    }

    /// How the driver comes to a card, if it does.
    pub(super) fn attempt(&self, pci: PciAddress, files: &mut CardFiles) -> Option<Attempt> {
        match self {
            Self::Links(links) => links.iter().find(|(its, _)| *its == pci).map(|(_, attempt)| attempt.clone()),
            Self::Nodes(nodes) => {
                let minor = files.drm_number("renderD")?;
                let name = match nodes.iter().find(|node| node.minor == minor) {
                    Some(node) => node.name,
                    None if nodes.iter().any(|node| node.name == minor) => return None,
                    None => minor,
                };
                RENDER_NAMES.contains(&name).then(|| Attempt { turn: name as usize, path: pci::render_node(name) })
            }
        }
    }

    pub(super) fn links(&self) -> &[(PciAddress, Attempt)] {
        match self {
            Self::Links(links) => links,
            Self::Nodes(_) => &[],
        }
    }
}

/// Those that are device nodes, and so have a number.
fn render_nodes(reader: &mut Reader, doubts: &mut Vec<Doubt>) -> Vec<RenderNode> {
    let mut nodes: Vec<RenderNode> = Vec::new();
    for name in reader.numbered(pci::DRI, "renderD").unwrap_or_default() {
        if !RENDER_NAMES.contains(&name) {
            continue;
        }
        let Some(minor) = reader.minor(&pci::render_node(name)) else { continue };
        if let Some(twin) = nodes.iter().find(|node| node.minor == minor) {
            let message = format!("{} and {} are one device", pci::render_node(twin.name), pci::render_node(name));
            doubts.push(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
        }
        nodes.push(RenderNode { name, minor });
    }
    nodes
}

/// A container that renames a node and keeps the host's links leaves a link that leads to another card.
pub(super) fn misleading_link(reader: &mut Reader, link: &str) -> Option<Doubt> {
    let minor = reader.minor(link)?;
    let name = number_after("renderD", &reader.link_name(link)?)?;
    let message = format!("{} leads to a render node that has been renamed", escaped(link));
    (name != minor).then(|| Doubt::unknown(Code::BAD_KERNEL_FILE, message))
}

/// Such a card has a PCI domain of five digits. The driver skips its link in /dev/dri/by-path, and where there are no
/// links it drops the first digit.
pub(super) fn is_behind_vmd(pci: PciAddress) -> bool {
    pci.domain > 0xffff
}
