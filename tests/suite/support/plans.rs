//! Helpers that make plans, with the tool and with the library.

use serde_json::Value;
use visdev::{List, Pick, PickOptions, Result};

use super::{Finish, Node};

/// Returns the array `ranks` of `visdev plan --json FLAGS`.
pub fn planned_ranks(node: &Node, flags: &str, env: &str) -> Value {
    node.visdev(&format!("plan --json {flags}"), env).finish().json()["ranks"].take()
}

/// Returns each rank's devices in `visdev plan FLAGS`, as `index` or `index.part`. For example, `0,1 2,3` means two
/// ranks with two devices each.
pub fn planned_devices(node: &Node, flags: &str, env: &str) -> String {
    let name = |device: &Value| format!("{}.{}", device["index"], device["part"]).replace(".null", "");
    let of_rank = |rank: &Value| rank["devices"].as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(",");
    planned_ranks(node, flags, env).as_array().unwrap().iter().map(of_rank).collect::<Vec<_>>().join(" ")
}

/// Returns the pick of each rank after all ranks have exchanged their offers. Local rank N has `lists[N]` and
/// `options(N)`.
pub fn picks_after_exchange(lists: &[List], options: impl Fn(usize) -> PickOptions) -> Vec<Result<Pick>> {
    let options = |rank: usize| options(rank).local_rank(rank as u32);
    let offers: Vec<String> =
        lists.iter().enumerate().map(|(rank, list)| list.offer(&options(rank)).unwrap_or_default()).collect();
    lists.iter().enumerate().map(|(rank, list)| list.pick(&options(rank).offers(&offers))).collect()
}
