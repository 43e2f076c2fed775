//! Running a query.

use super::answer;
use super::options::Query;
use super::setup::Setup;
use super::survey::Survey;
use crate::files::Reader;
use crate::list::List;
use crate::model::{Result, Runtime};
use crate::vendor;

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
        let setup = Setup::new(self)?;
        let mut reader = Reader::new(&setup.files);
        let survey = Survey::take(&mut reader, setup.runtime);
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
        let survey = Survey::take(&mut reader, setup.runtime);
        let mut runtimes: Vec<Runtime> = survey.vendors.iter().copied().map(vendor::main_runtime).collect();
        if runtimes.is_empty() {
            runtimes.push(Runtime::Auto);
        }
        Ok(runtimes.into_iter().map(|runtime| answer::list(&setup, &mut reader, &survey, runtime).0).collect())
    }
}
