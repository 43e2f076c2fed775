//! Enums that have one name for each variant, the same in Rust, C, flags and JSON.

/// Declares such an enum. The literal after its name says in a refusal what kind of word was expected.
/// A variant's further names, after `|`, are read but never written.
macro_rules! named_enum {
    ($(#[$meta:meta])* $type:ident, $what:literal { $($(#[$doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type { $($(#[$doc])* $variant,)+ }

        impl $type {
            pub(crate) const NAMES: &[&str] = &[$($word),+];

            /// The name that C, the command line and JSON use.
            pub fn as_str(self) -> &'static str {
                self.with_nul().trim_end_matches('\0')
            }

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
                // A value from a script may have a carriage return, and one from memory the wrong case or dash.
                let typed = text.trim().replace('_', "-");
                $(if [$word $(, $alias)*].iter().any(|word| word.eq_ignore_ascii_case(&typed)) {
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
