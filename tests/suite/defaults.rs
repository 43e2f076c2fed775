//! What ranks get when no option says otherwise.

use crate::builder::machine::Device;
use crate::plans::devices;
use crate::support::{Finish, Node, each, printed};

const INDEX: &str = "echo $VISDEV_INDEX";

#[test]
fn bound_ranks_get_near_gpus_unless_the_user_has_chosen() {
    let (node, bound) = (Node::named("polaris-a100"), ["BOUND=0", "BOUND=8", "BOUND=16", "BOUND=24"]);
    // On a machine of one CPU no process is bound.
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_eq!(printed(node.job("", INDEX, &bound)), "3 2 1 0");
    }
    for flags in ["--policy round-robin", "--devices 0-3", "--bind none", "--meet never"] {
        assert_eq!(printed(node.job(flags, INDEX, &bound)), "0 1 2 3", "{flags}");
    }
    assert_eq!(printed(node.job("", INDEX, &[""; 4])), "0 1 2 3");
    assert_eq!(devices(&node, "--ranks 4 --cpus 0;8;16;24", ""), "3 2 1 0");
    assert_eq!(devices(&node, "--ranks 4 --cpus 0;8;16;24 --policy round-robin", ""), "0 1 2 3");
}

#[test]
fn among_equally_close_gpus_a_rank_takes_the_one_whose_share_holds_it() {
    let cpus: Vec<String> = (0..16).map(|rank| (4 * rank).to_string()).collect();
    let flags = format!("--share --ranks 16 --policy closest --cpus {}", cpus.join(";"));
    assert_eq!(devices(&Node::named("tioga-mi250x"), &flags, ""), "4 4 5 5 2 2 3 3 6 6 7 7 0 0 1 1");
}

#[test]
fn a_task_keeps_all_that_slurm_was_asked_to_give_it() {
    let node = Node::nvidia(8);
    let seen = |flags: &str, env: &str| {
        printed(vec![node.run(&format!("--meet never {flags}"), "echo $CUDA_VISIBLE_DEVICES", env).finish()])
    };
    let task = "CUDA=2,3|SLURM_GPUS_ON_NODE=8|SLURM_LOCALID=1|SLURM_GTIDS=0,1,2,3|SLURM_JOB_ID=1|SLURM_STEP_ID=0";
    for request in ["SLURM_GPUS_PER_TASK=2", "SLURMD_TRES_BIND=gpu:per_task:2", "SLURM_TRES_PER_TASK=gres/gpu=2"] {
        assert_eq!(seen("", &format!("{task}|{request}")), "2,3");
        assert_eq!(seen("--devices-per-rank 1", &format!("{task}|{request}")).len(), 1);
    }
    let batch_script = "CUDA=0,1,2,3|SLURM_GPUS_PER_TASK=2|SLURM_LOCALID=0|SLURM_GTIDS=0|SLURM_JOB_ID=1";
    assert_eq!(seen("", batch_script), "0");
}

#[test]
fn tiles_are_dealt_out_among_chosen_cards_and_can_be_named() {
    let (node, env) = (Node::named("aurora-pvc"), "HIERARCHY=COMPOSITE");
    let mask = "echo $ZE_AFFINITY_MASK";
    assert_eq!(printed(node.job("--devices 3-5", mask, &[env; 6])), "3.0 3.1 4.0 4.1 5.0 5.1");
    assert_eq!(node.run("--devices index:0.1", mask, env).finish().ok(), "0.1\n");
    let tiles = devices(&node, "--ranks 12", env);
    assert_eq!(devices(&node, "--ranks 24 --share", env), format!("{tiles} {tiles}"));
}

#[test]
fn an_integrated_gpu_gets_a_rank_only_if_named_or_alone() {
    let node = Node::amd(1);
    node.add(Device { pci_device: "164e".into(), ..node.next_amd(1, 0, 100306) });
    node.visdev("plan --ranks 2", "").finish().fails(1, "2 ranks on 1 device");
    assert_eq!(devices(&node, "--ranks 2 --share", "ROCR=1,0"), "0 0");
    assert_eq!(devices(&node, "--ranks 2 --devices 0,1", ""), "0 1");
    assert_eq!(devices(&node, "--ranks 1", "ROCR=1"), "1");
}

#[test]
fn ranks_on_unlike_models_are_warned_and_a_name_keeps_to_one() {
    let (node, env) = (Node::nvidia(0), "ORDER=PCI_BUS_ID");
    node.add_nvidia(0, "Quadro P400", 0x1cb3);
    (1..3).for_each(|card| node.add_nvidia(card, "NVIDIA A100", 0x20b0));
    let codes = |flags: &str| each(&node.visdev(&format!("plan --json {flags}"), env).finish().json()["notes"], "code");
    assert!(codes("--ranks 2").contains("unlike-models"));
    assert!(!codes("--ranks 2 --devices name:A100").contains("unlike-models"));
    assert_eq!(devices(&node, "--ranks 2 --devices name:A100", env), "1 2");
}
