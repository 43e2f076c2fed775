//! Judges a job's picks. Nodes that are alike are folded into one group.

use std::collections::HashMap;

use serde::Serialize;
use visdev::keys_collide;

use super::input::{Job, Pick};
use crate::words::printable;

/// Of the missing ranks and damaged lines, only the first are named.
const MOST_NAMED: usize = 16;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    pub ok: bool,
    pub picks: usize,
    pub size: Option<u32>,
    pub missing: usize,
    pub first_missing: Vec<u32>,
    pub damaged: usize,
    pub first_damaged: Vec<u64>,
    /// The commonest first.
    pub groups: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub layout: Layout,
}

/// What one node's ranks picked, without what differs between like nodes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Layout {
    pub ranks: usize,
    pub node_devices: u32,
    pub idle: u32,
    pub names: Vec<String>,
    /// Each as `index[.part]`, or as its key if it has no index.
    pub devices: Vec<String>,
    pub shared: Vec<Shared>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Shared {
    pub device: String,
    pub key: String,
    pub local_ranks: Vec<u32>,
}

pub fn judge(mut job: Job) -> Report {
    let (missing, first_missing) = missing_ranks(&job);
    let mut picks = std::mem::take(&mut job.picks);
    picks.sort_unstable_by_key(|pick| pick.host);
    let words: Vec<String> = job.words.texts.iter().map(|word| printable(word)).collect();

    let mut hosts_by_layout: HashMap<Layout, Vec<String>> = HashMap::new();
    for node in picks.chunk_by_mut(|a, b| a.host == b.host) {
        let host = printable(&job.hosts.texts[node[0].host as usize]);
        hosts_by_layout.entry(layout(node, &words)).or_default().push(host);
    }
    let mut groups: Vec<Group> = hosts_by_layout.into_iter().map(|(layout, hosts)| Group { hosts, layout }).collect();
    groups.iter_mut().for_each(|group| group.hosts.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b))));
    groups.sort_unstable_by(|a, b| (b.hosts.len(), &a.hosts[0]).cmp(&(a.hosts.len(), &b.hosts[0])));

    let ok = !picks.is_empty()
        && missing == 0
        && job.damaged.is_empty()
        && groups.iter().all(|group| group.layout.shared.is_empty());
    let first_damaged = job.damaged.iter().copied().take(MOST_NAMED).collect();
    Report {
        format: 1,
        ok,
        picks: picks.len(),
        size: job.size,
        missing,
        first_missing,
        damaged: job.damaged.len(),
        first_damaged,
        groups,
    }
}

/// A pick that does not say its rank stands for some rank, though not a known one.
fn missing_ranks(job: &Job) -> (usize, Vec<u32>) {
    let size = job.size.unwrap_or(0);
    let mut ranks: Vec<u32> = job.picks.iter().filter_map(|pick| pick.rank).collect();
    let unnumbered = job.picks.len() - ranks.len();
    ranks.retain(|&rank| rank < size);
    ranks.sort_unstable();
    ranks.dedup();
    let missing = (size as usize).saturating_sub(ranks.len() + unnumbered);
    let named = if unnumbered == 0 { missing.min(MOST_NAMED) } else { 0 };
    (missing, (0..size).filter(|rank| ranks.binary_search(rank).is_err()).take(named).collect())
}

fn layout(node: &mut [Pick], words: &[String]) -> Layout {
    let key = |pick: &Pick| words[pick.key as usize].as_str();
    let label = |pick: &Pick| match (pick.index, pick.part) {
        (Some(index), Some(part)) => format!("{index}.{part}"),
        (Some(index), None) => index.to_string(),
        (None, _) => key(pick).to_owned(),
    };
    // A card sorts just before its parts, so all that collide with a pick follow it.
    node.sort_unstable_by_key(|pick| (key(pick), pick.local_rank));
    let (mut used, mut shared) = (Vec::new(), Vec::new());
    let mut rest = &*node;
    while let [first, ..] = rest {
        let (users, after) = rest.split_at(rest.iter().take_while(|pick| keys_collide(key(first), key(pick))).count());
        if users.len() > 1 {
            shared.push(Shared {
                device: label(first),
                key: key(first).to_owned(),
                local_ranks: users.iter().map(|pick| pick.local_rank).collect(),
            });
        }
        used.push(first);
        rest = after;
    }
    used.sort_by_key(|pick| (pick.index, pick.part));
    let mut names: Vec<&String> =
        used.iter().map(|pick| &words[pick.name as usize]).filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    names.dedup();
    let node_devices = node.iter().map(|pick| pick.node_devices).max().unwrap_or(0);
    Layout {
        ranks: node.len(),
        node_devices,
        idle: node_devices.saturating_sub(used.len() as u32),
        names: names.into_iter().cloned().collect(),
        devices: used.into_iter().map(label).collect(),
        shared,
    }
}
