//! What `check` reads of a pick's line. Those of version 1.0 have no `boot`, `affinity` or `keys`.

use std::borrow::Cow;
use std::ops::Deref;

use serde::Deserialize;

use crate::model::{Code, CpuSet};
use crate::place::keys_collide;

/// Its hash leaves out the sentences, which a shell's echo may have quoted word by word.
#[derive(Deserialize, Hash)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Line<'a> {
    pub format: u32,
    pub host: Word<'a>,
    pub boot: Option<Word<'a>>,
    pub rank: Option<u32>,
    pub size: Option<u32>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub node_devices: u32,
    pub affinity: Option<Word<'a>>,
    /// Written only where the lists of CPUs would not show it.
    far: Option<bool>,
    pub device: Device<'a>,
    keys: Option<Vec<Option<Word<'a>>>>,
    notes: Option<Vec<Note<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Device<'a> {
    pub key: Option<Word<'a>>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub uuid: Option<Word<'a>>,
    pub name: Option<Word<'a>>,
    pub cpus: Option<Word<'a>>,
}

#[derive(Deserialize, Hash)]
struct Note<'a> {
    #[serde(borrow)]
    code: Option<Word<'a>>,
}

/// Serde borrows a `Cow` only where it is a field itself.
#[derive(Deserialize, Hash)]
pub(super) struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Word<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::hash::Hash for Device<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (&self.key, &self.uuid).hash(hasher);
    }
}

impl Line<'_> {
    /// The keys of the rank's devices, or `None` if one has none. A card may stand for all its parts.
    pub(super) fn keys(&self) -> Option<Vec<&str>> {
        let own = self.device.key.as_deref()?;
        let mut keys: Vec<&str> = self.keys.iter().flatten().map(Option::as_deref).collect::<Option<_>>()?;
        if !keys.iter().any(|key| keys_collide(key, own)) {
            keys.push(own);
        }
        keys.sort_unstable();
        keys.dedup();
        Some(keys)
    }

    pub(super) fn is_far(&self) -> bool {
        self.far.unwrap_or_else(|| are_apart(self.affinity.as_deref(), self.device.cpus.as_deref()))
    }

    /// Whether the rank did not know its number, so that another's line may be just the same.
    pub(super) fn is_unnumbered(&self) -> bool {
        self.notes.iter().flatten().any(|note| note.code.as_deref() == Some(Code::NO_LAUNCHER.as_str()))
    }
}

/// Whether both lists of CPUs are known, and have none in common.
pub(in crate::cli) fn are_apart(one: Option<&str>, other: Option<&str>) -> bool {
    let set = |list: Option<&str>| CpuSet::parse(list?).filter(|set| !set.is_empty());
    set(one).zip(set(other)).is_some_and(|(one, other)| one.overlap(&other) == 0)
}
