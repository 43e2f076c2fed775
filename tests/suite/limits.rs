//! Input beyond the limits is refused quickly, here under a cap on memory and CPU time.

use std::process::Command;

use visdev::{Certainty, ErrorKind, Query};

use crate::support::{Finish, Node, PROGRAM, command, function, indices, rdma};

fn capped(node: &Node, line: &str, env: &str) -> Command {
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
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("131072"), "{error}");
    for token in ["0-4000000000,", "GPU-a,", "1,"] {
        let env = format!("HIP={}", token.repeat(130_000 / token.len()));
        assert_eq!(capped(&node, "\"$V\" explain --root \"$ROOT\"", &env).finish().status, 1, "{token}");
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
    node.add(rdma("mlx5_0", "ACTIVE", 100, function("pci0000:00/0000:00:05.0", -1)));
    std::fs::File::create(node.path("huge")).unwrap().set_len(1 << 36).unwrap();
    let rows = [
        ("\"$V\" list --node \"$ROOT/huge\"", "16 MiB"),
        ("\"$V\" list --node /dev/zero", "16 MiB"),
        ("NCCL_TOPO_FILE=/dev/zero \"$V\" topo --root \"$ROOT\"", "size limit"),
        ("\"$V\" check < /dev/zero", "1 MiB"),
        ("\"$V\" env --root \"$ROOT\" --devices 0-4000000000", "more than 65536"),
        ("\"$V\" env --root \"$ROOT\" --devices 0-65535,0-65535", "more than 65536"),
        ("\"$V\" pick --root \"$ROOT\" --policy closest --cpus 0-4000000000", "65535"),
        ("\"$V\" topo --root \"$ROOT\" --nic-filter '(a{999}){999}'", "size limit"),
    ];
    for (line, words) in rows {
        capped(&node, line, "").finish().fails(2, words);
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let node = Node::nvidia(2);
    node.write("deep.xml", "<system>".repeat(400_000))
        .write("deep.json", format!("{{\"files\":{}", "[".repeat(1_000_000)));
    capped(&node, "NCCL_TOPO_FILE=\"$ROOT/deep.xml\" \"$V\" topo --root \"$ROOT\"", "")
        .finish()
        .fails(2, "levels deep");
    capped(&node, "\"$V\" list --node \"$ROOT/deep.json\"", "").finish().fails(2, "cut short");
    assert_eq!(capped(&node, "\"$V\" check < \"$ROOT/deep.json\"", "").finish().status, 1);
}
