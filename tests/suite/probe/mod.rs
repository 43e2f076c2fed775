//! Tests of the probe, which asks the GPU runtime itself where the kernel's files are not enough. Stand-in libraries
//! from tests/c replace the vendors' runtimes. The scripts in tests/system use the real runtimes.

mod answers;
mod child_process;
mod explain;
mod started_runtime;

use serde_json::Value;

use crate::support::{Finish, Node, standin_cuda};

const SWAPPED: &str = "STANDIN_GPUS=a1@0000:11:00.0 a0@0000:10:00.0";

fn probed(node: &Node, arguments: &str, env: &str) -> Value {
    node.visdev(&format!("list --json {arguments}"), &format!("{}|{env}", standin_cuda(false))).finish().json()
}

fn verdict(list: &Value) -> String {
    ["source", "certainty", "startup"].map(|field| list[field].as_str().unwrap()).join(" ")
}
