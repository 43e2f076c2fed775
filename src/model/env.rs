//! An environment, as bytes.

use std::ffi::OsString;

use super::error::{Error, Result};
use super::limits;
use super::note::Change;
use crate::text::escaped;

/// A whole environment. As with `getenv`, the first variable of a name counts.
pub(crate) type Environ = Vec<(OsString, OsString)>;

/// The variables that matter, each name once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Env(Vec<(String, Vec<u8>)>);

impl Env {
    /// Keeps the variables that `matters` accepts.
    pub(crate) fn filtered(environ: &Environ, matters: impl Fn(&str) -> bool) -> Self {
        let mut env = Self::default();
        for (name, value) in environ {
            if let Some(name) = name.to_str().filter(|name| matters(name) && !env.has(name)) {
                env.0.push((name.to_owned(), value.as_encoded_bytes().to_vec()));
            }
        }
        env
    }

    /// Refuses what no real environment could hold.
    pub(crate) fn check(&self) -> Result<()> {
        for (name, value) in self.iter() {
            if value.len() > limits::VARIABLE {
                let (name, size, most) = (escaped(name), value.len(), limits::VARIABLE);
                return Err(Error::input(format!("{name} is {size} bytes long, and the limit is {most}")));
            }
            if value.contains(&0) || name.contains(['\0', '=']) {
                return Err(Error::input(format!("{} holds a byte that no variable can", escaped(name))));
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().find(|&(known, _)| known == name).map(|(_, value)| value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The first of `names` that is set.
    pub(crate) fn first_of(&self, names: &[&'static str]) -> Option<(&'static str, &[u8])> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    pub(crate) fn set(&mut self, name: &str, value: &[u8]) {
        self.retain(|known| known != name);
        self.0.push((name.to_owned(), value.to_vec()));
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    pub(crate) fn changed(&self, change: &Change) -> Self {
        let mut env = self.clone();
        env.retain(|name| !change.unset().any(|gone| gone == name));
        for (name, value) in change.set() {
            env.set(name, value.as_bytes());
        }
        env
    }
}
