//! An environment, as bytes.

use super::change::Change;
use super::sort::Arrange;
use super::text::visible;
use super::{limits, variables};
use crate::error::{Error, Result};

/// A whole environment, in one piece of memory: a cluster's has hundreds of variables, and few of them matter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    /// `NAME=value`, one after the other.
    bytes: Vec<u8>,
    /// Where each starts, where its name ends, and where it ends.
    bounds: Vec<[usize; 3]>,
}

impl Variables {
    pub(crate) fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), bounds: Vec::with_capacity(count) }
    }

    pub(crate) fn push(&mut self, name: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        self.bytes.push(b'=');
        self.bytes.extend_from_slice(value);
        self.bounds.push([start, start + name.len(), self.bytes.len()]);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.bounds.iter().map(|&[start, equals, end]| (&self.bytes[start..equals], &self.bytes[equals + 1..end]))
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        let is_named =
            |&&[start, equals, _]: &&[usize; 3]| equals - start == name.len() && self.bytes[start..equals] == *name;
        self.bounds.iter().find(is_named).map(|&[_, equals, end]| &self.bytes[equals + 1..end])
    }
}

/// The variables that matter, each name once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Env(Vec<(String, Vec<u8>)>);

impl Env {
    /// Keeps the variables that `matters` accepts. As with `getenv`, the first of a name counts.
    pub(crate) fn filtered(variables: &Variables, matters: impl Fn(&[u8]) -> bool) -> Self {
        let mut env = Self::default();
        for (name, value) in variables.iter().filter(|(name, _)| matters(name)) {
            if let Some(name) = std::str::from_utf8(name).ok().filter(|name| !env.has(name)) {
                env.0.push((name.to_owned(), value.to_vec()));
            }
        }
        env
    }

    /// Refuses what no real environment could hold.
    pub(crate) fn check(&self) -> Result<()> {
        for (name, value) in self.iter() {
            if value.len() > limits::VARIABLE {
                let (name, size, most) = (visible(name), value.len(), limits::VARIABLE);
                return Err(Error::input(format!("{name} is {size} bytes long, and the limit is {most}")));
            }
            if value.contains(&0) || name.contains(['\0', '=']) {
                return Err(Error::input(format!("{} holds a byte that no variable can", visible(name))));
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

    /// The variables that bear on a list, by name.
    pub(crate) fn gpu_variables(&self) -> Vec<(&str, &[u8])> {
        let mut found: Vec<_> = self.iter().filter(|(name, _)| variables::is_gpu_variable(name)).collect();
        found.arrange();
        found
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
