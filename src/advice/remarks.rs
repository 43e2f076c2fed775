//! What only `explain` says: cards that no runtime can have, and masks that are sound but may surprise.

use crate::backend::{self, Context};
use crate::files::bus::BusGpu;
use crate::model::{Certainty, Code, Device, Env, Gpu, Note, Runtime, Severity};
use crate::text::{abbreviated_list, quoted};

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
        let cards = abbreviated_list(bus.iter().copied().filter(is_alike).map(|other| other.pci));
        let (drivers, runtime) = (backend::for_vendor(gpu.vendor).drivers, backend::main_runtime(gpu.vendor).title());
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
    let remarks = [
        empty_mask(context),
        no_dev_files(context),
        shared_mask(context),
        integrated_only(context, devices),
        integrated_skipped(devices),
        graphics_numbering(context.env),
        fix_moves(context, devices, notes),
    ];
    remarks.into_iter().flatten().collect()
}

fn no_dev_files(Context { prediction, .. }: Context) -> Option<Note> {
    let variable = prediction.stages.iter().find(|stage| stage.value == b"NoDevFiles")?.variable;
    let message = format!(
        "{variable} is NoDevFiles, which older versions of Slurm write for a job that has no GPU; ask for one with \
         --gpus or --gres=gpu:N, and if the job did, have the site add File= to gres.conf"
    );
    Some(Note::info(Code::NO_DEV_FILES, message).with_variable(variable))
}

/// HIP reads CUDA's mask too, unless its own is set.
fn shared_mask(Context { node, env, .. }: Context) -> Option<Note> {
    let descriptors = || node.vendors.iter().map(|&vendor| (vendor, backend::for_vendor(vendor)));
    descriptors().find_map(|(reader, descriptor)| {
        let in_force =
            descriptor.masks.iter().find(|mask| env.get(mask.name).is_some_and(|value| !value.is_empty()))?;
        let (owner, _) = descriptors().find(|&(owner, its)| owner != reader && its.main_mask == Some(in_force.name))?;
        let (name, runtime, own) = (in_force.name, backend::main_runtime(reader).title(), descriptor.masks[0].name);
        let message = format!(
            "{runtime} reads {name} too, so it hides this node's {} GPUs as it does the {} ones; set {own} as well, \
             which {runtime} then reads in its place",
            reader.title(),
            owner.title()
        );
        Some(Note::info(Code::SHARED_MASK, message).with_variable(name))
    })
}

fn integrated_skipped(devices: &[Device]) -> Option<Note> {
    let integrated = devices.iter().find(|device| device.is_integrated())?;
    let message = format!(
        "ordinal {} is the processor's integrated GPU, which `visdev run` gives no rank unless --devices names it; a \
         program that uses every GPU will use that one too",
        integrated.ordinal()
    );
    devices.iter().any(|device| !device.is_integrated()).then(|| Note::info(Code::INTEGRATED_SKIPPED, message))
}

/// The variables by which programs choose a GPU for EGL, OpenGL or Vulkan.
pub(crate) const GRAPHICS_VARIABLES: [&str; 8] = [
    "MUJOCO_EGL_DEVICE_ID", "EGL_DEVICE_ID", "EGL_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "MESA_VK_DEVICE_SELECT",
    "DRI_PRIME", "MUJOCO_GL", "PYOPENGL_PLATFORM",
];

fn graphics_numbering(env: &Env) -> Option<Note> {
    // The last two name a back end, which may also be one that draws on the CPU.
    let (choosers, back_ends) = GRAPHICS_VARIABLES.split_at(6);
    let is_egl = |name: &&&str| env.get(name).is_some_and(|value| value.eq_ignore_ascii_case(b"egl"));
    let name = choosers.iter().find(|name| env.has(name)).or_else(|| back_ends.iter().find(is_egl))?;
    let message = format!(
        "{name} is set, and EGL and Vulkan number GPUs in their own way, so their device N need not be ordinal N of this \
         list; match a GPU by its UUID or its PCI address"
    );
    Some(Note::info(Code::GRAPHICS_NUMBERING, message).with_variable(name))
}

fn empty_mask(Context { prediction, .. }: Context) -> Option<Note> {
    let stage = prediction.stages.iter().find(|stage| stage.value.is_empty() && stage.tokens.is_some())?;
    let by_version =
        if stage.grammar.runtime == Runtime::Hip { ", though ROCm 5.2 takes that for no mask" } else { "" };
    let message = format!(
        "{} is set but empty, which hides every GPU{by_version}; unset it to show them, or write -1 to hide them",
        stage.variable
    );
    Some(Note::info(Code::EMPTY_MASK, message).with_variable(stage.variable))
}

fn integrated_only(Context { prediction, .. }: Context, devices: &[Device]) -> Option<Note> {
    let stage = prediction.stages.iter().rfind(|stage| stage.tokens.is_some())?;
    let hidden = abbreviated_list(prediction.unmasked.iter().filter(|device| !device.is_integrated));
    let message = format!("{} keeps only the processor's integrated GPU, and hides {hidden}", stage.variable);
    let is_so = !hidden.is_empty() && !devices.is_empty() && devices.iter().all(Device::is_integrated);
    is_so.then(|| Note::info(Code::INTEGRATED_ONLY, message).with_variable(stage.variable))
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
