//! Step 4 of a query: compares the runtime's [`Answer`] with the prediction, and reaches a [`Verdict`].
//!
//! The verdict decides the list's devices, its certainty, and whether the runtime will start. These are the cases:
//!
//! | The runtime...                                  | Verdict             | Devices   | Certainty | Start-up  |
//! |-------------------------------------------------|---------------------|-----------|-----------|-----------|
//! | was not asked, timed out, or is not installed   | `Predicted`         | predicted | predicted | predicted |
//! | listed its devices                              | `Listed`            | its own   | resolved  | ok (1)    |
//! | had already started, under other masks          | `StaleMasks`        | its own   | resolved  | ok        |
//! | listed no GPU, although some were predicted (2) | `FoundNoGpu`        | none      | unknown   | predicted |
//! | failed, and the masks or the files explain why  | `FailedAsPredicted` | none      | resolved  | fails (3) |
//! | failed, under a variable that can crash it (4)  | `FailedOnVariable`  | none      | resolved  | fails     |
//! | failed for no visible reason                    | `FailedUnexplained` | none      | unknown   | fails     |
//!
//! "Resolved" means that the reply removes the prediction's doubts, so the list is normally exact. The table in
//! notes.rs has the exceptions.
//!
//! 1. Start-up fails if the runtime listed nothing and was predicted to fail, or if the revised prediction fails.
//! 2. This row is not for a runtime that had already started. Such a runtime's list counts even if it is empty.
//! 3. Start-up is ok for SYCL, if SYCL survives this failure of Level Zero.
//! 4. This row is only for a prediction that is a guess, and so could not tell whether the variable does harm.
//!
//! A back end may also predict a second time with the help of the reply, which gives a [`Revision`]. NVIDIA's back end
//! does so if the files cannot tell which device a mask's entry names, as under MIG, with mixed models or under WSL.
//! Intel's back end does so to apply SYCL's selector to the devices that Level Zero listed. The devices
//! of a `Listed` verdict are then the revision's.

use std::mem;

use super::ask::Answer;
use crate::backend;
use crate::backend::{Context, Revision};
use crate::files::Reader;
use crate::model::{Certainty, Code, DeviceInfo, Env, Node, Note, PciAddress, Prediction, Startup, Vendor};
use crate::probe::{Listing, Reply};

/// The address that a runtime reports for a GPU that is not on PCI. On a real bus, this is the host bridge's address.
const NOT_ON_PCI: PciAddress = PciAddress { domain: 0, bus: 0, device: 0, function: 0 };

/// What the runtime's answer means for the list. The module's comment has a table of the variants.
pub(super) enum Verdict {
    /// There is no reply to use, so the prediction is the list.
    Predicted,
    /// The runtime listed its devices, which replace the predicted ones.
    Listed {
        devices: Vec<DeviceInfo>,
        startup: Startup,
        revision: Option<Revision>,
        /// MIG instances that the runtime leaves unused, but would show if a mask named only one of them. For example,
        /// before driver R570 a process gets only its first instance. Placement can give the others to other ranks.
        spares: Vec<DeviceInfo>,
        /// The number of the runtime's devices that are not GPUs, such as CPUs under OpenCL.
        non_gpu_count: u32,
        /// What the back end had to assume, if it could ask only the underlying runtime. For example, the back end may
        /// ask ROCr for its devices, and apply HIP's mask itself.
        assumptions: Vec<Note>,
    },
    /// The runtime had already started in this process, and the current masks do not describe its devices. Usually the
    /// program changed a mask too late. The fields are as in `Listed`.
    StaleMasks { devices: Vec<DeviceInfo>, assumptions: Vec<Note> },
    /// The runtime said "no device", although GPUs were predicted. The reply is not trusted, because runtimes report
    /// many failures in this way, such as running out of file descriptors.
    FoundNoGpu,
    /// The runtime failed to start, and the prediction or its revision explains the failure.
    FailedAsPredicted { reason: String, startup: Startup, revision: Option<Revision> },
    /// The runtime failed to start, and the value of `variable` is known to be able to cause that.
    FailedOnVariable { reason: String, variable: &'static str },
    /// The runtime failed to start for no visible reason, so it might still start in the user's program.
    FailedUnexplained { reason: String },
}

impl Verdict {
    /// Returns the devices of the list, in the order of their ordinals.
    pub(super) fn devices<'a>(&'a self, prediction: &'a Prediction) -> &'a [DeviceInfo] {
        match self {
            Self::Predicted => &prediction.visible,
            Self::Listed { devices, .. } | Self::StaleMasks { devices, .. } => devices,
            Self::FoundNoGpu
            | Self::FailedAsPredicted { .. }
            | Self::FailedOnVariable { .. }
            | Self::FailedUnexplained { .. } => &[],
        }
    }

    /// Returns whether the runtime will start in the user's program.
    pub(super) fn startup(&self, context: Context) -> Startup {
        match self {
            Self::Predicted | Self::FoundNoGpu => fails_if(context.prediction.fails_to_start(context.node)),
            Self::Listed { startup, .. } | Self::FailedAsPredicted { startup, .. } => *startup,
            Self::StaleMasks { .. } => Startup::Ok,
            Self::FailedOnVariable { .. } | Self::FailedUnexplained { .. } => Startup::Fails,
        }
    }

    /// Returns whether a reply of any kind, even a failure, decided the list.
    pub(super) fn uses_reply(&self) -> bool {
        !matches!(self, Self::Predicted)
    }

    /// Returns whether the list's devices are the ones that the runtime itself listed.
    pub(super) fn has_runtime_devices(&self) -> bool {
        matches!(self, Self::Listed { .. } | Self::StaleMasks { .. })
    }

    pub(super) fn has_stale_masks(&self) -> bool {
        matches!(self, Self::StaleMasks { .. })
    }

    /// Returns whether the runtime failed or found no GPU, although the prediction did not expect that.
    pub(super) fn is_unpredicted_failure(&self) -> bool {
        matches!(self, Self::FoundNoGpu | Self::FailedOnVariable { .. } | Self::FailedUnexplained { .. })
    }

    pub(super) fn revision(&self) -> Option<&Revision> {
        match self {
            Self::Listed { revision, .. } | Self::FailedAsPredicted { revision, .. } => revision.as_ref(),
            _ => None,
        }
    }

    pub(super) fn into_revision(self) -> Option<Revision> {
        match self {
            Self::Listed { revision, .. } | Self::FailedAsPredicted { revision, .. } => revision,
            _ => None,
        }
    }

    /// Moves the unused MIG instances, the `spares` of [`Verdict::Listed`], out of the verdict.
    pub(super) fn take_spares(&mut self) -> Vec<DeviceInfo> {
        match self {
            Self::Listed { spares, .. } => mem::take(spares),
            _ => Vec::new(),
        }
    }
}

fn fails_if(fails: bool) -> Startup {
    if fails { Startup::Fails } else { Startup::Ok }
}

/// Compares the answer with the prediction.
///
/// Also updates `node` from the reply: adds the cards and parts that the kernel's files did not show, and marks the
/// GPUs that the runtime left out.
pub(super) fn reconcile(
    reader: &mut Reader,
    node: &mut Node,
    env: &Env,
    prediction: &Prediction,
    answer: &Answer,
) -> Verdict {
    // Work on a copy, since a capture records the reply as the runtime gave it.
    let Some(mut reply) = answer.reply.clone() else { return Verdict::Predicted };
    if let Reply::Listed(listing) = &mut reply {
        identify_devices(node, &prediction.visible, listing);
        // A runtime that had already started may have read a mask that has been unset since.
        let may_be_masked = prediction.is_masked() || answer.was_already_started;
        // A blocker, such as a missing /dev/kfd, keeps the runtime from using any GPU, so no single GPU is at fault.
        // An empty reply does mark every GPU, although `FoundNoGpu` does not trust it. The marks make `visdev explain`
        // look for the cause, such as MIG mode with no instance on the node's only GPU.
        if !may_be_masked && node.blocker.is_none() && !prediction.fails_to_start(node) {
            mark_left_out_gpus(node, &listing.devices);
        }
    }

    let context = Context::new(node, answer.runtime, env, prediction);
    match &reply {
        Reply::Absent(_) => Verdict::Predicted,
        Reply::Listed(listing) => judge_listing(context, answer, &reply, listing),
        Reply::Failed(failure) | Reply::Crashed(failure) => {
            let explain = |(function, status)| (context.backend.explain_failure)(reader, function, status);
            let reason = match failure.status().and_then(explain) {
                Some(explanation) => format!("{failure}: {explanation}"),
                None => failure.to_string(),
            };
            judge_failure(context, &reply, reason)
        }
    }
}

/// Returns the verdict on a reply that lists devices. `listing` is the content of `reply`.
fn judge_listing(context: Context, answer: &Answer, reply: &Reply, listing: &Listing) -> Verdict {
    let Context { backend, node, prediction, .. } = context;
    if !answer.was_already_started && listing.devices.is_empty() && !prediction.visible.is_empty() {
        return Verdict::FoundNoGpu;
    }

    let revision = (backend.revise)(context, reply);
    let devices = match &revision {
        Some(revision) => revision.prediction.visible.clone(),
        None => listing.devices.clone(),
    };
    let mut assumptions = listing.assumptions.clone();
    // `identify_devices` has taken such partitions from the prediction, so they cannot confirm the prediction.
    let has_predicted_parts = listing.hides_partitions && devices.iter().any(|device| device.part.is_some());
    if has_predicted_parts && answer.was_already_started && answer.changed_since_start {
        let message = "this version of HIP does not say which partition a device is, so HIP is assumed to have read \
                       the current masks";
        assumptions.push(Note::info(Code::RUNTIME_STARTED, message));
    }
    if answer.was_already_started && !do_masks_describe(context, answer, &devices, revision.as_ref()) {
        return Verdict::StaleMasks { devices, assumptions };
    }

    // A runtime may report a failure of the runtime below it as just "no device", as HIP does for ROCr. So an empty
    // list does not disprove a predicted failure.
    let fails_as_predicted = listing.devices.is_empty() && prediction.fails_to_start(node);
    let fails_as_revised = revision.as_ref().is_some_and(|revision| revision.prediction.fails_to_start(node));
    Verdict::Listed {
        devices,
        startup: fails_if(fails_as_predicted || fails_as_revised),
        revision,
        spares: (backend.spares)(context, reply),
        non_gpu_count: listing.non_gpu_count,
        assumptions,
    }
}

/// Returns whether the current masks describe the `devices` of a runtime that had already started.
fn do_masks_describe(context: Context, answer: &Answer, devices: &[DeviceInfo], revision: Option<&Revision>) -> bool {
    let Context { node, prediction, .. } = context;
    if DeviceInfo::are_same(devices, &prediction.visible) {
        return true;
    }
    if prediction.certainty(node) != Certainty::Unknown {
        return false;
    }
    // The prediction is a guess, as on a node with mixed models, so a difference proves nothing. Trust the masks if
    // they have not changed, or if the back end has matched them with the reply and found no mistake.
    !answer.changed_since_start || revision.is_some_and(|revision| revision.note.is_none())
}

/// Returns the verdict on a runtime that failed or crashed. `reason` describes the failure for the user.
fn judge_failure(context: Context, reply: &Reply, reason: String) -> Verdict {
    let Context { backend, node, env, prediction, .. } = context;
    let revision = (backend.revise)(context, reply);
    if prediction.fails_to_start(node) {
        return Verdict::FailedAsPredicted { reason, startup: Startup::Fails, revision };
    }
    if let Some(revision) = revision {
        // The revision decides, because SYCL survives some failures of Level Zero.
        let startup = fails_if(revision.prediction.fails_to_start(node));
        return Verdict::FailedAsPredicted { reason, startup, revision: Some(revision) };
    }
    // A prediction that is not a guess has already found that the variable does no harm on this node.
    match (backend.crashing_variable)(env).filter(|_| prediction.certainty(node) == Certainty::Unknown) {
        Some(variable) => Verdict::FailedOnVariable { reason, variable },
        None => Verdict::FailedUnexplained { reason },
    }
}

/// Matches the devices that a runtime listed with the node's cards, and gives each device the PCI address, the part
/// and the index that the kernel's files use.
///
/// A runtime's own description is not enough. For example, HIP reports partition 2 of the card at `0000:c1:00.0` as
/// `0000:c1:00.2`, an address that the kernel does not have.
fn identify_devices(node: &mut Node, predicted: &[DeviceInfo], listing: &mut Listing) {
    // First find each device's card, and add the cards that the node lacks.
    for (ordinal, device) in listing.devices.iter_mut().enumerate() {
        device.pci = match device.pci {
            Some(pci) if pci != NOT_ON_PCI => complete_domain(node, device.vendor, pci),
            _ => None,
        };
        if let Some(vendor) = device.vendor {
            // HIP before ROCm 6.2 gives all the partitions of a card the same address. Only the predicted device with
            // the same ordinal can then tell which partition this is.
            let predicted_device = if listing.hides_partitions { predicted.get(ordinal) } else { None };
            (backend::for_vendor(vendor).identify)(node, device, predicted_device);
            add_card_and_parts(node, device);
        }
    }
    // Every back end numbers its own parts, since OpenCL's list can have the devices of several vendors.
    for backend in backend::ALL {
        (backend.number_parts)(node, &mut listing.devices);
    }
    // The indices come last, because adding a card can shift the indices of other cards.
    for device in &mut listing.devices {
        let (Some(vendor), Some(pci)) = (device.vendor, device.pci) else { continue };
        device.index = node.card_index(vendor, pci);
        add_card_and_parts(node, device);
        if let Some(gpu) = node.find_gpu(device.pci, device.part) {
            device.copy_kernel_details(gpu);
        }
    }
}

/// Adds the device's card, part and tiles to the node, unless the node has them already.
fn add_card_and_parts(node: &mut Node, device: &DeviceInfo) {
    let (Some(vendor), Some(pci)) = (device.vendor, device.pci) else { return };
    let card = node.find_or_add_card(vendor, pci);
    for &part in device.part.iter().chain(&device.tiles) {
        card.add_part(part);
    }
}

/// Fills in the PCI domain of an address that a runtime reported without one.
///
/// The domain is that of the vendor's card in the same slot, or 0 if there is no such card. Returns `None` if cards in
/// several domains match.
fn complete_domain(node: &Node, vendor: Option<Vendor>, pci: PciAddress) -> Option<PciAddress> {
    if pci.domain != PciAddress::UNKNOWN_DOMAIN {
        return Some(pci);
    }
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let mut domains =
        cards.iter().filter(|card| card.pci.bus_and_device() == pci.bus_and_device()).map(|card| card.pci.domain);
    let domain = domains.next().unwrap_or(0);
    domains.all(|other| other == domain).then_some(PciAddress { domain, ..pci })
}

/// Marks each GPU that the process may access, but that the runtime did not list although no mask hides it.
fn mark_left_out_gpus(node: &mut Node, listed: &[DeviceInfo]) {
    // Before driver R570, a process that gets a MIG instance gets no other device, so nothing is missing.
    if matches!(listed, [only] if only.is_mig_instance()) {
        return;
    }
    // A device with no address could be any of the GPUs.
    if listed.iter().any(|device| device.pci.is_none()) {
        return;
    }
    for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
        let is_this_gpu =
            |device: &DeviceInfo| device.pci == gpu.pci && (gpu.part.is_none() || device.part == gpu.part);
        gpu.is_missing_from_probe = !listed.iter().any(is_this_gpu);
    }
}
