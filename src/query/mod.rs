//! Runs a [`Query`], and produces the [`List`] of the GPUs that a runtime will show.
//!
//! The Rust API, the C ABI and the tool all get their lists from here. A query first resolves its options into
//! [`Settings`] (options.rs), and finds out which vendors have cards on the node (discover.rs). [`make_list`] then does
//! the rest in six steps. Start reading there. capture.rs runs the same steps to record a node file.
//!
//! To *probe* is to load the real runtime, such as libcuda, and ask it for its devices. A *doubt* is a reason why a
//! prediction may be wrong. The worst doubt sets the list's [`Certainty`].
//!
//! # Example
//!
//! A node has a T4 at index 0 and an A100 at index 1. The process has `CUDA_VISIBLE_DEVICES=0`, and no
//! `CUDA_DEVICE_ORDER`.
//!
//! 1. Read the node (discover.rs). The kernel's files show two NVIDIA GPUs, so `Runtime::Auto` becomes CUDA.
//! 2. Predict (backend/). The mask keeps CUDA's first GPU. CUDA puts the fastest GPU first, and no kernel file says
//!    which GPU that is. The back end guesses the T4, and adds a doubt that makes the certainty `Unknown`.
//! 3. Ask the runtime (ask.rs). Because the prediction is a guess, a child process starts CUDA. The [`Answer`] holds
//!    CUDA's reply, which lists the A100.
//! 4. Reconcile (reconcile.rs). The A100's PCI address shows that it is index 1. That is not the predicted GPU, so the
//!    back end writes a [`Revision`](backend::Revision): a second prediction, in which the entry `0` keeps the A100.
//!    The [`Verdict`] is `Listed`, and the list gets the revised prediction, which `visdev explain` prints.
//! 5. Locate the devices (discover.rs). The A100's NUMA node and CPUs are read. The T4's are not needed.
//! 6. Write the notes (notes.rs). The reply has resolved the doubt, so the list is `Exact`. The user still gets the
//!    warning `order-unknown`, because `0` did not select the GPU that nvidia-smi calls 0.
//!
//! In the usual case all the GPUs are of one model. The prediction is then not a guess, so step 3 starts no process and
//! step 4 keeps the prediction. The list is `Exact` if the kernel's files show that the GPUs have the same PCI ids, and
//! that the driver is recent enough to put equal GPUs in PCI order. If an id is missing or the driver is older, the
//! list is `Assumed`. Other conditions, such as MIG or an MPS daemon, add doubts of their own.

mod ask;
#[cfg(feature = "serde")]
mod capture;
mod discover;
mod notes;
mod options;
mod reconcile;

use std::path::PathBuf;

use ask::Answer;
use discover::Inventory;
use once_cell::race::OnceBox;
pub use options::Query;
use options::Settings;
use reconcile::Verdict;

use crate::backend;
use crate::backend::Context;
use crate::files::{Process, Reader};
use crate::list::List;
use crate::model::{Certainty, Doubt, Result, Runtime};
use crate::probe::Reply;

/// Returns the GPUs that this process's runtime will show it. This is short for `Query::new().run()`.
///
/// ```
/// for gpu in &visdev::visible()? {
///     println!("{} {:?}", gpu.ordinal(), gpu.uuid());
/// }
/// # Ok::<(), visdev::Error>(())
/// ```
///
/// # Errors
/// Fails as [`Query::run`] does. A node with no GPU gives an empty list, not an error.
#[doc(alias = "visdev_open")]
pub fn visible() -> Result<List> {
    Query::new().run()
}

impl Query {
    /// Reads the environment and the kernel's files, and returns the list of visible GPUs.
    ///
    /// The list is a snapshot: a later change to the environment does not affect it. A mistake in a mask is not an
    /// error. The list then shows what the runtime will make of the mask, and [`List::notes`] describes the mistake.
    ///
    /// # Errors
    /// - [`Argument`](crate::ErrorKind::Argument) if an option is invalid, or if two options exclude each other.
    /// - [`Input`](crate::ErrorKind::Input) if the root directory cannot be used, or if a variable is too long.
    pub fn run(&self) -> Result<List> {
        let settings = Settings::new(self, Process::current())?;
        let mut reader = Reader::new(&settings.files);
        let inventory = Inventory::read(&mut reader, settings.runtime);
        let (list, _reply) = make_list(&settings, &mut reader, &inventory, settings.runtime);
        Ok(list)
    }

    /// Returns one list for each vendor that has GPUs on the node. The query's [runtime](Query::runtime) is ignored.
    ///
    /// If no vendor is found, the result is the single list that [`Runtime::Auto`] gives.
    ///
    /// # Errors
    /// Fails as [`Query::run`] does.
    pub fn run_all(&self) -> Result<Vec<List>> {
        let query = self.clone().runtime(Runtime::Auto);
        let settings = Settings::new(&query, Process::current())?;
        let mut reader = Reader::new(&settings.files);
        let inventory = Inventory::read(&mut reader, settings.runtime);
        let mut runtimes: Vec<Runtime> = inventory.vendors.iter().copied().map(backend::main_runtime).collect();
        if runtimes.is_empty() {
            runtimes.push(Runtime::Auto);
        }
        Ok(runtimes.into_iter().map(|runtime| make_list(&settings, &mut reader, &inventory, runtime).0).collect())
    }

    /// Checks the options, and returns the directory that is read in place of `/`. Returns `None` for a node file.
    pub(crate) fn root_dir(&self) -> Result<Option<PathBuf>> {
        Ok(Settings::new(self, Process::current())?.files.canonical_root())
    }
}

/// Makes the list of one runtime. The module's comment follows an example through the six steps.
///
/// Also returns the runtime's unmodified reply, if there was one, so that a capture can record it.
fn make_list(
    settings: &Settings,
    reader: &mut Reader,
    inventory: &Inventory,
    runtime: Runtime,
) -> (List, Option<Reply>) {
    let env = &settings.env;

    // 1. Read the node's GPUs from the kernel's files. This also resolves `Runtime::Auto`, if the files show a vendor.
    let (mut runtime, mut node) = discover::read_node(reader, inventory, runtime, env);
    if let Some(process) = settings.other_process {
        process.restrict_access(&mut node);
    }

    // 2. Predict which of those GPUs the masks leave visible.
    let mut prediction = backend::predict(&node, runtime, env);

    // 3. Ask the real runtime, if it has already started or if the prediction is not good enough.
    let answer: Answer = ask::ask_runtime(settings, Context::new(&node, runtime, env, &prediction));
    if answer.runtime != runtime {
        // The files showed no vendor, but the probe has found one.
        runtime = answer.runtime;
        prediction = backend::predict(&node, runtime, env);
    }

    // 4. Compare the answer with the prediction, and decide which devices the list has.
    let mut verdict: Verdict = reconcile::reconcile(reader, &mut node, env, &prediction, &answer);

    // 5. Read the NUMA node, the CPUs and the name of each of those devices.
    let mut location_doubts = Vec::new();
    let devices = discover::locate_devices(reader, &mut node, verdict.devices(&prediction), &mut location_doubts);

    // 6. Work out how far the list can be trusted, and write the notes for the user.
    let context = Context::new(&node, runtime, env, &prediction);
    let mut doubts = notes::remaining_doubts(context, &verdict);
    doubts.append(&mut location_doubts);
    if let Some(process) = settings.other_process {
        doubts.extend_from_slice(&process.doubts);
    }
    reader.report_io_errors(&mut doubts);
    let certainty = Doubt::lowest_certainty(&doubts);
    let query_notes = answer.failure_notes.into_iter().chain(settings.node_file_note.clone());
    let notes = notes::all_notes(context, &verdict, doubts, query_notes);

    // If the prediction is only a guess, step 4 cannot always tell that the runtime started under an older mask: the
    // new mask may seem to match the list as well.
    let may_be_stale = answer.changed_since_start && prediction.certainty(&node) == Certainty::Unknown;
    let list = List {
        runtime,
        source: settings.source(verdict.uses_reply()),
        is_probed: verdict.has_runtime_devices(),
        are_masks_stale: verdict.has_stale_masks() || may_be_stale,
        has_runtime_failed: verdict.is_unpredicted_failure(),
        certainty,
        startup: verdict.startup(context),
        devices,
        notes,
        files: settings.files.clone(),
        node_variable: settings.node_variable.clone(),
        node,
        env: env.clone(),
        spares: verdict.take_spares(),
        prediction: verdict.into_revision().map_or(prediction, |revision| revision.prediction),
        layer: settings.layer,
        nic_filter: settings.nic_filter.map(str::to_owned),
        caller: settings.caller.clone(),
        links: OnceBox::new(),
        bus_gpus: OnceBox::new(),
        topology: OnceBox::new(),
        locality: OnceBox::new(),
    };
    (list, answer.reply)
}
