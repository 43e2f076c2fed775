//! Finds the ledgers' folders in `/dev/shm`, where any user can make a file of any name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::process::Life;
use super::record::Entry;
use super::{RECORD, at};
use crate::cli::sys::locks::{open_plain, owner, set_mode};
use crate::model::limits;
use crate::sys::user;
use crate::text::parse_decimal;

const SHARED_MEMORY: &str = "/dev/shm";
const PREFIX: &str = "visdev-ledger-";
/// A record with the most ranks that a node may have takes about 1 MB.
pub(super) const LARGEST_RECORD: u64 = 4 << 20;
/// How much is read of all the other users' records together.
const OTHER_RECORDS: u64 = 8 << 20;

/// This user's id outside the user namespace, since everybody is root inside a rootless container.
fn outer_user() -> u32 {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let outer = |line: &str| {
        let [inner, outer, length] =
            line.split_whitespace().filter_map(parse_decimal).collect::<Vec<u32>>().try_into().ok()?;
        outer.checked_add(user().checked_sub(inner).filter(|&offset| offset < length)?)
    };
    map.lines().find_map(outer).unwrap_or_else(user)
}

fn usual_path() -> PathBuf {
    format!("{SHARED_MEMORY}/{PREFIX}{}", outer_user()).into()
}

/// The ledgers' folders among the first `limit` files of `/dev/shm`, each with its owner.
fn folders(limit: usize) -> impl Iterator<Item = (PathBuf, u32)> {
    let entries = fs::read_dir(SHARED_MEMORY).into_iter().flatten().flatten().take(limit);
    let named = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    let with_owner =
        |entry: fs::DirEntry| Some((entry.path(), owner(&entry.metadata().ok().filter(fs::Metadata::is_dir)?)));
    named.filter_map(with_owner)
}

/// This user's folder. It has the usual name, unless another user had taken that name, or the user's id cannot be told
/// from inside nested user namespaces.
pub(super) fn find() -> io::Result<Option<PathBuf>> {
    let usual = usual_path();
    match fs::symlink_metadata(&usual) {
        Ok(folder) if owner(&folder) == user() && folder.is_dir() => Ok(Some(usual)),
        Ok(file) if owner(&file) == user() => Err(at(&usual, &io::Error::other("it is not a folder; remove it"))),
        // With a limit here, another user could hide the folder behind files of their own.
        _ => Ok(folders(usize::MAX).filter(|&(_, owner)| owner == user()).map(|(path, _)| path).min()),
    }
}

pub(super) fn find_or_create() -> io::Result<PathBuf> {
    // Processes that start together try the same names in the same order, and so arrive at one folder.
    for attempt in 0..limits::FOLDER {
        if let Some(folder) = find()? {
            set_mode(&folder, 0o755).map_err(|error| at(&folder, &error))?;
            return Ok(folder);
        }
        let usual = usual_path();
        let free = |number| match number {
            0 => usual.clone(),
            _ => usual.with_extension(number.to_string()),
        };
        let is_anothers =
            |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|file| owner(&file) != user() || !file.is_dir());
        let path = (attempt..).map(free).find(|path| !is_anothers(path)).unwrap_or(usual.clone());
        match fs::create_dir(&path) {
            Ok(()) if is_anothers(&path) => {
                fs::remove_dir(&path)?;
                return Err(at(&path, &io::Error::other("the file system gives it another owner")));
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(at(&path, &error)),
            _ => {}
        }
    }
    Err(io::Error::other("other users have taken every name for the ledger"))
}

pub(super) fn read_json<T: serde::de::DeserializeOwned>(path: &Path, limit: u64) -> io::Result<T> {
    let (file, facts) = open_plain(path, File::options().read(true))?;
    if facts.len() > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    let mut text = Vec::with_capacity(facts.len() as usize + 1);
    file.take(limit).read_to_end(&mut text)?;
    // The parser's message could quote the file.
    serde_json::from_slice(&text).map_err(|_| io::Error::other("it is damaged"))
}

/// The claims of other users on the devices under `root`, each with its user's id.
///
/// Their ledgers are untrusted. One that cannot be read is ignored, and so is a claim whose process cannot be shown to
/// exist.
pub fn other_users_claims(root: u64) -> Vec<(Entry, u32)> {
    #[derive(serde::Deserialize)]
    struct Claims {
        claims: Vec<Entry>,
    }
    let (mut found, mut budget) = (Vec::new(), OTHER_RECORDS);
    for (folder, owner) in folders(limits::FOLDER).filter(|&(_, owner)| owner != user()) {
        let path = folder.join(RECORD);
        let size = fs::symlink_metadata(&path).map_or(0, |file| file.len());
        if !(1..=budget.min(LARGEST_RECORD)).contains(&size) {
            continue;
        }
        budget -= size;
        // The record may have been replaced by a somewhat longer one meanwhile.
        let Ok(Claims { claims }) = read_json(&path, 2 * size + 4096) else { continue };
        let is_live = |claim: &Entry| {
            claim.root == root && matches!(claim.process.life(), Life::Running | Life::Stopped | Life::Hidden)
        };
        let mut devices = 0;
        let is_plausible = |claim: &Entry| {
            devices += claim.keys.len().max(1);
            devices <= 2 * limits::RANKS
        };
        found.extend(claims.into_iter().take_while(is_plausible).filter(is_live).map(|claim| (claim, owner)));
    }
    found
}
