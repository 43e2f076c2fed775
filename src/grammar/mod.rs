//! What the vendors' mask grammars have in common, for reading a mask and for writing one. All of it is pure.

mod choose;
mod number;
mod scan;
mod slips;
mod typed;
mod value;
mod write;

pub(crate) use choose::{by_number, by_unique_uuid, noting_repeats, uuid_texts};
pub(crate) use number::{Base, Number, is_space, stream_integers};
pub(crate) use scan::{pieces, scan};
pub(crate) use slips::nearest_spelling;
pub(crate) use typed::plain;
pub(crate) use value::{bad_value, letters};
pub(crate) use write::{NO_DEVICE, Naming, Wanted, first_numbers, mask_of, own_uuid, uuid_mask};
