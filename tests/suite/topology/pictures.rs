//! Tests the pictures of `visdev topo --svg` and `visdev plan --svg`, by parsing their boxes and text.

use quick_xml::events::Event;

use crate::builder::machine::Device;
use crate::support::{CHECKOUT, Finish, Node, field_values};

/// Left, top, right and bottom.
type Area = [f64; 4];

/// A rectangle, and the lines that follow it.
struct Shape {
    area: Area,
    is_dashed: bool,
    lines: Vec<(Area, String)>,
}

impl Shape {
    fn text(&self) -> String {
        self.lines.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("|")
    }
}

fn is_within(inner: Area, outer: Area) -> bool {
    inner[0] >= outer[0] && inner[1] >= outer[1] && inner[2] <= outer[2] && inner[3] <= outer[3]
}

#[track_caller]
fn assert_inside(inner: &Shape, outer: &Shape) {
    assert!(is_within(inner.area, outer.area), "{:?} is not inside {:?}", inner.text(), outer.text());
}

fn are_apart(one: Area, other: Area) -> bool {
    one[2] <= other[0] || other[2] <= one[0] || one[3] <= other[1] || other[3] <= one[1]
}

/// Reads a picture, and checks that no text is cut or covered and that no boxes cross.
fn shapes(svg: &str) -> Vec<Shape> {
    let (mut xml, mut shapes) = (quick_xml::Reader::from_str(svg), Vec::<Shape>::new());
    loop {
        let element = match xml.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => element,
            Event::Eof => break,
            _ => continue,
        };
        let attribute = |name: &str| element.try_get_attribute(name).unwrap();
        let number = |name| std::str::from_utf8(&attribute(name).unwrap().value).unwrap().parse::<f64>().unwrap();
        match element.name().as_ref() {
            b"rect" => {
                let area = [number("x"), number("y"), number("x") + number("width"), number("y") + number("height")];
                shapes.push(Shape { area, is_dashed: attribute("stroke-dasharray").is_some(), lines: Vec::new() });
            }
            b"text" => {
                let text = quick_xml::escape::unescape(&xml.read_text(element.name()).unwrap()).unwrap().into_owned();
                // These are DejaVu Sans Mono's measures at 13 pixels, and it is the widest of the fonts.
                let area = [number("x"), number("y") - 12.1, number("x") + 7.83 * text.len() as f64, number("y") + 3.1];
                shapes.last_mut().unwrap().lines.push((area, text));
            }
            name => assert!(matches!(name, b"svg" | b"title"), "{svg}"),
        }
    }
    for (position, shape) in shapes.iter().enumerate() {
        assert_inside(shape, &shapes[0]);
        assert!(shape.area[2] <= 1360.0, "{} ends at x = {}", shape.text(), shape.area[2]);
        assert!(shape.lines.iter().all(|(line, _)| is_within(*line, shape.area)), "{} is cut", shape.text());
        for later in &shapes[position + 1..] {
            assert!(are_apart(later.area, shape.area) || is_within(later.area, shape.area), "{}", later.text());
            assert!(shape.lines.iter().all(|(line, _)| are_apart(*line, later.area)), "{} is covered", shape.text());
        }
    }
    shapes
}

fn draw(node: &Node, command: &str, env: &str) -> Vec<Shape> {
    shapes(&node.visdev(&format!("{command} --svg"), env).finish().ok())
}

/// The one box with this title.
#[track_caller]
fn find_shape<'a>(shapes: &'a [Shape], title: &str) -> &'a Shape {
    let found: Vec<&Shape> = shapes.iter().filter(|shape| shape.lines[0].1 == title).collect();
    assert_eq!(found.len(), 1, "{title}");
    found[0]
}

#[test]
fn every_machine_is_drawn_with_all_its_devices_and_no_overlap() {
    let files = std::fs::read_dir(format!("{CHECKOUT}/tests/machines")).unwrap().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
        let node = Node::named(path.file_stem().unwrap().to_str().unwrap());
        let topo = node.visdev("topo --json", "REFUSE=").finish().json();
        let text: String = draw(&node, "topo", "REFUSE=").iter().map(Shape::text).collect();
        for word in format!("{} {}", field_values(&topo["devices"], "pci"), field_values(&topo["nics"], "name"))
            .split_whitespace()
        {
            assert!(word == "null" || text.contains(word), "{path:?} lacks {word}");
        }
        if topo["certainty"] != "unknown" && topo["devices"][0].is_object() {
            let ranks = draw(&node, "plan --ranks 13 --share", "REFUSE=");
            assert_eq!(ranks.iter().filter(|shape| shape.text().contains("-> GPU")).count(), 13, "{path:?}");
        }
        count += 1;
    }
    assert!(count > 50, "only {count} machines were drawn");
}

#[test]
fn sixty_four_partitions_and_thirty_two_nics_fit() {
    let node = Node::new();
    for (card, part) in (0..64).map(|number| (number / 8, number % 8)) {
        node.add(Device { partition: Some(part), ..node.next_amd(card, Node::unique_id(card), 90402) });
    }
    (0..32).for_each(|nic| node.add_nic(&format!("rdmap{nic}s0"), nic, nic / 8, "ACTIVE", 100));
    let shapes = draw(&node, "plan --ranks 64", "");
    assert_eq!(find_shape(&shapes, "7.7").text(), "7.7|ordinal 63|rank 63");
    assert_inside(find_shape(&shapes, "7.7"), find_shape(&shapes, "GPU 7"));
    assert_inside(find_shape(&shapes, "NIC rdmap31s0"), find_shape(&shapes, "PCI switch 0003:f1:00.0"));
}

#[test]
fn an_unusable_device_is_dashed_and_shows_the_reason() {
    let node = Node::amd(3).with_nics(2);
    node.add_nic("mlx5_2", 2, 0, "DOWN", 200);
    node.add_nic("storage", 3, 0, "ACTIVE", 25);
    let shapes = draw(&node, "topo", "ROCR=1|REFUSE=nodes/1/properties:1,uverbs1:1");
    for (title, word) in [
        ("GPU 0", "denied"),
        ("GPU 1", "hidden"),
        ("NIC mlx5_1", "denied"),
        ("NIC mlx5_2", "down"),
        ("NIC storage", "not used"),
    ] {
        assert!(find_shape(&shapes, title).is_dashed, "{title} is not dashed");
        assert_ends_with!(find_shape(&shapes, title).text(), word, "{title}");
    }
    assert_eq!(find_shape(&shapes, "GPU 2").text(), "GPU 2|AMD Instinct MI250X|0000:12:00.0|ordinal 0");
    assert_eq!(find_shape(&shapes, "NUMA 1").text(), "NUMA 1|CPUs 16-31,80-95");
    assert_inside(find_shape(&shapes, "GPU 2"), find_shape(&shapes, "NUMA 1"));

    assert_ends_with!(find_shape(&draw(&node, "topo", "ROCR="), "GPU 2").text(), "hidden");
    assert_ends_with!(find_shape(&draw(&node, "topo", "REFUSE=dev/kfd:13"), "GPU 2").text(), "denied");
    let cgroup = draw(&Node::named("mi250x-cgroup"), "topo", "REFUSE=");
    assert_eq!(cgroup.iter().filter(|shape| shape.text().ends_with("denied")).count(), 5);
}

#[test]
fn tiles_are_drawn_as_the_runtime_or_the_plan_has_them() {
    let node = Node::intel(2, 2);
    let cards = draw(&node, "topo", "HIERARCHY=COMPOSITE|ZE=0,1.1");
    assert_ends_with!(find_shape(&cards, "GPU 0").text(), "tiles 0,1|ordinal 0");
    assert_eq!([find_shape(&cards, "1.0").text(), find_shape(&cards, "1.1").text()], ["1.0|hidden", "1.1|ordinal 1"]);
    let dealt = draw(&node, "plan --ranks 3", "HIERARCHY=COMPOSITE");
    assert_eq!(
        [find_shape(&dealt, "1.0").text(), find_shape(&dealt, "1.1").text()],
        ["1.0|ordinal 1|rank 2", "1.1|idle"]
    );
}

#[test]
fn far_and_shared_gpus_are_marked_in_words() {
    let shapes = draw(&Node::amd(3), "plan --ranks 4 --share --policy round-robin --cpus 0-3;16-19;20-23;4-7", "");
    assert_ends_with!(find_shape(&shapes, "GPU 0").text(), "ranks 0,3|SHARED");
    assert_ends_with!(find_shape(&shapes, "GPU 1").text(), "rank 1|FAR from its rank");
    assert_ends_with!(find_shape(&shapes, "GPU 2").text(), "rank 2");
    let far = find_shape(&shapes, "rank 1 -> GPU 1");
    assert_ends_with!(far.text(), "CPUs 16-19|memory 1|FAR from its GPU");
    assert_inside(far, find_shape(&shapes, "NUMA 1"));
}

#[test]
fn a_plan_shows_sockets_memory_and_what_no_rank_gets() {
    let dgx = draw(&Node::named("dgx-a100"), "plan --ranks 2 --cores-per-rank 4", "");
    for (numa, socket) in [("NUMA 0", "socket 0"), ("NUMA 3", "socket 0"), ("NUMA 4", "socket 1")] {
        assert_inside(find_shape(&dgx, numa), find_shape(&dgx, socket));
    }
    assert!(find_shape(&dgx, "NUMA 4").is_dashed, "the idle NUMA 4 is not dashed");
    assert_ends_with!(find_shape(&dgx, "NUMA 4").text(), "idle");
    assert!(!find_shape(&dgx, "NUMA 3").is_dashed, "NUMA 3 is in use, but dashed");
    assert_ends_with!(find_shape(&dgx, "rank 1 -> GPU 1").text(), "memory 3");

    let aurora = Node::named("aurora-pvc");
    let with_hbm = draw(&aurora, "plan --ranks 6 --cores-per-rank 8 --hbm", "");
    assert_inside(find_shape(&with_hbm, "4 cores idle"), find_shape(&with_hbm, "NUMA 0"));
    assert_eq!(find_shape(&with_hbm, "NUMA 2").text(), "NUMA 2|no CPUs|memory of ranks 0-5");
    assert_eq!(find_shape(&with_hbm, "NUMA 3").text(), "NUMA 3|no CPUs|idle");
    for shape in draw(&aurora, "topo", "") {
        assert_not_contains!(shape.text(), "idle");
    }
}

#[test]
fn markup_in_a_gpus_name_is_escaped() {
    let (node, name) = (Node::nvidia(0), r#"</text><script>"&'"#);
    node.add_nvidia(0, name, 0x20b0);
    node.add_nvidia(1, &"W".repeat(90), 0x20b0);
    let shapes = draw(&node, "topo", "");
    assert_eq!(find_shape(&shapes, "GPU 0").lines[1].1, name);
    assert_eq!(find_shape(&shapes, "GPU 1").text().matches('W').count(), 90);
}
