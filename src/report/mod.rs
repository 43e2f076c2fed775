//! Results as people and programs read them: `explain`, tables, JSON and node files.

mod explain;
#[cfg(feature = "serde")]
pub(crate) mod json;
mod node_file;
#[cfg(feature = "serde")]
pub(crate) mod pick_line;
pub(crate) mod table;

pub use explain::Explanation;
pub use node_file::NodeFile;
#[cfg(feature = "cli")]
pub(crate) use node_file::example_names;
