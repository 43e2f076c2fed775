//! What tells a device from every other on its node, and when two are in each other's way.

use std::fmt;
use std::sync::Arc;

use super::device::Device;
use crate::text::{is_printable, parse_decimal};

/// A device's [key](Device::key): its card, then `/part`, then `/compute instance`. A card sorts just before its parts.
///
/// An SR-IOV virtual function counts as a part of its card, so its key starts with the card's address, as in
/// `0000:18:00.0/0000:18:00.3`. Users see the key without that prefix, which is what `Display` gives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<str>);

impl Key {
    /// A device with neither an address nor a UUID has no key, and only its ordinal tells it from the others.
    pub(crate) fn from_device(device: &Device) -> Self {
        Self(match (device.key(), device.info.physical_function) {
            (Some(key), None) => key.into(),
            (Some(key), Some(card)) => format!("{card}/{key}").into(),
            (None, _) => format!("ordinal-{}", device.ordinal()).into(),
        })
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        (!text.is_empty() && is_printable(text)).then(|| Self(text.into()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn card(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// Whether this is a whole card.
    pub(crate) fn is_card(&self) -> bool {
        !self.0.contains('/')
    }

    /// The key as [`Device::key`] gives it.
    pub(crate) fn public(&self) -> &str {
        self.0.split_once('/').map(|(_, rest)| rest).filter(|rest| rest.contains(':')).unwrap_or(&self.0)
    }

    pub(crate) fn part(&self) -> Option<u32> {
        parse_decimal(self.public().split('/').nth(1)?)
    }

    /// The MIG compute instance.
    pub(crate) fn instance(&self) -> Option<u32> {
        parse_decimal(self.public().split('/').nth(2)?)
    }

    pub(crate) fn collides(&self, other: &Self) -> bool {
        keys_collide(&self.0, &other.0)
    }

    pub(crate) fn collides_with_any(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.collides(other))
    }

    /// Whether `other` is this device, or a part of it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.collides(other)
    }
}

#[cfg(feature = "cli")]
impl serde::Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.0)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?).ok_or_else(|| serde::de::Error::custom("a key is not printable"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.public())
    }
}

/// Whether two [keys](crate::Device::key) from one host are the same device, or a card and a part of it.
///
/// ```
/// assert!(visdev::keys_collide("0000:18:00.0", "0000:18:00.0/1"));
/// assert!(!visdev::keys_collide("0000:18:00.0/0", "0000:18:00.0/1"));
/// ```
pub fn keys_collide(one: &str, other: &str) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    longer.strip_prefix(shorter).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Cuts `sorted`, which is in the order of its keys, into runs in which every key collides with the first.
pub(crate) fn colliding<T>(sorted: &[T], key: impl Fn(&T) -> &str) -> Vec<&[T]> {
    let (mut runs, mut rest) = (Vec::new(), sorted);
    while let [first, ..] = rest {
        let (run, after) = rest.split_at(rest.iter().take_while(|other| keys_collide(key(first), key(other))).count());
        runs.push(run);
        rest = after;
    }
    runs
}
