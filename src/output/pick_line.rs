//! A pick's line of JSON, as it is written and as `check` reads it. Those of earlier versions lack some fields.

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Serialize, Serializer};

use super::json::FORMAT;
use crate::model::{Device, Note};
use crate::place::Pick;

/// `D` is its device and `N` a note, of which a reader needs only a little.
#[derive(Serialize, Deserialize, Hash)]
#[serde(bound(deserialize = "'de: 'a, D: Deserialize<'de>, N: Deserialize<'de>"))]
pub(crate) struct PickLine<'a, D, N> {
    pub format: u32,
    pub host: Word<'a>,
    pub launcher: Option<Word<'a>>,
    pub job: Option<Word<'a>>,
    pub rank: Option<u32>,
    pub size: Option<u32>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub node_devices: u32,
    pub boot: Option<Word<'a>>,
    pub affinity: Option<Word<'a>>,
    pub far: Option<bool>,
    /// It is null for a rank that needs no GPU, but never missing.
    #[serde(deserialize_with = "Option::deserialize")]
    pub device: Option<D>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<Option<Word<'a>>>>,
    pub notes: Option<Vec<N>>,
}

/// Serde borrows a `Cow` only where it is a field itself.
#[derive(Serialize, Deserialize, Hash)]
pub(crate) struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> From<&'a str> for Word<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl Deref for Word<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> PickLine<'a, Device, &'a Note> {
    pub(crate) fn of(pick: &'a Pick) -> Self {
        let keys = pick.devices().iter().map(|device| device.key().map(Word::from));
        Self {
            format: FORMAT,
            host: pick.host().into(),
            launcher: pick.launcher().map(|launcher| launcher.as_str().into()),
            job: pick.job().map(Word::from),
            rank: pick.rank(),
            size: pick.size(),
            local_rank: pick.local_rank(),
            local_size: pick.local_size(),
            node_devices: pick.node_devices() as u32,
            boot: pick.boot().map(Word::from),
            affinity: pick.affinity().map(Word::from),
            far: Some(pick.is_far),
            device: pick.devices().first().cloned(),
            keys: (keys.len() > 1).then(|| keys.collect()),
            notes: Some(pick.notes().iter().collect()),
        }
    }
}

impl Serialize for Pick {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        PickLine::of(self).serialize(to)
    }
}
