//! NICs and distances.

use std::ffi::{c_char, c_int};

use super::boundary::{Outcome, integer, item, string, with, word};
use super::list::certainty;
use super::notes::note_at;
use crate::list::List;
use crate::model::{Distance, Nic, Note, Result};
use crate::topology::Locality;

fn with_locality<T: Outcome>(list: Option<&List>, body: impl FnOnce(&Locality) -> Result<T>) -> T {
    with(list, "list", |list| body(list.locality()?))
}

fn with_nic<T: Outcome>(list: Option<&List>, nic: c_int, body: impl FnOnce(&Nic) -> T) -> T {
    with_locality(list, |locality| item(locality.nics(), nic, "NIC").map(body))
}

fn device(locality: &Locality, ordinal: c_int) -> Result<usize> {
    Ok(item(&locality.devices, ordinal, "ordinal")?.ordinal())
}

fn position(locality: &Locality, nic: c_int) -> Result<usize> {
    item(locality.nics(), nic, "NIC").map(|_| nic as usize)
}

fn distance(distance: Option<Distance>) -> *const c_char {
    word(distance.map(Distance::with_nul))
}

/// The name of the NIC that a device should use, such as "mlx5_1"; "" if none is fit.
/// The first call of this or any function below reads the node's NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_locality(list, |locality| Ok(string(locality.nic(device(locality, ordinal)?).map(|nic| &nic.name))))
}

/// The number of RDMA and Slingshot NICs. The functions below name one by its position, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_count(list: Option<&List>) -> c_int {
    with_locality(list, |locality| Ok(integer(Some(locality.nics().len()))))
}

/// A NIC's name.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_name(list: Option<&List>, nic: c_int) -> *const c_char {
    with_nic(list, nic, |nic| string(Some(&nic.name)))
}

/// A NIC's PCI address.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_pci(list: Option<&List>, nic: c_int) -> *const c_char {
    with_nic(list, nic, |nic| string(nic.pci.as_ref()))
}

/// 1 if a port of the NIC is up, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_active(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_active().into())
}

/// 1 if this process may open the NIC, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_accessible(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_accessible().into())
}

/// 1 if the NIC is fit for traffic, else 0: active, accessible, and of the kind with the most bandwidth in all or
/// matched by "nic-filter".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_is_fit(list: Option<&List>, nic: c_int) -> c_int {
    with_nic(list, nic, |nic| nic.is_fit().into())
}

/// 1 if the NIC ties for closest to the device among those fit for traffic, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_is_nearest(list: Option<&List>, ordinal: c_int, nic: c_int) -> c_int {
    with_locality(list, |locality| {
        Ok(locality.nearest(device(locality, ordinal)?).contains(&position(locality, nic)?).into())
    })
}

/// What lies between a device and a NIC, nearest first: "PIX", "PXB", "PHB", "NODE" or "SYS".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_distance(list: Option<&List>, ordinal: c_int, nic: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance(locality.distance(device(locality, ordinal)?, position(locality, nic)?)))
    })
}

/// What lies between two devices on PCI.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_device_distance(list: Option<&List>, ordinal: c_int, other: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance(locality.device_distance(device(locality, ordinal)?, device(locality, other)?)))
    })
}

/// What lies between two NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nic_distance(list: Option<&List>, nic: c_int, other: c_int) -> *const c_char {
    with_locality(list, |locality| {
        Ok(distance(locality.nic_distance(position(locality, nic)?, position(locality, other)?)))
    })
}

/// The list's certainty, which is at best VISDEV_ASSUMED if a system error hid a file about the NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_locality_certainty(list: Option<&List>) -> c_int {
    with_locality(list, |locality| Ok(certainty(locality.certainty())))
}

/// The list's notes, then those on the NICs and on the PCI tree; NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_locality_note(list: Option<&List>, position: c_int) -> *const Note {
    with_locality(list, |locality| Ok(note_at(locality.notes(), position)))
}
