//! Which device an entry of a mask names.

use crate::model::{Choice, Chosen, Reading, Unit};

/// What a signed number means among `count` devices.
pub(crate) fn by_number(number: i64, count: usize) -> Reading {
    match u64::try_from(number) {
        Ok(at) if at < count as u64 => Reading::Device(Choice::whole(at as usize)),
        Ok(beyond) => Reading::OutOfRange(beyond),
        Err(_) => Reading::Negative,
    }
}

/// The UUID of each unit as text, for prefixes to be matched against.
pub(crate) fn uuid_texts<'a>(units: impl IntoIterator<Item = &'a Unit>) -> Vec<Option<String>> {
    units.into_iter().map(|unit| unit.uuid.map(|uuid| uuid.to_string())).collect()
}

/// The one device whose UUID `matches` accepts.
pub(crate) fn by_unique_uuid(uuids: &[Option<String>], matches: impl Fn(&[u8]) -> bool) -> Reading {
    let mut found = (0..uuids.len()).filter(|&at| uuids[at].as_ref().is_some_and(|uuid| matches(uuid.as_bytes())));
    match (found.next(), found.next()) {
        (Some(at), None) => Reading::Device(Choice::whole(at)),
        (Some(_), Some(_)) => Reading::AmbiguousUuid,
        (None, _) => Reading::UnknownUuid,
    }
}

/// Turns the second choice of a device into a repeat.
pub(crate) fn noting_repeats(reading: Reading, chosen: &mut Chosen) -> Reading {
    match reading {
        Reading::Device(choice) if !chosen.insert(choice) => Reading::Repeat(choice),
        other => other,
    }
}
