//! A recording of the kernel's files.

use std::collections::BTreeMap;

use super::fault::Fault;

/// What was seen at each path. A path that is not here did not exist.
pub(crate) type Tree = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub data: Option<Vec<u8>>,
    pub names: Option<Vec<String>>,
    pub link: Option<String>,
    /// A device node's minor number.
    pub minor: Option<u32>,
    pub fault: Option<Fault>,
}
