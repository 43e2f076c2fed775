//! The reasons why a file could not be read, and the doubts and messages that report them.

use std::io;

use crate::model::{Code, Doubt};
use crate::text::escaped;

/// The prefix of a path that the `Reader` takes as it is, instead of looking under its root directory. Node files store
/// this spelling, so it must not change. See "Pseudo-paths" in `reader.rs`.
pub(crate) const LOCAL_PREFIX: &str = "local:";

/// Why a file could not be read. Every variant except `Unreadable` is a lasting fact about the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadError {
    /// The file does not exist (ENOENT or ENOTDIR).
    Missing,
    /// Access is denied with EPERM, which is the error that a device cgroup gives.
    Denied,
    /// The file's permissions forbid access (EACCES).
    Forbidden,
    /// The file or directory is over its size limit.
    TooLarge,
    /// Any other I/O error, such as EIO or EMFILE. Such an error may be temporary, and says nothing about the node.
    Unreadable,
    /// The file was read, but its contents are not in the expected format.
    Garbled,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            io::ErrorKind::PermissionDenied if error.raw_os_error() == Some(libc::EPERM) => Self::Denied,
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            _ => Self::Unreadable,
        }
    }
}

impl ReadError {
    /// Returns a clause for a message, such as "/dev/kfd is missing".
    pub(crate) fn describe(self, path: &str) -> String {
        let problem = match self {
            Self::Missing => "is missing",
            Self::Denied | Self::Forbidden => "may not be read by this process",
            Self::TooLarge => "is over the size limit",
            Self::Unreadable => "cannot be read",
            Self::Garbled => "is empty, truncated or malformed",
        };
        format!("{} {problem}", escaped(path.strip_prefix(LOCAL_PREFIX).unwrap_or(path)))
    }

    /// Returns the doubt for a file that the list of devices depends on. The list's certainty becomes `Unknown`.
    pub(crate) fn to_unknown_doubt(self, path: &str) -> Doubt {
        Doubt {
            unreadable_path: self.path_if_io_error(path),
            ..Doubt::unknown(Code::BAD_KERNEL_FILE, self.describe(path))
        }
    }

    /// Returns the doubt for a file that gives only a detail. The list's certainty becomes `Assumed`. `consequence`
    /// completes the message, as in "PATH is missing, so CONSEQUENCE".
    pub(crate) fn to_assumed_doubt(self, path: &str, consequence: &str) -> Doubt {
        let message = format!("{}, so {consequence}", self.describe(path));
        Doubt { unreadable_path: self.path_if_io_error(path), ..Doubt::assumed(Code::BAD_KERNEL_FILE, message) }
    }

    /// Returns the path to store in a doubt, which is needed only for an I/O error.
    fn path_if_io_error(self, path: &str) -> Option<String> {
        (self == Self::Unreadable).then(|| path.to_owned())
    }
}
