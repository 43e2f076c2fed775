//! Gives each frame its size and place, in pixels, so that nothing overlaps and no text is cut.

use super::frame::{Frame, Look, TextLine};

pub const FONT_SIZE: usize = 13;
pub const LINE_HEIGHT: usize = 17;
pub const PADDING: usize = 8;
/// No common fixed-width font is wider at that size.
const CHARACTER: usize = 8;
const GAP: usize = 8;
/// Rows are broken to stay within this, which a laptop's screen shows at full size.
const PAGE_WIDTH: usize = 1360;
/// Text is broken after this many characters, unless the boxes below it leave room for more.
const SHORTEST_BREAK: usize = 24;
const SHORTEST_BREAK_OF_PAGE: usize = 64;

/// A frame in its place, which is measured from its parent's top left corner.
pub struct Placed {
    pub look: Look,
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    pub lines: Vec<TextLine>,
    pub children: Vec<Placed>,
}

pub fn arrange(page: &Frame) -> Placed {
    fit(page, PAGE_WIDTH)
}

/// The frame at its natural size, which is within `room` if that can be.
fn fit(frame: &Frame, room: usize) -> Placed {
    let room = room.saturating_sub(2 * PADDING);
    let grids: Vec<Grid> = frame.groups.iter().map(|group| Grid::new(group, room)).collect();
    let inner_width = grids.iter().map(Grid::width).max().unwrap_or(0);
    let shortest = if frame.look == Look::Page { SHORTEST_BREAK_OF_PAGE } else { SHORTEST_BREAK };
    let lines: Vec<TextLine> =
        frame.lines.iter().flat_map(|line| broken(line, shortest.max(inner_width / CHARACTER))).collect();
    let text_width = lines.iter().map(|line| line.text.len() * CHARACTER).max().unwrap_or(0);

    let (mut bottom, mut children) = (PADDING + lines.len() * LINE_HEIGHT, Vec::new());
    for grid in grids {
        bottom = grid.place(bottom, &mut children);
    }
    let (width, height) = (inner_width.max(text_width) + 2 * PADDING, bottom + PADDING);
    Placed { look: frame.look, x: 0, y: 0, width, height, lines, children }
}

/// Breaks after a space or a comma where it can.
fn broken(line: &TextLine, most: usize) -> Vec<TextLine> {
    let (mut lines, mut rest) = (Vec::new(), line.text.as_str());
    while !rest.is_empty() {
        let length =
            if rest.len() <= most { rest.len() } else { rest[..most].rfind([' ', ',']).map_or(most, |at| at + 1) };
        lines.push(TextLine { text: rest[..length].trim_end().into(), is_bold: line.is_bold });
        rest = &rest[length..];
    }
    lines
}

/// Frames in rows, with columns that line up.
struct Grid {
    cells: Vec<Placed>,
    columns: Vec<usize>,
}

impl Grid {
    /// Has as few rows as fit, and fills them evenly.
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
            // Boxes of text alone line up with each other, but are not stretched to those that hold others.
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
