//! The plain data types that every other module is written in. Nothing here reads a file or the environment.
//!
//! Start with the vocabulary below, and then read `node.rs`, `prediction.rs` and `device.rs`, in that order.
//!
//! # Vocabulary
//!
//! The built-in node `example:intel` has four cards with two tiles each. This is what a process sees on that node with
//! `ZE_AFFINITY_MASK=3,4,9`. (`visdev explain --node example:intel` prints the same facts.)
//!
//! ```text
//! card          index  part  number in a mask  key             ordinal
//! 0000:14:00.0  0      0     0                 0000:14:00.0/0  not visible
//!                      1     1                 0000:14:00.0/1  not visible
//! 0000:18:00.0  1      0     2                 0000:18:00.0/0  not visible
//!                      1     3                 0000:18:00.0/1  0
//! 0000:44:00.0  2      0     4                 0000:44:00.0/0  1
//!                      1     5                 0000:44:00.0/1  not visible
//! 0000:48:00.0  3      0     6                 0000:48:00.0/0  not visible
//!                      1     7                 0000:48:00.0/1  not visible
//! ```
//!
//! - A **node** is one machine. A *NUMA node* and a *device node* (a file in /dev) are always named in full.
//! - A **card** is a PCI function that is bound to a GPU driver. The example has four cards.
//! - A **part** is a numbered piece of a card: an Intel tile, an AMD partition or an NVIDIA MIG GPU instance.
//! - A **GPU** is what the kernel driver lists as one GPU, and what a device cgroup allows or denies. That is a whole
//!   card, except that AMD's driver lists each partition as a GPU. The example has four GPUs.
//! - A **device** is what the runtime shows to a program: a card, or a part of one. With no mask, the example has eight
//!   devices, one for each tile.
//! - The **index** is a card's position among its vendor's cards, in order of PCI address. No mask or cgroup changes
//!   it.
//! - The **ordinal** is a device's position in the list that the process sees, and is the number that the runtime's
//!   API takes. Every mask renumbers the ordinals from 0.
//! - The **key** identifies a device on its node, whatever the masks are. Ranks compare keys, and never ordinals.
//! - A **mask** is an environment variable that hides or reorders devices. A number in a mask counts the devices that
//!   the mask is given, so it need not be an index. In the example, `3` means tile 1 of the card with index 1.
//! - A **stage** is the record of applying one mask. The example has one stage. HIP can have two, since it applies its
//!   own mask after ROCr's.
//! - A **token** is one entry of a mask, with what the runtime does with the entry. In the example, the tokens `3` and
//!   `4` each keep a device, and the token `9` is out of range and is skipped.
//! - A **note** is a message to the user, with a stable code. The `9` causes the warning `out-of-range`, whose **fix**
//!   is the **change** `export ZE_AFFINITY_MASK=3,4`.
//! - A **doubt** is a note that also lowers the list's **certainty** from `exact` to `assumed` or `unknown`. The
//!   example
//!   has no doubt. It would have one if a kernel file that the list depends on were unreadable.
//! - To **probe** is to ask the real runtime for its devices. By default, visdev probes if the certainty is `unknown`.
//!
//! # Four types for a GPU
//!
//! Each type is built from the ones above it.
//!
//! | Type | There is one for each | Holds | Kept in | In the example |
//! |---|---|---|---|---|
//! | [`Card`] | card, of every vendor | the address, parts and location | `Node::cards` | 4 |
//! | [`Gpu`] | GPU of the chosen vendor, even if denied | the driver's facts, and access | `Node::gpus` | 4 |
//! | [`DeviceInfo`] | device that a mask can select | the identity, with no ordinal | `Prediction::unmasked` | 8 |
//! | [`Device`] | visible device | a `DeviceInfo`, the ordinal and the locality | the public `List` | 2 |

mod code;
mod device;
mod env;
mod error;
mod id_set;
mod identifiers;
pub(crate) mod limits;
mod location;
pub(crate) mod lookup;
mod macros;
mod node;
mod note;
pub(crate) mod pattern;
mod prediction;
mod runtime;
mod selector;
mod shell;

pub(crate) use code::Code;
pub use device::{Device, keys_collide};
pub(crate) use device::{DeviceInfo, Key, group_colliding_keys};
pub(crate) use env::{Env, RawEnvironment};
pub use error::{Error, ErrorKind, Result};
pub(crate) use id_set::{CpuSet, GpuSet, IdSet, NodeSet};
pub(crate) use identifiers::{PciAddress, Uuid, UuidStyle};
pub use location::{Connection, Distance, Link, LinkKind};
pub(crate) use location::{Location, NumaNode};
pub(crate) use macros::named_enum;
pub use node::Nic;
pub(crate) use node::{Access, AmdGpu, Blocker, Card, Gpu, IntelGpu, IntelSerial, NicKind, Node, NvidiaGpu, Transport};
pub(crate) use note::Doubt;
pub use note::{Certainty, Change, Note, Severity, Source, Startup};
pub(crate) use prediction::{
    Effect, Grammar, Interpretation, MaskTarget, Prediction, Stage, TakesUuids, TargetSet, Token,
};
pub use runtime::{Runtime, Vendor};
pub use selector::Selector;
pub use shell::Shell;
