//! Draws a node as nested boxes, for `visdev topo --svg` and `visdev plan --svg`.
//!
//! A socket's box holds its NUMA nodes, a NUMA node's box holds its ranks and PCI switches, and a switch's box holds
//! its GPUs and NICs. `docs/topo.svg` and `docs/plan.svg` are examples. Drawing has three steps:
//!
//! 1. `content.rs` decides which boxes there are and what they say, as a tree of `Frame`s. `links.rs` adds a panel
//!    below the node, in which the NVLinks or XGMI links are lines.
//! 2. `layout.rs` gives each frame a size and a position.
//! 3. `svg.rs` writes the frames as SVG.

mod content;
mod layout;
mod links;
mod names;
mod svg;

use crate::cli::summary::heading;
use crate::list::{List, Plan};
use crate::model::Result;

/// Returns the list's node as an SVG document. If there is a plan, the picture also shows the plan's ranks.
pub fn draw(list: &List, plan: Option<&Plan>) -> Result<String> {
    let page = content::page(list, plan, &heading(list))?;
    Ok(svg::document(&page.lines[0].text, &layout::Placed::from_frame(&page)))
}
