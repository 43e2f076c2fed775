//! Asks libcuda for its devices, and relates the reply to the kernel's files.
//!
//! [`probe`] usually runs in a child process, as `crate::probe` describes. [`ask_started`] runs in the caller's
//! process, when the program has already called `cuInit`. Neither creates a CUDA context. The query then passes the
//! reply to [`identify`] and [`number_locality_domains`], or an error status to [`explain_failure`].
#![allow(unsafe_code)]

use super::names::{DRIVER_VERSION_FILE, WSL_LIBRARY_DIR};
use super::nvml;
use crate::backend::Context;
use crate::files::Reader;
use crate::model::{DeviceInfo, Node, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{
    Library, Listing, ProbeMode, ProbeRequest, ProbeResult, call, check_count, status, string_from_buffer, succeeded,
};
use crate::text::escaped;

/// The start of libcuda's file name, by which a copy that is already loaded is found.
const LIBRARY_PREFIX: &str = "libcuda.so";
const CUDA_ERROR_NO_DEVICE: i32 = 100;

/// Chooses whether the probe also asks NVML. Starting NVML is slow, so NVML is asked only if there may be MIG
/// instances.
pub(super) fn probe_mode(Context { node, prediction, .. }: Context) -> ProbeMode {
    let has_instances = node.cards_of(Vendor::Nvidia).iter().any(|card| !card.parts.is_empty());
    if has_instances || !node.files_show_all_gpus() || prediction.may_have_hidden_mig_instances {
        ProbeMode::DevicesWithMig
    } else {
        ProbeMode::Devices
    }
}

/// Loads and starts CUDA in the current process, and lists its devices. A request for NVML alone does not start CUDA.
pub(super) fn probe(request: ProbeRequest) -> ProbeResult {
    if let ProbeMode::Nvml(question) = request.mode {
        return nvml::list_cards(question);
    }
    let cuda = Library::open(&["libcuda.so.1"], &[WSL_LIBRARY_DIR.into()])?;
    match status!(cuda, cuInit(0 => u32))? {
        CUDA_ERROR_NO_DEVICE => return Ok(Listing::default()),
        status => succeeded("cuInit", status)?,
    }
    list_devices(&cuda, request.mode)
}

/// Returns whether this process has already started CUDA.
pub(super) fn has_started() -> bool {
    Library::find_loaded(LIBRARY_PREFIX, device_count_if_started).is_some()
}

/// Lists the devices of the CUDA that this process has already started. Returns `None` if CUDA has not started.
pub(super) fn ask_started(context: Context) -> Option<ProbeResult> {
    let mode = probe_mode(context);
    Library::find_loaded(LIBRARY_PREFIX, |cuda| match device_count_if_started(cuda)? {
        0 => Some(Ok(Listing::default())),
        _ => Some(list_devices(cuda, mode)),
    })
}

/// Returns CUDA's number of devices, without starting CUDA. Returns `None` before `cuInit`, and also in a child that
/// was forked after `cuInit`: in both cases every call fails with "not initialised".
fn device_count_if_started(cuda: &Library) -> Option<u32> {
    let mut count = 0;
    match status!(cuda, cuDeviceGetCount(&mut count => *mut u32)) {
        Ok(0) => Some(count),
        Ok(CUDA_ERROR_NO_DEVICE) => Some(0),
        _ => None,
    }
}

/// Lists the devices of a CUDA that has started, together with the driver's version.
fn list_devices(cuda: &Library, mode: ProbeMode) -> ProbeResult {
    let mut count = 0;
    call!(cuda, cuDeviceGetCount(&mut count => *mut u32))?;
    let mut listing = Listing::default();
    for ordinal in 0..check_count(count)? {
        listing.devices.push(describe_device(cuda, ordinal)?);
    }
    if mode == ProbeMode::DevicesWithMig {
        merge_mig_instances(&mut listing, nvml::list_mig_instances());
    }
    let mut version = 0;
    if call!(cuda, cuDriverGetVersion(&mut version => *mut u32)).is_ok() {
        listing.version = Some(version);
    }
    Ok(listing)
}

/// Adds what NVML knows about MIG instances to CUDA's listing, matching the two by UUID. An instance that CUDA does not
/// show goes in `listing.unused_instances`.
fn merge_mig_instances(listing: &mut Listing, instances: Vec<DeviceInfo>) {
    // CUDA returns a UUID as bare bytes, so the prefix `GPU-` or `MIG-` cannot be compared.
    let uuid_bytes = |device: &DeviceInfo| device.uuid.map(|uuid| uuid.bytes);
    for instance in instances {
        match listing.devices.iter_mut().find(|device| uuid_bytes(device) == uuid_bytes(&instance)) {
            Some(device) => {
                *device = DeviceInfo { pci: device.pci.or(instance.pci), name: device.name.take(), ..instance }
            }
            None => listing.unused_instances.push(instance),
        }
    }
}

/// Asks CUDA for the UUID, the name and the PCI address of one device.
fn describe_device(cuda: &Library, ordinal: u32) -> ProbeResult<DeviceInfo> {
    let mut handle = 0;
    call!(cuda, cuDeviceGet(&mut handle => *mut i32, ordinal => u32))?;

    // Only the `_v2` function gives each MIG instance a UUID of its own, but old drivers lack that function.
    let mut uuid = [0u8; 16];
    call!(cuda, cuDeviceGetUuid_v2(uuid.as_mut_ptr() => *mut u8, handle => i32))
        .or_else(|_| call!(cuda, cuDeviceGetUuid(uuid.as_mut_ptr() => *mut u8, handle => i32)))?;

    // A device may have no name or no address. The call then fails and leaves the buffer empty.
    let mut name = [0u8; 256];
    let _ = call!(cuda, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, handle => i32));
    let mut address = [0u8; 32];
    let _ = call!(cuda, cuDeviceGetPCIBusId(address.as_mut_ptr() => *mut u8, 31 => i32, handle => i32));

    Ok(DeviceInfo {
        vendor: Some(Vendor::Nvidia),
        pci: string_from_buffer(&address).and_then(|text| PciAddress::parse(&text)),
        uuid: Uuid::new(UuidStyle::Nvidia, uuid),
        name: string_from_buffer(&name),
        ..DeviceInfo::default()
    })
}

/// Corrects the PCI address and the UUID prefix of a device from CUDA's reply, with the help of the kernel's files.
pub(super) fn identify(node: &Node, device: &mut DeviceInfo) {
    if let Some(gpu) = node.gpus.iter().find(|gpu| gpu.uuid.is_some() && gpu.uuid == device.uuid) {
        // In a virtual machine, the driver's PCI domain can differ from the kernel's. The kernel's address is used.
        if device.pci.is_none() || device.pci.map(PciAddress::bus_and_device) == gpu.pci.map(PciAddress::bus_and_device)
        {
            device.pci = gpu.pci;
        }
    } else if let (Some(pci), Some(uuid)) = (device.pci, &mut device.uuid) {
        // CUDA does not say that a device is a MIG instance. But on a card that has instances, a UUID other than the
        // card's own must belong to an instance.
        if node.has_parts(Vendor::Nvidia, pci) {
            uuid.style = UuidStyle::Mig;
        }
    }
}

/// Sets `part` for the devices that are MPS locality domains.
///
/// With locality domains, CUDA shows one GPU as several devices, which have the same PCI address and different UUIDs.
/// Each such device needs a part number to get a key of its own. The parts are numbered from 0, in the order of the
/// UUIDs.
pub(super) fn number_locality_domains(devices: &mut [DeviceInfo]) {
    let address_and_uuid = |device: &DeviceInfo| {
        if device.vendor != Some(Vendor::Nvidia) || device.part.is_some() || device.is_mig_instance() {
            return None;
        }
        Some((device.pci?, device.uuid?.bytes))
    };
    let candidates: Vec<_> = devices.iter().filter_map(address_and_uuid).collect();
    for device in devices {
        let Some((pci, uuid)) = address_and_uuid(device) else { continue };
        let siblings = || candidates.iter().filter(|&&(other_pci, other_uuid)| other_pci == pci && other_uuid != uuid);
        if siblings().next().is_some() {
            device.part = Some(siblings().filter(|(_, other_uuid)| *other_uuid < uuid).count() as u32);
        }
    }
}

/// Explains an error status of `cuInit`, and says how to fix the error. Returns `None` for any other function, and for
/// a status with no known cause. The numbers are the `CUresult` values of cuda.h.
pub(super) fn explain_failure(reader: &mut Reader, function: &str, status: i32) -> Option<String> {
    if function != "cuInit" {
        return None;
    }
    let explanation = match status {
        2 => "out of memory; raise the limit on virtual memory, for example with `ulimit -v unlimited`",
        3 => "the driver could not initialise a GPU; look for NVRM in dmesg",
        34 => {
            "this libcuda is the toolkit's stub, which is only for linking; remove the `stubs` directory from \
               LD_LIBRARY_PATH"
        }
        46 => "the GPUs are busy, or their compute mode forbids their use; see `nvidia-smi -q -d COMPUTE`",
        304 => "a system call failed; a sandbox or a seccomp filter may forbid it",
        802 => {
            "the NVSwitch fabric is not ready; ask an administrator to start the service nvidia-fabricmanager, whose \
             version must match the driver's"
        }
        803 => {
            return Some(format!(
                "libcuda does not match {}; reboot if the driver was updated, or remove any other libcuda, such as \
                 one in a `compat` directory, from the library path",
                describe_kernel_module(reader)
            ));
        }
        804 => {
            return Some(format!(
                "libcuda is newer than {}, and this GPU has no forward compatibility; reboot if the driver was \
                 updated, or remove the `compat` directory from the library path",
                describe_kernel_module(reader)
            ));
        }
        805..=807 => "the MPS server cannot be reached; read the daemon's log, or stop the daemon",
        999 => {
            "the driver is in a bad state, for example after a suspend; ask an administrator to reload \
                nvidia_uvm, and look in dmesg"
        }
        _ => return None,
    };
    Some(explanation.into())
}

/// Names the kernel module for a message, with its version if the version can be read.
fn describe_kernel_module(reader: &mut Reader) -> String {
    match reader.read_text(DRIVER_VERSION_FILE) {
        Ok(version) => format!("the kernel module (version {})", escaped(version)),
        Err(_) => "the kernel module".into(),
    }
}
