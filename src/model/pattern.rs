//! The regular expressions that users give. One is compiled only when it is used, never on the way to a plain list.

use regex::bytes::{Regex, RegexBuilder};

use super::error::{Error, Result};
use super::limits;
use crate::text::{escaped, quoted};

pub(crate) fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    let refusal =
        |why: &str| Error::argument(format!("the pattern {} cannot be used: {}", quoted(pattern), escaped(why)));
    if pattern.len() > limits::PATTERN {
        return Err(refusal(&format!("it is longer than {} bytes", limits::PATTERN)));
    }
    let mut builder = RegexBuilder::new(pattern);
    let built = builder
        .unicode(false)
        .case_insensitive(ignore_case)
        .size_limit(1 << 20)
        .nest_limit(limits::PATTERN_DEPTH)
        .build();
    // The last line of a syntax error says what is wrong; those before it repeat the pattern.
    built.map_err(|error| refusal(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")))
}

/// The pattern itself, if it can be compiled.
pub(crate) fn checked(pattern: String) -> Result<String> {
    compile(&pattern, false).map(|_| pattern)
}
