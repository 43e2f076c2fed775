//! Tests that free and healthy GPUs are chosen before busy ones, and that `visdev status` shows each GPU's state.

use std::os::unix::fs::symlink;

use crate::support::{
    Finish, Node, PRINT_INDEX, PROGRAM, field_values, gpu_states, intel_gpu, joined_output, standin_cuda,
};

/// A process id above any that the kernel assigns, so that it is never an ancestor of the tool.
const FOREIGN_PID: u32 = 5_000_000;

#[test]
fn a_busy_gpu_is_taken_last_with_a_warning_and_is_waited_for() {
    let node = Node::amd(2);
    node.put_process_on_amd_card(FOREIGN_PID, 0);
    assert_eq!(gpu_states(&node), "busy free");
    assert_eq!(node.status("")["devices"][0]["processes"][0]["pid"], FOREIGN_PID);
    assert_eq!(node.visdev("plan --json --ranks 1", "").finish().json()["ranks"][0]["devices"][0]["index"], 0);
    let (_held, index) = node.hold("", "");
    assert_eq!(index, "1");

    let warned = node.run("", PRINT_INDEX, "").finish();
    assert_contains!(warned.err, "warning[gpu-busy]");
    assert_contains!(warned.err, &FOREIGN_PID.to_string());
    assert_eq!(warned.ok(), "0\n");
    assert_eq!(joined_output(vec![node.run("--wait --share=2", PRINT_INDEX, "").finish()]), "0");

    let mut waiter = node.enqueue("", "");
    node.run("--wait-timeout 0.3", PRINT_INDEX, "").finish().fails(1, "gave up");
    node.remove(&format!("sys/class/kfd/kfd/proc/{FOREIGN_PID}"));
    assert_eq!(waiter.line().unwrap(), "0");
}

#[test]
fn only_the_rank_that_gets_a_busy_gpu_warns() {
    let node = Node::amd(3);
    node.put_process_on_amd_card(FOREIGN_PID, 1);
    assert_eq!(joined_output(node.job("", PRINT_INDEX, &[""; 2])), "0 2");
    let warnings = node.job("", PRINT_INDEX, &[""; 3]).into_iter().map(|rank| rank.err.contains("gpu-busy"));
    assert_eq!(warnings.collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn a_rank_with_peers_that_gets_a_busy_gpu_is_told_to_queue_the_whole_job() {
    let node = Node::amd(2);
    node.put_process_on_amd_card(FOREIGN_PID, 0);
    node.put_process_on_amd_card(FOREIGN_PID, 1);
    for flags in ["--wait", "--wait --meet never"] {
        assert_contains!(node.job(flags, PRINT_INDEX, &[""; 2])[0].err, "queue the whole job");
    }
    assert_contains!(node.run("", PRINT_INDEX, "").finish().err, "use `visdev run --wait`");
}

#[test]
fn an_ancestor_does_not_make_a_gpu_busy() {
    let node = Node::amd(2);
    node.put_process_on_amd_card(std::process::id(), 0);
    assert_eq!(joined_output(vec![node.run("--wait", PRINT_INDEX, "").finish()]), "0");
}

#[test]
fn in_a_container_the_drivers_processes_count_but_have_no_id() {
    let node = Node::amd(2);
    node.put_process_on_amd_card(std::process::id(), 0);
    symlink("pid:[4026532999]", node.make("proc/self/ns").path("proc/self/ns/pid")).unwrap();
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "1\n");
    assert_eq!(node.status("")["devices"][0]["processes"][0]["pid"], serde_json::Value::Null);
}

#[test]
fn an_i915_client_makes_its_card_busy_once_it_has_run_unless_a_claim_names_its_tile() {
    let node = Node::intel(2, 2);
    let card = std::fs::read_dir(node.path(&format!("{}/drm", Node::card(0))))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let card = card.map(|name| name.into_string().unwrap()).find(|name| name.starts_with("card")).unwrap();
    let client = format!("{}/drm/{card}/clients/7", Node::card(0));
    node.write(&format!("{client}/pid"), FOREIGN_PID).write(&format!("{client}/busy/4"), 0);
    assert_eq!(gpu_states(&node), "free free free free");
    let (holder, _) = node.hold("", "");
    node.write(&format!("{client}/busy/4"), 1200);
    assert_eq!(gpu_states(&node), "claimed busy free free");
    node.write(&format!("{client}/pid"), holder.0.id());
    assert_eq!(gpu_states(&node), "claimed free free free");
}

#[test]
fn a_uvm_folder_is_only_a_hint() {
    let node = Node::nvidia(4);
    for name in [Node::nvidia_uuid(0), format!("UVM-{}", Node::nvidia_uuid(1))] {
        node.make(&format!("proc/driver/nvidia-uvm/gpus/{name}/0"));
    }
    let second_choice = node.run("--wait", PRINT_INDEX, "CUDA=1").finish();
    assert_eq!(joined_output(vec![node.run("", PRINT_INDEX, "").finish(), second_choice]), "2 1");
    assert_eq!(gpu_states(&node), "free free free free");
}

#[test]
fn a_gpu_whose_processes_nvml_cannot_list_is_not_taken_silently() {
    let node = Node::nvidia(1);
    node.make(&format!("proc/driver/nvidia-uvm/gpus/{}/0", Node::nvidia_uuid(0)));
    let wait = |status: u32| {
        let env = format!("{}|STANDIN_GPUS=a0@{}|STANDIN_PROCESSES={status}", standin_cuda(true), Node::pci(0));
        node.run("--wait-timeout 0", PRINT_INDEX, &env).finish()
    };
    assert_eq!(joined_output(vec![wait(0)]), "0");
    // NVML_ERROR_NOT_SUPPORTED and NVML_ERROR_NO_PERMISSION.
    for status in [3, 4] {
        let outcome = wait(status);
        assert_contains!(outcome.err, "cannot find out which GPUs are in use");
        assert_eq!(outcome.ok(), "0\n");
    }
    // NVML_ERROR_INSUFFICIENT_SIZE shows that there are processes.
    wait(7).fails(1, "gave up");
}

#[test]
fn a_gpu_that_is_off_the_bus_is_never_handed_out() {
    let node = Node::nvidia(4);
    node.knock_off_the_bus(0);
    assert_eq!(gpu_states(&node), "unusable free free free");
    let passed_over = node.run("--wait", "echo $VISDEV_INDEX $CUDA_VISIBLE_DEVICES", "").finish();
    assert_contains!(passed_over.err, "warning[gpu-unusable]");
    // CUDA skips the dead GPU, so the number 1 would name GPU 2.
    assert_eq!(passed_over.ok(), format!("1 {}\n", Node::nvidia_uuid(1)));
    assert_eq!(node.run("", "echo $CUDA_VISIBLE_DEVICES", "CUDA=2").finish().ok().trim(), Node::nvidia_uuid(2));
    let unmasked = node.run("--bind none", "echo $VISDEV_ORDINAL $CUDA_VISIBLE_DEVICES", "CUDA=0,1").finish();
    assert_eq!(unmasked.ok(), format!("0 {}\n", Node::nvidia_uuid(1)));

    let plan = node.visdev("plan --json --ranks 3", "").finish().json();
    assert_eq!([0, 1, 2].map(|rank| plan["ranks"][rank]["devices"][0]["index"].as_u64().unwrap()), [1, 2, 3]);
    node.visdev("plan --ranks 4", "").finish().fails(1, "4 ranks on 3 usable devices");
    node.run("--share", PRINT_INDEX, "CUDA=0").finish().fails(1, "does not work");
}

/// Two Intel cards, each with two SR-IOV virtual functions.
fn with_virtual_functions() -> Node {
    let node = Node::new();
    for (number, (bus, function)) in
        (0..).zip(["18", "54"].into_iter().flat_map(|bus| (0..3).map(move |function| (bus, function))))
    {
        let address = format!("0000:{bus}:00.{function}");
        node.add(intel_gpu(number, &address, 0xe223, "xe", 1));
        if function > 0 {
            symlink(format!("../0000:{bus}:00.0"), node.path(&format!("sys/bus/pci/devices/{address}/physfn")))
                .unwrap();
        }
    }
    node
}

#[test]
fn a_virtual_function_is_a_part_of_its_card() {
    let node = with_virtual_functions();
    let pci = "echo $VISDEV_KEY | cut -c6-";
    assert_eq!(joined_output(node.job("", pci, &[""; 2])), "18:00.0 54:00.0");
    assert_eq!(joined_output(node.job("", pci, &[""; 4])), "18:00.1 18:00.2 54:00.1 54:00.2");
    node.visdev("plan --ranks 5", "").finish().fails(1, "share");
    let _held = node.hold("--devices 0000:18:00.2", "");
    assert_eq!(gpu_states(&node), "claimed free claimed free free free");
    assert_eq!(node.run("", pci, "").finish().ok(), "54:00.0\n");
}

#[test]
fn status_has_a_row_for_each_gpu_and_then_the_queue() {
    let node = Node::nvidia(2);
    let (holder, _) = node.hold("", "");
    let waiter = node.enqueue("--gpus 2", "");
    let text = node.visdev("status", "").finish().ok();
    let words: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let (holder_id, waiter_id) = (holder.0.id().to_string(), waiter.0.id().to_string());
    assert!(words[2].windows(2).any(|pair| pair == ["claimed", holder_id.as_str()]), "{text}");
    assert_ends_with!(words[3], &["free", "-"], "{text}");
    assert_starts_with!(words.last().unwrap(), &["1", waiter_id.as_str(), "2", "GPUs", PROGRAM, "run"], "{text}");

    assert_eq!(field_values(&node.status("CUDA=1")["devices"], "state"), "free");
    let inside = node.run("", &format!("{PROGRAM} status --json"), "").finish().json();
    assert_eq!(field_values(&inside["devices"], "state"), "claimed");
    assert_eq!(Node::new().status("")["devices"].as_array().unwrap().len(), 0);
}

#[test]
fn a_limit_of_one_takes_a_busy_gpu_without_a_warning_in_a_meeting_too() {
    let node = Node::amd(2);
    node.put_process_on_amd_card(FOREIGN_PID, 1);
    for flags in ["--share=1", "--share=1 --meet never"] {
        assert_eq!(node.job(flags, PRINT_INDEX, &[""; 2])[1].err, "", "{flags}");
    }
}

#[test]
fn a_waiter_that_outlives_the_claim_around_it_waits_for_a_busy_gpu() {
    let node = Node::amd(1);
    let (outer, claim) = node.hold_and_name_claim("");
    let (inner, _) = node.hold("", &claim);
    let mut waiter = node.enqueue("", &claim);
    drop(outer);
    node.put_process_on_amd_card(FOREIGN_PID, 0);
    drop(inner);
    // A waiter polls at least once a second.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(field_values(&node.status("")["queue"], "devices"), "1");
    node.remove(&format!("sys/class/kfd/kfd/proc/{FOREIGN_PID}"));
    assert_eq!(waiter.line().unwrap(), "0");
}
