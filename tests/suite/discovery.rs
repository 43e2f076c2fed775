//! What the kernel's files say, on bare hosts, in cgroups and containers, and where they cannot say.

use visdev::{Certainty, NodeFile, Query, Runtime, Startup, Vendor};

use crate::builder::machine::Device;
use crate::support::{Finish, Node, complaints, each, function, has_note, indices, intel, vars};

const INFORMATION: &str = "proc/driver/nvidia/gpus/0000:10:00.0/information";

#[track_caller]
fn assert_unknown(node: &Node, env: &str, code: &str) {
    let list = node.list(env);
    assert_eq!(list.certainty(), Certainty::Unknown);
    assert!(complaints(&list).contains(&code), "{:?}", list.notes());
}

#[test]
fn a_device_has_all_its_facts() {
    let list = Node::nvidia(4).list("CUDA=3");
    let gpu = &list[0];
    assert_eq!((gpu.ordinal(), gpu.index(), gpu.part(), gpu.numa()), (0, Some(3), None, Some(1)));
    assert_eq!(
        (gpu.vendor(), gpu.name(), gpu.cpus()),
        (Some(Vendor::Nvidia), Some("NVIDIA A100"), Some("16-31,80-95"))
    );
    assert_eq!((gpu.key(), gpu.pci()), (Some("0000:13:00.0"), Some("0000:13:00.0")));
    assert_eq!((gpu.uuid(), gpu.uuid_bytes()), (Some(&*Node::nvidia_uuid(3)), Some(&[0xa3; 16])));
}

#[test]
fn no_gpu_is_exact_but_no_sys_is_unknown() {
    let node = Node::new();
    let list = node.list("");
    assert_eq!((list.runtime(), list.certainty(), list.len(), complaints(&list)), (None, Certainty::Exact, 0, vec![]));
    assert_unknown(node.remove("sys"), "", "no-kernel-files");
}

#[test]
fn platforms_that_hide_their_gpus_are_unknown() {
    assert_unknown(Node::new().write("dev/dxg", ""), "", "no-kernel-files");
    assert_unknown(Node::new().write("etc/nv_tegra_release", "# R36"), "", "no-kernel-files");
    assert_unknown(Node::new().write("sys/devices/soc0/family", "Tegra"), "", "no-kernel-files");
    assert_unknown(Node::nvidia(1).remove("proc/driver/nvidia/gpus").remove("sys/bus"), "", "no-kernel-files");
    assert_unknown(Node::nvidia(1).make("proc/driver/nvidia/capabilities/gpu15/mig/gi1"), "", "mig-enabled");
    assert_unknown(
        Node::nvidia(1).remove("dev/nvidia15").write("usr/bin/nvidia-modprobe", ""),
        "",
        "missing-device-node",
    );
    assert_unknown(Node::intel(1, 1).write("usr/lib64/libze_intel_gpu_legacy1.so.1", ""), "", "driver-override");
}

#[test]
fn a_card_whose_module_loads_on_first_use_is_unknown() {
    let node = Node::new();
    node.write("sys/bus/pci/devices/0000:10:00.0/vendor", "0x10de")
        .write("sys/bus/pci/devices/0000:10:00.0/class", "0x030200");
    assert_unknown(node.write("usr/bin/nvidia-modprobe", ""), "", "no-kernel-files");
    node.add_intel(1, "0000:00:02.0", 0x46a6, "i915", 1);
    assert_unknown(&node, "", "no-kernel-files");
    node.add_amd(2, 1, 90010);
    assert_unknown(&node, "VISDEV_RUNTIME=cuda", "no-kernel-files");
    assert_eq!(node.list("VISDEV_RUNTIME=hip").certainty(), Certainty::Exact);
}

#[test]
fn a_module_with_no_card_is_no_gpu() {
    let node = Node::new();
    node.make("sys/bus/pci/drivers/nvidia").make("proc/driver/nvidia/gpus").write("dev/nvidiactl", "");
    for env in ["", "VISDEV_RUNTIME=cuda"] {
        assert!(node.list(env).certainty() == Certainty::Exact && has_note(&node.list(env), "no-gpu"), "{env}");
    }
    node.add_amd(0, 1, 90010);
    assert_eq!((node.list("").runtime(), node.list("").certainty()), (Some(Runtime::Hip), Certainty::Exact));
}

#[test]
fn amd_architectures_are_as_sure_as_the_rocm_versions_agree() {
    use Certainty::{Assumed, Exact, Unknown};
    let rows = [
        (90402, "", Exact),
        (90400, "", Assumed),
        (90500, "", Assumed),
        (90009, "", Unknown),
        (90009, "ROCR=0", Exact),
        (80003, "ROCR=0", Unknown),
        (80003, "ROCR=0|HSA_OVERRIDE_GFX_VERSION=9.0.10", Unknown),
        (90010, "HSA_OVERRIDE_GFX_VERSION=9.4.0", Assumed),
        (90010, "HSA_OVERRIDE_GFX_VERSION=9.0.9", Unknown),
    ];
    for (architecture, env, certainty) in rows {
        let node = Node::amd(1);
        node.add_amd(1, 1, architecture);
        assert_eq!(node.list(env).certainty(), certainty, "{architecture} {env}");
        assert!(architecture >= 90000 || node.remove("dev/dri/renderD129").list(env).certainty() == Exact);
    }
}

/// Only root can make a device node, so /dev/null stands for one: it is card 1's, whose minor is therefore 3.
#[test]
fn level_zero_goes_by_a_render_nodes_number_and_not_its_name() {
    let node = Node::intel(2, 1);
    let drm = node.path(&format!("{}/drm", Node::card(1)));
    std::fs::rename(drm.join("renderD129"), drm.join("renderD3")).unwrap();
    node.remove("dev/dri/renderD128").remove("dev/dri/renderD129");
    std::os::unix::fs::symlink("/dev/null", node.path("dev/dri/renderD128")).unwrap();
    assert_unknown(&node, "", "bad-kernel-file");

    let list = node.remove("dev/dri/by-path").list("");
    assert_eq!((indices(&list), list.certainty()), ("1".into(), Certainty::Exact));
    let file = NodeFile::from_json(node.query("").capture().unwrap().to_json().as_bytes()).unwrap();
    assert_eq!(indices(&Query::new().node(file).env(vars("")).run().unwrap()), "1");
}

#[test]
fn level_zero_skips_a_card_behind_vmd() {
    let node = Node::intel(1, 1);
    node.add_intel(1, "10000:01:00.0", 0x0bd6, "i915", 1);
    let list = node.list("");
    assert_eq!((indices(&list), list.certainty()), ("0".into(), Certainty::Exact));
    assert!(list.notes().iter().any(|note| note.message().contains("VMD")));
    assert_eq!(indices(&node.list("ZE=1")), "");
    assert_unknown(node.remove("dev/dri/by-path"), "", "unknown-product");
}

#[test]
fn a_schedulers_numbered_variables_are_no_typos_and_stay_set() {
    let env = "CUDA=0,1|CUDA_VISIBLE_DEVICES1=0|CUDA_VISIBLE_DEVICES2=1";
    let outcome = Node::nvidia(2).visdev("run -- printenv CUDA_VISIBLE_DEVICES2", env).finish();
    assert_eq!((outcome.out.as_str(), outcome.err.as_str()), ("1\n", ""));
}

#[test]
fn an_mps_daemon_renumbers_but_uuids_hold() {
    let node = Node::nvidia(2);
    node.write("run/mps/control", "");
    assert_eq!(node.list("ORDER=PCI_BUS_ID").certainty(), Certainty::Exact);
    assert_unknown(&node, "ORDER=PCI_BUS_ID|CUDA=1|CUDA_MPS_PIPE_DIRECTORY=/run/mps", "mps-daemon");
    assert_eq!(node.write("tmp/nvidia-mps/control", "").list("CUDA=GPU-a1").certainty(), Certainty::Assumed);
}

#[test]
fn containers_keep_the_hosts_indices() {
    let node = Node::nvidia(3);
    node.write("proc/driver/nvidia/params", "ModifyDeviceFiles: 0").remove("dev/nvidia15").remove("dev/nvidia14");
    let expect =
        || assert_eq!((indices(&node.list("CUDA=0")), node.list("CUDA=0").certainty()), ("2".into(), Certainty::Exact));
    expect();
    node.remove("proc/driver/nvidia/gpus/0000:10:00.0").remove("proc/driver/nvidia/gpus/0000:11:00.0");
    expect();
    assert_unknown(node.write("dev/nvidia15", ""), "", "bad-kernel-file");
}

#[test]
fn an_excluded_gpu_is_dropped_and_an_unread_uuid_is_absent() {
    assert_eq!(indices(&Node::nvidia(2).edit(INFORMATION, "Excluded:\t No", "Excluded:\t Yes").list("CUDA=0")), "1");
    let node = Node::nvidia(1);
    assert_eq!(node.edit(INFORMATION, "a0", "??").list("")[0].uuid(), None);
    assert_unknown(&node, "CUDA=GPU-a0", "uuid-unread");
}

#[test]
fn a_cgroup_renumbers_before_the_mask() {
    let nvidia = Node::nvidia(3).visdev("list --json", "REFUSE=nvidia15:1|CUDA=1,0").finish().json();
    assert_eq!(each(&nvidia["devices"], "index"), "2 1");
    let amd = Node::amd(3).visdev("list --json", "REFUSE=nodes/2/properties:1|ROCR=1").finish().json();
    assert_eq!((each(&amd["devices"], "index"), &amd["certainty"]), ("2".into(), &"exact".into()));
    let intel = Node::intel(3, 2).visdev("list --json", "REFUSE=11:00.0-render:13|ZE=2").finish().json();
    assert_eq!(each(&intel["devices"], "key"), "0000:12:00.0/0");
}

#[test]
fn one_forbidden_node_stops_rocr_for_all() {
    for (node, path) in [(Node::amd(2), "renderD129"), (Node::amd(2), "dev/kfd")] {
        let list = node.visdev("list --json", &format!("REFUSE={path}:13|ROCR=0|CUDA=0")).finish().json();
        assert_eq!((&list["startup"], &list["notes"][0]["code"]), (&"fails".into(), &"permission-denied".into()));
        assert!(list["notes"][0]["message"].as_str().unwrap().contains(path));
    }
    assert_eq!(Node::amd(1).remove("dev/kfd").list("").startup(), Startup::Fails);
}

#[test]
fn amd_goes_by_kfd_order_and_index_by_address() {
    let node = Node::new();
    for card in [2, 0, 1] {
        node.add_amd(card, Node::unique_id(card), 90010);
    }
    assert_eq!(indices(&node.list("")), "2 0 1");
    assert_eq!(indices(&node.remove("dev/dri/renderD128").list("")), "0 1");
    assert_eq!(indices(&node.remove("sys/bus").list("")), "0 1");
}

#[test]
fn a_lone_first_partition_is_known_as_one() {
    let refused: Vec<String> = [1, 2, 3, 4, 6, 7, 8].map(|number| format!("nodes/{number}/properties:1")).into();
    let pick = Node::partitioned_amd().visdev("pick --json", &format!("REFUSE={}", refused.join(","))).finish().json();
    assert_eq!((&pick["device"]["key"], &pick["node_devices"]), (&"0000:11:00.0/0".into(), &8.into()));
}

#[test]
fn level_zero_tries_only_the_links_if_there_are_any() {
    let node = Node::intel(2, 1);
    assert_eq!(indices(&node.remove("dev/dri/by-path/pci-0000:10:00.0-render").list("")), "1");
    assert_eq!(indices(&node.remove("dev/dri/by-path/pci-0000:11:00.0-render").list("")), "0 1");
}

#[test]
fn intel_products_that_a_driver_may_lack_are_unknown() {
    for (pci, product) in [("0000:00:02.0", 0x9bc4), ("0000:03:00.0", 0x1234)] {
        let node = Node::new();
        node.add_intel(0, pci, product, "i915", 1);
        assert_unknown(&node, "", "unknown-product");
    }
    let node = Node::new();
    node.add_intel(0, &Node::pci(0), 0xe20b, "xe", 1);
    let small_bar = "0x0 0x0 0x0\n0x0 0x0 0x0\n0x40000000 0x4fffffff 0x14220c";
    assert_unknown(node.write(&format!("{}/resource", Node::card(0)), small_bar), "", "unknown-product");
}

#[test]
fn a_config_file_in_the_working_directory_replaces_the_mask() {
    let node = Node::intel(1, 2);
    let list = node.write("neo.config", "").visdev("list --json", "ZE=0").current_dir(node.root()).finish().json();
    assert_eq!((&list["certainty"], &list["notes"][0]["code"]), (&"unknown".into(), &"driver-override".into()));
}

#[test]
fn serial_numbers_replace_the_address_in_intel_uuids() {
    let max = Node::new();
    let serial = Some("4142434445464748".into());
    max.add(Device { pmt_serial: serial, pmt_nodes: Some(2), ..intel(0, &Node::pci(0), 0x0bd6, "i915", 2) });
    // Two telemetry nodes outnumber the sub-devices of one kept tile, but not those of two.
    assert_eq!(max.list("ZE=1")[0].uuid(), Some("41424344-4546-4748-0000-000000000002"));
    assert_eq!(max.list("")[1].uuid(), Some("8680d60b-2f00-0000-1000-000000000002"));

    let arc = Node::new();
    arc.add(Device { csc_unique_id: Some("0x0102030405060708".into()), ..intel(0, &Node::pci(0), 0x56a0, "i915", 1) });
    assert_eq!(arc.list("")[0].uuid(), Some("08070605-0403-0201-0000-000000000000"));
}

#[test]
fn auto_prefers_a_discrete_gpu_whatever_the_variables() {
    let node = Node::new();
    node.add_amd(0, 0, 100306);
    assert_eq!(node.list("ZE=0").runtime(), Some(Runtime::Hip));
    node.add_intel(1, &Node::pci(1), 0x56a0, "i915", 1);
    assert_eq!(node.list("ROCR=0").runtime(), Some(Runtime::LevelZero));
    node.add_amd(2, 1, 90402);
    assert_eq!(node.list("").runtime(), Some(Runtime::Hip));
    node.add_nvidia(3, "NVIDIA A100", 0x20b0);
    assert!(node.list("").runtime() == Some(Runtime::Cuda) && has_note(&node.list(""), "other-vendor"));
    let all = node.query("").run_all().unwrap();
    assert!(all.iter().map(|list| (list.runtime().unwrap().as_str(), list.len())).eq([
        ("cuda", 1),
        ("hip", 2),
        ("level-zero", 1)
    ]));
}

fn opened(node: &Node, arguments: &str, env: &str) -> Vec<String> {
    let trace = node.visdev(arguments, &format!("TRACE=1|{env}")).finish().err;
    let prefix = format!("open {}/", node.root().display());
    let mut paths: Vec<String> =
        trace.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect();
    paths.sort();
    paths
}

#[test]
fn each_needed_file_is_read_once_and_no_other() {
    for (node, most) in [(Node::nvidia(8), 62), (Node::amd(8), 34), (Node::intel(8, 2), 50)] {
        let node = node.with_nics(4);
        let before = opened(&node, "list", "");
        assert!((20..=most).contains(&before.len()), "{} files: {before:#?}", before.len());
        assert!(before.windows(2).all(|pair| pair[0] != pair[1]), "{before:#?}");
        assert!(
            !before
                .iter()
                .any(|path| path.contains("infiniband") || path.starts_with("dev/") && path != "dev/dri/by-path")
        );
        for number in 0..400 {
            node.add(function(&format!("pci0010:00/0010:{:02x}:{:02x}.0", number / 32, number % 32), 0));
        }
        assert_eq!(opened(&node, "list", ""), before);
        let with_nics = opened(&node, "topo", "");
        assert!(with_nics.windows(2).all(|pair| pair[0] != pair[1]), "{with_nics:#?}");
    }
}

#[test]
fn hidden_cards_and_other_vendors_cost_no_reads() {
    let node = Node::amd(4);
    node.add_nvidia(4, "NVIDIA A100", 0x20b0);
    let paths = opened(&node, "list --runtime hip", "ROCR=2");
    assert_eq!(paths.iter().filter(|path| path.ends_with("numa_node")).count(), 1);
    assert!(!paths.iter().any(|path| path.ends_with("information")));
}
