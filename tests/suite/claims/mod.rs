//! Tests of claims, with which `visdev run` keeps separate programs on one node off each other's GPUs.

mod gpu_states;
mod holding;
mod late_ranks;
mod ledger;
mod properties;
mod queue;
