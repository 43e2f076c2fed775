//! NVLinks between devices, from what NVML says about each card.

use crate::backend::LinksByDevice;
use crate::files::Reader;
use crate::model::{Code, DeviceInfo, Link, LinkKind, Note, Runtime, Severity};
use crate::probe::{Listing, NvmlCard, NvmlQuestion, ProbeMode, ProbeRequest, Prober, Reply};

/// The name under which a node file keeps NVML's reply.
const NVML_REPLY: &str = "probe:nvml";

/// Returns what NVML says about every card that the process may use. A node file replays its recorded reply.
///
/// An error says why there is no answer. Its severity is a warning if NVML has failed, and info if NVML is absent or may
/// not be asked.
pub(crate) fn ask_nvml(
    reader: &mut Reader,
    prober: Prober,
    question: NvmlQuestion,
) -> Result<Vec<NvmlCard>, (Severity, String)> {
    let mut failure_note = None;
    let text = reader.answer(NVML_REPLY, || {
        let request = ProbeRequest { runtime: Runtime::Cuda, mode: ProbeMode::Nvml(question), home: None };
        let reply = prober(request)?.map_err(|note| failure_note = Some(note));
        Some(format!("{}{}", Reply::HEADER, reply.ok()?))
    });
    Err(match (text.as_deref().and_then(Reply::parse), failure_note) {
        (Some(Reply::Listed(Listing { cards: Some(cards), .. })), _) => return Ok(cards),
        (Some(Reply::Listed(_)), _) => (Severity::Warning, "the visdev program is too old to ask NVML".into()),
        (Some(Reply::Absent(why)), _) => (Severity::Info, format!("NVML could not be asked: {why}")),
        (Some(Reply::Failed(why) | Reply::Crashed(why)), _) => (Severity::Warning, format!("NVML failed: {why}")),
        (None, Some(note)) => (Severity::Warning, note.message().into()),
        (None, None) => (Severity::Info, "only NVML knows them, and it was not asked".into()),
    })
}

/// Asks NVML for the NVLinks among `devices`. The error is a note that says why the links are not known.
pub(super) fn probe_links(reader: &mut Reader, prober: Prober, devices: &[&DeviceInfo]) -> Result<LinksByDevice, Note> {
    match ask_nvml(reader, prober, NvmlQuestion::Links) {
        Ok(cards) => Ok(links(&cards, devices)),
        Err((severity, reason)) => {
            Err(Note::new(severity, Code::LINKS_UNKNOWN, format!("the NVLinks are not known; {reason}")))
        }
    }
}

/// Each device's links to the others, or `None` if NVML does not show its card.
///
/// NVML ignores the mask, but it does not show a card that a device cgroup denies, such as another rank's. The links
/// towards such a card are still known from the cards that NVML does show.
pub(crate) fn links(cards: &[NvmlCard], devices: &[&DeviceInfo]) -> LinksByDevice {
    let owners: Vec<Option<&NvmlCard>> =
        devices.iter().map(|device| cards.iter().find(|card| card.is_that_of(device))).collect();
    let links_of = |at: usize| {
        let own = owners[at]?;
        let to_peer = |peer: usize| match owners[peer] {
            Some(other) => between(own, other, peer),
            None => between(own, &assumed_card(devices[peer], devices[at], own)?, peer),
        };
        Some((0..devices.len()).filter(|&peer| peer != at).filter_map(to_peer).collect())
    };
    (0..devices.len()).map(links_of).collect()
}

/// What NVML would say about the card of `denied`. On a board with NVSwitches, all GPUs of one model are wired alike.
fn assumed_card(denied: &DeviceInfo, own: &DeviceInfo, own_card: &NvmlCard) -> Option<NvmlCard> {
    Some(NvmlCard {
        switch_links: if denied.name == own.name { own_card.switch_links } else { 0 },
        ..NvmlCard::new(denied.pci?, denied.uuid, denied.is_mig_instance())
    })
}

fn between(own: &NvmlCard, other: &NvmlCard, peer: usize) -> Option<Link> {
    // MIG turns a card's NVLinks off.
    if own.is_in_mig_mode || other.is_in_mig_mode {
        return None;
    }
    let direct = own.nvlinks.iter().filter(|&&far_end| far_end == other.pci).count() as u32;
    let count = if direct > 0 { direct } else { own.switch_links.min(other.switch_links) };
    (count > 0).then_some(Link { peer, kind: LinkKind::NvLink, count: Some(count), is_switched: direct == 0 })
}
