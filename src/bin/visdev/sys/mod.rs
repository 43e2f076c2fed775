//! The process itself: its entry point, SIGPIPE, and becoming another program.
#![allow(unsafe_code)]

#[cfg(all(unix, not(test)))]
mod entry;
pub mod process;
