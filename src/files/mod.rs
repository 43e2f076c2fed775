//! The only reader of /sys, /proc and /dev, and what back ends share of those files. It opens no device.

pub(crate) mod cgroup;
pub(crate) mod drm;
mod example;
mod fault;
mod live;
pub(crate) mod nccl_settings;
pub(crate) mod nic;
pub(crate) mod pci;
pub(crate) mod processors;
mod reader;
pub(crate) mod site;
pub(crate) mod topology_file;
mod tree;

pub(crate) use example::{Example, Slot};
pub(crate) use fault::{Fault, LOCAL};
pub(crate) use live::under;
pub(crate) use reader::{Files, Reader, number_after};
#[cfg(feature = "serde")]
pub(crate) use tree::Entry;
pub(crate) use tree::Tree;
