//! CUDA's list, from the driver API. It creates no context.

use super::library::{Library, call, plausible, status, succeeded, text};
use super::nvml;
use super::reply::{Listing, Reply};
use crate::model::device::Unit;
use crate::model::pci::PciAddress;
use crate::model::uuid::{Style, Uuid};
use crate::model::words::Vendor;

const NO_DEVICE: i32 = 100;
/// What a mask that repeats a GPU gives.
const INVALID_DEVICE: i32 = 101;

pub(super) fn list(mig: bool) -> Result<Listing, Reply> {
    let cuda = Library::open(&[c"libcuda.so.1", c"/usr/lib/wsl/lib/libcuda.so.1"])?;
    match status!(cuda, cuInit(0 => u32))? {
        NO_DEVICE | INVALID_DEVICE => return Ok(Listing::default()),
        status => succeeded("cuInit", status)?,
    }
    let mut count = 0;
    call!(cuda, cuDeviceGetCount(&mut count => *mut u32))?;
    let mut units = (0..plausible(count)?).map(|ordinal| describe(&cuda, ordinal)).collect::<Result<Vec<_>, _>>()?;
    if mig {
        nvml::place_instances(&mut units);
    }
    Ok(units.into())
}

fn describe(cuda: &Library, ordinal: u32) -> Result<Unit, Reply> {
    let (mut device, mut bytes, mut name, mut address) = (0, [0u8; 16], [0u8; 256], [0u8; 32]);
    call!(cuda, cuDeviceGet(&mut device => *mut i32, ordinal => u32))?;
    // Only the second version tells MIG instances apart.
    call!(cuda, cuDeviceGetUuid_v2(bytes.as_mut_ptr() => *mut u8, device => i32))
        .or_else(|_| call!(cuda, cuDeviceGetUuid(bytes.as_mut_ptr() => *mut u8, device => i32)))?;
    // A device may have neither of these, which leaves the buffer empty.
    let _ = call!(cuda, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, device => i32));
    let _ = call!(cuda, cuDeviceGetPCIBusId(address.as_mut_ptr() => *mut u8, 31 => i32, device => i32));
    Ok(Unit {
        vendor: Some(Vendor::Nvidia),
        pci: text(&address).and_then(|text| PciAddress::parse(&text)),
        uuid: Uuid::new(Style::Nvidia, bytes),
        name: text(&name),
        ..Unit::default()
    })
}
