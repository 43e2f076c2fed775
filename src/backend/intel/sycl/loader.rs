//! Before SYCL reads the selector, Unified Runtime's loader reads it too, to decide which back ends to load.
//!
//! It cannot know the devices yet, so it takes a number for the whole back end. A term with `!` and a number therefore
//! hides every device of that back end.

use super::selector::{Item, LEVEL_ZERO};
use crate::backend::intel::variables::PRELOAD_FILTER;
use crate::mask::pieces;
use crate::model::Env;

pub(super) enum Loading {
    Loads,
    /// Because of the negative item at this position.
    Discarded(usize),
    /// No item is one that the loader takes for a GPU of Level Zero.
    NotAsked,
}

pub(super) fn loading(value: &[u8], items: &[Item], env: &Env) -> Loading {
    if !is_filtering(env) || !is_legible(value) {
        return Loading::Loads;
    }
    let own = |item: &Item| item.is_for(LEVEL_ZERO).then(|| &value[item.span.clone()]);
    let takes_whole = |item: &Item| matches!(own(item), Some([b'0'..=b'9' | b'*', ..]));
    if let Some(at) = items.iter().position(|item| item.is_negative && takes_whole(item)) {
        return Loading::Discarded(at);
    }
    // To the loader Level Zero has both types of device, and unlike SYCL it minds the case of their names.
    let is_asked = |kind: &[u8]| {
        let names_it = |item: &&Item| takes_whole(item) || own(item) == Some(kind);
        let (negative, positive): (Vec<&Item>, Vec<&Item>) = items.iter().partition(|item| item.is_negative);
        (positive.is_empty() || positive.iter().any(names_it)) && !negative.iter().any(names_it)
    };
    if is_asked(b"gpu") || is_asked(b"cpu") { Loading::Loads } else { Loading::NotAsked }
}

/// The loader gives up, and loads every back end, at an empty piece or at a back end in capitals.
fn is_legible(value: &[u8]) -> bool {
    pieces(value, 0..value.len(), b';').all(|term| {
        let Some(colon) = value[term.clone()].iter().position(|&byte| byte == b':') else { return false };
        let (name, list) = (term.start..term.start + colon, term.start + colon + 1..term.end);
        !value[name].iter().any(u8::is_ascii_uppercase) && pieces(value, list, b',').all(|item| !item.is_empty())
    })
}

fn is_filtering(env: &Env) -> bool {
    let is_on =
        |value: &[u8]| ["y", "yes", "t", "true", "1"].iter().any(|on| value.eq_ignore_ascii_case(on.as_bytes()));
    env.get(PRELOAD_FILTER).is_none_or(|value| value.is_empty() || is_on(value))
}
