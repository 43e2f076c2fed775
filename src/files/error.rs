//! Why a file could not be read, and what that does to a list.

use std::io;

use crate::model::{Code, Doubt};
use crate::text::escaped;

/// Marks a path of the process's own, which is not under the root.
pub(crate) const LOCAL: &str = "local:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadError {
    Missing,
    /// EPERM, which is how a device cgroup refuses.
    Denied,
    /// EACCES.
    Forbidden,
    TooLarge,
    /// Any error but ENOENT, ENOTDIR, EPERM and EACCES. It may pass, and says nothing about the node.
    Unreadable,
    /// Read, but not what the kernel writes.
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
    pub(crate) fn describe(self, path: &str) -> String {
        let what = match self {
            Self::Missing => "is missing",
            Self::Denied | Self::Forbidden => "may not be read by this process",
            Self::TooLarge => "is over the size limit",
            Self::Unreadable => "cannot be read",
            Self::Garbled => "is empty, cut short or garbled",
        };
        format!("{} {what}", escaped(path.strip_prefix(LOCAL).unwrap_or(path)))
    }

    /// For a file that the list itself depends on.
    pub(crate) fn unknown(self, path: &str) -> Doubt {
        Doubt { path: self.lost(path), ..Doubt::unknown(Code::BAD_KERNEL_FILE, self.describe(path)) }
    }

    /// For a file that holds only a detail. `outcome` says what follows from doing without it.
    pub(crate) fn assumed(self, path: &str, outcome: &str) -> Doubt {
        let message = format!("{}, so {outcome}", self.describe(path));
        Doubt { path: self.lost(path), ..Doubt::assumed(Code::BAD_KERNEL_FILE, message) }
    }

    fn lost(self, path: &str) -> Option<String> {
        (self == Self::Unreadable).then(|| path.to_owned())
    }
}
