//! The parsers of kernel files, of the topology file and of a probe's reply, fed through a node file.
//! An input is a byte that chooses a file, a byte for how much of it to keep, and what follows that.
#![no_main]

mod exercise;

use std::sync::LazyLock;

use serde_json::{Value, json};
use visdev::{NodeFile, Query};

/// A node with all three vendors, and the JSON pointer of each text in it.
static NODE: LazyLock<(Value, Vec<String>)> = LazyLock::new(|| {
    let mut node: Value = serde_json::from_str(include_str!("../../data/node-format-1.json")).unwrap();
    let xml = r#"<system><cpu numaid="0"><pci busid="ffff:ff:01.0"><pci busid="0000:10:00.0"/></pci></cpu></system>"#;
    node["files"]["/var/run/nvidia-topologyd/virtualTopology.xml"] = json!({ "data": xml });
    // With no NIC behind a switch, the topology file is read.
    node["files"]["/sys/class/infiniband"]["names"] = json!(["mlx5_2"]);
    let mut pointers = vec!["/replies/cuda".to_owned()];
    for (path, entry) in node["files"].as_object().unwrap() {
        let file = format!("/files/{}", path.replace('/', "~1"));
        pointers.extend(
            ["/data", "/link", "/names/0"]
                .iter()
                .filter(|part| entry.pointer(part).is_some())
                .map(|part| format!("{file}{part}")),
        );
    }
    (node, pointers)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [which, kept, added @ ..] = data else { return };
    let (mut node, pointers) = (NODE.0.clone(), &NODE.1);
    let text = node.pointer_mut(&pointers[usize::from(*which) % pointers.len()]).unwrap();
    let start = text.as_str().unwrap_or_default().chars().take(usize::from(*kept)).collect::<String>();
    *text = (start + &String::from_utf8_lossy(added)).into();
    if let Ok(node) = NodeFile::from_json(node.to_string().as_bytes()) {
        Query::new().node(node).env([("", ""); 0]).run_all().unwrap().iter().for_each(exercise::exercise);
    }
});
