//! The process itself: its entry point, SIGPIPE, its CPUs and memory, and becoming another program.
#![allow(unsafe_code)]

pub mod binding;
#[cfg(all(unix, not(test)))]
mod entry;
pub mod process;
