//! Draws the NVLinks or XGMI links between the visible GPUs as lines, in a panel below the node.
//!
//! The lines have a panel of their own because they would cross text in the node's nested boxes. `content.rs` calls
//! [`panel`]. If there is no panel, `content.rs` writes the links as text in the GPUs' boxes instead.
//!
//! The panel has one ring for each group of GPUs that are connected by direct links, one drawing for the GPUs that are
//! on NVSwitches, and a legend for the widths of the lines. A card has one box, even if the card has several parts.
//!
//! For example, take `example:amd` with only the GPUs 0 to 3 visible. GPU0 and GPU1 have four links between them, and
//! so have GPU2 and GPU3. GPU0 has one link to GPU2, and GPU1 has one link to GPU3. The four GPUs are one group, and
//! stand on the corners of a rectangle. In the clockwise order 0, 1, 2, 3, the lines 0-2 and 1-3 would cross. The order
//! 0, 1, 3, 2 has no crossing, so the result is:
//!
//! ```text
//! GPU0 ====== GPU1      ----  1 XGMI link
//!  |           |        ====  4 XGMI links
//! GPU2 ====== GPU3
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Drawing, Frame, Line, Look, Placed, Point};
use super::names::{gpu_name, gpu_ranges};
use crate::list::List;
use crate::model::{Device, LinkKind};
use crate::text::count_of;

/// The widths of the lines in pixels, from the fewest parallel links to the most. A reader could not reliably match
/// more than three widths with the legend.
const LINE_WIDTHS: [usize; 3] = [2, 5, 9];

/// The centres of the boxes in a ring of 2 to 8 GPUs, clockwise, in pixels. The boxes are far enough apart that a line
/// between any two boxes passes all the others. Eight GPUs can have 28 lines, and more lines are too hard to follow.
const RINGS: [&[Point]; 7] = [
    &[(0, 0), (0, 72)],
    &[(0, 0), (140, 0), (70, 100)],
    &[(0, 0), (140, 0), (140, 110), (0, 110)],
    &[(100, 0), (200, 70), (160, 170), (40, 170), (0, 70)],
    &[(60, 0), (180, 0), (240, 95), (180, 190), (60, 190), (0, 95)],
    &[(150, 0), (270, 55), (300, 160), (215, 245), (85, 245), (0, 160), (30, 55)],
    &[(100, 0), (220, 0), (320, 80), (320, 180), (220, 260), (100, 260), (0, 180), (0, 80)],
];

/// The GPUs on NVSwitches stand in one row, which must fit on the page.
const MOST_GPUS_ON_SWITCHES: usize = 16;

/// The number of parallel links that one line stands for. `None` if the kernel does not report the number.
type LinkCount = Option<u32>;

/// Returns the panel of links. Returns `None` if no link is known, or if lines would not be readable: that is, if there
/// are more than 8 GPUs in a ring, more than 16 GPUs on switches, or more than 3 different numbers of parallel links.
pub fn panel(list: &List) -> Option<Frame> {
    let graph = Graph::from_list(list)?;
    let widths = graph.line_widths()?;
    let mut frames = Vec::new();
    for group in graph.groups() {
        frames.push(ring(&graph, group, &widths)?);
    }
    if !graph.to_switches.is_empty() {
        frames.push(switches(&graph, &widths)?);
    }
    frames.push(legend(graph.kind, &widths));

    let (mut not_linked, mut not_known) = (BTreeSet::new(), BTreeSet::new());
    for device in list {
        if list.links(device.ordinal()).is_none() {
            not_known.extend(device.index());
        } else {
            not_linked.extend(device.index().filter(|&gpu| !graph.has_gpu(gpu)));
        }
    }
    let remark = |label, gpus: BTreeSet<u32>| (!gpus.is_empty()).then(|| format!("{label}: {}", gpu_ranges(gpus)));
    let frame = Frame::new(Look::Panel, format!("{}s between the visible GPUs", link_noun(graph.kind)))
        .plain(remark("no link to a visible GPU", not_linked))
        .plain(remark("links not known", not_known));
    Some(frame.group(frames))
}

/// The links between the visible cards. A card is identified by its index.
struct Graph {
    /// All the devices of a list have one vendor, and therefore one kind of link.
    kind: LinkKind,
    /// The direct links of each pair of cards. The lower index comes first.
    direct: BTreeMap<(u32, u32), LinkCount>,
    /// Each card's links to the NVSwitches.
    to_switches: BTreeMap<u32, LinkCount>,
}

impl Graph {
    /// Collects the links of all the list's devices. Returns `None` if there is no link between two cards.
    fn from_list(list: &List) -> Option<Self> {
        let (mut kind, mut direct, mut to_switches) = (None, BTreeMap::new(), BTreeMap::new());
        let links_of = |device: &Device| list.links(device.ordinal()).unwrap_or_default();
        for (device, link) in list.iter().flat_map(|device| links_of(device).iter().map(move |link| (device, link))) {
            let (Some(gpu), Some(peer)) = (device.index(), list[link.peer()].index()) else { continue };
            if gpu == peer {
                continue;
            }
            kind = Some(link.kind());
            // Both ends report a link, and so does each part of a card. A link through switches has the count of the
            // end with fewer links. In each case, the highest count is the best description of the card.
            let keep_highest = |count: &mut LinkCount| *count = link.count().max(*count);
            if link.is_switched() {
                keep_highest(to_switches.entry(gpu).or_default());
                keep_highest(to_switches.entry(peer).or_default());
            } else {
                keep_highest(direct.entry((gpu.min(peer), gpu.max(peer))).or_default());
            }
        }
        Some(Self { kind: kind?, direct, to_switches })
    }

    fn has_gpu(&self, gpu: u32) -> bool {
        self.to_switches.contains_key(&gpu) || self.direct.keys().any(|&(one, other)| one == gpu || other == gpu)
    }

    /// Returns the width in pixels for each number of parallel links, or `None` if there are not enough widths.
    fn line_widths(&self) -> Option<BTreeMap<LinkCount, usize>> {
        let counts: BTreeSet<LinkCount> = self.direct.values().chain(self.to_switches.values()).copied().collect();
        (counts.len() <= LINE_WIDTHS.len()).then(|| counts.into_iter().zip(LINE_WIDTHS).collect())
    }

    /// Returns the groups of GPUs that direct links connect (the connected components), ordered by their lowest index.
    fn groups(&self) -> Vec<BTreeSet<u32>> {
        let mut groups: Vec<BTreeSet<u32>> = Vec::new();
        for &(one, other) in self.direct.keys() {
            let joined: Vec<_>;
            (joined, groups) = groups.into_iter().partition(|group| group.contains(&one) || group.contains(&other));
            groups.push(joined.into_iter().flatten().chain([one, other]).collect());
        }
        groups.sort();
        groups
    }
}

/// A line in a ring. `from` and `to` are positions in the ring, and `from` is the lower position.
struct Chord {
    from: usize,
    to: usize,
    width: usize,
}

/// Draws one group of directly linked GPUs. Returns `None` if the group is too large for a ring.
fn ring(graph: &Graph, group: BTreeSet<u32>, widths: &BTreeMap<LinkCount, usize>) -> Option<Frame> {
    let centres = RINGS.iter().find(|centres| centres.len() == group.len())?;
    let chords_for = |order: &[u32]| -> Vec<Chord> {
        let position = |gpu| order.iter().position(|&other| other == gpu);
        let chord = |(&(one, other), count)| {
            let (one, other) = (position(one)?, position(other)?);
            Some(Chord { from: one.min(other), to: one.max(other), width: widths[count] })
        };
        graph.direct.iter().filter_map(chord).collect()
    };
    let order = all_orders(&group).into_iter().min_by_key(|order| clutter(&chords_for(order), group.len()))?;
    let chords = chords_for(&order);

    let boxes = gpu_boxes(&order);
    let (half_width, half_height) = (boxes[0].width / 2, boxes[0].height / 2);
    let centre = |position: usize| (centres[position].0 + half_width, centres[position].1 + half_height);
    let drawing = Drawing {
        lines: chords.iter().map(|&Chord { from, to, width }| Line { ends: [from, to].map(centre), width }).collect(),
        boxes: boxes.into_iter().zip(*centres).map(|(gpu, &(x, y))| Placed { x, y, ..gpu }).collect(),
    };
    // Among many lines, a reader would not notice whether one is missing.
    let is_full_mesh = group.len() > 4 && chords.len() == group.len() * (group.len() - 1) / 2;
    Some(Frame::around(drawing).plain(is_full_mesh.then_some("every pair is linked")))
}

/// Returns every order of `gpus` that starts with the lowest index. The other orders are only rotations of a ring.
/// Eight GPUs have 5,040 such orders, which is few enough to try them all.
fn all_orders(gpus: &BTreeSet<u32>) -> Vec<Vec<u32>> {
    let mut orders: Vec<Vec<u32>> = vec![gpus.first().copied().into_iter().collect()];
    for _ in 1..gpus.len() {
        let mut longer_orders = Vec::new();
        for order in &orders {
            let remaining = gpus.iter().filter(|gpu| !order.contains(gpu));
            longer_orders.extend(remaining.map(|&gpu| [order, &[gpu][..]].concat()));
        }
        orders = longer_orders;
    }
    orders
}

/// Rates a ring of `size` GPUs, where lower is better. The number of crossings counts first. The tie-breaker is the sum
/// of each line's width times its number of steps around the ring, which puts the GPUs of a wide line side by side.
fn clutter(chords: &[Chord], size: usize) -> (usize, usize) {
    let crosses = |one: &Chord, other: &Chord| one.from < other.from && other.from < one.to && one.to < other.to;
    let crossings = chords.iter().map(|one| chords.iter().filter(|other| crosses(one, other)).count()).sum();
    let steps = |chord: &Chord| (chord.to - chord.from).min(size - (chord.to - chord.from));
    (crossings, chords.iter().map(|chord| chord.width * steps(chord)).sum())
}

/// Draws the GPUs on NVSwitches in a row, each with a line down to one box for all the switches. Returns `None` if the
/// row would be too long.
fn switches(graph: &Graph, widths: &BTreeMap<LinkCount, usize>) -> Option<Frame> {
    const GAP_BETWEEN_GPUS: usize = 8;
    const TOP_OF_SWITCHES: usize = 72;
    if graph.to_switches.len() > MOST_GPUS_ON_SWITCHES {
        return None;
    }
    let gpus: Vec<u32> = graph.to_switches.keys().copied().collect();
    let (mut drawing, mut x) = (Drawing::default(), 0);
    for (gpu, count) in gpu_boxes(&gpus).into_iter().zip(graph.to_switches.values()) {
        let (left, (centre_x, centre_y)) = (x, (x + gpu.width / 2, gpu.height / 2));
        let ends = [(centre_x, centre_y), (centre_x, TOP_OF_SWITCHES)];
        drawing.lines.push(Line { ends, width: widths[count] });
        x += gpu.width + GAP_BETWEEN_GPUS;
        drawing.boxes.push(Placed { x: left, ..gpu });
    }
    let switches = Placed::from_frame(&Frame::new(Look::Switches, "NVSwitches"));
    let width = switches.width.max(x - GAP_BETWEEN_GPUS);
    drawing.boxes.push(Placed { y: TOP_OF_SWITCHES, width, ..switches });
    Some(Frame::around(drawing))
}

/// Draws a short line of each width, with the number of links beside the line.
fn legend(kind: LinkKind, widths: &BTreeMap<LinkCount, usize>) -> Frame {
    const SAMPLE_LENGTH: usize = 40;
    let (mut drawing, mut y) = (Drawing::default(), 0);
    for (count, &width) in widths {
        let text = match count {
            Some(count) => count_of(*count as usize, link_noun(kind)),
            None => "number not known".into(),
        };
        let label = Placed::from_frame(&Frame::without_title(Look::Borderless).plain([text]));
        let (top, middle) = (y, y + label.height / 2);
        drawing.lines.push(Line { ends: [(0, middle), (SAMPLE_LENGTH, middle)], width });
        y += label.height;
        drawing.boxes.push(Placed { x: SAMPLE_LENGTH, y: top, ..label });
    }
    Frame::around(drawing).plain(["each line stands for"])
}

/// Returns a box for each GPU. All the boxes have the same size, and have no position yet.
fn gpu_boxes(gpus: &[u32]) -> Vec<Placed> {
    let boxes: Vec<Placed> =
        gpus.iter().map(|&gpu| Placed::from_frame(&Frame::new(Look::Gpu, gpu_name(gpu, None)))).collect();
    let width = boxes.iter().map(|gpu| gpu.width).max().unwrap_or(0);
    boxes.into_iter().map(|gpu| Placed { width, ..gpu }).collect()
}

fn link_noun(kind: LinkKind) -> &'static str {
    match kind {
        LinkKind::NvLink => "NVLink",
        LinkKind::Xgmi => "XGMI link",
    }
}
