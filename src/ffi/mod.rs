//! The C ABI. Each export only converts and delegates; `include/visdev.h` is generated from these files.
//!
//! The header's opening comment states the safety rules once, for every function.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod boundary;
mod changes;
mod devices;
mod exchange;
mod links;
mod list;
mod locality;
mod lookup;
mod notes;
mod options;
mod pick;
mod plan;
mod status;
mod strings;
