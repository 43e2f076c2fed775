//! Tests selectors, the strings that name a device by its ordinal, index, PCI address, UUID, name or device node.

use std::cell::Cell;

use visdev::{ErrorKind, List, Selector};

use crate::support::{Finish, Node, check_property};

fn find(list: &List, text: &str) -> Result<usize, ErrorKind> {
    text.parse().and_then(|selector| list.find(&selector).map(|device| device.ordinal())).map_err(|error| error.kind())
}

#[test]
fn every_spelling_names_the_same_device() {
    let nvidia = Node::mixed_nvidia().list("CUDA=GPU-a1,GPU-a0");
    let spellings = [
        "0",
        " INDEX : 1 ",
        "0000:11:00.0",
        "11:00.0",
        "00000000:11:00.0",
        "11:00",
        &Node::nvidia_uuid(1),
        "gpu-A1",
        "a1a1a1a1-a1a1",
        &"A1".repeat(16),
        "name:rtx.*90",
        "Name: RTX3090",
        "name:30 90",
    ];
    for text in spellings {
        assert_eq!(find(&nvidia, text), Ok(0), "{text}");
    }
    let amd = Node::amd(1);
    amd.add_amd(1, 0x00c0_ffee_0000_0001, 90010);
    for text in [
        "GPU-00c0ffee00000001", "0xc0ffee00000001", "00ff7408-0000-1000-80c0-ffee00000001", "30306330-6666-6565",
        "30306330",
    ] {
        assert_eq!(find(&amd.list(""), text), Ok(1), "{text}");
    }
}

#[test]
fn parts_need_naming_where_there_are_several() {
    let list = Node::partitioned_amd().list("");
    for text in ["index:1.2", "0000:11:00.0/2", "0000:11:00.2"] {
        assert_eq!(find(&list, text), Ok(6), "{text}");
    }
    for text in ["index:1", "11:00.0", "GPU-a1"] {
        assert_eq!(find(&list, text), Err(ErrorKind::Ambiguous), "{text}");
    }
    let error = list.find_uuid_bytes(list[4].uuid_bytes().unwrap()).unwrap_err().to_string();
    assert_contains!(error, "ordinal 4 = index 1.0");
    assert_contains!(error, "ordinal 7 = index 1.3");
    assert_eq!(list.find_index(0, Some(3)).unwrap().ordinal(), 3);
}

#[test]
fn failures_have_their_kinds() {
    let list = Node::nvidia(2).list("CUDA=1");
    for text in ["1", "index:0", "10:00", "0001:11:00.0", "GPU-a0", "name:H100"] {
        assert_eq!(find(&list, text), Err(ErrorKind::NotFound), "{text}");
    }
    for text in ["", "gpu", "0-3", "-1", "index:", "1:2", "11:00.8", "name:(", "GPU-", "0 1"] {
        assert_eq!(find(&list, text), Err(ErrorKind::Argument), "{text}");
    }
    assert_eq!(find(&Node::mixed_nvidia().list(""), "0"), Err(ErrorKind::UnknownList));
}

#[test]
fn lists_have_ranges_and_patterns_may_have_commas() {
    let selectors = Selector::parse_list("2-0, name:A1{1,2}0 ,12345678-1234,5 - 6").unwrap();
    let texts: Vec<String> = selectors.iter().map(Selector::to_string).collect();
    assert_eq!(texts, ["2", "1", "0", "name:A1{1,2}0", "12345678-1234", "5", "6"]);
}

#[test]
fn spaces_separate_entries_as_commas_do() {
    let rows = [
        ("0 1", "0|1"),
        (" 0\t2-3\n5\r\n", "0|2|3|5"),
        ("0 , 1 2", "0|1|2"),
        ("index: 1 . 0 index :2 3 - 4", "index:1.0|index:2|3|4"),
        ("GPU-a0 GPU-a1 11:00.0 12:00.0", "GPU-a0|GPU-a1|11:00.0|12:00.0"),
        ("0 name:RTX 3090 name: A 100,1", "0|name:RTX 3090|name:A 100|1"),
    ];
    for (text, expected) in rows {
        let selectors: Vec<String> = Selector::parse_list(text).unwrap().iter().map(Selector::to_string).collect();
        assert_eq!(selectors.join("|"), expected);
    }
}

#[test]
fn a_selector_is_stored_as_its_text() {
    let selectors: Vec<Selector> = serde_json::from_str(r#"["E3:00", "index: 2.1", "gpu-AB"]"#).unwrap();
    assert_eq!(serde_json::to_string(&selectors).unwrap(), r#"["e3:00","index:2.1","GPU-ab"]"#);
    assert_contains!(serde_json::from_str::<Selector>("\"what\"").unwrap_err().to_string(), "not a valid selector");
}

#[test]
fn a_device_node_is_a_selector() {
    let find = |node: Node, text: &str| node.list("").find(&text.parse().unwrap()).map(|device| device.ordinal());
    assert_eq!(find(Node::nvidia(3), "/dev/nvidia13").unwrap(), 2);
    assert_eq!(find(Node::partitioned_amd(), "renderD133").unwrap(), 5);
    assert_eq!(find(Node::nvidia(3), "/dev/nvidia1").ok(), None);
    let env = Node::nvidia(3).visdev("env --json --devices /dev/nvidia13,/dev/nvidia15", "").finish().json();
    assert_eq!(env["set"]["CUDA_VISIBLE_DEVICES"], "2,0");
}

#[test]
fn a_selector_reads_back_what_it_prints() {
    let checked = Cell::new(0);
    check_property(900, "( ?(index:|GPU-|mig-|0x|name:)?[0-9a-fA-F]{1,9}([:./-][0-9a-f]{1,2}){0,4})", |text| {
        if let Ok(selector) = text.parse::<Selector>() {
            checked.set(checked.get() + 1);
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    });
    assert_ne!(checked.get(), 0, "no random text was a selector");
}
