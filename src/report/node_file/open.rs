//! A node by its name: that of a file, or of an example.

use std::path::Path;
use std::sync::Arc;

use super::replay::NodeFile;
use crate::model::{Env, Error, Result, Runtime, Vendor};
use crate::text::{one_of, quoted};
use crate::vendor;

const EXAMPLE: &str = "example:";

/// `example:VENDOR`, for each vendor.
pub fn example_names() -> Vec<String> {
    vendor::vendors().map(|vendor| format!("{EXAMPLE}{vendor}")).collect()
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
        let Some(files) = name.parse::<Vendor>().ok().and_then(|vendor| vendor::of(vendor).example()) else {
            return Err(Error::argument(format!(
                "there is no example {}: use {}",
                quoted(name),
                one_of(&example_names())
            )));
        };
        let files = Arc::new(files);
        Ok(Self { files, env: Env::default(), runtime: Runtime::Auto, replies: Vec::new(), is_example: true })
    }

    #[cfg(not(feature = "serde"))]
    fn read(_: &Path) -> Result<Self> {
        Err(Error::unsupported("node files need visdev's `serde` feature"))
    }
}
