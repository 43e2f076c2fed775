//! Finds the first mask that does not do what it says, and the step that fixes it.

use super::intent::{Intent, Item};
use super::meaning::{Counting, Meaning};
use super::{intent, meaning};
use crate::backend::Context;
use crate::mask::{NO_DEVICE, mask_of, own_uuid, uuid_mask};
use crate::model::{Change, Code, DeviceInfo, MaskTarget, Note, Severity, Stage, TakesUuids, Uuid};
use crate::sort::CompactSort;
use crate::text::{count_of, join};

/// Later layers are not judged, since they were given the wrong devices.
pub(super) fn finding(context: Context) -> Option<Note> {
    let Context { node, prediction, .. } = context;
    // With no GPU to be had, no mask is to blame.
    if node.blocker.is_some() || prediction.unmasked.is_empty() && node.are_gpus_known() {
        return None;
    }
    prediction.stages.iter().find_map(|stage| MaskCheck { context, stage }.judge())
}

/// One mask under judgement.
#[derive(Clone, Copy)]
pub(super) struct MaskCheck<'a> {
    pub context: Context<'a>,
    pub stage: &'a Stage,
}

impl<'a> MaskCheck<'a> {
    /// The devices that the mask chooses among.
    pub(super) fn devices(self) -> Vec<&'a DeviceInfo> {
        self.stage.input.iter().map(|&at| &self.context.prediction.unmasked[at]).collect()
    }

    /// The mask that renumbered those devices, if one did.
    pub(super) fn stage_below(self) -> Option<&'a Stage> {
        self.context.prediction.stage_below(self.stage)
    }

    /// A note on the mask, whose severity and last words follow from what the list is left with.
    pub(super) fn note(self, code: Code, cause: &str) -> Note {
        let Context { node, prediction, .. } = self.context;
        let (severity, outcome) = match prediction.visible.len() {
            _ if self.stage.crashes() => (Severity::Error, "; the program will fail or crash at start-up".into()),
            _ if !node.are_gpus_known() => (Severity::Warning, String::new()),
            0 => (Severity::Error, "; no GPU is visible".into()),
            count => (Severity::Warning, format!("; this leaves {} visible", count_of(count, "GPU"))),
        };
        Note::new(severity, code, format_args!("{cause}{outcome}")).with_variable(self.stage.variable)
    }

    fn judge(self) -> Option<Note> {
        let intent = intent::read(&self.stage.value);
        if self.stage.tokens.is_none() {
            return self.ignored(&intent);
        }
        if !self.context.node.are_gpus_known() {
            return self.judge_spelling(&intent);
        }
        let kept = self.stage.kept();
        let items = match intent {
            Intent::Nothing if kept.is_empty() && !self.stage.crashes() => return None,
            Intent::Nothing => return Some(self.blame(None).with_fix(self.set(NO_DEVICE))),
            Intent::Everything => return Some(self.blame(None).with_fix(self.keep_everything())),
            Intent::Items(items) => items,
        };
        // The same list in two layers is fine only if the second changes nothing.
        let repeats_below =
            |below: &Stage| matches!(intent::read(&below.value), Intent::Items(theirs) if theirs == items);
        let changes_nothing = kept.iter().map(|choice| choice.position).eq(0..self.stage.input.len());
        if self.stage_below().is_some_and(repeats_below) && !changes_nothing {
            return Some(self.double_filter().with_fix(self.keep_everything()));
        }

        let meaning = meaning::of(self, &items);
        let is_whole = meaning.lost == 0 && !meaning.has_repeats && !meaning.is_unclear && !meaning.is_cut;
        if is_whole && !self.stage.crashes() && meaning.choices == kept {
            return None;
        }
        let note = match meaning.counting {
            Counting::LayerBelow => self.double_filter(),
            Counting::Host | Counting::Index if !self.stage.crashes() => self.host_numbers(&meaning),
            _ => self.blame(Some(&meaning)),
        };
        Some(note.with_fix(self.rewrite(&items, &meaning)))
    }

    /// With the node's GPUs unknown, only the way that entries are written can be judged.
    fn judge_spelling(self, intent: &Intent) -> Option<Note> {
        const MOST_DEVICES: u64 = 1024;
        let entry = |item: &Item| match *item {
            Item::Number(number) => Some(number.to_string()),
            Item::Range(first, last) if first <= last && last < MOST_DEVICES => Some(join(first..=last, ",")),
            Item::Named(ref selector) if self.stage.grammar.takes_uuids != TakesUuids::Never => {
                Some(selector.to_string()).filter(|text| Uuid::has_prefix(text.as_bytes()))
            }
            _ => None,
        };
        let plain = match intent {
            Intent::Everything => return Some(self.blame(None).with_fix(self.keep_everything())),
            Intent::Items(items) if items.len() as u64 <= MOST_DEVICES => {
                items.iter().map(entry).collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        let typed: Vec<u8> = self.stage.value.iter().copied().filter(|&byte| byte != b' ').collect();
        match plain.map(|entries| entries.join(",")) {
            Some(plain) if !typed.strip_suffix(b",").unwrap_or(&typed).eq_ignore_ascii_case(plain.as_bytes()) => {
                Some(self.blame(None).with_fix(self.set(&plain)))
            }
            _ => self.stage.crashes().then(|| self.blame(None)),
        }
    }

    fn ignored(self, intent: &Intent) -> Option<Note> {
        let fix = match intent {
            Intent::Everything => return None,
            Intent::Nothing => Some(self.set(NO_DEVICE)),
            Intent::Items(items) => self.rewrite(items, &meaning::of(self, items)),
        };
        let why = (self.stage.grammar.describe_ignored)(*intent == Intent::Nothing);
        let cause = format!("{} takes a mask that is {why} for no mask at all", self.stage.grammar.title());
        Some(
            self.note(Code::MASK_IGNORED, &cause)
                .with_span(0..self.stage.value.len(), "this hides nothing")
                .with_fix(fix),
        )
    }

    fn set(self, mask: &str) -> Change {
        (self.context.backend.set_mask)(self.context, self.stage, Some(mask))
    }

    fn keep_everything(self) -> Change {
        (self.context.backend.set_mask)(self.context, self.stage, None)
    }

    fn rewrite(self, items: &[Item], meaning: &Meaning) -> Option<Change> {
        if meaning.is_unclear || meaning.choices.is_empty() && !meaning.is_cut {
            return None;
        }
        let mut choices = meaning.choices.clone();
        if self.stage.grammar.is_set {
            choices.compact_sort();
        }
        // Someone who named GPUs did not want to depend on their order.
        let has_names = items.iter().any(|item| matches!(item, Item::Named(_)));
        if has_names && self.stage.grammar.takes_uuids == TakesUuids::Always {
            let base = &self.context.prediction.unmasked;
            let uuid = |choice: &MaskTarget| own_uuid(base, &base[self.stage.input[choice.position]]);
            let uuids: Option<Vec<Uuid>> = choices.iter().map(uuid).collect();
            if let Some(mask) = uuids.and_then(|uuids| uuid_mask(&uuids, base, self.stage.grammar.longest)) {
                return Some(self.set(&mask));
            }
        }
        Some(self.set(&mask_of(choices)))
    }
}
