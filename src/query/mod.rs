//! Asking for a list. `make_list` has the steps, and each other file here is one of them.

mod ask;
#[cfg(feature = "serde")]
mod capture;
mod discover;
mod inventory;
mod notes;
mod options;
mod reconcile;
mod relevant;
mod settings;

use inventory::Inventory;
use once_cell::race::OnceBox;
pub use options::Query;
use reconcile::Finding;
use settings::Settings;

use crate::backend;
use crate::backend::Context;
use crate::files::{Process, Reader};
use crate::list::List;
use crate::model::{Certainty, Doubt, Result, Runtime};
use crate::probe::Reply;

/// The GPUs that this process's runtime will show it.
///
/// ```
/// for gpu in &visdev::visible()? {
///     println!("{} {:?}", gpu.ordinal(), gpu.uuid());
/// }
/// # Ok::<(), visdev::Error>(())
/// ```
///
/// # Errors
/// As [`Query::run`]. A node with no GPU gives an empty list, not an error.
#[doc(alias = "visdev_open")]
pub fn visible() -> Result<List> {
    Query::new().run()
}

impl Query {
    /// Reads the environment and the kernel's files, once, and gives the list.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for a bad option, or for options that exclude each other;
    /// [`Input`](crate::ErrorKind::Input) for a missing root or an oversized variable.
    pub fn run(&self) -> Result<List> {
        let settings = Settings::new(self, Process::current())?;
        let mut reader = Reader::new(&settings.files);
        let inventory = Inventory::take(&mut reader, settings.runtime);
        Ok(make_list(&settings, &mut reader, &inventory, settings.runtime).0)
    }

    /// The folder that stands for `/`, once the options are checked. A node file has none.
    pub(crate) fn root_folder(&self) -> Result<Option<std::path::PathBuf>> {
        Ok(Settings::new(self, Process::current())?.files.root())
    }

    /// One list for each vendor that has GPUs here, whatever runtime was chosen. With none, the list of [`Runtime::Auto`].
    ///
    /// # Errors
    /// As [`Query::run`].
    pub fn run_all(&self) -> Result<Vec<List>> {
        let query = self.clone().runtime(Runtime::Auto);
        let settings = Settings::new(&query, Process::current())?;
        let mut reader = Reader::new(&settings.files);
        let inventory = Inventory::take(&mut reader, settings.runtime);
        let mut runtimes: Vec<Runtime> = inventory.vendors.iter().copied().map(backend::main_runtime).collect();
        if runtimes.is_empty() {
            runtimes.push(Runtime::Auto);
        }
        Ok(runtimes.into_iter().map(|runtime| make_list(&settings, &mut reader, &inventory, runtime).0).collect())
    }
}

/// The list, and the runtime's reply if there was one.
fn make_list(
    settings: &Settings,
    reader: &mut Reader,
    inventory: &Inventory,
    runtime: Runtime,
) -> (List, Option<Reply>) {
    let env = &settings.env;

    // 1. Read the node, and choose the runtime if that is left to the hardware.
    let (mut runtime, mut node) = discover::read(reader, inventory, runtime, env);
    if let Some(process) = settings.other_process {
        process.restrict(&mut node);
    }

    // 2. Predict what the masks leave of its GPUs.
    let mut prediction = backend::predict(&node, runtime, env);

    // 3. Ask the real runtime, if it has started or the prediction will not do. Where no file names a vendor, this finds one.
    let answer = ask::ask(settings, Context::new(&node, runtime, env, &prediction));
    if answer.runtime != runtime {
        runtime = answer.runtime;
        prediction = backend::predict(&node, runtime, env);
    }

    // 4. Let its reply overrule the prediction.
    let outcome = reconcile::reconcile(reader, &mut node, env, &prediction, &answer);

    // 5. Read where the visible cards sit.
    let mut lost_details = Vec::new();
    let devices = discover::locate(reader, &mut node, &outcome.devices, &mut lost_details);

    // 6. Say how far the list can be trusted, and what its user should know.
    let context = Context::new(&node, runtime, env, &prediction);
    let mut doubts = notes::doubts(context, &outcome);
    doubts.append(&mut lost_details);
    doubts.extend(settings.other_process.iter().flat_map(|process| process.doubts.clone()));
    reader.doubt_io_errors(&mut doubts);
    let certainty = Doubt::certainty(&doubts);
    let notes =
        notes::notes(context, &outcome, doubts, answer.failure_notes.into_iter().chain(settings.replay.clone()));

    // Where the prediction is only a guess, a new mask can seem to fit a list that an older mask has given.
    let may_be_stale = answer.started.is_some_and(|started| started.have_variables_changed)
        && prediction.certainty(&node) == Certainty::Unknown;
    let list = List {
        runtime,
        source: settings.source(outcome.finding != Finding::NotAsked),
        is_probed: matches!(outcome.finding, Finding::Listed { .. } | Finding::StartedOtherwise),
        are_masks_stale: outcome.finding == Finding::StartedOtherwise || may_be_stale,
        has_runtime_failed: matches!(
            outcome.finding,
            Finding::NoneFound | Finding::Failed(_) | Finding::FailedOnVariable(..)
        ),
        certainty,
        startup: outcome.startup,
        devices,
        notes,
        files: settings.files.clone(),
        node,
        env: env.clone(),
        prediction: outcome.revision.map_or(prediction, |revision| revision.prediction),
        spares: outcome.spares,
        layer: settings.layer,
        nic_filter: settings.nic_filter.map(str::to_owned),
        caller: settings.caller.clone(),
        links: OnceBox::new(),
        bus: OnceBox::new(),
        topology: OnceBox::new(),
        locality: OnceBox::new(),
    };
    (list, answer.reply)
}
