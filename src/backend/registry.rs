//! The list of all back ends, and the functions that choose a back end from that list. A new back end is added to
//! [`ALL`].

use super::table::{Backend, Context};
use super::{amd, intel, nvidia, opencl};
use crate::model::{Env, Node, Prediction, Runtime, Vendor};
use crate::probe::{ProbeRequest, Reply};

/// Every back end, in the order in which [`Runtime::Auto`] prefers them. [`Vendor`] has the same order.
pub(crate) static ALL: &[&Backend] = &[&nvidia::BACKEND, &amd::BACKEND, &intel::BACKEND, &opencl::BACKEND];

/// The back end of [`Runtime::Auto`], which remains the runtime when the node shows no sign of a GPU.
static NO_GPU: Backend = Backend::DEFAULT;

/// Returns the back end that predicts `runtime`. For [`Runtime::Auto`], returns a back end that has no GPU.
pub(crate) fn for_runtime(runtime: Runtime) -> &'static Backend {
    ALL.iter().copied().find(|backend| backend.runtimes.contains(&runtime)).unwrap_or(&NO_GPU)
}

pub(crate) fn for_vendor(vendor: Vendor) -> &'static Backend {
    ALL.iter().copied().find(|backend| backend.vendor == Some(vendor)).unwrap_or(&NO_GPU)
}

/// Returns every vendor that has a back end, in the order of [`ALL`].
pub(crate) fn vendors() -> impl Iterator<Item = Vendor> {
    ALL.iter().filter_map(|backend| backend.vendor)
}

/// Returns the runtime that [`Runtime::Auto`] chooses for a vendor's GPUs.
pub(crate) fn main_runtime(vendor: Vendor) -> Runtime {
    for_vendor(vendor).runtimes[0]
}

/// Predicts what `runtime` will show on `node` under `env`. No device is visible if the runtime cannot reach the GPUs
/// or will fail to start, whatever the masks keep.
pub(crate) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let mut prediction = (for_runtime(runtime).predict)(node, runtime, env);
    if node.blocker.is_some() || prediction.fails_to_start(node) {
        prediction.visible.clear();
    }
    prediction
}

/// Loads and starts the requested runtime in the current process, and asks for its devices. The runtime stays loaded,
/// so this function normally runs in a probe's child process.
pub(crate) fn probe(request: ProbeRequest) -> Reply {
    match (for_runtime(request.runtime).probe)(request) {
        Ok(listing) => Reply::Listed(listing),
        Err(failure) => failure,
    }
}

// The methods below need the list of back ends, which `table.rs` does not know.
impl<'a> Context<'a> {
    /// Creates a context with the back end of `runtime`.
    pub(crate) fn new(node: &'a Node, runtime: Runtime, env: &'a Env, prediction: &'a Prediction) -> Self {
        Self { backend: for_runtime(runtime), runtime, node, env, prediction }
    }

    /// Returns the first other vendor that has GPUs on this node and uses the variable `mask`. For example, both NVIDIA
    /// and AMD use `CUDA_VISIBLE_DEVICES`, so changing that variable for one vendor's GPUs would affect the other's.
    pub(crate) fn other_vendor_using(&self, mask: &str) -> Option<Vendor> {
        let mut other_vendors = self.node.vendors.iter().copied().filter(|&vendor| Some(vendor) != self.vendor());
        other_vendors.find(|&vendor| for_vendor(vendor).mask(mask).is_some())
    }
}

/// visdev's entry in the ELF section `.init_array`, through which a program that links visdev can be its own probe
/// child. `probe/linux/child.rs` explains how. The entry is here because it must refer to [`probe`].
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod init_array {
    use std::ffi::{c_char, c_int};

    use crate::probe::linux::child::{InitFunction, on_program_start};

    /// The linker sorts these sections by their number. A program's own constructors have a number of 101 or more, or
    /// no number, so this entry runs before all of them.
    #[used]
    #[unsafe(link_section = ".init_array.00000")]
    static ENTRY: InitFunction = init;

    unsafe extern "C" fn init(_argc: c_int, argv: *const *const c_char, envp: *const *const c_char) {
        // SAFETY: glibc passes each entry the arguments and the environment of `main`.
        unsafe { on_program_start(&ENTRY, argv, envp, super::probe) }
    }
}
