//! The back ends, one for each vendor: what it reads, how its runtimes apply their masks, and how to ask them.

mod amd;
mod intel;
mod nvidia;
mod opencl;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod start_up;
pub(crate) mod variables;

#[cfg(any(feature = "capi", feature = "cli"))]
pub(crate) use amd::parse_layer;
#[cfg(feature = "cli")]
pub(crate) use amd::{KFD_NODES, LAYERS};
pub(crate) use amd::{check_layer, links as xgmi_links};
pub(crate) use intel::sycl;
#[cfg(feature = "cli")]
pub(crate) use nvidia::may_support_mig;
pub(crate) use nvidia::{CONTAINER_GRANT, links as nvlinks, may_manage_nvlink_over_nics, too_many_for_mps};
use variables::Mask;

use crate::files::Reader;
use crate::mask::{MaskRequest, Spelling};
use crate::model::{Change, DeviceInfo, Env, Node, Note, Prediction, Result, Runtime, Stage, Vendor};
use crate::probe::{ProbeRequest, Probed, Reply};

/// In the order in which `auto` prefers them, which is that of [`Vendor`].
pub(crate) static ALL: &[&dyn Backend] = &[&nvidia::Nvidia, &amd::Amd, &intel::Intel, &opencl::OpenCl];

/// What is constant about a back end.
pub(crate) struct Descriptor {
    /// `None` for one that has no cards of its own.
    pub vendor: Option<Vendor>,
    /// `auto` chooses the first.
    pub runtimes: &'static [Runtime],
    /// The kernel drivers whose folders in /sys/bus/pci/drivers list its cards.
    pub drivers: &'static [&'static str],
    /// The program with which its libraries load their kernel module, so that a card with no driver may yet work.
    pub module_loader: Option<&'static str>,
    /// The file in a card's PCI folder that holds its product name.
    pub name_file: Option<&'static str>,

    /// In the order in which notes and the normal form take them.
    pub masks: &'static [Mask],
    /// The mask that the normal form writes, and that a value in a wrong variable is moved to.
    pub main_mask: Option<&'static str>,
    /// Whether a mask sets the order of the devices.
    pub keeps_order: bool,
    /// The masks that QUDA's build for this vendor reads. It takes the first that is set.
    pub quda_masks: &'static [&'static str],
    /// Variables that are no masks, but bear on what a mask means. `explain` shows them.
    pub other_variables: &'static [&'static str],
    /// The starts of further names that bear on a list.
    pub variable_prefixes: &'static [&'static str],
    /// The variables that choose code for the runtime to load, which a set-uid program must not hand to its child.
    pub code_loading_variables: &'static [&'static str],
    pub spellings: &'static [Spelling],
    /// The variable that names the folder its software is installed in. It bears on no prediction.
    pub install_dir_variable: Option<&'static str>,
    /// What to do if its library cannot be loaded.
    pub missing_library_advice: &'static str,
}

impl Descriptor {
    const EMPTY: Self = Self {
        vendor: None,
        runtimes: &[],
        drivers: &[],
        module_loader: None,
        name_file: None,
        masks: &[],
        main_mask: None,
        keeps_order: true,
        quda_masks: &[],
        other_variables: &[],
        variable_prefixes: &[],
        code_loading_variables: &[],
        spellings: &[],
        install_dir_variable: None,
        missing_library_advice: "install it, or add its folder to LD_LIBRARY_PATH",
    };

    pub(crate) fn mask(&self, name: &str) -> Option<&Mask> {
        self.masks.iter().find(|mask| mask.name == name)
    }
}

/// What a back end does. It holds no state: what it reads goes into the [`Node`], and all but `detect`, `read` and
/// `probe` is pure.
pub(crate) trait Backend: Sync {
    fn descriptor(&self) -> &'static Descriptor;

    // Reading the kernel's files.

    /// Whether other files show the vendor, when `driver_state` is all that the drivers' folders gave. Every back end is asked
    /// at every open, so this must cost next to nothing.
    fn detect(&self, _reader: &mut Reader, _clue: DriverState) -> bool {
        false
    }

    /// Fills in `node.gpus`. Whatever the files leave open is a doubt, never a guess.
    fn read(&self, _reader: &mut Reader, _node: &mut Node, _env: &Env) {}

    /// Whether it may have a discrete GPU, which `auto` prefers. Before `read`, only the cards' addresses can tell.
    fn has_discrete_gpu(&self, _node: &Node) -> bool {
        true
    }

    // Predicting.

    /// Applies the masks as `runtime` does, quirks included, and records what becomes of each token.
    fn predict(&self, _node: &Node, _runtime: Runtime, _env: &Env) -> Prediction {
        Prediction::default()
    }

    /// The variable that can kill the runtime at start-up on some node, for when this node's GPUs are not known.
    fn crashing_variable(&self, _env: &Env) -> Option<&'static str> {
        None
    }

    /// The tiles of a visible card that a mask could give to different ranks, each as the runtime would then show it.
    fn tiles(&self, _node: &Node, _card: &DeviceInfo) -> Vec<DeviceInfo> {
        Vec::new()
    }

    // Advising. The notes on a mask's own mistakes follow from the prediction, and need nothing here.

    /// Warnings about its modifiers' values. These are fixed before any mask is.
    fn check_modifiers(&self, _context: Context) -> Vec<Note> {
        Vec::new()
    }

    /// Its other notes, which are fixed last. `are_masks_sound` says that no mask has been blamed.
    fn advise(&self, _context: Context, _are_masks_sound: bool) -> Vec<Note> {
        Vec::new()
    }

    /// The change that gives `stage` this mask, or with `None` makes it hide nothing.
    fn set_mask(&self, _context: Context, stage: &Stage, mask: Option<&str>) -> Change {
        Change::default().with_or_without(stage.variable, mask)
    }

    /// Adds the wanted mask to `cleared`, which unsets the masks that are set, and pins what its numbers mean.
    fn normal_form(&self, context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change>;

    // Asking the runtime.

    /// A word for `probe`, which may run in a child that has not read the node.
    fn probe_hint(&self, _context: Context) -> Option<&'static str> {
        None
    }

    /// Loads and starts the real runtime in this process, and lists its devices.
    fn probe(&self, request: ProbeRequest) -> Probed;

    /// Whether the runtime has started in this process, and so has read its variables. This loads and starts nothing, and
    /// every query calls it.
    fn has_started(&self) -> bool {
        false
    }

    /// Lists the devices of a runtime that has started in this process. `changed` names the GPU variables that differ from
    /// those that the process began with, if that is known. The result is `None` if the prediction holds, and asking would
    /// start more of the runtime.
    fn ask_started(&self, _context: Context, _changed: Option<&[String]>) -> Option<Probed> {
        None
    }

    /// What the error that `probe` gave means, and its cure.
    fn explain_failure(&self, _reader: &mut Reader, _why: &str) -> Option<String> {
        None
    }

    /// Gives a device that a runtime reported the address and the part that the kernel's files know it by.
    /// `guess` is the predicted one, and is given only where the runtime's addresses do not tell parts apart.
    fn identify(&self, _node: &Node, _device: &mut DeviceInfo, _guess: Option<&DeviceInfo>) {}

    /// The prediction made again in the light of a reply whose devices are identified, if that says more.
    fn revise(&self, _context: Context, _reply: &Reply) -> Option<Revision> {
        None
    }

    /// The devices that the runtime leaves unused, each of which it would show if a mask named no other.
    fn spares(&self, _context: Context, _reply: &Reply) -> Vec<DeviceInfo> {
        Vec::new()
    }
}

/// What the folders in /sys/bus/pci/drivers gave in place of a card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DriverState {
    /// The driver has a folder, which lists no card.
    IdleDriver,
    /// The driver has no folder.
    NoDriver,
    /// No vendor has been found, and the answer will be "no GPU" unless this last look finds one.
    NoVendor,
}

pub(crate) struct Revision {
    /// Its devices are the list's, and its doubts are those that no probe settles.
    pub prediction: Prediction,
    /// What the reply has shown to be wrong with the mask.
    pub note: Option<Note>,
}

/// A prediction, with all that it was made from.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// The back end of `runtime`.
    pub backend: &'static dyn Backend,
    pub runtime: Runtime,
    pub node: &'a Node,
    pub env: &'a Env,
    pub prediction: &'a Prediction,
}

impl<'a> Context<'a> {
    pub(crate) fn new(node: &'a Node, runtime: Runtime, env: &'a Env, prediction: &'a Prediction) -> Self {
        Self { backend: for_runtime(runtime), runtime, node, env, prediction }
    }

    pub(crate) fn descriptor(&self) -> &'static Descriptor {
        self.backend.descriptor()
    }

    pub(crate) fn vendor(&self) -> Option<Vendor> {
        self.descriptor().vendor
    }

    /// The first other vendor that has GPUs here and reads `mask`, as both NVIDIA and AMD read CUDA's.
    pub(crate) fn other_reader(&self, mask: &str) -> Option<Vendor> {
        let mut others = self.node.vendors.iter().copied().filter(|&vendor| Some(vendor) != self.vendor());
        others.find(|&vendor| for_vendor(vendor).descriptor().mask(mask).is_some())
    }
}

/// The back end of [`Runtime::Auto`], which stays where there is no sign of a GPU.
struct NoGpu;

impl Backend for NoGpu {
    fn descriptor(&self) -> &'static Descriptor {
        &Descriptor::EMPTY
    }

    fn normal_form(&self, _: Context, _: &MaskRequest, cleared: Change) -> Result<Change> {
        Ok(cleared)
    }

    fn probe(&self, _: ProbeRequest) -> Probed {
        Err(Reply::Absent("no runtime was named".into()))
    }
}

pub(crate) fn for_runtime(runtime: Runtime) -> &'static dyn Backend {
    ALL.iter().copied().find(|backend| backend.descriptor().runtimes.contains(&runtime)).unwrap_or(&NoGpu)
}

pub(crate) fn for_vendor(vendor: Vendor) -> &'static dyn Backend {
    ALL.iter().copied().find(|backend| backend.descriptor().vendor == Some(vendor)).unwrap_or(&NoGpu)
}

pub(crate) fn vendors() -> impl Iterator<Item = Vendor> {
    ALL.iter().filter_map(|backend| backend.descriptor().vendor)
}

/// The runtime that `auto` chooses for a vendor's GPUs.
pub(crate) fn main_runtime(vendor: Vendor) -> Runtime {
    for_vendor(vendor).descriptor().runtimes[0]
}

/// What `runtime` will show on `node` under `env`.
pub(crate) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let mut prediction = for_runtime(runtime).predict(node, runtime, env);
    if node.blocker.is_some() || prediction.fails(node) {
        prediction.visible.clear();
    }
    prediction
}

/// Loads and starts the runtime in this process, where it stays.
pub(crate) fn probe(request: ProbeRequest) -> Reply {
    match for_runtime(request.runtime).probe(request) {
        Ok(listing) => Reply::Listed(listing),
        Err(failure) => failure,
    }
}
