//! The only reader of /sys, /proc and /dev, what back ends share of those files, and node files. It opens no device.

pub(crate) mod bus;
pub(crate) mod cpus;
mod error;
pub(crate) mod example;
mod live;
pub(crate) mod nccl;
pub(crate) mod nic;
mod node_file;
pub(crate) mod pci;
pub(crate) mod process;
mod reader;
pub(crate) mod topology_file;

pub(crate) use error::{LOCAL, ReadError};
pub(crate) use live::under;
pub use node_file::NodeFile;
pub(crate) use node_file::example_names;
pub(crate) use process::Process;
pub(crate) use reader::{Entry, Files, Reader, number_after};
