//! Asks the real HIP or ROCr for its devices.
//!
//! [`probe`] usually runs in a child process, as `crate::probe` describes. [`ask_started`] runs in the caller's
//! process, when the program has already started ROCr. The devices in a reply have locations in place of PCI addresses,
//! and `partitions.rs` converts those afterwards.
//!
//! The constants come from hip_runtime_api.h, hsa.h and hsa_ext_amd.h.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::{Path, PathBuf};

use super::names::{CUDA_MASK, HIP_MASK};
use super::predict::{apply_hip_masks, is_empty_quotes};
use super::read::unpack_location;
use crate::backend::Context;
use crate::model::{Code, DeviceInfo, Env, Note, PciAddress, Prediction, Runtime, Uuid, UuidStyle, Vendor};
use crate::probe::{
    Library, Listing, ProbeRequest, ProbeResult, call, check_count, status, string_from_buffer, succeeded,
};

/// The start of ROCr's file name, by which a copy that is already loaded is found. A Python wheel may add a hash to it.
const ROCR_LIBRARY_PREFIX: &str = "libhsa-runtime64";
/// The start of HIP's file name.
const HIP_LIBRARY_PREFIX: &str = "libamdhip64";

/// Loads and starts HIP or ROCr in the current process, and lists its devices.
///
/// The library is looked for on the library path, then under `ROCM_PATH`, and then under /opt/rocm.
pub(super) fn probe(request: ProbeRequest) -> ProbeResult {
    let install_dirs = request.install_dir.into_iter().chain([Path::new("/opt/rocm")]);
    let library_dirs: Vec<PathBuf> = install_dirs.map(|directory| directory.join("lib")).collect();
    if request.runtime == Runtime::Hip {
        let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
        return list_hip_devices(&Library::open(&names, &library_dirs)?);
    }
    let rocr = Library::open(&["libhsa-runtime64.so.1"], &library_dirs)?;
    // There is no matching `hsa_shut_down`, because some versions of ROCr cannot be started again after that call.
    call!(rocr, hsa_init())?;
    list_rocr_devices(&rocr)
}

/// Returns whether this process has already started ROCr. HIP cannot be asked, because any call to HIP would start HIP.
pub(super) fn has_started() -> bool {
    Library::find_loaded(ROCR_LIBRARY_PREFIX, |rocr| is_rocr_running(rocr).then_some(())).is_some()
}

/// Makes a harmless call that succeeds only after `hsa_init`.
fn is_rocr_running(rocr: &Library) -> bool {
    const SYSTEM_INFO_VERSION_MAJOR: i32 = 0;
    let mut version = 0;
    call!(rocr, hsa_system_get_info(SYSTEM_INFO_VERSION_MAJOR => i32, &mut version => *mut u16)).is_ok()
}

/// Lists HIP's or ROCr's devices in a process that has already started ROCr. Returns `None` if ROCr has not started.
///
/// There is no way to tell whether HIP has started too, and asking HIP would start HIP. As long as HIP's masks have the
/// values that the process began with, that does not matter: visdev asks ROCr and applies HIP's masks itself. HIP is
/// asked only if it is loaded and one of its masks has changed, since HIP may then have read either value.
///
/// `changed` names the variables that have changed since the process began, and is `None` if that is not known.
pub(super) fn ask_started(Context { runtime, env, .. }: Context, changed: Option<&[String]>) -> Option<ProbeResult> {
    if runtime == Runtime::Hip && changed.is_some_and(|names| has_hip_mask_changed(names, env)) {
        let hip_result = Library::find_loaded(HIP_LIBRARY_PREFIX, |hip| Some(list_hip_devices(hip)));
        if hip_result.is_some() {
            return hip_result;
        }
    }
    let list_if_running = |rocr: &Library| is_rocr_running(rocr).then(|| list_rocr_devices(rocr));
    match Library::find_loaded(ROCR_LIBRARY_PREFIX, list_if_running)? {
        Ok(rocr_listing) if runtime == Runtime::Hip => {
            let mut listing = derive_hip_listing(rocr_listing, env);
            if changed.is_none() {
                let message = "this process has overwritten its initial environment, so HIP is assumed to have read \
                               the current masks";
                listing.assumptions.push(Note::info(Code::RUNTIME_STARTED, message));
            }
            Some(Ok(listing))
        }
        rocr_result => Some(rocr_result),
    }
}

/// Returns whether one of the `changed` variables is a mask that HIP reads under `env`.
fn has_hip_mask_changed(changed: &[String], env: &Env) -> bool {
    // HIP ignores CUDA's mask while its own mask has a value.
    let may_read_cuda_mask = env.get(HIP_MASK).is_none_or(|mask| mask.is_empty() || is_empty_quotes(mask));
    changed.iter().any(|name| name == HIP_MASK || (name == CUDA_MASK && may_read_cuda_mask))
}

/// Returns the list that HIP would show, by applying HIP's masks to ROCr's real list.
fn derive_hip_listing(rocr_listing: Listing, env: &Env) -> Listing {
    let all_positions = (0..rocr_listing.devices.len()).collect();
    let mut prediction = Prediction { unmasked: rocr_listing.devices, ..Prediction::default() };
    let kept = apply_hip_masks(&mut prediction, all_positions, env);
    Listing {
        devices: kept.into_iter().map(|position| prediction.unmasked[position].clone()).collect(),
        assumptions: prediction.doubts.into_iter().map(|doubt| doubt.note).collect(),
        ..Listing::default()
    }
}

/// Explains the one error of ROCr whose cause is known. Returns `None` for any other error.
pub(super) fn explain_failure(function: &str, status: i32) -> Option<String> {
    const OUT_OF_RESOURCES: i32 = 0x1008;
    let explanation = "ROCr cannot use /dev/kfd or a render node; check that amdgpu is loaded, and look in dmesg";
    (function == "hsa_init" && status == OUT_OF_RESOURCES).then(|| explanation.into())
}

// HIP's API.

const HIP_ERROR_NO_DEVICE: i32 = 100;
/// ROCm 6.2, as `hipRuntimeGetVersion` encodes it. Before this version, HIP reports PCI function 0 for every partition.
const ROCM_6_2: i32 = 60_200_000;

/// Starts HIP if it has not started yet, and lists its devices.
fn list_hip_devices(hip: &Library) -> ProbeResult {
    match status!(hip, hipInit(0 => u32))? {
        HIP_ERROR_NO_DEVICE => return Ok(Listing::default()),
        status => succeeded("hipInit", status)?,
    }
    let mut count = 0;
    match status!(hip, hipGetDeviceCount(&mut count => *mut u32))? {
        HIP_ERROR_NO_DEVICE => return Ok(Listing::default()),
        status => succeeded("hipGetDeviceCount", status)?,
    }

    let mut listing = Listing::default();
    for ordinal in 0..check_count(count)? {
        listing.devices.push(describe_hip_device(hip, ordinal)?);
    }
    let mut version = 0;
    listing.hides_partitions = call!(hip, hipRuntimeGetVersion(&mut version => *mut i32)).is_ok() && version < ROCM_6_2;
    Ok(listing)
}

/// Asks HIP for the UUID, the location and the name of one device. `hipGetDeviceProperties` would give all three, but
/// the layout of its struct changes between versions.
fn describe_hip_device(hip: &Library, ordinal: u32) -> ProbeResult<DeviceInfo> {
    let mut uuid = [0u8; 16];
    call!(hip, hipDeviceGetUuid(uuid.as_mut_ptr() => *mut u8, ordinal => u32))?;
    let mut location = [0u8; 32];
    call!(hip, hipDeviceGetPCIBusId(location.as_mut_ptr() => *mut u8, 31 => i32, ordinal => u32))?;
    let mut name = [0u8; 256];
    call!(hip, hipDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, ordinal => u32))?;
    Ok(DeviceInfo {
        vendor: Some(Vendor::Amd),
        pci: string_from_buffer(&location).and_then(|text| PciAddress::parse(&text)),
        uuid: Uuid::new(UuidStyle::Amd, uuid),
        name: string_from_buffer(&name),
        ..DeviceInfo::default()
    })
}

// ROCr's API, which is HSA.

/// `hsa_agent_t`, the handle of a processor. HSA calls both CPUs and GPUs "agents".
#[repr(C)]
#[derive(Clone, Copy)]
struct Agent(u64);

// The attributes for `hsa_agent_get_info`.
const AGENT_INFO_DEVICE_TYPE: i32 = 17;
const AGENT_INFO_LOCATION: i32 = 0xA006;
const AGENT_INFO_PRODUCT_NAME: i32 = 0xA009;
const AGENT_INFO_DOMAIN: i32 = 0xA00F;
const AGENT_INFO_UUID: i32 = 0xA011;

const DEVICE_TYPE_GPU: u32 = 1;

/// Lists the GPUs of a ROCr that has started.
fn list_rocr_devices(rocr: &Library) -> ProbeResult {
    type Callback = extern "C" fn(Agent, &mut Vec<Agent>) -> i32;
    let mut agents: Vec<Agent> = Vec::new();
    call!(rocr, hsa_iterate_agents(push_agent => Callback, &mut agents => &mut Vec<Agent>))?;
    let mut devices = Vec::new();
    for agent in agents {
        devices.extend(describe_agent(rocr, agent)?);
    }
    Ok(devices.into())
}

/// The callback for `hsa_iterate_agents`. The result 0 continues the iteration.
extern "C" fn push_agent(agent: Agent, agents: &mut Vec<Agent>) -> i32 {
    agents.push(agent);
    0
}

/// Asks ROCr for the location, the UUID and the name of one agent. Returns `None` if the agent is not a GPU.
fn describe_agent(rocr: &Library, agent: Agent) -> ProbeResult<Option<DeviceInfo>> {
    let get_info =
        |attribute, output| call!(rocr, hsa_agent_get_info(agent => Agent, attribute => i32, output => *mut c_void));
    let mut device_type = 0u32;
    get_info(AGENT_INFO_DEVICE_TYPE, (&raw mut device_type).cast())?;
    if device_type != DEVICE_TYPE_GPU {
        return Ok(None);
    }
    let mut location = 0u32;
    get_info(AGENT_INFO_LOCATION, (&raw mut location).cast())?;
    let mut domain = 0u32;
    get_info(AGENT_INFO_DOMAIN, (&raw mut domain).cast())?;
    let mut uuid = [0u8; 64];
    get_info(AGENT_INFO_UUID, uuid.as_mut_ptr().cast())?;
    let mut name = [0u8; 256];
    get_info(AGENT_INFO_PRODUCT_NAME, name.as_mut_ptr().cast())?;
    Ok(Some(DeviceInfo {
        vendor: Some(Vendor::Amd),
        pci: Some(unpack_location(domain, location as u16)),
        uuid: string_from_buffer(&uuid).and_then(|text| Uuid::parse(&text)),
        name: string_from_buffer(&name),
        ..DeviceInfo::default()
    }))
}
