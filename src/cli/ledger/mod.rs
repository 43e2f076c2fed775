//! The ledger: the files in which one user's visdev processes on a node record their GPU claims and their queue.
//!
//! There is no daemon. Each `visdev run` opens the ledger, reads it, adds its own claim and then calls `exec`. This
//! module only stores the data: `placement` decides what to claim, and `status` and `ps` display the result.
//! `docs/shared-server.md` describes claims for users. Read this page first, and then `record.rs`, which has the data
//! types.
//!
//! # The files
//!
//! ```text
//! /dev/shm/visdev-ledger-1000/   mode 755, one directory for each user (see directory.rs)
//!     record                     mode 644, JSON: the claims, the queue, and the places that are kept for late ranks
//!     lock                       mode 600, always empty: only its byte-range locks matter
//!     nvml                       mode 644, JSON: a one-minute cache of NVML's answers (see gpu_health.rs)
//!     draft-3fa1...              the next version of `record`, while a process is writing it
//!     nvml-draft-77c0...         the next version of `nvml`, while a process is writing it
//! ```
//!
//! A file is always replaced by `rename`. A reader therefore needs no lock, and a writer that is killed leaves the old
//! file intact. Other users can read the record, but cannot change it or take a lock.
//!
//! # The locks
//!
//! Each lock is one byte of the file `lock`. The kernel releases a lock when the last descriptor for it is closed.
//!
//! | Byte | Held by | For how long |
//! |---|---|---|
//! | 0 | the process that is changing `record` | usually less than a millisecond |
//! | 1 | the process that is asking NVML in order to fill `nvml` | up to seconds |
//! | an entry's id | the visdev process that made the entry | until every copy of its descriptor is closed |
//!
//! The last kind is called a *liveness lock*. Nobody waits for a liveness lock: other processes only test it, as a sign
//! that the entry is still in use. The sign is not exact. The program and its children inherit the descriptor, so the
//! lock can outlast the program, and a program that closes the descriptor loses the lock while it is still running.
//!
//! # The life of a claim
//!
//! Suppose that process 4711 runs `visdev run -- ./app`.
//!
//! 1. The process draws a random id, say 9042, and locks byte 9042 ([`Ledger::create`]).
//! 2. The process locks byte 0, reads the record, chooses the free GPU `0000:07:00.0`, writes a record with the claim
//!    "id 9042, PID 4711 and its start time, that GPU", and unlocks byte 0 ([`Ledger::lock`], [`Ledger::update`]).
//! 3. The process sets `VISDEV_CLAIM=9042` and calls `exec`. `./app` has the same PID and start time, and inherits the
//!    descriptor that holds byte 9042 ([`Ledger::keep_open_across_exec`]).
//! 4. `./app` exits, and nothing is written. Each later reader finds that process 4711 is gone and ignores the claim
//!    ([`Ledger::read`]). The next writer leaves the claim out of the new record.
//!
//! Step 4 checks the PID and start time, because programs often close descriptors that they have inherited. A reader
//! falls back on the liveness lock only if it cannot see the process, as from another PID namespace. For a queue entry
//! the liveness lock is always used, since a waiting process is still visdev and keeps its descriptor.
//!
//! # When a process is killed or stopped
//!
//! | The process | If killed | If stopped, as by SIGSTOP |
//! |---|---|---|
//! | has a claim | The claim ends, as in step 4. | The claim remains. |
//! | is in the queue | The entry is ignored, and later removed. | The entry stays, but later ones may pass it. |
//! | holds byte 0 | The kernel releases the lock. | After [`LOCK_TIMEOUT`], others write without the lock. |
//!
//! [`Ledger::update`] shows why writing without the lock loses no claim. A process that is waiting in the queue never
//! writes without the lock, and tries again at its next poll. A rank that has `--wait` and has other local ranks is not
//! in the queue, so that rank writes without the lock as any other process does.
//!
//! # The order of the queue
//!
//! The queue is in order of arrival, and a waiter takes only GPUs that no earlier waiter could use. If A waits for all
//! four GPUs of a node and B then waits for any one, B starts after A, even while three GPUs are idle.
//! Only waiters obey the queue: a `visdev run` without `--wait` may take those idle GPUs. `placement/queue.rs` has the
//! rule in full.

mod directory;
mod record;

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

pub use directory::other_users_claims;
use directory::{MAX_FILE_SIZE, RECORD_FILE, error_with_path};
pub use record::{Entry, EntryId, PartialStep, ProcessIdentity, Record, StepRank, Waiter, is_recent, unix_time};

use super::sys::locks::{FileId, LockFile, file_id, open_regular_file, set_mode};
use crate::list::List;
use crate::text::fnv1a;

/// The environment variable that tells a program which claims it runs inside. Its value is the claims' ids, separated
/// by commas, with the outermost claim first.
pub const CLAIM_VARIABLE: &str = "VISDEV_CLAIM";
/// How long a process waits for a lock that does not change hands.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

const LOCK_FILE: &str = "lock";
/// The start of the name of a temporary file that will be renamed to `record`.
const DRAFT_PREFIX: &str = "draft-";

/// The ledger's two mutexes. Each value is the offset of the locked byte in the lock file.
#[derive(Clone, Copy)]
pub enum Lock {
    Record = 0,
    Nvml = 1,
}

/// Returns a random id for an entry. The id is also the offset of the entry's liveness lock, so it has only 62 bits,
/// which fits a file offset, and is at least 2, which avoids the bytes of [`Lock`].
pub fn new_id() -> EntryId {
    (RandomState::new().hash_one(std::process::id()) >> 2) | 2
}

/// Returns the value of [`Entry::root_hash`] for the GPUs of `list`.
///
/// The node that `VISDEV_NODE` names gets a hash of its own, so that its claims never affect the real GPUs. Returns
/// `None` for the option `--node`, which only asks what would happen on another node, and claims nothing.
pub fn root_hash(list: &List) -> Option<u64> {
    let path = match &list.node_variable {
        // The name of an example is not a file.
        Some(node) => node.canonicalize().unwrap_or_else(|_| node.clone()),
        None => list.files.canonical_root()?,
    };
    Some(fnv1a(path.as_os_str().as_encoded_bytes()))
}

/// Returns a hash of a list of strings, in which `None` stands for a missing value such as an unset variable.
///
/// Use this function for a hash that another process compares. That process may have been built by another release of
/// Rust, and the results of `DefaultHasher` and of `#[derive(Hash)]` may change between releases.
pub fn stable_hash(strings: impl IntoIterator<Item = Option<OsString>>) -> u64 {
    let mut bytes = Vec::new();
    for string in strings {
        if let Some(string) = string {
            bytes.push(b'=');
            bytes.extend_from_slice(string.as_encoded_bytes());
        }
        bytes.push(0);
    }
    fnv1a(&bytes)
}

/// An open ledger of the current user.
pub struct Ledger {
    directory: PathBuf,
    lock_file: LockFile,
    /// The entry whose liveness lock this process holds, if any.
    own_id: Option<EntryId>,
}

/// A value that changes whenever the record is replaced. Waiters compare it to avoid parsing an unchanged record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RecordVersion {
    file: FileId,
    modified: SystemTime,
}

impl Ledger {
    /// Opens the user's ledger for reading. Returns `None` if the user has no ledger yet.
    pub fn open() -> io::Result<Option<Self>> {
        directory::find()?.map(|directory| Self::open_in(directory, None)).transpose()
    }

    /// Opens the user's ledger, creating it if necessary, and takes the liveness lock of the entry `own_id`.
    pub fn create(own_id: EntryId) -> io::Result<Self> {
        let ledger = Self::open_in(directory::find_or_create()?, Some(own_id))?;
        ledger.lock_file.try_lock(own_id)?;
        Ok(ledger)
    }

    fn open_in(directory: PathBuf, own_id: Option<EntryId>) -> io::Result<Self> {
        let path = directory.join(LOCK_FILE);
        let lock_file = LockFile::open(&path).map_err(|error| error_with_path(&path, &error))?;
        Ok(Self { directory, lock_file, own_id })
    }

    /// Returns the device and inode of the open lock file. Two ranks compare these to find out whether they use the
    /// same ledger, which they do not if each is in a container with its own `/dev/shm`.
    pub fn identity(&self) -> Option<FileId> {
        Some(file_id(&self.lock_file.metadata().ok()?))
    }

    /// Returns whether the ledger has been deleted since it was opened, as by a job's epilogue.
    pub fn is_removed(&self) -> bool {
        let on_disk = fs::metadata(self.directory.join(LOCK_FILE)).ok().map(|metadata| file_id(&metadata));
        on_disk != self.identity()
    }

    /// Returns the version of the stored record, or `None` if there is no record.
    pub fn version(&self) -> Option<RecordVersion> {
        let metadata = fs::symlink_metadata(self.directory.join(RECORD_FILE)).ok()?;
        Some(RecordVersion { file: file_id(&metadata), modified: metadata.modified().ok()? })
    }

    /// Returns the record exactly as it is stored, including the entries of processes that have ended. A record that
    /// cannot be read is returned as an empty one, with [`Record::read_error`] set.
    pub fn read_stored(&self) -> Record {
        self.read_file(RECORD_FILE)
            .unwrap_or_else(|error| Record { read_error: Some(error.to_string()), ..Record::default() })
    }

    /// Returns the record without the claims of processes that have ended. The queue is not filtered.
    pub fn read(&self) -> Record {
        let mut record = self.read_stored();
        record.remove_ended_claims(|id| self.is_liveness_lock_held(id));
        record
    }

    /// Returns whether some process holds the liveness lock of the entry `id`. For a waiter, that means that the waiter
    /// is still running. For a claim, the lock is only a fallback: see [`Record::remove_ended_claims`].
    pub fn is_liveness_lock_held(&self, id: EntryId) -> bool {
        // The kernel does not report this process's own lock as a conflict.
        self.own_id == Some(id) || self.lock_file.is_locked(id).unwrap_or(false)
    }

    /// Reads the record, calls `change` on it and stores the result, as one atomic step. Returns what `change` returns.
    /// If another writer interferes, the whole step is repeated, so `change` may be called more than once.
    ///
    /// The caller should hold [`Lock::Record`], but the step is atomic even without the lock. Each writer creates its
    /// draft file, deletes all other drafts, and only then reads the record. For example:
    ///
    /// 1. A takes the lock, creates `draft-a`, reads the record, and is stopped.
    /// 2. B gives up on the lock after 5 s. B creates `draft-b`, deletes `draft-a`, reads the record, adds its claim,
    ///    and renames `draft-b` to `record`.
    /// 3. A is continued. A's copy of the record lacks B's claim, but A's `rename` fails because `draft-a` is gone.
    ///    A starts again, and now reads B's claim.
    pub fn update<T>(&self, mut change: impl FnMut(&mut Record) -> T) -> io::Result<T> {
        loop {
            let (draft_path, draft_file) = self.create_draft(DRAFT_PREFIX)?;
            let mut record = self.read();
            record.queue.retain(|waiter| self.is_liveness_lock_held(waiter.entry.id));
            let result = change(&mut record);
            match self.commit_draft(&draft_path, draft_file, &record, RECORD_FILE) {
                Ok(()) => return Ok(result),
                // A random delay of up to 20 ms keeps two writers from deleting each other's drafts for ever.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    std::thread::sleep(Duration::from_micros(new_id() % 20_000))
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Parses the JSON file `name` in the ledger's directory. Returns the default value if the file does not exist.
    pub fn read_file<T: serde::de::DeserializeOwned + Default>(&self, name: &str) -> io::Result<T> {
        let path = self.directory.join(name);
        match directory::read_json(&path, MAX_FILE_SIZE) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
            result => result.map_err(|error| error_with_path(&path, &error)),
        }
    }

    /// Replaces the JSON file `name` in the ledger's directory. For the record, use [`Self::update`] instead.
    pub fn write_file(&self, name: &str, value: &impl serde::Serialize) -> io::Result<()> {
        let (draft_path, draft_file) = self.create_draft(&format!("{name}-{DRAFT_PREFIX}"))?;
        self.commit_draft(&draft_path, draft_file, value, name)
    }

    /// Creates an empty temporary file, whose name is `prefix` followed by a random number. Then deletes all other
    /// files with that prefix, such as the draft of a writer that was killed.
    fn create_draft(&self, prefix: &str) -> io::Result<(PathBuf, File)> {
        let path = self.directory.join(format!("{prefix}{:x}", new_id()));
        let (file, _) = open_regular_file(&path, File::options().write(true).create_new(true))
            .map_err(|error| error_with_path(&path, &error))?;
        for other in fs::read_dir(&self.directory)?.flatten() {
            if other.path() != path && other.file_name().to_string_lossy().starts_with(prefix) {
                // The draft's writer may have renamed the file in the meantime.
                let _ = fs::remove_file(other.path());
            }
        }
        Ok((path, file))
    }

    /// Writes `value` to a draft, makes the draft readable by all users, and renames it to `name`. Fails with
    /// `NotFound` if another writer has deleted the draft.
    fn commit_draft(&self, draft: &Path, mut file: File, value: &impl serde::Serialize, name: &str) -> io::Result<()> {
        let path = self.directory.join(name);
        let written = file.write_all(&serde_json::to_vec(value)?).and_then(|()| set_mode(draft, 0o644));
        written.and_then(|()| fs::rename(draft, &path)).map_err(|error| {
            let _ = fs::remove_file(draft);
            error_with_path(&path, &error)
        })
    }

    /// Waits for a lock and takes it. Returns `None` if a single other process holds the lock for longer than
    /// `timeout`, as happens when that process is stopped.
    ///
    /// Hundreds of ranks may take [`Lock::Record`] one after another, which can last longer than `timeout` although
    /// nobody is stuck. So each process that had to wait updates the lock file's modification time once it has the
    /// lock, and the timeout for [`Lock::Record`] starts again whenever that time changes.
    pub fn lock(&self, lock: Lock, timeout: Duration) -> io::Result<Option<LockGuard<'_>>> {
        let started = Instant::now();
        // The modification time that was last read, and when that value was first seen. `None` until a try has failed.
        let mut last_change = None;
        while !self.lock_file.try_lock(lock as u64)? {
            let modified = match lock {
                Lock::Record => self.lock_file.metadata().and_then(|metadata| metadata.modified()).ok(),
                Lock::Nvml => None,
            };
            match last_change {
                Some((last_modified, seen_at)) if last_modified == modified => {
                    if Instant::now() > seen_at + timeout {
                        return Ok(None);
                    }
                }
                _ => last_change = Some((modified, Instant::now())),
            }
            // Poll quickly at first, since the lock is usually held for less than a millisecond, and then back off.
            std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(50)));
        }
        let guard = LockGuard { lock_file: &self.lock_file, lock };
        let had_to_wait = last_change.is_some();
        if had_to_wait {
            self.lock_file.touch()?;
        }
        Ok(Some(guard))
    }

    /// Lets the program that this process is about to `exec` inherit the liveness lock.
    pub fn keep_open_across_exec(&self) -> io::Result<()> {
        self.lock_file.keep_open_across_exec()
    }
}

/// A lock that this process holds. Dropping the guard releases the lock.
pub struct LockGuard<'a> {
    lock_file: &'a LockFile,
    lock: Lock,
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        // Unlocking a byte of an open file fails only if the kernel is out of memory.
        let _ = self.lock_file.unlock(self.lock as u64);
    }
}
