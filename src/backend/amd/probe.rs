//! HIP's list, and ROCr's from the HSA API.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::{Path, PathBuf};

use super::predict::apply_hip_masks;
use super::properties::unpack_location;
use super::{CUDA, HIP};
use crate::backend::Context;
use crate::model::{Code, DeviceInfo, Env, Note, PciAddress, Prediction, Runtime, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, ProbeRequest, Probed, c_text, call, plausible, status, succeeded};

const NO_DEVICE: i32 = 100;
/// Before this version, HIP reports function 0 for every partition.
const ROCM_6_2: i32 = 60_200_000;

/// The starts of the libraries' file names. A Python wheel may add a hash to each.
const ROCR_LIBRARY: &str = "libhsa-runtime64";
const HIP_LIBRARY: &str = "libamdhip64";

/// Any call to HIP would start HIP, so this asks ROCr below it.
pub(super) fn has_started() -> bool {
    Library::find_loaded(ROCR_LIBRARY, |hsa| is_running(hsa).then_some(())).is_some()
}

fn is_running(hsa: &Library) -> bool {
    const MAJOR_VERSION: i32 = 0;
    let mut version = 0;
    call!(hsa, hsa_system_get_info(MAJOR_VERSION => i32, &mut version => *mut u16)).is_ok()
}

/// HIP's or ROCr's list, once ROCr has started.
///
/// There is no way to tell whether HIP has started too, and asking HIP would start it. While HIP's masks are those that
/// the process began with, that does not matter: HIP shows what they leave of ROCr's list. HIP itself is asked only if
/// it is loaded and a mask has changed, since it may have read either value.
pub(super) fn list_started(Context { runtime, env, .. }: Context, changed: Option<&[String]>) -> Option<Probed> {
    // HIP ignores CUDA's variable while its own has a value.
    let is_read = |name: &String| name == HIP || name == CUDA && env.get(HIP).is_none_or(<[u8]>::is_empty);
    let has_new_mask = runtime == Runtime::Hip && changed.is_some_and(|names| names.iter().any(is_read));
    let by_hip = if has_new_mask { Library::find_loaded(HIP_LIBRARY, |hip| Some(list_hip(hip))) } else { None };
    by_hip.or_else(|| {
        let by_rocr = Library::find_loaded(ROCR_LIBRARY, |hsa| is_running(hsa).then(|| list_agents(hsa)))?;
        if runtime != Runtime::Hip {
            return Some(by_rocr);
        }
        Some(by_rocr.map(|listing| {
            let mut listing = under_hip_masks(listing, env);
            let message =
                "this process has overwritten its first environment, so HIP is assumed to have read the present masks";
            listing.assumptions.extend(changed.is_none().then(|| Note::info(Code::RUNTIME_STARTED, message)));
            listing
        }))
    })
}

fn under_hip_masks(by_rocr: Listing, env: &Env) -> Listing {
    let all = (0..by_rocr.devices.len()).collect();
    let mut prediction = Prediction { unmasked: by_rocr.devices, ..Prediction::default() };
    let shown = apply_hip_masks(&mut prediction, all, env);
    Listing {
        devices: shown.into_iter().map(|at| prediction.unmasked[at].clone()).collect(),
        assumptions: prediction.doubts.into_iter().map(|doubt| doubt.note).collect(),
        ..Listing::default()
    }
}

pub(super) fn list(request: ProbeRequest) -> Probed {
    let homes = request.home.into_iter().chain([Path::new("/opt/rocm")]);
    let folders: Vec<PathBuf> = homes.map(|home| home.join("lib")).collect();
    if request.runtime == Runtime::Hip {
        let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
        return list_hip(&Library::open(&names, &folders)?);
    }
    let hsa = Library::open(&["libhsa-runtime64.so.1"], &folders)?;
    // No hsa_shut_down follows: on some versions the caller could not start ROCr again after it.
    call!(hsa, hsa_init())?;
    list_agents(&hsa)
}

/// `hipGetDeviceProperties` is avoided: its layout changes between versions.
fn list_hip(hip: &Library) -> Probed {
    let mut count = 0;
    let status = match status!(hip, hipInit(0 => u32))? {
        0 => status!(hip, hipGetDeviceCount(&mut count => *mut u32))?,
        status => status,
    };
    if status == NO_DEVICE {
        return Ok(Listing::default());
    }
    succeeded("hipInit", status)?;
    let devices = (0..plausible(count)?).map(|ordinal| describe_hip(hip, ordinal)).collect::<Probed<Vec<_>>>()?;
    let mut version = 0;
    let hides_partitions = call!(hip, hipRuntimeGetVersion(&mut version => *mut i32)).is_ok() && version < ROCM_6_2;
    Ok(Listing { hides_partitions, ..Listing::from(devices) })
}

fn describe_hip(hip: &Library, ordinal: u32) -> Probed<DeviceInfo> {
    let (mut bytes, mut name, mut address) = ([0u8; 16], [0u8; 256], [0u8; 32]);
    call!(hip, hipDeviceGetUuid(bytes.as_mut_ptr() => *mut u8, ordinal => u32))?;
    call!(hip, hipDeviceGetPCIBusId(address.as_mut_ptr() => *mut u8, 31 => i32, ordinal => u32))?;
    call!(hip, hipDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, ordinal => u32))?;
    Ok(DeviceInfo {
        vendor: Some(Vendor::Amd),
        pci: c_text(&address).and_then(|text| PciAddress::parse(&text)),
        uuid: Uuid::new(UuidStyle::Amd, bytes),
        name: c_text(&name),
        ..DeviceInfo::default()
    })
}

/// A struct of one 64-bit handle, passed by value.
#[repr(C)]
#[derive(Clone, Copy)]
struct Agent(u64);

const DEVICE_TYPE: i32 = 17;
const LOCATION: i32 = 0xA006;
const PRODUCT_NAME: i32 = 0xA009;
const DOMAIN: i32 = 0xA00F;
const UUID: i32 = 0xA011;
const GPU: u32 = 1;

fn list_agents(hsa: &Library) -> Probed {
    let mut agents: Vec<Agent> = Vec::new();
    type Visit = extern "C" fn(Agent, &mut Vec<Agent>) -> i32;
    call!(hsa, hsa_iterate_agents(collect => Visit, &mut agents => &mut Vec<Agent>))?;
    let mut devices = Vec::new();
    for agent in agents {
        devices.extend(describe_agent(hsa, agent)?);
    }
    Ok(devices.into())
}

extern "C" fn collect(agent: Agent, agents: &mut Vec<Agent>) -> i32 {
    agents.push(agent);
    0
}

/// `None` for a CPU or another agent that is no GPU.
fn describe_agent(hsa: &Library, agent: Agent) -> Probed<Option<DeviceInfo>> {
    let info = |attribute, into| call!(hsa, hsa_agent_get_info(agent => Agent, attribute => i32, into => *mut c_void));
    let (mut kind, mut location, mut domain, mut uuid, mut name) = (0u32, 0u32, 0u32, [0u8; 64], [0u8; 256]);
    info(DEVICE_TYPE, (&raw mut kind).cast())?;
    if kind != GPU {
        return Ok(None);
    }
    info(LOCATION, (&raw mut location).cast())?;
    info(DOMAIN, (&raw mut domain).cast())?;
    info(UUID, uuid.as_mut_ptr().cast())?;
    info(PRODUCT_NAME, name.as_mut_ptr().cast())?;
    Ok(Some(DeviceInfo {
        vendor: Some(Vendor::Amd),
        pci: Some(unpack_location(domain, location as u16)),
        uuid: c_text(&uuid).and_then(|text| Uuid::parse(&text)),
        name: c_text(&name),
        ..DeviceInfo::default()
    }))
}

/// Explains the one error of ROCr whose cause is known.
pub(super) fn explain_failure(function: &str, status: i32) -> Option<String> {
    const OUT_OF_RESOURCES: i32 = 0x1008;
    let meaning = "ROCr cannot use /dev/kfd or a render node; check that amdgpu is loaded, and look in dmesg";
    (function == "hsa_init" && status == OUT_OF_RESOURCES).then(|| meaning.into())
}
