//! POSIX record locks on a file that is the user's own.

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::ops::Range;
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
    use rustix::process::{Resource, getrlimit};

    use crate::sys::{record_lock, user};

    /// Closing any descriptor of the file drops the locks, so it lies above those that shells and their scripts use.
    const DESCRIPTOR: u64 = 500;

    pub struct LockFile(OwnedFd);

    impl LockFile {
        /// `None` if there is no such file and it is not to be made.
        pub fn open(create: bool) -> io::Result<Option<Self>> {
            let path = format!("/dev/shm/visdev-{}", user());
            match Self::open_at(&path, create) {
                Err(error) if error.kind() == ErrorKind::NotFound && !create => Ok(None),
                Err(error) => Err(io::Error::new(error.kind(), format!("{path}: {error}"))),
                Ok(file) => Ok(Some(file)),
            }
        }

        fn open_at(path: &str, create: bool) -> io::Result<Self> {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
            let file =
                File::options().read(true).write(true).create(create).mode(0o600).custom_flags(flags).open(path)?;
            // Whoever can open it could make every job refuse or wait.
            let facts = file.metadata()?;
            if !facts.is_file() || facts.uid() != user() || facts.mode() & 0o077 != 0 {
                return Err(io::Error::other("it is not a file of this user's alone"));
            }
            let half_the_limit = getrlimit(Resource::Nofile).current.map_or(DESCRIPTOR, |limit| limit / 2);
            let descriptor = fcntl_dupfd_cloexec(&file, DESCRIPTOR.min(half_the_limit) as i32)?;
            fcntl_setfd(&descriptor, FdFlags::empty())?;
            Ok(Self(descriptor))
        }

        /// The locks that other processes hold among `bytes`, ascending, with those processes if they can be seen.
        pub fn locks_in(&self, bytes: Range<u64>) -> io::Result<Vec<(Range<u64>, Option<u32>)>> {
            let (mut found, mut unsearched) = (Vec::new(), vec![bytes]);
            while let Some(bytes) = unsearched.pop() {
                let lock = record_lock(&self.0, libc::F_GETLK, libc::F_WRLCK, bytes.clone())?;
                if lock.l_type != libc::F_UNLCK as libc::c_short {
                    // A length of 0 means "to the end".
                    let end = if lock.l_len == 0 {
                        bytes.end
                    } else {
                        (lock.l_start as u64 + lock.l_len as u64).min(bytes.end)
                    };
                    let held = bytes.start.max(lock.l_start as u64)..end;
                    unsearched.extend(
                        [bytes.start..held.start, held.end..bytes.end].into_iter().filter(|rest| !rest.is_empty()),
                    );
                    found.push((held, u32::try_from(lock.l_pid).ok().filter(|&id| id > 0)));
                }
            }
            found.sort_unstable_by_key(|(held, _)| held.start);
            Ok(found)
        }

        /// False if another process holds some of the bytes.
        pub fn try_lock(&self, bytes: Range<u64>) -> io::Result<bool> {
            match record_lock(&self.0, libc::F_SETLK, libc::F_WRLCK, bytes) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        }

        pub fn unlock_all(&self) -> io::Result<()> {
            record_lock(&self.0, libc::F_SETLK, libc::F_UNLCK, 0..0).map(drop)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::ops::Range;

    pub enum LockFile {}

    impl LockFile {
        pub fn open(create: bool) -> io::Result<Option<Self>> {
            if create { Err(io::ErrorKind::Unsupported.into()) } else { Ok(None) }
        }

        pub fn locks_in(&self, _: Range<u64>) -> io::Result<Vec<(Range<u64>, Option<u32>)>> {
            match *self {}
        }

        pub fn try_lock(&self, _: Range<u64>) -> io::Result<bool> {
            match *self {}
        }

        pub fn unlock_all(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
