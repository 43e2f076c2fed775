//! Results as people and programs read them: `explain`, tables, JSON, node files, `check` and `verify`.

#[cfg(feature = "cli")]
pub(crate) mod check;
mod explain;
#[cfg(feature = "serde")]
mod json;
mod node_file;
#[cfg(feature = "cli")]
pub(crate) mod outline;
#[cfg(feature = "cli")]
pub(crate) mod pick_line;
#[cfg(feature = "cli")]
pub(crate) mod summary;
mod table;
#[cfg(feature = "cli")]
pub(crate) mod verify;

pub use explain::Explanation;
pub use node_file::NodeFile;
#[cfg(feature = "cli")]
pub use node_file::example_names;
