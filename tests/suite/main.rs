//! The product, tested as its users meet it: through the Rust API, the C ABI and the program.
#![cfg(target_os = "linux")]

mod advice;
mod binding;
mod binding_names;
#[path = "../builder/mod.rs"]
mod builder;
mod c_abi;
mod cases;
mod check;
mod check_properties;
mod child;
mod compatibility;
mod cuda;
mod discovery;
mod explain;
mod faults;
mod hindsight;
mod languages;
mod layout;
mod limits;
mod locality;
mod masks;
mod meeting;
mod node_files;
mod normal_form;
mod options;
mod passing_errors;
mod pictures;
mod placement;
mod plan_properties;
mod plans;
mod probe;
mod program;
mod properties;
mod real_trees;
mod run;
mod selectors;
mod strings;
mod support;
mod surprises;
mod sycl;
mod transports;
mod wrappers;
