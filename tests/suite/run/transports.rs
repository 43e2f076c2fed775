//! Tests the variables with which `visdev run --nic` names NICs to UCX, NCCL and libfabric.

use std::collections::BTreeSet;

use super::LONE_RANK;
use crate::builder::machine::{Device, Kind, Machine};
use crate::support::{Finish, Node, Outcome, a100, field_values, joined_output, pci_function, rdma_nic, visdev};

/// Prints one variable as the program sees it, or nothing.
fn seen(node: &Node, variable: &str, flags: &str, env: &str) -> Outcome {
    node.visdev(&format!("run --nic {flags} -- sh -c"), env).arg(format!("printf %s \"${variable}\"")).finish()
}

#[track_caller]
fn output_with_warning(outcome: Outcome, words: &str) -> String {
    assert_starts_with!(outcome.err, "warning[");
    assert_contains!(outcome.err, words);
    outcome.ok()
}

#[track_caller]
fn output_without_warning(outcome: Outcome) -> String {
    assert_eq!(outcome.err, "");
    outcome.ok()
}

fn slingshot(number: u32) -> Device {
    let place = format!("pci0000:f0/0000:f0:{:02x}.0", 0x10 + number);
    Device { kind: Kind::Nic, name: format!("cxi{number}"), subsystem: "cxi".into(), ..pci_function(&place, 0) }
}

#[test]
fn each_transport_gets_its_own_syntax() {
    let exported = |node: &Node| {
        node.visdev("run --nic --bind none --dry-run -- app", "")
            .finish()
            .ok()
            .lines()
            .skip_while(|line| !line.contains("VISDEV_CPUS"))
            .skip(1)
            .filter(|line| !line.contains("VISDEV_LAUNCHER"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let verbs = "export UCX_NET_DEVICES=mlx5_0:1; export NCCL_IB_HCA='=mlx5_0:1'; export VISDEV_NIC=mlx5_0; exec app";
    assert_eq!(exported(&Node::amd(1).with_nics(1)), verbs);
    let efa = Node::amd(1);
    let place = pci_function("pci0000:f0/0000:f0:1b.0", 0);
    efa.add(Device { driver: Some("efa".into()), ..rdma_nic("rdmap16s27", "ACTIVE", 200, place) });
    assert_eq!(exported(&efa), "export VISDEV_NIC=rdmap16s27; exec app");

    let slow = pci_function("pci0000:f0/0000:f0:1c.0", 0);
    efa.add(Device { driver: Some("efa".into()), ..rdma_nic("rdmap17s0", "ACTIVE", 25, slow) });
    assert_eq!(exported(&efa), "export FI_EFA_IFACE=rdmap16s27; export VISDEV_NIC=rdmap16s27; exec app");

    let cray = Node::amd(1);
    for (number, state, carrier) in [(0, "down", 0), (1, "unknown", 0), (2, "unknown", 1)] {
        let netdev = format!("hsn{}", 2 - number);
        let net = format!("sys/class/cxi/cxi{number}/device/net/{netdev}");
        cray.add(Device { netdev: Some(netdev), ..slingshot(number) });
        cray.write(&format!("{net}/operstate"), state).write(&format!("{net}/carrier"), carrier);
    }
    assert_eq!(exported(&cray), "export VISDEV_NIC=cxi2; exec app");
}

#[test]
fn only_a_nic_that_can_be_opened_is_named() {
    let node = Node::amd(4).with_nics(2);
    let ucx = |env: &str| seen(&node, "UCX_NET_DEVICES", "", env);
    assert_eq!(output_without_warning(ucx("")), "mlx5_0:1");
    assert_eq!(
        output_with_warning(ucx("REFUSE=uverbs0:1"), "is denied by a device cgroup, so that GPU gets mlx5_1"),
        "mlx5_1:1"
    );
    assert_eq!(output_with_warning(ucx("REFUSE=uverbs0:13"), "permissions"), "mlx5_1:1");
    node.remove("dev/infiniband/uverbs0");
    assert_eq!(output_with_warning(ucx(""), "no device node"), "mlx5_1:1");
    assert_eq!(output_without_warning(ucx("ROCR=2")), "mlx5_1:1");
    assert_eq!(field_values(&node.visdev("topo --json", "").finish().json()["nics"], "accessible"), "false true");
    assert_contains!(node.visdev("topo", "").finish().ok(), "(denied)");

    let cray = Node::amd(1);
    (0..2).for_each(|number| cray.add(slingshot(number)));
    assert_eq!(seen(cray.remove("dev/cxi0"), "VISDEV_NIC", "", "").ok(), "cxi1");
}

#[test]
fn with_none_to_open_the_program_starts_with_no_nic_named() {
    let node = Node::amd(1).with_nics(2);
    node.remove("dev/infiniband");
    for flags in ["", "--nic-filter mlx5_1"] {
        let outcome = node.visdev(&format!("run --nic {flags} -- env"), "").finish();
        assert_not_contains!(output_with_warning(outcome, "cannot open any NIC"), "mlx5");
    }
}

#[test]
fn a_node_file_records_access_and_an_old_one_answers_as_it_did() {
    let node = Node::amd(1).with_nics(3);
    let mut capture = node.remove("dev/infiniband/uverbs0").visdev("capture", "REFUSE=uverbs1:1").finish().json();
    let replayed = |capture: &serde_json::Value| {
        let file = node.write("node.json", capture).path("node.json");
        field_values(&visdev("topo --json --node", "").arg(file).finish().json()["devices"], "nic")
    };
    assert_eq!(replayed(&capture), "mlx5_2");
    capture["files"]
        .as_object_mut()
        .unwrap()
        .retain(|path, _| !path.contains("verbs") && !path.starts_with("process:"));
    assert_eq!(replayed(&capture), "mlx5_0");
}

#[test]
fn a_rank_gets_its_whole_share_for_each_of_its_devices() {
    let node = Node::amd(4);
    (0..8).for_each(|nic| node.add_nic(&format!("efa_{nic}"), nic, nic / 4, "ACTIVE", 100));
    let nics = |flags| seen(&node, "VISDEV_NIC", flags, "").ok();
    let shares = [0, 1, 2, 3].map(|rank| seen(&node, "VISDEV_NIC", &format!("--local-rank {rank}"), "").ok());
    assert_eq!(shares, ["efa_0,efa_2", "efa_1,efa_3", "efa_4,efa_6", "efa_5,efa_7"]);
    assert_eq!(nics("--local-rank 1 --devices-per-rank 2"), "efa_4,efa_6,efa_5,efa_7");
    assert_eq!(seen(&node, "UCX_NET_DEVICES", "", "").ok(), "efa_0:1,efa_2:1");
    let plan = node.visdev("plan --ranks 4 --json", "").finish().json();
    assert_eq!(plan["ranks"][3]["nics"], serde_json::json!(["efa_5", "efa_7"]));
}

#[test]
fn a_name_that_also_matches_another_nic_gets_a_warning() {
    let cray = Node::amd(1);
    [1, 10].into_iter().for_each(|number| cray.add(slingshot(number)));
    assert_eq!(
        output_with_warning(seen(&cray, "FI_CXI_DEVICE_NAME", "--nic-filter 10", ""), "also selects cxi1"),
        "cxi10"
    );
}

#[test]
fn a_choice_in_nccls_files_is_kept() {
    let node = Node::amd(1).with_nics(1);
    let nccl = |env: &str| seen(&node, "NCCL_IB_HCA", "", env).ok();
    node.write("home/.nccl.conf", "NCCL_IB_HCA=mlx5_7").write("etc/nccl.conf", "#NCCL_IB_HCA=mlx5\nNCCL_IB_HCAS=1");
    assert_eq!(nccl(""), "=mlx5_0:1");
    assert_eq!(nccl(&format!("HOME={}", node.path("home").display())), "");
    node.write("etc/nccl.conf", "NCCL_IB_HCA=^mlx5_2");
    assert_eq!((nccl(""), nccl("NCCL_IB_HCA=mine")), (String::new(), "mine".into()));
    assert_eq!(seen(&node, "UCX_NET_DEVICES", "", "").ok(), "mlx5_0:1");
}

#[test]
fn all_ranks_have_one_list_for_nccl_and_libfabric() {
    let script = "echo $NCCL_IB_HCA/$FI_VERBS_DEVICE_NAME/$FI_EFA_IFACE/$FI_CXI_DEVICE_NAME";
    let lists = |machine: &str, flags: &str| {
        let given = joined_output(Node::named(machine).job(&format!("--nic {flags}"), script, &[""; 4]));
        given.split(' ').map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    assert_eq!(lists("dgx1-v100", "--devices-per-rank 2"), ["=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1///"]);
    assert_eq!(lists("aws-p4d-a100", ""), ["///"]);
    assert_eq!(lists("tioga-mi250x", ""), ["///"]);
    assert_eq!(lists("tioga-mi250x", "--nic-filter [03]"), ["///cxi0,cxi3"]);
}

#[test]
fn a_read_error_on_nccls_file_leaves_the_choice_to_nccl() {
    let node = Node::amd(1).with_nics(1);
    node.write("etc/nccl.conf", "NCCL_IB_HCA=mlx5_3");
    assert_eq!(
        output_with_warning(seen(&node, "NCCL_IB_HCA", "", "REFUSE=etc/nccl.conf:5"), "so NCCL_IB_HCA is not set"),
        ""
    );
}

#[test]
fn among_equally_near_nics_a_gpu_takes_those_of_its_pci_domain() {
    // Each device has a root bus of its own.
    let nics = |gpu_domains: [u32; 2], nic_domains: [u32; 4]| {
        let function_at =
            |domain: u32, bus: u32| pci_function(&format!("pci{domain:04x}:{bus:02x}/{domain:04x}:{bus:02x}:00.0"), 0);
        let gpu = |(domain, card): (u32, u32)| a100(card, function_at(domain, 4 + card));
        let nic = |(domain, number): (u32, u32)| {
            rdma_nic(&format!("r{number}"), "ACTIVE", 400, function_at(domain, 0x40 + number))
        };
        let devices = gpu_domains.into_iter().zip(0..).map(gpu).chain(nic_domains.into_iter().zip(0..).map(nic));
        let node = Node::from_machine(&Machine { devices: devices.collect(), ..Machine::default() });
        joined_output(node.job("--nic", "echo $VISDEV_NIC", &[""; 2]))
    };
    assert_eq!(nics([1, 2], [1, 1, 2, 2]), "r0,r1 r2,r3");
    assert_eq!(nics([1, 2], [3, 2, 1, 3]), "r2 r1");
    // The PCI domain is ignored if it would put both GPUs on one NIC.
    assert_eq!(nics([0, 0], [0, 1, 1, 1]), "r0,r2 r1,r3");
}

#[test]
fn a_users_transport_setting_is_kept_and_kokkos_variables_are_removed() {
    let env = format!("{LONE_RANK}|UCX_NET_DEVICES=all|KOKKOS_VISIBLE_DEVICES=0,3");
    let out = Node::amd(4).with_nics(2).visdev("run --nic --policy kokkos -- env", &env).finish().ok();
    for setting in ["UCX_NET_DEVICES=all", "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1", "ROCR_VISIBLE_DEVICES=3"] {
        assert_contains!(Vec::from_iter(out.lines()), &setting);
    }
    assert_not_contains!(out, "KOKKOS");
}
