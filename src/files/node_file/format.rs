//! Format 1 of the node file, which `docs/node-files.md` describes. Every later release must read it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::labels;
use crate::files::{Entry, NodeFile, ReadError};
use crate::model::{Env, Error, Result, limits};
use crate::probe::Reply;
use crate::text::{escaped, escaped_path, quoted};

const KIND: &str = "visdev-node";
const FORMAT: u64 = 1;

/// What is read before the rest, whose shape a later format may change.
#[derive(Deserialize)]
struct Heading {
    kind: Option<String>,
    format: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    kind: String,
    runtime: String,
    env: BTreeMap<String, Bytes>,
    replies: BTreeMap<String, String>,
    files: BTreeMap<String, StoredEntry>,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minor: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

const ERRORS: [(ReadError, &str); 4] = [
    (ReadError::Denied, "EPERM"),
    (ReadError::Forbidden, "EACCES"),
    (ReadError::TooLarge, "EFBIG"),
    (ReadError::Unreadable, "EIO"),
];

impl From<StoredEntry> for Entry {
    fn from(StoredEntry { data, names, link, minor, error }: StoredEntry) -> Self {
        let by_name = |name: String| {
            ERRORS.iter().find(|(_, known)| *known == name).map_or(ReadError::Unreadable, |&(error, _)| error)
        };
        Self { data: data.map(|bytes| bytes.0), names, link, minor, error: error.map(by_name) }
    }
}

impl From<&Entry> for StoredEntry {
    fn from(entry: &Entry) -> Self {
        let error = ERRORS.iter().find(|(error, _)| Some(*error) == entry.error).map(|&(_, name)| name.to_owned());
        Self {
            data: entry.data.clone().map(Bytes),
            names: entry.names.clone(),
            link: entry.link.clone(),
            minor: entry.minor,
            error,
        }
    }
}

impl NodeFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let refusal = |why: &dyn std::fmt::Display| Error::input(format!("{}: {why}", escaped_path(path)));
        let file = std::fs::File::open(path).map_err(|error| refusal(&error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limits::NODE_FILE as u64) {
            return Err(refusal(&too_large()));
        }
        let mut data = Vec::new();
        file.take(limits::NODE_FILE as u64 + 1).read_to_end(&mut data).map_err(|error| refusal(&error))?;
        Self::from_json(&data).map_err(|error| refusal(&error))
    }

    /// Reads the contents of a node file, in UTF-8 or in UTF-16 with a byte-order mark. Each line may have a launcher's
    /// label.
    ///
    /// # Errors
    /// As [`NodeFile::open`].
    pub fn from_json(data: &[u8]) -> Result<Self> {
        if data.len() > limits::NODE_FILE {
            return Err(too_large());
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(data);
        if is_malformed {
            return Err(foreign("it is not UTF-8 or UTF-16 text"));
        }
        if text.bytes().take(2).any(|byte| byte == 0) {
            return Err(foreign("it is not text in UTF-8, or in UTF-16 with a byte-order mark"));
        }
        let Some(label) = labels::find(&text) else { return Self::from_text(&text) };
        let unlabelled = labels::strip(&text, label).map_err(Error::input)?;
        Self::from_text(&unlabelled)
            .map_err(|error| Error::input(format!("without its line label {}, {error}", quoted(label))))
    }

    fn from_text(text: &str) -> Result<Self> {
        if !text.trim_start().starts_with('{') {
            return Err(foreign(if text.trim().is_empty() { "it is empty" } else { "it is not a JSON object" }));
        }
        if text.matches('"').count() / 2 > limits::NODE_FILE_STRINGS {
            let most = limits::NODE_FILE_STRINGS;
            return Err(Error::input(format!("the file is over the limit of {most} strings for a node file")));
        }
        let broken = |error: serde_json::Error| {
            let what = if error.is_eof() { "cut short" } else { "damaged, or is not one" };
            Error::input(format!("the node file is {what}: {}", escaped(format!("{:.300}", error.to_string()))))
        };
        match serde_json::from_str(text).map_err(broken)? {
            Heading { format: Some(format), .. } if format > FORMAT => Err(Error::input(format!(
                "the file has format {format}, and this visdev reads up to {FORMAT}; use a newer visdev"
            ))),
            Heading { kind, .. } if kind.as_deref() != Some(KIND) => {
                Err(foreign(&format!("its \"kind\" is not \"{KIND}\"")))
            }
            Heading { format: Some(FORMAT), .. } => Self::from_stored(serde_json::from_str(text).map_err(broken)?),
            Heading { .. } => Err(foreign("it has no valid \"format\"")),
        }
    }

    fn from_stored(stored: Stored) -> Result<Self> {
        const MOST_VARIABLES: usize = 1024;
        let damaged = |why: &dyn std::fmt::Display| Error::input(format!("the node file is damaged: {why}"));
        if stored.env.len() > MOST_VARIABLES {
            return Err(damaged(&format!("it has more than {MOST_VARIABLES} variables")));
        }
        let mut env = Env::default();
        for (name, value) in stored.env {
            env.set(&name, &value.0);
        }
        env.check()?;
        let mut replies = Vec::new();
        let runtime = stored.runtime.parse().map_err(|error| damaged(&error))?;
        for (asked, text) in stored.replies {
            let asked = asked.parse().map_err(|error| damaged(&error))?;
            let garbled =
                || damaged(&format!("a reply is garbled, or over the limit of {} devices", limits::PROBED_DEVICES));
            replies.push((asked, Reply::parse(&text).ok_or_else(garbled)?));
        }
        Ok(Self {
            runtime,
            replies,
            files: Arc::new(stored.files.into_iter().map(|(path, entry)| (path, entry.into())).collect()),
            env,
            is_example: false,
        })
    }

    /// The node file's contents: one line of JSON in ASCII, with no line end.
    pub fn to_json(&self) -> String {
        let stored = Stored {
            format: FORMAT,
            kind: KIND.into(),
            runtime: self.runtime.to_string(),
            env: self.env.iter().map(|(name, value)| (name.to_owned(), Bytes(value.into()))).collect(),
            replies: self
                .replies
                .iter()
                .map(|(runtime, reply)| (runtime.to_string(), format!("{}{reply}", Reply::HEADER)))
                .collect(),
            files: self.files.iter().map(|(path, entry)| (path.clone(), entry.into())).collect(),
        };
        in_ascii(&serde_json::to_string(&stored).unwrap_or_default())
    }
}

/// JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
fn in_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        if unit < 0x7f {
            ascii.push(char::from(unit as u8));
        } else {
            ascii += &format!("\\u{unit:04x}");
        }
    }
    ascii
}

fn foreign(why: &str) -> Error {
    Error::input(format!("this is not a node file from `visdev capture`: {why}"))
}

fn too_large() -> Error {
    Error::input(format!("the file is over the limit of {} MiB for a node file", limits::NODE_FILE >> 20))
}
