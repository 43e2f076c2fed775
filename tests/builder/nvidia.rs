//! Writes the /proc files and the device nodes of NVIDIA GPUs.

use super::machine::{Device, Kind, Links};
use super::tree::Tree;

const PROC: &str = "proc/driver/nvidia";

pub fn write_gpu(tree: &Tree, gpu: &Device, version: Option<&str>) {
    let Device { model, uuid, pci, minor, .. } = gpu;
    let uuid = if gpu.failed { "GPU-????????-????-????-????-????????????" } else { uuid };
    let version = version.unwrap_or("570.133.20");
    let banner = format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Thu Jan  1 00:00:00 UTC 2025");
    tree.write_in(PROC, &[("params", &"ModifyDeviceFiles: 1\nDeviceFileMode: 438"), ("version", &banner)]);
    tree.write("sys/module/nvidia/version", version).write("dev/nvidiactl", "").write("dev/nvidia-uvm", "");

    let (irq, excluded) = (100 + minor, if gpu.excluded { "Yes" } else { "No" });
    let information = format!(
        "Model: \t\t {model}\nIRQ:   \t\t {irq}\nGPU UUID: \t {uuid}\nVideo BIOS: \t 92.00.19.00.10\nBus Type: \t PCIe\n\
         DMA Size: \t 47 bits\nDMA Mask: \t 0x7fffffffffff\nBus Location: \t {pci}\nDevice Minor: \t {minor}\n\
         GPU Excluded:\t {excluded}"
    );
    tree.write(&format!("{PROC}/gpus/{pci}/information"), information);
    tree.make(&format!("{PROC}/capabilities/gpu{minor}/mig")).device_node(&format!("dev/nvidia{minor}"), gpu);
}

/// Writes the capability files of a MIG compute instance and of its GPU instance.
pub fn write_instance(tree: &Tree, instance: &Device) {
    let Device { minor, gi, ci, .. } = instance;
    let folder = format!("{PROC}/capabilities/gpu{minor}/mig/gi{gi}");
    // The driver numbers capabilities by a fixed table.
    let first = 3 + 135 * minor + 9 * gi;
    for (path, number) in [(format!("{folder}/access"), first), (format!("{folder}/ci{ci}/access"), first + 1 + ci)] {
        tree.write(&path, format!("DeviceFileMinor: {number}\nDeviceFileMode: 292\nDeviceFileModify: 1"));
        tree.device_node(&format!("dev/nvidia-caps/nvidia-cap{number}"), instance);
    }
}

/// Writes the description of the GPUs that the simulated driver in tests/oracles/nvidia/driver.c reads.
pub fn write_simulated(tree: &Tree, devices: &[&Device], links: &Links) {
    let (mut gpus, instances): (Vec<&Device>, Vec<&Device>) = devices.iter().partition(|gpu| gpu.kind == Kind::Gpu);
    let link_lines = link_lines(&gpus, links);
    gpus.retain(|gpu| !gpu.failed);
    gpus.sort_by_key(|gpu| gpu.minor);
    let mut lines = Vec::new();
    for gpu in gpus {
        let Device { pci, minor, pci_device, uuid, model, .. } = gpu;
        let (arch, sms) = (gpu.arch.unwrap_or(80), gpu.sms.unwrap_or(108));
        let (excluded, mig) = (u8::from(gpu.excluded), u8::from(gpu.mig_enabled));
        lines.push(format!("gpu {pci} {minor} {pci_device} {arch} {sms} {excluded} {mig} {uuid} {model}"));
    }
    for Device { minor, gi, ci, uuid, .. } in instances {
        lines.push(format!("mig {minor} {gi} {ci} {uuid}"));
    }
    lines.extend(link_lines);
    if !lines.is_empty() {
        tree.write("simulated/nvidia", lines.join("\n"));
    }
}

/// Returns the `link` lines of the description. tests/oracles/nvidia/README.md gives their format.
fn link_lines(gpus: &[&Device], links: &Links) -> Vec<String> {
    let mut lines = Vec::new();
    for (position, Device { minor, .. }) in gpus.iter().enumerate() {
        let own = links.peers_of(position, gpus);
        if links.switched {
            lines.extend(own.first().map(|(_, count)| format!("link {minor} {count} 5 3 0:0:0")));
        } else {
            lines.extend(own.iter().map(|(peer, count)| format!("link {minor} {count} 5 2 {}", peer.pci)));
        }
    }
    lines
}
