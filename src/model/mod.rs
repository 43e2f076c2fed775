//! Plain data. Nothing here reads a file or the environment.

pub(crate) mod change;
pub(crate) mod code;
pub(crate) mod cpus;
pub(crate) mod device;
pub(crate) mod digits;
pub(crate) mod env;
pub(crate) mod fabric;
pub(crate) mod limits;
pub(crate) mod names;
pub(crate) mod node;
pub(crate) mod note;
pub(crate) mod pci;
pub(crate) mod prediction;
pub(crate) mod sort;
pub(crate) mod text;
pub(crate) mod uuid;
pub(crate) mod variables;
pub(crate) mod words;
