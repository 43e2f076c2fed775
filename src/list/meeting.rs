//! What the tool needs before and after a meeting of a node's ranks. The library itself never meets.

use super::List;
use crate::model::{Code, Note, Result};
use crate::place::step::Step;
use crate::place::{Pick, PickOptions, Rank, together};

/// The step that this rank belongs to.
///
/// # Errors
/// Those of [`List::pick`] that concern the rank's number.
pub fn step(list: &List, options: &PickOptions) -> Result<Step> {
    Ok(Rank::new(options, &list.env)?.step(&list.env))
}

/// The pick after a meeting, which gave every rank's offer or the reason why it failed. Unless `is_strict`, sharing is
/// refused only where a rank alone would refuse it.
///
/// # Errors
/// As [`List::pick`].
pub fn pick_after(
    list: &List,
    options: &PickOptions,
    offers: std::result::Result<Vec<String>, String>,
    is_strict: bool,
) -> Result<Pick> {
    let why = match offers {
        Ok(offers) => match together::check_offers(&offers) {
            Ok(()) => {
                let mut options = options.clone().offers(offers);
                options.refuses_only_as_alone = !is_strict;
                return list.pick(&options);
            }
            Err(error) => error.to_string(),
        },
        Err(why) => why,
    };
    let mut pick = list.pick(options)?;
    let message = format!("the ranks could not meet, so this one decides alone: {}", crate::text::visible(why));
    pick.notes.push(Note::warning(Code::NO_MEETING, message));
    Ok(pick)
}
