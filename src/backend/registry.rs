//! The list of all back ends, and look-ups in that list.

use super::table::{Backend, Context};
use super::{amd, intel, nvidia, opencl};
use crate::model::{Env, Node, Prediction, Runtime, Vendor};
use crate::probe::{ProbeRequest, Reply};

/// Every back end, in the order in which [`Runtime::Auto`] prefers them. [`Vendor`] has the same order.
pub(crate) static ALL: &[&Backend] = &[&nvidia::BACKEND, &amd::BACKEND, &intel::BACKEND, &opencl::BACKEND];

/// The back end of [`Runtime::Auto`], which remains the runtime when the node shows no sign of a GPU.
static NO_GPU: Backend = Backend::DEFAULT;

impl<'a> Context<'a> {
    pub(crate) fn new(node: &'a Node, runtime: Runtime, env: &'a Env, prediction: &'a Prediction) -> Self {
        Self { backend: for_runtime(runtime), runtime, node, env, prediction }
    }

    /// The first other vendor that has GPUs here and reads `mask`, as both NVIDIA and AMD read CUDA's.
    pub(crate) fn other_reader(&self, mask: &str) -> Option<Vendor> {
        let mut others = self.node.vendors.iter().copied().filter(|&vendor| Some(vendor) != self.vendor());
        others.find(|&vendor| for_vendor(vendor).mask(mask).is_some())
    }
}

pub(crate) fn for_runtime(runtime: Runtime) -> &'static Backend {
    ALL.iter().copied().find(|backend| backend.runtimes.contains(&runtime)).unwrap_or(&NO_GPU)
}

pub(crate) fn for_vendor(vendor: Vendor) -> &'static Backend {
    ALL.iter().copied().find(|backend| backend.vendor == Some(vendor)).unwrap_or(&NO_GPU)
}

pub(crate) fn vendors() -> impl Iterator<Item = Vendor> {
    ALL.iter().filter_map(|backend| backend.vendor)
}

/// The runtime that `auto` chooses for a vendor's GPUs.
pub(crate) fn main_runtime(vendor: Vendor) -> Runtime {
    for_vendor(vendor).runtimes[0]
}

/// What `runtime` will show on `node` under `env`.
pub(crate) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let mut prediction = (for_runtime(runtime).predict)(node, runtime, env);
    if node.blocker.is_some() || prediction.fails(node) {
        prediction.visible.clear();
    }
    prediction
}

/// Loads and starts the runtime in this process, where it stays.
pub(crate) fn probe(request: ProbeRequest) -> Reply {
    match (for_runtime(request.runtime).probe)(request) {
        Ok(listing) => Reply::Listed(listing),
        Err(failure) => failure,
    }
}
