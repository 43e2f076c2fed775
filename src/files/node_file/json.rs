//! Reads and writes format 1 of the node file, which `docs/node-files.md` describes.
//!
//! Every later release must still read this format, so the field names of the `Stored` types must not change. Reading
//! also accepts UTF-16, and the labels that a job launcher adds to each line when a capture is run through it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::NodeFile;
use crate::files::{ReadError, RecordedEntry};
use crate::model::{Env, Error, Result, limits};
use crate::probe::Reply;
use crate::text::{escaped, escaped_path, quoted};

/// The value of the `kind` field, which identifies a node file.
const KIND: &str = "visdev-node";
/// The value of the `format` field that this release writes, and the highest that it reads.
const FORMAT: u64 = 1;

/// The fields that are parsed first, since a later format may change all the others.
#[derive(Deserialize)]
struct Heading {
    kind: Option<String>,
    format: Option<u64>,
}

/// A [`NodeFile`] as JSON holds it.
#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    kind: String,
    runtime: String,
    env: BTreeMap<String, Bytes>,
    replies: BTreeMap<String, String>,
    files: BTreeMap<String, StoredEntry>,
}

/// An [`RecordedEntry`] as JSON holds it.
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

/// The name under which each error is stored. An unknown name is read as `Unreadable`.
const ERROR_NAMES: [(ReadError, &str); 4] = [
    (ReadError::Denied, "EPERM"),
    (ReadError::Forbidden, "EACCES"),
    (ReadError::TooLarge, "EFBIG"),
    (ReadError::Unreadable, "EIO"),
];

impl From<StoredEntry> for RecordedEntry {
    fn from(StoredEntry { data, names, link, minor, error }: StoredEntry) -> Self {
        let parse_error = |name: String| {
            ERROR_NAMES.iter().find(|(_, known)| *known == name).map_or(ReadError::Unreadable, |&(error, _)| error)
        };
        Self { data: data.map(|bytes| bytes.0), names, link, minor, error: error.map(parse_error) }
    }
}

impl From<&RecordedEntry> for StoredEntry {
    fn from(entry: &RecordedEntry) -> Self {
        let error = ERROR_NAMES.iter().find(|(error, _)| Some(*error) == entry.error).map(|&(_, name)| name.to_owned());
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
    /// Reads the node file at `path`. Every error message starts with the path.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let with_path = |reason: &dyn fmt::Display| Error::input(format!("{}: {reason}", escaped_path(path)));
        let file = std::fs::File::open(path).map_err(|error| with_path(&error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limits::NODE_FILE_BYTES as u64) {
            return Err(with_path(&too_large()));
        }
        let mut data = Vec::new();
        file.take(limits::NODE_FILE_BYTES as u64 + 1).read_to_end(&mut data).map_err(|error| with_path(&error))?;
        Self::from_json(&data).map_err(|error| with_path(&error))
    }

    /// Parses the contents of a node file, in UTF-8, or in UTF-16 with a byte-order mark.
    ///
    /// The lines may start with a launcher's label, such as the `0: ` that `srun --label` adds.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if the data is truncated, not a node file, in a newer format or larger than
    /// 16 MiB.
    pub fn from_json(data: &[u8]) -> Result<Self> {
        if data.len() > limits::NODE_FILE_BYTES {
            return Err(too_large());
        }
        // `decode` switches to UTF-16 if the data starts with that byte-order mark.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(data);
        if is_malformed {
            return Err(not_a_node_file("it is not UTF-8 or UTF-16 text"));
        }
        // UTF-16 with no byte-order mark has a NUL in its first character.
        if text.bytes().take(2).any(|byte| byte == 0) {
            return Err(not_a_node_file("it is not text in UTF-8, or in UTF-16 with a byte-order mark"));
        }
        let Some(label) = find_label(&text) else { return Self::from_text(&text) };
        let unlabelled = strip_label(&text, label).map_err(Error::input)?;
        Self::from_text(&unlabelled).map_err(|error| {
            Error::input(format!("after removing the label {} from each line: {error}", quoted(label)))
        })
    }

    /// Parses JSON text that has no launcher's labels.
    fn from_text(text: &str) -> Result<Self> {
        if !text.trim_start().starts_with('{') {
            return Err(not_a_node_file(if text.trim().is_empty() {
                "it is empty"
            } else {
                "it is not a JSON object"
            }));
        }
        // Estimate the number of strings before parsing, since parsing is what allocates them.
        if text.matches('"').count() / 2 > limits::NODE_FILE_STRINGS {
            let limit = limits::NODE_FILE_STRINGS;
            return Err(Error::input(format!("the file is over the limit of {limit} strings for a node file")));
        }
        let syntax_error = |error: serde_json::Error| {
            let problem = if error.is_eof() { "truncated" } else { "damaged, or is not a node file" };
            Error::input(format!("the node file is {problem}: {}", escaped(format!("{:.300}", error.to_string()))))
        };
        match serde_json::from_str(text).map_err(syntax_error)? {
            Heading { format: Some(format), .. } if format > FORMAT => Err(Error::input(format!(
                "the file has format {format}, and this visdev reads only formats up to {FORMAT}; use a newer visdev"
            ))),
            Heading { kind, .. } if kind.as_deref() != Some(KIND) => {
                Err(not_a_node_file(&format!("its \"kind\" is not \"{KIND}\"")))
            }
            Heading { format: Some(FORMAT), .. } => {
                Self::from_stored(serde_json::from_str(text).map_err(syntax_error)?)
            }
            Heading { .. } => Err(not_a_node_file("it has no valid \"format\"")),
        }
    }

    /// Validates the parsed JSON, and converts it.
    fn from_stored(stored: Stored) -> Result<Self> {
        const MAX_VARIABLES: usize = 1024;
        let damaged = |reason: &dyn fmt::Display| Error::input(format!("the node file is damaged: {reason}"));
        if stored.env.len() > MAX_VARIABLES {
            return Err(damaged(&format!("it has more than {MAX_VARIABLES} variables")));
        }
        let mut env = Env::default();
        for (name, value) in stored.env {
            env.set(&name, &value.0);
        }
        env.validate()?;
        let mut replies = Vec::new();
        let runtime = stored.runtime.parse().map_err(|error| damaged(&error))?;
        for (probed_runtime, text) in stored.replies {
            let probed_runtime = probed_runtime.parse().map_err(|error| damaged(&error))?;
            let garbled = || {
                damaged(&format!(
                    "a recorded reply is malformed, or over the limit of {} devices",
                    limits::PROBED_DEVICES
                ))
            };
            replies.push((probed_runtime, Reply::parse(&text).ok_or_else(garbled)?));
        }
        Ok(Self {
            runtime,
            replies,
            files: Arc::new(stored.files.into_iter().map(|(path, entry)| (path, entry.into())).collect()),
            env,
            is_example: false,
        })
    }

    /// Returns the contents of the node file: one line of JSON in ASCII, with no newline at the end.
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
        escape_non_ascii(&serde_json::to_string(&stored).unwrap_or_default())
    }
}

/// Replaces DEL and every non-ASCII character with a `\u` escape. serde_json does not escape DEL or the C1 control
/// characters, and a terminal would act on them.
fn escape_non_ascii(json: &str) -> String {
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

/// Returns the error for data that is not a node file.
fn not_a_node_file(reason: &str) -> Error {
    Error::input(format!("this is not a node file from `visdev capture`: {reason}"))
}

fn too_large() -> Error {
    Error::input(format!("the file is over the limit of {} MiB for a node file", limits::NODE_FILE_BYTES >> 20))
}

/// The longest text that is accepted as a launcher's label.
const MAX_LABEL_LENGTH: usize = 100;
/// The text that every node file starts with.
const FILE_START: &str = "{\"format\"";

/// Returns the label that a launcher put on each line, such as `0: ` or `[1,0]<stdout>:`, or `None` if there is no
/// label. The label is the text before the first `{` on the first line that has one.
fn find_label(text: &str) -> Option<&str> {
    let mut labels = text.lines().filter_map(|line| Some(line.split_once('{')?.0));
    let label = labels.next()?;
    (label.len() <= MAX_LABEL_LENGTH && label.trim_end().ends_with([':', ']', '>'])).then_some(label)
}

/// Returns the lines that start with `label`, without the label. The lines are joined, because Slurm splits a long line
/// into several. Returns an error message if the text also has another rank's capture.
fn strip_label(text: &str, label: &str) -> std::result::Result<String, String> {
    let mut capture_labels = text.lines().filter_map(|line| Some(line.split_once(FILE_START)?.0));
    if let Some(other) = capture_labels.find(|&other| other != label) {
        return Err(format!(
            "it contains the captures of several ranks, with the labels {} and {}; keep only one rank's lines",
            quoted(label),
            quoted(other)
        ));
    }
    // MPI launchers label each chunk that they read, so their labels, which start with `[`, also occur inside a line.
    // Slurm's labels must not be removed there, because `4: ` also occurs in a kernel file, as in "4: ACTIVE".
    let strip_inner = |line: &str| if label.starts_with('[') { line.replace(label, "") } else { line.to_owned() };
    Ok(text.lines().filter_map(|line| line.strip_prefix(label)).map(strip_inner).collect())
}

/// Bytes that JSON holds as a string if they are valid UTF-8, and otherwise as an array of numbers.
struct Bytes(Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match std::str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_seq(&self.0),
        }
    }
}

/// Written by hand because an untagged enum makes serde buffer the whole value first, at 32 bytes for each number.
impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Bytes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or an array of bytes")
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut numbers: A) -> std::result::Result<Self, A::Error> {
        while let Some(byte) = numbers.next_element()? {
            self.0.push(byte);
        }
        Ok(self)
    }
}
