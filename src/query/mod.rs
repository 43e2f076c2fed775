//! Asking for a list.

mod answer;
#[cfg(feature = "serde")]
mod capture;
mod discover;
mod draft;
mod merge;
mod options;
mod run;
mod setup;
mod survey;

pub use options::Query;
pub use run::visible;
#[cfg(any(feature = "capi", feature = "cli"))]
pub use setup::parse_timeout;
