//! Notes that describe a situation, and that never have a fix. There are three groups:
//!
//! - [`node_notes`] reports GPUs that this process cannot use, other vendors' GPUs, and a node without a GPU. Every
//!   query calls it, but on a node with one vendor's GPUs, all of them accessible, it returns no note.
//! - [`bus_notes`] reports cards that are on the PCI bus but that no runtime can use, for `explain` and `verify`.
//! - [`mask_notes`] reports settings that are valid but may surprise the user, for `explain` only.

use crate::backend::{self, Context};
use crate::files::pci::BusGpu;
use crate::model::{Access, Certainty, Code, Device, Env, Gpu, Note, Runtime, Severity, Stage, Vendor};
use crate::text::{abbreviated_list, escaped, quoted};

/// Returns the notes on GPUs that this process cannot use, on other vendors' GPUs, and on a node without a GPU.
pub(super) fn node_notes(context: Context) -> Vec<Note> {
    let Context { backend, node, .. } = context;
    let mut notes = Vec::new();
    // A blocker is a reason why the runtime can use no GPU at all, such as a missing /dev/kfd.
    match &node.blocker {
        Some(blocker) => notes.push(blocker.note.clone()),
        None => notes.extend(access_note(context)),
    }
    for &other in node.vendors.iter().filter(|&&other| backend.vendor.is_some_and(|own| own != other)) {
        let runtime = backend::main_runtime(other);
        let message =
            format!("this node also has {} GPUs; to list them, choose the runtime {runtime}", other.display_name());
        notes.push(Note::info(Code::OTHER_VENDOR, message));
    }
    if node.gpus.is_empty() && node.files_show_all_gpus() && node.blocker.is_none() {
        notes.push(Note::info(Code::NO_GPU, format!("this node has no {}", gpu_noun(backend.vendor))));
    }
    notes
}

/// Returns a noun such as "NVIDIA GPU", or just "GPU" if there is no vendor.
pub(crate) fn gpu_noun(vendor: Option<Vendor>) -> String {
    match vendor {
        Some(vendor) => format!("{} GPU", vendor.display_name()),
        None => "GPU".into(),
    }
}

/// Returns a note if this process may not open all of the vendor's GPUs.
fn access_note(Context { node, runtime, .. }: Context) -> Option<Note> {
    let granted = node.gpus.iter().filter(|gpu| gpu.is_granted()).count();
    if granted == node.gpus.len() || !node.files_show_all_gpus() {
        return None;
    }
    let forbidden_gpus = node.gpus.iter().filter(|gpu| gpu.access == Access::Forbidden);
    let forbidden = abbreviated_list(forbidden_gpus.filter_map(|gpu| gpu.device_node.as_deref()).map(escaped));
    if !forbidden.is_empty() {
        // A site may withhold some cards on purpose, but is unlikely to withhold all of them.
        let severity = if granted == 0 { Severity::Error } else { Severity::Info };
        let message = format!(
            "this user may not use {forbidden}, so {} cannot use {}; check the file permissions and the user's groups",
            runtime.display_name(),
            if granted == 0 { "any GPU" } else { "some of the GPUs" }
        );
        return Some(Note::new(severity, Code::PERMISSION_DENIED, message));
    }
    let message = match (granted, node.gpus.len()) {
        (0, 1) => "this process may not use the node's GPU".into(),
        (0, total) => format!("this process may use 0 of the node's {total} GPUs"),
        (1, total) => format!("this process may use 1 of the node's {total} GPUs, and a mask calls that GPU 0"),
        (_, total) => format!("this process may use {granted} of the node's {total} GPUs, which a mask numbers from 0"),
    };
    Some(Note::info(Code::LIMITED_ACCESS, message))
}

/// Returns the notes on the cards of `bus` that their runtime cannot use. Cards with the same problem share one note.
/// `shown` has the devices that the runtime is known to show, whose cards therefore have a working driver.
pub(crate) fn bus_notes(context: Context, bus: &[BusGpu], shown: &[Device]) -> Vec<Note> {
    // A sandbox may hide the link from a card to its driver, so look for other signs that the driver works.
    let has_working_driver = |gpu: &BusGpu| {
        let has_device_node = |known: &Gpu| known.pci == Some(gpu.pci) && known.device_node.is_some();
        context.node.gpus.iter().any(has_device_node) || shown.iter().any(|device| device.info.pci == Some(gpu.pci))
    };
    let suspects: Vec<&BusGpu> = bus.iter().filter(|gpu| gpu.has_fallen_off || !has_working_driver(gpu)).collect();
    let mut notes = Vec::new();
    for (position, gpu) in suspects.iter().enumerate() {
        let has_same_problem = |other: &&BusGpu| {
            other.vendor == gpu.vendor && other.driver == gpu.driver && other.has_fallen_off == gpu.has_fallen_off
        };
        if suspects[..position].iter().any(has_same_problem) {
            continue;
        }
        let cards = abbreviated_list(suspects.iter().copied().filter(has_same_problem).map(|other| other.pci));
        let drivers = backend::for_vendor(gpu.vendor).drivers;
        let runtime = backend::main_runtime(gpu.vendor).display_name();
        // Another vendor's card, such as a server's built-in graphics, does not affect this list.
        let severity =
            if context.vendor().is_none_or(|own| own == gpu.vendor) { Severity::Warning } else { Severity::Info };
        notes.push(match gpu.driver.as_deref() {
            _ if gpu.has_fallen_off => {
                let message = format!(
                    "{runtime} cannot use {cards}: fallen off the PCI bus; check dmesg, and ask an administrator to \
                     power-cycle the node"
                );
                Note::new(severity, Code::OFF_THE_BUS, message)
            }
            None => {
                let message = format!(
                    "{runtime} cannot use {cards}: on the PCI bus, but with no driver; check that the kernel module {} \
                     is installed, and look for its errors in dmesg",
                    drivers.join(" or ")
                );
                Note::new(severity, Code::NO_DRIVER, message)
            }
            Some(driver) if drivers.contains(&driver) => continue,
            Some(driver) if driver.contains("vfio") || driver == "pci-stub" => {
                let message = format!(
                    "{runtime} cannot use {cards}: reserved for a virtual machine by the driver {}",
                    quoted(driver)
                );
                Note::info(Code::OTHER_DRIVER, message)
            }
            Some(driver) => {
                let message = format!(
                    "{runtime} cannot use {cards}: bound to the driver {}; ask an administrator to blacklist that \
                     driver and load {}",
                    quoted(driver),
                    drivers.join(" or ")
                );
                Note::new(severity, Code::OTHER_DRIVER, message)
            }
        });
    }
    notes
}

/// Returns the notes on settings that are valid but may surprise the user. `devices` and `notes` are those of the list.
pub(crate) fn mask_notes(context: Context, devices: &[Device], notes: &[Note]) -> Vec<Note> {
    let remarks = [
        empty_mask_note(context),
        no_dev_files_note(context),
        shared_mask_note(context),
        integrated_only_note(context, devices),
        integrated_skipped_note(devices),
        graphics_numbering_note(context.env),
        fix_moves_note(context, devices, notes),
    ];
    remarks.into_iter().flatten().collect()
}

fn empty_mask_note(Context { prediction, .. }: Context) -> Option<Note> {
    let stage = prediction.stages.iter().find(|stage| stage.value.is_empty() && stage.tokens.is_some())?;
    let exception = if stage.grammar.runtime == Runtime::Hip { " (except in ROCm 5.2, which ignores it)" } else { "" };
    let message = format!(
        "{} is set but empty, which hides every GPU{exception}; unset it to show the GPUs, or set it to -1 to hide \
         them",
        stage.variable
    );
    Some(Note::info(Code::EMPTY_MASK, message).with_variable(stage.variable))
}

fn no_dev_files_note(Context { prediction, .. }: Context) -> Option<Note> {
    let variable = prediction.stages.iter().find(|stage| stage.value == b"NoDevFiles")?.variable;
    let message = format!(
        "{variable} is NoDevFiles, which older versions of Slurm write for a job that has no GPU; request a GPU \
         with --gpus or --gres=gpu:N; if the job did request one, ask an administrator to add File= to gres.conf"
    );
    Some(Note::info(Code::NO_DEV_FILES, message).with_variable(variable))
}

/// Returns a note if one mask filters the GPUs of two vendors on this node. That happens with `CUDA_VISIBLE_DEVICES`,
/// which HIP also reads unless HIP's own mask is set.
fn shared_mask_note(Context { node, env, .. }: Context) -> Option<Note> {
    let backends = || node.vendors.iter().map(|&vendor| (vendor, backend::for_vendor(vendor)));
    backends().find_map(|(reader, reader_backend)| {
        let other_vendors = backends().filter(|&(vendor, _)| vendor != reader);
        let mut other_masks = other_vendors.filter_map(|(vendor, backend)| Some((vendor, backend.main_mask?)));
        let (owner, name) = other_masks.find(|&(_, name)| env.has(name) && reader_backend.mask(name).is_some())?;
        // Only a prediction tells whether the reader's own mask takes precedence.
        if backend::predict(node, backend::main_runtime(reader), env).stages.last()?.variable != name {
            return None;
        }
        let runtime = backend::main_runtime(reader).display_name();
        let own_mask = reader_backend.masks[0].name;
        let message = format!(
            "{runtime} reads {name} too, so that mask hides this node's {} GPUs as well as its {} GPUs; if you also \
             set {own_mask}, {runtime} reads that variable instead",
            reader.display_name(),
            owner.display_name()
        );
        Some(Note::info(Code::SHARED_MASK, message).with_variable(name))
    })
}

/// Returns a note if a mask hides every discrete GPU, and keeps only an integrated GPU.
fn integrated_only_note(Context { prediction, .. }: Context, devices: &[Device]) -> Option<Note> {
    if devices.is_empty() || !devices.iter().all(Device::is_integrated) {
        return None;
    }
    let hidden = abbreviated_list(prediction.unmasked.iter().filter(|device| !device.is_integrated));
    if hidden.is_empty() {
        return None;
    }
    // With several masks, the note is about the first mask that leaves no discrete GPU.
    let keeps_only_integrated = |stage: &&Stage| {
        stage.kept().iter().all(|target| prediction.unmasked[stage.input[target.position]].is_integrated)
    };
    let stage = prediction.stages.iter().filter(|stage| stage.tokens.is_some()).find(keeps_only_integrated)?;
    let message = format!("{} keeps only the processor's integrated GPU, and hides {hidden}", stage.variable);
    Some(Note::info(Code::INTEGRATED_ONLY, message).with_variable(stage.variable))
}

/// Returns a note if the list has both an integrated GPU and a discrete GPU.
fn integrated_skipped_note(devices: &[Device]) -> Option<Note> {
    let integrated = devices.iter().find(|device| device.is_integrated())?;
    let message = format!(
        "ordinal {} is the processor's integrated GPU, which `visdev run` skips unless --devices names it; a program \
         that uses every GPU will also use the integrated GPU",
        integrated.ordinal()
    );
    devices.iter().any(|device| !device.is_integrated()).then(|| Note::info(Code::INTEGRATED_SKIPPED, message))
}

/// The variables by which programs choose a GPU for EGL, OpenGL or Vulkan. The last two do not name a GPU. They name a
/// rendering back end, which may be EGL or may draw on the CPU.
pub(crate) const GRAPHICS_VARIABLES: [&str; 8] = [
    "MUJOCO_EGL_DEVICE_ID", "EGL_DEVICE_ID", "EGL_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "MESA_VK_DEVICE_SELECT",
    "DRI_PRIME", "MUJOCO_GL", "PYOPENGL_PLATFORM",
];

/// Returns a note if the environment suggests that the program uses a graphics API, which has its own GPU numbers.
fn graphics_numbering_note(env: &Env) -> Option<Note> {
    let (gpu_variables, renderer_variables) = GRAPHICS_VARIABLES.split_at(GRAPHICS_VARIABLES.len() - 2);
    let is_egl = |name: &&&str| env.get(name).is_some_and(|value| value.eq_ignore_ascii_case(b"egl"));
    let name = gpu_variables.iter().find(|name| env.has(name)).or_else(|| renderer_variables.iter().find(is_egl))?;
    let message = format!(
        "{name} is set, and EGL and Vulkan number GPUs in their own way, so their device N may not be ordinal N of \
         this list; identify a GPU by its UUID or its PCI address"
    );
    Some(Note::info(Code::GRAPHICS_NUMBERING, message).with_variable(name))
}

/// Returns a note if the fix in `notes` would make another GPU ordinal 0. That matters because most programs use
/// ordinal 0, and someone else may be using the other GPU.
fn fix_moves_note(Context { runtime, node, env, .. }: Context, devices: &[Device], notes: &[Note]) -> Option<Note> {
    let fix = notes.iter().find_map(Note::fix)?;
    let after_fix = backend::predict(node, runtime, &env.with_change(fix));
    let (old, new) = (&devices.first()?.info, after_fix.visible.first()?);
    if (old.pci, old.part) == (new.pci, new.part) || after_fix.certainty(node) == Certainty::Unknown {
        return None;
    }
    let message = format!(
        "the suggested fix moves ordinal 0 from {old} to {new}; only if you want the current GPUs, run \
         eval \"$(visdev env)\" instead"
    );
    Some(Note::info(Code::FIX_MOVES, message))
}
