//! Tests of how `visdev run` starts a program, and of the environment and bindings that the program gets. `placement`
//! tests which GPUs are chosen, and `claims` tests several programs on one node.

mod binding;
mod nested_picks;
mod process;
mod site_wrappers;
mod transports;

/// The environment of local rank 1. It has no local size, so the rank waits for no meeting.
const LONE_RANK: &str = "MPI_LOCALRANKID=1";
