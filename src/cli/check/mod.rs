//! The picks of a whole job, as a launcher gathered them.

mod job;
mod judge;
mod layout;
mod line;
mod missing;
mod pretty;
mod scan;
mod text;
mod verdict;

pub use job::Job;
pub use judge::{Rules, judge};
