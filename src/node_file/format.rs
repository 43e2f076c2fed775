//! Format 1 of the node file, which `docs/node-files.md` describes. Every later release must read it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::NodeFile;
use crate::error::{Error, Result};
use crate::kernel::files::{Entry, Fault};
use crate::model::env::Env;
use crate::model::limits;
use crate::model::text::{decoded, shown_path, visible};
use crate::probe::reply::{HEADER, Reply};

const KIND: &str = "visdev-node";
const FORMAT: u64 = 1;

/// What is read before the rest, whose shape a later format may change.
#[derive(Deserialize)]
struct Label {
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
#[serde(untagged, expecting = "a string, or an array of bytes")]
enum Bytes {
    Text(String),
    Raw(Vec<u8>),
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
    error: Option<String>,
}

const FAULTS: [(Fault, &str); 4] =
    [(Fault::Denied, "EPERM"), (Fault::Forbidden, "EACCES"), (Fault::TooLarge, "EFBIG"), (Fault::Unreadable, "EIO")];

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        std::str::from_utf8(bytes).map_or_else(|_| Self::Raw(bytes.into()), |text| Self::Text(text.into()))
    }
}

impl Bytes {
    fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into_bytes(),
            Self::Raw(bytes) => bytes,
        }
    }
}

impl NodeFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let refusal = |why: &dyn std::fmt::Display| Error::input(format!("{}: {why}", shown_path(path)));
        let file = std::fs::File::open(path).map_err(|error| refusal(&error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limits::NODE_FILE as u64) {
            return Err(refusal(&too_large()));
        }
        let mut data = Vec::new();
        file.take(limits::NODE_FILE as u64 + 1).read_to_end(&mut data).map_err(|error| refusal(&error))?;
        Self::from_json(&data).map_err(|error| refusal(&error))
    }

    /// Reads the contents of a node file, in UTF-8 or UTF-16.
    ///
    /// # Errors
    /// As [`NodeFile::open`].
    pub fn from_json(data: &[u8]) -> Result<Self> {
        if data.len() > limits::NODE_FILE {
            return Err(too_large());
        }
        let foreign = |why: &str| Error::input(format!("this is not a node file from `visdev capture`: {why}"));
        let text = decoded(data).ok_or_else(|| foreign("it is not UTF-8 or UTF-16 text"))?;
        if !text.trim_start().starts_with('{') {
            return Err(foreign(if text.trim().is_empty() { "it is empty" } else { "it is not a JSON object" }));
        }
        let broken = |error: serde_json::Error| {
            let what = if error.is_eof() { "cut short" } else { "damaged, or is not one" };
            Error::input(format!("the node file is {what}: {:.300}", visible(error.to_string())))
        };
        match serde_json::from_str(&text).map_err(broken)? {
            Label { format: Some(format), .. } if format > FORMAT => Err(Error::input(format!(
                "the file has format {format}, and this visdev reads up to {FORMAT}; use a newer visdev"
            ))),
            Label { kind, .. } if kind.as_deref() != Some(KIND) => {
                Err(foreign(&format!("its \"kind\" is not \"{KIND}\"")))
            }
            Label { format: Some(FORMAT), .. } => Self::from_stored(serde_json::from_str(&text).map_err(broken)?),
            Label { .. } => Err(foreign("it has no valid \"format\"")),
        }
    }

    fn from_stored(stored: Stored) -> Result<Self> {
        const MOST_VARIABLES: usize = 1024;
        let damaged = |why: &dyn std::fmt::Display| Error::input(format!("the node file is damaged: {why}"));
        if stored.env.len() > MOST_VARIABLES {
            return Err(damaged(&format!("it has more than {MOST_VARIABLES} variables")));
        }
        let mut env = Env::default();
        stored.env.into_iter().for_each(|(name, value)| env.set(&name, &value.into_vec()));
        env.check()?;
        let reply = |(runtime, text): (String, String)| {
            Ok((
                runtime.parse().map_err(|error| damaged(&error))?,
                Reply::parse(&text).ok_or_else(|| damaged(&"a reply is garbled"))?,
            ))
        };
        let entry = |(path, entry): (String, StoredEntry)| {
            let known = |name: String| {
                FAULTS.iter().find(|(_, known)| *known == name).map_or(Fault::Unreadable, |&(fault, _)| fault)
            };
            (
                path,
                Entry {
                    data: entry.data.map(Bytes::into_vec),
                    names: entry.names,
                    link: entry.link,
                    fault: entry.error.map(known),
                },
            )
        };
        Ok(Self {
            runtime: stored.runtime.parse().map_err(|error| damaged(&error))?,
            replies: stored.replies.into_iter().map(reply).collect::<Result<_>>()?,
            files: Arc::new(stored.files.into_iter().map(entry).collect()),
            env,
            is_example: false,
        })
    }

    /// The node file's contents: one line of JSON in ASCII, with no line end.
    pub fn to_json(&self) -> String {
        let entry = |(path, entry): (&String, &Entry)| {
            let error = FAULTS.iter().find(|(fault, _)| Some(*fault) == entry.fault).map(|&(_, name)| name.to_owned());
            (
                path.clone(),
                StoredEntry {
                    data: entry.data.as_deref().map(Bytes::from),
                    names: entry.names.clone(),
                    link: entry.link.clone(),
                    error,
                },
            )
        };
        let stored = Stored {
            format: FORMAT,
            kind: KIND.into(),
            runtime: self.runtime.to_string(),
            env: self.env.iter().map(|(name, value)| (name.to_owned(), value.into())).collect(),
            replies: self
                .replies
                .iter()
                .map(|(runtime, reply)| (runtime.to_string(), format!("{HEADER}{reply}")))
                .collect(),
            files: self.files.iter().map(entry).collect(),
        };
        // JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
        let json = serde_json::to_string(&stored).unwrap_or_default();
        json.encode_utf16().fold(String::with_capacity(json.len()), |mut ascii, unit| {
            if unit < 0x7f {
                ascii.push(char::from(unit as u8))
            } else {
                ascii.push_str(&format!("\\u{unit:04x}"))
            }
            ascii
        })
    }
}

fn too_large() -> Error {
    Error::input(format!("the file is over the limit of {} MiB for a node file", limits::NODE_FILE >> 20))
}
