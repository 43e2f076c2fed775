//! Finds and creates ledger directories in `/dev/shm`, and reads the ledgers of other users.
//!
//! Any user can create a file of any name in `/dev/shm`, so a name proves nothing. A directory is a user's ledger only
//! if that user owns it, and everything that is read from another user's directory has a size limit.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::record::{Entry, ProcessState};
use crate::cli::sys::locks::{open_regular_file, owner, set_mode};
use crate::model::limits;
use crate::sys::user;
use crate::text::{escaped_path, parse_decimal};

const SHARED_MEMORY: &str = "/dev/shm";
const DIRECTORY_PREFIX: &str = "visdev-ledger-";
pub(super) const RECORD_FILE: &str = "record";
/// The largest ledger file that is read, in bytes. The claims of the most ranks that a node may have take about 1 MB,
/// and `Record::enqueue` keeps the queue within the rest.
pub(super) const MAX_FILE_SIZE: u64 = 4 << 20;
/// The most bytes that are read from the records of all other users together.
const MAX_OTHER_RECORDS_SIZE: u64 = 8 << 20;

/// Returns the current user's id outside the user namespace. Inside a rootless container every user is root, so the id
/// inside would give all users the same directory name.
///
/// Each line of `uid_map` has the first id inside, the first id outside, and the number of ids. With the line
/// `0 1000 1`, user 0 inside is user 1000 outside.
fn user_outside_namespace() -> u32 {
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let translate = |line: &str| {
        let numbers: Vec<u32> = line.split_whitespace().filter_map(parse_decimal).collect();
        let [first_inside, first_outside, count] = numbers.try_into().ok()?;
        let offset = user().checked_sub(first_inside)?;
        if offset < count { first_outside.checked_add(offset) } else { None }
    };
    uid_map.lines().find_map(translate).unwrap_or_else(user)
}

/// Returns the usual path of the user's ledger, such as `/dev/shm/visdev-ledger-1000`.
fn default_path() -> PathBuf {
    format!("{SHARED_MEMORY}/{DIRECTORY_PREFIX}{}", user_outside_namespace()).into()
}

/// Returns the path and the owner of each ledger directory among the first `limit` entries of `/dev/shm`.
fn ledger_directories(limit: usize) -> impl Iterator<Item = (PathBuf, u32)> {
    let entries = fs::read_dir(SHARED_MEMORY).into_iter().flatten().flatten().take(limit);
    entries.filter_map(|entry| {
        if !entry.file_name().as_encoded_bytes().starts_with(DIRECTORY_PREFIX.as_bytes()) {
            return None;
        }
        let metadata = entry.metadata().ok()?;
        metadata.is_dir().then(|| (entry.path(), owner(&metadata)))
    })
}

/// Returns the current user's ledger directory, or `None` if there is none.
///
/// The directory is normally at [`default_path`]. It has another name if another user took that name first, or if the
/// user's id cannot be determined from inside nested user namespaces.
pub(super) fn find() -> io::Result<Option<PathBuf>> {
    let path = default_path();
    match fs::symlink_metadata(&path) {
        Ok(metadata) if owner(&metadata) == user() && metadata.is_dir() => Ok(Some(path)),
        Ok(metadata) if owner(&metadata) == user() => {
            Err(error_with_path(&path, &io::Error::other("this path is not a directory; remove it")))
        }
        // The search has no limit, because another user could otherwise hide the directory behind many other files.
        _ => Ok(ledger_directories(usize::MAX).filter(|&(_, owner)| owner == user()).map(|(path, _)| path).min()),
    }
}

/// Returns the current user's ledger directory, and creates the directory if there is none.
///
/// The names tried are `visdev-ledger-1000`, `visdev-ledger-1000.1`, `visdev-ledger-1000.2` and so on. Processes that
/// start together try the same names in the same order, and therefore all end up with the same directory.
pub(super) fn find_or_create() -> io::Result<PathBuf> {
    for attempt in 0..limits::DIRECTORY_ENTRIES {
        if let Some(directory) = find()? {
            set_mode(&directory, 0o755).map_err(|error| error_with_path(&directory, &error))?;
            return Ok(directory);
        }
        let default = default_path();
        let candidate = |suffix| match suffix {
            0 => default.clone(),
            _ => default.with_extension(suffix.to_string()),
        };
        let path = (attempt..).map(candidate).find(|path| !is_name_taken(path)).unwrap_or(default.clone());
        match fs::create_dir(&path) {
            Ok(()) if is_name_taken(&path) => {
                fs::remove_dir(&path)?;
                return Err(error_with_path(
                    &path,
                    &io::Error::other("the file system makes another user the owner of the new directory"),
                ));
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error_with_path(&path, &error)),
            // Either this process or another one has created the directory. The next `find` checks who owns it.
            _ => {}
        }
    }
    Err(io::Error::other("other users have taken every possible name for visdev's directory in /dev/shm"))
}

/// Returns whether `path` exists and is anything other than a directory of the current user.
fn is_name_taken(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| owner(&metadata) != user() || !metadata.is_dir())
}

/// Parses a JSON file. Fails if the file is not a regular file, or has more than `limit` bytes.
pub(super) fn read_json<T: serde::de::DeserializeOwned>(path: &Path, limit: u64) -> io::Result<T> {
    let (file, metadata) = open_regular_file(path, File::options().read(true))?;
    if metadata.len() > limit {
        return Err(io::Error::other(format!("the file is larger than {limit} bytes")));
    }
    let mut text = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit).read_to_end(&mut text)?;
    // The parser's own message is not shown, because it could quote the contents of the file.
    serde_json::from_slice(&text).map_err(|_| io::Error::other("the file is damaged"))
}

/// Returns the live claims of other users that have this `root_hash`, each with the id of its user.
///
/// Other users' ledgers are not trusted. A ledger that cannot be read is ignored, and so is a claim whose process
/// cannot be shown to exist.
pub fn other_users_claims(root_hash: u64) -> Vec<(Entry, u32)> {
    /// The only part of another user's record that is parsed.
    #[derive(serde::Deserialize)]
    struct ClaimsOnly {
        claims: Vec<Entry>,
    }
    let mut live_claims = Vec::new();
    let mut bytes_left = MAX_OTHER_RECORDS_SIZE;
    for (directory, owner) in ledger_directories(limits::DIRECTORY_ENTRIES).filter(|&(_, owner)| owner != user()) {
        let path = directory.join(RECORD_FILE);
        let size = fs::symlink_metadata(&path).map_or(0, |metadata| metadata.len());
        if size == 0 || size > bytes_left.min(MAX_FILE_SIZE) {
            continue;
        }
        bytes_left -= size;
        // The record may have been replaced by a somewhat longer one since its size was read.
        let Ok(ClaimsOnly { claims }) = read_json(&path, 2 * size + 4096) else { continue };
        let mut device_count = 0;
        for claim in claims {
            // Each claim costs a read in `/proc`, so stop at more devices than a real record would have.
            device_count += claim.keys.len().max(1);
            if device_count > 2 * limits::RANKS_PER_NODE {
                break;
            }
            if claim.root_hash == root_hash
                && matches!(claim.process.state(), ProcessState::Running | ProcessState::Stopped | ProcessState::Hidden)
            {
                live_claims.push((claim, owner));
            }
        }
    }
    live_claims
}

/// Returns an error of the same kind whose message starts with `path`.
pub(super) fn error_with_path(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", escaped_path(path)))
}
