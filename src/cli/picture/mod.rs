//! A picture of a node, as boxes within boxes.

mod arrange;
mod content;
mod frame;
mod outline;
mod svg;

use crate::cli::picture::outline::outline;
use crate::cli::summary::heading;
use crate::list::{List, Plan};
use crate::model::Result;

/// The list's node as an SVG document, with the plan's ranks on it.
pub fn draw(list: &List, plan: Option<&Plan>) -> Result<String> {
    let page = content::page(&outline(list, plan)?, &heading(list), plan.is_some());
    Ok(svg::document(&page.lines[0].text, &arrange::arrange(&page)))
}
