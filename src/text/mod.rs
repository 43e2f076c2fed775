//! Strings: digits, sentences, other people's text made safe to show, and text that C can borrow.

mod c_text;
mod decode;
mod digits;
mod escape;
mod sentence;

pub(crate) use c_text::Text;
pub(crate) use decode::decoded;
pub(crate) use digits::{decimal, fnv1a, hex, is_digits};
#[cfg(feature = "cli")]
pub use escape::readable;
pub(crate) use escape::{is_printable, quoted, shown_path, visible};
pub(crate) use sentence::{counted, counted_or_no, dotted};
pub use sentence::{join, one_of, some_of};
