//! Tests of the programming interfaces for Rust, C, C++ and Fortran, and of the compatibility promise.

mod c_abi;
mod compatibility;
mod dlopen;
mod languages;
mod rust_api;
mod selectors;
