//! Files that other users may have tampered with, and locks on single bytes of a file.

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::{self, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;
    use std::time::SystemTime;

    use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
    use rustix::process::{Resource, getrlimit};

    use crate::sys::{record_lock, user};

    /// The program inherits the lock file above the descriptors that shells and their scripts use.
    const DESCRIPTOR: u64 = 500;

    pub fn owner(file: &Metadata) -> u32 {
        file.uid()
    }

    /// What tells a file from every other on the node.
    pub fn identity(file: &Metadata) -> (u64, u64) {
        (file.dev(), file.ino())
    }

    /// Sets a file's mode, whatever the umask was.
    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        if fs::metadata(path)?.mode() & 0o777 != mode {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Opens a plain file. A link, a FIFO or a device is an error, and never makes the call wait. A new file is private.
    pub fn open_plain(path: &Path, options: &mut OpenOptions) -> io::Result<(File, Metadata)> {
        let file = options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let facts = file.metadata()?;
        if facts.is_file() { Ok((file, facts)) } else { Err(io::Error::other("it is not a plain file")) }
    }

    /// A file whose bytes are locked with open file description locks. Unlike a POSIX lock, such a lock survives when
    /// the program opens and closes the file again, and when a process with threads calls `exec`.
    pub struct LockFile(File);

    impl LockFile {
        /// Whoever can open the file can lock it, so it must be this user's alone.
        pub fn open(path: &Path) -> io::Result<Self> {
            let (file, facts) = open_plain(path, File::options().read(true).write(true).create(true))?;
            if facts.uid() != user() || facts.mode() & 0o077 != 0 {
                return Err(io::Error::other("it is not a file of this user's alone"));
            }
            Ok(Self(file))
        }

        pub fn metadata(&self) -> io::Result<Metadata> {
            self.0.metadata()
        }

        pub fn touch(&self) -> io::Result<()> {
            self.0.set_modified(SystemTime::now())
        }

        /// False if the byte is locked already.
        pub fn try_lock(&self, byte: u64) -> io::Result<bool> {
            match record_lock(&self.0, libc::F_OFD_SETLK, libc::F_WRLCK, byte..byte + 1) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        }

        pub fn unlock(&self, byte: u64) -> io::Result<()> {
            record_lock(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK, byte..byte + 1).map(drop)
        }

        /// Whether the byte is locked other than through this very `LockFile`.
        pub fn is_locked(&self, byte: u64) -> io::Result<bool> {
            let lock = record_lock(&self.0, libc::F_OFD_GETLK, libc::F_WRLCK, byte..byte + 1)?;
            Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
        }

        /// Leaves the file open with its locks, for the program that this process becomes.
        pub fn keep_over_exec(&self) -> io::Result<()> {
            let half_the_limit = getrlimit(Resource::Nofile).current.map_or(DESCRIPTOR, |limit| limit / 2);
            let descriptor = fcntl_dupfd_cloexec(&self.0, DESCRIPTOR.min(half_the_limit) as i32)?;
            fcntl_setfd(&descriptor, FdFlags::empty())?;
            std::mem::forget(descriptor);
            Ok(())
        }
    }
}

/// Other systems have no `/dev/shm`, and so no ledger.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, ErrorKind};
    use std::path::Path;

    pub fn owner(_: &Metadata) -> u32 {
        0
    }

    pub fn identity(_: &Metadata) -> (u64, u64) {
        (0, 0)
    }

    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn open_plain(_: &Path, _: &mut OpenOptions) -> io::Result<(File, Metadata)> {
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

        pub fn keep_over_exec(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
