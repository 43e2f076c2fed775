//! Lets the runtime's reply overrule the prediction.

use super::ask::{Answer, Started};
use crate::backend;
use crate::backend::{Context, Revision};
use crate::files::Reader;
use crate::model::{Certainty, DeviceInfo, Env, Node, Note, PciAddress, Prediction, Startup, Vendor};
use crate::probe::{Listing, Reply};

/// What a GPU that is not on PCI reports.
const HOST_BRIDGE: PciAddress = PciAddress { domain: 0, bus: 0, device: 0, function: 0 };

pub(super) struct Outcome {
    pub devices: Vec<DeviceInfo>,
    pub spares: Vec<DeviceInfo>,
    pub startup: Startup,
    pub revision: Option<Revision>,
    pub finding: Finding,
    /// What was assumed in making the runtime's list.
    pub assumptions: Vec<Note>,
}

/// What came of asking the runtime.
#[derive(PartialEq, Eq)]
pub(super) enum Finding {
    /// Or it gave no answer.
    NotAsked,
    /// `others` of its devices are no GPUs.
    Listed { others: u32 },
    /// The runtime had already started in this process, and the variables as they are now do not describe its list.
    StartedOtherwise,
    /// It says "no device", as a runtime does of many a failure, such as a lack of descriptors.
    NoneFound,
    /// It did not start, as the masks or the files explain.
    FailedAsPredicted(String),
    /// It did not start, and this variable can keep it from doing so.
    FailedOnVariable(String, &'static str),
    /// With no cause in sight, it may yet start in the program itself.
    Failed(String),
}

/// Cards and parts that the files did not show are added to `node`.
pub(super) fn reconcile(
    reader: &mut Reader,
    node: &mut Node,
    env: &Env,
    prediction: &Prediction,
    answer: &Answer,
) -> Outcome {
    let mut reply = answer.reply.clone();
    if let Some(Reply::Listed(listing)) = &mut reply {
        identify(node, &prediction.visible, listing);
        // A started runtime may have had a mask that has been unset since.
        if answer.started.is_none() && !prediction.is_masked() && node.blocker.is_none() && !prediction.fails(node) {
            mark_left_out(node, &listing.devices);
        }
    }
    let context = Context::new(node, answer.runtime, env, prediction);
    let predicted = Outcome {
        devices: Vec::new(),
        spares: Vec::new(),
        startup: if prediction.fails(node) { Startup::Fails } else { Startup::Ok },
        revision: None,
        finding: Finding::NotAsked,
        assumptions: Vec::new(),
    };
    if let (Some(started), Some(reply @ Reply::Listed(listing))) = (answer.started, &reply) {
        return from_started_runtime(context, listed(context, reply, listing), started);
    }
    match &reply {
        None | Some(Reply::Absent(_)) => Outcome { devices: prediction.visible.clone(), ..predicted },
        Some(Reply::Listed(listing)) if listing.devices.is_empty() && !prediction.visible.is_empty() => {
            Outcome { finding: Finding::NoneFound, ..predicted }
        }
        Some(reply @ Reply::Listed(listing)) => listed(context, reply, listing),
        Some(reply @ (Reply::Failed(why) | Reply::Crashed(why))) => {
            let explain = |(function, status)| (context.backend.explain_failure)(reader, function, status);
            let meaning = why.status().and_then(explain);
            failed(context, reply, meaning.map_or(why.to_string(), |meaning| format!("{why}: {meaning}")))
        }
    }
}

fn listed(context: Context, reply: &Reply, listing: &Listing) -> Outcome {
    let Context { backend, node, prediction, .. } = context;
    let revision = (backend.revise)(context, reply);
    let revised = revision.as_ref().map(|revision| &revision.prediction);
    // A runtime can report the failure of the layer below it as a plain "no device". So only a device disproves a
    // predicted failure.
    let fails = listing.devices.is_empty() && prediction.fails(node) || revised.is_some_and(|it| it.fails(node));
    Outcome {
        devices: revised.map_or(&listing.devices, |revised| &revised.visible).clone(),
        spares: (backend.spares)(context, reply),
        startup: if fails { Startup::Fails } else { Startup::Ok },
        revision,
        finding: Finding::Listed { others: listing.others },
        assumptions: listing.assumptions.clone(),
    }
}

/// A started runtime's list stands even if it is empty. What remains to decide is whether the variables describe it.
fn from_started_runtime(Context { node, prediction, .. }: Context, outcome: Outcome, started: Started) -> Outcome {
    // A guess, as among mixed models, differs from the real list anyway. A back end's revision then shows whether the
    // mask fits the list.
    let is_guess = prediction.certainty(node) == Certainty::Unknown;
    let mask_fits = outcome.revision.as_ref().is_some_and(|revision| revision.note.is_none());
    if DeviceInfo::are_same(&outcome.devices, &prediction.visible)
        || is_guess && (mask_fits || !started.have_variables_changed)
    {
        return outcome;
    }
    Outcome { spares: Vec::new(), startup: Startup::Ok, revision: None, finding: Finding::StartedOtherwise, ..outcome }
}

fn failed(context: Context, reply: &Reply, why: String) -> Outcome {
    let Context { backend, node, env, prediction, .. } = context;
    let revision = (backend.revise)(context, reply);
    // SYCL survives some failures of Level Zero.
    let fails = prediction.fails(node) || revision.as_ref().is_none_or(|revision| revision.prediction.fails(node));
    let finding = match (backend.crashing_variable)(env) {
        _ if revision.is_some() || prediction.fails(node) => Finding::FailedAsPredicted(why),
        Some(variable) => Finding::FailedOnVariable(why, variable),
        None => Finding::Failed(why),
    };
    let startup = if fails { Startup::Fails } else { Startup::Ok };
    Outcome { devices: Vec::new(), spares: Vec::new(), startup, revision, finding, assumptions: Vec::new() }
}

/// Gives the devices that a runtime reported their card, index and part from the kernel's files.
fn identify(node: &mut Node, predicted: &[DeviceInfo], listing: &mut Listing) {
    for (ordinal, device) in listing.devices.iter_mut().enumerate() {
        device.pci = device.pci.filter(|&pci| pci != HOST_BRIDGE).and_then(|pci| with_domain(node, device.vendor, pci));
        if let Some(vendor) = device.vendor {
            let guess = if listing.hides_partitions { predicted.get(ordinal) } else { None };
            (backend::for_vendor(vendor).identify)(node, device, guess);
            add_card_and_parts(node, device);
        }
    }
    // OpenCL's list can have the devices of several vendors.
    for backend in backend::ALL {
        (backend.number_parts)(node, &mut listing.devices);
    }
    for device in &mut listing.devices {
        let (Some(vendor), Some(pci)) = (device.vendor, device.pci) else { continue };
        device.index = node.index(vendor, pci);
        add_card_and_parts(node, device);
        if let Some(gpu) = node.gpu(device.pci, device.part) {
            device.copy_kernel_details(gpu);
        }
    }
}

fn mark_left_out(node: &mut Node, shown: &[DeviceInfo]) {
    // A device with no address could be any GPU. And before R570, a process that gets a MIG instance gets no other.
    let is_lone_instance = matches!(shown, [only] if only.is_mig_instance());
    if is_lone_instance || shown.iter().any(|device| device.pci.is_none()) {
        return;
    }
    for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
        gpu.is_left_out =
            !shown.iter().any(|device| device.pci == gpu.pci && (gpu.part.is_none() || device.part == gpu.part));
    }
}

fn add_card_and_parts(node: &mut Node, device: &DeviceInfo) {
    let (Some(vendor), Some(pci)) = (device.vendor, device.pci) else { return };
    let card = node.card_mut(vendor, pci);
    for &part in device.part.iter().chain(&device.tiles) {
        card.add_part(part);
    }
}

/// An address with no domain is that of the one card that fits; where several fit, it names none.
fn with_domain(node: &Node, vendor: Option<Vendor>, pci: PciAddress) -> Option<PciAddress> {
    if pci.domain != PciAddress::UNKNOWN_DOMAIN {
        return Some(pci);
    }
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let mut domains = cards.iter().filter(|card| card.pci.slot() == pci.slot()).map(|card| card.pci.domain);
    let domain = domains.next().unwrap_or(0);
    domains.all(|other| other == domain).then_some(PciAddress { domain, ..pci })
}
