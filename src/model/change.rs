//! A change to the environment.

use std::fmt;

use super::note::Note;
use super::text::{Text, join, visible};
use super::words::Shell;

/// Variables to set and to unset. visdev never applies one to the calling process.
///
/// Its `Display` is one line for a POSIX shell.
///
/// ```
/// # use visdev::{NodeFile, Query};
/// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "0-2")]).run()?;
/// let fix = gpus.notes().iter().find_map(|note| note.fix()).unwrap();
/// assert_eq!(fix.to_string(), "export CUDA_VISIBLE_DEVICES=0,1,2");
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Each name once, with `None` to unset it.
    pub(crate) entries: Vec<(Text, Option<Text>)>,
    pub(crate) notes: Vec<Note>,
}

impl Change {
    /// The variables to set, with their values. No value is empty.
    pub fn set(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?.as_str())))
    }

    /// The variables to unset.
    pub fn unset(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.as_str())
    }

    /// What the change cannot do as asked, such as set an order on Level Zero.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Lines for `eval`. Each ends with `;`, so they also work when a shell joins them.
    pub fn script(&self, shell: Shell) -> String {
        self.commands(shell).iter().map(|command| format!("{command};\n")).collect()
    }

    fn commands(&self, shell: Shell) -> Vec<String> {
        // A misspelt name can be one that shells cannot spell, and `unset` would then end the script.
        let nameable = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let unset = self.unset().filter(nameable).map(|name| match shell {
            Shell::Sh => format!("unset {name}"),
            Shell::Csh => format!("unsetenv {name}"),
        });
        let set = self.set().map(|(name, value)| match shell {
            Shell::Sh => format!("export {name}={}", shell_word(value, shell)),
            Shell::Csh => format!("setenv {name} {}", shell_word(value, shell)),
        });
        set.chain(unset).collect()
    }

    pub(crate) fn with(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.put(name, Some(Text::new(value)));
        self
    }

    pub(crate) fn without<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        for name in names {
            self.put(name, None);
        }
        self
    }

    /// This change, and then `next`.
    #[must_use]
    pub fn then(mut self, next: Self) -> Self {
        for (name, value) in next.entries {
            self.put(name.as_str(), value);
        }
        self.notes.extend(next.notes);
        self
    }

    fn put(&mut self, name: &str, value: Option<Text>) {
        self.entries.retain(|(known, _)| known.as_str() != name);
        self.entries.push((Text::new(name), value));
    }
}

fn shell_word(value: &str, shell: Shell) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.,:/+".contains(&byte);
    if !value.is_empty() && value.bytes().all(plain) {
        return value.to_owned();
    }
    let inside = visible(value).replace('\'', "'\\''");
    // csh expands history even between single quotes.
    format!("'{}'", if shell == Shell::Csh { inside.replace('!', "\\!") } else { inside })
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self.commands(Shell::Sh), "; "))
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
    }
}
