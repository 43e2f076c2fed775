//! Formats the library's results for people and for programs.
//!
//! This module implements `Display` and `Serialize` for the public types, so the tool, the C ABI and Rust programs all
//! get the same output. Nothing here prints: the caller does that.
//!
//! - table.rs has the aligned tables of `visdev list`, `visdev plan` and `visdev topo`.
//! - explain.rs has the report of `visdev explain`.
//! - json.rs has the JSON form of every result.

mod explain;
#[cfg(feature = "serde")]
pub(crate) mod json;
pub(crate) mod table;

pub use explain::Explanation;
