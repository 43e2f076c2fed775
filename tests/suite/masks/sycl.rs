//! Tests SYCL's device list, and how `ONEAPI_DEVICE_SELECTOR` affects the notes and normal forms of other runtimes. The
//! expected lists follow the real runtime. What a wrong selector was meant to say is model-labelled.

use serde_json::json;
use visdev::{Certainty, ErrorKind, List, Query, Runtime, Severity, Startup};

use crate::builder::machine::Machine;
use crate::support::{
    Finish, Node, apply_change, fake_probe_child, field_values, has_note, indices, parse_env, problem_codes,
};

fn sycl_list(node: &Node, env: Vec<(String, String)>) -> List {
    Query::new().root(node.root()).runtime(Runtime::Sycl).env(env).run().unwrap()
}

fn selector(change: &visdev::Change) -> &str {
    change.set().find(|(name, _)| *name == "ONEAPI_DEVICE_SELECTOR").map_or("", |(_, value)| value)
}

#[test]
fn the_loader_has_quirks_of_its_own() {
    let rows = [
        ("level_zero:GPU", ""),
        ("LEVEL_ZERO:GPU", "0 1 2 3"),
        ("level_zero:GPU;level_zero:cpu", "0 1 2 3"),
        ("!level_zero:1;", ""),
        (";!level_zero:1", "0 2 3"),
        ("!level_zero:,1", "0 2 3"),
        ("!LEVEL_ZERO:1", "0 2 3"),
        ("!level_zero:+1", "0 2 3"),
        ("!level_zero:1|UR_LOADER_PRELOAD_FILTER=", ""),
        ("!level_zero:1|UR_LOADER_PRELOAD_FILTER=on", "0 2 3"),
    ];
    let node = Node::intel(4, 1);
    for (value, expected) in rows {
        assert_eq!(indices(&sycl_list(&node, parse_env(&format!("SELECTOR={value}")))), expected, "{value}");
    }
    assert_eq!(sycl_list(&node, parse_env("SELECTOR=level_zero:gpu.*")).startup(), Startup::Fails);
}

#[test]
fn sycl_does_not_take_all_of_level_zeros_list_as_it_is() {
    let mixed = Node::from_machine(&Machine::load("intel-mixed-tiles").unwrap());
    assert_eq!(indices(&sycl_list(&mixed, parse_env("HIERARCHY=COMBINED"))), "0.0 0.1 2.0 2.1");
    let node = Node::intel(2, 4);
    assert_eq!(indices(&sycl_list(&node, parse_env("HIERARCHY=COMPOSITE|ZE=0.1,0.3|SELECTOR=level_zero:0.1"))), "0.3");
    let caught = sycl_list(&node, parse_env("ZE=all"));
    assert_eq!((caught.startup(), caught.certainty(), caught.len()), (Startup::Ok, Certainty::Assumed, 0));
    assert_eq!(sycl_list(&node, parse_env("ZE=0,,1")).startup(), Startup::Fails);
}

#[test]
fn under_auto_a_selector_that_throws_or_hides_everything_gets_a_fix() {
    let rows = [
        ("level_zero:gpu:2", "level_zero:2"),
        ("level_zero:gpu:0,level_zero:gpu:2", "level_zero:0,2"),
        ("ext_oneapi_level_zero:gpu:1", "level_zero:1"),
        ("level_zero:gpu,opencl:gpu", "level_zero:gpu;opencl:gpu"),
        ("level_zero: 1", "level_zero:1"),
        (" level_zero:1", "level_zero:1"),
        ("level_zero:gpu\r", "level_zero:gpu"),
        ("\"*:gpu\"", "*:gpu"),
        ("level_zero:GPU", "level_zero:gpu"),
        ("level-zero:1", "level_zero:1"),
        ("level_zero", "level_zero:*"),
        ("0,1", "level_zero:0,1"),
        ("gpu:3", "level_zero:3"),
        ("!level_zero:1", "level_zero:0,2,3"),
        ("level_zero:*;!level_zero:1,2;!opencl:*", "level_zero:0,3;!opencl:*"),
        ("level_zero:1.0", "level_zero:2"),
        ("level_zero:9", "level_zero:*"),
        ("level_zero:3|ZE=2,3", "level_zero:1"),
        ("level_zero:gpu:1|ZE=0-2", "level_zero:1"),
        ("opencl:gpu", "opencl:gpu;level_zero:*"),
        ("", ""),
    ];
    let node = Node::intel(2, 2);
    for (value, meant) in rows {
        let env = parse_env(&format!("SELECTOR={value}"));
        let list = Query::new().root(node.root()).env(env.clone()).run().unwrap();
        let note = &list.notes()[0];
        assert_eq!((list.startup(), note.severity()), (Startup::Ok, Severity::Warning), "{value:?}");
        assert_eq!(selector(note.fix().unwrap()), meant, "{value:?}");
        assert_eq!(sycl_list(&node, env.clone()).notes()[0].severity(), Severity::Error, "{value:?}");
        let after = sycl_list(&node, apply_change(&env, note.fix().unwrap()));
        assert!(!after.is_empty(), "{value:?}: {:?}", after.notes());
        assert_eq!(problem_codes(&after), [""; 0], "{value:?}: {:?}", after.notes());
    }
}

#[test]
fn a_selector_that_works_is_no_warning_under_auto() {
    let node = Node::intel(2, 2);
    for (value, filters) in [("level_zero:1", true), ("level_zero:0-2", true), ("opencl:gpu;level_zero:gpu", false)] {
        let list = node.list(&format!("SELECTOR={value}"));
        assert_eq!((problem_codes(&list), has_note(&list, "filters-again")), (vec![], filters), "{value}");
    }
}

#[test]
fn sycls_list_has_a_note_for_every_mistake_in_the_selector() {
    let rows = [
        ("SELECTOR=level_zero:0-1", "mask-range", "level_zero:0,1"),
        ("SELECTOR=level_zero:0-1;opencl:*;!*:cpu", "mask-range", "level_zero:0,1;opencl:*;!*:cpu"),
        ("SELECTOR=level_zero:0 2", "mask-syntax", "level_zero:0,2"),
        ("SELECTOR=level_zero:1,9", "out-of-range", "level_zero:1"),
        ("SELECTOR=level_zero:1,2|ZE=1,2", "double-filter", "level_zero:*"),
        ("SELECTOR=level_zero:1.0,1.0", "repeated-device", "level_zero:1.0"),
        ("SELECTOR=level_zero:1,1.0", "repeated-device", "level_zero:1"),
        ("SELECTOR=!level_zero:1.0|UR_LOADER_PRELOAD_FILTER=0", "mask-syntax", "level_zero:0,1.1,2"),
        ("SELECTOR=level_zero:2,0", "order-ignored", "-"),
        ("SYCL_DEVICE_FILTER=level_zero:gpu:1", "ignored-variable", "level_zero:1"),
        ("SYCL_DEVICE_ALLOWLIST=BackendName:level_zero", "driver-override", "-"),
    ];
    let node = Node::intel(3, 2);
    for (env, code, meant) in rows {
        let list = sycl_list(&node, parse_env(&format!("HIERARCHY=COMPOSITE|{env}")));
        assert_eq!((problem_codes(&list), list.notes()[0].fix().map_or("-", selector)), (vec![code], meant), "{env}");
    }
}

#[test]
fn a_tile_keeps_its_number_when_the_mask_hides_the_tile_before_it() {
    // The mask leaves tile 1 of card 0 as device 0, and the tiles of card 1 as devices 1 and 2.
    let list = sycl_list(&Node::intel(2, 2), parse_env("ZE=1,2,3|SELECTOR=level_zero:0.1"));
    assert_eq!(list.notes()[0].fix().map(selector), Some("level_zero:0"), "{:#?}", list.notes());
}

#[test]
fn explain_has_a_stage_for_the_selector() {
    let outcome = Node::intel(2, 2).visdev("explain --json --runtime sycl", "ZE=1,3|SELECTOR=opencl:0;*:1,5").finish();
    let answer: serde_json::Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!(field_values(&answer["stages"], "variable"), "ZE_AFFINITY_MASK ONEAPI_DEVICE_SELECTOR");
    let tokens = &answer["stages"][1]["tokens"];
    assert_eq!(
        (field_values(tokens, "fate"), field_values(tokens, "start")),
        ("skipped keeps skipped".into(), "7 11 13".into())
    );
}

#[test]
fn the_normal_form_moves_the_numbers_into_the_mask() {
    let node = Node::intel(3, 2);
    let form = |env: &str| {
        let change = sycl_list(&node, parse_env(env)).normal_form().unwrap();
        let mask = change.set().find(|(name, _)| *name == "ZE_AFFINITY_MASK").unwrap().1;
        format!("{mask} {}", selector(&change))
    };
    assert_eq!(form("ZE=1,4"), "1,4 ");
    assert_eq!(form("ZE=1,4|SELECTOR=level_zero:1"), "4 level_zero:*");
    assert_eq!(form("HIERARCHY=COMPOSITE|SELECTOR=level_zero:1.*"), "1.0,1.1 level_zero:*.*");
    assert_eq!(form("HIERARCHY=COMPOSITE|SELECTOR=level_zero:0,2.1,2.0"), "0,2.0,2.1 level_zero:0,1.1,1.0");
    let twice = sycl_list(&node, parse_env("HIERARCHY=COMPOSITE|SELECTOR=level_zero:1,1.0"));
    assert_eq!(twice.normal_form().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn env_and_run_leave_no_selector_that_points_past_the_mask() {
    let seen = |node: &Node, arguments: &str, value: &str| {
        let run = format!("run --local-rank 1 {arguments} -- printenv ONEAPI_DEVICE_SELECTOR");
        node.visdev(&run, &format!("SELECTOR={value}")).finish().ok().trim().to_owned()
    };
    let intel = Node::intel(2, 2);
    assert_eq!(seen(&intel, "", "level_zero:3"), "level_zero:*");
    assert_eq!(seen(&intel, "", "level_zero:2;opencl:2"), "level_zero:*;opencl:gpu");
    assert_eq!(seen(&intel, "--runtime sycl", "level_zero:2,3"), "level_zero:*");
    assert_eq!(seen(&intel, "", "opencl:gpu;level_zero:gpu"), "opencl:gpu;level_zero:gpu");
    assert_eq!(seen(&intel, "--bind none", "level_zero:3"), "level_zero:3");
    assert_eq!(seen(&Node::nvidia(2), "", "cuda:0,1;opencl:cpu"), "cuda:gpu;opencl:cpu");
    assert_eq!(seen(&Node::amd(2), "", "hip:1"), "hip:gpu");
    // Where the list stays whole, the selector still means what it did.
    assert_eq!(selector(&intel.list("SELECTOR=level_zero:3").normal_form().unwrap()), "");
    assert_eq!(selector(&intel.list("SELECTOR=level_zero:3").narrow(&[2, 3]).unwrap()), "level_zero:*");
}

#[test]
fn the_strings_follow_sycls_list_and_qudas_copies_the_selector() {
    let node = Node::intel(2, 2);
    let list = sycl_list(&node, parse_env("SELECTOR=level_zero:3,1"));
    assert_eq!(list.topology_string(&[1, 2]).unwrap(), ",topo=1x2,order=0.1:1.1");
    assert_eq!(list.quda_topology_string(&[1, 1, 1, 2]).unwrap(), ",topo=1112,order=level_zero:3,1");
    assert_eq!(sycl_list(&node, parse_env("ZE=1")).quda_topology_string(&[1, 1, 1, 2]).unwrap(), ",topo=1112");
    assert_eq!(sycl_list(&node, parse_env("SELECTOR=level_zero:1\r")).quda_topology_string(&[1; 4]).ok(), None);
}

#[test]
fn a_probe_asks_level_zero_and_cannot_settle_an_allowlist() {
    let node = Node::intel(3, 1);
    let devices = [0, 2].map(|card| format!("device\\tvendor=intel\\tpci={}\\n", Node::pci(card))).concat();
    let helper = fake_probe_child(&node, &format!("printf 'visdev-probe 1\\n{devices}listed\\n' >&3"));
    let ask = |env: &str| {
        let env = format!("VISDEV_HELPER={}|SELECTOR=level_zero:1|{env}", helper.display());
        let list = node.visdev("list --json --runtime sycl --probe always", &env).finish().json();
        json!([list["source"], list["certainty"], field_values(&list["devices"], "index")])
    };
    assert_eq!(ask(""), json!(["runtime", "exact", "2"]));
    assert_eq!(ask("SYCL_DEVICE_ALLOWLIST=BackendName:opencl"), json!(["runtime", "unknown", "2"]));
}

#[test]
fn a_probe_keeps_the_warning_about_a_card_that_does_not_exist() {
    let node = Node::intel(2, 1);
    let reply = format!(r"visdev-probe 1\ndevice\tvendor=intel\tpci={}\nothers\t0\nlisted\n", Node::pci(0));
    let helper = fake_probe_child(&node, &format!("printf '{reply}' >&3"));
    for probe in ["never", "always"] {
        let env = format!("VISDEV_HELPER={}|ZE=0,0000:99:00.0", helper.display());
        let list = node.visdev(&format!("list --json --runtime sycl --probe {probe}"), &env).finish().json();
        assert_eq!(list["source"], if probe == "never" { "kernel" } else { "runtime" }, "{list}");
        assert_contains!(field_values(&list["notes"], "code"), "unknown-device", "{probe}");
    }
}
