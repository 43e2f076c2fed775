//! A change to the environment as commands for a shell.

use std::fmt;

use super::note::Change;
use super::word::words;
use crate::text::visible;

words! {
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
        Shell::Sh => format!("export {name}={}", shell_word(value, shell)),
        Shell::Csh => format!("setenv {name} {}", shell_word(value, shell)),
        Shell::Fish => format!("set -gx {name} {}", shell_word(value, shell)),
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

fn shell_word(value: &str, shell: Shell) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.,:/+".contains(&byte);
    if !value.is_empty() && value.bytes().all(is_plain) {
        return value.to_owned();
    }
    let text = visible(value);
    let inside = match shell {
        Shell::Sh => text.replace('\'', "'\\''"),
        // csh expands history even between single quotes.
        Shell::Csh => text.replace('\'', "'\\''").replace('!', "\\!"),
        Shell::Fish => text.replace('\\', "\\\\").replace('\'', "\\'"),
    };
    format!("'{inside}'")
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
