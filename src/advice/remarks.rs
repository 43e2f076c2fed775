//! What only `explain` says: cards that no runtime can have, and masks that are sound but may surprise.

use crate::backend::{self, Context};
use crate::files::bus::BusGpu;
use crate::model::{Certainty, Code, Device, Gpu, Note, Runtime, Severity};
use crate::text::{quoted, some_of};

/// One note for each cause that keeps cards on the bus from their runtime, which is known to have `shown`.
pub(crate) fn on_the_bus(context: Context, bus: &[BusGpu], shown: &[Device]) -> Vec<Note> {
    // A sandbox may leave out the link to a card's driver.
    let is_driven = |gpu: &BusGpu| {
        let by_files = |own: &Gpu| own.pci == Some(gpu.pci) && own.device_node.is_some();
        context.node.gpus.iter().any(by_files) || shown.iter().any(|device| device.info.pci == Some(gpu.pci))
    };
    let bus: Vec<&BusGpu> = bus.iter().filter(|gpu| gpu.has_fallen_off || !is_driven(gpu)).collect();
    let mut notes = Vec::new();
    for (at, gpu) in bus.iter().enumerate() {
        let is_alike = |other: &&BusGpu| {
            (other.vendor, &other.driver, other.has_fallen_off) == (gpu.vendor, &gpu.driver, gpu.has_fallen_off)
        };
        if bus[..at].iter().any(is_alike) {
            continue;
        }
        let cards = some_of(bus.iter().copied().filter(is_alike).map(|other| other.pci));
        let (drivers, runtime) =
            (backend::of(gpu.vendor).descriptor().drivers, backend::main_runtime(gpu.vendor).title());
        // Another vendor's card, such as a server's own graphics, is no fault of this list.
        let severity =
            if context.vendor().is_none_or(|own| own == gpu.vendor) { Severity::Warning } else { Severity::Info };
        notes.push(match gpu.driver.as_deref() {
            _ if gpu.has_fallen_off => {
                let message = format!("{runtime} cannot use {cards}: fallen off the PCI bus; look in dmesg, and have the node power-cycled");
                Note::new(severity, Code::OFF_THE_BUS, message)
            }
            None => {
                let message = format!(
                    "{runtime} lacks {cards}: on the PCI bus, but with no driver; dmesg says why {} refused, or else \
                     that module is not installed",
                    drivers.join(" or ")
                );
                Note::new(severity, Code::NO_DRIVER, message)
            }
            Some(driver) if drivers.contains(&driver) => continue,
            Some(driver) if driver.contains("vfio") || driver == "pci-stub" => {
                let message = format!("{runtime} lacks {cards}: set aside for a virtual machine, by the driver {}", quoted(driver));
                Note::info(Code::OTHER_DRIVER, message)
            }
            Some(driver) => {
                let message = format!(
                    "{runtime} lacks {cards}: bound to the driver {}; have root blacklist that, and load {}",
                    quoted(driver),
                    drivers.join(" or ")
                );
                Note::new(severity, Code::OTHER_DRIVER, message)
            }
        });
    }
    notes
}

/// `devices` and `notes` are the list's.
pub(crate) fn on_the_masks(context: Context, devices: &[Device], notes: &[Note]) -> Vec<Note> {
    [empty_mask(context), integrated_only(context, devices), fix_moves(context, devices, notes)]
        .into_iter()
        .flatten()
        .collect()
}

fn empty_mask(Context { prediction, .. }: Context) -> Option<Note> {
    let stage = prediction.stages.iter().find(|stage| stage.value.is_empty() && stage.tokens.is_some())?;
    let by_version =
        if stage.grammar.runtime == Runtime::Hip { ", though ROCm 5.2 takes that for no mask" } else { "" };
    let message = format!(
        "{} is set but empty, which hides every GPU{by_version}; unset it to show them, or write -1 to hide them",
        stage.variable
    );
    Some(Note::info(Code::EMPTY_MASK, message).about(stage.variable))
}

fn integrated_only(Context { prediction, .. }: Context, devices: &[Device]) -> Option<Note> {
    let stage = prediction.stages.iter().rfind(|stage| stage.tokens.is_some())?;
    let hidden = some_of(prediction.base.iter().filter(|device| !device.is_integrated));
    let message = format!("{} keeps only the processor's integrated GPU, and hides {hidden}", stage.variable);
    let is_so = !hidden.is_empty() && !devices.is_empty() && devices.iter().all(Device::is_integrated);
    is_so.then(|| Note::info(Code::INTEGRATED_ONLY, message).about(stage.variable))
}

/// Most programs use ordinal 0, and someone else may be on the GPU that it becomes.
fn fix_moves(Context { runtime, node, env, .. }: Context, devices: &[Device], notes: &[Note]) -> Option<Note> {
    let after = backend::predict(node, runtime, &env.changed(notes.iter().find_map(Note::fix)?));
    let (now, then) = (&devices.first()?.info, after.visible.first()?);
    let message = format!(
        "the fix moves ordinal 0 from {now} to {then}; to stay on the present GPUs, run eval \"$(visdev env)\" instead"
    );
    let is_moved = (now.pci, now.part) != (then.pci, then.part) && after.certainty(node) != Certainty::Unknown;
    is_moved.then(|| Note::info(Code::FIX_MOVES, message))
}
