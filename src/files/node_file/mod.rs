//! Node files: recordings of a node that a query can replay on another machine.
//!
//! A [`NodeFile`] comes from `visdev capture` or from a built-in example. `reader.rs` explains recording and replay,
//! and `json.rs` reads and writes the file format.

#[cfg(feature = "serde")]
mod json;

use std::path::Path;
use std::sync::Arc;

use super::example;
use super::reader::Recording;
use crate::model::{Env, Error, Result, Runtime, Vendor};
use crate::probe::Reply;
use crate::text::{escaped_path, join_with_or, quoted};

/// A recording of a node as one process saw it. Pass it to [`Query::node`](crate::Query::node) to query that node
/// instead of the local one.
///
/// `Query::capture` makes a recording. Reading and writing files needs the `serde` feature, but the built-in examples
/// do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFile {
    /// The kernel files that the capture read.
    pub(crate) files: Arc<Recording>,
    /// The captured process's relevant environment variables.
    pub(crate) env: Env,
    /// The runtime that the capture chose, which is the default for a replay.
    pub(crate) runtime: Runtime,
    /// The reply of each runtime that the capture probed.
    pub(crate) replies: Vec<(Runtime, Reply)>,
    /// Whether this is a built-in example, and not a capture of a real node.
    pub(crate) is_example: bool,
}

/// The environment variable that names the node file, or the example, to use in place of this machine.
pub(crate) const NODE_VARIABLE: &str = "VISDEV_NODE";

const EXAMPLE_PREFIX: &str = "example:";

/// Returns the names of the built-in examples, such as `example:amd`.
pub(crate) fn example_names() -> Vec<String> {
    Vendor::NAMES.iter().map(|vendor| format!("{EXAMPLE_PREFIX}{vendor}")).collect()
}

impl NodeFile {
    /// Opens a file that `visdev capture` wrote, or a built-in example: `example:nvidia`, `example:amd` or
    /// `example:intel`.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if the file is unreadable, truncated, not a node file, in a newer format or
    /// larger than 16 MiB. [`Argument`](crate::ErrorKind::Argument) for an unknown example.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Some(name) = path.to_str().and_then(|path| path.strip_prefix(EXAMPLE_PREFIX)) else {
            if let Some(vendor) = vendor_meant_by(path) {
                let path = escaped_path(path);
                let message =
                    format!("there is no node file {path}; for the built-in example, write {EXAMPLE_PREFIX}{vendor}");
                return Err(Error::input(message));
            }
            return Self::read(path);
        };
        let Ok(vendor) = name.parse() else {
            return Err(Error::argument(format!(
                "there is no example {}: use {}",
                quoted(name),
                join_with_or(&example_names())
            )));
        };
        let files = Arc::new(example::build(vendor));
        Ok(Self { files, env: Env::default(), runtime: Runtime::Auto, replies: Vec::new(), is_example: true })
    }

    #[cfg(not(feature = "serde"))]
    fn read(_: &Path) -> Result<Self> {
        Err(Error::unsupported(
            "visdev was built without the `serde` feature, so it can open the built-in examples but not a node file",
        ))
    }
}

/// Recognises a failed attempt to name an example, such as `nvidia`, `example-amd` or `Examples:Intel`.
fn vendor_meant_by(path: &Path) -> Option<Vendor> {
    let text = path.to_str()?.to_ascii_lowercase();
    let name = text.trim_start_matches("examples").trim_start_matches("example");
    let vendor = name.trim_start_matches([':', '-', '_', '=', '/', ' ']).parse().ok()?;
    // A real file with such a name is still opened.
    (!path.exists()).then_some(vendor)
}
