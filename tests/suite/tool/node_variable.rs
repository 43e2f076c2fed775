//! Tests `VISDEV_NODE`, which puts an example node or a node file in place of this machine.

use std::process::Command;

use crate::support::{
    Finish, Holder, Node, build_program, command, field_values, mpich_rank, outcome_of, start, visdev,
};

/// Saves `node` as a node file, and returns the setting that selects the file. Every test has a file of its own, and so
/// claims of its own.
fn saved(node: &Node) -> String {
    node.write("node.json", node.visdev("capture", "").finish().ok());
    format!("VISDEV_NODE={}", node.path("node.json").display())
}

fn run(flags: &str, script: &str, env: &str) -> Command {
    let mut run = visdev(&format!("run {flags} -- sh -c"), env);
    run.arg(script);
    run
}

#[test]
fn the_variable_gives_the_same_devices_as_the_option() {
    for vendor in ["nvidia", "amd", "intel"] {
        let masks = "CUDA=1|ROCR=2,3|ZE=1";
        let by_option = visdev(&format!("list --json --node example:{vendor}"), masks).finish().json();
        // The second value is what a script with Windows line ends sets.
        for end in ["", "\r"] {
            let mut list = visdev("list --json", masks);
            let by_variable = list.env("VISDEV_NODE", format!("example:{vendor}{end}")).finish().json();
            assert_eq!(by_variable["devices"], by_option["devices"], "{vendor}");
            assert_ne!(field_values(&by_variable["devices"], "index"), "", "{vendor}");
        }
    }
}

#[test]
fn every_command_says_that_the_variable_is_set() {
    let node = Node::nvidia(2);
    for arguments in [
        "list", "explain", "topo", "status", "env --devices 0", "string --grid 1", "plan --ranks 2", "pick", "run true",
    ] {
        let outcome = visdev(arguments, &saved(&node)).finish();
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.err);
        assert_eq!(format!("{}{}", outcome.out, outcome.err).matches("VISDEV_NODE is set").count(), 1, "{arguments}");
    }
}

#[test]
fn ps_says_that_it_ignores_the_variable() {
    let outcome = visdev("ps", "VISDEV_NODE=example:nvidia").finish();
    assert_contains!(outcome.err, "`ps` ignores VISDEV_NODE");
    assert_not_contains!(outcome.ok(), "A100-SXM4-80GB");
}

#[test]
fn an_option_overrides_the_variable_and_an_empty_value_is_unset() {
    let node = Node::intel(1, 2);
    let runtime = |command: &mut Command| command.finish().json()["runtime"].clone();
    let example = "VISDEV_NODE=example:nvidia";
    assert_eq!(runtime(&mut visdev("list --json --node example:amd", example)), "hip");
    assert_eq!(runtime(visdev("list --json --root", example).arg(node.root())), "level-zero");
    assert_eq!(runtime(&mut node.visdev("list --json", "VISDEV_NODE=")), "level-zero");
}

#[test]
fn a_bad_value_is_an_error_that_names_the_variable() {
    visdev("list", "VISDEV_NODE=/no/such/file").finish().fails(2, "VISDEV_NODE");
    visdev("list", "VISDEV_NODE=amd").finish().fails(2, "example:amd");
    Node::amd(1).visdev("list", "VISDEV_NODE=example:amd").finish().fails(2, "VISDEV_NODE and VISDEV_ROOT");
}

#[test]
fn programs_claim_the_gpus_of_that_node_and_of_no_other() {
    let node = Node::nvidia(2);
    let env = saved(&node);
    let mut holders = Vec::new();
    for index in ["0", "1"] {
        let mut holder = Holder(start(&mut run("", Holder::SCRIPT, &env)));
        assert_eq!(holder.line().as_deref(), Some(index));
        holders.push(holder);
    }
    assert_eq!(field_values(&visdev("status --json", &env).finish().json()["devices"], "state"), "claimed claimed");
    assert_eq!(run("", "true", &env).finish().status, 1);
    // The node that was captured has the same UUIDs and addresses.
    assert_eq!(field_values(&node.status("")["devices"], "state"), "free free");
}

#[test]
fn ranks_meet_on_that_node_and_are_not_bound_to_its_cpus() {
    let node = Node::nvidia(2);
    let script = "echo $VISDEV_INDEX; grep Cpus_allowed_list /proc/self/status";
    let unbound = command("grep", "").args(["Cpus_allowed_list", "/proc/self/status"]).finish().ok();
    // Only ranks that have met can know that rank 0 must leave GPU 0 to rank 1.
    let ranks = [(0, "0,1"), (1, "0")].map(|(rank, mask)| {
        let env = format!("{}|{}|CUDA={mask}", saved(&node), mpich_rank(rank, 2));
        run("--bind-cpus --bind-memory", script, &env)
    });
    let outputs = ranks.map(|mut rank| start(&mut rank)).map(|rank| outcome_of(rank).ok());
    assert_eq!(outputs, [format!("1\n{unbound}"), format!("0\n{unbound}")]);
}

#[test]
fn the_c_library_follows_the_variable() {
    let out = command(build_program("c_examples/list.c"), "VISDEV_NODE=example:nvidia|CUDA=3").finish().ok();
    assert_starts_with!(out, "0 index=3 0000:48:00.0 GPU-");
}
