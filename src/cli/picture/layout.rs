//! The frames that a picture is made of, and their layout: each frame gets a size and a position, in pixels, so that
//! nothing overlaps and no text is cut.

/// A box with some lines of text, and below them groups of other boxes, or a drawing.
#[derive(Clone)]
pub struct Frame {
    pub look: Look,
    pub lines: Vec<TextLine>,
    pub groups: Vec<Vec<Frame>>,
    pub drawing: Drawing,
}

/// Boxes and lines at positions that the caller has chosen, relative to the drawing's top left corner.
#[derive(Clone, Default)]
pub struct Drawing {
    pub boxes: Vec<Placed>,
    /// The lines are painted before the boxes, so a box covers the part of a line that ends inside the box.
    pub lines: Vec<Line>,
}

/// A position in pixels: the distance from the left, and the distance from the top.
pub type Point = (usize, usize);

/// A straight line, with its width in pixels.
#[derive(Clone)]
pub struct Line {
    pub ends: [Point; 2],
    pub width: usize,
}

/// The colours and the border of a frame. A frame's text always says the same, so no information is in colour alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Page,
    Socket,
    Numa,
    Bridge,
    Gpu,
    Part,
    Nic,
    Rank,
    /// The panel of links.
    Panel,
    /// The box that stands for all the NVSwitches.
    Switches,
    /// A frame with no border and no background.
    Borderless,
    /// Something that this process will not use.
    Unused,
    /// Something that is likely to slow a job down.
    Warning,
}

/// A line of text. The text is printable ASCII, so its length in bytes gives its width.
#[derive(Clone)]
pub struct TextLine {
    pub text: String,
    pub is_bold: bool,
}

impl Frame {
    /// Creates a frame whose first line is a bold title.
    pub fn new(look: Look, title: impl Into<String>) -> Self {
        Self::without_title(look).bold([title])
    }

    pub fn without_title(look: Look) -> Self {
        Self { look, lines: Vec::new(), groups: Vec::new(), drawing: Drawing::default() }
    }

    /// Creates a borderless frame that holds a drawing.
    pub fn around(drawing: Drawing) -> Self {
        Self { drawing, ..Self::without_title(Look::Borderless) }
    }

    /// Adds a line of ordinary text for each item. An `Option` therefore adds an optional line.
    pub fn plain<T: Into<String>>(mut self, texts: impl IntoIterator<Item = T>) -> Self {
        self.lines.extend(texts.into_iter().map(|text| TextLine { text: text.into(), is_bold: false }));
        self
    }

    /// Adds a line of bold text for each item.
    pub fn bold<T: Into<String>>(mut self, texts: impl IntoIterator<Item = T>) -> Self {
        self.lines.extend(texts.into_iter().map(|text| TextLine { text: text.into(), is_bold: true }));
        self
    }

    /// Adds a group of inner frames. Each group is laid out as a grid, below the previous group.
    pub fn group(mut self, frames: Vec<Self>) -> Self {
        if !frames.is_empty() {
            self.groups.push(frames);
        }
        self
    }
}

pub const FONT_SIZE: usize = 13;
pub const LINE_HEIGHT: usize = 17;
pub const PADDING: usize = 8;
/// The width of one character. No common fixed-width font is wider at [`FONT_SIZE`].
const CHARACTER_WIDTH: usize = 8;
const GAP: usize = 8;
/// Rows of frames wrap to stay within this width, which a laptop's screen shows at full size.
const PAGE_WIDTH: usize = 1360;
/// A line of text wraps after this many characters, unless the frames below the text leave room for more.
const MIN_WRAP_LENGTH: usize = 24;
const MIN_PAGE_WRAP_LENGTH: usize = 64;

/// A frame with its size and position in pixels. The position is relative to the top left corner of the parent frame.
#[derive(Clone)]
pub struct Placed {
    pub look: Look,
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    pub lines: Vec<TextLine>,
    pub children: Vec<Placed>,
    /// The lines of the frame's drawing, relative to the frame's own top left corner.
    pub drawn_lines: Vec<Line>,
}

impl Placed {
    /// Lays out a frame and everything inside the frame, at the position (0, 0).
    pub fn from_frame(frame: &Frame) -> Self {
        fit(frame, PAGE_WIDTH)
    }
}

/// Lays out a frame at the smallest size that holds its contents. The width is at most `room` if that is possible.
fn fit(frame: &Frame, room: usize) -> Placed {
    let room = room.saturating_sub(2 * PADDING);
    let grids: Vec<Grid> = frame.groups.iter().map(|group| Grid::new(group, room)).collect();
    let Drawing { boxes, lines: drawn_lines } = frame.drawing.clone();
    let right_edges = boxes.iter().map(|inner| inner.x + inner.width);
    let inner_width = grids.iter().map(Grid::width).chain(right_edges).max().unwrap_or(0);
    let shortest = if matches!(frame.look, Look::Page | Look::Panel) { MIN_PAGE_WRAP_LENGTH } else { MIN_WRAP_LENGTH };
    let lines: Vec<TextLine> =
        frame.lines.iter().flat_map(|line| wrap(line, shortest.max(inner_width / CHARACTER_WIDTH))).collect();
    let text_width = lines.iter().map(|line| line.text.len() * CHARACTER_WIDTH).max().unwrap_or(0);

    let (mut bottom, mut children) = (PADDING + lines.len() * LINE_HEIGHT, Vec::new());
    for grid in grids {
        bottom = grid.place(bottom, &mut children);
    }
    let top = if boxes.is_empty() || lines.is_empty() { bottom } else { bottom + GAP };
    for inner in boxes {
        bottom = bottom.max(top + inner.y + inner.height);
        children.push(Placed { x: PADDING + inner.x, y: top + inner.y, ..inner });
    }
    let moved = |line: Line| Line { ends: line.ends.map(|(x, y)| (PADDING + x, top + y)), ..line };
    let drawn_lines = drawn_lines.into_iter().map(moved).collect();
    let (width, height) = (inner_width.max(text_width) + 2 * PADDING, bottom + PADDING);
    Placed { look: frame.look, x: 0, y: 0, width, height, lines, children, drawn_lines }
}

/// Wraps a line into lines of at most `max_length` characters, after a space or a comma if possible.
fn wrap(line: &TextLine, max_length: usize) -> Vec<TextLine> {
    let (mut lines, mut rest) = (Vec::new(), line.text.as_str());
    while !rest.is_empty() {
        let length = if rest.len() <= max_length {
            rest.len()
        } else {
            rest[..max_length].rfind([' ', ',']).map_or(max_length, |position| position + 1)
        };
        lines.push(TextLine { text: rest[..length].trim_end().into(), is_bold: line.is_bold });
        rest = &rest[length..];
    }
    lines
}

/// Frames in rows, with columns that line up.
struct Grid {
    cells: Vec<Placed>,
    /// The width of each column.
    columns: Vec<usize>,
}

impl Grid {
    /// Lays out the frames in the fewest rows that fit into the width `room`, with about the same number in each row.
    fn new(frames: &[Frame], room: usize) -> Self {
        // Many parts in one row would make a card too wide to stand beside another.
        const MOST_PARTS_IN_A_ROW: usize = 4;
        let cells: Vec<Placed> = frames.iter().map(|frame| fit(frame, room)).collect();
        let has_parts = frames.iter().any(|frame| frame.look == Look::Part);
        let fewest_rows = if has_parts { cells.len().div_ceil(MOST_PARTS_IN_A_ROW) } else { 1 };
        let mut grid = Self { cells, columns: Vec::new() };
        for rows in fewest_rows..=frames.len() {
            let count = frames.len().div_ceil(rows);
            let widest =
                |column| grid.cells.iter().skip(column).step_by(count).map(|cell| cell.width).max().unwrap_or(0);
            grid.columns = (0..count).map(widest).collect();
            if grid.width() <= room {
                break;
            }
        }
        grid
    }

    fn width(&self) -> usize {
        self.columns.iter().map(|width| width + GAP).sum::<usize>() - GAP
    }

    /// Puts the cells below `top`, each as wide as its column, and returns the new bottom.
    fn place(mut self, mut top: usize, placed: &mut Vec<Placed>) -> usize {
        for row in self.cells.chunks_mut(self.columns.len()) {
            let highest = |row: &[Placed], is_empty: bool| {
                row.iter()
                    .filter(|cell| cell.children.is_empty() == is_empty)
                    .map(|cell| cell.height)
                    .max()
                    .unwrap_or(0)
            };
            // Boxes of text alone line up with each other, but are not stretched to the height of boxes that hold
            // other boxes.
            let (of_text, of_boxes) = (highest(row, true), highest(row, false));
            let mut x = PADDING;
            for (cell, &width) in row.iter_mut().zip(&self.columns) {
                let height = if cell.children.is_empty() { of_text } else { of_boxes };
                (cell.x, cell.y, cell.width, cell.height) = (x, top + GAP, width, height);
                x += width + GAP;
            }
            top += GAP + of_text.max(of_boxes);
        }
        placed.append(&mut self.cells);
        top
    }
}
