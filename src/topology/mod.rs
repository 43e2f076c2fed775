//! A node's CPUs, memory, cards and NICs, and what is near what. It is read on first use, and all the rest is pure.

mod fitness;
mod layout;
mod locality;
mod nic;
mod nic_choice;
mod read;
pub(crate) mod transport;

pub(crate) use layout::{LOCAL, Topology};
pub use locality::Locality;
pub use nic::Nic;
pub(crate) use read::read;
