//! The options of a query.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use crate::caller::ProbeOptions;
use crate::files::{NodeFile, Process};
use crate::model::{Environ, Result, Runtime, pattern};
use crate::probe::Probe;

/// The options for a [`List`](crate::List). One that is not given comes from its `VISDEV_` variable, or has its
/// default.
///
/// ```
/// use visdev::{Probe, Query};
///
/// let from_the_files_alone = Query::new().probe(Probe::Never).run()?;
/// println!("{} GPUs ({})", from_the_files_alone.len(), from_the_files_alone.certainty());
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_options")]
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(crate) runtime: Option<Runtime>,
    pub(crate) root: Option<PathBuf>,
    pub(crate) node: Option<NodeFile>,
    pub(crate) probe: Option<Probe>,
    pub(crate) probe_options: ProbeOptions,
    pub(crate) env: Option<Environ>,
    /// The pattern is checked when it is set, so a program that sets none is not linked to the regex crate.
    pub(crate) nic_filter: Option<Result<String>>,
    pub(crate) layer: Option<Runtime>,
    // The rest is for the tool and for C.
    /// The process that is asked about, in place of this one.
    pub(crate) process: Option<Process>,
    /// Ask the runtime by default, even where the files settle the list.
    pub(crate) prefers_runtime: bool,
    pub(crate) ignores_masks: bool,
}

impl Query {
    /// A query about this process on this node.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the query is about this process as it is, and not about another environment, process or node file.
    pub(super) fn is_about_this_process(&self) -> bool {
        self.env.is_none() && self.node.is_none() && self.process.is_none() && !self.ignores_masks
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
        Self { probe_options: ProbeOptions { timeout: Some(timeout), ..self.probe_options }, ..self }
    }

    /// Variables in place of the process's own, to ask "what if". A later one overrides an earlier one of its name.
    ///
    /// The process's `VISDEV_` settings and library path still apply, unless they are given here.
    #[must_use]
    pub fn env<K: AsRef<OsStr>, V: AsRef<OsStr>>(self, variables: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut env: Environ =
            variables.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into())).collect();
        env.reverse();
        Self { env: Some(env), ..self }
    }

    /// A regular expression for the names of the NICs that are fit for traffic, in place of the kind with the most
    /// bandwidth in all.
    #[must_use]
    pub fn nic_filter(self, pattern: impl Into<String>) -> Self {
        Self { nic_filter: Some(pattern::checked(pattern.into())), ..self }
    }

    /// On AMD, whose mask the list's normal form and bindings write: [`Runtime::Rocr`], the default, or
    /// [`Runtime::Hip`], which leaves `ROCR_VISIBLE_DEVICES` alone. Other vendors' lists are not affected.
    #[must_use]
    pub fn layer(self, layer: Runtime) -> Self {
        Self { layer: Some(layer), ..self }
    }
}
