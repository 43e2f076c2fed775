//! Tests visdev as its users use it: through the Rust API, the C ABI and the command-line tool.
//!
//! No test needs a GPU. A test writes the kernel files of a simulated node into a temporary folder, and gives that
//! folder to visdev as its root. Each folder here has one topic, which its `mod.rs` describes. To write a test, start
//! with `support/mod.rs`. docs/testing.md describes the other kinds of test.
#![cfg(target_os = "linux")]

#[path = "../builder/mod.rs"]
mod builder;
#[macro_use]
mod support;

mod cases;
mod claims;
mod discovery;
mod interfaces;
mod layout;
mod masks;
mod placement;
mod probe;
mod run;
mod tool;
mod topology;
