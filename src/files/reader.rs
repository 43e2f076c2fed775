//! The [`Reader`], through which a query reads the node's files.
//!
//! Callers always pass the path that a file has on a real node, such as `/sys/bus/pci/drivers/nvidia`. The reader looks
//! for that path in its source, which is one of the variants of [`FileSource`].
//!
//! # Recording and replay
//!
//! `visdev capture` sets [`Reader::recording`], and then runs the same code as a query. The reader stores the result of
//! each operation under its path, and the [`Recording`] is saved as a node file. A later reader with the source
//! [`FileSource::Recorded`] returns the stored results instead of making system calls. A missing file is not stored, so any
//! path that is not in a recording is missing. Code that reads a new file must therefore still work when that file is
//! missing, as it is in all older node files. If a plain query does not read the new file, `query/capture.rs` must
//! read it, or no capture will have it.
//!
//! # Pseudo-paths
//!
//! A replay also needs some facts that are not files under the root. These are recorded under the names below. Node
//! files store these names, so their spellings must never change.
//!
//! | Name | Stands for |
//! |---|---|
//! | `local:PATH` | the path that the user gave, as in `NCCL_TOPO_FILE`. The root directory is not put in front. |
//! | `~/.nccl.conf` | the user's NCCL configuration, wherever the home directory is |
//! | `probe:nvml` | NVML's reply about the NVLinks |
//! | `process:ordinary-user` | exists if the process was not running as root |
//! | `process:nic-access` | exists if the NICs' device nodes were tested |
//!
//! # I/O errors
//!
//! Many callers treat every failure as "the file is not there". That is wrong for a temporary error such as EMFILE, so
//! the reader remembers those errors itself. After reading, the query asks for them and lowers the list's certainty.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{LOCAL_PREFIX, ReadError};
use super::live::{self, path_under_root};
use crate::model::{Access, Doubt, Note, limits};
use crate::sort::CompactSort;
use crate::sys;
use crate::text::parse_decimal;

/// The results of a reader's operations, by path. A path with no entry did not exist.
pub(crate) type Recording = BTreeMap<String, RecordedEntry>;

/// What was recorded for one path. Each operation fills in its own field. An entry with no field set means that the
/// path exists and is accessible.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordedEntry {
    /// The file's contents, or the part that was read.
    pub data: Option<Vec<u8>>,
    /// The directory's entries, in the kernel's order.
    pub names: Option<Vec<String>>,
    /// The symbolic link's target.
    pub link: Option<String>,
    /// The device node's minor number.
    pub minor: Option<u32>,
    /// The error from the last operation on this path that failed.
    pub error: Option<ReadError>,
}

/// The source that a [`Reader`] reads from.
#[derive(Clone, Debug)]
pub(crate) enum FileSource {
    /// The real file system. The value is the directory that stands in for `/`, or is empty for `/` itself.
    Live(PathBuf),
    /// The file system as another process sees it, such as a process in a container. A `local:` path is also resolved
    /// as that process would resolve it.
    OfProcess {
        /// The process's root directory.
        root: PathBuf,
        /// The directory that relative `local:` paths start from.
        working_directory: PathBuf,
    },
    /// A recording, from a node file or a built-in example.
    Recorded(Arc<Recording>),
}

/// Reads files from a [`FileSource`], and optionally records the results.
pub(crate) struct Reader<'a> {
    files: &'a FileSource,
    /// The results so far. `None` unless a capture has turned recording on.
    pub recording: Option<Recording>,
    /// The paths that gave [`ReadError::Unreadable`], and that have not been reported yet.
    io_errors: Vec<String>,
}

impl FileSource {
    /// Returns the canonical path of the root directory, so that two sources can be compared. Returns `None` for a
    /// recording, and for another process's files.
    pub(crate) fn canonical_root(&self) -> Option<PathBuf> {
        match self {
            Self::Live(root) if root.as_os_str().is_empty() => Some("/".into()),
            Self::Live(root) => Some(root.canonicalize().unwrap_or_else(|_| root.clone())),
            Self::OfProcess { .. } | Self::Recorded(_) => None,
        }
    }

    /// Returns whether the source is the real `/` of the calling process.
    pub(crate) fn is_own_node(&self) -> bool {
        matches!(self, Self::Live(root) if root.as_os_str().is_empty())
    }

    pub(crate) fn is_recorded(&self) -> bool {
        matches!(self, Self::Recorded(_))
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(files: &'a FileSource) -> Self {
        Self { files, recording: None, io_errors: Vec::new() }
    }

    /// Adds a doubt for the I/O errors since the last call, and returns whether there were any.
    ///
    /// A path that one of `doubts` already reports is skipped, because the code that read the path has decided how much
    /// the error matters.
    pub(crate) fn report_io_errors(&mut self, doubts: &mut Vec<Doubt>) -> bool {
        let paths = std::mem::take(&mut self.io_errors);
        let is_reported = |path: &String| doubts.iter().any(|doubt| doubt.unreadable_path.as_ref() == Some(path));
        // Report only the first path. When a process runs out of file descriptors, every read fails for the same
        // reason.
        if let Some(path) = paths.iter().find(|path| !is_reported(path)) {
            doubts.push(ReadError::Unreadable.to_unknown_doubt(path));
        }
        !paths.is_empty()
    }

    /// Returns a warning about the first unreported I/O error, if there is one, and forgets all such errors. This is
    /// for files that are read after the list is complete, such as those of the NICs.
    pub(crate) fn take_io_error_note(&mut self) -> Option<Note> {
        let mut doubts = Vec::new();
        self.report_io_errors(&mut doubts);
        doubts.pop().map(|doubt| doubt.note)
    }

    /// Returns whether the source is a recording.
    pub(crate) fn is_replay(&self) -> bool {
        self.files.is_recorded()
    }

    /// Performs one operation on `path`. Every other method goes through this one.
    ///
    /// - `on_live` performs the operation on the real file system, and is given the real path.
    /// - `replay` extracts the result from a recorded entry. If it returns `None`, the operation fails with the entry's
    ///   error, or else with `Missing`.
    /// - `record` stores a successful result in an entry, if recording is on.
    fn perform<T>(
        &mut self,
        path: &str,
        on_live: impl FnOnce(&Path) -> Result<T, ReadError>,
        replay: impl FnOnce(&RecordedEntry) -> Option<T>,
        record: impl FnOnce(&mut RecordedEntry, &T),
    ) -> Result<T, ReadError> {
        let result = match (self.files, path.strip_prefix(LOCAL_PREFIX)) {
            (FileSource::Live(_), Some(local)) => on_live(Path::new(local)),
            (FileSource::Live(root), None) => on_live(&path_under_root(root, path)),
            (FileSource::OfProcess { working_directory, .. }, Some(local)) if !local.starts_with('/') => {
                on_live(&working_directory.join(local))
            }
            (FileSource::OfProcess { root, .. }, local) => on_live(&path_under_root(root, local.unwrap_or(path))),
            (FileSource::Recorded(recording), _) => {
                let entry = recording.get(path).ok_or(ReadError::Missing)?;
                replay(entry).ok_or(entry.error.unwrap_or(ReadError::Missing))
            }
        };
        if let Err(ReadError::Unreadable) = result {
            self.io_errors.push(path.to_owned());
        }
        if let Some(recording) = &mut self.recording {
            match &result {
                Ok(value) => record(recording.entry(path.to_owned()).or_default(), value),
                Err(ReadError::Missing) => {}
                Err(error) => recording.entry(path.to_owned()).or_default().error = Some(*error),
            }
        }
        result
    }

    /// Performs a test that passes or fails. A recording stores a pass as an empty entry.
    fn perform_test(
        &mut self,
        path: &str,
        on_live: impl FnOnce(&Path) -> Result<(), ReadError>,
        passes_in_replay: impl FnOnce(&RecordedEntry) -> bool,
    ) -> Result<(), ReadError> {
        self.perform(path, on_live, |entry| passes_in_replay(entry).then_some(()), |_, ()| {})
    }

    /// Performs an operation that returns bytes. A recording stores the bytes in [`RecordedEntry::data`].
    fn perform_read(
        &mut self,
        path: &str,
        on_live: impl FnOnce(&Path) -> Result<Vec<u8>, ReadError>,
    ) -> Result<Vec<u8>, ReadError> {
        self.perform(path, on_live, |entry| entry.data.clone(), |entry, data| entry.data = Some(data.clone()))
    }

    /// Reads a whole file in /sys or /proc.
    pub(crate) fn read(&mut self, path: &str) -> Result<Vec<u8>, ReadError> {
        self.perform_read(path, live::read_kernel_file)
    }

    /// Reads a whole file of at most `limit` bytes. Unlike [`Self::read`], this always reads until the end of the file.
    pub(crate) fn read_with_limit(&mut self, path: &str, limit: usize) -> Result<Vec<u8>, ReadError> {
        self.perform_read(path, |path| live::read(path, limit))
    }

    /// Reads a file whose path comes from a setting, such as `NCCL_TOPO_FILE`.
    ///
    /// The user may name a file during a replay that was not named during the capture. A `local:` path that is not in
    /// the recording is therefore read from the real file system.
    pub(crate) fn read_configured_file(&mut self, path: &str, limit: usize) -> Result<Vec<u8>, ReadError> {
        match (self.read_with_limit(path, limit), path.strip_prefix(LOCAL_PREFIX)) {
            (Err(ReadError::Missing), Some(local)) if self.is_replay() => live::read(Path::new(local), limit),
            (result, _) => result,
        }
    }

    /// Reads the real file at `path`, without the root directory, but records and replays it under the pseudo-path
    /// `name`. If `path` is `None`, the real file counts as missing.
    pub(crate) fn read_with_alias(
        &mut self,
        name: &str,
        path: Option<&str>,
        limit: usize,
    ) -> Result<Vec<u8>, ReadError> {
        self.perform_read(name, |_| live::read(Path::new(path.ok_or(ReadError::Missing)?), limit))
    }

    /// Reads eight bytes at `offset` in a binary file. A recording has room for only one offset in each file.
    pub(crate) fn read_8_bytes(&mut self, path: &str, offset: u64) -> Result<[u8; 8], ReadError> {
        self.perform_read(path, |path| live::read_at(path, offset, 8))?.try_into().map_err(|_| ReadError::Garbled)
    }

    /// Reads a kernel file of ASCII text, and removes the final newline. A file with no final newline was truncated,
    /// and gives `Garbled`.
    pub(crate) fn read_text(&mut self, path: &str) -> Result<String, ReadError> {
        let mut data = self.read(path)?;
        if data.pop() != Some(b'\n') || !data.is_ascii() {
            return Err(ReadError::Garbled);
        }
        String::from_utf8(data).map_err(|_| ReadError::Garbled)
    }

    /// Reads a kernel file that holds one value, and parses the trimmed text. Gives `Garbled` if `parse` returns
    /// `None`.
    pub(crate) fn read_value<T>(&mut self, path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, ReadError> {
        parse(self.read_text(path)?.trim_ascii()).ok_or(ReadError::Garbled)
    }

    /// Returns the names in a directory, in the kernel's order.
    pub(crate) fn list(&mut self, path: &str) -> Result<Vec<String>, ReadError> {
        self.perform(path, live::list, |entry| entry.names.clone(), |entry, names| entry.names = Some(names.clone()))
    }

    /// Returns the numbers of the directory's entries that are named `prefix` plus a number, in ascending order. With
    /// the prefix `card`, the entries `card1`, `renderD128` and `card0` give `[0, 1]`.
    pub(crate) fn list_numbers(&mut self, path: &str, prefix: &str) -> Result<Vec<u32>, ReadError> {
        let mut numbers: Vec<u32> = self.list(path)?.iter().filter_map(|name| number_after(prefix, name)).collect();
        numbers.compact_sort();
        Ok(numbers)
    }

    /// Returns the target of a symbolic link, or `None` on any error.
    pub(crate) fn read_link(&mut self, path: &str) -> Option<String> {
        self.perform(path, live::link, |entry| entry.link.clone(), |entry, target| entry.link = Some(target.clone()))
            .ok()
    }

    /// Returns the last component of a symbolic link's target, or `None` on any error.
    pub(crate) fn read_link_name(&mut self, path: &str) -> Option<String> {
        Some(self.read_link(path)?.rsplit('/').next()?.to_owned())
    }

    /// Succeeds if this process could open a device node for reading and writing. The device is not opened.
    pub(crate) fn check_access(&mut self, path: &str) -> Result<(), ReadError> {
        self.perform_test(path, live::check_access, |entry| entry.error.is_none())
    }

    /// Returns this process's access to a device node. Returns an error only if the test itself failed.
    pub(crate) fn access(&mut self, path: &str) -> Result<Access, ReadError> {
        match self.check_access(path) {
            Ok(()) => Ok(Access::Granted),
            Err(ReadError::Denied) => Ok(Access::Denied),
            Err(ReadError::Forbidden) => Ok(Access::Forbidden),
            Err(ReadError::Missing) => Ok(Access::Absent),
            Err(other) => Err(other),
        }
    }

    /// Returns whether a path exists. An I/O error gives `false`.
    pub(crate) fn exists(&mut self, path: &str) -> bool {
        self.perform_test(path, live::check_exists, |entry| entry.error != Some(ReadError::Unreadable)).is_ok()
    }

    /// Returns the minor number of a device node. The number can differ from that in the file's name, because a
    /// container may rename device nodes.
    pub(crate) fn device_minor(&mut self, path: &str) -> Option<u32> {
        self.perform(path, live::minor, |entry| entry.minor, |entry, minor| entry.minor = Some(*minor)).ok()
    }

    /// Returns whether a file exists and no other process has a lock on it. Any error gives `false`.
    pub(crate) fn is_unlocked(&mut self, path: &str) -> bool {
        self.perform_test(path, live::check_unlocked, |entry| entry.error.is_none()).is_ok()
    }

    /// Returns whether a file contains the bytes `needle`. Any error gives `false`. A recording stores only the answer,
    /// and none of the file's contents.
    pub(crate) fn file_contains(&mut self, path: &str, needle: &[u8]) -> bool {
        let on_live = |path: &Path| {
            let data = live::read(path, limits::KERNEL_FILE_BYTES).unwrap_or_default();
            if data.windows(needle.len()).any(|window| window == needle) { Ok(()) } else { Err(ReadError::Missing) }
        };
        self.perform_test(path, on_live, |_| true).is_ok()
    }

    /// Calls `compute`, and records its result under the pseudo-path `name`. A replay returns the recorded result, and
    /// does not call `compute`.
    pub(crate) fn compute_or_replay(&mut self, name: &str, compute: impl FnOnce() -> Option<String>) -> Option<String> {
        let data = self.perform_read(name, |_| compute().map(String::into_bytes).ok_or(ReadError::Missing)).ok()?;
        String::from_utf8(data).ok()
    }

    /// Returns whether the process is known not to be running as root. A replay answers for the captured process.
    pub(crate) fn is_ordinary_user(&mut self) -> bool {
        let on_live = |_: &Path| if sys::is_root() { Err(ReadError::Missing) } else { Ok(()) };
        self.perform_test("process:ordinary-user", on_live, |_| true).is_ok()
    }

    /// Returns whether the NICs' device nodes can be tested. This is `false` only in the replay of a recording that has
    /// no such tests, such as a node file from version 1.0, in which every NIC would seem to lack its device node.
    pub(crate) fn can_test_nic_access(&mut self) -> bool {
        self.perform_test("process:nic-access", |_| Ok(()), |_| true).is_ok()
    }
}

/// Parses a name that is `prefix` plus a number, and returns the number: 128 for `renderD128` with the prefix
/// `renderD`.
pub(crate) fn number_after(prefix: &str, name: &str) -> Option<u32> {
    parse_decimal(name.strip_prefix(prefix)?)
}
