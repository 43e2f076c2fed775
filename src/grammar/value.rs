//! Variables that take one of a few words.

use crate::model::{Change, Code, Note};
use crate::text::quoted;

/// The value's letters and digits in upper case, from which to guess the word that was meant.
pub(crate) fn letters(value: &[u8]) -> String {
    let kept = value.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_uppercase())).collect()
}

/// The warning about a value that breaks `rule`. Its fix sets the word that was `meant`, or else unsets the variable.
pub(crate) fn bad_value(name: &str, value: &[u8], rule: &str, meant: Option<&str>) -> Note {
    let fix = match meant {
        Some(word) => Change::default().with(name, word),
        None => Change::default().without([name]),
    };
    let message = format!("{name} is {}, but {rule}", quoted(value));
    Note::warning(Code::BAD_VALUE, message).about(name).marked(0..value.len(), "not understood").fixed_by(fix)
}
