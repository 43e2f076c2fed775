//! The process itself: SIGPIPE, its CPUs and memory, and becoming another program.
#![allow(unsafe_code)]

pub mod binding;
pub mod process;
