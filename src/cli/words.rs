//! Options that take one of a few words.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};

use crate::model::Shell;

/// Offers some words to the help and the completions, and takes whatever else the library reads. So a flag takes what a
/// variable and C take.
#[derive(Clone)]
pub struct Words<T> {
    offered: Vec<&'static str>,
    parse: fn(&str) -> Option<T>,
}

impl<T> Words<T> {
    pub fn new(offered: &[&'static str], parse: fn(&str) -> Option<T>) -> Self {
        Self { offered: offered.to_vec(), parse }
    }
}

impl<T: FromStr> Words<T> {
    pub fn of(offered: &[&'static str]) -> Self {
        Self::new(offered, |text| text.parse().ok())
    }
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Words<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        value.to_str().and_then(self.parse).ok_or_else(|| {
            let refusal = PossibleValuesParser::new(&self.offered).parse_ref(command, argument, value);
            refusal.expect_err("each word that is offered is read")
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.offered.iter().map(PossibleValue::new)))
    }
}

/// A shell by its name, by its path as in `$SHELL`, or as `$0` of a login shell has it.
pub fn named_shell(path: &str) -> Option<Shell> {
    path.rsplit('/').next()?.trim_start_matches('-').parse().ok()
}
