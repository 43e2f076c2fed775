//! Tests the compatibility promise for JSON fields, note codes and exported symbols: every line of
//! tests/data/interface.txt must stay true. tests/system/interface does the same for C, C++ and Fortran.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Finish, Node, PROGRAM, library_folder, standin_cuda, visdev};

const PROMISED: &str = include_str!("../../data/interface.txt");

/// Each field's path and type. Those of `set`, `distance`, `env`, `replies` and `files` are data, not names.
fn fields(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| fields(&format!("{path}[]"), item, lines));
            "array"
        }
        Value::Object(entries) => {
            let is_data =
                [".set", ".distance", "capture.env", ".replies", ".files"].iter().any(|end| path.ends_with(end));
            entries
                .iter()
                .for_each(|(name, item)| fields(&format!("{path}.{}", if is_data { "*" } else { name }), item, lines));
            "object"
        }
    };
    lines.insert(format!("json {path} {kind}"));
}

fn json(lines: &mut BTreeSet<String>) {
    let mut add = |name: &str, out: String| fields(name, &serde_json::from_str(&out).unwrap(), lines);
    let rank = "MPI_LOCALRANKID=0|MPI_LOCALNRANKS=2|PMI_RANK=0|PMI_SIZE=9|PBS_JOBID=7";
    let nodes = [
        (Node::intel(2, 2).with_nics(1), "HIERARCHY=COMPOSITE|ZE=0,1.1,1-1|HIP=0"),
        (Node::partitioned_amd(), "ROCR=1,0"),
        (Node::intel(1, 2), "ZE=1"),
    ];
    for (node, env) in nodes {
        for arguments in [
            "list", "explain", "env --uuid", "topo", "string --grid 1", "pick --meet never", "plan --ranks 1",
            "capture",
        ] {
            let out = node.visdev(&format!("{arguments} --json"), &format!("{env}|{rank}")).finish().out;
            if arguments.starts_with("pick") {
                let other = out.replace("\"local_rank\":0", "\"local_rank\":1");
                add("check", visdev("check --json", "").feed(format!("{out}{other}{}", &out[..40]).as_bytes()).out);
            }
            add(arguments.split(' ').next().unwrap(), out);
        }
    }
    let linked = Node::amd(4).with_a_link();
    add("topo", linked.visdev("topo --json", "").finish().out);
    linked
        .make("proc/7/fd")
        .write("proc/7/status", "Uid:\t0")
        .write("proc/7/cgroup", "0::/job_1")
        .write("sys/class/kfd/kfd/proc/7/vram_1037", 1);
    std::fs::write(linked.path("proc/7/environ"), "HOME=/").unwrap();
    std::os::unix::fs::symlink("/dev/dri/renderD128", linked.path("proc/7/fd/3")).unwrap();
    let ps = format!("'{PROGRAM}' ps --json; :");
    add("ps", linked.visdev("run -- sh -c", "").arg(ps).finish().out);
    let status = format!(
        "'{PROGRAM}' run --wait -- true & until '{PROGRAM}' status | grep -q queue; do :; done; '{PROGRAM}' status --json"
    );
    add(
        "status",
        Node::nvidia(1).visdev("run -- sh -c", "").arg(format!("unset VISDEV_CLAIM; {status}; kill $!")).finish().out,
    );
    for command in ["list", "explain", "topo", "pick", "plan --ranks 1"] {
        add(command.split(' ').next().unwrap(), Node::nvidia(1).visdev(&format!("{command} --json"), "").finish().out);
    }
    let node = Node::amd(2);
    node.write("proc/sys/kernel/random/boot_id", "1");
    add("pick", node.visdev("pick --json --devices-per-rank 2", "").finish().out);
    node.write(&format!("{}/local_cpulist", Node::card(0)), "0").write("sys/devices/system/cpu/online", "0-599");
    let far: Vec<String> = (1..600).step_by(2).map(|cpu| cpu.to_string()).collect();
    add("pick", node.visdev(&format!("pick --json --cpus {}", far.join(",")), "").finish().out);
    let step = "SLURM_JOB_ID=7|SLURM_STEP_ID=0|SLURM_LOCALID=0|SLURM_PROCID=0|SLURM_GTIDS=0|SLURM_STEP_NUM_TASKS=1";
    let pick = Node::nvidia(1).visdev("pick --json", step).finish().out;
    let twins = format!("{pick}{}", pick.replace("\"host\":\"", "\"host\":\"other"));
    add("check", visdev("check --json", "").feed(twins.as_bytes()).out);
    add(
        "verify",
        Node::nvidia(1)
            .visdev("verify --json", &format!("{}|STANDIN_GPUS=a0@0000:10:00.0", standin_cuda(false)))
            .finish()
            .out,
    );
}

#[test]
fn every_promised_name_is_there_and_every_name_is_promised() {
    let mut lines = BTreeSet::new();
    json(&mut lines);
    // A test of the layout ties this page to the library's codes.
    let codes =
        include_str!("../../../docs/notes.md").lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    lines.extend(codes.map(|code| format!("note {code}")));

    // The flags have a test beside their definition.
    let names = PROMISED.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(' ').unwrap().1);
    let promised: BTreeSet<&str> = names.filter(|name| !name.starts_with("flag ")).collect();
    let broken: Vec<_> = promised.iter().filter(|line| !lines.contains(**line)).collect();
    assert!(broken.is_empty(), "released names have gone or changed: {broken:#?}");
    let new: Vec<_> = lines
        .iter()
        .filter(|line| !promised.contains(line.as_str()))
        .map(|line| format!("{} {line}", env!("CARGO_PKG_VERSION")))
        .collect();
    assert!(new.is_empty(), "add these lines to tests/data/interface.txt:\n{}", new.join("\n"));
}

#[test]
fn the_library_exports_exactly_the_symbols_of_its_version_script() {
    let listing = std::process::Command::new("nm")
        .args(["-D", "--defined-only"])
        .arg(library_folder().join("libvisdev.so"))
        .finish()
        .ok();
    let exported: BTreeSet<&str> = listing.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    assert_eq!(
        exported,
        include_str!("../../../packaging/exports.map")
            .split([' ', ';'])
            .filter(|word| word.starts_with("visdev_"))
            .collect()
    );
}
