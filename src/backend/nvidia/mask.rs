//! `CUDA_VISIBLE_DEVICES`, as NVIDIA's driver reads it (seen on libcuda 575 and 595).

use super::{BY_ADDRESS, BY_SPEED, CUDA, ORDER};
use crate::mask::{Base, Number, by_number, by_unique_uuid, noting_repeats, pieces, scan};
use crate::model::{DeviceInfo, Effect, Env, Grammar, Interpretation, Runtime, Stage, TargetSet, Uuid};

/// The driver takes a longer value for unset.
const LONGEST: usize = 2624;
/// Driver 535 does so beyond this length, which 25 whole UUIDs pass.
pub(super) const LONGEST_EVERYWHERE: usize = 1023;

const PREFIX: usize = "GPU-".len();
const UUID_SHAPE: &[u8; 36] = b"00000000-0000-0000-0000-000000000000";
pub(super) const UUID_DIGITS: usize = 32;

static GRAMMAR: Grammar = Grammar {
    longest: LONGEST_EVERYWHERE,
    describe_ignored: |_| "longer than 2624 bytes",
    ..Grammar::plain(Runtime::Cuda)
};

/// What CUDA makes of the order's variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    ByAddress,
    BySpeed,
    /// Any other value, an empty one too, makes cuInit fail.
    Refused,
    /// Unless it is so long that it counts as unset.
    Ignored,
}

impl Order {
    pub(super) fn of(env: &Env) -> Self {
        match env.get(ORDER).unwrap_or(BY_SPEED.as_bytes()) {
            value if value == BY_ADDRESS.as_bytes() => Self::ByAddress,
            value if value == BY_SPEED.as_bytes() => Self::BySpeed,
            value if value.len() < 1024 => Self::Refused,
            _ => Self::Ignored,
        }
    }
}

/// The start of the value decides whether every entry is read as a UUID, or every one as a number.
pub(super) fn is_by_uuid(mask: &[u8]) -> bool {
    Uuid::has_prefix(mask) && mask.len() <= LONGEST
}

pub(super) fn apply(shown: &[DeviceInfo], mask: &[u8]) -> Stage {
    let entries = Entries::new(shown, mask);
    let mut chosen = TargetSet::new(shown.len());
    let read = |entry: &[u8]| match noting_repeats(entries.read(entry), &mut chosen) {
        device @ Interpretation::Device(_) => (device, Effect::Keeps),
        repeat @ Interpretation::Repeat(_) => (repeat, Effect::Crashes),
        other => (other, Effect::EndsList),
    };
    let tokens = (mask.len() <= LONGEST).then(|| scan(mask, 0..mask.len(), read));
    Stage::new(&GRAMMAR, CUDA, mask, (0..shown.len()).collect(), tokens)
}

/// The two grammars of an entry.
pub(super) enum Entries {
    /// Among so many devices.
    Numbers(usize),
    /// With the hex digits of each device's UUID.
    Uuids(Vec<Option<String>>),
}

impl Entries {
    pub(super) fn new(shown: &[DeviceInfo], mask: &[u8]) -> Self {
        if is_by_uuid(mask) {
            Self::Uuids(shown.iter().map(|device| Some(device.uuid?.bytes_in_hex())).collect())
        } else {
            Self::Numbers(shown.len())
        }
    }

    pub(super) fn read(&self, entry: &[u8]) -> Interpretation {
        match (self, number(entry)) {
            _ if entry.is_empty() => Interpretation::Empty,
            (Self::Numbers(count), Some(number)) => by_number(number.into(), *count),
            (Self::Numbers(_), None) if Uuid::has_prefix(entry) => Interpretation::OtherKind,
            (Self::Numbers(_), None) => Interpretation::Invalid,
            (Self::Uuids(_), Some(..0)) => Interpretation::Negative,
            (Self::Uuids(_), Some(_)) => Interpretation::OtherKind,
            (Self::Uuids(uuids), None) => match uuid_digits(entry) {
                Some(digits) => by_unique_uuid(uuids, |uuid| uuid.starts_with(&digits)),
                None => Interpretation::Invalid,
            },
        }
    }
}

/// `strtoul` in base 10, cut to 32 bits. Whatever follows the digits is ignored, so `1gpu2` and `1-3` both mean 1.
pub(super) fn number(entry: &[u8]) -> Option<i32> {
    Some(Number::read(entry, Base::Decimal)?.unsigned().unwrap_or(u64::MAX) as i32)
}

/// The digits after either prefix, in lower case. Dashes count nowhere, and nor does what follows a whole UUID.
pub(super) fn uuid_digits(entry: &[u8]) -> Option<Vec<u8>> {
    if !Uuid::has_prefix(entry) || entry.len() == PREFIX {
        return None;
    }
    let read = entry[PREFIX..].iter().take(UUID_SHAPE.len()).filter(|&&byte| byte != b'-');
    let digits: Vec<u8> = read.take(UUID_DIGITS).map(u8::to_ascii_lowercase).collect();
    digits.iter().all(u8::is_ascii_hexdigit).then_some(digits)
}

/// What in a mask drivers 535 and 550 may read otherwise, if anything.
pub(super) fn version_difference(mask: &[u8]) -> Option<&'static str> {
    let fits = |(byte, shape): (&u8, &u8)| if *shape == b'-' { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    let is_usual = |uuid: &[u8]| (1..=UUID_SHAPE.len()).contains(&uuid.len()) && uuid.iter().zip(UUID_SHAPE).all(fits);
    let mut uuids = pieces(mask, 0..mask.len(), b',').filter_map(|span| mask[span].strip_prefix(b"GPU-"));
    if mask.len() > LONGEST_EVERYWHERE {
        Some("a mask of 1024 bytes or more")
    } else if mask.windows(3).any(|word| word == b"MIG") {
        Some("an entry with `MIG`")
    } else if !uuids.all(is_usual) {
        Some("a UUID that is not in its usual shape")
    } else {
        None
    }
}
