//! Judges a job's picks.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::job::{Job, LoggedPick, TextId, Texts};
use super::layout::{is_even, layout};
use super::missing;
use super::verdict::{FarRank, Group, Layout, Remarks, SameUuid, Verdict};
use crate::model::colliding;
use crate::output::json;

/// What a job may do, and what it may not, beyond the default.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Ranks may share devices, if they do so evenly.
    pub may_share: bool,
    /// A rank must have a CPU near its device.
    pub is_strict: bool,
}

/// Whether the job passes, and why.
pub fn judge(mut job: Job, Rules { may_share, is_strict }: Rules) -> Verdict {
    let (missing_in_job, first_missing) = missing::in_jobs(&mut job.ranks, &job.sizes);
    let size = job.sizes.values().try_fold(0u32, |sum, &size| Some(sum.saturating_add(size?))).filter(|&size| size > 0);
    // A local size can be that of a machine on which each rank has a sandbox, and so a boot id, of its own.
    let is_complete = missing_in_job == 0 && size.is_some_and(|size| size as usize == job.ranks.len());
    let (nodes, texts) = (nodes(&mut job.ranks, &job.texts), &job.texts);
    let groups = groups(&nodes, texts, is_complete);
    let (same_uuid, are_uuids_even) = same_uuid(&nodes, texts);

    let missing = missing_in_job.max(groups.iter().map(|group| group.hosts.len() * group.layout.missing).sum());
    let far = nodes.iter().copied().flatten().filter(|rank| rank.is_far).count();
    let is_placed_well = if may_share {
        are_uuids_even && groups.iter().all(|group| group.layout.is_even)
    } else {
        same_uuid.is_empty() && groups.iter().all(|group| group.layout.shared.is_empty())
    };
    let (damaged_files, first_damaged) = job.first_damaged.into_iter().unzip();
    let remarks = Remarks {
        may_share,
        are_uuids_even,
        is_strict,
        lacks_ranks: missing_in_job > 0,
        damaged_files,
        containers: containers(&nodes, texts),
        far_ranks: far_ranks(&nodes, texts),
    };
    Verdict {
        format: json::FORMAT,
        ok: !nodes.is_empty() && is_placed_well && missing == 0 && job.damaged == 0 && !(is_strict && far > 0),
        picks: nodes.iter().map(|node| node.len()).sum(),
        size,
        jobs: job.sizes.keys().flatten().map(|&name| texts[name].to_owned()).collect(),
        missing,
        first_missing,
        damaged: job.damaged,
        first_damaged,
        far,
        groups,
        same_uuid,
        remarks,
    }
}

/// Puts `n9` before `n10`.
fn host_order(host: &str) -> (usize, &str) {
    (host.len(), host)
}

/// The ranks of each node, by host name and local rank. A pick with no boot id is on the node that has its host name.
fn nodes<'a>(ranks: &'a mut [LoggedPick], texts: &Texts) -> Vec<&'a [LoggedPick]> {
    let boots: HashMap<TextId, TextId> = ranks.iter().filter_map(|rank| Some((rank.host, rank.boot?))).collect();
    for rank in ranks.iter_mut().filter(|rank| rank.boot.is_none()) {
        rank.boot = boots.get(&rank.host).copied();
    }
    let node = |rank: &LoggedPick| rank.boot.ok_or(rank.host);
    ranks.sort_unstable_by_key(node);
    let mut nodes = Vec::new();
    for ranks in ranks.chunk_by_mut(|a, b| node(a) == node(b)) {
        ranks.sort_unstable_by_key(|rank| (host_order(&texts[rank.host]), rank.local_rank));
        nodes.push(&*ranks);
    }
    nodes.sort_unstable_by_key(|node| (host_order(&texts[node[0].host]), node[0].boot.map(|boot| &texts[boot])));
    nodes
}

fn groups(nodes: &[&[LoggedPick]], texts: &Texts, is_complete: bool) -> Vec<Group> {
    let mut hosts_by_layout: HashMap<Layout, Vec<String>> = HashMap::new();
    for node in nodes {
        let missing = if is_complete { 0 } else { missing::on_node(node) };
        hosts_by_layout.entry(layout(node, texts, missing)).or_default().push(texts[node[0].host].to_owned());
    }
    let mut groups: Vec<Group> = hosts_by_layout.into_iter().map(|(layout, hosts)| Group { hosts, layout }).collect();
    fn order(group: &Group) -> impl Ord {
        (Reverse(group.hosts.len()), host_order(&group.hosts[0]), &group.layout)
    }
    groups.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
    groups
}

/// The GPUs that are shared although the nodes or the addresses differ, and whether that sharing is even.
fn same_uuid(nodes: &[&[LoggedPick]], texts: &Texts) -> (Vec<SameUuid>, bool) {
    let mut uses = Vec::new();
    for (node, ranks) in nodes.iter().enumerate() {
        uses.extend(ranks.iter().filter(|rank| rank.uuid.is_some()).map(|rank| (node, rank)));
    }
    // The parts of a card can have its UUID. What follows the address in their keys tells them apart.
    let card_and_part = |rank: &LoggedPick| {
        let key = rank.key.map_or("", |key| &texts[key]);
        key.split_at(key.find('/').unwrap_or(key.len()))
    };
    uses.sort_unstable_by_key(|(_, rank)| rank.uuid.map(|uuid| uuid.bytes));
    let (mut found, mut loads) = (Vec::new(), Vec::new());
    for of_one_card in uses.chunk_by_mut(|(_, a), (_, b)| a.uuid == b.uuid) {
        of_one_card.sort_unstable_by_key(|&(node, rank)| (card_and_part(rank).1, node, &texts[rank.host]));
        for users in colliding(of_one_card, |(_, rank)| card_and_part(rank).1) {
            let place = |&(node, rank): &(usize, &LoggedPick)| (node, card_and_part(rank).0);
            if let Some(uuid) = users[0].1.uuid.filter(|_| users.iter().any(|user| place(user) != place(&users[0]))) {
                let hosts = users.iter().map(|(_, rank)| texts[rank.host].to_owned()).collect();
                found.push(SameUuid { uuid: uuid.to_string(), hosts });
            }
            loads.push(users.len());
        }
    }
    let is_even = found.is_empty() || is_even(loads.into_iter());
    (found, is_even)
}

fn containers(nodes: &[&[LoggedPick]], texts: &Texts) -> Vec<String> {
    let node = nodes.iter().find(|node| node.iter().any(|rank| rank.host != node[0].host));
    let hosts: BTreeSet<_> = node.into_iter().copied().flatten().map(|rank| host_order(&texts[rank.host])).collect();
    hosts.into_iter().map(|(_, host)| host.to_owned()).collect()
}

fn far_ranks(nodes: &[&[LoggedPick]], texts: &Texts) -> Vec<FarRank> {
    let node = nodes.iter().find(|node| node.iter().any(|rank| rank.is_far));
    let describe = |rank: &LoggedPick| FarRank {
        host: texts[rank.host].to_owned(),
        local_rank: rank.local_rank,
        cpus: rank.cpus.map(|lists| lists.map(|list| texts[list].to_owned())),
    };
    node.into_iter().copied().flatten().filter(|rank| rank.is_far).map(describe).collect()
}
