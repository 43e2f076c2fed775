//! Writes the laid-out frames as SVG. The picture has its own white background, so it is also readable on a dark page.

use quick_xml::escape::escape;

use super::layout::{FONT_SIZE, LINE_HEIGHT, Look, PADDING, Placed};

const FONTS: &str = "DejaVu Sans Mono, Menlo, Consolas, monospace";
const LINE_COLOUR: &str = "#3d4650";

pub fn document(title: &str, page: &Placed) -> String {
    let (width, height) = (page.width, page.height);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"{FONTS}\" font-size=\"{FONT_SIZE}\" fill=\"#1b1f24\">\n\
         <title>{}</title>\n",
        escape(title)
    );
    write(&mut svg, page, 0, 0);
    svg + "</svg>\n"
}

/// Appends a frame and all the frames inside it. `left` and `top` are the position of the frame's parent on the page.
fn write(svg: &mut String, frame: &Placed, left: usize, top: usize) {
    let (x, y, Placed { width, height, .. }) = (left + frame.x, top + frame.y, frame);
    let paint = paint(frame.look);
    *svg += &format!("<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" {paint}/>\n");
    for (number, line) in frame.lines.iter().enumerate() {
        let (x, baseline) = (x + PADDING, y + PADDING + number * LINE_HEIGHT + FONT_SIZE);
        let weight = if line.is_bold { " font-weight=\"bold\"" } else { "" };
        *svg += &format!("<text x=\"{x}\" y=\"{baseline}\"{weight}>{}</text>\n", escape(&line.text));
    }
    for line in &frame.drawn_lines {
        let [(x1, y1), (x2, y2)] = line.ends.map(|end| (x + end.0, y + end.1));
        let paint = format!("stroke=\"{LINE_COLOUR}\" stroke-width=\"{}\"", line.width);
        *svg += &format!("<line x1=\"{x1}\" y1=\"{y1}\" x2=\"{x2}\" y2=\"{y2}\" {paint}/>\n");
    }
    for child in &frame.children {
        write(svg, child, x, y);
    }
}

/// Returns the SVG attributes of a frame's rectangle.
fn paint(look: Look) -> &'static str {
    match look {
        Look::Page => r##"fill="#ffffff""##,
        Look::Socket => r##"fill="#ffffff" stroke="#1b1f24" stroke-width="2" rx="6""##,
        Look::Numa => r##"fill="#eef1f5" stroke="#57606a" rx="4""##,
        Look::Bridge => r##"fill="#ffffff" stroke="#8c959f" rx="4""##,
        Look::Gpu => r##"fill="#cdebd3" stroke="#1a7f37""##,
        Look::Part => r##"fill="#f0faf2" stroke="#1a7f37""##,
        Look::Nic => r##"fill="#d3e7fd" stroke="#0a5bc4""##,
        Look::Rank => r##"fill="#fff6cc" stroke="#8a6d00" rx="10""##,
        Look::Panel => r##"fill="#ffffff" stroke="#57606a" rx="4""##,
        Look::Switches => r##"fill="#eef1f5" stroke="#57606a""##,
        Look::Borderless => r#"fill="none""#,
        Look::Unused => r##"fill="#e4e4e4" stroke="#57606a" stroke-dasharray="5 3""##,
        Look::Warning => r##"fill="#ffd9d4" stroke="#b3161f" stroke-width="4""##,
    }
}
