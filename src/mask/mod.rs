//! What the vendors' mask grammars have in common, for reading a mask and for writing one. All of it is pure.

mod number;
mod scan;
mod typos;
mod write;

pub(crate) use number::{Base, Number, is_space, stream_integers};
pub(crate) use scan::{by_number, by_unique_uuid, noting_repeats, pieces, scan, uuid_texts};
pub(crate) use typos::{Spelling, bad_value, letters, nearest_spelling, plain};
pub(crate) use write::{MaskRequest, NO_DEVICE, first_numbers, mask_of, own_uuid, uuid_mask};
