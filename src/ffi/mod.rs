//! The C ABI: the functions that `libvisdev` exports. The C++, Fortran and Python interfaces all call these.
//!
//! Each export only converts its arguments, calls the Rust API and converts the result, with the helpers in
//! `boundary.rs`. Every other file here is one section of `include/visdev.h`. `build.rs` generates that header from the
//! exports' doc comments and from `visdev.h.in`, so the doc comments are written for C programmers.
//!
//! To add a function, write it in its section's file, add its name to the newest version node of
//! `packaging/exports.map`, and run `make generated`.
//!
//! The header's opening comment states the rules for pointers once for every function, so the exports have no `#
//! Safety` sections of their own.
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod boundary;
mod changes;
mod devices;
mod exchange;
mod list;
mod lookup;
mod notes;
mod options;
mod pick;
mod plan;
mod status;
mod strings;
mod topology;
