//! Links between GPUs.

use std::fmt;

use super::location::Distance;
use super::word::named_enum;

named_enum! {
    /// What a [`Link`] is made of.
    LinkKind, "kind of link" {
        /// NVIDIA's NVLink.
        NvLink = "nvlink",
        /// AMD's XGMI, or Infinity Fabric.
        Xgmi = "xgmi",
    }
}

/// The way from one device to another that does not go over PCI. Its `Display` is `NV2` or `XGMI4`, as in `visdev topo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub(crate) peer: usize,
    pub(crate) kind: LinkKind,
    pub(crate) count: Option<u32>,
    pub(crate) is_switched: bool,
}

impl Link {
    /// The ordinal of the device at the far end.
    pub fn peer(&self) -> usize {
        self.peer
    }

    /// What it is made of.
    pub fn kind(&self) -> LinkKind {
        self.kind
    }

    /// How many links run side by side. The kernel does not say for some AMD GPUs.
    pub fn count(&self) -> Option<u32> {
        self.count
    }

    /// Whether it goes through switches. The count is then the device's total, which all its peers share.
    pub fn is_switched(&self) -> bool {
        self.is_switched
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            LinkKind::NvLink => "NV",
            LinkKind::Xgmi => "XGMI",
        })?;
        self.count.map_or(Ok(()), |count| write!(f, "{count}"))
    }
}

/// How the devices of two ranks are connected, from [`Plan::link`](crate::Plan::link).
///
/// Its `Display` is `same`, `nvlink`, `xgmi`, or a distance such as `PIX` or `SYS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Connection {
    /// The two ranks use the same device.
    Same,
    /// The devices have a direct link, or a link through NVSwitches.
    Link(LinkKind),
    /// No such link is known, and the devices are this far apart on PCI.
    Pci(Distance),
}

impl Connection {
    /// The name that C and the other languages use.
    pub fn as_str(self) -> &'static str {
        self.with_nul().trim_end_matches('\0')
    }

    pub(crate) fn with_nul(self) -> &'static str {
        match self {
            Self::Same => "same\0",
            Self::Link(kind) => kind.with_nul(),
            Self::Pci(distance) => distance.with_nul(),
        }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
