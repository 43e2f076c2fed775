//! Recorded nodes: captures, and the built-in examples.

#[cfg(feature = "serde")]
mod bytes;
#[cfg(feature = "serde")]
mod format;
#[cfg(feature = "serde")]
mod labels;

use std::path::Path;
use std::sync::Arc;

use super::example;
use super::reader::Recording;
use crate::model::{Env, Error, Result, Runtime, Vendor};
use crate::probe::Reply;
use crate::text::{join_with_or, quoted};

/// A node as one process saw it, for [`Query::node`](crate::Query::node).
///
/// `Query::capture` makes one. Files need the `serde` feature; the examples do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFile {
    pub(crate) files: Arc<Recording>,
    pub(crate) env: Env,
    pub(crate) runtime: Runtime,
    pub(crate) replies: Vec<(Runtime, Reply)>,
    pub(crate) is_example: bool,
}

const EXAMPLE: &str = "example:";

/// `example:VENDOR`, for each vendor.
pub(crate) fn example_names() -> Vec<String> {
    Vendor::NAMES.iter().map(|vendor| format!("{EXAMPLE}{vendor}")).collect()
}

impl NodeFile {
    /// Opens a file from `visdev capture`, or the invented node `example:VENDOR` of any [`Vendor`].
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) for a file that is unreadable, cut short, foreign, newer or over 16 MiB;
    /// [`Argument`](crate::ErrorKind::Argument) for an unknown example.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Some(name) = path.to_str().and_then(|path| path.strip_prefix(EXAMPLE)) else { return Self::read(path) };
        let Ok(vendor) = name.parse() else {
            return Err(Error::argument(format!(
                "there is no example {}: use {}",
                quoted(name),
                join_with_or(&example_names())
            )));
        };
        let files = Arc::new(example::files(vendor));
        Ok(Self { files, env: Env::default(), runtime: Runtime::Auto, replies: Vec::new(), is_example: true })
    }

    #[cfg(not(feature = "serde"))]
    fn read(_: &Path) -> Result<Self> {
        Err(Error::unsupported(
            "this build of visdev, without the `serde` feature, opens only the examples and no node file",
        ))
    }
}
