//! Tests of the probe, which asks the GPU runtime itself where the kernel's files are not enough. Stand-in libraries
//! from tests/c replace the vendors' runtimes. The scripts in tests/system use the real runtimes.

mod answers;
mod child_process;
mod explain;
mod started_runtime;

use serde_json::Value;

use crate::support::{Finish, Node, standin_cuda};

/// Makes the stand-in for CUDA report card 1 before card 0.
const SWAPPED: &str = "STANDIN_GPUS=a1@0000:11:00.0 a0@0000:10:00.0";

/// Returns the output of `visdev list --json ARGUMENTS`, with the stand-in for CUDA available to the probe.
fn probed_list(node: &Node, arguments: &str, env: &str) -> Value {
    node.visdev(&format!("list --json {arguments}"), &format!("{}|{env}", standin_cuda(false))).finish().json()
}

/// Returns the list's source, certainty and startup, such as `runtime exact ok`.
fn list_summary(list: &Value) -> String {
    ["source", "certainty", "startup"].map(|field| list[field].as_str().unwrap()).join(" ")
}
