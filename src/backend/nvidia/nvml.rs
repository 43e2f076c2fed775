//! Asks NVML for the facts that CUDA does not give: where each MIG instance is, which modes a card is in, the NVLinks,
//! and the processes on a card.
//!
//! The module has two sides. [`ask_nvml`] runs in the caller's process and starts a probe. That probe, which is usually
//! a child process, runs [`list_cards`] to load the library and make the calls. [`nvlinks`] then turns the cards of the
//! reply into links between devices. CUDA's own probe calls [`list_mig_instances`].
//!
//! The constants and the `#[repr(C)]` structs are those of nvml.h.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use super::names::WSL_LIBRARY_DIR;
use crate::backend::LinksByDevice;
use crate::files::Reader;
use crate::model::{Code, DeviceInfo, Link, LinkKind, Note, PciAddress, Runtime, Severity, Uuid, UuidStyle, Vendor};
use crate::probe::{
    Failure, Library, Listing, NvmlCard, NvmlQuestion, ProbeMode, ProbeRequest, ProbeResult, Prober, Reply, call,
    check_count, status, string_from_buffer,
};

// The caller's side.

/// The name under which a node file stores NVML's reply.
const RECORDED_REPLY_NAME: &str = "probe:nvml";

/// Returns what NVML says about every card that the process may use. With a node file, returns the recorded reply.
///
/// An error says why there is no answer. The severity is a warning if NVML failed, and info if NVML is not installed or
/// the options forbid probes.
pub(crate) fn ask_nvml(
    reader: &mut Reader,
    prober: Prober,
    question: NvmlQuestion,
) -> Result<Vec<NvmlCard>, (Severity, String)> {
    let mut failure_note = None;
    // The reply passes through the reader as text, so that the reader can record and replay it like a file.
    let text = reader.compute_or_replay(RECORDED_REPLY_NAME, || {
        let request = ProbeRequest { runtime: Runtime::Cuda, mode: ProbeMode::Nvml(question), install_dir: None };
        match prober(request)? {
            Ok(reply) => Some(format!("{}{reply}", Reply::HEADER)),
            Err(note) => {
                failure_note = Some(note);
                None
            }
        }
    });
    match text.as_deref().and_then(Reply::parse) {
        Some(Reply::Listed(Listing { cards: Some(cards), .. })) => Ok(cards),
        Some(Reply::Listed(_)) => Err((Severity::Warning, "the visdev program is too old to ask NVML".into())),
        Some(Reply::Absent(reason)) => Err((Severity::Info, format!("NVML could not be asked: {reason}"))),
        Some(Reply::Failed(reason) | Reply::Crashed(reason)) => {
            Err((Severity::Warning, format!("NVML failed: {reason}")))
        }
        None => match failure_note {
            Some(note) => Err((Severity::Warning, note.message().into())),
            None => Err((Severity::Info, "only NVML can report them, and visdev did not query NVML".into())),
        },
    }
}

/// Asks NVML for the NVLinks among `devices`. The error is a note that says why the links are not known.
pub(super) fn probe_links(reader: &mut Reader, prober: Prober, devices: &[&DeviceInfo]) -> Result<LinksByDevice, Note> {
    match ask_nvml(reader, prober, NvmlQuestion::Links) {
        Ok(cards) => Ok(nvlinks(&cards, devices)),
        Err((severity, reason)) => {
            Err(Note::new(severity, Code::LINKS_UNKNOWN, format!("the NVLinks are not known; {reason}")))
        }
    }
}

/// Returns each device's NVLinks to the other `devices`, or `None` for a device whose card is not among NVML's `cards`.
///
/// NVML ignores the mask, but does not show a card that a device cgroup denies, such as another rank's card. The links
/// towards such a card are still known from the cards that NVML does show.
pub(crate) fn nvlinks(cards: &[NvmlCard], devices: &[&DeviceInfo]) -> LinksByDevice {
    let card_by_device: Vec<Option<&NvmlCard>> =
        devices.iter().map(|device| cards.iter().find(|card| card.is_card_of(device))).collect();
    let links_from = |position: usize| {
        let card = card_by_device[position]?;
        let mut links = Vec::new();
        for peer in (0..devices.len()).filter(|&peer| peer != position) {
            if let Some(peer_card) = card_by_device[peer] {
                links.extend(link_between(card, peer_card, peer));
            } else if let Some(peer_card) = guess_denied_card(devices[peer], devices[position], card) {
                links.extend(link_between(card, &peer_card, peer));
            }
        }
        Some(links)
    };
    (0..devices.len()).map(links_from).collect()
}

/// Returns what NVML would say about the card of `denied`, judging by a device that NVML does show. On a board with
/// NVSwitches, all GPUs of one model have the same number of links to the switches.
fn guess_denied_card(denied: &DeviceInfo, shown: &DeviceInfo, shown_card: &NvmlCard) -> Option<NvmlCard> {
    Some(NvmlCard {
        switch_links: if denied.name == shown.name { shown_card.switch_links } else { 0 },
        ..NvmlCard::new(denied.pci?, denied.uuid, denied.is_mig_instance())
    })
}

/// Returns the link from `card` to `peer_card`, whose device is at position `peer`, or `None` if there is no NVLink.
///
/// Direct links count first. Without any, two cards with 18 and 12 links to the switches are connected by 12.
fn link_between(card: &NvmlCard, peer_card: &NvmlCard, peer: usize) -> Option<Link> {
    // MIG turns a card's NVLinks off.
    if card.is_in_mig_mode || peer_card.is_in_mig_mode {
        return None;
    }
    let direct_links = card.nvlinks.iter().filter(|&&far_end| far_end == peer_card.pci).count() as u32;
    let is_switched = direct_links == 0;
    let count = if is_switched { card.switch_links.min(peer_card.switch_links) } else { direct_links };
    (count > 0).then_some(Link { peer, kind: LinkKind::NvLink, count: Some(count), is_switched })
}

// The probe's side.

/// `nvmlDevice_t`, which stands for a card or for a MIG instance.
type Handle = *mut c_void;

/// `NVML_DEVICE_UUID_V2_BUFFER_SIZE`.
const UUID_BUFFER_SIZE: u32 = 96;

/// Loads NVML in the current process, and answers `question` for every card that the process may use.
pub(super) fn list_cards(question: NvmlQuestion) -> ProbeResult {
    let cards = map_cards(|nvml, card| describe_card(nvml, card, question))?;
    Ok(Listing { cards: Some(cards), ..Listing::default() })
}

/// Loads NVML in the current process, and lists the MIG instances of all cards. The list is empty if NVML fails.
pub(super) fn list_mig_instances() -> Vec<DeviceInfo> {
    map_cards(mig_instances_on_card).unwrap_or_default().concat()
}

/// Starts NVML, collects the result of `describe` for each card, and shuts NVML down.
fn map_cards<T>(describe: impl Fn(&Library, Handle) -> ProbeResult<T>) -> ProbeResult<Vec<T>> {
    let nvml = Library::open(&["libnvidia-ml.so.1"], &[WSL_LIBRARY_DIR.into()])?;
    call!(nvml, nvmlInit_v2())?;
    // The probe may run in the caller's process, so NVML must be shut down after a failure too.
    let results = describe_each_card(&nvml, describe);
    let _ = call!(nvml, nvmlShutdown());
    results
}

/// Collects the result of `describe` for each card of an NVML that has started.
///
/// A card is left out if `describe` fails, or if NVML counts the card but denies it to this process.
fn describe_each_card<T>(nvml: &Library, describe: impl Fn(&Library, Handle) -> ProbeResult<T>) -> ProbeResult<Vec<T>> {
    let mut count = 0;
    call!(nvml, nvmlDeviceGetCount_v2(&mut count => *mut u32))?;
    let mut results = Vec::new();
    for index in 0..check_count(count)? {
        let mut card = null_mut();
        if call!(nvml, nvmlDeviceGetHandleByIndex_v2(index => u32, &mut card => *mut Handle)).is_ok() {
            results.extend(describe(nvml, card));
        }
    }
    Ok(results)
}

/// Asks for a card's address, UUID and MIG mode, and for whatever `question` adds to those.
fn describe_card(nvml: &Library, card: Handle, question: NvmlQuestion) -> ProbeResult<NvmlCard> {
    let pci = pci_address(nvml, card).ok_or(Reply::Failed(Failure::Other("a GPU has no PCI address".into())))?;
    let mut uuid = [0u8; UUID_BUFFER_SIZE as usize];
    let _ = call!(nvml, nvmlDeviceGetUUID(card => Handle, uuid.as_mut_ptr() => *mut u8, UUID_BUFFER_SIZE => u32));
    let uuid = string_from_buffer(&uuid).and_then(|text| Uuid::parse(&text));
    let mut description = NvmlCard::new(pci, uuid, is_in_mig_mode(nvml, card));
    match question {
        NvmlQuestion::Modes => description.is_exclusive = is_in_exclusive_mode(nvml, card),
        NvmlQuestion::Links => add_links(nvml, card, &mut description)?,
        NvmlQuestion::Processes => match compute_processes(nvml, card) {
            Ok(processes) => description.processes = processes,
            Err(status) => description.processes_error = Some(status),
        },
    }
    Ok(description)
}

/// `nvmlPciInfo_t`, which is 68 bytes long.
#[repr(C)]
#[derive(Default)]
struct PciInfo {
    legacy_bus_id: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    device_id: u32,
    subsystem_id: u32,
    bus_id: [u8; 32],
}

impl PciInfo {
    fn address(&self) -> Option<PciAddress> {
        PciAddress::new(self.domain, self.bus, self.device, 0)
    }
}

fn pci_address(nvml: &Library, card: Handle) -> Option<PciAddress> {
    let mut info = PciInfo::default();
    call!(nvml, nvmlDeviceGetPciInfo_v3(card => Handle, &mut info => *mut PciInfo)).ok()?;
    info.address()
}

fn is_in_mig_mode(nvml: &Library, card: Handle) -> bool {
    const MIG_ENABLED: u32 = 1;
    let (mut current, mut pending) = (0, 0);
    call!(nvml, nvmlDeviceGetMigMode(card => Handle, &mut current => *mut u32, &mut pending => *mut u32)).is_ok()
        && current == MIG_ENABLED
}

/// Returns whether the card's compute mode lets only one process use the card at a time.
fn is_in_exclusive_mode(nvml: &Library, card: Handle) -> bool {
    const EXCLUSIVE_PROCESS: u32 = 3;
    let mut mode = 0;
    call!(nvml, nvmlDeviceGetComputeMode(card => Handle, &mut mode => *mut u32)).is_ok() && mode == EXCLUSIVE_PROCESS
}

/// `nvmlProcessInfo_t`, as drivers from 470 on fill it in.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    pid: u32,
    used_memory: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

/// Returns the id of each compute process on a card, with the id of the MIG GPU instance if the process runs on one.
/// The error is NVML's status.
fn compute_processes(nvml: &Library, card: Handle) -> Result<Vec<(u32, Option<u32>)>, i32> {
    const FUNCTION_NOT_FOUND: i32 = 13;
    const MAX_PROCESSES: usize = 1024;
    const NO_INSTANCE: u32 = u32::MAX;
    let mut processes = vec![ProcessInfo::default(); MAX_PROCESSES];
    let mut count = MAX_PROCESSES as u32;
    let status = status!(nvml, nvmlDeviceGetComputeRunningProcesses_v2(
        card => Handle,
        &mut count => *mut u32,
        processes.as_mut_ptr() => *mut ProcessInfo,
    ))
    .unwrap_or(FUNCTION_NOT_FOUND);
    if status != 0 {
        return Err(status);
    }
    processes.truncate(count as usize);
    let gpu_instance = |process: &ProcessInfo| (process.gpu_instance != NO_INSTANCE).then_some(process.gpu_instance);
    Ok(processes.iter().map(|process| (process.pid, gpu_instance(process))).collect())
}

/// Fills in `description.nvlinks` and `description.switch_links`.
fn add_links(nvml: &Library, card: Handle, description: &mut NvmlCard) -> ProbeResult<()> {
    // The most NVLinks that any GPU has. The active links need not have consecutive numbers, so all are tried.
    const MAX_LINKS: u32 = 36;
    const REMOTE_GPU: u32 = 0;
    const REMOTE_SWITCH: u32 = 2;
    const SWITCH_LINK_COUNT_FIELD: u32 = 147;
    // On a board with NVSwitches, all the links of a GPU lead to the switches. One call then replaces dozens.
    if let Some(count @ 1..) = field_value(nvml, card, SWITCH_LINK_COUNT_FIELD, 0) {
        description.switch_links = count;
        return Ok(());
    }
    for link in (0..MAX_LINKS).filter(|&link| is_link_active(nvml, card, link)) {
        let mut remote_type = REMOTE_GPU;
        call!(nvml, nvmlDeviceGetNvLinkRemoteDeviceType(card => Handle, link => u32, &mut remote_type => *mut u32))?;
        if remote_type == REMOTE_SWITCH {
            description.switch_links += 1;
        } else if remote_type == REMOTE_GPU {
            let mut info = PciInfo::default();
            call!(nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2(card => Handle, link => u32, &mut info => *mut PciInfo))?;
            description.nvlinks.extend(info.address());
        }
    }
    Ok(())
}

fn is_link_active(nvml: &Library, card: Handle, link: u32) -> bool {
    const ACTIVE: u32 = 1;
    const LINK_STATE_FIELD: u32 = 165;
    let mut state = 0;
    if call!(nvml, nvmlDeviceGetNvLinkState(card => Handle, link => u32, &mut state => *mut u32)).is_ok() {
        return state == ACTIVE;
    }
    // From the Hopper generation (H100) on, the call above may fail, and only this field tells the state.
    field_value(nvml, card, LINK_STATE_FIELD, link) == Some(ACTIVE)
}

/// `nvmlFieldValue_t`. The caller sets `id` and `scope`, and NVML fills in the rest.
#[repr(C)]
#[derive(Default)]
struct FieldValue {
    id: u32,
    scope: u32,
    timestamp: i64,
    latency: i64,
    value_type: u32,
    status: u32,
    /// A union of 8 bytes. A 32-bit value is in the first element.
    value: [u32; 2],
}

/// Reads one of NVML's numbered fields (`NVML_FI_*`). For a field that describes a link, `scope` is the link's number.
fn field_value(nvml: &Library, card: Handle, id: u32, scope: u32) -> Option<u32> {
    let mut field = FieldValue { id, scope, ..FieldValue::default() };
    call!(nvml, nvmlDeviceGetFieldValues(card => Handle, 1 => i32, &mut field => *mut FieldValue)).ok()?;
    (field.status == 0).then_some(field.value[0])
}

fn mig_instances_on_card(nvml: &Library, card: Handle) -> ProbeResult<Vec<DeviceInfo>> {
    if !is_in_mig_mode(nvml, card) {
        return Ok(Vec::new());
    }
    let mut max_count = 0;
    call!(nvml, nvmlDeviceGetMaxMigDeviceCount(card => Handle, &mut max_count => *mut u32))?;
    let pci = pci_address(nvml, card);
    // An index that has no instance gives an error, and is skipped.
    let instances = (0..check_count(max_count)?).filter_map(|index| describe_mig_instance(nvml, card, index).ok());
    Ok(instances.map(|instance| DeviceInfo { vendor: Some(Vendor::Nvidia), pci, ..instance }).collect())
}

/// Asks for the UUID and the two instance ids of the MIG device that has NVML's `index` on `card`.
fn describe_mig_instance(nvml: &Library, card: Handle, index: u32) -> ProbeResult<DeviceInfo> {
    let mut device = null_mut();
    call!(nvml, nvmlDeviceGetMigDeviceHandleByIndex(card => Handle, index => u32, &mut device => *mut Handle))?;
    let mut uuid = [0u8; UUID_BUFFER_SIZE as usize];
    call!(nvml, nvmlDeviceGetUUID(device => Handle, uuid.as_mut_ptr() => *mut u8, UUID_BUFFER_SIZE => u32))?;
    let mut gpu_instance = 0;
    call!(nvml, nvmlDeviceGetGpuInstanceId(device => Handle, &mut gpu_instance => *mut u32))?;
    let mut compute_instance = 0;
    call!(nvml, nvmlDeviceGetComputeInstanceId(device => Handle, &mut compute_instance => *mut u32))?;

    let uuid =
        string_from_buffer(&uuid).and_then(|text| Uuid::parse(&text)).filter(|uuid| uuid.style == UuidStyle::Mig);
    if uuid.is_none() {
        return Err(Reply::Failed(Failure::Other("a MIG instance has no UUID".into())));
    }
    Ok(DeviceInfo { uuid, part: Some(gpu_instance), instance: Some(compute_instance), ..DeviceInfo::default() })
}
