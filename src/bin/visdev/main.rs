//! The `visdev` program. Each command converts its arguments, calls the library and prints.
// Rust's own entry point ignores SIGPIPE and reopens closed descriptors, and `run` must pass both on untouched.
#![cfg_attr(all(unix, not(test)), no_main)]

mod arguments;
mod binding;
mod capture;
mod check;
mod cli;
mod dispatch;
mod env;
mod explain;
mod list;
mod meeting;
mod output;
mod pick;
mod picture;
mod plan;
mod run;
mod string;
mod sys;
mod topo;
mod verify;

#[cfg(not(all(unix, not(test))))]
fn main() -> std::process::ExitCode {
    dispatch::start(std::env::args_os().collect()).into()
}
