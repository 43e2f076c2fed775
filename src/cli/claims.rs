//! Claims on devices, which last as long as the program that `run` becomes.
//!
//! A claim is a POSIX record lock on an empty file of the user's. Such a lock survives `exec`, no child inherits it,
//! the kernel drops it when its process ends, and `F_GETLK` names that process. The bytes that it covers say what is
//! claimed, and every version of visdev must agree on them:
//!
//! ```text
//! | a hash of the root and the card: 33 bits | level: 13 | part: 8 | compute instance, doubled: 8 |
//! ```
//! A card's bytes hold those of its parts. Programs that share a device lock it at different levels. No lock reaches
//! the last byte of its span, since the kernel would merge it with its neighbour.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use super::sys::locks::LockFile;
use super::sys::process::ancestor_ids;
use crate::list::List;
use crate::model::Key;
use crate::place::Claim;
use crate::text::{decimal, fnv1a};

const CARD: u64 = LEVEL << 13;
const LEVEL: u64 = PART << 8;
const PART: u64 = 1 << 8;

/// The claims on one node's devices.
pub struct Claims {
    file: LockFile,
    /// The start of each card's bytes.
    cards: Vec<(String, u64)>,
}

pub struct Lock {
    pub claim: Claim,
    /// Its first byte, which names it in every PID namespace.
    pub start: u64,
    /// An ancestor of this process holds it, so it is no obstacle.
    pub is_inherited: bool,
}

/// The claims that are in this process's way.
pub fn obstacles(locks: &[Lock]) -> Vec<Claim> {
    locks.iter().filter(|lock| !lock.is_inherited).map(|lock| lock.claim.clone()).collect()
}

impl Claims {
    /// `None` for a node file, and where no claim has ever been made unless this process `will_claim`.
    pub fn open(list: &List, will_claim: bool) -> io::Result<Option<Self>> {
        let Some(root) = list.files.root() else { return Ok(None) };
        let Some(file) = LockFile::open(will_claim)? else { return Ok(None) };
        let mut cards: BTreeSet<String> = list.node.cards.iter().map(|card| card.pci.to_string()).collect();
        cards.extend(list.iter().chain(list.unlisted_devices().iter()).map(|device| Key::of(device).card().to_owned()));
        let start =
            |card: &str| (fnv1a(&[root.as_os_str().as_encoded_bytes(), b"\0", card.as_bytes()].concat()) >> 31) * CARD;
        Ok(Some(Self { file, cards: cards.iter().map(|card| (card.clone(), start(card))).collect() }))
    }

    /// Every other process's locks.
    pub fn read(&self) -> io::Result<Vec<Lock>> {
        let (mut locks, mut ancestors) = (Vec::new(), None);
        for (card, first) in &self.cards {
            for (bytes, holder) in self.file.locks_in(*first..first + CARD)? {
                let (part, instance) = (bytes.start % LEVEL / PART, bytes.start % PART / 2);
                let key = match bytes.end - bytes.start {
                    1 => format!("{card}/{part}/{instance}"),
                    length if length < PART => format!("{card}/{part}"),
                    _ => card.clone(),
                };
                let is_inherited = holder.is_some_and(|id| ancestors.get_or_insert_with(ancestor_ids).contains(&id));
                locks.extend(Key::parse(&key).map(|key| Lock {
                    claim: Claim { key, holder },
                    start: bytes.start,
                    is_inherited,
                }));
            }
        }
        Ok(locks)
    }

    /// Claims all of `keys` or none, each at the lowest level that `locks` leave. So of two processes that have read the
    /// same locks, only one succeeds.
    pub fn take(&self, keys: &[Key], locks: &[Lock]) -> io::Result<bool> {
        for key in keys {
            let in_the_way = locks.iter().filter(|lock| lock.claim.key.collides(key));
            let taken: BTreeSet<u64> = in_the_way.map(|lock| lock.start % CARD / LEVEL).collect();
            let level = (0..CARD / LEVEL).find(|level| !taken.contains(level));
            let level = level.ok_or_else(|| io::Error::other(format!("{key} has too many claims already")))?;
            if !self.file.try_lock(self.bytes(key, level))? {
                return self.release().map(|()| false);
            }
        }
        Ok(true)
    }

    pub fn release(&self) -> io::Result<()> {
        self.file.unlock_all()
    }

    /// Leaves the file open, for the program that this process becomes.
    pub fn keep(self) {
        std::mem::forget(self.file);
    }

    fn bytes(&self, key: &Key, level: u64) -> Range<u64> {
        let card = self.cards.iter().find(|(card, _)| card == key.card()).map_or(0, |&(_, start)| start);
        let (start, mut numbers) = (card + level * LEVEL, key.as_str().split('/').skip(1).filter_map(decimal::<u8>));
        let (offset, length) = match (numbers.next().map(u64::from), numbers.next().map(u64::from)) {
            (Some(part), Some(instance)) => (part * PART + 2 * instance % PART, 1),
            (Some(part), None) => (part * PART, PART - 1),
            (None, _) => (0, LEVEL - 1),
        };
        start + offset..start + offset + length
    }
}
