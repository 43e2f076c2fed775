//! What Rust programmers expect of a type.

use std::collections::HashSet;

use visdev::{Device, PickOptions, Selector};

use crate::support::{Finish, Node, command};

#[test]
fn a_list_can_be_cloned_and_consumed_and_its_devices_hashed_and_shown() {
    let node = Node::amd(4).with_nics(2);
    let list = node.list("ROCR=3,1");
    let copy = list.clone();
    let devices: HashSet<Device> = list.into_iter().chain(copy.clone()).collect();
    assert_eq!(devices.len(), 2);
    assert_eq!(copy.locality().unwrap().nic(0).unwrap().name(), "mlx5_1");
    assert_eq!(format!("{:>56}", copy[0]), "  ordinal 0: AMD Instinct MI250X, index 3 (0000:13:00.0)");
}

#[test]
fn an_ordinal_is_a_selector() {
    let list = Node::amd(4).list("ROCR=3,1");
    assert_eq!(list.find(&1.into()).unwrap().index(), Some(1));
    assert!(list.find(&Selector::from(usize::MAX)).is_err());
    assert_eq!(list.pick(&PickOptions::new().devices([1, 0].map(Selector::from))).unwrap().device().ordinal(), 1);
}

#[test]
fn a_change_can_be_applied_to_a_command() {
    let change = Node::amd(4).list("HIP=3,1").narrow(&[1]).unwrap();
    let environment = change.apply(&mut command("env", "HIP=3,1")).finish().ok();
    assert!(environment.contains("ROCR_VISIBLE_DEVICES=1\n") && !environment.contains("HIP_"), "{environment}");
}
