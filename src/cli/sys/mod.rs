//! The system calls that only the command-line tool needs, behind safe functions.
//!
//! This is the only part of `cli` that may use `unsafe`. Each file has a `platform` module with the real code, and a
//! second one with stubs, so that the tool still compiles on other systems. The library's own calls are in
//! `crate::sys`.
#![allow(unsafe_code)]

pub mod binding;
pub mod locks;
pub mod process;
