//! Property tests on random masks. Each runtime's parser is compared with a simple model, and every fix and normal form
//! must give the expected list without a warning.

use std::cell::Cell;

use proptest::prelude::*;
use visdev::{Certainty, List, NodeFile, Query, Runtime, Startup, keys_collide};

use crate::support::{Node, apply_change, check_property, indices, problem_codes};

type Variables = Vec<(String, String)>;

fn run(node: &NodeFile, runtime: Runtime, env: &Variables) -> List {
    Query::new().node(node.clone()).runtime(runtime).env(env.iter().cloned()).run().unwrap()
}

/// Checks a grammar on lists of small numbers, where `model` says what is kept of them on 6 GPUs.
fn check_against_model(node: Node, runtime: Runtime, variable: &str, model: fn(&[i32]) -> Vec<i32>) {
    let node = node.query("").capture().unwrap();
    check_property(900, prop::collection::vec(-1..8, 1..9), |numbers| {
        let join = |numbers: &[i32], separator| numbers.iter().map(i32::to_string).collect::<Vec<_>>().join(separator);
        assert_eq!(
            indices(&run(&node, runtime, &vec![(variable.into(), join(&numbers, ","))])),
            join(&model(&numbers), " ")
        );
    });
}

fn valid_prefix(numbers: &[i32]) -> Vec<i32> {
    numbers.iter().copied().take_while(|number| (0..6).contains(number)).collect()
}

fn is_first_occurrence(numbers: &[i32], position: usize) -> bool {
    !numbers[..position].contains(&numbers[position])
}

#[test]
fn cuda_fails_on_a_repeat() {
    check_against_model(Node::nvidia(6), Runtime::Cuda, "CUDA_VISIBLE_DEVICES", |numbers| {
        Some(valid_prefix(numbers))
            .filter(|kept| (0..kept.len()).all(|position| is_first_occurrence(kept, position)))
            .unwrap_or_default()
    });
}

#[test]
fn rocr_stops_at_a_repeat() {
    check_against_model(Node::amd(6), Runtime::Rocr, "ROCR_VISIBLE_DEVICES", |numbers| {
        (0..valid_prefix(numbers).len())
            .take_while(|&position| is_first_occurrence(numbers, position))
            .map(|position| numbers[position])
            .collect()
    });
}

#[test]
fn hip_skips_a_repeat() {
    check_against_model(Node::amd(6), Runtime::Hip, "HIP_VISIBLE_DEVICES", |numbers| {
        (0..valid_prefix(numbers).len())
            .filter(|&position| is_first_occurrence(numbers, position))
            .map(|position| numbers[position])
            .collect()
    });
}

#[test]
fn level_zero_takes_a_set() {
    check_against_model(Node::intel(6, 1), Runtime::LevelZero, "ZE_AFFINITY_MASK", |numbers| {
        (0..6).filter(|card| numbers.contains(card)).collect()
    });
}

fn environments() -> impl Strategy<Value = Variables> {
    let token = prop_oneof![
        8 => "[0-4]", 2 => "[0-2]\\.[0-2]", 1 => "[0-3]-[0-5]", 2 => "(GPU|GPU|MIG|gpu)-(a[0-4]){0,2}", 1 => "(0000:)?1[0-3]:00\\.0",
        1 => "( |\\+|0|0x|cuda:|-)[0-3](\r| |x)?", 1 => "(all|none|NoDevFiles|default|\"\"| |)", 1 => "\\PC{1,3}",
    ];
    let mask = (prop::collection::vec(token, 1..4), "(,|,|,|,|;| |, )", "(||||||\"|')")
        .prop_map(|(tokens, separator, quote)| format!("{quote}{}{quote}", tokens.join(&separator)));
    let item = "[0-5]|[0-5]|[0-2]\\.[0-2*]|\\*|\\*\\.\\*|gpu|cpu|GPU|[0-2]-[0-4]|gpu:[0-3]| 1|2\r|-1|fpga|";
    let term = format!(
        "(|||||!)(level_zero:|level_zero:|level_zero:|\\*:|opencl:|cuda:|level-zero:|)({item})(,({item})){{0,2}}"
    );
    let selector = prop::string::string_regex(&format!("{term}([;;;,]{term}){{0,2}}")).unwrap();
    let masks = "(CUDA|CUDA|HIP|ROCR|ROCR|ROCM)_VISIBLE_DEVICES|ZE_AFFINITY_MASK|ZE_AFFINITY_MASK|NEO_ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL";
    let variable = prop_oneof![
        6 => (masks, mask),
        2 => ("ONEAPI_DEVICE_SELECTOR", selector),
        1 => ("UR_LOADER_PRELOAD_FILTER", "0"),
        1 => ("ZE_FLAT_DEVICE_HIERARCHY", "FLAT|COMPOSITE|COMPOSITE|COMBINED|flat"),
        1 => ("CUDA_DEVICE_ORDER|ZE_ENABLE_PCI_ID_DEVICE_ORDER", "PCI_BUS_ID|1|true"),
    ];
    prop::collection::vec(variable, 0..4)
}

/// Runs `test` on random environments, on a node of each kind.
fn on_every_node(test: impl Fn(&List, &Variables, &dyn Fn(&Variables) -> List)) {
    let (confined, two_vendors, families) = (Node::amd(5), Node::amd(3), Node::intel(2, 4));
    confined.remove("dev/dri/renderD128").remove("dev/dri/renderD130");
    two_vendors.add_nvidia(3, "NVIDIA A100", 0x20b0);
    families.add_intel(2, "0000:00:02.0", 0x46a6, "i915", 1);
    families.remove("dev/dri/by-path");
    let mixed_tiles = Node::intel(2, 4);
    mixed_tiles.add_intel(2, &Node::pci(2), 0x0bda, "i915", 1);
    let nodes = [
        (Node::nvidia(4), Runtime::Cuda),
        (Node::mixed_nvidia(), Runtime::Cuda),
        (Node::amd(4), Runtime::Hip),
        (confined, Runtime::Hip),
        (Node::partitioned_amd(), Runtime::Rocr),
        (two_vendors, Runtime::Hip),
        (Node::intel(3, 2), Runtime::LevelZero),
        (families, Runtime::LevelZero),
        (Node::intel(3, 2), Runtime::Sycl),
        (mixed_tiles, Runtime::Sycl),
        (Node::new(), Runtime::Auto),
    ];
    for (node, runtime) in nodes {
        let node = node.query("").capture().unwrap();
        check_property(900, environments(), |env| {
            test(&run(&node, runtime, &env), &env, &|env| run(&node, runtime, env))
        });
    }
}

#[test]
fn a_fix_leaves_no_warning() {
    on_every_node(|list, env, run| {
        for fix in list.notes().iter().filter_map(|note| note.fix()) {
            assert_eq!(problem_codes(&run(&apply_change(env, fix))), [""; 0], "{fix}");
            assert!(fix.set().all(|(_, value)| !value.is_empty()), "the fix sets an empty value: {fix}");
        }
    });
}

#[test]
fn the_normal_form_keeps_the_list_has_no_warning_and_is_idempotent() {
    on_every_node(|list, env, run| {
        let Ok(change) = list.normal_form() else {
            let overlaps = |gpu: &visdev::Device| {
                list.iter().filter(|other| keys_collide(gpu.key().unwrap(), other.key().unwrap())).count() > 1
            };
            return assert!(
                list.certainty() == Certainty::Unknown || list.startup() == Startup::Fails || list.iter().any(overlaps),
                "no normal form for {list:#?}"
            );
        };
        let env = apply_change(env, &change);
        let after = run(&env);
        let facts = |list: &List| {
            list.iter().map(|gpu| format!("{:?}", (gpu.key(), gpu.uuid(), gpu.tiles()))).collect::<Vec<_>>()
        };
        assert_eq!(
            (facts(&after), problem_codes(&after), after.certainty()),
            (facts(list), vec![], Certainty::Exact),
            "{change}"
        );
        let as_map = |env: Variables| env.into_iter().collect::<std::collections::BTreeMap<_, _>>();
        assert_eq!(as_map(apply_change(&env, &after.normal_form().unwrap())), as_map(env));
    });
}

#[test]
fn after_narrowing_sycl_still_sees_the_device() {
    let checked = Cell::new(0);
    let node = Node::intel(3, 2).query("").capture().unwrap();
    for runtime in [Runtime::LevelZero, Runtime::Sycl] {
        check_property(900, environments(), |env| {
            let list = run(&node, runtime, &env);
            if let (true, Ok(change)) = (list.len() > 1, list.narrow(&[1])) {
                checked.set(checked.get() + 1);
                let after = run(&node, Runtime::Sycl, &apply_change(&env, &change));
                assert!(!after.is_empty(), "SYCL sees no device after {change}");
                for gpu in after.iter() {
                    assert_eq!(gpu.pci(), list[1].pci(), "{change}");
                }
            }
        });
    }
    assert_ne!(checked.get(), 0, "no random list could be narrowed");
}

#[test]
fn whatever_is_shown_is_printable_ascii() {
    on_every_node(|list, _, _| {
        let text = list.explain().to_string() + &serde_json::to_string(&list.explain()).unwrap();
        assert!(text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{text:?}");
    });
}
