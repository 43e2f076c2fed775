//! Reads from the live kernel, from a root folder or from a recording of either, and can record what it reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{LOCAL, ReadError};
use super::live;
use super::live::under;
use crate::model::{Access, Doubt, Note, limits};
use crate::sort::CompactSort;
use crate::sys;
use crate::text::parse_decimal;

/// What was seen at each path. A path that is not here did not exist.
pub(crate) type Recording = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub data: Option<Vec<u8>>,
    pub names: Option<Vec<String>>,
    pub link: Option<String>,
    /// A device node's minor number.
    pub minor: Option<u32>,
    pub error: Option<ReadError>,
}

#[derive(Clone, Debug)]
pub(crate) enum Files {
    /// The folder that stands for `/`; empty for `/` itself.
    Live(PathBuf),
    /// Those of another process, whose own paths lie under its root too.
    OfProcess {
        root: PathBuf,
        working_folder: PathBuf,
    },
    Recorded(Arc<Recording>),
}

pub(crate) struct Reader<'a> {
    files: &'a Files,
    /// All that has been seen, when a node file is being made.
    pub recording: Option<Recording>,
    /// The paths at which a call failed with an error that is no fact about the node.
    io_errors: Vec<String>,
}

impl Files {
    /// The same for every way to write the folder. A recording has none.
    pub(crate) fn root(&self) -> Option<PathBuf> {
        match self {
            Self::Live(root) if root.as_os_str().is_empty() => Some("/".into()),
            Self::Live(root) => Some(root.canonicalize().unwrap_or_else(|_| root.clone())),
            Self::OfProcess { .. } | Self::Recorded(_) => None,
        }
    }

    /// Whether these are those of the node that this process runs on.
    pub(crate) fn is_own_node(&self) -> bool {
        matches!(self, Self::Live(root) if root.as_os_str().is_empty())
    }

    pub(crate) fn is_recorded(&self) -> bool {
        matches!(self, Self::Recorded(_))
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(files: &'a Files) -> Self {
        Self { files, recording: None, io_errors: Vec::new() }
    }

    /// Adds a doubt if there has been an I/O error since the last call, and returns whether there has.
    /// So a caller may take any failure for "not there", and its list will still not be called exact.
    /// Where `doubts` tells of a path already, the caller has judged what its loss means.
    pub(crate) fn doubt_io_errors(&mut self, doubts: &mut Vec<Doubt>) -> bool {
        let paths = std::mem::take(&mut self.io_errors);
        // One is enough, where a lack of descriptors has failed every call.
        let untold = paths.iter().find(|&path| doubts.iter().all(|doubt| doubt.path.as_ref() != Some(path)));
        doubts.extend(untold.map(|path| ReadError::Unreadable.unknown(path)));
        !paths.is_empty()
    }

    /// The warning that a system error hid something that was read after the list was made.
    pub(crate) fn io_error_note(&mut self) -> Option<Note> {
        let mut doubts = Vec::new();
        self.doubt_io_errors(&mut doubts);
        doubts.pop().map(|doubt| doubt.note)
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.files.is_recorded()
    }

    /// Looks at `path` in the live files or in the recorded ones, and records the outcome.
    fn look<T>(
        &mut self,
        path: &str,
        live: impl FnOnce(&Path) -> Result<T, ReadError>,
        recorded: impl FnOnce(&Entry) -> Option<T>,
        record: impl FnOnce(&mut Entry, &T),
    ) -> Result<T, ReadError> {
        let outcome = match (self.files, path.strip_prefix(LOCAL)) {
            (Files::Live(_), Some(local)) => live(Path::new(local)),
            (Files::Live(root), None) => live(&under(root, path)),
            (Files::OfProcess { working_folder, .. }, Some(local)) if !local.starts_with('/') => {
                live(&working_folder.join(local))
            }
            (Files::OfProcess { root, .. }, local) => live(&under(root, local.unwrap_or(path))),
            (Files::Recorded(recording), _) => {
                let entry = recording.get(path).ok_or(ReadError::Missing)?;
                recorded(entry).ok_or(entry.error.unwrap_or(ReadError::Missing))
            }
        };
        if let Err(ReadError::Unreadable) = outcome {
            self.io_errors.push(path.to_owned());
        }
        match (&mut self.recording, &outcome) {
            (None, _) | (_, Err(ReadError::Missing)) => {}
            (Some(recording), Ok(value)) => record(recording.entry(path.to_owned()).or_default(), value),
            (Some(recording), Err(error)) => recording.entry(path.to_owned()).or_default().error = Some(*error),
        }
        outcome
    }

    fn data(
        &mut self,
        path: &str,
        live: impl FnOnce(&Path) -> Result<Vec<u8>, ReadError>,
    ) -> Result<Vec<u8>, ReadError> {
        self.look(path, live, |entry| entry.data.clone(), |entry, data| entry.data = Some(data.clone()))
    }

    /// A whole kernel file.
    pub(crate) fn read(&mut self, path: &str) -> Result<Vec<u8>, ReadError> {
        self.data(path, live::read_kernel_file)
    }

    /// An ordinary file, of at most `limit` bytes.
    pub(crate) fn read_ordinary(&mut self, path: &str, limit: usize) -> Result<Vec<u8>, ReadError> {
        self.data(path, |path| live::read(path, limit))
    }

    /// The same for a path that a setting names. A node file holds only those that were named when it was made.
    pub(crate) fn read_named(&mut self, path: &str, limit: usize) -> Result<Vec<u8>, ReadError> {
        match (self.read_ordinary(path, limit), path.strip_prefix(LOCAL)) {
            (Err(ReadError::Missing), Some(local)) if self.is_replay() => live::read(Path::new(local), limit),
            (outcome, _) => outcome,
        }
    }

    /// The process's own file at `path`, which a recording keeps as `name`.
    pub(crate) fn read_as(&mut self, name: &str, path: Option<&str>, limit: usize) -> Result<Vec<u8>, ReadError> {
        self.data(name, |_| live::read(Path::new(path.ok_or(ReadError::Missing)?), limit))
    }

    /// Eight bytes of a binary file.
    pub(crate) fn read_word(&mut self, path: &str, offset: u64) -> Result<[u8; 8], ReadError> {
        self.data(path, |path| live::read_at(path, offset, 8))?.try_into().map_err(|_| ReadError::Garbled)
    }

    /// A kernel file of ASCII lines, without its last line end. A file that has none was cut short.
    pub(crate) fn text(&mut self, path: &str) -> Result<String, ReadError> {
        let mut data = self.read(path)?;
        if data.pop() != Some(b'\n') || !data.is_ascii() {
            return Err(ReadError::Garbled);
        }
        String::from_utf8(data).map_err(|_| ReadError::Garbled)
    }

    /// A kernel file that holds one value.
    pub(crate) fn value<T>(&mut self, path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, ReadError> {
        parse(self.text(path)?.trim_ascii()).ok_or(ReadError::Garbled)
    }

    /// The names in a folder, in the kernel's order.
    pub(crate) fn list(&mut self, path: &str) -> Result<Vec<String>, ReadError> {
        self.look(path, live::list, |entry| entry.names.clone(), |entry, names| entry.names = Some(names.clone()))
    }

    /// The numbers N of the entries `<prefix>N` in a folder, ascending.
    pub(crate) fn numbered(&mut self, path: &str, prefix: &str) -> Result<Vec<u32>, ReadError> {
        let mut numbers: Vec<u32> = self.list(path)?.iter().filter_map(|name| number_after(prefix, name)).collect();
        numbers.compact_sort();
        Ok(numbers)
    }

    pub(crate) fn link(&mut self, path: &str) -> Option<String> {
        self.look(path, live::link, |entry| entry.link.clone(), |entry, target| entry.link = Some(target.clone())).ok()
    }

    /// The last part of a link's target.
    pub(crate) fn link_name(&mut self, path: &str) -> Option<String> {
        Some(self.link(path)?.rsplit('/').next()?.to_owned())
    }

    /// Whether this process could open a device node for reading and writing.
    pub(crate) fn usable(&mut self, path: &str) -> Result<(), ReadError> {
        self.look(path, live::usable, |entry| entry.error.is_none().then_some(()), |_, ()| {})
    }

    /// What this process may do with a device node, or the error if the test does not say.
    pub(crate) fn access(&mut self, path: &str) -> Result<Access, ReadError> {
        match self.usable(path) {
            Ok(()) => Ok(Access::Granted),
            Err(ReadError::Denied) => Ok(Access::Denied),
            Err(ReadError::Forbidden) => Ok(Access::Forbidden),
            Err(ReadError::Missing) => Ok(Access::Absent),
            Err(other) => Err(other),
        }
    }

    pub(crate) fn exists(&mut self, path: &str) -> bool {
        let recorded = |entry: &Entry| (entry.error != Some(ReadError::Unreadable)).then_some(());
        self.look(path, live::exists, recorded, |_, ()| {}).is_ok()
    }

    /// The minor number of a device node, which a container may have given another device's name.
    pub(crate) fn minor(&mut self, path: &str) -> Option<u32> {
        self.look(path, live::minor, |entry| entry.minor, |entry, minor| entry.minor = Some(*minor)).ok()
    }

    /// Whether a file is known to have no lock on it. A recording keeps this as an entry that exists.
    pub(crate) fn is_unlocked(&mut self, path: &str) -> bool {
        self.look(path, live::unlocked, |entry| entry.error.is_none().then_some(()), |_, ()| {}).is_ok()
    }

    /// Whether a file is known to hold `mark`. A recording keeps this as an entry that exists, and none of the file.
    pub(crate) fn has_mark(&mut self, path: &str, mark: &[u8]) -> bool {
        let live = |path: &Path| {
            let data = live::read(path, limits::KERNEL_FILE).unwrap_or_default();
            if data.windows(mark.len()).any(|window| window == mark) { Ok(()) } else { Err(ReadError::Missing) }
        };
        self.look(path, live, |_| Some(()), |_, ()| {}).is_ok()
    }

    /// What `ask` answers, which a recording keeps as `name`. A replay has the answer, and does not ask.
    pub(crate) fn answer(&mut self, name: &str, ask: impl FnOnce() -> Option<String>) -> Option<String> {
        String::from_utf8(self.data(name, |_| ask().map(String::into_bytes).ok_or(ReadError::Missing)).ok()?).ok()
    }

    /// Whether the process is known not to be root's. A recording keeps this as a path that exists.
    pub(crate) fn is_ordinary_user(&mut self) -> bool {
        let live = |_: &Path| if sys::is_root() { Err(ReadError::Missing) } else { Ok(()) };
        self.look("process:ordinary-user", live, |_| Some(()), |_, ()| {}).is_ok()
    }

    /// Whether a NIC's device node is missing only if it really was. A node file of version 1.0 holds none at all.
    pub(crate) fn shows_nic_access(&mut self) -> bool {
        self.look("process:nic-access", |_| Ok(()), |_| Some(()), |_, ()| {}).is_ok()
    }
}

/// The N of a name that is `<prefix>N`.
pub(crate) fn number_after(prefix: &str, name: &str) -> Option<u32> {
    parse_decimal(name.strip_prefix(prefix)?)
}
