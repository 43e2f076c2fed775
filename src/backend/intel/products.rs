//! Identifies Intel's products by their PCI device ids, as compute-runtime 26.27 does.
//!
//! To add a product, add its id to [`Family::from_device_id`], and its name to [`name`].

use crate::model::{Gpu, Node, PciAddress};

pub(super) const XE: &str = "xe";
pub(super) const KERNEL_DRIVERS: [&str; 2] = ["i915", XE];

/// A product family. Level Zero makes one driver handle for each family, in the order of these variants, so this order
/// is also the order of the devices on a node with several families.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    CrescentIsland,
    /// Arc B.
    Battlemage,
    /// Data Center GPU Max.
    PonteVecchio,
    /// Arc A and Data Center GPU Flex.
    Dg2,
    Dg1,
    /// A card whose device id is not listed here, and which is not integrated.
    UnlistedDevices,
    Integrated,
}

impl Family {
    pub(super) fn from_device_id(product: u16, pci: PciAddress) -> Self {
        match product {
            0x674c..=0x6750 => Self::CrescentIsland,
            0xe202 | 0xe209 | 0xe20b..=0xe20d | 0xe210..=0xe212 | 0xe215 | 0xe216 | 0xe220..=0xe223 => Self::Battlemage,
            0x0bd0 | 0x0bd4..=0x0bdb | 0x0b69 | 0x0b6e => Self::PonteVecchio,
            0x4f80..=0x4f88 | 0x5690..=0x5697 | 0x56a0..=0x56a6 | 0x56af..=0x56b3 | 0x56ba..=0x56c2 => Self::Dg2,
            0x4905..=0x4909 => Self::Dg1,
            _ if is_integrated_address(pci) => Self::Integrated,
            _ => Self::UnlistedDevices,
        }
    }

    pub(super) fn from_gpu(gpu: &Gpu) -> Self {
        gpu.pci.map_or(Self::UnlistedDevices, |pci| Self::from_device_id(gpu.pci_device_id, pci))
    }
}

/// Returns one flag for each card that the driver can open, in the order in which the driver finds the cards. The flag
/// says whether the card is a Data Center GPU Max.
pub(super) fn which_are_max(node: &Node) -> Vec<bool> {
    node.gpus.iter().filter(|gpu| gpu.is_granted()).map(|gpu| Family::from_gpu(gpu) == Family::PonteVecchio).collect()
}

/// Returns whether `pci` is device 2 on bus 0, where Intel's integrated GPU always is.
pub(super) fn is_integrated_address(pci: PciAddress) -> bool {
    pci.domain == 0 && pci.bus_and_device() == (0, 2)
}

/// Returns whether every version of the driver supports the product. The current version skips integrated GPUs from
/// before Tiger Lake, which older versions show.
pub(super) fn is_supported(product: u16, family: Family) -> bool {
    match family {
        Family::Integrated => {
            matches!(product >> 8, 0x46 | 0x4c | 0x64 | 0x7d | 0x9a | 0xa7 | 0xb0 | 0xb6 | 0xd7 | 0xfd)
        }
        family => family != Family::UnlistedDevices,
    }
}

/// Returns the product name for a PCI device id. The kernel's files have no name, so the common products are listed
/// here.
pub(super) fn name(product: u16) -> String {
    let model = match product {
        0x0bd4 => "Data Center GPU Max 1550VG",
        0x0bd5 | 0x0bd6 => "Data Center GPU Max 1550",
        0x0b69 => "Data Center GPU Max 1450",
        0x0bd7 | 0x0bd8 => "Data Center GPU Max 1350",
        0x0bd9..=0x0bdb => "Data Center GPU Max 1100",
        0x0b6e => "Data Center GPU Max 1100C",
        0x56c0 => "Data Center GPU Flex 170",
        0x56c1 => "Data Center GPU Flex 140",
        0x56a0 => "Arc(TM) A770 Graphics",
        0x56a1 => "Arc(TM) A750 Graphics",
        0x56a2 => "Arc(TM) A580 Graphics",
        0x56a5 => "Arc(TM) A380 Graphics",
        0xe20b => "Arc(TM) B580 Graphics",
        0xe20c => "Arc(TM) B570 Graphics",
        _ => return format!("Intel(R) Graphics [0x{product:04x}]"),
    };
    format!("Intel(R) {model}")
}
