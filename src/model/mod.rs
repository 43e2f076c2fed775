//! Plain data. Nothing here reads a file or the environment, or holds a vendor's rules.

mod code;
mod cpus;
mod device;
mod entries;
mod env;
mod error;
mod key;
pub(crate) mod limits;
mod location;
mod nic;
mod node;
mod note;
pub(crate) mod pattern;
mod pci;
mod prediction;
mod runtime;
mod selector;
mod shell;
mod unit;
mod uuid;
mod variables;
mod verdict;
mod word;

pub(crate) use code::Code;
pub(crate) use cpus::CpuSet;
pub use device::Device;
pub(crate) use env::{Env, Environ};
pub use error::{Error, ErrorKind, Result};
pub use key::keys_collide;
pub(crate) use key::{Key, colliding};
pub use location::Distance;
pub(crate) use location::{Location, NumaNode, Overlay};
pub(crate) use nic::{Adapter, Grade, Transport, nccl};
pub(crate) use node::{Access, Blocker, Card, Facts, Gpu, Node, Site};
pub(crate) use note::Doubt;
pub use note::{Change, Note, Severity};
pub(crate) use pci::PciAddress;
pub(crate) use prediction::{
    Choice, Chosen, Effect, Layer, Peculiarity, Prediction, Reading, Spares, Stage, TakesUuids, Token,
};
pub use runtime::{Runtime, Vendor};
pub(crate) use selector::Aliases;
pub use selector::Selector;
pub use shell::Shell;
pub(crate) use unit::Unit;
pub(crate) use uuid::{Style, Uuid};
pub(crate) use variables::{Mask, Spelling, Variables};
pub use verdict::{Certainty, Source, Startup};
pub(crate) use word::words;
