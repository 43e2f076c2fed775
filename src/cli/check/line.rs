//! What `check` reads of a pick's line.

use serde::Deserialize;

use crate::model::{Code, CpuSet, keys_collide};
use crate::output::pick_line::{PickLine, Word};

/// Its hash leaves out the sentences, which a shell's echo may have quoted word by word.
pub(super) type Line<'a> = PickLine<'a, DeviceFields<'a>, NoteFields<'a>>;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct DeviceFields<'a> {
    pub key: Option<Word<'a>>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub uuid: Option<Word<'a>>,
    pub name: Option<Word<'a>>,
    pub cpus: Option<Word<'a>>,
}

#[derive(Deserialize, Hash)]
pub(super) struct NoteFields<'a> {
    #[serde(borrow)]
    code: Option<Word<'a>>,
}

impl std::hash::Hash for DeviceFields<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (&self.key, &self.uuid).hash(hasher);
    }
}

impl Line<'_> {
    /// The keys of the rank's devices, or `None` if one has none. A card may stand for all its parts.
    pub(super) fn all_keys(&self) -> Option<Vec<&str>> {
        let Some(device) = &self.device else { return Some(Vec::new()) };
        let own = device.key.as_deref()?;
        let mut keys: Vec<&str> = self.keys.iter().flatten().map(Option::as_deref).collect::<Option<_>>()?;
        if !keys.iter().any(|key| keys_collide(key, own)) {
            keys.push(own);
        }
        keys.sort_unstable();
        keys.dedup();
        Some(keys)
    }

    /// The rank's CPUs and its device's, if the line had room for them.
    pub(super) fn cpus(&self) -> Option<(&str, &str)> {
        self.affinity.as_deref().zip(self.device.as_ref()?.cpus.as_deref())
    }

    /// The lines of 1.1 say so only where their lists of CPUs would not show it.
    pub(super) fn is_far(&self) -> bool {
        let set = |list: &str| CpuSet::parse(list).unwrap_or_default();
        self.far.unwrap_or_else(|| self.cpus().is_some_and(|(own, near)| set(own).is_known_disjoint(&set(near))))
    }

    /// Whether the rank did not know its number, so that another's line may be just the same.
    pub(super) fn is_unnumbered(&self) -> bool {
        self.notes.iter().flatten().any(|note| note.code.as_deref() == Some(Code::NO_LAUNCHER.as_str()))
    }
}
