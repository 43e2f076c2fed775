//! Writes the DRM card node and render node of an AMD or Intel GPU.

use super::machine::Device;
use super::tree::Tree;

/// Writes both nodes of the GPU whose sysfs folder is `folder`, and returns the sysfs folder of the card node.
pub fn write_nodes(tree: &Tree, folder: &str, gpu: &Device) -> String {
    let minor = gpu.render_minor;
    // card0 is left for the console's display adapter, which has no render node.
    let card = minor - 127;
    let is_later_partition = gpu.partition.unwrap_or(0) > 0;
    let folder =
        if is_later_partition { format!("sys/devices/platform/amdgpu_xcp_{}", minor - 129) } else { folder.into() };
    for (name, number) in [(format!("card{card}"), card), (format!("renderD{minor}"), minor)] {
        let own = tree.class_device(&folder, "drm", &name);
        tree.write(&format!("{own}/dev"), format!("226:{number}")).link(&format!("sys/dev/char/226:{number}"), &own);
    }
    let render_node = format!("dev/dri/renderD{minor}");
    if tree.device_node(&render_node, gpu) && gpu.by_path != Some(false) && !is_later_partition {
        tree.link(&format!("dev/dri/by-path/pci-{}-render", gpu.pci), &render_node);
    }
    format!("{folder}/drm/card{card}")
}
