//! Tests the pictures of `visdev topo --svg` and `visdev plan --svg`, by parsing their boxes, text and lines.

use quick_xml::events::Event;

use super::links::nvml;
use crate::builder::machine::{Device, Machine};
use crate::support::{CHECKOUT, Finish, KFD_NODES, Node, field_values};

/// Left, top, right and bottom.
type Area = [f64; 4];

/// A rectangle, with the lines of text and the drawn lines that follow the rectangle in the file.
struct Shape {
    area: Area,
    is_dashed: bool,
    lines: Vec<(Area, String)>,
    strokes: Vec<Stroke>,
}

/// A drawn line.
struct Stroke {
    ends: [[f64; 2]; 2],
    width: f64,
}

impl Stroke {
    fn ends_in(&self, area: Area) -> bool {
        self.ends.iter().any(|&[x, y]| is_within([x, y, x, y], area))
    }

    /// Returns whether the line comes within two pixels of `area`, by testing 200 points along the line.
    fn touches(&self, area: Area) -> bool {
        let ([[x1, y1], [x2, y2]], reach) = (self.ends, self.width / 2.0 + 2.0);
        let mut points =
            (0..=200).map(|step| f64::from(step) / 200.0).map(|t| (x1 + t * (x2 - x1), y1 + t * (y2 - y1)));
        points.any(|(x, y)| !are_apart([x - reach, y - reach, x + reach, y + reach], area))
    }

    fn crosses(&self, other: &Self) -> bool {
        let separates = |[[x1, y1], [x2, y2]]: [[f64; 2]; 2], points: [[f64; 2]; 2]| {
            points.map(|[x, y]| (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)).iter().product::<f64>() < 0.0
        };
        separates(self.ends, other.ends) && separates(other.ends, self.ends)
    }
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

/// Reads a picture. Checks that no text is cut or covered, that no boxes cross, and that no line runs through a box.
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
                let is_dashed = attribute("stroke-dasharray").is_some();
                shapes.push(Shape { area, is_dashed, lines: Vec::new(), strokes: Vec::new() });
            }
            b"line" => {
                let ends = [[number("x1"), number("y1")], [number("x2"), number("y2")]];
                shapes.last_mut().unwrap().strokes.push(Stroke { ends, width: number("stroke-width") });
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
        for stroke in &shape.strokes {
            for (other_position, other) in shapes.iter().enumerate() {
                // A box that is painted after a line covers the line's end.
                if other_position > position && stroke.ends_in(other.area) {
                    continue;
                }
                let is_around = is_within(shape.area, other.area);
                assert!(is_around || !stroke.touches(other.area), "a line runs through the box {}", other.text());
                assert!(!other.lines.iter().any(|(text, _)| stroke.touches(*text)), "a line crosses {}", other.text());
            }
        }
    }
    shapes
}

fn draw(node: &Node, command: &str, env: &str) -> Vec<Shape> {
    shapes(&node.visdev(&format!("{command} --svg"), env).finish().ok())
}

/// Returns the one box with this title.
#[track_caller]
fn find_shape<'a>(shapes: &'a [Shape], title: &str) -> &'a Shape {
    let found: Vec<&Shape> =
        shapes.iter().filter(|shape| shape.lines.first().is_some_and(|(_, text)| text == title)).collect();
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
    assert_eq!(find_shape(&shapes, "GPU7.7").text(), "GPU7.7|ordinal 63|rank 63");
    assert_inside(find_shape(&shapes, "GPU7.7"), find_shape(&shapes, "GPU7"));
    assert_inside(find_shape(&shapes, "NIC rdmap31s0"), find_shape(&shapes, "PCI switch 0003:f1:00.0"));
}

#[test]
fn an_unusable_device_is_dashed_and_shows_the_reason() {
    let node = Node::amd(3).with_nics(2);
    node.add_nic("mlx5_2", 2, 0, "DOWN", 200);
    node.add_nic("storage", 3, 0, "ACTIVE", 25);
    let shapes = draw(&node, "topo", "ROCR=1|REFUSE=nodes/1/properties:1,uverbs1:1");
    for (title, word) in [
        ("GPU0", "denied"),
        ("GPU1", "hidden"),
        ("NIC mlx5_1", "denied"),
        ("NIC mlx5_2", "down"),
        ("NIC storage", "not used"),
    ] {
        assert!(find_shape(&shapes, title).is_dashed, "{title} is not dashed");
        assert_ends_with!(find_shape(&shapes, title).text(), word, "{title}");
    }
    assert_eq!(find_shape(&shapes, "GPU2").text(), "GPU2|AMD Instinct MI250X|0000:12:00.0|ordinal 0");
    assert_eq!(find_shape(&shapes, "NUMA 1").text(), "NUMA 1|CPUs 16-31,80-95");
    assert_inside(find_shape(&shapes, "GPU2"), find_shape(&shapes, "NUMA 1"));

    assert_ends_with!(find_shape(&draw(&node, "topo", "ROCR="), "GPU2").text(), "hidden");
    assert_ends_with!(find_shape(&draw(&node, "topo", "REFUSE=dev/kfd:13"), "GPU2").text(), "denied");
    let cgroup = draw(&Node::named("mi250x-cgroup"), "topo", "REFUSE=");
    assert_eq!(cgroup.iter().filter(|shape| shape.text().ends_with("denied")).count(), 5);
}

#[test]
fn tiles_are_drawn_as_the_runtime_or_the_plan_has_them() {
    let node = Node::intel(2, 2);
    let cards = draw(&node, "topo", "HIERARCHY=COMPOSITE|ZE=0,1.1");
    assert_ends_with!(find_shape(&cards, "GPU0").text(), "tiles 0,1|ordinal 0");
    assert_eq!(
        [find_shape(&cards, "GPU1.0").text(), find_shape(&cards, "GPU1.1").text()],
        ["GPU1.0|hidden", "GPU1.1|ordinal 1"]
    );
    let dealt = draw(&node, "plan --ranks 3", "HIERARCHY=COMPOSITE");
    assert_eq!(
        [find_shape(&dealt, "GPU1.0").text(), find_shape(&dealt, "GPU1.1").text()],
        ["GPU1.0|ordinal 1|rank 2", "GPU1.1|idle"]
    );
}

#[test]
fn far_and_shared_gpus_are_marked_in_words() {
    let shapes = draw(&Node::amd(3), "plan --ranks 4 --share --policy round-robin --cpus 0-3;16-19;20-23;4-7", "");
    assert_ends_with!(find_shape(&shapes, "GPU0").text(), "ranks 0,3|SHARED");
    assert_ends_with!(find_shape(&shapes, "GPU1").text(), "rank 1|FAR from its rank");
    assert_ends_with!(find_shape(&shapes, "GPU2").text(), "rank 2");
    let far = find_shape(&shapes, "rank 1 -> GPU1");
    assert_ends_with!(far.text(), "CPUs 16-19|memory on NUMA 1|FAR from its GPU");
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
    assert_ends_with!(find_shape(&dgx, "rank 1 -> GPU1").text(), "memory on NUMA 3");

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
    assert_eq!(find_shape(&shapes, "GPU0").lines[1].1, name);
    assert_eq!(find_shape(&shapes, "GPU1").text().matches('W').count(), 90);
}

/// Reads the panel of links as a person would. Returns a sorted entry such as `GPU0 GPU1: 4 XGMI links` for each line,
/// with the boxes at the line's ends, and the legend's text for the line's width.
fn drawn_links(shapes: &[Shape]) -> Vec<String> {
    let boxes_at_ends = |stroke: &Stroke| {
        let is_end = |shape: &&Shape| shape.strokes.is_empty() && shape.lines.len() == 1 && stroke.ends_in(shape.area);
        let mut names: Vec<String> = shapes.iter().filter(is_end).map(Shape::text).collect();
        names.retain(|name| !name.ends_with("the visible GPUs"));
        names.sort();
        names.join(" ")
    };
    let Some(legend) = shapes.iter().position(|shape| shape.text() == "each line stands for") else {
        assert!(shapes.iter().all(|shape| shape.strokes.is_empty()), "there are lines, but no legend");
        return Vec::new();
    };
    let describe = |stroke: &Stroke| {
        let sample = shapes[legend].strokes.iter().find(|sample| sample.width == stroke.width).unwrap();
        format!("{}: {}", boxes_at_ends(stroke), boxes_at_ends(sample))
    };
    let mut links: Vec<String> = shapes[..legend].iter().flat_map(|shape| &shape.strokes).map(describe).collect();
    links.sort();
    links
}

fn all_text(shapes: &[Shape]) -> String {
    shapes.iter().map(Shape::text).collect::<Vec<_>>().join("\n")
}

fn count_crossings(shapes: &[Shape]) -> usize {
    let strokes: Vec<&Stroke> = shapes.iter().flat_map(|shape| &shape.strokes).collect();
    strokes.iter().map(|one| strokes.iter().filter(|other| one.crosses(other)).count()).sum::<usize>() / 2
}

/// Draws a node of `size` NVIDIA cards. `direct` gives the number of links between two cards, with the lower index
/// first, and `to_switches` gives a card's number of links to the switches.
fn draw_nvlinks(size: u32, direct: impl Fn(u32, u32) -> u32, to_switches: impl Fn(u32) -> u32) -> Vec<Shape> {
    let describe = |card: u32| {
        let links_to = |peer: u32| vec![Node::pci(peer); direct(card.min(peer), card.max(peer)) as usize];
        let far_ends: Vec<String> = (0..size).filter(|&peer| peer != card).flat_map(links_to).collect();
        format!("pci={} nvlinks={} switch-links={}", Node::pci(card), far_ends.join(","), to_switches(card))
    };
    // `Node::nvidia` has minor numbers for only 16 cards.
    let (node, model) = (Node::new(), Machine::load("a100x8").unwrap().devices.remove(0));
    for card in 0..size {
        node.add(Device { pci: Node::pci(card), uuid: Node::nvidia_uuid(card), minor: card, ..model.clone() });
    }
    draw(&node, "topo", &nvml(&node, &(0..size).map(describe).collect::<Vec<_>>()))
}

#[test]
fn each_linked_pair_has_one_line_and_no_text() {
    let (machine, node) = (Machine::load("tioga-mi250x").unwrap(), Node::named("tioga-mi250x"));
    // The machine's file lists the GPUs by ordinal, and the picture names them by index.
    let indices: Vec<u32> = node.list("").iter().map(|device| device.index().unwrap()).collect();
    let mut expected = Vec::new();
    for (row, one) in machine.links.matrix.iter().zip(&indices) {
        for (&count, other) in row.iter().zip(&indices).filter(|&(&count, other)| count > 0 && one < other) {
            expected.push(format!("GPU{one} GPU{other}: {count} XGMI link{}", if count == 1 { "" } else { "s" }));
        }
    }
    expected.sort();
    let shapes = draw(&node, "topo", "");
    assert_eq!(drawn_links(&shapes), expected);
    assert_not_contains!(all_text(&shapes), " to GPU");

    let plan = draw(&node, "plan --ranks 2", "");
    assert_not_contains!(all_text(&plan), "XGMI");
}

#[test]
fn the_panel_has_only_visible_gpus_and_names_those_with_no_line() {
    let node = Node::amd(4).with_a_link();
    let shapes = draw(&node, "topo", "ROCR=3,2,1");
    assert_eq!(drawn_links(&shapes), ["GPU1 GPU3: 2 XGMI links"]);
    assert_ends_with!(
        find_shape(&shapes, "XGMI links between the visible GPUs").text(),
        "|no link to a visible GPU: GPU2"
    );
    assert_not_contains!(all_text(&draw(&node, "topo", "ROCR=0,1")), "XGMI");

    node.write(&format!("{KFD_NODES}/4/io_links/1/properties"), "rubbish");
    node.edit(&format!("{KFD_NODES}/2/io_links/1/properties"), "min_bandwidth 50000", "min_bandwidth 0");
    let shapes = draw(&node, "topo", "ROCR=1,3");
    assert_eq!(drawn_links(&shapes), ["GPU1 GPU3: number not known"]);
    assert_contains!(all_text(&shapes), "links not known: GPU3");
}

#[test]
fn the_parts_of_two_cards_share_one_line() {
    let node = Node::new();
    for (card, part) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        node.add(Device { partition: Some(part), ..node.next_amd(card, Node::unique_id(card), 90402) });
    }
    for (from, to) in (1..=4).flat_map(|from| (1..=4).map(move |to| (from, to))).filter(|(from, to)| from != to) {
        let properties = format!("type 11\nnode_to {to}\nweight 15\nmin_bandwidth 64000\nmax_bandwidth 64000");
        node.write(&format!("{KFD_NODES}/{from}/io_links/{to}/properties"), properties);
    }
    assert_eq!(drawn_links(&draw(&node, "topo", "")), ["GPU0 GPU1: 1 XGMI link"]);
}

#[test]
fn no_line_runs_through_a_box_in_a_full_mesh_of_any_size() {
    for size in 2..=8 {
        // `draw` checks the lines. Most lines here have the greatest width.
        let shapes = draw_nvlinks(size, |one, other| if one == 0 { other.min(3) } else { 3 }, |_| 0);
        assert_eq!(drawn_links(&shapes).len() as u32, size * (size - 1) / 2);
        assert_eq!(all_text(&shapes).contains("every pair is linked"), size > 4);
    }
}

#[test]
fn gpus_are_ordered_so_that_few_lines_cross() {
    // These links form one cycle, which would be a star with 16 crossings in the order of the indices.
    let cycle = draw_nvlinks(8, |one, other| matches!(other - one, 3 | 5).into(), |_| 0);
    assert_eq!((drawn_links(&cycle).len(), count_crossings(&cycle)), (8, 0));
    // Each bridged pair is drawn by itself, so the limit of eight GPUs does not apply to the node.
    let pairs = draw_nvlinks(10, |one, other| if other == one + 5 { 12 } else { 0 }, |_| 0);
    assert_eq!((drawn_links(&pairs).len(), count_crossings(&pairs)), (5, 0));
}

#[test]
fn each_gpu_on_switches_has_one_line_to_the_switches() {
    let links = drawn_links(&draw_nvlinks(3, |_, _| 0, |card| if card == 1 { 16 } else { 18 }));
    assert_eq!(links, ["GPU0 NVSwitches: 18 NVLinks", "GPU1 NVSwitches: 16 NVLinks", "GPU2 NVSwitches: 18 NVLinks"]);
    assert_eq!(drawn_links(&draw_nvlinks(16, |_, _| 0, |_| 6)).len(), 16);
}

#[test]
fn links_are_text_where_lines_would_not_be_readable() {
    let nine_in_a_group = draw_nvlinks(9, |_, _| 1, |_| 0);
    let four_widths = draw_nvlinks(5, |one, other| if one == 0 { other } else { 0 }, |_| 0);
    let seventeen_on_switches = draw_nvlinks(17, |_, _| 0, |_| 6);
    for (shapes, ending) in [
        (nine_in_a_group, "NV1 to GPU1-GPU8"),
        (four_widths, "NV4 to GPU4|NV3 to GPU3|NV2 to GPU2|NV1 to GPU1"),
        (seventeen_on_switches, "NV6 to GPU1-GPU16"),
    ] {
        assert_eq!(drawn_links(&shapes), [""; 0]);
        assert_ends_with!(find_shape(&shapes, "GPU0").text(), ending);
    }
}

#[test]
fn a_ranks_title_names_each_of_its_gpus() {
    find_shape(&draw(&Node::amd(2), "plan --ranks 1 --devices-per-rank 2", ""), "rank 0 -> GPU0,GPU1");
}
