//! Which boxes a node has, and what they say.

use super::frame::{Frame, Look};
use crate::cli::picture::outline::{Domain, Kind, Member, Outline, PlacedRank, Slot};
use crate::model::CpuSet;
use crate::text::{count_of, join};

pub fn page(outline: &Outline, heading: &str, has_plan: bool) -> Frame {
    let title = outline.host.as_ref().map_or(heading.into(), |host| format!("{host} - {heading}"));
    let legend = if has_plan {
        "GPUs go by index. Ranks are drawn where their CPUs are, and named on their GPUs and NICs."
    } else {
        "GPUs go by index, and the runtime by ordinal. The boxes are PCI; links are named on their GPUs."
    };
    // A GPU's own memory can make dozens of NUMA nodes that hold nothing else.
    let is_bare = |one: &&Domain| one.cpus.is_empty() && one.members.is_empty() && one.ranks.is_empty();
    let (memory, mut domains): (Vec<&Domain>, Vec<_>) = outline.domains.iter().partition(is_bare);
    domains.sort_by_key(|one| (one.socket.is_none(), one.socket));
    let mut page = Frame::new(Look::Page, title).plain([legend]);
    let (mut sockets, mut loose) = (Vec::new(), Vec::new());
    for alike in domains.chunk_by(|a, b| a.socket == b.socket) {
        // Boxes with little in them would leave gaps between the full ones.
        let (busy, quiet): (Vec<_>, Vec<_>) = alike.iter().partition(|one| !one.members.is_empty());
        let groups = [busy, quiet].map(|group| group.into_iter().map(|&one| domain(one)).collect());
        match alike[0].socket {
            Some(socket) => {
                sockets
                    .push(groups.into_iter().fold(Frame::new(Look::Socket, format!("socket {socket}")), Frame::group));
            }
            None => loose.extend(groups),
        }
    }
    page = loose.into_iter().fold(page.group(sockets), Frame::group);
    page.group(memory_only(memory))
}

/// One box for each NUMA node whose memory some rank gets, and one for all the others.
fn memory_only(domains: Vec<&Domain>) -> Vec<Frame> {
    let (used, rest): (Vec<&Domain>, Vec<_>) = domains.into_iter().partition(|one| !one.memory_of.is_empty());
    let frame = |numbers: String| Frame::new(Look::Numa, format!("NUMA {numbers}")).plain(["no CPUs"]);
    let used = used
        .into_iter()
        .map(|one| frame(join(one.numa, "")).bold(users(&one.memory_of).map(|users| format!("memory of {users}"))));
    let numbers = spans(rest.iter().filter_map(|one| Some(one.numa? as usize)));
    used.chain(rest.first().map(|one| marked_if_idle(frame(numbers), one))).collect()
}

fn marked_if_idle(frame: Frame, domain: &Domain) -> Frame {
    if domain.is_idle { Frame { look: Look::Unused, ..frame.bold(["idle"]) } } else { frame }
}

fn domain(domain @ Domain { numa, cpus, idle_cores, ranks, members, .. }: &Domain) -> Frame {
    let title = numa.map_or("NUMA node not known".into(), |numa| format!("NUMA {numa}"));
    let idle = Frame::new(Look::Unused, format!("{} idle", count_of(idle_cores.len(), "core")))
        .plain([format!("CPUs {}", CpuSet::union(idle_cores))]);
    let idle = (!idle_cores.is_empty() && !domain.is_idle).then_some(idle);
    marked_if_idle(Frame::new(Look::Numa, title).plain((!cpus.is_empty()).then(|| format!("CPUs {cpus}"))), domain)
        .group(ranks.iter().map(rank).chain(idle).collect())
        .group(branches(members.iter().collect(), 0))
}

fn rank(PlacedRank { number, cpus, memory, devices, is_far }: &PlacedRank) -> Frame {
    let gpus = if devices.is_empty() { "no GPU".into() } else { format!("GPU {}", devices.join(",")) };
    Frame::new(if *is_far { Look::Trouble } else { Look::Rank }, format!("rank {number} -> {gpus}"))
        .plain((!cpus.is_empty()).then(|| format!("CPUs {cpus}")))
        .plain((!memory.is_empty()).then(|| format!("memory {}", join(memory, ","))))
        .bold(is_far.then_some("FAR from its GPU"))
}

/// The frames for members whose first `depth` hops are the same. A bridge is drawn only where ways part at it.
fn branches(mut members: Vec<&Member>, depth: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    while let Some(&first) = members.first() {
        let Some(hop) = first.hops.get(depth) else {
            frames.push(member(members.remove(0)));
            continue;
        };
        let behind: Vec<&Member>;
        (behind, members) = members.into_iter().partition(|other| other.hops.get(depth) == Some(hop));
        let is_common = |at: &usize| behind.iter().all(|other| other.hops.get(*at) == Some(&first.hops[*at]));
        let common = depth + (depth..first.hops.len()).take_while(is_common).count();
        let title = match &first.hops[common - 1] {
            root if root.starts_with("pci") => format!("host bridge {root}"),
            address if address.contains(':') => format!("PCI switch {address}"),
            _ => "PCI switch, by the topology file".into(),
        };
        // The functions of one card need no switch to share a slot.
        let is_one_card = behind.iter().all(|other| slot_address(other) == slot_address(first));
        let inside = branches(behind, common);
        if is_one_card {
            frames.extend(inside);
        } else {
            frames.push(Frame::new(Look::Bridge, title).group(inside));
        }
    }
    frames
}

/// The PCI address without its function.
fn slot_address(member: &Member) -> Option<&str> {
    Some(member.pci.as_ref()?.rsplit_once('.')?.0)
}

fn member(Member { pci, name, kind, .. }: &Member) -> Frame {
    match kind {
        Kind::Gpu { index, slots } => {
            let title = index.map_or("GPU".into(), |index| format!("GPU {index}"));
            let card = Frame::new(Look::Gpu, title).plain(name).plain(pci);
            let part = |one: &Slot| slot(Frame::new(Look::Part, one.label.as_deref().unwrap_or("part")), one);
            match &slots[..] {
                [whole] => slot(card.plain(&whole.label), whole),
                _ if slots.iter().any(|one| one.ordinal.is_ok()) => card.group(slots.iter().map(part).collect()),
                _ => Frame { look: Look::Unused, ..card.group(slots.iter().map(part).collect()) },
            }
        }
        Kind::Nic { why_unfit, ranks } => {
            let look = if why_unfit.is_some() { Look::Unused } else { Look::Nic };
            let title = format!("NIC {}", name.as_deref().unwrap_or_default());
            Frame::new(look, title).plain(pci).bold(*why_unfit).bold(users(ranks))
        }
    }
}

/// Adds to a device's frame whether it can be used, and by whom.
fn slot(frame: Frame, Slot { ordinal, ranks, far_ranks, links, .. }: &Slot) -> Frame {
    let ordinal = match ordinal {
        Ok(ordinal) => ordinal,
        Err(why) => return Frame { look: Look::Unused, ..frame.bold([*why]) },
    };
    let is_shared = ranks.len() > 1;
    let far =
        users(far_ranks).map(|far| if is_shared { format!("FAR from {far}") } else { "FAR from its rank".into() });
    let look = if is_shared || far.is_some() { Look::Trouble } else { frame.look };
    Frame { look, ..frame }
        .plain([format!("ordinal {ordinal}")])
        .plain(links.iter().map(|(link, peers)| format!("{link} to {}", spans(peers.iter().copied()))))
        .bold(users(ranks))
        .bold(is_shared.then_some("SHARED"))
        .bold(far)
}

fn users(ranks: &[usize]) -> Option<String> {
    match ranks {
        [] => None,
        [rank] => Some(format!("rank {rank}")),
        _ => Some(format!("ranks {}", spans(ranks.iter().copied()))),
    }
}

/// Ascending numbers, as in `0-3,8`.
fn spans(numbers: impl Iterator<Item = usize>) -> String {
    let numbers: Vec<usize> = numbers.collect();
    let span = |run: &[usize]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => join(run, ","),
    };
    join(numbers.chunk_by(|a, b| a + 1 == *b).map(span), ",")
}
