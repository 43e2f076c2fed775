//! Asking for a list.

mod answer;
#[cfg(feature = "serde")]
mod capture;
mod setup;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::Result;
use crate::kernel::Survey;
use crate::kernel::files::Reader;
use crate::list::List;
use crate::model::env::Variables;
use crate::model::words::{Probe, Runtime};
use crate::node_file::NodeFile;
use setup::Setup;
#[cfg(feature = "capi")]
pub(crate) use setup::parse_timeout;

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

/// The options for a [`List`]. One that is not given comes from its `VISDEV_` variable, or has its default.
///
/// ```
/// use visdev::{NodeFile, Query, Runtime};
///
/// let what_if = Query::new()
///     .node(NodeFile::open("example:amd")?)
///     .runtime(Runtime::Hip)
///     .env([("ROCR_VISIBLE_DEVICES", "2,3"), ("HIP_VISIBLE_DEVICES", "1")])
///     .run()?;
/// assert_eq!(what_if[0].index(), Some(3));
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_options")]
#[derive(Clone, Debug, Default)]
pub struct Query {
    runtime: Option<Runtime>,
    root: Option<PathBuf>,
    node: Option<NodeFile>,
    probe: Option<Probe>,
    probe_timeout: Option<Duration>,
    env: Option<Variables>,
    nic_filter: Option<String>,
}

impl Query {
    /// A query about this process on this node.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whose view to give. Default: `VISDEV_RUNTIME`, else [`Runtime::Auto`].
    #[must_use]
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// A folder that stands for `/`. Default: `VISDEV_ROOT`.
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// A recorded node in place of this one. Its own variables apply, unless the environment sets a mask.
    #[must_use]
    pub fn node(self, node: NodeFile) -> Self {
        Self { node: Some(node), ..self }
    }

    /// When to ask the real runtime. Default: `VISDEV_PROBE`, else [`Probe::Auto`], but [`Probe::Never`] with a root or a node file.
    #[must_use]
    pub fn probe(self, probe: Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// How long a child may take to ask the runtime. Default: `VISDEV_PROBE_TIMEOUT`, else 15 seconds.
    #[must_use]
    pub fn probe_timeout(self, timeout: Duration) -> Self {
        Self { probe_timeout: Some(timeout), ..self }
    }

    /// Variables in place of the process's own, to ask "what if". A later one overrides an earlier one of its name.
    ///
    /// The process's `VISDEV_` settings and library path still apply, unless they are given here.
    #[must_use]
    pub fn env<K: AsRef<OsStr>, V: AsRef<OsStr>>(self, variables: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut env = Variables::default();
        for (name, value) in variables.into_iter().collect::<Vec<_>>().iter().rev() {
            env.push(name.as_ref().as_encoded_bytes(), value.as_ref().as_encoded_bytes());
        }
        Self { env: Some(env), ..self }
    }

    /// A regular expression for the names of the NICs that are fit for traffic, in place of the commonest kind.
    #[must_use]
    pub fn nic_filter(self, pattern: impl Into<String>) -> Self {
        Self { nic_filter: Some(pattern.into()), ..self }
    }

    /// Reads the environment and the kernel's files, once, and gives the list.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for a bad option, or for options that exclude each other;
    /// [`Input`](crate::ErrorKind::Input) for a missing root or an oversized variable.
    pub fn run(&self) -> Result<List> {
        let setup = Setup::new(self)?;
        let mut reader = Reader::new(&setup.files);
        let survey = Survey::take(&mut reader);
        Ok(answer::list(&setup, &mut reader, &survey, setup.runtime).0)
    }

    /// One list for each vendor that has GPUs here, whatever runtime was chosen. With none, the list of [`Runtime::Auto`].
    ///
    /// # Errors
    /// As [`Query::run`].
    pub fn run_all(&self) -> Result<Vec<List>> {
        let query = self.clone().runtime(Runtime::Auto);
        let setup = Setup::new(&query)?;
        let mut reader = Reader::new(&setup.files);
        let survey = Survey::take(&mut reader);
        let runtimes = survey
            .vendors
            .iter()
            .map(|vendor| vendor.runtime())
            .chain(survey.vendors.is_empty().then_some(Runtime::Auto));
        Ok(runtimes.map(|runtime| answer::list(&setup, &mut reader, &survey, runtime).0).collect())
    }
}
