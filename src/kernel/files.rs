//! Bounded reads from the live kernel, from a root folder, or from a recording of either.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::code::Code;
use crate::model::digits::decimal;
use crate::model::limits;
use crate::model::note::Doubt;
use crate::model::sort::Arrange;
use crate::model::text::visible;
use crate::sys;

#[derive(Clone, Debug)]
pub(crate) enum Files {
    /// The folder that stands for `/`; empty for `/` itself.
    Live(PathBuf),
    Recorded(Arc<Tree>),
}

/// What was seen at each path. A path that is not here did not exist.
pub(crate) type Tree = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub data: Option<Vec<u8>>,
    pub names: Option<Vec<String>>,
    pub link: Option<String>,
    pub fault: Option<Fault>,
}

/// Marks a path of the process's own, which is not under the root.
pub(crate) const LOCAL: &str = "local:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Missing,
    /// EPERM, which is how a device cgroup refuses.
    Denied,
    /// EACCES.
    Forbidden,
    TooLarge,
    Unreadable,
    /// Read, but not what the kernel writes.
    Garbled,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            io::ErrorKind::PermissionDenied if error.raw_os_error() == Some(1) => Self::Denied,
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            _ => Self::Unreadable,
        }
    }
}

impl Fault {
    pub(crate) fn describe(self, path: &str) -> String {
        let what = match self {
            Self::Missing => "is missing",
            Self::Denied | Self::Forbidden => "may not be read by this process",
            Self::TooLarge => "is over the size limit",
            Self::Unreadable => "cannot be read",
            Self::Garbled => "is empty, cut short or garbled",
        };
        format!("{} {what}", visible(path.strip_prefix(LOCAL).unwrap_or(path)))
    }

    /// For a file that the list itself depends on.
    pub(super) fn unsettles(self, path: &str) -> Doubt {
        Doubt::unknown(Code::BadKernelFile, self.describe(path))
    }

    /// For a file that holds only a detail.
    pub(super) fn blurs(self, path: &str, lost: &str) -> Doubt {
        Doubt::assumed(Code::BadKernelFile, format_args!("{}, so {lost}", self.describe(path)))
    }
}

pub(crate) struct Reader<'a> {
    files: &'a Files,
    /// Starts with the kernel file that was last read.
    buffer: Vec<u8>,
    /// The folder that was last entered, with its path.
    entered: Option<(&'static str, sys::Folder)>,
    /// All that has been seen, when a node file is being made.
    pub recording: Option<Tree>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(files: &'a Files) -> Self {
        Self { files, buffer: Vec::new(), entered: None, recording: None }
    }

    pub(crate) fn is_replay(&self) -> bool {
        matches!(self.files, Files::Recorded(_))
    }

    /// Spares the kernel the walk to `folder` for each file that is read below it from now on.
    pub(super) fn enter(&mut self, folder: &'static str) {
        let is_entered = self.entered.as_ref().is_some_and(|(known, _)| *known == folder);
        // A recording must see each read, so it takes no short cut.
        if let (Files::Live(root), None, false) = (self.files, &self.recording, is_entered) {
            self.entered = sys::Folder::open(&under(root, folder)).ok().map(|handle| (folder, handle));
        }
    }

    /// Looks at `path` in the live files or in the recorded ones, and records the outcome.
    fn look<T>(
        &mut self,
        path: &str,
        live: impl FnOnce(&Path) -> Result<T, Fault>,
        recorded: impl FnOnce(&Entry) -> Option<T>,
        record: impl FnOnce(&mut Entry, &T),
    ) -> Result<T, Fault> {
        let outcome = match (self.files, path.strip_prefix(LOCAL)) {
            (Files::Live(_), Some(local)) => live(Path::new(local)),
            (Files::Live(root), None) => live(&under(root, path)),
            (Files::Recorded(tree), _) => {
                let entry = tree.get(path).ok_or(Fault::Missing)?;
                recorded(entry).ok_or(entry.fault.unwrap_or(Fault::Missing))
            }
        };
        match (&mut self.recording, &outcome) {
            (None, _) | (_, Err(Fault::Missing)) => {}
            (Some(tree), Ok(value)) => record(tree.entry(path.to_owned()).or_default(), value),
            (Some(tree), Err(fault)) => tree.entry(path.to_owned()).or_default().fault = Some(*fault),
        }
        outcome
    }

    fn data(&mut self, path: &str, live: impl FnOnce(&Path) -> Result<Vec<u8>, Fault>) -> Result<Vec<u8>, Fault> {
        self.look(path, live, |entry| entry.data.clone(), |entry, data| entry.data = Some(data.clone()))
    }

    /// A whole kernel file.
    pub(crate) fn read(&mut self, path: &str) -> Result<&[u8], Fault> {
        let entered = self.entered.as_ref();
        let below = entered.and_then(|(folder, handle)| Some((handle, path.strip_prefix(folder)?.strip_prefix('/')?)));
        if let Some((folder, rest)) = below {
            return read_kernel_file(folder.open_file(rest)?, &mut self.buffer);
        }
        self.buffer = self.data(path, |path| Ok(read_kernel_file(sys::open(path)?, &mut Vec::new())?.to_vec()))?;
        Ok(&self.buffer)
    }

    /// An ordinary file, of at most `limit` bytes.
    pub(crate) fn read_ordinary(&mut self, path: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        self.data(path, |path| {
            let mut data = Vec::new();
            sys::open(path)?.take(limit as u64 + 1).read_to_end(&mut data)?;
            if data.len() > limit { Err(Fault::TooLarge) } else { Ok(data) }
        })
    }

    /// Eight bytes of a binary file.
    pub(crate) fn read_word(&mut self, path: &str, offset: u64) -> Result<[u8; 8], Fault> {
        let data = self.data(path, |path| {
            let (mut file, mut data) = (sys::open(path)?, Vec::new());
            file.seek(SeekFrom::Start(offset))?;
            file.take(8).read_to_end(&mut data)?;
            Ok(data)
        })?;
        data.try_into().map_err(|_| Fault::Garbled)
    }

    /// A file of text lines. The kernel ends the last one, so a file that does not was cut short.
    pub(crate) fn ascii(&mut self, path: &str) -> Result<&[u8], Fault> {
        self.read(path)?.strip_suffix(b"\n").filter(|text| text.is_ascii()).ok_or(Fault::Garbled)
    }

    pub(crate) fn text(&mut self, path: &str) -> Result<&str, Fault> {
        std::str::from_utf8(self.ascii(path)?).map_err(|_| Fault::Garbled)
    }

    /// A file that holds one value.
    pub(crate) fn value<T>(&mut self, path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Fault> {
        parse(self.text(path)?.trim_ascii()).ok_or(Fault::Garbled)
    }

    /// The names in a folder, in the kernel's order.
    pub(crate) fn list(&mut self, path: &str) -> Result<Vec<String>, Fault> {
        let live = |path: &Path| {
            let names = sys::names(path, limits::FOLDER + 1)?;
            if names.len() > limits::FOLDER { Err(Fault::TooLarge) } else { Ok(names) }
        };
        self.look(path, live, |entry| entry.names.clone(), |entry, names| entry.names = Some(names.clone()))
    }

    /// The numbers N of the entries `<prefix>N` in a folder, ascending.
    pub(crate) fn numbered(&mut self, path: &str, prefix: &str) -> Result<Vec<u32>, Fault> {
        let mut numbers: Vec<u32> = self.list(path)?.iter().filter_map(|name| numbered(name, prefix)).collect();
        numbers.arrange();
        Ok(numbers)
    }

    pub(crate) fn link(&mut self, path: &str) -> Option<String> {
        let live = |path: &Path| {
            std::fs::read_link(path)
                .ok()
                .and_then(|target| target.into_os_string().into_string().ok())
                .ok_or(Fault::Missing)
        };
        self.look(path, live, |entry| entry.link.clone(), |entry, target| entry.link = Some(target.clone())).ok()
    }

    /// The last part of a link's target.
    pub(crate) fn link_name(&mut self, path: &str) -> Option<String> {
        Some(self.link(path)?.rsplit('/').next()?.to_owned())
    }

    /// Whether this process could open a device node for reading and writing.
    pub(crate) fn usable(&mut self, path: &str) -> Result<(), Fault> {
        let live = |path: &Path| match sys::may_read_and_write(path) {
            // Never said of a device node, only of its stand-in in a root on a read-only mount.
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
            outcome => Ok(outcome?),
        };
        self.look(path, live, |entry| entry.fault.is_none().then_some(()), |_, ()| {})
    }

    /// Under cgroup v2 even this test of a denied device fails, with EPERM.
    pub(crate) fn exists(&mut self, path: &str) -> bool {
        let live = |path: &Path| match sys::exists(path).map_err(Fault::from) {
            Ok(()) | Err(Fault::Denied) => Ok(()),
            Err(_) => Err(Fault::Missing),
        };
        self.look(path, live, |_| Some(()), |_, ()| {}).is_ok()
    }
}

pub(crate) fn under(root: &Path, path: &str) -> PathBuf {
    let mut full = std::ffi::OsString::with_capacity(root.as_os_str().len() + path.len());
    full.push(root);
    full.push(path);
    full.into()
}

/// The kernel hands over all that fits, so a short read is the last.
fn read_kernel_file(mut file: std::fs::File, buffer: &mut Vec<u8>) -> Result<&[u8], Fault> {
    const PIECE: usize = 2048;
    let mut length = 0;
    loop {
        if buffer.len() < length + PIECE {
            buffer.resize(2 * length + PIECE, 0);
        }
        match file.read(&mut buffer[length..]) {
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.into()),
        }
        if length > limits::KERNEL_FILE {
            return Err(Fault::TooLarge);
        } else if length < buffer.len() {
            return Ok(&buffer[..length]);
        }
    }
}

/// The lines of a text. These files are most of what a list needs read, so the search is the C library's.
pub(super) fn lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        rest.first()?;
        let (line, after) = rest.split_at(sys::find(b'\n', rest).unwrap_or(rest.len()));
        rest = after.get(1..).unwrap_or_default();
        Some(line)
    })
}

/// The N of `<prefix>N`.
pub(super) fn numbered(name: &str, prefix: &str) -> Option<u32> {
    decimal(name.strip_prefix(prefix)?)
}
