//! Recorded nodes: captures, and the built-in examples.

#[cfg(feature = "serde")]
mod bytes;
#[cfg(feature = "serde")]
mod format;
#[cfg(feature = "serde")]
mod labels;
mod open;
mod replay;

#[cfg(feature = "cli")]
pub use open::example_names;
pub use replay::NodeFile;
