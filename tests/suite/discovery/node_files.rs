//! Tests node files, which `visdev capture` writes and `--node` replays.

use serde_json::Value;
use visdev::{ErrorKind, NodeFile, Query};

use crate::support::{CHECKOUT, Finish, Node, field_values, indices, parse_env, visdev};

/// Never edit or remake these files: they stand for those that users have saved.
const FORMAT_1: &str = include_str!("../../data/node-format-1.json");

const RELEASE_1_1_0: &str = include_str!("../../data/node-1.1.0.json");

const RELEASE_1_2_0: &str = include_str!("../../data/node-1.2.0.json");

const RELEASE_1_3_0: &str = include_str!("../../data/node-1.3.0.json");

fn without_origin(mut answer: Value) -> Value {
    let object = answer.as_object_mut().unwrap();
    object.remove("source");
    // A pick's line has room for few remarks, and the replay's own takes some of it.
    let is_pick = object.contains_key("local_rank");
    if let Some(notes) = object.get_mut("notes").and_then(Value::as_array_mut) {
        notes.retain(|note| note["code"] != "replay" && !(is_pick && note["severity"] == "info"));
    }
    answer
}

#[test]
fn every_command_gives_the_same_answer_on_a_capture() {
    let launcher = "MPI_LOCALRANKID=1|MPI_LOCALNRANKS=2";
    let nodes = [
        (Node::nvidia(4).with_nics(2), "CUDA=2,1|REFUSE=nvidia15:1", "CUDA=GPU-a3|REFUSE=nvidia15:1"),
        (
            Node::amd(4).with_nics(2),
            "ROCR=2,0|HIP=1,0|REFUSE=nodes/1/properties:1",
            "HIP=2|REFUSE=nodes/1/properties:1",
        ),
        (Node::intel(2, 2).with_nics(1), "HIERARCHY=COMPOSITE|ZE=0.1,1", "ZE=1,2"),
    ];
    for (node, captured, other) in nodes {
        node.write("proc/sys/kernel/random/boot_id", "5b0c6e1a");
        node.write("node.json", node.visdev("capture", &format!("{captured}|{launcher}")).finish().ok());
        let placements = ["pick --meet never --policy closest --cpus 1", "plan --ranks 3 --share"];
        for arguments in ["list", "explain", "env", "topo", "string --grid 2"].into_iter().chain(placements) {
            for (on_node, on_replay) in [(captured, ""), (other, other)] {
                let live =
                    node.visdev(&format!("{arguments} --json"), &format!("{on_node}|{launcher}")).finish().json();
                let replay = visdev(&format!("{arguments} --json --node"), on_replay)
                    .arg(node.path("node.json"))
                    .finish()
                    .json();
                assert_eq!(without_origin(replay), without_origin(live), "{arguments} under {on_node}");
            }
        }
    }
}

#[test]
fn a_replay_says_whose_masks_it_uses() {
    let node = NodeFile::from_json(FORMAT_1.as_bytes()).unwrap();
    let note = |env| {
        Query::new()
            .node(node.clone())
            .env(parse_env(env))
            .run()
            .unwrap()
            .notes()
            .iter()
            .find(|note| note.code() == "replay")
            .unwrap()
            .to_string()
    };
    assert_contains!(note(""), "the captured GPU variables apply");
    assert_contains!(note("HIP=0"), "your own masks apply");
}

#[test]
fn only_the_variables_that_matter_are_kept_and_bytes_survive() {
    use std::os::unix::ffi::OsStrExt;
    let node = Node::amd(2);
    let mask = std::ffi::OsStr::from_bytes(b"1,\xff\x1b");
    let text = node
        .visdev("capture", "SECRET_TOKEN=hunter2|ROCM_VISIBLE_DEVICES=\u{9b}\x7f")
        .env("HIP_VISIBLE_DEVICES", mask)
        .finish()
        .ok();
    assert_not_contains!(text, "hunter2");
    assert_not_contains!(text, "PATH");
    assert!(text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{text:?}");
    let file = NodeFile::from_json(text.as_bytes()).unwrap();
    assert_eq!(file.to_json(), text.trim_end());
    assert_contains!(Query::new().node(file).env(parse_env("")).run().unwrap().explain().to_string(), "1,\\xff\\u{1b}");
}

#[test]
fn the_first_format_opens_whole() {
    let replay = |arguments: &str| {
        visdev(&format!("{arguments} --json --node tests/data/node-format-1.json"), "")
            .current_dir(CHECKOUT)
            .finish()
            .json()
    };
    let (cuda, hip, level_zero) = (replay("list"), replay("list --runtime hip"), replay("list --runtime level-zero"));
    assert_eq!(
        (field_values(&cuda["devices"], "key"), &cuda["certainty"]),
        ("0000:11:00.0 0000:10:00.0".into(), &"exact".into())
    );
    assert_eq!(
        (field_values(&hip["devices"], "index"), field_values(&hip["devices"], "uuid")),
        ("2".into(), "GPU-a4a4a4a4a4a4a4a4".into())
    );
    assert_eq!(
        field_values(&hip["devices"], "name") + &field_values(&hip["devices"], "cpus"),
        "AMD Instinct MI250X32-47,96-111"
    );
    assert_eq!(field_values(&level_zero["devices"], "uuid"), "8680d60b-2f00-0000-1500-000000000002");
    assert_eq!(field_values(&replay("topo --runtime hip")["devices"], "nic"), "mlx5_2");
    assert_eq!(replay("pick")["local_rank"], 1);
    assert_eq!(NodeFile::from_json(FORMAT_1.as_bytes()).unwrap().to_json(), FORMAT_1.trim_end());
}

#[test]
fn a_file_of_release_1_1_0_opens_whole() {
    let replay = |arguments: &str| {
        visdev(arguments, "").args(["--node", "tests/data/node-1.1.0.json"]).current_dir(CHECKOUT).finish().json()
    };
    let (pick, plan) = (replay("pick --json"), replay("plan --ranks 2 --json"));
    assert_eq!(pick["boot"], "5b0c6e1a-7d42-4c8e-9a31-0f6e2d7b8c54");
    assert_eq!(pick["device"]["uuid"], "GPU-6dffe5a9-9577-b19b-e1dc-37b9fd0ad49e");
    assert_eq!(field_values(&plan["ranks"], "cpus"), "2-3,10-11 0-1,8-9");
    assert_eq!(field_values(&replay("topo --json")["nics"], "accessible"), "false true");

    let file = NodeFile::from_json(RELEASE_1_1_0.as_bytes()).unwrap();
    assert_eq!(file.to_json(), RELEASE_1_1_0.trim_end());
    let list = Query::new().node(file).env(parse_env("")).run().unwrap();
    let change = list.bind_nic(&list.pick(&visdev::PickOptions::new()).unwrap()).unwrap();
    assert!(
        change.notes().iter().any(|note| note.message().contains("NCCL_IB_HCA is set in ~/.nccl.conf")),
        "{:#?}",
        change.notes()
    );
}

#[test]
fn a_file_of_release_1_2_0_opens_whole() {
    let replay = |arguments: &str| {
        visdev(arguments, "").args(["--node", "tests/data/node-1.2.0.json"]).current_dir(CHECKOUT).finish().json()
    };
    let (explained, links) = (replay("explain --json"), &replay("topo --json")["devices"][1]["links"]);
    assert_eq!(field_values(&explained["devices"], "device_node"), "/dev/nvidia2 /dev/nvidia0 /dev/nvidia1");
    assert_eq!(field_values(&explained["notes"], "code"), "probed replay other-driver");
    assert_eq!(
        (field_values(links, "key"), field_values(links, "count")),
        ("0000:0a:00.0 0000:07:00.0".into(), "1 2".into())
    );
    assert_eq!(field_values(&replay("plan --ranks 2 --no-smt --json")["ranks"], "cpus"), "3 0-1");
    assert_eq!(replay("pick --json")["job"], "11.0");
    assert_eq!(NodeFile::from_json(RELEASE_1_2_0.as_bytes()).unwrap().to_json(), RELEASE_1_2_0.trim_end());
}

#[test]
fn a_file_of_release_1_3_0_opens_whole() {
    let replay = |arguments: &str| {
        visdev(arguments, "").args(["--node", "tests/data/node-1.3.0.json"]).current_dir(CHECKOUT).finish().json()
    };
    // The file records that Slurm gave the job GPUs 0 and 2, and that CPUs 31 and 63 are isolated.
    assert_eq!(field_values(&replay("plan --ranks 2 --json")["ranks"], "cpus"), "24-30,56-62 8-15,40-47");
    assert_eq!(field_values(&replay("list --json")["notes"], "code"), "not-allotted replay");
    assert_eq!(NodeFile::from_json(RELEASE_1_3_0.as_bytes()).unwrap().to_json(), RELEASE_1_3_0.trim_end());
}

#[test]
fn files_open_as_editors_save_them() {
    let pretty = serde_json::to_string_pretty(&serde_json::from_str::<Value>(FORMAT_1).unwrap())
        .unwrap()
        .replace('\n', "\r\n\t");
    let marked = format!("\u{feff}{pretty}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for data in [marked.clone().into_bytes(), utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)] {
        assert_eq!(NodeFile::from_json(&data).unwrap(), NodeFile::from_json(FORMAT_1.as_bytes()).unwrap());
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let refusal = NodeFile::from_json(&utf16(&pretty, bytes)).unwrap_err().to_string();
        assert_contains!(refusal, "in UTF-16 with a byte-order mark");
    }
}

#[test]
fn a_bad_file_gets_its_cause_named() {
    let rows = [
        (FORMAT_1[..FORMAT_1.len() / 2].to_owned(), "truncated"),
        (FORMAT_1.replace("\"format\":1", "\"format\":2"), "newer visdev"),
        (FORMAT_1.replace("\"files\"", "\"lost\""), "missing field `files`"),
        (r#"{"format":1,"devices":[]}"#.into(), "not a node file"),
        ("<system/>".into(), "not a JSON object"),
        (" \n".into(), "empty"),
    ];
    for (text, words) in rows {
        let error = NodeFile::from_json(text.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
        assert_contains!(error.to_string(), words);
    }
    visdev("list --node /no/such.json", "").finish().fails(2, "/no/such.json");
    visdev("list --node example:apple", "").finish().fails(2, "example:nvidia");
}

#[test]
fn the_examples_are_whole_nodes_that_say_they_are_invented() {
    for (name, devices) in
        [("nvidia", "0 1 2 3"), ("amd", "0 1 2 3 4 5 6 7"), ("intel", "0.0 0.1 1.0 1.1 2.0 2.1 3.0 3.1")]
    {
        let list =
            Query::new().node(NodeFile::open(format!("example:{name}")).unwrap()).env(parse_env("")).run().unwrap();
        assert_eq!((indices(&list), list.locality().unwrap().nic(0).unwrap().name()), (devices.into(), "mlx5_0"));
        assert_contains!(visdev(&format!("list --node example:{name}"), "").finish().ok(), "invented");
    }
}

#[test]
fn a_launchers_labels_are_taken_off() {
    let json = Node::nvidia(8).query("CUDA=2").capture().unwrap().to_json();
    let labelled = |label: &str| -> String {
        json.as_bytes().chunks(1024).map(|chunk| format!("{label}{}\r\n", String::from_utf8_lossy(chunk))).collect()
    };
    let read = |text: String| {
        NodeFile::from_json(text.as_bytes()).map(|file| file.to_json()).map_err(|error| error.to_string())
    };
    for label in ["0: ", " 12: ", "[0] ", "[1,0]<stdout>:", "n01.cluster 0: "] {
        assert_eq!(read(format!("srun: job 7 queued\n{}done\n", labelled(label))).as_ref(), Ok(&json), "{label}");
    }
    for label in ["[0] ", "[1,0]<stdout>:"] {
        assert_eq!(read(labelled(label).replace("\r\n", "")).as_ref(), Ok(&json), "{label} within a line");
    }
    assert_contains!(read(labelled("0: ") + &labelled("1: ")).unwrap_err(), "labels `0: ` and `1: `");
    assert_contains!(
        read(labelled("0: ")[..2000].into()).unwrap_err(),
        "label `0: ` from each line: the node file is truncated"
    );
}
