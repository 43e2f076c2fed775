//! The claims with which `run` keeps programs apart.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::{Finish, Holder, Node, PROGRAM, command, hydra, outcome_of, printed, start, visdev};

const INDEX: &str = "echo $VISDEV_INDEX";

#[test]
fn programs_and_jobs_take_free_devices() {
    let node = Node::nvidia(4);
    let ((_one, first), (_other, second)) = (node.hold("", ""), node.hold("", "PMIX_RANK=1"));
    assert_eq!([first, second], ["0", "1"]);
    assert_eq!(printed(node.job("", INDEX, &[""; 2])), "2 3");
    for outcome in node.job("", INDEX, &[""; 3]) {
        outcome.fails(1, "holds");
    }
}

#[test]
fn a_refusal_names_the_holder_and_a_claim_ends_with_its_program() {
    let node = Node::nvidia(1);
    let (holder, _) = node.hold("", "");
    node.run("", INDEX, "").finish().fails(1, &format!("process {} holds `0000:10:00.0`", holder.0.id()));
    assert_eq!(node.run("--share", INDEX, "").finish().ok(), "0\n");
    drop(holder);
    assert_eq!(node.run("", INDEX, "").finish().ok(), "0\n");
}

#[test]
fn a_process_that_is_left_behind_does_not_prolong_a_claim() {
    let node = Node::nvidia(1);
    let mut parent = start(&mut node.run("", "exec 3<&0; cat <&3 >/dev/null &", ""));
    let _keeps_the_child_alive = parent.stdin.take();
    assert!(parent.wait().unwrap().success());
    assert_eq!(node.run("", INDEX, "").finish().ok(), "0\n");
}

#[test]
fn a_claim_goes_by_the_device_whatever_the_mask() {
    let node = Node::nvidia(3);
    let _held = node.hold("", "CUDA=2");
    assert_eq!(
        node.run("", INDEX, &format!("CUDA={},{}", Node::nvidia_uuid(2), Node::nvidia_uuid(1))).finish().ok(),
        "1\n"
    );

    let node = Node::intel(2, 2);
    let _tile = node.hold("", "ZE=1");
    assert_eq!(node.run("", "echo $ZE_AFFINITY_MASK", "ZE=1,0").finish().ok(), "0\n");
    let _card = node.hold("--devices 1", "HIERARCHY=COMPOSITE");
    node.run("", INDEX, "ZE=1,2,3").finish().fails(1, "no device is free");
}

#[test]
fn programs_that_share_do_so_evenly() {
    let node = Node::nvidia(2);
    let held = [(); 5].map(|()| node.hold("--share", ""));
    assert_eq!(held.iter().map(|(_, index)| index.as_str()).collect::<String>(), "01010");
}

#[test]
fn of_many_programs_that_start_at_once_as_many_as_fit_get_a_device() {
    let node = Node::nvidia(8);
    let mut programs = [(); 12].map(|()| Holder(start(&mut node.run("", Holder::SCRIPT, ""))));
    let mut indices: Vec<String> = programs.iter_mut().filter_map(Holder::line).collect();
    indices.sort();
    assert_eq!(indices.concat(), "01234567");
}

#[test]
fn a_program_that_may_choose_by_itself_is_not_moved() {
    let node = Node::nvidia(4);
    let _held = node.hold("", "");
    for flags in ["--bind none", "--policy kokkos"] {
        node.run(flags, INDEX, "").finish().fails(1, "would mislead the program");
    }
    // Ranks that meet agree on a mask of free devices.
    assert_eq!(printed(node.job("--bind rank", "echo $CUDA_VISIBLE_DEVICES", &[""; 2])), "2,1 2,1");
    node.run("--bind rank --meet never", INDEX, &hydra(0, 2)).finish().fails(1, "would mislead the program");
}

#[test]
fn an_ancestors_claim_is_no_obstacle_and_inner_programs_keep_apart() {
    let node = Node::nvidia(4);
    let inner = format!("{PROGRAM} run -- sh -c");
    // The first two stay until the third has been refused.
    let script = format!(
        "mkfifo end; for nth in 1 2; do {inner} '{INDEX} >got$0; exec cat end' $nth & done
         until [ -s got1 ] && [ -s got2 ]; do sleep 0.01; done
         {inner} '{INDEX}'; echo $?; sort got1 got2; kill $!; : >end; wait"
    );
    assert_eq!(node.run("--devices-per-rank 2", &script, "").current_dir(node.root()).finish().ok(), "1\n0\n1\n");
}

#[test]
fn programs_that_wait_make_a_queue() {
    let node = Node::nvidia(6);
    let script = "mkdir on$VISDEV_INDEX && sleep 0.2 && rmdir on$VISDEV_INDEX && echo done";
    let queue = [(); 6].map(|()| start(node.run("--wait", script, "CUDA=2,5").current_dir(node.root())));
    assert_eq!(printed(queue.map(outcome_of).into()), ["done"; 6].join(" "));

    let _held = node.hold("", "");
    node.run("--wait --meet never", INDEX, &format!("{}|CUDA=0", hydra(0, 2)))
        .finish()
        .fails(1, "no other local ranks");
    node.run("--wait", INDEX, "CUDA=").finish().fails(1, "no GPU is visible");
}

#[test]
fn a_pick_and_a_dry_run_read_claims_but_a_plan_and_other_nodes_do_not() {
    let node = Node::nvidia(2);
    let _held = node.hold("", "");
    assert_eq!(node.visdev("pick --json", "").finish().json()["device"]["index"], 1);
    assert!(node.run("--dry-run", "true", "").finish().ok().contains("CUDA_VISIBLE_DEVICES=1;"));
    assert_eq!(node.visdev("plan --json --ranks 2", "").finish().json()["ranks"][0]["devices"][0]["index"], 0);
    assert_eq!(Node::nvidia(2).run("", INDEX, "").finish().ok(), "0\n");
    let file = node.write("node.json", node.visdev("capture", "").finish().ok()).path("node.json");
    assert_eq!(visdev("pick --json --node", "").arg(file).finish().json()["device"]["index"], 0);
}

#[test]
fn with_no_place_for_claims_run_warns_and_goes_on() {
    let node = Node::nvidia(1);
    let warned = |env: &str, why: &str| {
        let outcome = node.run("", INDEX, env).finish();
        assert!(outcome.err.contains("warning[no-claims]") && outcome.err.contains(why), "{}", outcome.err);
        assert_eq!(outcome.ok(), "0\n");
    };
    let own = command("id", "").arg("-u").finish().ok();
    warned(&format!("REFUSE=/dev/shm/visdev-{}:30", own.trim()), "Read-only file system");

    // To a user that does not exist, the test's own file is another user's.
    let user = 3_000_000_000 + std::process::id();
    let (path, as_user) = (format!("/dev/shm/visdev-{user}"), format!("REFUSE=|AS_USER={user}"));
    fs::write(&path, "").and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600))).unwrap();
    warned(&as_user, "not a file of this user's alone");
    fs::remove_file(&path).and_then(|()| std::os::unix::fs::symlink(node.path("target"), &path)).unwrap();
    warned(&as_user, "symbolic links");
    fs::remove_file(&path).unwrap();
    assert!(!node.path("target").exists());
}
