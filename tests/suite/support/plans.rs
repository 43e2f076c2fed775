//! Helpers that make plans, with the tool and with the library.

use serde_json::Value;
use visdev::{List, Pick, PickOptions, Result};

use super::{Finish, Node};

pub fn ranks(node: &Node, flags: &str, env: &str) -> Value {
    node.visdev(&format!("plan --json {flags}"), env).finish().json()["ranks"].take()
}

/// Each rank's devices as `index[.part]`, separated by commas, and the ranks by blanks.
pub fn devices(node: &Node, flags: &str, env: &str) -> String {
    let name = |device: &Value| format!("{}.{}", device["index"], device["part"]).replace(".null", "");
    let of_rank = |rank: &Value| rank["devices"].as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(",");
    ranks(node, flags, env).as_array().unwrap().iter().map(of_rank).collect::<Vec<_>>().join(" ")
}

/// The picks of ranks that have exchanged their offers.
pub fn together(lists: &[List], options: impl Fn(usize) -> PickOptions) -> Vec<Result<Pick>> {
    let options = |rank: usize| options(rank).local_rank(rank as u32);
    let offers: Vec<String> =
        lists.iter().enumerate().map(|(rank, list)| list.offer(&options(rank)).unwrap_or_default()).collect();
    lists.iter().enumerate().map(|(rank, list)| list.pick(&options(rank).offers(&offers))).collect()
}
