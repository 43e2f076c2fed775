//! Tests `visdev check`, which reads the ranks' picks from a job's log and reports shared GPUs and missing ranks.

use serde_json::{Value, json};

use crate::builder::machine::{MACHINES, Machine};
use crate::support::{Finish, Node, Outcome, PROGRAM, command, field_values, visdev};

fn pick(host: &str, rank: u32, size: u32, key: &str) -> String {
    let (local, index) = (rank % 2, &key[6..7]);
    let part = key.split_once('/').map_or("null", |(_, part)| part);
    format!(
        r#"{{"format":1,"host":"{host}","launcher":"slurm","rank":{rank},"size":{size},"local_rank":{local},"local_size":2,"node_devices":2,"device":{{"ordinal":0,"index":{index},"part":{part},"key":"{key}","name":"A100"}},"notes":[]}}"#
    )
}

fn job(nodes: u32) -> Vec<String> {
    (0..2 * nodes).map(|rank| pick(&format!("n{:02}", rank / 2 + 1), rank, 2 * nodes, &Node::pci(rank % 2))).collect()
}

fn check(lines: &[String]) -> Outcome {
    check_with("", lines)
}

fn check_with(flags: &str, lines: &[String]) -> Outcome {
    visdev(&format!("check {flags}"), "").feed(lines.join("\n").as_bytes())
}

/// Returns the line that `visdev pick --json` prints for local rank `rank` of `size`.
fn real_pick(node: &Node, rank: u32, size: u32, flags: &str, env: &str) -> String {
    let env = format!("MPI_LOCALRANKID={rank}|MPI_LOCALNRANKS={size}|{env}");
    let line = node.visdev(&format!("pick --json --meet never {flags}"), &env).finish().ok();
    assert!(line.len() <= 1000, "{line}");
    line.trim_end().into()
}

fn with_fields(line: &str, fields: Value) -> String {
    let mut pick: Value = serde_json::from_str(line).unwrap();
    pick.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    pick.to_string()
}

/// Asserts that `visdev check` fails on the lines, with `words` in its report.
#[track_caller]
fn assert_finding(lines: &[String], words: &str) {
    let outcome = check(lines);
    assert_eq!(outcome.status, 1, "{}", outcome.out);
    assert_contains!(outcome.out, words);
    assert_not_contains!(outcome.out, "ok:");
}

#[test]
fn identical_nodes_are_summarised_in_one_line() {
    assert_eq!(
        check(&job(12)).ok(),
        "24 ranks on 12 nodes\n  n[01-12]: 2 ranks on 2 of 2 A100 (index 0,1)\nok: every rank has a device of its own\n"
    );
}

#[test]
fn an_odd_node_and_idle_devices_are_reported_but_pass() {
    let mut lines = job(4);
    lines[2] = lines[2].replace("\"node_devices\":2", "\"node_devices\":4");
    let out = check(&lines).ok();
    assert_contains!(out, "  n01,n[03-04]: 2 ranks");
    assert_contains!(out, "  n02: 2 ranks on 2 of 4 A100 (index 0,1), 2 idle  <- differs");
}

#[test]
fn sharing_goes_by_host_and_key() {
    let pair = |one, other| [pick("n01", 0, 2, one), pick("n01", 1, 2, other)];
    assert_finding(&pair("0000:10:00.0", "0000:10:00.0"), "on n01, local ranks 0, 1 share index 0 (0000:10:00.0)");
    assert_finding(&pair("0000:10:00.0/1", "0000:10:00.0"), "share");
    check(&pair("0000:10:00.0/1", "0000:10:00.0/10")).ok();
}

#[test]
fn labels_and_other_output_are_passed_over() {
    let lines = job(3);
    let log = [
        format!("\u{feff} 0: {}\r", lines[0]),
        "srun: job 7 queued {waiting".into(),
        format!("[1,1]<stdout>:{}", lines[1]),
        r#"{"loss": 0.5, "local_rank": 0}"#.into(),
        format!("[{{n02}}] {}{} done", lines[2], lines[3]),
        String::new(),
        format!("[4] {}", lines[4].replace(",\"", ", \"").replace("\":", "\": ")),
        r#"{"format":1,"devices":[]}"#.into(),
        lines[5].clone(),
    ];
    assert_starts_with!(check(&log).ok(), "6 ranks on 3 nodes");
    let utf16: Vec<u8> = log.join("\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_starts_with!(visdev("check", "").feed(&utf16).ok(), "6 ranks on 3 nodes");
    visdev("check", "").feed(&utf16[2..]).fails(2, "in UTF-16 with a byte-order mark");
}

#[test]
fn an_incomplete_job_never_passes() {
    assert_finding(&["hello".into()], "no picks");
    assert_finding(&job(2)[1..3], "missing from 2 of the job's 4 ranks: 0, 3");
    assert_finding(&[pick("n01", 0, 2, "0000:10:00.0"), pick("n02", 0, 2, "0000:10:00.0")], "ranks: 1");
    assert_finding(&[pick("n01", 0, 4_000_000_000, "0000:10:00.0")], "3999999999");
    let whole = pick("n09", 0, 2, "0000:10:00.0");
    for cut in (2..whole.len()).step_by(7) {
        assert_finding(&[job(1), vec![whole[..cut].into()]].concat(), "truncated or damaged on line 3");
    }
    assert_finding(&[job(1), vec![whole[20..].into()]].concat(), "line 3");
    assert_finding(&[format!("{}{}", &whole[..9], job(1).concat())], "line 1");
    check(&[whole.replace("\"format\":1", "\"format\":2")]).fails(2, "format 2");
}

#[test]
fn escape_sequences_in_a_log_never_reach_the_terminal() {
    assert_contains!(check(&[pick("n\\u001b[2J", 0, 1, "0000:10:00.0")]).ok(), "n\\u{1b}[2J");
}

#[test]
fn check_reads_what_pick_writes() {
    let node = Node::intel(1, 2);
    let lines = [0, 1].map(|rank| {
        node.visdev("pick --json", &format!("PMI_LOCAL_RANK={rank}|PMI_RANK={rank}|PMI_SIZE=2")).finish().ok()
    });
    let report = visdev("check --json", "").feed(lines.concat().as_bytes()).json();
    assert_eq!((&report["ok"], &report["groups"][0]["devices"]), (&true.into(), &json!(["0.0", "0.1"])));
}

#[test]
fn a_node_is_identified_by_its_boot_id() {
    let node = Node::amd(2);
    let on = |rank, host: &str, boot: Option<&str>, env| {
        with_fields(&real_pick(&node, rank, 2, "", env), json!({"host": host, "boot": boot}))
    };
    let containers = |env| [on(0, "box0", Some("a"), env), on(1, "box1", Some("a"), env)];
    assert_finding(&containers("ROCR=1"), "on box0, local ranks 0, 1 share index 1");
    let out = check(&containers("")).ok();
    assert_starts_with!(out, "2 ranks on 1 node");
    assert_contains!(out, "box[0-1] have the same boot id");
    let namesakes = ["a", "b"].map(|boot| [0, 1].map(|rank| on(rank, "localhost", Some(boot), ""))).concat();
    assert_starts_with!(check(&namesakes).ok(), "4 ranks on 2 nodes");
    assert_finding(&[on(0, "n01", Some("a"), "ROCR=1"), on(1, "n01", None, "ROCR=1")], "share index 1");
}

#[test]
fn jobs_are_told_apart() {
    let node = Node::nvidia(2);
    let of_job = |job: u32, mask: u32| {
        let env =
            format!("SLURM_JOB_ID={job}|SLURM_STEP_ID=0|SLURM_LOCALID=0|SLURM_PROCID=0|SLURM_GTIDS=0|CUDA={mask}");
        node.visdev("pick --json", &format!("{env}|SLURM_STEP_NUM_TASKS=1")).finish().ok()
    };
    assert_contains!(of_job(11, 0), r#""job":"11.0""#);
    assert_finding(&[of_job(11, 0), of_job(12, 0)], "share index 0");
    assert_starts_with!(check(&[of_job(11, 0), of_job(12, 1)]).ok(), "2 ranks");
    assert_starts_with!(check(&[of_job(11, 0), of_job(11, 0)]).ok(), "1 rank ");
}

#[test]
fn colliding_jobs_are_named_and_each_job_can_be_checked_by_itself() {
    let of_job = |id: &str| job(1).iter().map(|line| with_fields(line, json!({"job": id}))).collect::<Vec<_>>();
    let mut lines = [of_job("11.0"), of_job("12.0")].concat();
    assert_finding(&lines, "local rank 0 of job 11.0, local rank 0 of job 12.0 share index 0");
    assert_finding(&lines, "--each-job");
    let verdict: Value = serde_json::from_str(&check_with("--json", &lines).out).unwrap();
    assert_eq!(verdict["groups"][0]["shared"][0]["jobs"], json!(["11.0", "12.0"]));

    let out = check_with("--each-job", &lines).ok();
    assert_starts_with!(out, "job 11.0:\n2 ranks on 1 node");
    assert_contains!(out, "\n\njob 12.0:\n2 ranks on 1 node");

    // One incomplete job fails the check, and so does a damaged line, which belongs to no job.
    let passes = |lines: &[String]| {
        let outcome = check_with("--each-job --json", lines);
        let verdicts = outcome.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["ok"] == true);
        (outcome.status, verdicts.collect::<Vec<_>>())
    };
    assert_eq!(passes(&lines), (0, vec![true, true]));
    assert_eq!(passes(&lines[..3]), (1, vec![true, false]));
    assert_eq!(passes(&[]), (1, vec![false]));
    lines.push(job(1)[0][..40].into());
    assert_eq!(passes(&lines), (1, vec![true, true, false]));
}

#[test]
fn a_rank_with_no_device_counts_as_present() {
    let node = Node::amd(2);
    let lines = [real_pick(&node, 0, 2, "", ""), real_pick(&node, 1, 2, "--devices-per-rank 0", "")];
    assert_contains!(lines[1], r#""device":null"#);
    assert_starts_with!(check(&lines).ok(), "2 ranks on 1 node");
}

#[test]
fn far_goes_by_the_topology_file_as_the_plan_does() {
    let mut machine = Machine::load("azure-ndv4-a100").unwrap();
    machine.devices.iter_mut().for_each(|device| (device.numa, device.cpus) = (0, Some("0-23".into())));
    let (node, env) = (Node::from_machine(&machine), format!("NCCL_TOPO_FILE={MACHINES}/azure-ndv4-a100.xml"));
    let planned = field_values(&node.visdev("plan --json --ranks 8", &env).finish().json()["ranks"], "cpus");
    let on_its_cpus = |(rank, cpus)| real_pick(&node, rank, 8, &format!("--cpus {cpus}"), &env);
    let report = check_with("--json", &Vec::from_iter((0..).zip(planned.split(' ')).map(on_its_cpus))).json();
    assert_eq!((&report["picks"], &report["far"]), (&json!(8), &json!(0)));
}

#[test]
fn an_nvidia_uuid_collides_whatever_the_hosts() {
    let on = |node: &Node, host: &str, env| {
        with_fields(&real_pick(node, 0, 1, "", env), json!({"host": host, "boot": host}))
    };
    let (nvidia, amd) = (Node::nvidia(2), Node::amd(1));
    let twice = [on(&nvidia, "vm1", ""), on(&nvidia, "vm2", "")];
    assert_finding(&twice, &format!("ranks on vm1, vm2 share {}", Node::nvidia_uuid(0)));
    check_with("--share", &twice).ok();
    assert_finding(&[twice[0].clone(), twice[0].replace("0000:10:", "0000:77:")], "ranks on vm1, vm1 share GPU-");
    check(&[on(&nvidia, "vm1", ""), on(&nvidia, "vm2", "CUDA=1")]).ok();
    let part = |line: &String, part| line.replace(r#""key":"0000:10:00.0"#, &format!(r#""key":"0000:10:00.0/{part}"#));
    check(&[part(&twice[0], 1), part(&twice[1], 2)]).ok();
    assert_finding(&[part(&twice[0], 1), twice[1].clone()], "share GPU-");
    // Other vendors' UUIDs can repeat from node to node.
    check(&[on(&amd, "vm1", ""), on(&amd, "vm2", "")]).ok();
}

#[test]
fn the_local_size_shows_missing_ranks() {
    let node = Node::amd(4);
    let lines = [0, 1, 2].map(|rank| real_pick(&node, rank, 3, "", ""));
    check(&lines).ok();
    assert_finding(&lines[..2], "picks are missing from 1 of the node's 3 ranks");

    let pods = [("a", "ROCR=0,1"), ("b", "ROCR=2,3")].map(|(host, env)| {
        [0, 1].map(|rank| with_fields(&real_pick(&node, rank, 2, "", env), json!({"host": host, "boot": "1"})))
    });
    check(&pods.concat()).ok();
    assert_finding(&pods.concat()[1..], "1 of the node's 4 ranks");

    let alone =
        |rank: u32| with_fields(&real_pick(&node, 0, 1, "", ""), json!({"host": rank.to_string(), "rank": rank}));
    assert_finding(&[alone(0), alone(2)], "picks are missing from 1 of the job's ranks: 1");
    let sandboxed =
        [0, 1, 2].map(|rank| with_fields(&lines[rank], json!({"boot": rank.to_string(), "rank": rank, "size": 3})));
    check(&sandboxed).ok();
}

#[test]
fn ranks_far_from_their_gpus_are_reported_with_a_fix_and_fail_if_strict() {
    let node = Node::named("tioga-mi250x");
    let job = |flags: &str| -> Vec<String> {
        let bound = |rank| real_pick(&node, rank, 8, &format!("--cpus {}-{} {flags}", 8 * rank + 1, 8 * rank + 7), "");
        (0..8).map(bound).collect()
    };
    let in_order = job("--policy round-robin");
    assert_eq!(check_with("--json", &in_order).json()["far"], 6);
    let out = check(&in_order).ok();
    assert_contains!(out, "local rank 0 runs on CPUs 1-7, but its GPU is near CPUs 48-63,112-127");
    assert_contains!(out, "--bind-cpus");
    let strict = check_with("--strict", &in_order);
    assert_eq!(strict.status, 1, "{}", strict.out);
    assert_contains!(strict.out, "error: 6 ranks run on CPUs that are far from their GPU");
    check_with("--strict", &job("--policy closest")).ok();
}

#[test]
fn sharing_on_purpose_must_be_even() {
    let node = Node::amd(3);
    let job = |devices: &str, size| -> Vec<String> {
        (0..size).map(|rank| real_pick(&node, rank, size, &format!("--share --devices {devices}"), "")).collect()
    };
    assert_finding(&job("0-2", 7), "local ranks 0, 3, 6 share");
    assert_contains!(check_with("--share", &job("0-2", 7)).ok(), "share their devices evenly");
    let uneven = check_with("--share", &job("0,0,0,1", 4));
    assert_eq!(uneven.status, 1, "{}", uneven.out);
    assert_contains!(uneven.out, "some devices have more ranks than others");
    assert_eq!(check_with("--share", &job("0-2", 6)[1..]).status, 1);
}

#[test]
fn each_of_a_ranks_devices_counts() {
    let node = Node::amd(4);
    let pair = |rank, env| real_pick(&node, rank, 2, "--devices-per-rank 2", env);
    assert_contains!(check(&[pair(0, ""), pair(1, "")]).ok(), "2 ranks on 4 of 4");
    assert_finding(&[pair(0, ""), real_pick(&node, 1, 2, "", "")], "local ranks 0, 1 share");
    for (cpus, far) in [("0-3", 0), ("16-19", 0), ("32-35", 1)] {
        let line = real_pick(&node, 0, 1, &format!("--devices-per-rank 4 --cpus {cpus}"), "");
        assert_eq!(check_with("--json", &[line]).json()["far"], far, "{cpus}");
    }
}

#[test]
fn a_line_stays_short_and_loses_no_finding() {
    let node = Node::intel(16, 4);
    let all = real_pick(&node, 0, 1, "--devices-per-rank 64", "");
    assert_not_contains!(check(std::slice::from_ref(&all)).ok(), "idle");
    assert_finding(&[all, real_pick(&node, 0, 1, "", "ZE=63")], "share");

    let node = Node::amd(1);
    let every_other = |first: u32| (first..600).step_by(2).map(|cpu| cpu.to_string()).collect::<Vec<_>>().join(",");
    node.write(&format!("{}/local_cpulist", Node::card(0)), every_other(0));
    node.write("sys/devices/system/cpu/online", "0-599");
    for (first, far) in [(0, 0), (1, 1)] {
        let line = real_pick(&node, 0, 1, &format!("--cpus {}", every_other(first)), "");
        assert_eq!(check_with("--json", &[line]).json()["far"], far);
    }
}

#[test]
fn a_pick_that_a_shell_echoes_counts_once_and_other_cut_json_is_ignored() {
    let node = Node::nvidia(8);
    let lines = [0, 1].map(|rank| real_pick(&node, rank, 2, "", &format!("CUDA={rank}")).replace("A100", "Ada's"));
    assert_contains!(lines[0], '\'', "the echo must have something to quote");
    let script = r#"exec 2>&1; set -x; for line; do pick=$line; echo $pick; echo "$pick"; done"#;
    let mut log = vec![command("bash", "").args(["-c", script, "bash"]).args(&lines).finish().ok()];
    log.push(check_with("--json", &lines).ok());
    for other in ["list", "topo", "plan --ranks 8", "explain"] {
        let json = node.visdev(&format!("{other} --json"), "").finish().ok();
        for width in [97, 1024] {
            log.extend(json.as_bytes().chunks(width).map(|piece| format!("0: {}", String::from_utf8_lossy(piece))));
        }
    }
    assert_starts_with!(check(&log).ok(), "2 ranks on 1 node");
}

#[test]
fn labels_tell_apart_ranks_that_do_not_know_their_numbers() {
    let line = Node::amd(2).visdev("pick --json", "").finish().ok();
    for labels in [["0: ", "1: "], ["[0] ", "[1] "], ["[1,0]<stdout>:", "[1,1]<stdout>:"]] {
        assert_finding(&labels.map(|label| format!("{label}{line}")), "share index 0");
        check(&[labels[0]; 2].map(|label| format!("{label}{line}"))).ok();
    }
}

#[test]
fn a_pick_is_found_anywhere_in_a_long_line() {
    let lines = job(1);
    let bar =
        |length: usize| "\r 42%|###   | {\"step\": 7}".bytes().cycle().take(length).map(char::from).collect::<String>();
    for edge in (6..=9).map(|multiple| multiple << 15) {
        for length in [edge - 150, edge - 100, edge - 5, edge] {
            let long = format!("{}|{}{}|", bar(length), lines[1], bar(300_000));
            check(&[lines[0].clone(), long]).ok();
            assert_finding(
                &[lines.concat(), format!("{}|{}{}|", bar(length), &lines[1][..20], bar(300_000))],
                "on line 2",
            );
        }
    }
}

#[test]
fn a_gigabyte_in_one_line_needs_no_memory() {
    let script = r#"{ head -c 1G /dev/zero | tr '\0' '#'; cat; } | (ulimit -v 50000; "$0" check)"#;
    let outcome = command("sh", "").args(["-c", script, PROGRAM]).feed(job(1).concat().as_bytes());
    assert_starts_with!(outcome.ok(), "2 ranks on 1 node");
}

#[test]
fn logs_can_be_files() {
    let (node, lines) = (Node::new(), job(2));
    node.write("a.log", lines[..2].join("\n")).write("b.log", &lines[2]).write("cut.log", &lines[3][..50]).make("logs");
    let check = |files: &str| visdev(&format!("check {files}"), "").current_dir(node.root()).feed(lines[3].as_bytes());
    assert_starts_with!(check("a.log b.log - a.log").ok(), "4 ranks on 2 nodes");
    assert_contains!(check("a.log b.log").out, "missing from 1");
    assert_contains!(check("a.log cut.log").out, "on line 1 of cut.log");
    check("a.log absent.log").fails(2, "absent.log: No such file");
    check("logs").fails(2, "logs: Is a directory");
}

fn picks(node: &Node, env: &str) -> Vec<Value> {
    let pick = |rank| {
        node.visdev("pick --json --meet never --share", &format!("MPI_LOCALRANKID={rank}|MPI_LOCALNRANKS=2|{env}"))
    };
    (0..2).map(|rank| pick(rank).finish().json()).collect()
}

#[test]
fn check_reads_pretty_printed_picks() {
    let node = Node::nvidia(2);
    let check = |log: &str| visdev("check", "").feed(log.as_bytes());
    let pretty = |picks: &[Value]| picks.iter().map(|pick| format!("{pick:#}\n")).collect::<String>();
    let (apart, sharing) = (picks(&node, "CUDA=0,1,x"), picks(&node, "CUDA=1"));
    let one_array = format!("{:#}", Value::from(apart.clone()));
    let twice = format!("{}\n{{\nnoise\n{}", apart[0], pretty(&apart));
    for log in [pretty(&apart), pretty(&apart).replace('\n', "\r\n"), one_array, twice] {
        assert_starts_with!(check(&log).ok(), "2 ranks on 1 node", "{log}");
    }
    assert_contains!(check(&pretty(&sharing)).out, "local ranks 0, 1 share");

    let labelled: String = pretty(&apart).lines().map(|line| format!("0: {line}\n")).collect();
    let whole = pretty(&apart);
    for log in [&labelled, &whole[..whole.len() - 20]] {
        let outcome = check(log);
        assert_eq!(outcome.status, 1, "{}", outcome.out);
        assert_contains!(outcome.out, "must be on one line");
    }
}
