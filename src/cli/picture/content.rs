//! Decides which boxes the picture of a node has, and what they say. The picture shows hidden devices too.
//!
//! Every string that comes from a file is escaped here, because the layout needs printable ASCII.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::layout::{Frame, Look};
use super::links;
use super::names::{gpu_name, gpu_ranges, name_ranks, number_ranges};
use crate::files::{Reader, pci};
use crate::list::{List, Plan};
use crate::model::{Access, Card, Certainty, CpuSet, Device, Link, Location, Nic, NumaNode, Result, keys_collide};
use crate::place::Pick;
use crate::text::{count_of, escaped, join};
use crate::topology::Topology;
use crate::{backend, sys};

/// Returns the outermost frame, which holds the whole picture. `heading` says what the runtime sees.
///
/// # Errors
/// The same as [`List::locality`].
pub fn page(list: &List, plan: Option<&Plan>, heading: &str) -> Result<Frame> {
    let (topology, picks) = (list.topology_with_nics()?, plan.map_or(&[][..], Plan::picks));
    // The picture of a plan is about the ranks, so it leaves out the links.
    let links_panel = if plan.is_none() { links::panel(list) } else { None };
    let scene = Scene { list, topology, plan, picks, has_links_as_text: plan.is_none() && links_panel.is_none() };

    // The memory of GPUs can add dozens of NUMA nodes that hold nothing else. Those are drawn last, and small.
    let (memory_only, mut boxes): (Vec<_>, Vec<_>) = scene.numa_boxes().into_iter().partition(NumaBox::has_only_memory);
    boxes.sort_by_key(|numa| (numa.socket().is_none(), numa.socket()));
    let (mut sockets, mut groups_without_socket) = (Vec::new(), Vec::new());
    for on_socket in boxes.chunk_by(|a, b| a.socket() == b.socket()) {
        // NUMA nodes with no GPU or NIC get a row of their own, since they would leave gaps between the larger boxes.
        let (full, empty): (Vec<_>, Vec<_>) = on_socket.iter().partition(|numa| !numa.devices.is_empty());
        let groups = [full, empty].map(|group| group.into_iter().map(|numa| scene.numa_frame(numa)).collect());
        match on_socket[0].socket() {
            Some(socket) => {
                let frame = Frame::new(Look::Socket, format!("socket {socket}"));
                sockets.push(groups.into_iter().fold(frame, Frame::group));
            }
            None => groups_without_socket.extend(groups),
        }
    }
    let page = Frame::new(Look::Page, title(list, plan)).plain([heading]).plain(legend(plan)).group(sockets);
    let page = groups_without_socket.into_iter().fold(page, Frame::group);
    Ok(page.group(scene.memory_frames(&memory_only)).group(links_panel.into_iter().collect()))
}

/// Returns the picture's title, with the host's name if the list is about this machine.
fn title(list: &List, plan: Option<&Plan>) -> String {
    let node = if list.files.is_own_node() { escaped(sys::host_name()) } else { "the node".into() };
    match plan {
        Some(plan) => format!("Placement of {} on {node}", count_of(plan.picks().len(), "rank")),
        None => format!("Topology of {node}"),
    }
}

/// Returns the sentences that say how to read the picture.
fn legend(plan: Option<&Plan>) -> [&'static str; 2] {
    let boxes = match plan {
        Some(_) => "Each rank is drawn in the NUMA node that has most of its CPUs. Each GPU and NIC lists its ranks.",
        None => "Each GPU and NIC is drawn inside the NUMA node and the PCI switch that it is attached to.",
    };
    ["GPUs are named by their index, which no mask changes. The ordinal is the number that a program uses.", boxes]
}

/// Everything that the picture shows.
struct Scene<'a> {
    list: &'a List,
    topology: &'a Topology,
    plan: Option<&'a Plan>,
    /// The plan's picks by local rank. Empty if there is no plan.
    picks: &'a [Pick],
    /// Whether each GPU's box lists the GPU's links, which is the fallback for the panel of links.
    has_links_as_text: bool,
}

/// The ranks and devices that go into the box of one NUMA node.
struct NumaBox<'a> {
    /// The NUMA node's number. `None` for the box of everything whose NUMA node is not known.
    id: Option<u32>,
    /// The topology's description of the NUMA node, if it has one.
    node: Option<&'a NumaNode>,
    /// The ranks that have most of their CPUs on this NUMA node.
    ranks: Vec<Frame>,
    devices: Vec<PciDevice>,
}

/// The frame of a GPU or a NIC, with the device's position in the PCI tree.
struct PciDevice {
    /// The root bus, and then each bridge on the way to the device.
    hops: Vec<String>,
    /// The device's PCI address without the function number.
    slot: Option<String>,
    frame: Frame,
}

impl NumaBox<'_> {
    fn socket(&self) -> Option<u32> {
        self.node?.socket
    }

    fn has_only_memory(&self) -> bool {
        self.node.is_none_or(|node| node.cpus.is_empty()) && self.devices.is_empty() && self.ranks.is_empty()
    }
}

impl<'a> Scene<'a> {
    /// Sorts every card, NIC and rank into the box of its NUMA node.
    fn numa_boxes(&self) -> Vec<NumaBox<'a>> {
        let numa_nodes = &self.topology.numa_nodes;
        let empty_box = |id, node| NumaBox { id, node, ranks: Vec::new(), devices: Vec::new() };
        let mut boxes: Vec<NumaBox> = numa_nodes.iter().map(|node| empty_box(Some(node.id), Some(node))).collect();
        let find_or_add = |boxes: &mut Vec<NumaBox<'a>>, id: Option<u32>| {
            boxes.iter().position(|numa| numa.id == id).unwrap_or_else(|| {
                boxes.push(empty_box(id, None));
                boxes.len() - 1
            })
        };
        // On a machine with a single NUMA node, the kernel gives no device a NUMA node.
        let only_node = if let [node] = &numa_nodes[..] { Some(node.id) } else { None };
        for (location, frame) in self.device_frames() {
            let position = find_or_add(&mut boxes, location.numa.or(only_node));
            boxes[position].devices.push(frame);
        }
        for (rank, pick) in self.picks.iter().enumerate() {
            let position = find_or_add(&mut boxes, self.numa_node_of_rank(pick));
            boxes[position].ranks.push(rank_frame(rank, pick));
        }
        boxes
    }

    /// Returns the frames of all the cards and NICs, each with its location.
    fn device_frames(&self) -> Vec<(&'a Location, PciDevice)> {
        let (node, devices) = (&self.list.node, self.shown_devices());
        let mut frames = Vec::new();
        let mut add = |location: &'a Location, pci: Option<&str>, frame| {
            let hops = location.pci_path_from_file.as_ref().unwrap_or(&location.pci_path).iter().map(escaped).collect();
            let slot = pci.and_then(|pci| pci.rsplit_once('.')).map(|(slot, _)| slot.to_owned());
            frames.push((location, PciDevice { hops, slot, frame }));
        };
        for (position, (card, location)) in node.cards.iter().zip(&self.topology.cards).enumerate() {
            let is_on_card = |device: &&Device| device.info.card_position(node) == Some(position);
            let on_card: Vec<&Device> = devices.iter().copied().filter(is_on_card).collect();
            add(location, Some(&card.pci.to_string()), self.card_frame(card, &on_card));
        }
        // Only the runtime knows a GPU that is not on PCI, as under WSL.
        for device in devices.iter().filter(|device| device.info.card_position(node).is_none()) {
            let frame = Frame::new(Look::Gpu, "GPU").plain(device.name().map(escaped)).plain(device.pci());
            add(Location::UNKNOWN, device.pci(), self.with_use(frame.plain(part_label(device)), device));
        }
        for nic in &self.topology.nics {
            add(&nic.location, nic.pci(), self.nic_frame(nic));
        }
        frames
    }

    /// Returns each visible device once. If the plan gives out the tiles of a card that the list has as one device, the
    /// tiles replace the card.
    fn shown_devices(&self) -> Vec<&'a Device> {
        let mut devices: Vec<&Device> = Vec::new();
        for device in self.picks.iter().flat_map(Pick::devices).chain(self.list) {
            if !devices.iter().any(|known| overlap(known, device)) {
                devices.push(device);
            }
        }
        devices
    }

    /// Returns a card's frame. `devices` are the visible devices on the card. A card with several parts gets an inner
    /// frame for each part, visible or not.
    fn card_frame(&self, card: &Card, devices: &[&Device]) -> Frame {
        let index = self.list.node.card_index(card.vendor, card.pci).unwrap_or_default();
        let first_part = |device: &Device| device.part().or(device.tiles().first().copied());
        let covers = |device: &Device, part: u32| {
            first_part(device).is_none_or(|first| first == part) || device.tiles().contains(&part)
        };
        // Each entry is a part number, with the visible device that has the part. A whole card has no part number.
        let mut parts: Vec<(Option<u32>, Option<&Device>)> =
            devices.iter().map(|&device| (first_part(device), Some(device))).collect();
        let unseen = card.parts.iter().filter(|&&part| !devices.iter().any(|device| covers(device, part)));
        parts.extend(unseen.map(|&part| (Some(part), None)));
        parts.sort_by_key(|&(part, _)| part);

        let label = |(part, device): (Option<u32>, Option<&Device>)| match device {
            Some(device) => part_label(device),
            None => part.map(|_| gpu_name(index, part)),
        };
        let with_state = |frame: Frame, (part, device): (Option<u32>, Option<&Device>)| match device {
            Some(device) => self.with_use(frame, device),
            None => Frame { look: Look::Unused, ..frame.bold([why_unseen(self.list, card, part)]) },
        };
        let frame =
            Frame::new(Look::Gpu, gpu_name(index, None)).plain([self.card_name(card, devices), card.pci.to_string()]);
        match parts[..] {
            [] => with_state(frame, (None, None)),
            [only] => with_state(frame.plain(label(only)), only),
            _ => {
                let part_frame = |&part| with_state(Frame::new(Look::Part, label(part).unwrap_or("part".into())), part);
                let look = if devices.is_empty() { Look::Unused } else { Look::Gpu };
                Frame { look, ..frame.group(parts.iter().map(part_frame).collect()) }
            }
        }
    }

    /// Returns the best name that is known for a card. The list has not read the product name of a hidden card.
    fn card_name(&self, card: &Card, devices: &[&Device]) -> String {
        let name_file = backend::for_vendor(card.vendor).name_file.filter(|_| devices.is_empty());
        let from_sysfs = name_file.and_then(|file| {
            pci::read_product_name(&mut Reader::new(&self.list.files), card.pci, file, &mut Vec::new())
        });
        let gpu = self.list.node.gpus.iter().find(|gpu| gpu.pci == Some(card.pci));
        let from_list = devices.first().and_then(|device| device.name());
        let from_driver = gpu.and_then(|gpu| gpu.name.as_deref());
        escaped(from_list.or(from_sysfs.as_deref()).or(from_driver).unwrap_or(card.vendor.display_name()))
    }

    /// Adds a visible device's ordinal, its links and its ranks to the device's frame.
    fn with_use(&self, frame: Frame, device: &Device) -> Frame {
        let ranks = self.ranks_where(|_, pick| pick.devices().iter().any(|picked| overlap(picked, device)));
        let far_ranks: Vec<usize> = ranks.iter().copied().filter(|&rank| self.picks[rank].is_far).collect();
        let is_shared = ranks.len() > 1;
        let far =
            name_ranks(&far_ranks).map(|names| format!("FAR from {}", if is_shared { &names } else { "its rank" }));
        let look = if is_shared || far.is_some() { Look::Warning } else { frame.look };
        let links = if self.has_links_as_text { link_lines(self.list, device) } else { Vec::new() };
        Frame { look, ..frame }
            .plain([format!("ordinal {}", device.ordinal())])
            .plain(links)
            .bold(name_ranks(&ranks))
            .bold(is_shared.then_some("SHARED"))
            .bold(far)
    }

    fn nic_frame(&self, nic: &Nic) -> Frame {
        let ranks =
            self.ranks_where(|rank, _| self.plan.is_some_and(|plan| plan.nics(rank).any(|name| name == nic.name())));
        let look = if nic.ineligible_reason().is_some() { Look::Unused } else { Look::Nic };
        Frame::new(look, format!("NIC {}", escaped(nic.name())))
            .plain(nic.pci())
            .bold(nic.ineligible_reason())
            .bold(name_ranks(&ranks))
    }

    fn numa_frame(&self, numa: &NumaBox) -> Frame {
        let title = numa.id.map_or("NUMA node not known".into(), |id| format!("NUMA {id}"));
        let cpus = numa.node.map_or(CpuSet::EMPTY, |node| node.cpus.clone());
        let frame = Frame::new(Look::Numa, title).plain((!cpus.is_empty()).then(|| format!("CPUs {cpus}")));

        let mut ranks = numa.ranks.clone();
        let cpus_in_use = self.cpus_in_use();
        let mut idle_cores = self.topology.cores_of(&cpus);
        idle_cores.retain(|core| !core.intersects(&cpus_in_use));
        if !self.picks.is_empty() && !idle_cores.is_empty() && !self.is_idle(numa) {
            let title = format!("{} idle", count_of(idle_cores.len(), "core"));
            ranks.push(Frame::new(Look::Unused, title).plain([format!("CPUs {}", CpuSet::union(&idle_cores))]));
        }
        self.marked_if_idle(frame, numa).group(ranks).group(pci_tree(numa.devices.iter().collect(), 0))
    }

    /// Draws the NUMA nodes that have only memory: one box for each node that a rank uses, and one for all the rest.
    fn memory_frames(&self, boxes: &[NumaBox]) -> Vec<Frame> {
        let frame = |ids: String| Frame::new(Look::Numa, format!("NUMA {ids}")).plain(["no CPUs"]);
        let (mut frames, mut unused) = (Vec::new(), Vec::new());
        for numa in boxes {
            match name_ranks(&self.ranks_with_memory_on(numa)) {
                Some(ranks) => frames.push(frame(join(numa.id, "")).bold([format!("memory of {ranks}")])),
                None => unused.push(numa),
            }
        }
        let unused_ids = number_ranges(unused.iter().filter_map(|numa| Some(numa.id? as usize)));
        frames.extend(unused.first().map(|numa| self.marked_if_idle(frame(unused_ids), numa)));
        frames
    }

    /// Returns whether there is a plan, and no rank of it has CPUs or memory on this NUMA node.
    fn is_idle(&self, numa: &NumaBox) -> bool {
        !self.picks.is_empty()
            && self.ranks_with_memory_on(numa).is_empty()
            && numa.node.is_some_and(|node| !node.cpus.intersects(&self.cpus_in_use()))
    }

    fn marked_if_idle(&self, frame: Frame, numa: &NumaBox) -> Frame {
        if self.is_idle(numa) { Frame { look: Look::Unused, ..frame.bold(["idle"]) } } else { frame }
    }

    fn cpus_in_use(&self) -> CpuSet {
        CpuSet::union(self.picks.iter().map(|pick| &pick.cpus))
    }

    fn ranks_with_memory_on(&self, numa: &NumaBox) -> Vec<usize> {
        self.ranks_where(|_, pick| numa.node.is_some_and(|node| pick.memory().contains(&node.id)))
    }

    fn ranks_where(&self, test: impl Fn(usize, &Pick) -> bool) -> Vec<usize> {
        (0..self.picks.len()).filter(|&rank| test(rank, &self.picks[rank])).collect()
    }

    /// Returns the NUMA node that has most of a rank's CPUs or, if the CPUs are unknown, the node of its first GPU.
    fn numa_node_of_rank(&self, pick: &Pick) -> Option<u32> {
        // `max_by_key` returns the last of equal items, so the reversal makes the lowest node win a tie.
        let nodes = self.topology.numa_nodes.iter().rev().filter(|node| node.cpus.intersects(&pick.cpus));
        let best = nodes.max_by_key(|node| node.cpus.intersection_len(&pick.cpus));
        best.map(|node| node.id).or(pick.devices().first().and_then(Device::numa))
    }
}

fn rank_frame(rank: usize, pick: &Pick) -> Frame {
    let name = |device: &Device| device_name(device).unwrap_or_else(|| format!("GPU at ordinal {}", device.ordinal()));
    let gpus = match pick.devices() {
        [] => "no GPU".into(),
        devices => join(devices.iter().map(name), ","),
    };
    Frame::new(if pick.is_far { Look::Warning } else { Look::Rank }, format!("rank {rank} -> {gpus}"))
        .plain(pick.cpus().map(|cpus| format!("CPUs {cpus}")))
        .plain((!pick.memory().is_empty()).then(|| format!("memory on NUMA {}", join(pick.memory(), ","))))
        .bold(pick.is_far.then_some("FAR from its GPU"))
}

/// Nests the frames of `devices` in frames for their PCI bridges. All the devices have the same first `depth` hops.
///
/// Only a bridge at which the devices' paths diverge is drawn. For example, a GPU with the hops A, B, C and a NIC with
/// the hops A, B, D are drawn side by side in one box for B. A device that shares no bridge has no box around it.
fn pci_tree(mut devices: Vec<&PciDevice>, depth: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    while let Some(&first) = devices.first() {
        let Some(hop) = first.hops.get(depth) else {
            frames.push(devices.remove(0).frame.clone());
            continue;
        };
        let behind_hop: Vec<&PciDevice>;
        (behind_hop, devices) = devices.into_iter().partition(|other| other.hops.get(depth) == Some(hop));
        let is_common =
            |&level: &usize| behind_hop.iter().all(|other| other.hops.get(level) == Some(&first.hops[level]));
        let common_hops = depth + (depth..first.hops.len()).take_while(is_common).count();
        let title = match &first.hops[common_hops - 1] {
            root if root.starts_with("pci") => format!("host bridge {root}"),
            address if address.contains(':') => format!("PCI switch {address}"),
            _ => "PCI switch (from the topology file)".into(),
        };
        // The functions of one card share a slot without a switch.
        let is_one_card = behind_hop.iter().all(|other| other.slot == first.slot);
        let inner = pci_tree(behind_hop, common_hops);
        if is_one_card {
            frames.extend(inner);
        } else {
            frames.push(Frame::new(Look::Bridge, title).group(inner));
        }
    }
    frames
}

/// Returns whether two devices are the same, or are a card and a part of that card.
fn overlap(one: &Device, other: &Device) -> bool {
    one.key().zip(other.key()).map_or(one == other, |(one, other)| keys_collide(one, other))
}

/// Returns a device's name, such as `GPU3` or `GPU3.1`, or `None` if the device has no index.
fn device_name(device: &Device) -> Option<String> {
    Some(gpu_name(device.index()?, device.part()))
}

/// Says which part of its card a device is, as `GPU3.1` or `tiles 0,1`. `None` for a whole card with no tiles.
fn part_label(device: &Device) -> Option<String> {
    let tiles = (!device.tiles().is_empty()).then(|| format!("tiles {}", join(device.tiles(), ",")));
    device.part().and(device_name(device)).or(tiles)
}

/// Describes a device's links to other cards, as in `XGMI2 to GPU2,GPU4`. There is one line of text for each number of
/// parallel links, and the highest number comes first.
fn link_lines(list: &List, device: &Device) -> Vec<String> {
    let mut links = list.links(device.ordinal()).unwrap_or_default().to_vec();
    links.retain(|link| list[link.peer()].pci() != device.pci());
    links.sort_by_key(|link| Reverse(link.count()));
    let describe = |same_width: &[Link]| {
        let cards: BTreeSet<u32> = same_width.iter().filter_map(|link| list[link.peer()].index()).collect();
        format!("{} to {}", same_width[0], gpu_ranges(cards))
    };
    links.chunk_by(|one, other| one.count() == other.count()).map(describe).collect()
}

/// Says in a word or two why a card, or one part of it, is not among the picture's visible devices.
fn why_unseen(list: &List, card: &Card, part: Option<u32>) -> &'static str {
    if list.vendor().is_some_and(|vendor| vendor != card.vendor) {
        return "other vendor";
    }
    if list.certainty() == Certainty::Unknown {
        return "not known";
    }
    if list.node.blocker.is_some() {
        return "denied";
    }
    // If a plan gives out the tiles of a visible card one by one, some tiles may be left over.
    let tiles = list.iter().filter(|device| device.info.pci == Some(card.pci)).flat_map(Device::tiles);
    if tiles.copied().any(|tile| Some(tile) == part) {
        return "idle";
    }
    let gpus = &list.node.gpus;
    let own = gpus.iter().find(|gpu| gpu.pci == Some(card.pci) && gpu.part.is_none_or(|its| Some(its) == part));
    // A cgroup can hide a GPU's address too, so a denied GPU with no address may be this card.
    match own.or(gpus.iter().find(|gpu| gpu.pci.is_none() && !gpu.is_granted())).map(|gpu| gpu.access) {
        None | Some(Access::Granted) => "hidden",
        Some(Access::Excluded) => "excluded",
        Some(Access::Denied | Access::Forbidden | Access::Absent) => "denied",
    }
}
