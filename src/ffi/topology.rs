//! The links between a list's devices, the node's NICs, and the PCI distances among devices and NICs.

use std::ffi::{c_char, c_int};

use super::boundary::{ReturnValue, int_or_none, item_at, name_or_empty, string_or_empty, with_handle};
use super::list::certainty;
use super::notes::note_at;
use crate::list::List;
use crate::model::{Distance, Link, Nic, Note, Result};
use crate::topology::Locality;

fn with_link<T: ReturnValue>(list: Option<&List>, ordinal: c_int, other: c_int, body: fn(Option<&Link>) -> T) -> T {
    with_handle(list, "list", |list| {
        let (own, other) = (item_at(list, ordinal, "ordinal")?.ordinal(), item_at(list, other, "ordinal")?.ordinal());
        Ok(body(list.links(own).unwrap_or_default().iter().find(|link| link.peer() == other)))
    })
}

/// Returns how many of the list's other devices have an NVLink or an XGMI link to this device. Returns VISDEV_NONE if
/// the links are not known, as for Intel's GPUs.
///
/// The first call of this function or of a visdev_link function reads the links. For NVIDIA's GPUs it starts a child
/// process that asks NVML, unless the option "probe" is "never".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_peer_count(list: Option<&List>, ordinal: c_int) -> c_int {
    with_handle(list, "list", |list| {
        Ok(int_or_none(list.links(item_at(list, ordinal, "ordinal")?.ordinal()).map(<[Link]>::len)))
    })
}

/// Returns the kind of link between two devices: "nvlink" or "xgmi". Returns "" if no link is known.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link(list: Option<&List>, ordinal: c_int, other: c_int) -> *const c_char {
    with_link(list, ordinal, other, |link| name_or_empty(link.map(|link| link.kind().with_nul())))
}

/// Returns the number of parallel links between two devices. Returns VISDEV_NONE if the devices have no link, or if the
/// kernel does not give the number.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link_count(list: Option<&List>, ordinal: c_int, other: c_int) -> c_int {
    with_link(list, ordinal, other, |link| int_or_none(link.and_then(Link::count)))
}

/// Returns 1 if the links between two devices go through NVSwitches, and 0 otherwise. With switches,
/// visdev_link_count() is the device's total number of links, which all its peers share.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link_is_switched(list: Option<&List>, ordinal: c_int, other: c_int) -> c_int {
    with_link(list, ordinal, other, |link| link.is_some_and(Link::is_switched).into())
}

fn with_locality<T: ReturnValue>(list: Option<&List>, body: impl FnOnce(&Locality) -> Result<T>) -> T {
    with_handle(list, "list", |list| body(list.locality()?))
}

fn with_nic<T: ReturnValue>(list: Option<&List>, nic: c_int, body: impl FnOnce(&Nic) -> T) -> T {
    with_locality(list, |locality| item_at(locality.nics(), nic, "NIC").map(body))
}

fn checked_ordinal(locality: &Locality, ordinal: c_int) -> Result<usize> {
    Ok(item_at(&locality.devices, ordinal, "ordinal")?.ordinal())
}

fn checked_nic(locality: &Locality, nic: c_int) -> Result<usize> {
    item_at(locality.nics(), nic, "NIC").map(|_| nic as usize)
}

fn distance_name(distance: Option<Distance>) -> *const c_char {
    name_or_empty(distance.map(Distance::with_nul))
}

/// Returns the name of the NIC that a device should use, such as "mlx5_1". Returns "" if no NIC is suitable; see
/// visdev_nic_is_fit(). The first call of this function, or of a later one in this section, reads the node's NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(string_or_empty(locality.nic(checked_ordinal(locality, ordinal)?).map(|nic| &nic.name)))
    })
}

/// Returns the number of RDMA and Slingshot NICs. The argument `nic` of the functions below runs from 0 to this number
/// - 1.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_count(list: Option<&List>) -> c_int {
    with_locality(list, |locality| Ok(int_or_none(Some(locality.nics().len()))))
}

/// Returns a NIC's name.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_name(list: Option<&List>, nic: c_int) -> *const c_char {
    with_nic(list, nic, |nic| string_or_empty(Some(&nic.name)))
}

/// Returns a NIC's PCI address.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_pci(list: Option<&List>, nic: c_int) -> *const c_char {
    with_nic(list, nic, |nic| string_or_empty(nic.pci.as_ref()))
}

/// Returns 1 if a port of the NIC is up, and 0 otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_active(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_active().into())
}

/// Returns 1 if this process may open the NIC, and 0 otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_accessible(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_accessible().into())
}

/// Returns 1 if the NIC is suitable for the job's traffic, and 0 otherwise. A suitable NIC is active and accessible,
/// and matches the option "nic-filter". Without that option, the NIC must be of the kind that has the most total
/// bandwidth on the node, which leaves out storage and management NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_fit(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_fit().into())
}

/// Returns 1 if the NIC is suitable and no suitable NIC is nearer to the device, and 0 otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_is_nearest(list: Option<&List>, ordinal: c_int, nic: c_int) -> c_int {
    with_locality(list, |locality| {
        Ok(locality.nearest(checked_ordinal(locality, ordinal)?).contains(&checked_nic(locality, nic)?).into())
    })
}

/// Returns the PCI distance between a device and a NIC, with the names that `nvidia-smi topo -m` uses. From nearest to
/// farthest, these are "PIX", "PXB", "PHB", "NODE" and "SYS".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_distance(list: Option<&List>, ordinal: c_int, nic: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance_name(locality.distance(checked_ordinal(locality, ordinal)?, checked_nic(locality, nic)?)))
    })
}

/// Returns the PCI distance between two devices.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_device_distance(list: Option<&List>, ordinal: c_int, other: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance_name(
            locality.device_distance(checked_ordinal(locality, ordinal)?, checked_ordinal(locality, other)?),
        ))
    })
}

/// Returns the PCI distance between two NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_distance(list: Option<&List>, nic: c_int, other: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance_name(locality.nic_distance(checked_nic(locality, nic)?, checked_nic(locality, other)?)))
    })
}

/// Returns how far the NICs and distances can be trusted. This is the list's certainty, lowered to VISDEV_ASSUMED if a
/// system error prevented reading a file about the NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_locality_certainty(list: Option<&List>) -> c_int {
    with_locality(list, |locality| Ok(certainty(locality.certainty())))
}

/// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the notes about
/// the NICs and the PCI tree.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_locality_note(list: Option<&List>, position: c_int) -> *const Note {
    with_locality(list, |locality| Ok(note_at(locality.notes(), position)))
}
