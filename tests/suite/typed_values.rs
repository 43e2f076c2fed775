//! Values as people type them, and picks as their tools print them.

use serde_json::Value;

use crate::support::{Finish, Node, visdev};

#[test]
fn a_grid_has_any_one_separator() {
    let node = Node::amd(1);
    let string = |grid: &[&str]| node.visdev("string --grid", "").args(grid).finish();
    for grid in [
        &["1,1,2,12"][..],
        &["1.1.2.12"],
        &["1x1x2x12"],
        &["1X1X2X12"],
        &["1, 1, 2, 12\r"],
        &["1 1 2 12"],
        &["1", "1", "2", "12"],
    ] {
        assert_eq!(string(grid).ok(), ",topo=1x1x2x12,order=0\n", "{grid:?}");
    }
    for grid in ["1.5,2", "1x", "0x2", "2,,2", "two", "99999999999", ""] {
        string(&[grid]).fails(2, "grid");
    }
}

#[test]
fn a_vendors_name_is_its_runtime_but_no_layer() {
    let node = Node::amd(1);
    for (name, runtime) in [("NVIDIA", "cuda"), ("amd", "hip"), ("ROCm", "hip"), ("intel", "level-zero")] {
        assert_eq!(node.visdev(&format!("list --json --runtime {name}"), "").finish().json()["runtime"], runtime);
        assert_eq!(node.visdev("list --json", &format!("VISDEV_RUNTIME={name}")).finish().json()["runtime"], runtime);
    }
    node.visdev("env --layer rocm", "").finish().fails(2, "rocr");
}

#[test]
fn an_option_before_the_command_is_to_be_moved() {
    for (line, words) in [
        ("--node example:amd explain", "move `--node` after it: visdev explain"),
        ("--json list", "move `--json`"),
        ("--share run -- true", "move `--share` after it: visdev run"),
        ("--bogus -- run", "--bogus"),
    ] {
        visdev(line, "").finish().fails(2, words);
    }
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
        assert!(check(&log).ok().starts_with("2 ranks on 1 node"), "{log}");
    }
    assert!(check(&pretty(&sharing)).out.contains("local ranks 0, 1 share"));

    let labelled: String = pretty(&apart).lines().map(|line| format!("0: {line}\n")).collect();
    let whole = pretty(&apart);
    for log in [&labelled, &whole[..whole.len() - 20]] {
        let outcome = check(log);
        assert!(outcome.status == 1 && outcome.out.contains("must be on one line"), "{}", outcome.out);
    }
}
