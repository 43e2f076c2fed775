//! Checks the picks of a job. The job fails if ranks share a GPU, or if some ranks' picks are missing or damaged.
//!
//! Two ranks share a GPU if they are on the same node and their devices' keys collide. Keys collide if they are equal,
//! or if one is a card and the other is a part of that card.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::picks::{LoggedPick, PickLog, Picks, StringId, StringTable};
use super::verdict::{FarRank, MAX_NAMED, NodeGroup, NodeLayout, SameUuid, SharedDevice, TextDetails, Verdict};
use crate::model::group_colliding_keys;
use crate::output::json;
use crate::text::with_part;

/// The options of the check.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// `--share`: ranks may share devices, if they share them evenly.
    pub may_share: bool,
    /// `--strict`: a rank with no CPU near its device fails the check, and is not just a warning.
    pub is_strict: bool,
}

/// Checks all the picks together, as if all their jobs had run at the same time.
pub fn evaluate(log: PickLog, rules: Rules) -> Verdict {
    evaluate_picks(log.picks, &log.strings, rules)
}

/// Checks each job or step by itself, for `--each-job`. There is always at least one verdict.
pub fn evaluate_each_job(log: PickLog, rules: Rules) -> Vec<Verdict> {
    log.picks.split_by_job().into_iter().map(|picks| evaluate_picks(picks, &log.strings, rules)).collect()
}

/// Decides whether the picks pass, and collects the reasons.
fn evaluate_picks(mut job: Picks, strings: &StringTable, Rules { may_share, is_strict }: Rules) -> Verdict {
    let (missing_in_job, first_missing) = missing_from_jobs(&mut job.ranks, &job.sizes);
    let size = job.sizes.values().try_fold(0u32, |sum, &size| Some(sum.saturating_add(size?))).filter(|&size| size > 0);
    // If every rank of the job has a pick, no node can lack one. Local sizes could say otherwise, since ranks that each
    // run in a sandbox have different boot ids and so look like different nodes.
    let is_complete = missing_in_job == 0 && size.is_some_and(|size| size as usize == job.ranks.len());
    let nodes = split_by_node(&mut job.ranks, strings);
    let groups = group_nodes(&nodes, strings, is_complete);
    let (same_uuid, are_uuids_even) = find_shared_uuids(&nodes, strings);

    let missing = missing_in_job.max(groups.iter().map(|group| group.hosts.len() * group.layout.missing).sum());
    let far = nodes.iter().copied().flatten().filter(|rank| rank.is_far).count();
    let is_placed_well = if may_share {
        are_uuids_even && groups.iter().all(|group| group.layout.is_even)
    } else {
        same_uuid.is_empty() && groups.iter().all(|group| group.layout.shared.is_empty())
    };
    let (damaged_files, first_damaged) = job.first_damaged.into_iter().unzip();
    let details = TextDetails {
        may_share,
        are_uuids_even,
        is_strict,
        lacks_ranks: missing_in_job > 0,
        damaged_files,
        containers: container_host_names(&nodes, strings),
        far_ranks: far_ranks(&nodes, strings),
    };
    Verdict {
        format: json::FORMAT_VERSION,
        ok: !nodes.is_empty() && is_placed_well && missing == 0 && job.damaged == 0 && !(is_strict && far > 0),
        picks: nodes.iter().map(|node| node.len()).sum(),
        size,
        jobs: job.sizes.keys().flatten().map(|&name| strings[name].to_owned()).collect(),
        missing,
        first_missing,
        damaged: job.damaged,
        first_damaged,
        far,
        groups,
        same_uuid,
        details,
    }
}

/// Returns a sort key that puts the host `n9` before `n10`.
fn host_order(host: &str) -> (usize, &str) {
    (host.len(), host)
}

/// Sorts the picks and returns one slice for each node, in the order of the host names.
///
/// Picks with the same boot id are on one node, even if containers give them different host names. A pick with no boot
/// id belongs to the node that has the pick's host name.
fn split_by_node<'a>(ranks: &'a mut [LoggedPick], strings: &StringTable) -> Vec<&'a [LoggedPick]> {
    let boots: HashMap<StringId, StringId> = ranks.iter().filter_map(|rank| Some((rank.host, rank.boot?))).collect();
    for rank in ranks.iter_mut().filter(|rank| rank.boot.is_none()) {
        rank.boot = boots.get(&rank.host).copied();
    }
    let node = |rank: &LoggedPick| rank.boot.ok_or(rank.host);
    ranks.sort_unstable_by_key(node);
    let mut nodes = Vec::new();
    for ranks in ranks.chunk_by_mut(|a, b| node(a) == node(b)) {
        ranks.sort_unstable_by_key(|rank| (host_order(&strings[rank.host]), rank.local_rank));
        nodes.push(&*ranks);
    }
    nodes.sort_unstable_by_key(|node| (host_order(&strings[node[0].host]), node[0].boot.map(|boot| &strings[boot])));
    nodes
}

/// Groups the nodes that have the same layout, so that a thousand identical nodes take one line. The largest group is
/// first.
fn group_nodes(nodes: &[&[LoggedPick]], strings: &StringTable, is_complete: bool) -> Vec<NodeGroup> {
    let mut hosts_by_layout: HashMap<NodeLayout, Vec<String>> = HashMap::new();
    for node in nodes {
        let missing = if is_complete { 0 } else { missing_from_node(node) };
        hosts_by_layout.entry(node_layout(node, strings, missing)).or_default().push(strings[node[0].host].to_owned());
    }
    let mut groups: Vec<NodeGroup> =
        hosts_by_layout.into_iter().map(|(layout, hosts)| NodeGroup { hosts, layout }).collect();
    fn order(group: &NodeGroup) -> impl Ord {
        (Reverse(group.hosts.len()), host_order(&group.hosts[0]), &group.layout)
    }
    groups.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
    groups
}

/// Finds GPUs that ranks share although their nodes or PCI addresses seem to differ, as in virtual machines on one
/// host. The second result is whether that sharing is even.
fn find_shared_uuids(nodes: &[&[LoggedPick]], strings: &StringTable) -> (Vec<SameUuid>, bool) {
    let mut uses = Vec::new();
    for (node, ranks) in nodes.iter().enumerate() {
        uses.extend(ranks.iter().filter(|rank| rank.uuid.is_some()).map(|rank| (node, rank)));
    }
    // All the parts of a card can have the card's UUID. The rest of the key, after the PCI address, tells them apart.
    let card_and_part = |rank: &LoggedPick| {
        let key = rank.key.map_or("", |key| &strings[key]);
        key.split_at(key.find('/').unwrap_or(key.len()))
    };
    uses.sort_unstable_by_key(|(_, rank)| rank.uuid.map(|uuid| uuid.bytes));
    let (mut found, mut loads) = (Vec::new(), Vec::new());
    for of_one_card in uses.chunk_by_mut(|(_, a), (_, b)| a.uuid == b.uuid) {
        of_one_card.sort_unstable_by_key(|&(node, rank)| (card_and_part(rank).1, node, &strings[rank.host]));
        for users in group_colliding_keys(of_one_card, |(_, rank)| card_and_part(rank).1) {
            let place = |&(node, rank): &(usize, &LoggedPick)| (node, card_and_part(rank).0);
            if let Some(uuid) = users[0].1.uuid.filter(|_| users.iter().any(|user| place(user) != place(&users[0]))) {
                let hosts = users.iter().map(|(_, rank)| strings[rank.host].to_owned()).collect();
                let jobs = users.iter().map(|(_, rank)| rank.job.map(|job| strings[job].to_owned())).collect();
                found.push(SameUuid { uuid: uuid.to_string(), hosts, jobs });
            }
            loads.push(users.len());
        }
    }
    let is_even = found.is_empty() || is_even(loads.into_iter());
    (found, is_even)
}

/// Returns the host names of the first node that has several, as a node with containers does.
fn container_host_names(nodes: &[&[LoggedPick]], strings: &StringTable) -> Vec<String> {
    let node = nodes.iter().find(|node| node.iter().any(|rank| rank.host != node[0].host));
    let hosts: BTreeSet<_> = node.into_iter().copied().flatten().map(|rank| host_order(&strings[rank.host])).collect();
    hosts.into_iter().map(|(_, host)| host.to_owned()).collect()
}

/// Describes the ranks that are far from their devices, on the first node that has any.
fn far_ranks(nodes: &[&[LoggedPick]], strings: &StringTable) -> Vec<FarRank> {
    let node = nodes.iter().find(|node| node.iter().any(|rank| rank.is_far));
    let describe = |rank: &LoggedPick| FarRank {
        host: strings[rank.host].to_owned(),
        local_rank: rank.local_rank,
        cpus: rank.cpus.map(|lists| lists.map(|list| strings[list].to_owned())),
    };
    node.into_iter().copied().flatten().filter(|rank| rank.is_far).map(describe).collect()
}

/// One rank's use of one device.
struct DeviceUse<'a> {
    key: &'a str,
    local_rank: u32,
    job: Option<&'a str>,
    /// The device's index and part, which are known only for a rank's first device.
    number: Option<(u32, Option<u32>)>,
}

impl DeviceUse<'_> {
    fn label(&self) -> String {
        self.number.map_or_else(|| self.key.to_owned(), |(index, part)| with_part(index, part))
    }
}

/// Summarises which devices the ranks of one node use. `missing` is the number of the node's ranks that have no pick.
fn node_layout(node: &[LoggedPick], strings: &StringTable, missing: usize) -> NodeLayout {
    let mut uses = Vec::new();
    for rank in node {
        let local_rank = rank.local_rank;
        let job = rank.job.map(|job| &strings[job]);
        let number = rank.index.map(|index| (index, rank.part));
        uses.extend(rank.key.map(|key| DeviceUse { key: &strings[key], local_rank, job, number }));
        uses.extend(rank.other_keys.iter().map(|&key| DeviceUse { key: &strings[key], local_rank, job, number: None }));
    }
    uses.sort_unstable_by_key(|usage| (usage.key, usage.local_rank, usage.job, usage.number));
    let mut devices = group_colliding_keys(&uses, |usage| usage.key);
    let shared = devices.iter().filter(|users| users.len() > 1).map(|users| SharedDevice {
        device: users[0].label(),
        key: users[0].key.to_owned(),
        local_ranks: users.iter().map(|usage| usage.local_rank).collect(),
        jobs: users.iter().map(|usage| usage.job.map(str::to_owned)).collect(),
    });
    let shared = shared.collect();
    devices.sort_by_key(|users| (users[0].number.is_none(), users[0].number));

    let mut names: Vec<&str> = node.iter().filter_map(|rank| Some(&strings[rank.name?])).collect();
    names.sort_unstable();
    names.dedup();
    let node_devices = node.iter().map(|rank| rank.node_devices).max().unwrap_or(0);
    // A card's key that replaces the keys of its parts does not say how many devices the rank has.
    let is_counted = node.iter().all(|rank| !rank.is_card_for_parts);
    NodeLayout {
        ranks: node.len(),
        node_devices,
        idle: if is_counted { node_devices.saturating_sub(devices.len() as u32) } else { 0 },
        names: names.into_iter().map(str::to_owned).collect(),
        devices: devices.iter().map(|users| users[0].label()).collect(),
        shared,
        indices: devices.iter().filter(|users| users[0].number.is_some()).count(),
        is_even: is_even(devices.iter().map(|users| users.len())),
        missing,
    }
}

/// Returns whether the numbers of ranks on the devices differ by at most one.
fn is_even(loads: impl Iterator<Item = usize> + Clone) -> bool {
    loads.clone().max().unwrap_or(0) <= loads.min().unwrap_or(0) + 1
}

/// Returns how many ranks of all the jobs have no pick, and the numbers of the first few. Each job counts from rank 0.
fn missing_from_jobs(picks: &mut [LoggedPick], sizes: &BTreeMap<Option<StringId>, Option<u32>>) -> (usize, Vec<u32>) {
    picks.sort_unstable_by_key(|pick| pick.job);
    let (mut count, mut first) = (0, Vec::new());
    for of_one_job in picks.chunk_by(|a, b| a.job == b.job) {
        let (missing, named) = missing_from_job(of_one_job, sizes[&of_one_job[0].job]);
        count += missing;
        first.extend(named.into_iter().take(MAX_NAMED - first.len()));
    }
    (count, first)
}

/// Returns how many ranks of one job have no pick, and the numbers of the first few.
///
/// If the job's `size` is not known, the highest rank gives a lower bound. A pick with no rank number reduces the count
/// by one, but then the numbers of the missing ranks are not known.
fn missing_from_job(picks: &[LoggedPick], size: Option<u32>) -> (usize, Vec<u32>) {
    let mut ranks: Vec<u32> = picks.iter().filter_map(|pick| pick.rank).collect();
    let unnumbered = picks.len() - ranks.len();
    ranks.sort_unstable();
    ranks.dedup();
    let size = size.or(ranks.last().copied().map(|last| last.saturating_add(1))).unwrap_or(0);
    let missing = (size as usize).saturating_sub(ranks.partition_point(|&rank| rank < size) + unnumbered);
    let named = if unnumbered == 0 { missing.min(MAX_NAMED) } else { 0 };
    (missing, (0..size).filter(|rank| ranks.binary_search(rank).is_err()).take(named).collect())
}

/// Returns how many ranks of one node have no pick, according to the local sizes.
///
/// Several launchers may run on a node, and each counts its local ranks from 0. For example, with a local size of 2,
/// the local ranks 0, 0 and 1 show that there are two launchers, and therefore that one pick is missing.
fn missing_from_node(picks: &[LoggedPick]) -> usize {
    let mut numbers: Vec<(u32, u32)> =
        picks.iter().filter_map(|pick| Some((pick.local_size?, pick.local_rank))).collect();
    numbers.sort_unstable();
    let lacking = |of_one_size: &[(u32, u32)]| {
        let launchers = of_one_size.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(0);
        (launchers * of_one_size[0].0 as usize).saturating_sub(of_one_size.len())
    };
    numbers.chunk_by(|a, b| a.0 == b.0).map(lacking).sum()
}
