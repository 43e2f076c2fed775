//! Compiles the regular expressions that users give, in `name:` selectors and in the NIC filter.
//!
//! A query that only lists the GPUs never compiles a regular expression.

use regex::bytes::{Regex, RegexBuilder};

use super::error::{Error, Result};
use super::limits;
use crate::text::{escaped, quoted};

/// Compiles `pattern` for matching bytes, without Unicode classes.
///
/// # Errors
/// `Argument` if the pattern has a syntax error, or is too long or too complex.
pub(crate) fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    let invalid =
        |reason: &str| Error::argument(format!("the pattern {} cannot be used: {}", quoted(pattern), escaped(reason)));
    if pattern.len() > limits::PATTERN_BYTES {
        return Err(invalid(&format!("it is longer than {} bytes", limits::PATTERN_BYTES)));
    }
    let mut builder = RegexBuilder::new(pattern);
    builder.unicode(false).case_insensitive(ignore_case).size_limit(1 << 20).nest_limit(limits::PATTERN_DEPTH);
    builder.build().map_err(|error| {
        // The last line of a syntax error says what is wrong. The earlier lines repeat the pattern.
        let message = error.to_string();
        invalid(message.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Returns `pattern` unchanged if it compiles, and otherwise the error from [`compile`].
pub(crate) fn validate(pattern: String) -> Result<String> {
    compile(&pattern, false).map(|_| pattern)
}
