//! Plain data. Nothing here reads a file or the environment.

mod certainty;
mod code;
mod device;
mod env;
mod error;
mod id_set;
mod key;
pub(crate) mod limits;
mod link;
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
mod uuid;
mod word;

pub use certainty::{Certainty, Source, Startup};
pub(crate) use code::Code;
pub use device::Device;
pub(crate) use device::DeviceInfo;
pub(crate) use env::{Env, Environ};
pub use error::{Error, ErrorKind, Result};
pub(crate) use id_set::{CpuSet, GpuSet, IdSet, NodeSet};
pub use key::keys_collide;
pub(crate) use key::{Key, colliding};
pub use link::{Connection, Link, LinkKind};
pub use location::Distance;
pub(crate) use location::{Location, NumaNode};
pub use nic::Nic;
pub(crate) use nic::{NicKind, Transport};
pub(crate) use node::{Access, AmdGpu, Blocker, Card, Gpu, IntelGpu, Node, NvidiaGpu, Serial};
pub(crate) use note::Doubt;
pub use note::{Change, Note, Severity};
pub(crate) use pci::PciAddress;
pub(crate) use prediction::{
    Effect, Grammar, Interpretation, MaskTarget, Prediction, Stage, TakesUuids, TargetSet, Token,
};
pub use runtime::{Runtime, Vendor};
pub use selector::Selector;
pub(crate) use selector::lookup;
pub use shell::Shell;
pub(crate) use uuid::{Uuid, UuidStyle};
pub(crate) use word::named_enum;
