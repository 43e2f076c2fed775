//! The file operations of the `ledger`: safely opening files that another user may have created, and locking single
//! bytes.

pub use platform::*;

/// A file's device number and inode number, which together identify the file on this node. The meeting sends this value
/// as a JSON array.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FileId(u64, u64);

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::{self, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;
    use std::time::SystemTime;

    use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
    use rustix::process::{Resource, getrlimit};

    use super::FileId;
    use crate::sys::{record_lock, user};

    /// The lowest descriptor on which a program inherits the lock file. Shell scripts redirect and close low numbers.
    const INHERITED_DESCRIPTOR: u64 = 500;

    /// Returns the user id of a file's owner.
    pub fn owner(metadata: &Metadata) -> u32 {
        metadata.uid()
    }

    pub fn file_id(metadata: &Metadata) -> FileId {
        FileId(metadata.dev(), metadata.ino())
    }

    /// Sets a file's permission bits, unless they are right already. The umask may have removed some at creation.
    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        if fs::metadata(path)?.mode() & 0o777 != mode {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Opens a regular file. A symbolic link, a FIFO or a device is an error, and never makes the call block. A new
    /// file gets mode 600.
    pub fn open_regular_file(path: &Path, options: &mut OpenOptions) -> io::Result<(File, Metadata)> {
        let file = options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("this path is not a regular file")) }
    }

    /// A file whose single bytes are locked with open file description (OFD) locks.
    ///
    /// Unlike a POSIX lock, an OFD lock survives when the program opens and closes the same file again, and when a
    /// process with threads calls `exec`. The lock ends when the last copy of the descriptor is closed.
    pub struct LockFile(File);

    impl LockFile {
        /// Opens or creates the file. Anybody who can open the file can also lock it, so this fails unless the current
        /// user owns the file and nobody else has access.
        pub fn open(path: &Path) -> io::Result<Self> {
            let (file, metadata) = open_regular_file(path, File::options().read(true).write(true).create(true))?;
            if metadata.uid() != user() || metadata.mode() & 0o077 != 0 {
                return Err(io::Error::other("the file belongs to another user, or other users have access to it"));
            }
            Ok(Self(file))
        }

        pub fn metadata(&self) -> io::Result<Metadata> {
            self.0.metadata()
        }

        /// Sets the file's modification time to the current time.
        pub fn touch(&self) -> io::Result<()> {
            self.0.set_modified(SystemTime::now())
        }

        /// Locks the byte at the offset `byte`, without waiting. Returns false if somebody else holds that lock.
        pub fn try_lock(&self, byte: u64) -> io::Result<bool> {
            match record_lock(&self.0, libc::F_OFD_SETLK, libc::F_WRLCK, byte..byte + 1) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
                result => result.map(|_| true),
            }
        }

        pub fn unlock(&self, byte: u64) -> io::Result<()> {
            record_lock(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK, byte..byte + 1).map(drop)
        }

        /// Returns whether somebody else has locked the byte. A lock taken through this `LockFile` does not count.
        pub fn is_locked(&self, byte: u64) -> io::Result<bool> {
            let lock = record_lock(&self.0, libc::F_OFD_GETLK, libc::F_WRLCK, byte..byte + 1)?;
            Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
        }

        /// Duplicates the descriptor without close-on-exec, so that the file's locks stay held after `exec`.
        pub fn keep_open_across_exec(&self) -> io::Result<()> {
            let half_the_limit = getrlimit(Resource::Nofile).current.map_or(INHERITED_DESCRIPTOR, |limit| limit / 2);
            let descriptor = fcntl_dupfd_cloexec(&self.0, INHERITED_DESCRIPTOR.min(half_the_limit) as i32)?;
            fcntl_setfd(&descriptor, FdFlags::empty())?;
            std::mem::forget(descriptor);
            Ok(())
        }
    }
}

/// Stubs for other systems, which have no `/dev/shm` and therefore no ledger.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, ErrorKind};
    use std::path::Path;

    use super::FileId;

    pub fn owner(_: &Metadata) -> u32 {
        0
    }

    pub fn file_id(_: &Metadata) -> FileId {
        FileId(0, 0)
    }

    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn open_regular_file(_: &Path, _: &mut OpenOptions) -> io::Result<(File, Metadata)> {
        Err(ErrorKind::Unsupported.into())
    }

    pub enum LockFile {}

    impl LockFile {
        pub fn open(_: &Path) -> io::Result<Self> {
            Err(ErrorKind::Unsupported.into())
        }

        pub fn metadata(&self) -> io::Result<Metadata> {
            match *self {}
        }

        pub fn touch(&self) -> io::Result<()> {
            match *self {}
        }

        pub fn try_lock(&self, _: u64) -> io::Result<bool> {
            match *self {}
        }

        pub fn unlock(&self, _: u64) -> io::Result<()> {
            match *self {}
        }

        pub fn is_locked(&self, _: u64) -> io::Result<bool> {
            match *self {}
        }

        pub fn keep_open_across_exec(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
