//! The product, tested as its users meet it: through the Rust API, the C ABI and the program.
#![cfg(target_os = "linux")]

mod advice;
#[path = "../builder/mod.rs"]
mod builder;
mod c_abi;
mod cases;
mod check;
mod compatibility;
mod discovery;
mod explain;
mod faults;
mod layout;
mod limits;
mod locality;
mod masks;
mod node_files;
mod normal_form;
mod placement;
mod probe;
mod program;
mod properties;
mod real_trees;
mod run;
mod selectors;
mod strings;
mod support;
