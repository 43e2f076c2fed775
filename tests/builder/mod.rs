//! The node builder, which writes the /sys, /proc and /dev files of a machine description into a folder. The test suite
//! uses it as a module, and scripts use it through tests/mkroot. Start reading at [`build`].
//!
//! Device nodes are written as plain files. A file that holds `!EPERM` or `!EACCES` represents a file that the kernel
//! refuses to open, and tests/c/refuse.c and the oracles turn that text into the real error. The oracles are the
//! vendors' real runtimes on simulated kernel drivers, in tests/oracles. The folder `simulated`, which no real machine
//! has, holds the answers of those simulated drivers.

mod amd;
mod cpus;
mod drm;
mod intel;
pub mod machine;
mod nic;
mod nvidia;
mod pci;
pub mod tree;

use machine::{Device, Kind, Machine};
use tree::Tree;

/// Adds the machine's files to `tree`, which may already hold the files of other devices.
pub fn build(machine: &Machine, tree: &Tree) {
    let numa = machine.numa_nodes();
    let every_cpu = cpus::write_numa_nodes(tree, &numa);
    for device in &machine.devices {
        let near = numa.iter().find(|node| node.node == device.numa).map_or(&every_cpu, |node| &node.cpus);
        let device = &Device { cpus: Some(device.cpus.as_ref().unwrap_or(near).clone()), ..device.clone() };
        if device.kind == Kind::Mig {
            nvidia::write_instance(tree, device);
            continue;
        }
        let folder = pci::write_device(tree, device);
        match (device.kind, device.vendor.as_str()) {
            (Kind::Gpu, "nvidia") => nvidia::write_gpu(tree, device, machine.driver.as_deref()),
            (Kind::Gpu, "amd") => amd::write_gpu(tree, &folder, device),
            (Kind::Gpu, "intel") => intel::write_gpu(tree, &folder, device),
            (Kind::Gpu, other) => panic!("the builder knows no vendor {other:?}"),
            (Kind::Nic, _) => nic::write(tree, &folder, device),
            (Kind::Mig | Kind::Other, _) => {}
        }
    }
    amd::write_topology(tree, &machine.devices_of("amd"), &machine.links);
    nvidia::write_simulated(tree, &machine.devices_of("nvidia"), &machine.links);
    for (path, text) in &machine.files {
        match text {
            Some(text) => tree.write(path, text),
            None => tree.remove(path),
        };
    }
}
