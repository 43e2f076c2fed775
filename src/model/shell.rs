//! Writes a [`Change`] as commands for sh, csh or fish.
//!
//! Users pass this output to `eval`, and the values come from their environment, so every value must be quoted.

use std::fmt;

use super::macros::named_enum;
use super::note::Change;
use crate::text::join;

named_enum! {
    /// The shell syntax that [`Change::script`] writes.
    #[derive(Default)]
    Shell, "shell" {
        /// POSIX shells. The names `bash`, `zsh`, `ksh`, `mksh`, `dash` and `ash` also parse as this variant.
        #[default]
        Sh = "sh" | "bash" | "zsh" | "ksh" | "mksh" | "dash" | "ash",
        /// csh and tcsh.
        Csh = "csh" | "tcsh",
        /// fish.
        Fish = "fish",
    }
}

impl Change {
    /// Returns commands that apply the change, one on each line, for the shell's `eval`.
    ///
    /// Each line ends with `;`, so the commands also work when the shell joins the lines.
    pub fn script(&self, shell: Shell) -> String {
        commands(self, shell).iter().map(|command| format!("{command};\n")).collect()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&commands(self, Shell::Sh).join("; "))
    }
}

/// Returns one command for each variable that `change` sets or unsets, without a terminator.
fn commands(change: &Change, shell: Shell) -> Vec<String> {
    let set = change.set().map(|(name, value)| match shell {
        Shell::Sh => format!("export {name}={}", shell.quote(value.as_bytes())),
        Shell::Csh => format!("setenv {name} {}", shell.quote(value.as_bytes())),
        Shell::Fish => format!("set -gx {name} {}", shell.quote(value.as_bytes())),
    });
    // A fix may unset a misspelt variable whose name is not valid in a shell. `unset` would then abort the script.
    let is_valid_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let unset = change.unset().filter(is_valid_name).map(|name| match shell {
        Shell::Sh => format!("unset {name}"),
        Shell::Csh => format!("unsetenv {name}"),
        Shell::Fish => format!("set -e {name}"),
    });
    // In fish, erasing a variable that is not set fails. Such a command must not come last, where it would set the
    // script's exit status.
    if shell == Shell::Fish { unset.chain(set).collect() } else { set.chain(unset).collect() }
}

impl Shell {
    /// Quotes `word` so that the shell reads it back as the same bytes.
    ///
    /// The result has no control character except a newline, so it is safe to print on a terminal. For sh, `0,1` needs
    /// no quotes, `a b` becomes `'a b'`, and `0` followed by a carriage return becomes `'0'"$(printf '\015')"`.
    pub(crate) fn quote(self, word: &[u8]) -> String {
        if word.is_empty() {
            return "''".into();
        }
        let is_safe_unquoted = |&byte: &u8| match byte {
            // fish expands `%self`.
            b'%' => self != Self::Fish,
            _ => byte.is_ascii_alphanumeric() || b"_-.,:/+@".contains(&byte),
        };
        if word.iter().all(is_safe_unquoted) {
            return String::from_utf8_lossy(word).into_owned();
        }
        let is_safe_in_quotes = |&byte: &u8| match byte {
            b'\n' => self != Self::Csh,
            _ => matches!(byte, b' '..=b'~'),
        };
        let mut quoted = String::new();
        for run in word.chunk_by(|a, b| is_safe_in_quotes(a) == is_safe_in_quotes(b)) {
            if is_safe_in_quotes(&run[0]) {
                quoted += &self.single_quote(&String::from_utf8_lossy(run));
            } else {
                quoted += &self.printf_substitution(run);
            }
        }
        quoted
    }

    /// Puts printable text in single quotes.
    fn single_quote(self, text: &str) -> String {
        let inside = match self {
            Self::Sh => text.replace('\'', "'\\''"),
            // csh expands history even between single quotes.
            Self::Csh => text.replace('\'', "'\\''").replace('!', "\\!"),
            Self::Fish => text.replace('\\', "\\\\").replace('\'', "\\'"),
        };
        format!("'{inside}'")
    }

    /// Returns a command substitution that produces `bytes` from octal escapes.
    fn printf_substitution(self, bytes: &[u8]) -> String {
        let octal = join(bytes.iter().map(|byte| format!("\\{byte:03o}")), "");
        match self {
            Self::Sh | Self::Fish => format!("\"$(printf '{octal}')\""),
            Self::Csh => format!("\"`printf '{octal}'`\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_inside_its_quotes() {
        let change = Change::default().with_set("A", "it's $(x) !1").with_unset(["B;rm", "C"]);
        assert_eq!(change.script(Shell::Sh), "export A='it'\\''s $(x) !1';\nunset C;\n");
        assert_eq!(change.script(Shell::Csh), "setenv A 'it'\\''s $(x) \\!1';\nunsetenv C;\n");
        assert_eq!(change.script(Shell::Fish), "set -e C;\nset -gx A 'it\\'s $(x) !1';\n");
    }
}
