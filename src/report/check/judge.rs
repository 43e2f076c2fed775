//! Judges a job's picks. Nodes that are alike are folded into one group.

use std::collections::HashMap;

use serde::Serialize;

use super::input::{Job, JobPick};
use crate::place::keys_collide;
use crate::report::json;
use crate::text::{dotted, readable};

/// Of the missing ranks and damaged lines, only the first are named.
const MOST_NAMED: usize = 16;

/// Its `Display` is the text of `visdev check`.
#[derive(Serialize)]
pub struct Verdict {
    format: u32,
    /// Whether every rank has a device of its own.
    pub ok: bool,
    pub(super) picks: usize,
    pub(super) size: Option<u32>,
    pub(super) missing: usize,
    pub(super) first_missing: Vec<u32>,
    pub(super) damaged: usize,
    pub(super) first_damaged: Vec<u64>,
    /// The commonest first.
    pub(super) groups: Vec<Group>,
}

#[derive(Serialize)]
pub(super) struct Group {
    pub(super) hosts: Vec<String>,
    #[serde(flatten)]
    pub(super) layout: Layout,
}

/// What one node's ranks picked, without what differs between like nodes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Layout {
    pub(super) ranks: usize,
    pub(super) node_devices: u32,
    pub(super) idle: u32,
    pub(super) names: Vec<String>,
    /// Each as `index[.part]`, or as its key if it has no index.
    pub(super) devices: Vec<String>,
    pub(super) shared: Vec<Shared>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Shared {
    pub(super) device: String,
    pub(super) key: String,
    pub(super) local_ranks: Vec<u32>,
}

pub(super) fn judge(mut job: Job) -> Verdict {
    let (missing, first_missing) = missing_ranks(&job);
    let mut picks = std::mem::take(&mut job.picks);
    picks.sort_unstable_by_key(|pick| pick.host);
    let words: Vec<String> = job.words.texts.iter().map(|word| readable(word.as_bytes())).collect();

    let mut hosts_by_layout: HashMap<Layout, Vec<String>> = HashMap::new();
    for node in picks.chunk_by_mut(|a, b| a.host == b.host) {
        let host = readable(job.hosts.texts[node[0].host as usize].as_bytes());
        hosts_by_layout.entry(layout(node, &words)).or_default().push(host);
    }
    let mut groups: Vec<Group> = hosts_by_layout.into_iter().map(|(layout, hosts)| Group { hosts, layout }).collect();
    for group in &mut groups {
        group.hosts.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    }
    groups.sort_unstable_by(|a, b| (b.hosts.len(), &a.hosts[0]).cmp(&(a.hosts.len(), &b.hosts[0])));

    let ok = !picks.is_empty()
        && missing == 0
        && job.damaged.is_empty()
        && groups.iter().all(|group| group.layout.shared.is_empty());
    let first_damaged = job.damaged.iter().copied().take(MOST_NAMED).collect();
    Verdict {
        format: json::FORMAT,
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

fn layout(node: &mut [JobPick], words: &[String]) -> Layout {
    let key = |pick: &JobPick| words[pick.key as usize].as_str();
    let label = |pick: &JobPick| match pick.index {
        Some(index) => dotted(index, pick.part),
        None => key(pick).to_owned(),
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
