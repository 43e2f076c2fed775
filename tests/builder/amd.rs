//! Writes the files of AMD cards, and the topology of KFD, AMD's compute driver.

use super::drm;
use super::machine::{Denial, Device, Links};
use super::pci::hex;
use super::tree::{EPERM, Tree};

const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";
/// The `gfx_target_version` at which the RDNA architectures begin.
const FIRST_RDNA: u32 = 100000;

pub fn write_gpu(tree: &Tree, folder: &str, gpu: &Device) {
    drm::write_nodes(tree, folder, gpu);
    if gpu.gfx_target_version < FIRST_RDNA {
        tree.write(&format!("{folder}/product_name"), &gpu.model);
    }
    let is_mi300 = gpu.gfx_target_version / 100 == 904;
    if is_mi300 {
        tree.write(&format!("{folder}/current_compute_partition"), if gpu.partition.is_some() { "CPX" } else { "SPX" });
    }
}

/// Writes a KFD node for each GPU. The nodes with lower numbers than the first GPU's are written as CPUs, unless the
/// tree already has them.
pub fn write_topology(tree: &Tree, gpus: &[&Device], links: &Links) {
    let Some(first) = gpus.first() else { return };
    tree.write("dev/kfd", "").link("sys/class/kfd/kfd", "sys/devices/virtual/kfd/kfd");
    let system = table("platform_oem 0, platform_id 0, platform_rev 0");
    tree.write_in(TOPOLOGY, &[("generation_id", &1), ("system_properties", &system)]);

    let cpu_of = |gpu: &Device| gpu.numa.max(0) as u32;
    for cpu in (0..first.kfd_node).filter(|&number| !tree.path(&node_folder(number)).exists()) {
        let near: Vec<u32> = gpus.iter().filter(|gpu| cpu_of(gpu) == cpu).map(|gpu| gpu.kfd_node).collect();
        let properties = cpu_properties(cpu, near.len());
        tree.write_in(&node_folder(cpu), &[("gpu_id", &0), ("name", &""), ("properties", &properties)]);
        write_details(tree, cpu, &near, false);
    }
    for (position, gpu) in gpus.iter().enumerate() {
        let (id, peers) = ((1000 + 37 * gpu.kfd_node).to_string(), links.peers_of(position, gpus));
        write_xgmi(tree, gpu, &peers);
        let properties = gpu_properties(gpu, 1 + peers.len());
        for (file, text) in [("gpu_id", id.as_str()), ("name", "ip discovery"), ("properties", &properties)] {
            let text = if gpu.denial() == Some(Denial::Cgroup) { EPERM } else { text };
            tree.write(&format!("{}/{file}", node_folder(gpu.kfd_node)), text);
        }
        write_details(tree, gpu.kfd_node, &[cpu_of(gpu)], true);
    }
}

/// Writes a GPU's XGMI links. KFD has an entry for every pair of GPUs in a hive (a group of linked GPUs). A pair with
/// no direct link is routed through other GPUs, and has a higher weight.
fn write_xgmi(tree: &Tree, gpu: &Device, peers: &[(&Device, u32)]) {
    for (position, (peer, count)) in peers.iter().enumerate() {
        let (weight, one) = if *count == 0 { (30, 0) } else { (15, 50000) };
        let fields = format!(
            "type 11, version_major 0, version_minor 0, node_from {}, node_to {}, weight {weight}, min_latency 0, \
             max_latency 0, min_bandwidth {one}, max_bandwidth {}, recommended_transfer_size 0, flags 1",
            gpu.kfd_node,
            peer.kfd_node,
            count * one
        );
        tree.write(&format!("{}/io_links/{}/properties", node_folder(gpu.kfd_node), 1 + position), table(&fields));
    }
}

fn node_folder(number: u32) -> String {
    format!("{TOPOLOGY}/nodes/{number}")
}

/// Converts comma-separated `name value` pairs to KFD's format, which has one pair on each line.
fn table(fields: &str) -> String {
    fields.replace(", ", "\n")
}

fn cpu_properties(number: u32, links: usize) -> String {
    let first_core = 16 * number;
    table(&format!(
        "cpu_cores_count 16, simd_count 0, mem_banks_count 1, caches_count 1, io_links_count {links}, \
         p2p_links_count 0, cpu_core_id_base {first_core}, gfx_target_version 0, vendor_id 0, device_id 0, \
         location_id 0, domain 0, drm_render_minor 0, hive_id 0, max_engine_clk_ccompute 2000"
    ))
}

fn gpu_properties(gpu: &Device, links: usize) -> String {
    let Device { gfx_target_version: gfx, render_minor, unique_id, .. } = gpu;
    let fields: Vec<u32> = gpu.pci.split([':', '.']).map(hex).collect();
    let [domain, bus, slot, function] = fields[..] else { panic!("{} is no PCI address", gpu.pci) };
    let location = bus << 8 | slot << 3 | function | gpu.partition.unwrap_or(0);
    let (first_simd, product) = ((1 << 31) + 4096 * gpu.kfd_node, hex(&gpu.pci_device));
    let wave_size = if *gfx < FIRST_RDNA { 64 } else { 32 };
    table(&format!(
        "cpu_cores_count 0, simd_count 64, mem_banks_count 1, caches_count 1, io_links_count {links}, \
         p2p_links_count 0, cpu_core_id_base 0, simd_id_base {first_simd}, max_waves_per_simd 8, lds_size_in_kb 64, \
         gds_size_in_kb 0, \
         num_gws 0, wave_front_size {wave_size}, array_count 2, simd_arrays_per_engine 1, cu_per_simd_array 8, \
         simd_per_cu 4, max_slots_scratch_cu 32, gfx_target_version {gfx}, vendor_id 4098, device_id {product}, \
         location_id {location}, domain {domain}, drm_render_minor {render_minor}, hive_id 0, num_sdma_engines 2, \
         num_sdma_xgmi_engines 0, num_sdma_queues_per_engine 8, num_cp_queues 24, max_engine_clk_fcompute 1700, \
         local_mem_size 0, fw_version 78, capability 541106816, debug_prop 0, sdma_fw_version 8, \
         unique_id {unique_id}, num_xcc 1, max_engine_clk_ccompute 2000"
    ))
}

/// Writes a KFD node's memory bank, cache and PCIe links. These are needed only because ROCr does not start without
/// them.
fn write_details(tree: &Tree, number: u32, peers: &[u32], is_gpu: bool) {
    let write = |what: &str, fields: String| {
        tree.write(&format!("{}/{what}/properties", node_folder(number)), table(&fields));
    };
    let (heap, cache) = if is_gpu { (1, 9) } else { (0, 5) };
    write("mem_banks/0", format!("heap_type {heap}, size_in_bytes 17179869184, flags 0, width 64, mem_clk_max 1600"));
    write("caches/0", format!("processor_id_low 0, level 1, size 32, cache_line_size 64, type {cache}, sibling_map 1"));
    for (position, peer) in peers.iter().enumerate() {
        let fields = format!(
            "type 2, version_major 0, version_minor 0, node_from {number}, node_to {peer}, weight 20, min_latency 0, \
             max_latency 0, min_bandwidth 312, max_bandwidth 32000, recommended_transfer_size 0, flags 1"
        );
        write(&format!("io_links/{position}"), fields);
    }
}
