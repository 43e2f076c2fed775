//! The `named_enum!` macro, for enums whose variants have the same name in Rust, in C, on the command line and in JSON.

/// Declares a public enum with `as_str`, `Display`, `FromStr` and, under the `serde` feature, `Serialize`.
///
/// ```text
/// named_enum! {
///     Shell, "shell" {
///         Sh = "sh" | "bash",
///         Fish = "fish",
///     }
/// }
/// ```
///
/// `"shell"` is used in the error for an unknown name: "unknown shell `x`: use one of sh, fish". A name after `|` is an
/// alias, which is accepted by `FromStr` but never printed.
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        $type:ident, $what:literal {
            $($(#[$doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type { $($(#[$doc])* $variant,)+ }

        impl $type {
            /// The name of each variant, without the aliases.
            pub(crate) const NAMES: &[&str] = &[$($word),+];

            /// Returns the name that C, the command line and JSON use.
            pub fn as_str(self) -> &'static str {
                self.with_nul().trim_end_matches('\0')
            }

            /// Returns the name with a terminating NUL, for the C ABI.
            pub(crate) fn with_nul(self) -> &'static str {
                match self { $(Self::$variant => concat!($word, "\0"),)+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::model::Error;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                // Tolerate a carriage return from a script, the wrong case, and `_` in place of `-`.
                let normalized = text.trim().replace('_', "-");
                $(if [$word $(, $alias)*].iter().any(|word| word.eq_ignore_ascii_case(&normalized)) {
                    return Ok(Self::$variant);
                })+
                Err(Self::Err::unknown_word($what, text.as_bytes(), Self::NAMES))
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }
    };
}

pub(crate) use named_enum;
