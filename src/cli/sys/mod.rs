//! The process itself: SIGPIPE, its CPUs and memory, its locks, other processes, and becoming another program.
#![allow(unsafe_code)]

pub mod binding;
pub mod locks;
pub mod process;
