//! The table that every back end fills in, and the arguments and results of the table's functions.
//!
//! A query reaches a vendor through this table, as hwloc reaches its components. A feature that only one vendor has,
//! such as NVML, is exported from `backend/mod.rs` instead. A back end starts from [`Backend::DEFAULT`] and overrides
//! the entries that it needs:
//!
//! ```text
//! pub(super) static BACKEND: Backend = Backend { vendor: Some(Vendor::Amd), read: read::read, ..Backend::DEFAULT };
//! ```
//!
//! A query uses the table in this order:
//!
//! 1. `detect` and `read` turn the kernel's files into a [`Node`].
//! 2. `predict` applies the *masks*, which are variables such as `CUDA_VISIBLE_DEVICES`. The [`Prediction`] has a
//!    [`Stage`] for each mask, and the stage has a token for each of the mask's comma-separated entries.
//! 3. The query may ask the real runtime. If the runtime has already started in this process, `ask_started` does that.
//!    Otherwise `probe` does, if the caller wants the runtime's own answer or the prediction's certainty is `unknown`.
//!    `identify`, `number_parts` and `revise` then combine the reply with the node and the prediction.
//! 4. The entries under "Advising" add notes, and write new masks.

use crate::files::Reader;
use crate::mask::{MaskRequest, Spelling};
use crate::model::{Change, DeviceInfo, Env, Link, Node, Note, Prediction, Result, Runtime, Stage, Vendor};
use crate::probe::{ProbeMode, ProbeRequest, ProbeResult, Prober, Reply};

/// Everything that visdev knows about one vendor: constant facts, and the functions that read, predict and probe.
///
/// A back end holds no state. Only the functions that take a [`Reader`] read files, and only those under "Asking the
/// real runtime" load a vendor's library. All the other functions are pure.
pub(crate) struct Backend {
    // Hardware and software.
    /// The maker of the GPUs. `None` for OpenCL, which shows the GPUs of every vendor, and for a node with no GPU.
    pub vendor: Option<Vendor>,
    /// The runtimes that this back end predicts. [`Runtime::Auto`] resolves to the first one.
    pub runtimes: &'static [Runtime],
    /// The kernel drivers whose directories in /sys/bus/pci/drivers list the vendor's cards.
    pub drivers: &'static [&'static str],
    /// The program that the vendor's libraries run to load their kernel module. Where this program is installed, a card
    /// with no driver may still work.
    pub module_loader: Option<&'static str>,
    /// The file in a card's sysfs directory that holds the card's product name.
    pub name_file: Option<&'static str>,
    /// Whether the runtime's library is installed with the kernel driver, as libcuda is. If not, a program may bring
    /// its own copy of the library, as PyTorch does for HIP.
    pub is_library_part_of_driver: bool,
    /// What a message tells the user to do when the runtime's library cannot be loaded.
    pub missing_library_advice: &'static str,

    // Environment variables.
    /// The vendor's masks, in the order in which notes and the normal form list them.
    pub masks: &'static [Mask],
    /// The mask that the normal form writes. A fix also moves a value from a wrong variable to this mask.
    pub main_mask: Option<&'static str>,
    /// Whether the order of a mask's entries sets the order of the devices.
    pub keeps_order: bool,
    /// The masks that the lattice QCD library QUDA reads when it is built for this vendor. QUDA takes the first mask
    /// that is set.
    pub quda_masks: &'static [&'static str],
    /// Variables that are not masks but affect the list, such as `CUDA_DEVICE_ORDER`. `explain` shows their values.
    pub other_variables: &'static [&'static str],
    /// Prefixes of further such variables, whose names end with a number, such as `HSA_OVERRIDE_GFX_VERSION_`.
    pub variable_prefixes: &'static [&'static str],
    /// Variables that name code for the runtime to load. A set-uid program must not pass these to its probe child.
    pub code_loading_variables: &'static [&'static str],
    /// The variable that tells a container runtime which GPUs to put in a container.
    pub container_variable: Option<&'static str>,
    /// The variable that names the directory where the vendor's software is installed, such as `ROCM_PATH`.
    pub install_dir_variable: Option<&'static str>,
    /// The wrong names that people write for the vendor's variables.
    pub spellings: &'static [Spelling],

    // Reading the kernel's files.
    /// Returns whether other files show a GPU of this vendor. A query calls this function only if the vendor's driver
    /// lists no card. That is the usual case for all vendors but one, so the function must be very cheap.
    pub detect: fn(&mut Reader, DriverState) -> bool,
    /// Fills in `node.gpus`. If the files do not give a fact that the list depends on, the function must add a doubt
    /// to `node.doubts`. The [`Reader`] remembers I/O errors, and the query adds a doubt for any that `read` ignores.
    pub read: fn(&mut Reader, &mut Node, &Env),
    /// Returns whether the vendor may have a discrete GPU on the node, which [`Runtime::Auto`] prefers to an integrated
    /// GPU. This function is also called before `read`, when only the cards' addresses are known.
    pub has_discrete_gpu: fn(&Node) -> bool,
    /// Reads the direct links among the devices from the kernel's files.
    pub read_links: fn(&mut Reader, &[&DeviceInfo]) -> LinksByDevice,
    /// Returns whether the node may have NICs that only manage the switches between its GPUs, and carry no traffic.
    pub may_have_management_nics: fn(&Node) -> bool,

    // Predicting.
    /// Applies the masks exactly as the given runtime does, and records what happens to each entry of each mask.
    pub predict: fn(&Node, Runtime, &Env) -> Prediction,
    /// Returns a variable whose value could crash the runtime at start-up. Used when the node's GPUs are not known.
    pub crashing_variable: fn(&Env) -> Option<&'static str>,
    /// Returns the tiles of a visible card that masks could give to different ranks, each as the runtime would show it.
    pub tiles: fn(&Node, card: &DeviceInfo) -> Vec<DeviceInfo>,

    // Advising. Notes on mistakes in a mask follow from the prediction alone, so they need no entry here.
    /// Returns warnings about the values of `other_variables`. A fix corrects these before it corrects any mask.
    pub check_other_variables: fn(Context) -> Vec<Note>,
    /// Returns the vendor's remaining notes, which a fix corrects last. `are_masks_valid` is false if a mask has a
    /// mistake. For SYCL, the context's prediction is Level Zero's, from before SYCL's selector is applied.
    pub advise: fn(Context, are_masks_valid: bool) -> Vec<Note>,
    /// Returns a warning if `ranks` ranks are too many to share one card of the given model.
    pub check_sharing: fn(model: &str, ranks: usize) -> Option<Note>,
    /// Returns the change that gives the stage's variable a new mask. With `None`, returns a change after which the
    /// stage hides no device.
    pub set_mask: fn(Context, &Stage, mask: Option<&str>) -> Change,
    /// Writes the normal form: the mask that shows the requested devices, and the variables that fix what the mask's
    /// numbers mean. The result extends `cleared`, which unsets the masks that are set now.
    pub normal_form: fn(Context, &MaskRequest, cleared: Change) -> Result<Change>,

    // Asking the real runtime.
    /// Chooses what `probe` must ask for. `probe` cannot choose, because it may run in a child that has not read the
    /// node.
    pub probe_mode: fn(Context) -> ProbeMode,
    /// Loads and starts the real runtime in the current process, and lists the runtime's devices.
    pub probe: fn(ProbeRequest) -> ProbeResult,
    /// Asks a vendor's library for the direct links among the devices. `None` if `read_links` finds them in the files.
    pub probe_links: Option<ProbeLinks>,
    /// Returns whether the runtime has already started in this process, and has therefore read its variables. Every
    /// query about the calling process calls this function, which must load and start nothing.
    pub has_started: fn() -> bool,
    /// Lists the devices of a runtime that has already started in this process. `changed` names the GPU variables that
    /// have changed since the process began, if that is known. Returns `None` if the prediction is still right and
    /// asking would start more of the runtime.
    pub ask_started: fn(Context, changed: Option<&[String]>) -> Option<ProbeResult>,
    /// Explains the error status that a function of the runtime returned, and says how to fix the error.
    pub explain_failure: fn(&mut Reader, function: &str, status: i32) -> Option<String>,
    /// Gives a device from the runtime's reply the PCI address and the part number that the kernel's files use.
    /// `predicted` is the predicted device at that ordinal, given only if the runtime's addresses do not tell parts
    /// apart.
    pub identify: fn(&Node, &mut DeviceInfo, predicted: Option<&DeviceInfo>),
    /// Sets the part numbers that only the whole list shows. Called once `identify` has seen every device of a reply.
    pub number_parts: fn(&Node, &mut [DeviceInfo]),
    /// Predicts again with the help of a reply whose devices are identified. `None` if the reply adds nothing.
    pub revise: fn(Context, &Reply) -> Option<Revision>,
    /// Returns the devices that the runtime leaves unused, each of which it would show if a mask named only that
    /// device.
    pub spares: fn(Context, &Reply) -> Vec<DeviceInfo>,
}

impl Backend {
    /// A back end with no vendor, no variable and no GPU.
    pub(super) const DEFAULT: Self = Self {
        vendor: None,
        runtimes: &[],
        drivers: &[],
        module_loader: None,
        name_file: None,
        is_library_part_of_driver: false,
        missing_library_advice: "install the library, or add its directory to LD_LIBRARY_PATH",

        masks: &[],
        main_mask: None,
        keeps_order: true,
        quda_masks: &[],
        other_variables: &[],
        variable_prefixes: &[],
        code_loading_variables: &[],
        container_variable: None,
        install_dir_variable: None,
        spellings: &[],

        detect: |_, _| false,
        read: |_, _, _| {},
        has_discrete_gpu: |_| true,
        read_links: |_, devices| vec![None; devices.len()],
        may_have_management_nics: |_| false,

        predict: |_, _, _| Prediction::default(),
        crashing_variable: |_| None,
        tiles: |_, _| Vec::new(),

        check_other_variables: |_| Vec::new(),
        advise: |_, _| Vec::new(),
        check_sharing: |_, _| None,
        set_mask: |_, stage, mask| Change::default().with_set_or_unset(stage.variable, mask),
        normal_form: |_, _, cleared| Ok(cleared),

        probe_mode: |_| ProbeMode::Devices,
        probe: |_| Err(Reply::Absent("no runtime was named".into())),
        probe_links: None,
        has_started: || false,
        ask_started: |_, _| None,
        explain_failure: |_, _, _| None,
        identify: |_, _, _| {},
        number_parts: |_, _| {},
        revise: |_, _| None,
        spares: |_, _| Vec::new(),
    };

    /// Looks up one of this back end's masks by the name of its variable.
    pub(crate) fn mask(&self, name: &str) -> Option<&Mask> {
        self.masks.iter().find(|mask| mask.name == name)
    }
}

/// For each device of a slice, its links to the other devices of that slice, or `None` if its links are not known.
pub(crate) type LinksByDevice = Vec<Option<Vec<Link>>>;

/// The type of [`Backend::probe_links`]. The error is a note that says why the links are not known.
pub(crate) type ProbeLinks = fn(&mut Reader, Prober, &[&DeviceInfo]) -> std::result::Result<LinksByDevice, Note>;

/// An environment variable that holds a mask.
pub(crate) struct Mask {
    pub name: &'static str,
    /// The runtimes of this back end that read the variable.
    pub read_by: &'static [Runtime],
    /// If `read_by` is empty, the software that does read the variable, as a message names it.
    pub meant_for: Option<&'static str>,
}

impl Mask {
    pub(super) const fn new(name: &'static str, read_by: &'static [Runtime]) -> Self {
        Self { name, read_by, meant_for: None }
    }
}

/// What /sys/bus/pci/drivers showed for a driver that lists no card. [`Backend::detect`] then looks elsewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DriverState {
    /// The driver has a directory, but the directory lists no card.
    IdleDriver,
    /// The driver has no directory.
    NoDriver,
    /// No vendor has been found at all. The answer will be "no GPU" unless this last check finds one.
    NoVendor,
}

/// A prediction that has been corrected with the runtime's reply.
pub(crate) struct Revision {
    /// The new prediction. Its visible devices become the list, and its doubts are the ones that no probe can remove.
    pub prediction: Prediction,
    /// Whether the back end has matched the mask's entries with the reply. NVIDIA's does. Intel's only applies SYCL's
    /// selector to the reply.
    pub has_checked_mask: bool,
    /// The mistake in the mask that the reply has revealed, if there is one.
    pub note: Option<Note>,
}

/// A prediction together with everything that it was made from. Advice and placement take this as their input.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// The back end of `runtime`.
    pub backend: &'static Backend,
    pub runtime: Runtime,
    pub node: &'a Node,
    pub env: &'a Env,
    pub prediction: &'a Prediction,
}

impl Context<'_> {
    pub(crate) fn vendor(&self) -> Option<Vendor> {
        self.backend.vendor
    }
}
