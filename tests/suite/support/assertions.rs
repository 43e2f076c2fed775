//! Assertions on text that print the whole text when they fail, which `assert!(text.contains(...))` does not.
//!
//! They also work on slices and sets that have a method of the same name. As with `assert!`, a format string and its
//! arguments may follow.

/// Formats an assertion's optional message, on a line of its own.
macro_rules! context {
    () => { "" };
    ($($message:tt)+) => { format!("\n{}", format_args!($($message)+)) };
}

macro_rules! assert_contains {
    ($text:expr, $part:expr $(, $($context:tt)+)?) => {
        match (&$text, $part) {
            (text, part) => {
                assert!(text.contains(part), "{text:?} does not contain {part:?}{}", context!($($($context)+)?))
            }
        }
    };
}

macro_rules! assert_not_contains {
    ($text:expr, $part:expr $(, $($context:tt)+)?) => {
        match (&$text, $part) {
            (text, part) => {
                assert!(!text.contains(part), "{text:?} contains {part:?}{}", context!($($($context)+)?))
            }
        }
    };
}

macro_rules! assert_starts_with {
    ($text:expr, $part:expr $(, $($context:tt)+)?) => {
        match (&$text, $part) {
            (text, part) => {
                assert!(text.starts_with(part), "{text:?} does not start with {part:?}{}", context!($($($context)+)?))
            }
        }
    };
}

macro_rules! assert_ends_with {
    ($text:expr, $part:expr $(, $($context:tt)+)?) => {
        match (&$text, $part) {
            (text, part) => {
                assert!(text.ends_with(part), "{text:?} does not end with {part:?}{}", context!($($($context)+)?))
            }
        }
    };
}
