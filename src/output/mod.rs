//! Results as people and programs read them: `explain`, tables and JSON.

mod explain;
#[cfg(feature = "serde")]
pub(crate) mod json;
#[cfg(feature = "serde")]
pub(crate) mod pick_line;
pub(crate) mod table;

pub use explain::Explanation;
