//! Tests that discovery opens only the kernel files that it needs, and each of them once.

use crate::support::{Finish, Node, pci_function};

fn opened_files(node: &Node, arguments: &str, env: &str) -> Vec<String> {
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
        let before = opened_files(&node, "list", "");
        assert!((20..=most).contains(&before.len()), "{} files: {before:#?}", before.len());
        assert!(before.windows(2).all(|pair| pair[0] != pair[1]), "{before:#?}");
        for path in &before {
            assert_not_contains!(path, "infiniband");
            assert!(!path.starts_with("dev/") || path == "dev/dri/by-path", "{path} was opened");
        }
        for number in 0..400 {
            node.add(pci_function(&format!("pci0010:00/0010:{:02x}:{:02x}.0", number / 32, number % 32), 0));
        }
        assert_eq!(opened_files(&node, "list", ""), before);
        let with_nics = opened_files(&node, "topo", "");
        assert!(with_nics.windows(2).all(|pair| pair[0] != pair[1]), "{with_nics:#?}");
    }
}

#[test]
fn hidden_cards_and_other_vendors_cost_no_reads() {
    let node = Node::amd(4);
    node.add_nvidia(4, "NVIDIA A100", 0x20b0);
    let paths = opened_files(&node, "list --runtime hip", "ROCR=2");
    assert_eq!(paths.iter().filter(|path| path.ends_with("numa_node")).count(), 1);
    assert!(!paths.iter().any(|path| path.ends_with("information")), "{paths:#?}");
}
