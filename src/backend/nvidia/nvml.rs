//! What CUDA does not say and NVML does: where MIG instances sit, which cards are in MIG mode, NVLinks, and
//! the processes on a card.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use super::WSL_LIBRARIES;
use crate::model::{DeviceInfo, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{Failure, Library, Listing, NvmlCard, NvmlQuestion, Probed, Reply, c_text, call, plausible};

type Handle = *mut c_void;

/// Every MIG instance that NVML shows this process; none without NVML.
pub(super) fn instances() -> Vec<DeviceInfo> {
    each_card(instances_on_card).unwrap_or_default().concat()
}

pub(super) fn cards(question: NvmlQuestion) -> Probed {
    Ok(Listing { cards: Some(each_card(|nvml, card| describe_card(nvml, card, question))?), ..Listing::default() })
}

/// A counted GPU may still be denied to this process, and is then left out.
fn each_card<T>(describe: impl Fn(&Library, Handle) -> Probed<T>) -> Probed<Vec<T>> {
    let nvml = Library::open(&["libnvidia-ml.so.1"], &[WSL_LIBRARIES.into()])?;
    call!(nvml, nvmlInit_v2())?;
    let mut count = 0;
    call!(nvml, nvmlDeviceGetCount_v2(&mut count => *mut u32))?;
    let mut found = Vec::new();
    for index in 0..plausible(count)? {
        let mut card = null_mut();
        if call!(nvml, nvmlDeviceGetHandleByIndex_v2(index => u32, &mut card => *mut Handle)).is_ok() {
            found.extend(describe(&nvml, card));
        }
    }
    let _ = call!(nvml, nvmlShutdown());
    Ok(found)
}

fn is_in_mig_mode(nvml: &Library, card: Handle) -> bool {
    let (mut current, mut pending) = (0, 0);
    call!(nvml, nvmlDeviceGetMigMode(card => Handle, &mut current => *mut u32, &mut pending => *mut u32)).is_ok()
        && current == 1
}

fn is_exclusive(nvml: &Library, card: Handle) -> bool {
    const EXCLUSIVE_PROCESS: u32 = 3;
    let mut mode = 0;
    call!(nvml, nvmlDeviceGetComputeMode(card => Handle, &mut mode => *mut u32)).is_ok() && mode == EXCLUSIVE_PROCESS
}

fn describe_card(nvml: &Library, card: Handle, question: NvmlQuestion) -> Probed<NvmlCard> {
    let pci = address(nvml, card).ok_or(Reply::Failed(Failure::Other("a GPU has no address".into())))?;
    let mut name = [0u8; 96];
    let _ = call!(nvml, nvmlDeviceGetUUID(card => Handle, name.as_mut_ptr() => *mut u8, 96 => u32));
    let uuid = c_text(&name).and_then(|text| Uuid::parse(&text));
    let mut found = NvmlCard::new(pci, uuid, is_in_mig_mode(nvml, card));
    match question {
        NvmlQuestion::Modes => found.is_exclusive = is_exclusive(nvml, card),
        NvmlQuestion::Links => add_links(nvml, card, &mut found)?,
        // In MIG mode, only a privileged user may list a card's processes.
        NvmlQuestion::Processes => found.processes = processes(nvml, card).unwrap_or_default(),
    }
    Ok(found)
}

/// `nvmlProcessInfo_t`, as drivers from 470 on fill it in.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    id: u32,
    used_memory: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

fn processes(nvml: &Library, card: Handle) -> Probed<Vec<(u32, Option<u32>)>> {
    const MOST_PROCESSES: usize = 1024;
    const NO_INSTANCE: u32 = u32::MAX;
    let (mut found, mut count) = (vec![ProcessInfo::default(); MOST_PROCESSES], MOST_PROCESSES as u32);
    let buffer = found.as_mut_ptr();
    call!(nvml, nvmlDeviceGetComputeRunningProcesses_v2(card => Handle, &mut count => *mut u32, buffer => *mut ProcessInfo))?;
    found.truncate(count as usize);
    Ok(found.iter().map(|process| (process.id, Some(process.gpu_instance).filter(|&id| id != NO_INSTANCE))).collect())
}

fn add_links(nvml: &Library, card: Handle, found: &mut NvmlCard) -> Probed<()> {
    // The most that any GPU has. The active ones' numbers have holes.
    const MOST_LINKS: u32 = 36;
    const GPU: u32 = 0;
    const SWITCH: u32 = 2;
    const LINKS_TO_SWITCHES: u32 = 147;
    // All the links of a GPU on a board with switches lead to those, so one call does for dozens.
    if let Some(count @ 1..) = field(nvml, card, LINKS_TO_SWITCHES, 0) {
        found.switch_links = count;
        return Ok(());
    }
    for link in (0..MOST_LINKS).filter(|&link| is_active(nvml, card, link)) {
        let (mut kind, mut info) = (GPU, PciInfo::default());
        call!(nvml, nvmlDeviceGetNvLinkRemoteDeviceType(card => Handle, link => u32, &mut kind => *mut u32))?;
        if kind == SWITCH {
            found.switch_links += 1;
        } else if kind == GPU {
            call!(nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2(card => Handle, link => u32, &mut info => *mut PciInfo))?;
            found.nvlinks.extend(address_in(info));
        }
    }
    Ok(())
}

/// `nvmlFieldValue_t`.
#[repr(C)]
#[derive(Default)]
struct Field {
    id: u32,
    scope: u32,
    times: [i64; 2],
    kind: u32,
    status: u32,
    value: [u32; 2],
}

fn is_active(nvml: &Library, card: Handle, link: u32) -> bool {
    const LINK_STATE: u32 = 165;
    let mut state = 0;
    if call!(nvml, nvmlDeviceGetNvLinkState(card => Handle, link => u32, &mut state => *mut u32)).is_ok() {
        return state == 1;
    }
    // From Hopper on, only this field may tell.
    field(nvml, card, LINK_STATE, link) == Some(1)
}

fn field(nvml: &Library, card: Handle, id: u32, scope: u32) -> Option<u32> {
    let mut field = Field { id, scope, ..Field::default() };
    call!(nvml, nvmlDeviceGetFieldValues(card => Handle, 1 => i32, &mut field => *mut Field)).ok()?;
    (field.status == 0).then_some(field.value[0])
}

fn instances_on_card(nvml: &Library, card: Handle) -> Probed<Vec<DeviceInfo>> {
    let mut slots = 0;
    if !is_in_mig_mode(nvml, card) {
        return Ok(Vec::new());
    }
    call!(nvml, nvmlDeviceGetMaxMigDeviceCount(card => Handle, &mut slots => *mut u32))?;
    let pci = address(nvml, card);
    // A slot may be empty.
    let filled = (0..plausible(slots)?).filter_map(|slot| read_slot(nvml, card, slot).ok());
    Ok(filled.map(|instance| DeviceInfo { vendor: Some(Vendor::Nvidia), pci, ..instance }).collect())
}

fn read_slot(nvml: &Library, card: Handle, slot: u32) -> Probed<DeviceInfo> {
    let (mut device, mut name, mut part, mut instance) = (null_mut(), [0u8; 96], 0, 0);
    call!(nvml, nvmlDeviceGetMigDeviceHandleByIndex(card => Handle, slot => u32, &mut device => *mut Handle))?;
    call!(nvml, nvmlDeviceGetUUID(device => Handle, name.as_mut_ptr() => *mut u8, 96 => u32))?;
    call!(nvml, nvmlDeviceGetGpuInstanceId(device => Handle, &mut part => *mut u32))?;
    call!(nvml, nvmlDeviceGetComputeInstanceId(device => Handle, &mut instance => *mut u32))?;
    let uuid = c_text(&name).and_then(|text| Uuid::parse(&text)).filter(|uuid| uuid.style == UuidStyle::Mig);
    let uuid = uuid.ok_or(Reply::Failed(Failure::Other("a MIG instance has no UUID".into())))?;
    Ok(DeviceInfo { uuid: Some(uuid), part: Some(part), instance: Some(instance), ..DeviceInfo::default() })
}

/// `nvmlPciInfo_t`: 16 bytes of text, then domain, bus and device, in 68 bytes.
type PciInfo = [u32; 17];

fn address(nvml: &Library, card: Handle) -> Option<PciAddress> {
    let mut info = PciInfo::default();
    call!(nvml, nvmlDeviceGetPciInfo_v3(card => Handle, &mut info => *mut PciInfo)).ok()?;
    address_in(info)
}

fn address_in(info: PciInfo) -> Option<PciAddress> {
    PciAddress::new(info[4], info[5], info[6], 0)
}
