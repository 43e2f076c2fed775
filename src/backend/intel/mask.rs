//! The grammar of `ZE_AFFINITY_MASK` (compute-runtime's `parseAffinityMask`; seen on 26.27).

use super::variables::Hierarchy;
use crate::mask::{Base, Number, noting_repeats, pieces, scan};
use crate::model::{DeviceInfo, Effect, Grammar, Interpretation, MaskTarget, Runtime, Stage, TakesUuids, TargetSet};

/// From this length on, the driver takes a value for unset.
pub(super) const TOO_LONG: usize = 4096;

static GRAMMAR: Grammar = Grammar {
    is_set: true,
    has_tiles: true,
    takes_uuids: TakesUuids::Never,
    describe_ignored: |is_blank| if is_blank { "empty" } else { "4096 bytes or longer" },
    ..Grammar::plain(Runtime::LevelZero)
};

fn is_mask(value: &[u8]) -> bool {
    !value.is_empty() && value != b"default" && value.len() < TOO_LONG
}

pub(super) fn apply(shown: &[DeviceInfo], hierarchy: Hierarchy, variable: &'static str, mask: &[u8]) -> Stage {
    let tiles_of = |at: usize| shown.get(at).map(|device| device.tiles.len().max(1) as u32);
    let mut chosen = TargetSet::new(shown.len());
    let read = |entry: &[u8]| match read_entry(entry, hierarchy, tiles_of) {
        // With no card to open, the driver gives up before it reads the mask.
        _ if shown.is_empty() => (Interpretation::Unread, Effect::Skipped),
        Ok(reading) => match noting_repeats(reading, &mut chosen) {
            device @ Interpretation::Device(_) => (device, Effect::Keeps),
            other => (other, Effect::Skipped),
        },
        Err(lethal) => (lethal, Effect::Crashes),
    };
    let tokens = is_mask(mask).then(|| scan(mask, 0..mask.len(), read));
    Stage::new(&GRAMMAR, variable, mask, (0..shown.len()).collect(), tokens)
}

/// `Err` is a reading that kills the process.
fn read_entry(
    entry: &[u8],
    hierarchy: Hierarchy,
    tiles: impl Fn(usize) -> Option<u32>,
) -> Result<Interpretation, Interpretation> {
    let fields: Vec<&[u8]> = pieces(entry, 0..entry.len(), b'.').map(|span| &entry[span]).collect();
    let first = field(fields.first().ok_or(Interpretation::Empty)?)?;
    if hierarchy != Hierarchy::Composite && fields.len() > 1 {
        return Ok(Interpretation::TileUnderFlat);
    }
    let at = first as usize;
    let Some(tile_count) = tiles(at) else {
        return Ok(if (first as i32) < 0 {
            Interpretation::Negative
        } else {
            Interpretation::OutOfRange(first.into())
        });
    };
    let tile = fields.get(1).map(|text| field(text)).transpose()?;
    match fields.len() {
        _ if tile.is_some_and(|tile| tile >= tile_count) => Ok(Interpretation::NoSuchTile),
        1 | 2 => Ok(Interpretation::Device(MaskTarget { position: at, tile })),
        3 => Ok(Interpretation::TooManyFields),
        _ => Err(Interpretation::TooManyFields),
    }
}

/// `std::stoul` in base 0, cut to 32 bits. Nothing catches its exceptions.
fn field(text: &[u8]) -> Result<u32, Interpretation> {
    Number::read(text, Base::ByPrefix)
        .and_then(Number::unsigned)
        .map(|number| number as u32)
        .ok_or(Interpretation::Invalid)
}

/// Whether the mask kills the driver on a node that has enough cards and tiles.
pub(super) fn can_crash(mask: &[u8]) -> bool {
    let crashes = |span| read_entry(&mask[span], Hierarchy::Composite, |_| Some(u32::MAX)).is_err();
    is_mask(mask) && pieces(mask, 0..mask.len(), b',').any(crashes)
}

/// Whether a number such as `0b1` was read.
pub(super) fn uses_binary(stage: &Stage) -> bool {
    let mut fields = stage.tokens().iter().flat_map(|token| stage.text(token).split(|&byte| byte == b'.'));
    fields.any(|text| Number::read(text, Base::ByPrefix).is_some_and(|number| number.binary))
}
