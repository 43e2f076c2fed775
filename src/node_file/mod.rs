//! Recorded nodes: captures, and the built-in examples.

#[cfg(feature = "serde")]
mod format;

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::example;
use crate::kernel::files::Tree;
use crate::model::code::Code;
use crate::model::env::Env;
use crate::model::note::Note;
use crate::model::text::quoted;
use crate::model::variables::{MASKS, is_gpu_variable, meant_name};
use crate::model::words::Runtime;
use crate::place::launcher::is_launcher_variable;
use crate::probe::reply::Reply;

/// A node as one process saw it, for [`Query::node`](crate::Query::node).
///
/// `Query::capture` makes one. Files need the `serde` feature; the examples do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFile {
    pub(crate) files: Arc<Tree>,
    pub(crate) env: Env,
    pub(crate) runtime: Runtime,
    pub(crate) replies: Vec<(Runtime, Reply)>,
    pub(crate) is_example: bool,
}

impl NodeFile {
    /// Opens a file from `visdev capture`, or an invented node: `example:nvidia`, `example:amd` or `example:intel`.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) for a file that is unreadable, cut short, foreign, newer or over 16 MiB;
    /// [`Argument`](crate::ErrorKind::Argument) for an unknown example.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Some(name) = path.to_str().and_then(|path| path.strip_prefix("example:")) else { return Self::read(path) };
        let unknown = |_| {
            Error::argument(format!(
                "there is no example {}: use example:nvidia, example:amd or example:intel",
                quoted(name)
            ))
        };
        let files = Arc::new(example::tree(name.parse().map_err(unknown)?));
        Ok(Self { files, env: Env::default(), runtime: Runtime::Auto, replies: Vec::new(), is_example: true })
    }

    #[cfg(not(feature = "serde"))]
    fn read(_: &Path) -> Result<Self> {
        Err(Error::new(crate::ErrorKind::Unsupported, "node files need visdev's `serde` feature"))
    }

    /// Adds the captured variables to the caller's, and says whose masks apply.
    /// Masks go together, as do a launcher's variables: one of the caller's sets all the captured ones aside.
    pub(crate) fn replay(&self, env: &mut Env) -> Note {
        let has_masks = env.iter().any(|(name, _)| MASKS.contains(&meant_name(name).unwrap_or(name)));
        let has_launcher = env.iter().any(|(name, _)| is_launcher_variable(name));
        for (name, value) in self.env.iter() {
            if !(env.has(name) || has_masks && is_gpu_variable(name) || has_launcher && is_launcher_variable(name)) {
                env.set(name, value);
            }
        }
        Note::info(
            Code::Replay,
            match (self.is_example, has_masks) {
                (true, _) => "this is an invented example node, not a real machine",
                (false, true) => "this is a captured node, under the caller's own masks and not the captured ones",
                (false, false) if env.gpu_variables() == self.env.gpu_variables() => {
                    "this is a captured node, under the captured variables"
                }
                (false, false) => {
                    "this is a captured node, under the captured masks and the caller's other GPU variables"
                }
            },
        )
    }
}
