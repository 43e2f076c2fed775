//! The ledger: one user's claims and queue on this node. `docs/claims.md` describes it for users.
//!
//! ```text
//! /dev/shm/visdev-ledger-1000/     the folder, which only its user can write to
//!     record                       the claims, the queue and the kept places, as JSON that anyone may read
//!     lock                         an empty file that only the user can open, whose bytes are locked
//!     nvml                         NVML's answers of the last minute
//! ```
//!
//! A file is replaced by a rename, so readers need no lock, and a writer that is killed leaves the old file whole.

mod folder;
mod process;
mod record;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

pub use folder::other_users_claims;
pub use process::Process;
pub use record::{Entry, Record, Step, StepRank, Waiter};

use super::sys::locks::{LockFile, identity, open_plain, set_mode};
use crate::text::escaped_path;

const RECORD: &str = "record";
const LOCK: &str = "lock";
/// Starts the name of a file that is being written.
const DRAFT: &str = "draft-";
/// How long a process waits for one holder of a lock.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// The bytes of the lock file. Each entry of the record has one more, whose number is the entry's id.
#[derive(Clone, Copy)]
pub enum Lock {
    Record = 0,
    Nvml = 1,
}

/// The id of a claim or of a waiter.
pub type Id = u64;

/// An id that no other entry has, and that is a valid offset in a file.
pub fn new_id() -> Id {
    RandomState::new().hash_one(std::process::id()) >> 2 | 2
}

/// Seconds on a clock that all the node's processes share.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// Whether something that was made at the time `made` is less than a minute old.
pub fn is_recent(made: u64) -> bool {
    now().abs_diff(made) < 60
}

pub struct Ledger {
    folder: PathBuf,
    lock_file: LockFile,
    /// The id of this process's own entry, whose byte it has locked.
    own: Option<Id>,
}

/// Changes whenever the record is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version((u64, u64), SystemTime);

impl Ledger {
    /// This user's ledger, or `None` if there is none yet.
    pub fn open() -> io::Result<Option<Self>> {
        folder::find()?.map(|folder| Self::open_at(folder, None)).transpose()
    }

    /// This user's ledger, which is made if there is none. The process takes the lock that shows that the entry `own` is
    /// alive.
    pub fn create(own: Id) -> io::Result<Self> {
        let ledger = Self::open_at(folder::find_or_create()?, Some(own))?;
        ledger.lock_file.try_lock(own)?;
        Ok(ledger)
    }

    fn open_at(folder: PathBuf, own: Option<Id>) -> io::Result<Self> {
        let path = folder.join(LOCK);
        Ok(Self { lock_file: LockFile::open(&path).map_err(|error| at(&path, &error))?, folder, own })
    }

    /// What tells this ledger from that of a container with a `/dev/shm` of its own.
    pub fn identity(&self) -> Option<(u64, u64)> {
        Some(identity(&self.lock_file.metadata().ok()?))
    }

    /// Whether the ledger has been removed, as by a job's epilogue.
    pub fn is_removed(&self) -> bool {
        fs::metadata(self.folder.join(LOCK)).ok().map(|file| identity(&file)) != self.identity()
    }

    pub fn version(&self) -> Option<Version> {
        let file = fs::symlink_metadata(self.folder.join(RECORD)).ok()?;
        Some(Version(identity(&file), file.modified().ok()?))
    }

    /// The record as it is stored, with entries whose processes may have ended. A damaged record counts as empty.
    pub fn read_stored(&self) -> Record {
        self.read_file(RECORD).unwrap_or_else(|error| Record { damage: Some(error.to_string()), ..Record::default() })
    }

    /// The record without the claims whose processes have ended.
    pub fn read(&self) -> Record {
        let mut record = self.read_stored();
        record.drop_ended_claims(|id| self.is_alive(id));
        record
    }

    /// Whether some process still holds the lock of this entry.
    pub fn is_alive(&self, id: Id) -> bool {
        self.own == Some(id) || self.lock_file.is_locked(id).unwrap_or(false)
    }

    /// Reads the record, lets `change` alter it and stores it, all in one atomic step. `change` may be called again.
    ///
    /// The caller should hold [`Lock::Record`]. But the step is atomic even if another process has gone on without the
    /// lock, because its holder was stopped: each writer makes its draft, removes all other drafts, and only then reads
    /// the record. So of two writers that have read the same record, one finds its draft gone, and starts again.
    pub fn update<T>(&self, mut change: impl FnMut(&mut Record) -> T) -> io::Result<T> {
        loop {
            let (draft, file) = self.new_draft(DRAFT)?;
            for other in fs::read_dir(&self.folder)?.flatten().filter(|other| other.path() != draft) {
                if other.file_name().to_string_lossy().starts_with(DRAFT) {
                    // The draft's writer may have renamed the file meanwhile.
                    let _ = fs::remove_file(other.path());
                }
            }
            let mut record = self.read();
            record.queue.retain(|waiter| self.is_alive(waiter.entry.id));
            let outcome = change(&mut record);
            match self.publish(&draft, file, &record, RECORD) {
                // A random pause keeps two such writers from undoing each other again and again.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    std::thread::sleep(Duration::from_micros(new_id() % 20_000))
                }
                stored => return stored.map(|()| outcome),
            }
        }
    }

    /// One of the ledger's JSON files. A missing file gives the default.
    pub fn read_file<T: serde::de::DeserializeOwned + Default>(&self, name: &str) -> io::Result<T> {
        let path = self.folder.join(name);
        match folder::read_json(&path, folder::LARGEST_RECORD) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
            outcome => outcome.map_err(|error| at(&path, &error)),
        }
    }

    /// Replaces one of the ledger's JSON files other than the record.
    pub fn write_file(&self, name: &str, value: &impl serde::Serialize) -> io::Result<()> {
        let (draft, file) = self.new_draft(name)?;
        self.publish(&draft, file, value, name)
    }

    fn new_draft(&self, prefix: &str) -> io::Result<(PathBuf, File)> {
        let path = self.folder.join(format!("{prefix}{:x}", new_id()));
        let (file, _) =
            open_plain(&path, File::options().write(true).create_new(true)).map_err(|error| at(&path, &error))?;
        Ok((path, file))
    }

    fn publish(&self, draft: &Path, mut file: File, value: &impl serde::Serialize, name: &str) -> io::Result<()> {
        let path = self.folder.join(name);
        let stored = file.write_all(&serde_json::to_vec(value)?).and_then(|()| set_mode(draft, 0o644));
        stored.and_then(|()| fs::rename(draft, &path)).map_err(|error| {
            let _ = fs::remove_file(draft);
            at(&path, &error)
        })
    }

    /// Takes a lock, which is released when the result is dropped. `None` if one other process keeps it for longer than
    /// `patience`, as when that process is stopped.
    pub fn lock(&self, lock: Lock, patience: Duration) -> io::Result<Option<Locked<'_>>> {
        let (started, mut holder) = (Instant::now(), None);
        while !self.lock_file.try_lock(lock as u64)? {
            // Each process that has waited for a lock touches the file, so a long line of holders is told from one that is stuck.
            let touched =
                matches!(lock, Lock::Record).then(|| self.lock_file.metadata().and_then(|file| file.modified()).ok());
            match holder {
                Some((seen, since)) if seen == touched && Instant::now() > since + patience => return Ok(None),
                Some((seen, _)) if seen == touched => {}
                _ => holder = Some((touched, Instant::now())),
            }
            // The lock is usually held for less than a millisecond, but hundreds of ranks may be waiting for it.
            std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(50)));
        }
        let locked = Locked(self, lock);
        if holder.is_some() {
            self.lock_file.touch()?;
        }
        Ok(Some(locked))
    }

    /// Lets the program that this process becomes hold the lock of its claim.
    pub fn keep_over_exec(&self) -> io::Result<()> {
        self.lock_file.keep_over_exec()
    }
}

pub struct Locked<'a>(&'a Ledger, Lock);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Unlocking a byte of an open file fails only if the kernel is out of memory.
        let _ = self.0.lock_file.unlock(self.1 as u64);
    }
}

/// The error with the path that it is about.
fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", escaped_path(path)))
}
