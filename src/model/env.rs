//! Copies of a process's environment variables.
//!
//! A query copies the whole environment once, as a `RawEnvironment`, and then keeps only the variables that visdev
//! uses, as an [`Env`]. All other code reads the `Env` and never calls `getenv`, so a query can be about any
//! environment.

use std::ffi::OsString;

use super::error::{Error, Result};
use super::limits;
use super::note::Change;
use crate::text::escaped;

/// Every variable of a process, as names and values in their original order. A name may occur twice. As with `getenv`,
/// the first occurrence counts.
pub(crate) type RawEnvironment = Vec<(OsString, OsString)>;

/// The variables that visdev uses, such as the masks and the launcher's variables. Each name occurs once. The values
/// are bytes, because a mask need not be valid UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Env(Vec<(String, Vec<u8>)>);

impl Env {
    /// Copies the variables whose names `is_relevant` accepts. A name that is not UTF-8 is left out.
    pub(crate) fn from_raw(raw: &RawEnvironment, is_relevant: impl Fn(&str) -> bool) -> Self {
        let mut env = Self::default();
        for (name, value) in raw {
            let Some(name) = name.to_str() else { continue };
            if is_relevant(name) && !env.has(name) {
                env.0.push((name.to_owned(), value.as_encoded_bytes().to_vec()));
            }
        }
        env
    }

    /// Checks that a real process could have these variables. An API call or a node file can give invalid ones.
    ///
    /// # Errors
    /// `Input` for a value that is too long or contains a NUL, or for a name that contains a NUL or `=`.
    pub(crate) fn validate(&self) -> Result<()> {
        for (name, value) in self.iter() {
            if value.len() > limits::VARIABLE_BYTES {
                let name = escaped(name);
                let (size, limit) = (value.len(), limits::VARIABLE_BYTES);
                return Err(Error::input(format!("{name} is {size} bytes long, and the limit is {limit}")));
            }
            if value.contains(&0) || name.contains(['\0', '=']) {
                return Err(Error::input(format!(
                    "{} is not a valid environment variable: it contains a NUL byte, or its name contains `=`",
                    escaped(name)
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().find(|&(other, _)| other == name).map(|(_, value)| value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Returns the name and the value of the first of `names` that is set.
    pub(crate) fn first_set(&self, names: &[&'static str]) -> Option<(&'static str, &[u8])> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    /// Sets a variable, replacing any earlier value.
    pub(crate) fn set(&mut self, name: &str, value: &[u8]) {
        self.retain(|other| other != name);
        self.0.push((name.to_owned(), value.to_vec()));
    }

    /// Removes every variable whose name `keep` rejects.
    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    /// Returns a copy of the environment with `change` applied.
    pub(crate) fn with_change(&self, change: &Change) -> Self {
        let mut env = self.clone();
        env.retain(|name| !change.unset().any(|removed| removed == name));
        for (name, value) in change.set() {
            env.set(name, value.as_bytes());
        }
        env
    }
}
