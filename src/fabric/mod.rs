//! Which NIC is nearest to which GPU. Pure: the NICs and their routes are handed in.

mod fitness;
mod layout;
mod locality;
mod nic;
pub(crate) mod transport;

pub(crate) use layout::Layout;
pub use locality::Locality;
pub use nic::Nic;
