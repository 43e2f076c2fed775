//! The result of a pick.

use super::launcher::{Launcher, Ranks};
use super::options::Policy;
use crate::model::{Device, Note};
use crate::text::Text;

/// A rank's device, and the rank's place in its job.
#[derive(Clone, Debug)]
pub struct Pick {
    pub(crate) device: Device,
    pub(crate) host: Text,
    pub(crate) ranks: Ranks,
    pub(crate) node_devices: usize,
    pub(crate) policy: Policy,
    pub(crate) notes: Vec<Note>,
}

impl Pick {
    /// The device. Its ordinal is the one to give the runtime.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The node's host name.
    pub fn host(&self) -> &str {
        self.host.as_str()
    }

    /// Where the local rank came from. `None` if the caller gave it, or if there is no launcher.
    pub fn launcher(&self) -> Option<Launcher> {
        self.ranks.launcher
    }

    /// The rank's number on its node.
    pub fn local_rank(&self) -> u32 {
        self.ranks.local_rank
    }

    /// The number of ranks on the node.
    pub fn local_size(&self) -> Option<u32> {
        self.ranks.local_size
    }

    /// The rank's number in the job.
    pub fn rank(&self) -> Option<u32> {
        self.ranks.rank
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> Option<u32> {
        self.ranks.size
    }

    /// How many such devices the whole node has, hidden ones too.
    pub fn node_devices(&self) -> usize {
        self.node_devices
    }

    /// The list's notes, then the pick's own.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
