//! Tests that very large or deeply nested input is handled or refused within limits on memory, stack and CPU time.

use std::process::Command;

use visdev::{Certainty, ErrorKind, NodeFile, Query, Runtime};

use crate::support::{Finish, Node, PROGRAM, command, indices, pci_function, rdma_nic};

fn shell_with_limits(node: &Node, line: &str, env: &str) -> Command {
    let mut shell = command("sh", env);
    shell.env("V", PROGRAM).env("ROOT", node.root()).args(["-c", &format!("ulimit -v 300000; ulimit -t 20; {line}")]);
    shell
}

#[test]
fn the_longest_mask_is_predicted_and_a_longer_one_refused() {
    let node = Node::amd(2);
    let with_mask = |mask: String| Query::new().root(node.root()).env([("HIP_VISIBLE_DEVICES", mask)]).run();
    assert_eq!(indices(&with_mask("1,".repeat(64 << 10)).unwrap()), "1");
    let error = with_mask("1,".repeat((64 << 10) + 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    assert_contains!(error.to_string(), "131072");
    for token in ["0-4000000000,", "GPU-a,", "1,"] {
        let env = format!("HIP={}", token.repeat(130_000 / token.len()));
        assert_eq!(shell_with_limits(&node, "\"$V\" explain --root \"$ROOT\"", &env).finish().status, 1, "{token}");
    }
}

#[test]
fn a_kernel_file_is_read_whole_up_to_its_limit() {
    let node = Node::nvidia(1);
    let path = node.path(&format!("proc/driver/nvidia/gpus/{}/information", Node::pci(0)));
    let text = std::fs::read_to_string(&path).unwrap();
    let certainty = |size: usize| {
        std::fs::write(&path, "\n".repeat(size - text.len()) + &text).unwrap();
        node.list("").certainty()
    };
    for size in [2047, 2048, 2049, 6144, 64 << 10] {
        assert_eq!(certainty(size), Certainty::Exact, "{size}");
    }
    assert_eq!(certainty((64 << 10) + 1), Certainty::Unknown);
}

#[test]
fn endless_input_is_refused() {
    let node = Node::nvidia(2);
    node.add(rdma_nic("mlx5_0", "ACTIVE", 100, pci_function("pci0000:00/0000:00:05.0", -1)));
    std::fs::File::create(node.path("huge")).unwrap().set_len(1 << 36).unwrap();
    let rows = [
        ("\"$V\" list --node \"$ROOT/huge\"", "16 MiB"),
        ("\"$V\" list --node /dev/zero", "16 MiB"),
        ("NCCL_TOPO_FILE=/dev/zero \"$V\" topo --root \"$ROOT\"", "size limit"),
        ("\"$V\" env --root \"$ROOT\" --devices 0-4000000000", "more than 65536"),
        ("\"$V\" env --root \"$ROOT\" --devices 0-65535,0-65535", "more than 65536"),
        ("\"$V\" pick --root \"$ROOT\" --policy closest --cpus 0-4000000000", "65535"),
        ("\"$V\" topo --root \"$ROOT\" --nic-filter '(a{999}){999}'", "size limit"),
    ];
    for (line, words) in rows {
        shell_with_limits(&node, line, "").finish().fails(2, words);
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let node = Node::nvidia(2);
    node.write("deep.xml", "<system>".repeat(400_000))
        .write("deep.json", format!("{{\"files\":{}", "[".repeat(1_000_000)));
    shell_with_limits(&node, "NCCL_TOPO_FILE=\"$ROOT/deep.xml\" \"$V\" topo --root \"$ROOT\"", "")
        .finish()
        .fails(2, "levels deep");
    shell_with_limits(&node, "\"$V\" list --node \"$ROOT/deep.json\"", "").finish().fails(2, "truncated");
    assert_eq!(shell_with_limits(&node, "\"$V\" check < \"$ROOT/deep.json\"", "").finish().status, 1);
}

#[test]
fn a_node_file_needs_only_a_few_times_its_size() {
    let node = Node::nvidia(2);
    let capture = node.query("").capture().unwrap().to_json();
    let many = |item: &dyn Fn(usize) -> String, count| (0..count).map(item).collect::<Vec<_>>().join(",");
    let rows = [
        ("\"files\":{", format!("\"x\":{{\"data\":[{}]}},", many(&|_| "0".into(), 7_000_000)), None),
        ("\"files\":{", many(&|n| format!("\"{n}\":{{}}"), 130_000) + ",", None),
        ("\"files\":{", many(&|n| format!("\"{n}\":{{}}"), 1_000_000) + ",", Some("131072 strings")),
        (
            "\"files\":{",
            format!("\"x\":{{\"names\":[{}]}},", many(&|_| "\"\"".into(), 5_000_000)),
            Some("131072 strings"),
        ),
        (
            "\"replies\":{",
            format!("\"cuda\":\"visdev-probe 1\\n{}\"", "device\\n".repeat(1_900_000)),
            Some("4096 devices"),
        ),
    ];
    for (after, filling, refusal) in rows {
        node.write("node.json", capture.replace(after, &format!("{after}{filling}")));
        let outcome = shell_with_limits(&node, "ulimit -v 100000; \"$V\" list --node \"$ROOT/node.json\"", "").finish();
        match refusal {
            Some(words) => outcome.fails(2, words),
            None => assert_contains!(outcome.ok(), "2 GPUs"),
        }
    }
}

/// A thread of an MPI library, or any thread under musl, may have only 128 KiB of stack.
#[test]
fn no_input_overflows_a_stack_of_128_kib() {
    let node = Node::intel(2, 2).with_nics(1);
    let work = || {
        let list = node.list("");
        for (open, close) in [("(", ")"), ("(a|", ")*"), ("(?i:b", "){1,2}"), ("[a", "]"), ("", "?"), ("(x+|y", "z)+?")]
        {
            for depth in (1..=42).chain([250, 300]) {
                let pattern = format!("{}a{}", open.repeat(depth), close.repeat(depth));
                let found = format!("name:{pattern}").parse().and_then(|selector| list.find(&selector).map(drop));
                assert!(depth < 250 || found.is_err_and(|error| error.to_string().contains("(40)")), "{pattern}");
                let _ = node.query("").nic_filter(&pattern).run().map(|list| list.locality().is_ok());
                let _ = node.query("").env([("ZE_AFFINITY_MASK", format!("name:{pattern}"))]).run().unwrap();
            }
        }
        for nested in ["[".repeat(100_000), "{\"a\":".repeat(100_000)] {
            for start in ["{\"x\":", "{\"kind\":\"visdev-node\",\"format\":1,\"files\":{\"x\":{\"data\":"] {
                NodeFile::from_json(format!("{start}{nested}").as_bytes()).expect_err(start);
            }
        }
        for (name, piece) in
            [("ONEAPI_DEVICE_SELECTOR", "*:*.*;"), ("ONEAPI_DEVICE_SELECTOR", "0-9 "), ("ZE_AFFINITY_MASK", "0.")]
        {
            let list = node.query("").runtime(Runtime::Sycl).env([(name, piece.repeat(20_000))]).run().unwrap();
            assert!(!list.explain().to_string().is_empty(), "no explanation of a long {name}");
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, work).unwrap().join()
    })
    .unwrap();
}

#[test]
fn a_long_map_with_the_most_ranks_needs_less_than_a_gigabyte() {
    let (node, map) = (Node::nvidia(8), ["0-7"; 8192].join(","));
    for line in ["pick --local-rank 1 --local-size 4096", "plan --ranks 4096"] {
        let script = format!("ulimit -v 1000000; exec \"$0\" {line} --share --json --devices \"$1\"");
        command("sh", "").args(["-c", &script, PROGRAM, &map]).env("VISDEV_ROOT", node.root()).finish().json();
    }
}

#[test]
fn a_mask_with_many_empty_entries_is_checked_quickly_where_the_gpus_are_unknown() {
    let env = format!("HIP=0{}", ",".repeat(130_000));
    let outcome = shell_with_limits(&Node::named("wsl"), "$V list --root $ROOT --runtime hip --json", &env).finish();
    assert_contains!(outcome.out, "unknown", "{}", outcome.err);
}
