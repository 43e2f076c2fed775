//! `visdev check`.

use crate::support::{Finish, Node, Outcome, visdev};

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
    visdev("check", "").feed(lines.join("\n").as_bytes())
}

#[track_caller]
fn finding(lines: &[String], words: &str) {
    let outcome = check(lines);
    assert!(outcome.status == 1 && outcome.out.contains(words) && !outcome.out.contains("ok:"), "{}", outcome.out);
}

#[test]
fn like_nodes_fold_into_one_line() {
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
    assert!(
        out.contains("  n01,n[03-04]: 2 ranks")
            && out.contains("  n02: 2 ranks on 2 of 4 A100 (index 0,1), 2 idle  <- differs"),
        "{out}"
    );
}

#[test]
fn sharing_goes_by_host_and_key() {
    let pair = |one, other| [pick("n01", 0, 2, one), pick("n01", 1, 2, other)];
    finding(&pair("0000:10:00.0", "0000:10:00.0"), "on n01, local ranks 0, 1 share index 0 (0000:10:00.0)");
    finding(&pair("0000:10:00.0/1", "0000:10:00.0"), "share");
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
    assert!(check(&log).ok().starts_with("6 ranks on 3 nodes"));
    let utf16: Vec<u8> = log.join("\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(visdev("check", "").feed(&utf16).ok().starts_with("6 ranks on 3 nodes"));
}

#[test]
fn an_incomplete_job_never_passes() {
    finding(&["hello".into()], "no picks");
    finding(&job(2)[1..3], "missing from 2 of the job's 4 ranks: 0, 3");
    finding(&[pick("n01", 0, 2, "0000:10:00.0"), pick("n02", 0, 2, "0000:10:00.0")], "ranks: 1");
    finding(&[pick("n01", 0, 4_000_000_000, "0000:10:00.0")], "3999999999");
    let whole = pick("n09", 0, 2, "0000:10:00.0");
    for cut in (2..whole.len()).step_by(7) {
        finding(&[job(1), vec![whole[..cut].into()]].concat(), "cut or damaged on line 3");
    }
    finding(&[job(1), vec![whole[20..].into()]].concat(), "line 3");
    check(&[whole.replace("\"format\":1", "\"format\":2")]).fails(2, "format 2");
}

#[test]
fn a_logs_text_cannot_drive_the_terminal() {
    assert!(check(&[pick("n\\u001b[2J", 0, 1, "0000:10:00.0")]).ok().contains("n\\u{1b}[2J"));
}

#[test]
fn it_reads_what_pick_writes() {
    let node = Node::intel(1, 2);
    let lines = [0, 1].map(|rank| {
        node.visdev("pick --json", &format!("PMI_LOCAL_RANK={rank}|PMI_RANK={rank}|PMI_SIZE=2")).finish().ok()
    });
    let report = visdev("check --json", "").feed(lines.concat().as_bytes()).json();
    assert_eq!((&report["ok"], &report["groups"][0]["devices"]), (&true.into(), &serde_json::json!(["0.0", "0.1"])));
}
