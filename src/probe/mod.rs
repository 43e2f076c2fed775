//! Asking a real runtime: loading its library, and the child process that keeps it out of the caller's.
#![allow(unsafe_code)]

#[cfg_attr(not(target_os = "linux"), path = "no_child.rs")]
mod child;
#[cfg(target_os = "linux")]
mod helper;
mod library;
#[cfg(target_os = "linux")]
mod process;
mod reply;
mod request;

pub(crate) use child::ask_child;
#[cfg(feature = "cli")]
pub(crate) use child::serve;
pub(crate) use library::{Library, c_text, call, handles, plausible, status, succeeded};
pub(crate) use reply::{Listing, Probed, Reply};
pub use request::Probe;
pub(crate) use request::{CHILD_MARK, Launch, Request};
