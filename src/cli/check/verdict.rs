//! What `check` has found. The fields that are not skipped are its JSON.

use serde::Serialize;

/// Of missing ranks, damaged lines and the like, only the first are named.
pub(super) const MOST_NAMED: usize = 16;

/// Its `Display` is the text of `visdev check`.
#[derive(Serialize)]
pub struct Verdict {
    pub(super) format: u32,
    /// Whether the job passes.
    pub ok: bool,
    pub(super) picks: usize,
    pub(super) size: Option<u32>,
    /// The scheduler's names for the jobs and steps that the picks are of.
    pub(super) jobs: Vec<String>,
    pub(super) missing: usize,
    pub(super) first_missing: Vec<u32>,
    pub(super) damaged: usize,
    pub(super) first_damaged: Vec<u64>,
    pub(super) far: usize,
    /// The commonest first.
    pub(super) groups: Vec<Group>,
    pub(super) same_uuid: Vec<SameUuid>,
    #[serde(skip)]
    pub(super) remarks: Remarks,
}

/// Nodes that are alike. Each goes by the first of its host names.
#[derive(Serialize)]
pub(super) struct Group {
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub layout: Layout,
}

/// What one node's ranks picked, without what differs between like nodes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Layout {
    pub ranks: usize,
    pub node_devices: u32,
    pub idle: u32,
    pub names: Vec<String>,
    /// Each as `index[.part]`, and after those the keys of the ones with no known index.
    pub devices: Vec<String>,
    pub shared: Vec<Shared>,
    /// How many of `devices` are indices.
    #[serde(skip)]
    pub indices: usize,
    /// No device in use has two ranks more than another.
    #[serde(skip)]
    pub is_even: bool,
    /// The ranks that the local size calls for, and that have no pick.
    #[serde(skip)]
    pub missing: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Shared {
    pub device: String,
    pub key: String,
    pub local_ranks: Vec<u32>,
}

/// A GPU that ranks reach on what seem to be different nodes, or at different addresses.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct SameUuid {
    pub uuid: String,
    /// One for each rank.
    pub hosts: Vec<String>,
}

/// What only the text tells.
pub(super) struct Remarks {
    pub may_share: bool,
    /// Whether the sharing that `same_uuid` lists is even.
    pub are_uuids_even: bool,
    pub is_strict: bool,
    /// Whether the job's size, or its ranks' numbers, show that some are missing.
    pub lacks_ranks: bool,
    /// The file of each of `first_damaged`.
    pub damaged_files: Vec<Option<String>>,
    /// The host names of the first node that has several.
    pub containers: Vec<String>,
    /// The far ranks of the first node that has some.
    pub far_ranks: Vec<FarRank>,
}

pub(super) struct FarRank {
    pub host: String,
    pub local_rank: u32,
    /// Its own, and those near its device.
    pub cpus: Option<[String; 2]>,
}
