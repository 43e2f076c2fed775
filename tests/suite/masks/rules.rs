//! Tests how CUDA, ROCr, HIP and Level Zero parse their masks. The expected lists follow the real runtimes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use visdev::{Certainty, Query, Runtime, Startup};

use crate::support::{Node, assert_has_note, indices};

/// Checks each row: an environment and the expected devices. A `~` before the devices means an assumed list, "unknown"
/// an unknown list, and "fails" a runtime that does not start.
#[track_caller]
fn assert_lists(node: &Node, runtime: Runtime, rows: &[(&str, &str)]) {
    for &(env, expected) in rows {
        let list = node.query(env).runtime(runtime).run().unwrap();
        let shown = match (list.startup(), list.certainty()) {
            (Startup::Fails, _) => format!("fails{}", indices(&list)),
            (_, Certainty::Unknown) => "unknown".into(),
            (_, Certainty::Assumed) => format!("~{}", indices(&list)),
            _ => indices(&list),
        };
        assert_eq!(shown, expected, "{env:?}");
    }
}

#[test]
fn cuda_indices() {
    let rows = [
        ("3,0", "3 0"),
        ("", ""),
        ("-1", ""),
        ("NoDevFiles", ""),
        ("1,-1,2", "1"),
        ("1,4,2", "1"),
        ("2,", "2"),
        ("1,1", "fails"),
        ("1,+1", "fails"),
        ("1,-1,1", "1"),
        ("0,9,0", "0"),
        (" 1, 2", "1 2"),
        ("-0", "0"),
        ("1gpu2", "1"),
        ("1-3", "1"),
        ("02", "2"),
        ("0x2", "0"),
        ("1,,2", "1"),
        (",1", ""),
        ("all", ""),
        ("\"1\"", ""),
        ("99999999999999999999", ""),
        ("1,GPU-a2", "1"),
    ];
    let node = Node::nvidia(4);
    for (mask, expected) in rows {
        assert_lists(&node, Runtime::Cuda, &[(&format!("ORDER=PCI_BUS_ID|CUDA={mask}"), expected)]);
    }
}

#[test]
fn cuda_uuids() {
    let whole = format!("CUDA={},{}", Node::nvidia_uuid(2), Node::nvidia_uuid(0));
    assert_lists(
        &Node::nvidia(4),
        Runtime::Cuda,
        &[
            (&whole, "2 0"),
            ("CUDA=GPU-a3,GPU-a1a1a1a1-", "3 1"),
            ("CUDA=GPU-a1,GPU-a,GPU-a2", "1"),
            ("CUDA=GPU-f,GPU-a1", ""),
            ("CUDA=GPU-a1,2", "1"),
            ("CUDA=GPU-a1,GPU-a1a1", "fails"),
            ("CUDA=GPU-A1", "1"),
            ("CUDA=GPU-a-1", "~1"),
            ("CUDA=GPU-a1\r", "~"),
            ("CUDA=MIG-a1", "~1"),
        ],
    );
}

#[test]
fn cuda_order() {
    assert_lists(&Node::nvidia(1), Runtime::Cuda, &[("", "0"), ("ORDER=pci", "fails"), ("ORDER=|CUDA=", "fails")]);
    assert_lists(&Node::nvidia(2), Runtime::Cuda, &[("", "0 1"), ("CUDA=1", "1"), ("CUDA=2", "")]);
    assert_lists(
        &Node::mixed_nvidia(),
        Runtime::Cuda,
        &[
            ("", "unknown"),
            ("CUDA=0", "unknown"),
            ("ORDER=FASTEST_FIRST|CUDA=1", "unknown"),
            ("ORDER=PCI_BUS_ID|CUDA=1", "1"),
            ("CUDA=GPU-a1", "1"),
            ("CUDA=", ""),
        ],
    );
    let revised = Node::nvidia(2);
    revised.write(&format!("{}/revision", Node::card(1)), "0xa2");
    assert_lists(&revised, Runtime::Cuda, &[("", "unknown")]);
}

#[test]
fn rocr() {
    assert_lists(
        &Node::amd(10),
        Runtime::Rocr,
        &[
            ("ROCR=9,0", "9 0"),
            ("ROCR=", ""),
            ("ROCR= 2 ,\t0\n", "2 0"),
            ("ROCR=1,1,2", "1"),
            ("ROCR=1,10,2", "1"),
            ("ROCR=1,2,", "1 2"),
            ("ROCR=0x2,010,+1,-0", "2 8 1 0"),
            ("ROCR=08", ""),
            ("ROCR=1x", ""),
            ("ROCR=4294967297", "1"),
            ("ROCR=0b11", "~3"),
            ("ROCR=99999999999999999999", ""),
            ("ROCR=\"1\"", ""),
            ("ROCR=gpu-A3,1", "3 1"),
            ("ROCR=GPU-a", ""),
            ("ROCR=GPU-", ""),
            ("ROCR=3,GPU-a3,2", "3"),
            ("ROCR=GPU-a3a3a3a3a3a3a3a3a", ""),
            ("ROCR=1,,2", "fails"),
            ("ROCR= ", "fails"),
            ("ROCR=1,99,,2", "1"),
            ("ROCR=1|HIP=5|CUDA=6|GPU_DEVICE_ORDINAL=7", "1"),
        ],
    );
    assert_lists(&Node::amd(1), Runtime::Rocr, &[("ROCR=0,,", "0")]);
    assert_lists(&Node::partitioned_amd(), Runtime::Rocr, &[("ROCR=5,0", "1.1 0.0"), ("ROCR=GPU-a1", "")]);
}

#[test]
fn hip() {
    assert_lists(
        &Node::amd(4),
        Runtime::Hip,
        &[
            ("HIP=2,0", "2 0"),
            ("HIP=", ""),
            ("HIP=2, 0", "2"),
            ("HIP=1,1,2", "1 2"),
            ("HIP=01", ""),
            ("HIP=+1", ""),
            ("HIP=1,,2", "1"),
            ("HIP= \"1,2\" ", "1 2"),
            ("HIP='1'", ""),
            ("HIP=GPU-a3,0", "~3 0"),
            ("HIP=GPU-", "~0"),
            ("HIP=GPU-A3", ""),
            ("CUDA=3,1", "3 1"),
            ("HIP=1|CUDA=2", "1"),
            ("HIP=|CUDA=2", ""),
            ("HIP=\"\"|CUDA=2", "2"),
            ("GPU_DEVICE_ORDINAL=1", "0 1 2 3"),
            ("ROCR=3,1,2|HIP=2,0", "2 3"),
            ("ROCR=1,2|CUDA=1,2", "2"),
            ("ROCR=1,0|HIP=1,0", "0 1"),
            ("ROCR=3,2|HIP=GPU-a", "~3"),
            ("ROCR=,|HIP=0", "fails"),
        ],
    );
    assert_lists(&Node::partitioned_amd(), Runtime::Hip, &[("HIP=GPU-a1", "~1.0")]);
}

#[test]
fn amd_architectures() {
    let node = Node::amd(1);
    node.add_amd(1, 0, 990000);
    assert_lists(
        &node,
        Runtime::Hip,
        &[
            ("", "unknown"),
            ("ROCR=0", "0"),
            ("HSA_OVERRIDE_GFX_VERSION=9.0.10", "0 1"),
            ("HSA_OVERRIDE_GFX_VERSION=9.0.10|HIP=GPU-XX", "~1"),
            ("ROCR=0|HSA_OVERRIDE_GFX_VERSION=gfx90a", "unknown"),
            ("ROCR=0|HSA_OVERRIDE_GFX_VERSION=8.0.3", "unknown"),
            ("ROCR=0|HSA_OVERRIDE_GFX_VERSION_1=9.0.10", "unknown"),
        ],
    );
    assert_eq!(node.list("HSA_OVERRIDE_GFX_VERSION=9.0.10")[1].uuid(), None);
}

#[test]
fn level_zero_flat() {
    let too_long = format!("ZE=1{}", " ".repeat(4095));
    assert_lists(
        &Node::intel(2, 2),
        Runtime::LevelZero,
        &[
            ("", "0.0 0.1 1.0 1.1"),
            ("ZE=", "0.0 0.1 1.0 1.1"),
            ("ZE=default", "0.0 0.1 1.0 1.1"),
            (&too_long, "0.0 0.1 1.0 1.1"),
            ("ZE=3,1,1", "0.1 1.1"),
            ("ZE=9,-1,2", "1.0"),
            ("ZE=0.1,2", "1.0"),
            ("ZE=1.", "0.1"),
            ("ZE=1-3", "0.1"),
            ("ZE=08,0x3", "0.0 1.1"),
            ("ZE=4294967297", "0.1"),
            ("ZE=0b11", "~1.1"),
            ("ZE=1.x", ""),
            ("ZE=0,,1", "fails"),
            ("ZE=all", "fails"),
            ("ZE= ", "fails"),
            ("ZE=18446744073709551616", "fails"),
            ("ZE=0|NEO_ZE_AFFINITY_MASK=1|NEO_L0_ZE_AFFINITY_MASK=2", "1.0"),
            ("HIERARCHY=composite|ZE=1", "0.1"),
            ("HIERARCHY=COMBINED|ZE=3,2", "1.0 1.1"),
            ("ZE=0|ZEX_NUMBER_OF_CCS=0:4", "0.0"),
            ("ZEX_NUMBER_OF_CCS=4", "unknown"),
            ("ZE_ENABLE_ALT_DRIVERS=x.so", "unknown"),
        ],
    );
}

#[test]
fn level_zero_composite() {
    let node = Node::intel(2, 4);
    let rows = [
        ("1,0", "0 1"),
        ("1.2", "1.2"),
        ("1.2,1", "1"),
        ("0.4,1", "1"),
        ("0.0.0,1", "1"),
        ("9.x", ""),
        ("1.x", "fails"),
        ("0.0.0.0", "fails"),
        ("0.9.0.0", ""),
        ("1..0", "fails"),
        ("0000:42:00.0", "0.0"),
    ];
    for (mask, expected) in rows {
        assert_lists(&node, Runtime::LevelZero, &[(&format!("HIERARCHY=COMPOSITE|ZE={mask}"), expected)]);
    }
    let list = node.list("HIERARCHY=COMPOSITE|ZE=0.3,1.1,0.2");
    assert_eq!((list[0].tiles(), list[0].uuid()), (&[2, 3][..], Some("8680d60b-2f00-0000-1000-000000000000")));
    assert_eq!((list[1].key(), list[1].uuid()), (Some("0000:11:00.0/1"), Some("8680d60b-2f00-0000-1100-000000000002")));
}

#[test]
fn level_zero_sorts_then_masks_then_groups() {
    let node = Node::new();
    node.add_intel(0, "0000:00:02.0", 0x7d55, "i915", 2);
    node.add_intel(1, "0000:03:00.0", 0x56a0, "i915", 1);
    node.add_intel(2, "0000:07:00.0", 0xe20b, "xe", 1);
    assert_lists(
        &node,
        Runtime::LevelZero,
        &[
            ("", "2 1 0"),
            ("ZE=0", "1"),
            ("ZE=0.0", "1"),
            ("ZE=0|ZE_ENABLE_PCI_ID_DEVICE_ORDER=2", "0"),
            ("ZE=0|ZE_ENABLE_PCI_ID_DEVICE_ORDER=true", "1"),
            ("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", "2 1 0"),
        ],
    );
    assert_has_note(&node.list("ZE=0,1"), "grouped-by-family");
}

#[test]
fn the_first_card_found_chooses_the_hierarchy() {
    let node = Node::new();
    node.add_intel(0, &Node::pci(1), 0x56a0, "i915", 1);
    node.add_intel(1, &Node::pci(0), 0x0bd6, "xe", 2);
    assert_has_note(&node.list(""), "hierarchy-assumed");
    node.remove("dev/dri/by-path");
    assert_lists(&node, Runtime::LevelZero, &[("", "0 1"), ("HIERARCHY=FLAT", "0.0 0.1 1")]);
}

#[test]
fn masks_are_bytes() {
    let node = Node::nvidia(4);
    let list =
        Query::new().root(node.root()).env([("CUDA_VISIBLE_DEVICES", OsStr::from_bytes(b"2\xff,1"))]).run().unwrap();
    assert_eq!(indices(&list), "2 1");
    assert_contains!(list.explain().to_string(), "2\\xff,1");
}
