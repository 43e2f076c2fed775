//! Reads the kernel's files in /sys, /proc and /dev, and records or replays what was read.
//!
//! A query reads the node through a [`Reader`], so start with `reader.rs`. The reader's source is the real file system,
//! a directory that stands in for `/`, or a recording. Code that uses a reader therefore works unchanged on a test's
//! directory tree and on a [`NodeFile`] that a user sent with a bug report. Nothing here opens a GPU's device node,
//! because the first `open` initialises the GPU.
//!
//! | File | Job |
//! |---|---|
//! | `reader.rs` | the `Reader`, recording and replay, and pseudo-paths such as `local:` |
//! | `live.rs`, `error.rs` | the real file system calls behind the reader, and their errors |
//! | `pci.rs`, `cpus.rs`, `nic.rs` | the files that are the same for all GPU vendors |
//! | `process.rs` | a process's environment and cgroup |
//! | `nccl.rs` | NCCL's configuration files and topology file |
//! | `node_file/`, `example.rs` | recordings that are saved as JSON, and the built-in ones |
//!
//! The files of a particular GPU driver are read by that vendor's back end, in `backend`.

pub(crate) mod cpus;
mod error;
mod example;
mod live;
pub(crate) mod nccl;
pub(crate) mod nic;
mod node_file;
pub(crate) mod pci;
pub(crate) mod process;
mod reader;

pub(crate) use error::{LOCAL_PREFIX, ReadError};
pub(crate) use live::path_under_root;
pub use node_file::NodeFile;
pub(crate) use node_file::{NODE_VARIABLE, example_names};
pub(crate) use process::Process;
pub(crate) use reader::{FileSource, Reader, RecordedEntry, number_after};
