//! Tests of the node's topology: PCI distances, the choice of a NIC, links between GPUs, and the strings and pictures
//! that describe them.

mod links;
mod nccl_file;
mod nics;
mod pictures;
mod strings;

use visdev::List;

/// Returns the name of each GPU's NIC, or `-` for none, separated by spaces.
fn nics(list: &List) -> String {
    list.iter()
        .map(|gpu| list.locality().unwrap().nic(gpu.ordinal()).map_or("-", |nic| nic.name()))
        .collect::<Vec<_>>()
        .join(" ")
}
