//! Writes the files of RDMA, Slingshot and plain Ethernet NICs.

use super::machine::{Device, Port};
use super::tree::Tree;

fn is_up(port: &Port) -> bool {
    port.state == "ACTIVE"
}

pub fn write(tree: &Tree, folder: &str, nic: &Device) {
    if let Some(netdev) = &nic.netdev {
        let (state, carrier) =
            if nic.ports.is_empty() || nic.ports.iter().any(is_up) { ("up", 1) } else { ("down", 0) };
        tree.write_in(&tree.class_device(folder, "net", netdev), &[("operstate", &state), ("carrier", &carrier)]);
    }
    match nic.subsystem.as_str() {
        "net" => {}
        "infiniband" => write_rdma(tree, folder, nic),
        class => {
            tree.class_device(folder, class, &nic.name);
            tree.device_node(&format!("dev/{}", nic.name), nic);
        }
    }
}

fn write_rdma(tree: &Tree, folder: &str, nic: &Device) {
    let own = tree.class_device(folder, "infiniband", &nic.name);
    let verbs = format!("uverbs{}", tree.count("sys/class/infiniband_verbs"));
    tree.write_in(&tree.class_device(folder, "infiniband_verbs", &verbs), &[("ibdev", &nic.name)]);
    tree.device_node(&format!("dev/infiniband/{verbs}"), nic);
    for port in &nic.ports {
        let (state, physical) = if is_up(port) { ("4: ACTIVE", "5: LinkUp") } else { ("1: DOWN", "3: Disabled") };
        tree.write_in(
            &format!("{own}/ports/{}", port.port),
            &[("state", &state), ("phys_state", &physical), ("rate", &port.rate), ("link_layer", &port.link_layer)],
        );
    }
}
