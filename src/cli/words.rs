//! Values as people type them: words, shells and grids.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};

use crate::model::{Error, Result, Shell};
use crate::text::{parse_decimal, quoted};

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

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> clap::error::Result<T> {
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

/// Sizes as QUDA, Grid and people write them: separated by commas, dots, crosses or spaces.
pub fn parse_grid(text: &str) -> Result<Vec<u32>> {
    // With two kinds of separator, as in `1.5,2`, one of them may be no separator.
    let sizes: Vec<&str> = match text.chars().find(|letter| ",.xX×".contains(*letter)) {
        Some(separator) => text.split(separator).collect(),
        None => text.split_whitespace().collect(),
    };
    let sizes: Option<Vec<u32>> =
        sizes.iter().map(|size| parse_decimal(size.trim()).filter(|&size| size > 0)).collect();
    sizes.ok_or_else(|| {
        Error::argument(format!("--grid is {}, but must be sizes from 1 up, as in 1,1,2,2 or 1x1x2x2", quoted(text)))
    })
}
