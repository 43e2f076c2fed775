//! Tests of how visdev finds GPUs in the kernel's files under /sys, /proc and /dev, and in a node file that was
//! captured from them.

mod amd;
mod broken_files;
mod devices;
mod failing_calls;
mod file_reads;
mod intel;
mod node_files;
mod nvidia;
mod real_trees;
mod sick_nodes;
