//! A change to the environment as commands for a shell.

use std::fmt;

use super::note::Change;
use super::word::named_enum;
use crate::text::join;

named_enum! {
    /// The syntax of [`Change::script`].
    #[derive(Default)]
    Shell, "shell" {
        /// sh, bash, zsh, ksh and their kin, whose names are read as this one.
        #[default]
        Sh = "sh" | "bash" | "zsh" | "ksh" | "mksh" | "dash" | "ash",
        /// csh and tcsh.
        Csh = "csh" | "tcsh",
        /// fish.
        Fish = "fish",
    }
}

impl Change {
    /// Lines for `eval`. Each ends with `;`, so they also work when a shell joins them.
    pub fn script(&self, shell: Shell) -> String {
        commands(self, shell).iter().map(|command| format!("{command};\n")).collect()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&commands(self, Shell::Sh).join("; "))
    }
}

fn commands(change: &Change, shell: Shell) -> Vec<String> {
    let set = change.set().map(|(name, value)| match shell {
        Shell::Sh => format!("export {name}={}", shell.quote(value.as_bytes())),
        Shell::Csh => format!("setenv {name} {}", shell.quote(value.as_bytes())),
        Shell::Fish => format!("set -gx {name} {}", shell.quote(value.as_bytes())),
    });
    // A misspelt name can be one that shells cannot spell, and `unset` would then end the script.
    let is_nameable = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let unset = change.unset().filter(is_nameable).map(|name| match shell {
        Shell::Sh => format!("unset {name}"),
        Shell::Csh => format!("unsetenv {name}"),
        Shell::Fish => format!("set -e {name}"),
    });
    // In fish, erasing a variable that is not set is a failure, which must not be the script's last word.
    if shell == Shell::Fish { unset.chain(set).collect() } else { set.chain(unset).collect() }
}

impl Shell {
    /// A word that the shell reads back as these bytes, and that holds nothing for a terminal to obey.
    pub(crate) fn quote(self, word: &[u8]) -> String {
        // fish expands `%self`.
        let is_plain = |&byte: &u8| {
            byte.is_ascii_alphanumeric() || b"_-.,:/+@".contains(&byte) || byte == b'%' && self != Self::Fish
        };
        if word.is_empty() {
            return "''".into();
        }
        if word.iter().all(is_plain) {
            return String::from_utf8_lossy(word).into_owned();
        }
        let is_text = |&byte: &u8| matches!(byte, b' '..=b'~') || byte == b'\n' && self != Self::Csh;
        let runs = word.chunk_by(|a, b| is_text(a) == is_text(b));
        runs.map(
            |run| if is_text(&run[0]) { self.quote_text(&String::from_utf8_lossy(run)) } else { self.print_bytes(run) },
        )
        .collect()
    }

    fn quote_text(self, text: &str) -> String {
        let inside = match self {
            Self::Sh => text.replace('\'', "'\\''"),
            // csh expands history even between single quotes.
            Self::Csh => text.replace('\'', "'\\''").replace('!', "\\!"),
            Self::Fish => text.replace('\\', "\\\\").replace('\'', "\\'"),
        };
        format!("'{inside}'")
    }

    fn print_bytes(self, bytes: &[u8]) -> String {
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
        let change = Change::default().with("A", "it's $(x) !1").without(["B;rm", "C"]);
        assert_eq!(change.script(Shell::Sh), "export A='it'\\''s $(x) !1';\nunset C;\n");
        assert_eq!(change.script(Shell::Csh), "setenv A 'it'\\''s $(x) \\!1';\nunsetenv C;\n");
        assert_eq!(change.script(Shell::Fish), "set -e C;\nset -gx A 'it\\'s $(x) !1';\n");
    }
}
